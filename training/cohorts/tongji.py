"""Tongji Hospital, Wuhan, January and February 2020: serial labs of 375 patients, and three labs of 110 more."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from wardwatch.engine.records import Patient, Result, Stay
from wardwatch.engine.terminology.codes import LOINC
from wardwatch.training.cohorts.cohort import Cohort, rows_of, stand_in_birth

CREDIT = "Yan et al., Nat Mach Intell 2020;2:283, doi:10.1038/s42256-020-0180-7 (MIT licence)"

_WUHAN = ZoneInfo("Asia/Shanghai")
_MCV = "mean corpuscular volume"
_WHITE_CELLS = "White blood cell count"
_HEMOGLOBIN = "hemoglobin"
# The workbook states no units; these follow from the medians. `PH value` is left out because it is that of urine.
_COLUMNS = {
    "Lactate dehydrogenase": ("2532-0", "U/L"),
    "High sensitivity C-reactive protein": ("30522-7", "mg/L"),
    _WHITE_CELLS: ("6690-2", "10*9/L"),
    "neutrophils(%)": ("770-8", "%"),
    "(%)lymphocyte": ("736-9", "%"),
    "monocytes(%)": ("5905-5", "%"),
    "eosinophils(%)": ("713-8", "%"),
    "neutrophils count": ("751-8", "10*9/L"),
    "lymphocyte count": ("731-0", "10*9/L"),
    "monocytes count": ("742-7", "10*9/L"),
    "Platelet count": ("777-3", "10*9/L"),
    _MCV: ("787-2", "fL"),
    "Red blood cell distribution width": ("788-0", "%"),
    _HEMOGLOBIN: ("718-7", "g/L"),
    "hematocrit": ("4544-3", "%"),
    "mean corpuscular hemoglobin concentration": ("786-4", "g/L"),
    "ESR": ("30341-2", "mm/h"),
    "Urea": ("22664-7", "mmol/L"),
    "creatinine": ("14682-9", "umol/L"),
    "glucose": ("14749-6", "mmol/L"),
    "aspartate aminotransferase": ("1920-8", "U/L"),
    "glutamic-pyruvic transaminase": ("1742-6", "U/L"),
    "Alkaline phosphatase": ("6768-6", "U/L"),
    "Total bilirubin": ("14631-6", "umol/L"),
    "albumin": ("1751-7", "g/L"),
    "serum sodium": ("2951-2", "mmol/L"),
    "Serum potassium": ("2823-3", "mmol/L"),
    "Serum chloride": ("2075-0", "mmol/L"),
    "calcium": ("2000-8", "mmol/L"),
    "HCO3-": ("1963-8", "mmol/L"),
    "International standard ratio": ("6301-6", "{INR}"),
    "Prothrombin time": ("5902-2", "s"),
    "Activation of partial thromboplastin time": ("14979-9", "s"),
    "D-D dimer": ("48065-7", "ug/mL{FEU}"),
    "Hypersensitive cardiac troponinI": ("89579-7", "pg/mL"),
    "Amino-terminal brain natriuretic peptide precursor(NT-proBNP)": ("33762-6", "pg/mL"),
    "ferritin": ("2276-4", "ug/L"),
    "procalcitonin": ("33959-8", "ng/mL"),
}
# Values pile up at these upper limits of the assays, so they are bounds.
_ASSAY_LIMITS = {"2532-0": 1867, "30522-7": 320, "48065-7": 21}


def load_main(path: Path) -> Cohort:
    """Read the 375 patients of the paper's training set."""
    return _load(path, "tongji")


def load_test(path: Path) -> Cohort:
    """Read the 110 patients of the paper's test set, who have no age or sex."""
    return _load(path, "tongji-test")


def _load(path: Path, prefix: str) -> Cohort:
    cohort = Cohort(CREDIT)
    for number, row in enumerate(rows_of(path), 2):
        # Only a patient's first row has their id, and the undated rows hold no values.
        if "PATIENT_ID" in row:
            _admit(cohort, f"{prefix}-{int(row['PATIENT_ID']):03}", row)
        if "RE_DATE" in row:
            cohort.results.extend(_results(row, cohort.stays[-1], f"{prefix}-{number}"))
    return cohort


def _local(moment: datetime) -> datetime:
    """Return a cell's time in Wuhan's zone, rounded to the second."""
    return moment.replace(tzinfo=_WUHAN, microsecond=0) + timedelta(seconds=round(moment.microsecond / 1e6))


def _admit(cohort: Cohort, name: str, row: dict[str, Any]) -> None:
    start = _local(row["Admission time"])
    end = _local(row["Discharge time"])
    died = row["outcome"] == 1
    born = stand_in_birth(row["age"], start) if "age" in row else None
    sex = {1: "male", 2: "female"}.get(row.get("gender", 0))
    cohort.patients.append(Patient(name, birth_date=born, sex=sex, died=end if died else None))
    cohort.stays.append(Stay(f"{name}-stay", name, start, end, died=died, finished=True))


def _results(row: dict[str, Any], stay: Stay, row_name: str) -> list[Result]:
    results = []
    for title, (code, unit) in _COLUMNS.items():
        # Off the blood count's rows, white cells are those of urine, and hemoglobin is in g/dL.
        if title not in row or (title == _WHITE_CELLS and _MCV not in row):
            continue
        if title == _HEMOGLOBIN and _MCV not in row:
            unit = "g/dL"
        value = float(row[title])
        bound = ">=" if value == _ASSAY_LIMITS.get(code) else ""
        result = Result(
            patient=stay.patient,
            time=_local(row["RE_DATE"]),
            code=((LOINC, code),),
            value=value,
            unit=unit,
            id=f"{row_name}-{code}",
            encounter=stay.id,
            comparator=bound,
        )
        results.append(result)
    return results
