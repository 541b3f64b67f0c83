"""Whole messages and resources, as their senders write them."""

import pytest

from support import LOINC, ndjson, wardwatch
from wardwatch.engine.terminology.codes import SNOMED

HEAD = """MSH|^~\\&|SRC|HOSP|||20210310090000||ORU^R01|M1|P|2.5
PID|1||Z100^^^HOSP^MR||||19480505|M
OBR|1||K1||||20210310080000
"""
MONITOR = [
    ("150456^MDC_PULS_OXIM_SAT_O2", 93, "262688^MDC_DIM_PERCENT", "spo2"),
    ("147842^MDC_ECG_HEART_RATE", 104, "264864^MDC_DIM_BEAT_PER_MIN", "heart_rate"),
    ("151562^MDC_RESP_RATE", 26, "264928^MDC_DIM_RESP_PER_MIN", "respiratory_rate"),
    ("150344^MDC_TEMP", 38.2, "268192^MDC_DIM_DEGC", "temperature"),
    ("150021^MDC_PRESS_BLD_NONINV_SYS", 101, "266016^MDC_DIM_MMHG", "systolic_bp"),
]


@pytest.fixture
def used(tmp_path):
    def inspect(content, settings=""):
        (tmp_path / "site.toml").write_text(settings)
        rows = wardwatch("inspect", "-", "--format", "jsonl", "--config", tmp_path / "site.toml", stdin=content).rows
        return sorted((row["analyte"], row["value"], row["comparator"]) for row in rows if row["verdict"] == "used")

    return inspect


def resource(kind, system, code, **elements):
    coding = {"system": system, "code": code} if system else {"code": code}
    common = {"resourceType": kind, "id": code, "code": {"coding": [coding]}, "subject": {"reference": "Patient/z1"}}
    if kind == "Condition":
        return common | {"recordedDate": "2021-03-01"}
    return common | {"status": "final", "effectiveDateTime": "2021-03-10T08:00:00Z"} | elements


def quantity(value, unit):
    return {"value": value, "unit": unit, "system": "http://unitsofmeasure.org", "code": unit}


@pytest.mark.parametrize("is_mapped", [False, True])
def test_a_monitors_vital_signs_are_read_with_or_without_a_map(used, is_mapped):
    message = HEAD + "".join(f"OBX|1|NM|{code}^MDC||{value}|{unit}^MDC|||||F\n" for code, value, unit, _ in MONITOR)
    site_map = "".join(f'[[codes]]\nsystem="MDC"\ncode="{code[:6]}"\ninput="{name}"\n' for code, _, _, name in MONITOR)
    expected = sorted((name, value, None) for _, value, _, name in MONITOR)
    assert used(message.encode(), site_map if is_mapped else "") == expected


def test_each_covid_test_code_gives_a_positive(used):
    codes = ("94534-5", "94759-8", "95409-9", "95406-5", "94500-6")
    message = HEAD + "".join(f"OBX|1|CWE|{code}^SARS-CoV-2^LN||10828004^Positive^SCT||||||F\n" for code in codes)
    assert used(message.encode()) == [("covid", "yes", None)] * 5


def test_common_codes_count_and_a_code_without_a_system_does_not(used):
    resources = [resource("Condition", SNOMED, code) for code in ("709044004", "714152005", "413839001", "22298006")]
    resources.append(resource("Observation", LOINC, "2710-2", valueQuantity=quantity(91, "%")))
    resources.append(resource("Observation", None, "1988-5", valueQuantity=quantity(40, "mg/L")))
    conditions = [(f"{organ}_disease", "yes", None) for organ in ("heart", "kidney", "kidney", "lung")]
    assert used(ndjson(resources)) == [*conditions, ("spo2", 91, None)]


def test_text_values_are_read_and_a_result_without_a_collection_time_is_not(used):
    untimed = resource("Observation", LOINC, "2532-0", valueQuantity=quantity(400, "U/L"))
    untimed["issued"] = untimed.pop("effectiveDateTime")
    resources = [
        resource("Observation", LOINC, "1988-5", valueCodeableConcept={"text": "GT 160"}),
        resource("Observation", LOINC, "777-3", valueString="1,050.0 10*3/uL"),
        resource("Observation", LOINC, "8310-5", valueQuantity=quantity(38.1, "[degC]")),
        resource("Observation", LOINC, "85354-9", valueString="132/84"),
        untimed,
    ]
    expected = [("crp", 160, ">"), ("diastolic_bp", 84, None), ("platelets", 1050, None)]
    expected += [("systolic_bp", 132, None), ("temperature", 38.1, None)]
    assert used(ndjson(resources), '[default_units]\ncrp = "mg/L"') == expected
