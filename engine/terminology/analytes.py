"""Every input that a model may take, with its canonical unit and what is physiologically possible.

The limits lie beyond the extremes seen in living adults. They are there to catch wrong units and placeholder zeros.
"""

from collections.abc import Mapping
from difflib import get_close_matches
from types import MappingProxyType
from typing import Literal

from msgspec import Struct

from wardwatch.engine.errors import UnknownInputError
from wardwatch.engine.terminology import units
from wardwatch.engine.terminology.units import Units

Kind = Literal["lab", "vital", "trait", "condition", "symptom"]


class Analyte(Struct, frozen=True, eq=False):
    name: str
    label: str
    kind: Kind
    unit: str
    low: float
    high: float
    units: Units
    # An input that is a choice, not a quantity: the words for 0 and for 1.
    choices: tuple[str, str] | None = None

    def show(self, value: float) -> str:
        """A canonical value as a clinician would write it."""
        if self.choices:
            return self.choices[value >= 0.5]
        return short(value) + self.shown_unit

    @property
    def shown_unit(self) -> str:
        return _SHOWN_UNITS.get(self.unit, f" {self.unit}")

    def bound_note(self, value: float, comparator: str) -> str:
        return f"{self.name} is a bound ({comparator}{self.show(value)}), and counts as that number"


_SHOWN_UNITS = {"%": "%", "/min": "/min", "10*9/L": " ×10^9/L", "mm[Hg]": " mmHg", "Cel": " °C"} | dict.fromkeys(
    ("", "a", "[pH]", "{INR}", "{score}"), ""
)


def short(number: float) -> str:
    return f"{number:.0f}" if abs(number) >= 1000 else f"{number:.4g}"


def _quantities(kind: Kind, *rows: tuple[str, str, Units, float, float]) -> list[Analyte]:
    return [
        Analyte(name, label, kind, next(iter(table)), float(low), float(high), {units.fold(u): table[u] for u in table})
        for name, label, table, low, high in rows
    ]


def _flags(kind: Kind, *names: str) -> list[Analyte]:
    return [Analyte(name, name.replace("_", " "), kind, "", 0.0, 1.0, units.NONE, ("no", "yes")) for name in names]


# What `comorbidities` counts: the Charlson groups as the 4C score takes them, plus obesity.
COMORBIDITIES = (
    "heart_disease",
    "lung_disease",
    "kidney_disease",
    "liver_disease",
    "dementia",
    "neurological_disease",
    "connective_tissue_disease",
    "diabetes",
    "hiv",
    "cancer",
    "obesity",
)

_ALL = [
    *_quantities("trait", ("age", "age", units.YEARS, 0, 122), ("comorbidities", "comorbidities", units.SCORE, 0, 20)),
    Analyte("sex", "sex", "trait", "", 0.0, 1.0, units.NONE, ("female", "male")),
    *_quantities(
        "lab",
        ("ldh", "LDH", units.ENZYME, 20, 50_000),
        ("ast", "AST", units.ENZYME, 1, 50_000),
        ("alt", "ALT", units.ENZYME, 1, 30_000),
        ("alp", "ALP", units.ENZYME, 3, 10_000),
        ("ck", "CK", units.ENZYME, 3, 1_000_000),
        ("crp", "CRP", units.CRP, 0, 1000),
        ("hs_crp", "hs-CRP", units.CRP, 0, 1000),
        ("wbc", "white cells", units.CELLS, 0.02, 800),
        ("neutrophils_abs", "neutrophil count", units.CELLS, 0, 300),
        ("lymphocytes_abs", "lymphocyte count", units.CELLS, 0, 500),
        ("monocytes_abs", "monocyte count", units.CELLS, 0, 100),
        ("neutrophils_pct", "neutrophils", units.DIFFERENTIAL, 0, 100),
        ("lymphocytes_pct", "lymphocytes", units.DIFFERENTIAL, 0, 100),
        ("monocytes_pct", "monocytes", units.DIFFERENTIAL, 0, 100),
        ("eosinophils_pct", "eosinophils", units.DIFFERENTIAL, 0, 100),
        ("platelets", "platelets", units.CELLS, 1, 4000),
        ("mcv", "MCV", units.FEMTOLITRES, 40, 160),
        ("rdw_cv", "RDW", units.PERCENT, 8, 45),
        ("hemoglobin", "hemoglobin", units.HEMOGLOBIN, 2, 26),
        ("hematocrit", "hematocrit", units.HEMATOCRIT, 5, 80),
        ("mchc", "MCHC", units.MCHC, 18, 55),
        ("esr", "ESR", units.SEDIMENTATION, 0, 200),
        ("urea", "urea", units.UREA, 2, 850),
        ("urea_nitrogen", "BUN", units.UREA_NITROGEN, 0.9, 400),
        ("creatinine", "creatinine", units.CREATININE, 0.05, 40),
        ("glucose", "glucose", units.GLUCOSE, 10, 2700),
        ("bilirubin_total", "bilirubin", units.BILIRUBIN, 0.02, 90),
        ("albumin", "albumin", units.ALBUMIN, 0.5, 7.5),
        ("sodium", "sodium", units.MONOVALENT, 90, 210),
        ("potassium", "potassium", units.MONOVALENT, 1, 14),
        ("chloride", "chloride", units.MONOVALENT, 50, 170),
        ("calcium_total", "calcium", units.CALCIUM, 3, 25),
        ("magnesium", "magnesium", units.MAGNESIUM, 0.2, 20),
        ("bicarbonate_serum", "bicarbonate", units.MONOVALENT, 1, 70),
        ("bicarbonate_venous", "venous bicarbonate", units.MONOVALENT, 1, 70),
        ("bicarbonate_arterial", "arterial bicarbonate", units.MONOVALENT, 1, 70),
        ("bicarbonate_blood_unspecified", "blood bicarbonate", units.MONOVALENT, 1, 70),
        ("ph_venous", "venous pH", units.PH, 6.3, 8),
        ("ph_arterial", "arterial pH", units.PH, 6.3, 8),
        ("ph_blood_unspecified", "blood pH", units.PH, 6.3, 8),
        ("inr", "INR", units.INR, 0.5, 30),
        ("pt", "prothrombin time", units.SECONDS, 5, 320),
        ("aptt", "aPTT", units.SECONDS, 10, 400),
        ("d_dimer_feu", "D-dimer (FEU)", units.d_dimer("FEU"), 10, 500_000),
        ("d_dimer_ddu", "D-dimer (DDU)", units.d_dimer("DDU"), 5, 250_000),
        ("troponin_i", "troponin I", units.TROPONIN, 0, 2_000_000),
        ("troponin_t", "troponin T", units.TROPONIN, 0, 200_000),
        ("nt_probnp", "NT-proBNP", units.NT_PROBNP, 1, 500_000),
        ("ferritin", "ferritin", units.NANOGRAMS_PER_ML, 0.5, 500_000),
        ("procalcitonin", "procalcitonin", units.NANOGRAMS_PER_ML, 0, 2000),
        ("lactate", "lactate", units.LACTATE, 0.1, 40),
    ),
    *_quantities(
        "vital",
        ("respiratory_rate", "respiratory rate", units.BREATHS, 3, 100),
        ("heart_rate", "heart rate", units.BEATS, 10, 320),
        ("spo2", "SpO2", units.SATURATION, 20, 100),
        ("systolic_bp", "systolic pressure", units.PRESSURE, 30, 320),
        ("temperature", "temperature", units.TEMPERATURE, 20, 45),
        ("gcs", "GCS", units.SCORE, 3, 15),
    ),
    *_flags("condition", *COMORBIDITIES, "hypertension", "immunocompromised", "smoking", "alcohol_use", "opium_use"),
    *_flags("condition", "ischemic_heart_disease", "heart_failure", "copd", "stroke", "parkinsons", "hepatitis_c"),
    *_flags("condition", "rheumatoid_arthritis", "gastrointestinal_disease", "psychiatric_disorder", "covid"),
    *_flags("symptom", "fever", "cough", "dyspnea", "sore_throat", "headache", "vomiting", "diarrhea", "myalgia"),
    *_flags("symptom", "arthralgia", "rhinorrhea", "insomnia", "loss_of_consciousness"),
]

ANALYTES: Mapping[str, Analyte] = MappingProxyType({analyte.name: analyte for analyte in _ALL})


def nearest(name: str) -> str | None:
    """The input that a misspelt name most likely means."""
    names = {analyte.label.lower(): analyte.name for analyte in _ALL} | {known: known for known in ANALYTES}
    matches = get_close_matches(name.lower()[:80], names, n=1)
    return names[matches[0]] if matches else None


def analyte_named(name: str) -> Analyte:
    try:
        return ANALYTES[name]
    except KeyError:
        guess = nearest(str(name))
        hint = f"did you mean {guess!r}?" if guess else f"the inputs are {', '.join(ANALYTES)}"
        raise UnknownInputError(f"unknown input {name!r}; {hint}") from None
