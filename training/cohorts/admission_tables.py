"""The cohorts that have one row a patient. Only columns that are known at admission are named here."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wardwatch.training.cohorts.cohort import AgeBand, Cohort, rows_of


def _values(row: Mapping[str, Any], columns: Mapping[str, str], units: Mapping[str, str]) -> dict[str, Any]:
    """Return each input's value and unit. `columns` has their titles, and `units` those that are not canonical."""
    return {name: (row.get(title), units.get(name)) for name, title in columns.items()}


def _flags(row: Mapping[str, Any], columns: Mapping[str, str], yes: tuple[Any, ...], no: Any) -> dict[str, bool | None]:
    """Return whether each condition is present: if any of its columns (split by |) says so, and not if all say no."""
    flags: dict[str, bool | None] = {}
    for name, titles in columns.items():
        cells = [row.get(title) for title in titles.split("|")]
        if any(cell in yes for cell in cells):
            flags[name] = True
        else:
            flags[name] = False if set(cells) == {no} else None
    return flags


def montefiore(path: Path) -> Cohort:
    """Read the patients of Montefiore, in New York."""
    cohort = Cohort("Altschul, Dryad, doi:10.5061/dryad.7d7wm37sz (CC0)")
    # Its troponin and D-dimer are left out, because it does not say which kind they are.
    measurements = {
        "spo2": "OsSats",
        "temperature": "Temp",
        "platelets": "Plts",
        "inr": "INR",
        "urea_nitrogen": "BUN",
        "creatinine": "Creatinine",
        "sodium": "Sodium",
        "glucose": "Glucose",
        "ast": "AST",
        "alt": "ALT",
        "wbc": "WBC",
        "lymphocytes_abs": "Lympho",
        "ferritin": "Ferritin",
        "crp": "CrctProtein",
        "procalcitonin": "Procalcitonin",
    }
    history = {
        "heart_disease": "MI|CHF",
        "lung_disease": "COPD",
        "kidney_disease": "Renal Disease",
        "dementia": "DEMENT",
        "diabetes": "DM Complicated|DM Simple",
    }
    for number, row in enumerate(rows_of(path), 1):
        # A measurement of 0 is missing, whatever the table's flags say.
        measured = {title: cell for title, cell in row.items() if cell != 0}
        values = _values(measured, measurements, {"crp": "mg/dL"}) | _flags(row, history, (1,), 0)
        # Two columns are titled Age. The later, in years, is the one that a row keeps.
        cohort.admit(f"montefiore-{number:04}", row["Death"] == 1, row["Age"], None, values)
    return cohort


def stonybrook(path: Path) -> Cohort:
    """Read the inpatients of Stony Brook, in New York."""
    cohort = Cohort("Saltz et al., The Cancer Imaging Archive, doi:10.7937/TCIA.BBAG-2923 (CC BY 4.0)")
    # Titles start with a LOINC code. ESR, ferritin and pH are left out, because they may be from late in the stay.
    measurements = {
        "temperature": "8331-1",
        "spo2": "59408-5",
        "respiratory_rate": "9279-1",
        "heart_rate": "76282-3",
        "systolic_bp": "8480-6",
        "wbc": "33256-9",
        "neutrophils_abs": "751-8",
        "lymphocytes_abs": "731-0",
        "sodium": "2951-2",
        "ast": "1920-8",
        "alt": "1744-2",
        "ck": "2157-6",
        "lactate": "2524-7",
        "troponin_t": "6598-7",
        "nt_probnp": "33762-6",
        "procalcitonin": "75241-0",
        "d_dimer_ddu": "48058-2",
        "crp": "1988-5",
        "potassium": "2823-3",
        "chloride": "2075-0",
        "bicarbonate_serum": "1963-8",
        "urea_nitrogen": "3094-0",
        "creatinine": "2160-0",
        "glucose": "2345-7",
    }
    history = {
        "hypertension": "htn_v",
        "diabetes": "dm_v",
        "heart_disease": "cad_v|hf_ef_v",
        "cancer": "malignancies_v",
        "kidney_disease": "ckd_v",
        "lung_disease": "copd_v",
        "cough": "cough_v",
        "fever": "fever_v",
        "dyspnea": "dyspnea_admission_v",
        "vomiting": "vomiting_v",
        "diarrhea": "diarrhea_v",
    }
    bands = {"[18,59]": AgeBand(18, 59, 46), "(59,74]": AgeBand(60, 74, 67), "(74,90]": AgeBand(75, 90, 81)}
    inpatients = (row for row in rows_of(path) if row["visit_concept_name"] == "Inpatient Visit")
    for number, row in enumerate(inpatients, 1):
        by_code = {title.partition("_")[0]: cell for title, cell in row.items()}
        values = _values(by_code, measurements, {"crp": "mg/dL", "troponin_t": "ng/mL"})
        values |= _flags(row, history, ("Yes", "HFpEF", "HFrEF"), "No")
        sex = row.get("gender_concept_name", "").lower() or None
        died = row["last.status"] == "deceased"
        cohort.admit(f"stonybrook-{number:04}", died, bands[row["age.splits"]], sex, values)
    return cohort


def mangalore(path: Path) -> Cohort:
    """Read the case-control study from Mangalore."""
    cohort = Cohort("Ahmed, Raj, Jain et al., Dryad, doi:10.5061/dryad.fqz612jxh (CC0)")
    # Four titles state a wrong unit: the two "counts" are percentages, white cells are per µL, creatinine is mg/dL.
    measurements = {
        "lymphocytes_pct": "Lymphocyte count (109/L)",
        "neutrophils_pct": "Neutrophil count (109/L)",
        "wbc": "WBC count (x109/L)",
        "creatinine": "Creatinine (\N{GREEK SMALL LETTER MU}mol/L)",
        "heart_rate": "Heart Rate",
        "respiratory_rate": "RR",
        "systolic_bp": "Systolic Blood Pressure",
        "spo2": "spO2 at Room air",
        "sodium": "Sodium (mmol/L)",
        "potassium": "Potassium (mmol/L)",
        "procalcitonin": "Procalcitonin (ng/mL)",
        "crp": "CRP (mg/L)",
        "ldh": "LDH (U/L)",
        "ferritin": "Ferritin (ng/mL)",
    }
    # In its titles, every "no" has been replaced by "2".
    history = {
        "fever": "Fever",
        "cough": "Cough",
        "sore_throat": "Sore throat",
        "rhinorrhea": "Runny 2se",
        "dyspnea": "Shortness of breath",
        "headache": "Headache",
        "myalgia": "Muscle aches (myalgia)",
        "arthralgia": "Joint pain (arthralgia)",
        "diarrhea": "Diarrhoea",
        "vomiting": "Vomiting / Nausea",
        "heart_disease": "Chronic cardiac disease (2t hypertension)",
        "hypertension": "Hypertension",
        "lung_disease": "Chronic pulmonary disease (2t asthma)",
        "kidney_disease": "Chronic kidney disease",
        "obesity": "Obesity (as defined by clinical staff)",
        "diabetes": "Diabetes Mellitus",
    }
    bands = {"60-70": AgeBand(60, 70, 65), "71-80": AgeBand(71, 80, 75), ">80": AgeBand(81, 122, 86)}
    for number, row in enumerate(rows_of(path, "Data"), 1):
        values = _values(row, measurements, {"wbc": "/uL"}) | _flags(row, history, (1,), 2)
        sex = {1: "male", 2: "female"}.get(row["Sex"])
        cohort.admit(f"mangalore-{number:03}", row["outcome"] == 2, bands[row["Age"]], sex, values)
    return cohort


def divine(path: Path) -> Cohort:
    """Read the first wave of DIVINE, from five hospitals in Catalonia."""
    cohort = Cohort("Pallarès et al., Infect Dis Ther 2023, doi:10.1007/s40121-022-00705-w (GPL 3 or later)")
    # Its D-dimer is left out, because the median differs threefold between its hospitals. SpO2 may be on oxygen.
    measurements = {
        "wbc": "total_leukocytes",
        "hemoglobin": "hemoglobin",
        "lymphocytes_abs": "total_lymphocytes",
        "crp": "c_reactive_protein",
        "temperature": "temperature",
        "systolic_bp": "syst_blood_press",
        "spo2": "saturation",
        "heart_rate": "cardiac_freq",
    }
    history = {
        "diabetes": "dm",
        "lung_disease": "chronic_lung_disease",
        "kidney_disease": "chronic_kidney_disease",
        "heart_disease": "heart_disease|coronary_disease|myocardial_infarction",
        "dementia": "dementia",
        "cancer": "hematologic_neo|non_metastatic_neo|metastatic_neo",
        "hypertension": "hypertension",
        "fever": "fever",
        "cough": "cough",
        "dyspnea": "dyspnea",
        "diarrhea": "diarrhea",
        "vomiting": "vomit",
        "headache": "cephal",
        "sore_throat": "odynophagia",
        "rhinorrhea": "rhinorrhea",
    }
    for row in rows_of(path):
        name = f"divine-{row['record_id']}"
        age = float(row["age"]) if "age" in row else None
        values = _values(row, measurements, {}) | _flags(row, history, ("Yes",), "No")
        cohort.admit(name, row["exitus"] == "Yes", age, row["sex"].lower(), values)
        cohort.hospitals[name] = row["center"]
    return cohort
