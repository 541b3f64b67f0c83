"""Unmapped and refused results are kept, counted, and scored once they are mapped."""

import json

import pytest
from live import ILL, NOW, WELL, admitted, ago, concept, labs
from messages import adt, obx, oru
from served import configure, serving
from stored_ward import StoredWard

from support import bundle, wardwatch
from wardwatch.engine import Patient, Result

MAP = [{"system": "urn:lab", "code": "CRP2", "input": "crp"}]


@pytest.fixture
def ward(tmp_path):
    with StoredWard(tmp_path / "ward.db") as ward:
        yield ward


def local(value, hours=2, patient="p", code="CRP2", **elements):
    return labs(WELL | {"crp": value}, hours, patient, code=concept("urn:lab", code), **elements)[1]


def without_crp(values, hours):
    ldh, _, *others = labs(values, hours)
    return [ldh, *others]


@pytest.mark.parametrize("had_alert", [False, True])
def test_a_result_is_scored_once_its_code_is_mapped(database, had_alert):
    with StoredWard(database) as ward:
        ward.push(*admitted())
        for values, hours in ((ILL, 40), (WELL, 30), (WELL, 20)) if had_alert else ():
            ward.push(*labs(values, hours))
        ward.push(*without_crp(WELL, 2), local(590))
        ward.news()
        assert (ward.health["unmapped"], ward.monitor.alerts()) == ({"urn:lab|CRP2": 1}, [])
        ward.restart(codes=MAP)
        assert ward.news() == ["alert.raised"]
        assert (ward.values("crp")[-1], ward.health["unmapped"]) == (590, {})


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([local(50)], 50),
        ([local(50), local(200)], 200),
        ([local(50, status="corrected")], 50),
        ([local(50, status="preliminary")], 200),
        ([local(200, status="entered-in-error")], None),
        ([{"request": {"method": "DELETE", "url": "Observation/p-2-1"}}], None),
    ],
)
def test_corrections_and_withdrawals_are_honoured_after_mapping(ward, later, expected):
    ward.push(*admitted(), *without_crp(WELL, 2), local(200))
    for resource in later:
        ward.push(resource)
    ward.restart(codes=MAP)
    ward.news()
    assert ward.values("crp") == [expected]


@pytest.mark.parametrize("order", ["A1", ""], ids=["with an order number", "without"])
@pytest.mark.parametrize(("status", "expected"), [("C", 50), ("W", None)])
@pytest.mark.parametrize("mapped_first", [False, True])
def test_the_same_in_hl7(ward, order, status, expected, mapped_first):
    def report(value, status, reported):
        result = obx("crp", value, status, f3="CRP2^^99LAB")
        return oru({"ldh": 300}, -3, start=NOW, order=order, reported=reported, more=[result])

    mapping = [{"system": "99LAB", "code": "CRP2", "input": "crp"}]
    ward.send(adt("A01", -9, start=NOW), report(200, "F", -2))
    if mapped_first:
        ward.restart(codes=mapping)
    ward.send(report(50, status, -1))
    ward.restart(codes=mapping)
    ward.news()
    assert ward.values("crp") == [expected]


def test_a_result_without_an_id_is_corrected_across_the_mapping(ward):
    ward.monitor.receive([Patient("p"), Result("p", ago(1), (("urn:lab", "CRP2"),), 200.0, "mg/L")])
    ward.restart(codes=MAP)
    ward.wait(seconds=1)
    ward.monitor.receive([Result("p", ago(1), (("urn:lab", "CRP2"),), 50.0, "mg/L")])
    ward.news()
    assert ward.values("crp") == [50]


def test_a_refused_unit_is_counted_until_it_is_spelt_out(ward):
    ward.push(*admitted(), labs(ILL, 2, valueQuantity={"value": 200, "unit": "mgpl"})[1])
    assert ward.health["refused"] == {"http://loinc.org|1988-5": 1}
    ward.restart(unit_spellings={"mgpl": "mg/L"})
    ward.news()
    assert (ward.values("crp"), ward.health["refused"]) == ([200], {})


def test_they_are_kept_for_the_stated_time(ward):
    ward.push(local(200))
    for days, expected in ((13, 1), (2, 0)):
        ward.wait(days=days)
        ward.news()
        assert sum(ward.health["unmapped"].values()) == expected


@pytest.mark.parametrize("code", [concept("urn:lab", "NOTE"), concept("http://loinc.org", "1988-5")])
@pytest.mark.parametrize("text", ["Seen with Jane Roe", "Positive, told Roe", "95 Roe", "Roe. " * 100])
def test_free_text_is_not_stored(ward, tmp_path, code, text):
    ward.push(labs(WELL, 1, code=code, valueQuantity=None, valueString=text)[0])
    assert sum((ward.health["unmapped"] | ward.health["refused"]).values()) == 1
    assert not any(b"Roe" in each.read_bytes() for each in tmp_path.glob("ward.db*"))


@pytest.mark.parametrize(
    "code",
    ["Roe", "LEE", "12345", "SMITH", "ROE_JAN", "Jane Roe", "4417001", "1950-01-15", "CRP-pat7", "CRP Roe", "<b>"],
)
def test_a_code_that_may_be_patient_data_is_not_shown(ward, code):
    named = concept("urn:lab", code) | {"text": "CRP"}
    ward.push(*(local(5, hours, "pat7") | {"code": named} for hours in range(5)))
    assert ward.health["unmapped"] == {"other": 5}


def test_a_diagnosis_is_not_counted_and_a_code_of_many_patients_is_shown(ward):
    for patient in "pqr":
        *_, diagnosis = admitted(patient)
        ward.push(local(5, 1, patient, "Ferritin"), diagnosis | {"code": concept("urn:lab", "B20")})
    assert ward.health["unmapped"] == {"urn:lab|Ferritin": 3}


def test_a_renamed_input_is_noticed_and_another_test_is_not(ward):
    ward.push(*admitted(), *labs(WELL, 9), local(5, 8, code="CRP-HS"))
    ward.wait(minutes=5)
    ward.push(local(5, 7, code="CRP-HS"), local(5, 6, code="XYZ"))
    assert ward.health["status"] == "ok"
    ward.push(local(200))
    assert ward.faults == {"codes": "crp has stopped coming, and may have been renamed to urn:lab|CRP2"}
    ward.restart(codes=MAP)
    ward.news()
    assert ward.health["status"] == "ok"


def test_a_renamed_input_whose_code_says_nothing_is_noticed_after_ten_patients(ward):
    ward.push(*admitted(), *labs(WELL, 9))
    ward.wait(minutes=5)
    ward.push(*(local(50, 1, f"p{number}", "40417") for number in range(10)))
    assert "codes" not in ward.faults
    ward.wait(hours=6)
    ward.push(*without_crp(WELL, -5))
    assert "crp has stopped" in ward.faults["codes"]


@pytest.mark.parametrize("name", ["CRP pleural fluid", "Urine CRP", "CRP albumin ratio"])
def test_another_test_that_is_named_after_an_input_is_no_renaming(ward, name):
    ward.push(*admitted(), *labs(WELL, 9))
    ward.wait(minutes=5)
    ward.push(local(50, code=name))
    assert ward.health["status"] == "ok"


def test_health_metrics_and_check_count_by_code(tmp_path):
    with serving(configure(tmp_path)) as (_, client, _):
        others = [local(5, 10 + number, code=f"T{number}") for number in range(80)]
        client.post("/fhir", json=bundle([local(200), local(5, 3, code="Roe"), *others])).raise_for_status()
        health = client.get("/health").json()
        metrics = client.get("/metrics").text
    assert (health["unmapped"]["urn:lab|CRP2"], sum(health["unmapped"].values())) == (1, 82)
    assert 'wardwatch_unmapped_results{code="urn:lab|CRP2"} 1.0' in metrics
    assert metrics.count("wardwatch_unmapped_results{") <= 51
    assert "Roe" not in metrics + json.dumps(health)
    assert "urn:lab|Roe" in wardwatch("check", cwd=tmp_path).out


def test_results_from_after_a_discharge_are_counted_until_it_is_cancelled(ward):
    ward.send(adt("A01", -30, start=NOW), oru(ILL, -25, start=NOW), adt("A03", -20, start=NOW))
    ward.send(oru(ILL, -10, start=NOW))
    assert sum(ward.health["refused"].values()) == len(ILL)
    ward.send(adt("A13", -5, start=NOW))
    assert ward.health["refused"] == {}
