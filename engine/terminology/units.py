"""Unit spellings, and their factors to each canonical unit.

These are tables and not a UCUM parser, because labs write `K/uL` and `G/L` for counts, which UCUM reads as kelvin and
gauss. The first spelling of each table is the canonical one.
"""

import unicodedata
from collections.abc import Mapping
from typing import TypeAlias

# canonical = (value + offset) × factor
Conversion: TypeAlias = tuple[float, float]
Units: TypeAlias = Mapping[str, Conversion]


def fold(unit: str) -> str:
    """One key for all the ways to type a unit: any case, spacing, micro sign or power sign."""
    text = "".join(unit.split())
    if text in ("G/L", "G/l"):  # giga, not grams: the one place where case decides
        return "giga/l"
    text = text.replace("³/", "^3/").replace("⁹/", "^9/").replace("⁶/", "^6/").replace("\\S\\", "^").replace("º", "°")
    text = unicodedata.normalize("NFKC", text).lower().replace("\N{GREEK SMALL LETTER MU}", "u").replace("×", "x")
    return text.replace("x10", "10").replace("10^", "10*").replace("10e", "10*")


def _units(*groups: tuple[float, str]) -> dict[str, Conversion]:
    return {spelling: (factor, 0.0) for factor, spellings in groups for spelling in spellings.split(",")}


_MMOL = "mmol/L,MMOLL"
_UMOL = "umol/L,mcmol/L,micromol/L,UMOLL"
_UG_PER_L = "ng/mL,ug/L,mcg/L"
_PERCENT = "%,percent"
_FRACTION = "1,{fraction},fraction"
_GRAMS_PER_DL = ((1, "g/dL,gm/dL"), (0.1, "g/L"))
_HEMOGLOBIN = (*_GRAMS_PER_DL, (1.611, _MMOL))

UREA_MG_PER_MMOL = 6.0056
NITROGEN_MG_PER_MMOL = 2.8014

ENZYME = _units((1, "U/L,mU/mL,[IU]/L,IU/L,UI/L,unit/L,units/L,E/L"), (60, "ukat/L"), (0.06, "nkat/L"))
CRP = _units((1, "mg/L,ug/mL"), (10, "mg/dL"))
CELLS = _units(
    (1, "10*9/L,10S9/L,10*3/uL,10*3/mcL,10*3/mm3,/nL,K/uL,K/mcL,K/mm3,thousand/uL,thou/uL,G/L,giga.l-1,Gpt/L,Tsd/uL"),
    (0.001, "/uL,{cells}/uL,cells/uL,#/uL,/mm3,cells/mm3,/cumm,10*6/L"),
)
DIFFERENTIAL = _units((1, f"{_PERCENT},/100{{WBCs}}"), (100, _FRACTION))
PERCENT = _units((1, _PERCENT))
HEMATOCRIT = _units((1, f"{_PERCENT},vol%"), (100, f"L/L,{_FRACTION}"))
SATURATION = _units((1, f"{_PERCENT},MDC_DIM_PERCENT"), (100, _FRACTION))
FEMTOLITRES = _units((1, "fL,um3"))
HEMOGLOBIN = _units(*_HEMOGLOBIN)
MCHC = _units(*_HEMOGLOBIN, (1, "%"))
ALBUMIN = _units(*_GRAMS_PER_DL)
SEDIMENTATION = _units((1, "mm/h,mm/hr,mm/1h"))
UREA = _units((1, "mg/dL"), (UREA_MG_PER_MMOL, _MMOL), (100, "g/L"))
UREA_NITROGEN = _units((1, "mg/dL"), (NITROGEN_MG_PER_MMOL, _MMOL))
CREATININE = _units((1, "mg/dL"), (0.011312, _UMOL), (11.312, _MMOL), (0.1, "mg/L"))
GLUCOSE = _units((1, "mg/dL"), (18.0156, _MMOL), (100, "g/L"))
BILIRUBIN = _units((1, "mg/dL"), (0.0584673, _UMOL), (0.1, "mg/L"))
MONOVALENT = _units((1, f"{_MMOL},meq/L"))
CALCIUM = _units((1, "mg/dL"), (4.0078, _MMOL), (2.0039, "meq/L"))
MAGNESIUM = _units((1, "mg/dL"), (2.4305, _MMOL), (1.21525, "meq/L"))
LACTATE = _units((1, f"{_MMOL},meq/L"), (0.111015, "mg/dL"))
SECONDS = _units((1, "s,sec,sec.,secs,seconds"))
TROPONIN = _units((1, "ng/L,pg/mL"), (1000, _UG_PER_L))
NT_PROBNP = _units((1, "pg/mL,ng/L"), (8.457, "pmol/L"))
NANOGRAMS_PER_ML = _units((1, _UG_PER_L))
BREATHS = _units((1, "/min,{breaths}/min,breaths/min,breaths/minute,br/min,insp/min"))
BEATS = _units((1, "/min,{beats}/min,beats/min,beats/minute,bpm,MDC_DIM_BEAT_PER_MIN"))
PRESSURE = _units((1, "mm[Hg],mmHg,MDC_DIM_MMHG"), (7.50062, "kPa"))
TEMPERATURE = _units((1, "Cel,°C,degC,C,MDC_DIM_DEGC")) | dict.fromkeys(("[degF]", "°F", "degF", "F"), (5 / 9, -32.0))

# An empty spelling means that the analyte needs no unit.
PH = _units((1, "[pH],pH,1,units,"))
INR = _units((1, "{INR},INR,1,{ratio},ratio,"))
SCORE = _units((1, "{score},1,"))
YEARS = _units((1, "a,y,yr,yrs,year,years,"))
NONE = _units((1, ""))


def d_dimer(basis: str) -> Units:
    """FEU and DDU differ about twofold, by assay, so neither converts into the other."""

    def spellings(*units: str) -> str:
        parts = (unit.split("/") for unit in units)
        return ",".join(f"{a}/{b}{{{basis}}},{a}{{{basis}}}/{b},{a}/{b} {basis},{a}/{b}" for a, b in parts)

    return _units((1, spellings("ng/mL", "ug/L")), (1000, spellings("ug/mL", "mcg/mL", "mg/L")))
