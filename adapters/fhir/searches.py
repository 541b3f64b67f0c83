"""The searches that together find one patient's Observations. EHRs want a category or a code in each."""

from wardwatch.engine.terminology.codes import LOINC, SNOMED, standard_codes

LABS = {"category": "laboratory"}
VITAL_SIGNS = {"category": "vital-signs"}

# EHRs file these under `survey` or `exam`, or in no category at all.
_BEDSIDE_INPUTS = ("consciousness", "gcs", "on_oxygen", "oxygen_flow", "fio2", "hypercapnic")
# Its components say which SpO2 scale is in use.
_NEWS2_TOTAL = (SNOMED, "1104051000000101")
_BEDSIDE_CODES = (*standard_codes(_BEDSIDE_INPUTS), _NEWS2_TOTAL)
# Some servers refuse a search for a code that they do not know, so nothing may depend on this one's success.
BEDSIDE = {"code": ",".join(f"{system}|{code}" for system, code in _BEDSIDE_CODES if system in (LOINC, SNOMED))}
