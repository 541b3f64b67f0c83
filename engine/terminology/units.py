"""Each kind of unit, and its factors to the canonical unit.

These are tables and not a UCUM parser, because labs write `K/uL` and `G/L` for counts, which UCUM reads as kelvin and
gauss. The first unit of each table is the canonical one. `fold` knows the many ways to spell each.
"""

from collections.abc import Mapping
from typing import TypeAlias

from wardwatch.engine.terminology.spellings import fold as fold

# canonical = (value + offset) × factor
Conversion: TypeAlias = tuple[float, float]
Units: TypeAlias = Mapping[str, Conversion]


def _units(*groups: tuple[float, str]) -> dict[str, Conversion]:
    return {spelling: (factor, 0.0) for factor, spellings in groups for spelling in spellings.split(",")}


def _of(substance: str, units: Units) -> Units:
    """Let each unit also name its substance, as `ng/mL{FEU}` does. One that names another substance stays unknown."""
    return dict(units) | {f"{unit}{{{substance}}}": conversion for unit, conversion in units.items()}


_MMOL = "mmol/L,MMOLL"
_UMOL = "umol/L,UMOLL"
_UG_PER_L = "ng/mL,ug/L"
_PERCENT = "%"
_FRACTION = "1,{fraction}"
_GRAMS_PER_DL = ((1, "g/dL"), (0.1, "g/L"))
_HEMOGLOBIN = (*_GRAMS_PER_DL, (1.611, _MMOL))

UREA_MG_PER_MMOL = 6.0056
NITROGEN_MG_PER_MMOL = 2.8014

ENZYME = _units((1, "U/L,mU/mL,IU/L,mIU/mL,UI/L,E/L,IE/L"), (60, "ukat/L,umol/s/L,umol/(s.L)"), (0.06, "nkat/L"))
CRP = _units((1, "mg/L,ug/mL"), (10, "mg/dL"))
# `fold` turns every count into a power of ten per litre.
CELLS = _units((1, "10*9/L"), *((10.0 ** (power - 9), f"10*{power}/L") for power in range(6, 16)))
# These are mostly slips: mL for µL, or a power of ten that was lost. Each has its factor. See `values`.
DOUBTFUL_CELLS = {f"10*{power}/ml": 10.0 ** (power - 6) for power in range(6)}
DOUBTFUL_CELLS |= {f"10*{power}/l": 10.0 ** (power - 9) for power in range(6)}
DIFFERENTIAL = _units((1, f"{_PERCENT},/100{{WBCs}},/100 WBC,/100 WBCs"), (100, _FRACTION))
PERCENT = _units((1, _PERCENT))
HEMATOCRIT = _units((1, f"{_PERCENT},vol%"), (100, f"L/L,{_FRACTION}"))
SATURATION = _units((1, f"{_PERCENT},%O2,%SpO2"), (100, _FRACTION))
FEMTOLITRES = _units((1, "fL,um3,u3"))
HEMOGLOBIN = _units(*_HEMOGLOBIN)
MCHC = _units(*_HEMOGLOBIN, (1, "%"))
ALBUMIN = _units(*_GRAMS_PER_DL)
SEDIMENTATION = _units((1, "mm/h,mm/1h,mm/1st h"))
UREA = _of("urea", _units((1, "mg/dL"), (UREA_MG_PER_MMOL, _MMOL), (100, "g/L")))
UREA_NITROGEN = _of("BUN", _units((1, "mg/dL"), (NITROGEN_MG_PER_MMOL, _MMOL)))
CREATININE = _units((1, "mg/dL"), (0.011312, _UMOL), (11.312, _MMOL), (0.1, "mg/L"))
GLUCOSE = _units((1, "mg/dL"), (18.0156, _MMOL), (100, "g/L"))
BILIRUBIN = _units((1, "mg/dL"), (0.0584673, _UMOL), (0.1, "mg/L"))
MONOVALENT = _units((1, f"{_MMOL},meq/L"))
CALCIUM = _units((1, "mg/dL"), (4.0078, _MMOL), (2.0039, "meq/L"), (0.1, "mg/L"))
MAGNESIUM = _units((1, "mg/dL"), (2.4305, _MMOL), (1.21525, "meq/L"), (0.1, "mg/L"))
LACTATE = _units((1, f"{_MMOL},meq/L"), (0.111015, "mg/dL"))
SECONDS = _units((1, "s"))
TROPONIN = _units((1, "ng/L,pg/mL"), (1000, _UG_PER_L))
NT_PROBNP = _units((1, "pg/mL,ng/L"), (8.457, "pmol/L"))
NANOGRAMS_PER_ML = _units((1, _UG_PER_L))
BREATHS = _of("breaths", _units((1, "/min,bpm,rpm,br/min,brpm,insp/min,resp/min")))
BEATS = _of("beats", _units((1, "/min,bpm,b/min,pulse/min")))
PRESSURE = _units((1, "mm[Hg],torr"), (7.50062, "kPa"))
TEMPERATURE = _units((1, "Cel,degC,C")) | dict.fromkeys(("[degF]", "F"), (5 / 9, -32.0))

# An empty spelling means that the analyte needs no unit.
PH = _units((1, "[pH],1,units,pH units,"))
INR = _units((1, "{INR},1,{ratio},"))
SCORE = _units((1, "{score},{points},1,"))
YEARS = _units((1, "a,y,yr,yrs,year,years,"))
NONE = _units((1, ""))


def d_dimer(basis: str) -> Units:
    """FEU and DDU differ about twofold, by assay, so neither converts into the other."""
    return _units((1, f"ng/mL{{{basis}}}")) | dict(_of(basis, _units((1, _UG_PER_L), (1000, "ug/mL,mg/L"))))
