"""The checks of one result: its time against its sending, and its several codings."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from support import LOINC, SEVENTY, at, panel, result
from wardwatch.engine import Result, Site, Ward
from wardwatch.engine.terminology.codes import ICD10, SNOMED
from wardwatch.engine.timeline.refusals import AHEAD_OF_CLOCK
from wardwatch.engine.timeline.validation import ResultValidator


def read(record, **site):
    return ResultValidator(Site(**site)).read([record])


@pytest.mark.parametrize(
    ("collected", "sent", "is_refused"),
    [
        ("2021-03-10T08:00:00Z", {"issued": "2020-03-10T09:00:00Z"}, True),
        ("2021-03-10T08:00:00Z", {"updated": "2021-03-10T06:30:00Z"}, True),
        ("2021-03-10T08:00:00Z", {"updated": "2021-03-10T06:55:00Z"}, False),
        ("2021-03-10T08:00:00Z", {"issued": "2020-03-10T09:00:00Z", "updated": "2021-03-10T09:00:00Z"}, False),
        ("2021-03-10T08:00:00Z", {"issued": "2021-03-10T09:00:00Z", "updated": "2020-03-10T09:00:00Z"}, False),
        ("2021-03-10T23:00:00", {"issued": "2021-03-10"}, False),
        ("2021-03-11T03:00:00", {"issued": "2021-03-10"}, True),
        ("2021-03-10", {"issued": "2021-03-10T00:30:00"}, False),
        ("2021-03-11", {"issued": "2021-03-10T12:00:00"}, True),
        ("2021-03-10T13:00:00Z", {"issued": "2021-03-10T08:30:00"}, False),
        ("2021-03-10T08:00:00", {"issued": "2021-03-10T08:30:00Z"}, True),
        ("2021-03-10T08:00:00Z", {"received": "2020-03-10T09:00:00Z"}, False),
        ("2021-03-10T08:00:00Z", {"issued": "yesterday", "updated": "1970-01-01T00:00:00Z"}, False),
        ("2021-03-10T08:00:00Z", {"issued": "9999-12-31"}, False),
    ],
)
@pytest.mark.parametrize("name", ["crp", "spo2"])
def test_a_measurement_cannot_be_collected_after_it_was_sent(name, collected, sent, is_refused):
    (reading,) = read(Result("p", collected, name, 90, **sent), timezone="America/New_York")
    assert ("after it was sent" in reading.reason) is is_refused
    assert reading.on_timeline is not is_refused


def test_a_panel_dated_a_year_ahead_is_not_the_latest():
    ahead = [replace(each, time=at(0) + timedelta(days=365), issued=at(1)) for each in panel()]
    assert [each.time for each in Ward("lnlca").add([SEVENTY, *ahead, *panel(5)])["p"]] == [at(5)]


def used(*codings, value="yes", unit=None, **site):
    readings = read(result(codings, value, unit=unit), **site)
    return {each.analyte.name for each in readings if each.verdict == "used"}


def test_a_diagnosis_counts_for_each_condition_that_it_names():
    assert used((ICD10, "J44.0"), ("urn:local", "7"), (ICD10, "U07.1"), (SNOMED, "840539006")) == {
        "lung_disease",
        "covid",
    }


def test_a_mapped_condition_hides_no_standard_one():
    site = {"codes": [{"system": "urn:local", "code": "7", "input": "diabetes"}]}
    assert used(("urn:local", "7"), (ICD10, "U07.1"), **site) == {"diabetes", "covid"}


def test_a_finding_beside_a_measurement_does_not_cost_it():
    assert used((SNOMED, "386661006"), (LOINC, "8310-5"), value=39.0, unit="Cel") == {"temperature"}


@pytest.mark.parametrize(
    ("codes", "value", "unit", "expected"),
    [
        (["20564-1", "59408-5"], 91.0, "%", {"spo2"}),
        (["11558-4", "2744-1"], 7.2, "[pH]", {"ph_arterial"}),
        (["2711-0", "59408-5"], 52.0, "%", set()),
        (["14805-6", "2532-0"], 400.0, "U/L", set()),
        (["20564-1", "2532-0"], 91.0, "U/L", set()),
    ],
)
def test_only_a_more_general_code_gives_way_to_another(codes, value, unit, expected):
    assert used(*((LOINC, code) for code in codes), value=value, unit=unit) == expected


def test_a_result_from_a_live_wards_future_is_off_the_timeline():
    (reading,) = read(result("crp", 90, fault=AHEAD_OF_CLOCK.text))
    assert (reading.refusal, reading.on_timeline) == (AHEAD_OF_CLOCK, False)


@pytest.mark.parametrize(
    ("code", "value", "unit", "expected"),
    [("85354-9", "132/84", "mm[Hg]", 132), ("85354-9", 100.0, "mm[Hg]", None), ("95423-0", "Positive", "", None)],
)
def test_a_value_under_a_panels_code_must_say_which_part_it_is(code, value, unit, expected):
    reading = read(result(((LOINC, code),), value, unit=unit))[0]
    assert (reading.value, reading.verdict) == (expected, "used" if expected else "refused")


@pytest.mark.parametrize(("mapped", "sent"), [("LN", LOINC), (LOINC, "urn:oid:2.16.840.1.113883.6.1")])
def test_the_sites_map_knows_a_system_by_any_of_its_names(mapped, sent):
    site = {"codes": [{"system": mapped, "code": "14805-6", "input": "ldh"}]}
    assert used((sent, "14805-6"), value=400.0, unit="U/L", **site) == {"ldh"}
