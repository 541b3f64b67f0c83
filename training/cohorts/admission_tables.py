"""The cohorts that have one row a patient. Only columns that are known at admission are named here."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wardwatch.training.cohorts.cohort import AgeBand, Cohort, rows_of


def _values(row: Mapping[str, Any], columns: Mapping[str, str], units: Mapping[str, str]) -> dict[str, Any]:
    return {name: (row.get(title), units.get(name)) for name, title in columns.items()}


def _flags(row: Mapping[str, Any], columns: Mapping[str, str], yes: tuple[Any, ...], no: Any) -> dict[str, bool | None]:
    """A condition is present if any of its columns (split by |) says so, and absent only if all do."""
    flags: dict[str, bool | None] = {}
    for name, titles in columns.items():
        cells = [row.get(title) for title in titles.split("|")]
        flags[name] = True if any(cell in yes for cell in cells) else False if set(cells) == {no} else None
    return flags


def montefiore(path: Path) -> Cohort:
    cohort = Cohort("Altschul, Dryad, doi:10.5061/dryad.7d7wm37sz (CC0)")
    # Its troponin and D-dimer are left out, because it does not say which kind they are.
    labs = {"spo2": "OsSats", "temperature": "Temp", "platelets": "Plts", "inr": "INR", "urea_nitrogen": "BUN"}
    labs |= {"creatinine": "Creatinine", "sodium": "Sodium", "glucose": "Glucose", "ast": "AST", "alt": "ALT"}
    labs |= {"wbc": "WBC", "lymphocytes_abs": "Lympho", "ferritin": "Ferritin", "crp": "CrctProtein"}
    labs |= {"procalcitonin": "Procalcitonin"}
    history = {"heart_disease": "MI|CHF", "lung_disease": "COPD", "kidney_disease": "Renal Disease"}
    history |= {"dementia": "DEMENT", "diabetes": "DM Complicated|DM Simple"}
    for number, row in enumerate(rows_of(path), 1):
        measured = {title: cell for title, cell in row.items() if cell != 0}  # 0 is missing, whatever the flags say
        values = _values(measured, labs, {"crp": "mg/dL"}) | _flags(row, history, (1,), 0)
        # Two columns are titled Age. The later, in years, is the one that a row keeps.
        cohort.admit(f"montefiore-{number:04}", row["Death"] == 1, row["Age"], None, values)
    return cohort


def stonybrook(path: Path) -> Cohort:
    cohort = Cohort("Saltz et al., The Cancer Imaging Archive, doi:10.7937/TCIA.BBAG-2923 (CC BY 4.0)")
    # Titles start with a LOINC code. ESR, ferritin and pH are left out, because they may be from late in the stay.
    labs = {"temperature": "8331-1", "spo2": "59408-5", "respiratory_rate": "9279-1", "heart_rate": "76282-3"}
    labs |= {"systolic_bp": "8480-6", "wbc": "33256-9", "neutrophils_abs": "751-8", "lymphocytes_abs": "731-0"}
    labs |= {"sodium": "2951-2", "ast": "1920-8", "alt": "1744-2", "ck": "2157-6", "lactate": "2524-7"}
    labs |= {"troponin_t": "6598-7", "nt_probnp": "33762-6", "procalcitonin": "75241-0", "d_dimer_ddu": "48058-2"}
    labs |= {"crp": "1988-5", "potassium": "2823-3", "chloride": "2075-0", "bicarbonate_serum": "1963-8"}
    labs |= {"urea_nitrogen": "3094-0", "creatinine": "2160-0", "glucose": "2345-7"}
    history = {
        "hypertension": "htn_v",
        "diabetes": "dm_v",
        "heart_disease": "cad_v|hf_ef_v",
        "cancer": "malignancies_v",
    }
    history |= {"kidney_disease": "ckd_v", "lung_disease": "copd_v", "cough": "cough_v", "fever": "fever_v"}
    history |= {"dyspnea": "dyspnea_admission_v", "vomiting": "vomiting_v", "diarrhea": "diarrhea_v"}
    bands = {"[18,59]": AgeBand(18, 59, 46), "(59,74]": AgeBand(60, 74, 67), "(74,90]": AgeBand(75, 90, 81)}
    inpatients = (row for row in rows_of(path) if row["visit_concept_name"] == "Inpatient Visit")
    for number, row in enumerate(inpatients, 1):
        by_code = {title.partition("_")[0]: cell for title, cell in row.items()}
        values = _values(by_code, labs, {"crp": "mg/dL", "troponin_t": "ng/mL"})
        values |= _flags(row, history, ("Yes", "HFpEF", "HFrEF"), "No")
        sex, died = row.get("gender_concept_name", "").lower() or None, row["last.status"] == "deceased"
        cohort.admit(f"stonybrook-{number:04}", died, bands[row["age.splits"]], sex, values)
    return cohort


def mangalore(path: Path) -> Cohort:
    cohort = Cohort("Ahmed, Raj, Jain et al., Dryad, doi:10.5061/dryad.fqz612jxh (CC0)")
    # Four titles state a wrong unit: the two "counts" are percentages, white cells are per µL, creatinine is mg/dL.
    labs = {"lymphocytes_pct": "Lymphocyte count (109/L)", "neutrophils_pct": "Neutrophil count (109/L)"}
    labs |= {"wbc": "WBC count (x109/L)", "creatinine": "Creatinine (\N{GREEK SMALL LETTER MU}mol/L)"}
    labs |= {"heart_rate": "Heart Rate", "respiratory_rate": "RR", "systolic_bp": "Systolic Blood Pressure"}
    labs |= {"spo2": "spO2 at Room air", "sodium": "Sodium (mmol/L)", "potassium": "Potassium (mmol/L)"}
    labs |= {"procalcitonin": "Procalcitonin (ng/mL)", "crp": "CRP (mg/L)", "ldh": "LDH (U/L)"}
    labs |= {"ferritin": "Ferritin (ng/mL)"}
    # In its titles, every "no" has been replaced by "2".
    history = {"fever": "Fever", "cough": "Cough", "sore_throat": "Sore throat", "rhinorrhea": "Runny 2se"}
    history |= {"dyspnea": "Shortness of breath", "headache": "Headache", "myalgia": "Muscle aches (myalgia)"}
    history |= {"arthralgia": "Joint pain (arthralgia)", "diarrhea": "Diarrhoea", "vomiting": "Vomiting / Nausea"}
    history |= {"heart_disease": "Chronic cardiac disease (2t hypertension)", "hypertension": "Hypertension"}
    history |= {"lung_disease": "Chronic pulmonary disease (2t asthma)", "kidney_disease": "Chronic kidney disease"}
    history |= {"obesity": "Obesity (as defined by clinical staff)", "diabetes": "Diabetes Mellitus"}
    bands = {"60-70": AgeBand(60, 70, 65), "71-80": AgeBand(71, 80, 75), ">80": AgeBand(81, 122, 86)}
    for number, row in enumerate(rows_of(path, "Data"), 1):
        values = _values(row, labs, {"wbc": "/uL"}) | _flags(row, history, (1,), 2)
        sex = {1: "male", 2: "female"}.get(row["Sex"])
        cohort.admit(f"mangalore-{number:03}", row["outcome"] == 2, bands[row["Age"]], sex, values)
    return cohort


def divine(path: Path) -> Cohort:
    cohort = Cohort("Pallarès et al., Infect Dis Ther 2023, doi:10.1007/s40121-022-00705-w (GPL 3 or later)")
    # Its D-dimer is left out, because the median differs threefold between its hospitals. SpO2 may be on oxygen.
    labs = {"wbc": "total_leukocytes", "hemoglobin": "hemoglobin", "lymphocytes_abs": "total_lymphocytes"}
    labs |= {"crp": "c_reactive_protein", "temperature": "temperature", "systolic_bp": "syst_blood_press"}
    labs |= {"spo2": "saturation", "heart_rate": "cardiac_freq"}
    history = {"diabetes": "dm", "lung_disease": "chronic_lung_disease", "kidney_disease": "chronic_kidney_disease"}
    history |= {"heart_disease": "heart_disease|coronary_disease|myocardial_infarction", "dementia": "dementia"}
    history |= {"cancer": "hematologic_neo|non_metastatic_neo|metastatic_neo", "hypertension": "hypertension"}
    history |= {"fever": "fever", "cough": "cough", "dyspnea": "dyspnea", "diarrhea": "diarrhea", "vomiting": "vomit"}
    history |= {"headache": "cephal", "sore_throat": "odynophagia", "rhinorrhea": "rhinorrhea"}
    for row in rows_of(path):
        name, age = f"divine-{row['record_id']}", float(row["age"]) if "age" in row else None
        values = _values(row, labs, {}) | _flags(row, history, ("Yes",), "No")
        cohort.admit(name, row["exitus"] == "Yes", age, row["sex"].lower(), values)
        cohort.hospitals[name] = row["center"]
    return cohort
