"""The order of arrival decides what nothing else does, and the ward's clock what is too far ahead."""

import tempfile
from datetime import timedelta
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from live import ILL, NOW, WELL, admitted, ago, labs, stay
from messages import adt, oru, stamp
from msgspec.structs import replace
from stored_ward import StoredWard

from support import fhir_patient
from wardwatch.adapters.store import queries
from wardwatch.engine.records import Location, Patient, Result, Specimen, Stay

YEAR = 365 * 24


@pytest.fixture
def ward(tmp_path):
    with StoredWard(tmp_path / "ward.db") as ward:
        yield ward


def crp(value, **elements):
    return labs(WELL | {"crp": value}, 2, **elements)[1]


def deletion(url):
    return {"request": {"method": "DELETE", "url": url}}


def is_watched(ward):
    return "p" in queries.patient_summaries(ward.monitor.database)


@settings(max_examples=25)
@given(st.lists(st.sampled_from([5, 50, 200, None]), min_size=1, max_size=7))
def test_the_last_copy_stands_and_a_repeat_changes_nothing(values):
    with tempfile.TemporaryDirectory() as folder, StoredWard(f"{folder}/ward.db") as ward:
        ward.push(*admitted(), *labs(WELL, 2))
        last = WELL["crp"]
        for value in values:
            rescored = ward.push(crp(value) if value else deletion("Observation/p-2-1"))
            assert (ward.values("crp"), rescored) == ([value], set() if value == last else {"p"})
            last = value


def test_patients_and_stays_go_there_and_back(database):
    with StoredWard(database) as ward:
        ward.push(*admitted(), *labs(ILL, 2))
        first = ward.values("age")
        for born, difference in (("1940-01-15", 10), ("1950-01-15", 0)):
            ward.push(fhir_patient(birthDate=born))
            assert ward.values("age") == [first[0] + difference]
        for copy, expected in ((stay(end=1), False), (stay(), True), (stay(end=1), False), (stay(), True)):
            ward.push(copy)
            assert is_watched(ward) is expected


def test_a_late_copy_with_an_older_version_or_status_displaces_nothing(ward):
    ward.push(*admitted(), crp(200, meta={"versionId": "2"}))
    ward.push(crp(5, meta={"versionId": "1"}))
    ward.push(crp(50, status="preliminary"))
    assert ward.values("crp") == [200]
    assert ward.push(crp(5, meta={"versionId": "1"})) == ward.push(crp(50, status="preliminary")) == set()


def test_hl7_is_never_ordered_by_arrival(ward):
    original = oru(ILL, -3, start=NOW)
    ward.send(adt("A01", -9, start=NOW), oru(WELL, -3, start=NOW, status="C", reported=-1), original, original)
    assert ward.values("crp") == [WELL["crp"]]


def test_results_from_the_future_start_no_panel(ward):
    ward.push(*admitted(), *labs(WELL, -YEAR), *labs(WELL, -YEAR - 5))
    assert ward.monitor.assessments("p") == []
    assert sum(ward.health["refused"].values()) == 8
    ward.push(*labs(ILL, -YEAR, effectiveDateTime=ago(1)))
    assert (ward.values("crp"), ward.news()) == ([ILL["crp"]], ["alert.raised"])


def test_a_fhir_stamp_from_the_future_outranks_no_later_copy(ward):
    wrong = crp(50, meta={"lastUpdated": ago(-YEAR)})
    ward.push(*admitted(), crp(5, meta={"lastUpdated": ago(2)}))
    ward.push(wrong)
    assert ward.values("crp") == [50]
    ward.push(crp(200, meta={"lastUpdated": ago(1)}))
    ward.push(wrong)
    assert ward.values("crp") == [200]


def test_an_hl7_stamp_from_the_future_outranks_no_later_message(ward):
    admission = adt("A01", YEAR, start=NOW, f44=stamp(-9, NOW))
    report = oru(WELL, -5, start=NOW, reported=YEAR)
    ward.send(admission, report)
    assert ward.values("crp") == [WELL["crp"]]
    ward.send(oru(ILL, -5, start=NOW, status="C", reported=-3), report)
    assert ward.values("crp") == [ILL["crp"]]
    ward.send(adt("A03", -1, start=NOW), admission)
    assert not is_watched(ward)


@pytest.mark.parametrize("specimen_first", [True, False])
def test_a_specimen_that_names_no_patient_reaches_its_results(ward, specimen_first):
    drawn = NOW - timedelta(hours=1)
    results = [Result("p", drawn, name, value, id=name, specimen_id="tube") for name, value in ILL.items()]
    pleural = [Specimen("tube", "", (("", "pleural fluid"),))]
    ward.monitor.receive([Patient("p", "1950-01-15")])
    for records in (pleural, results) if specimen_first else (results, pleural):
        ward.monitor.receive(records)
    assert (any(ward.values("ldh")), ward.monitor.alerts()) == (False, [])
    ward.monitor.receive([Specimen("tube", "", (("", "serum"),))])
    assert ward.values("ldh") == [ILL["ldh"]]


PLEURAL = (("", "pleural fluid"),)
LINKS = {
    "by identifier": ("lab|7", [Specimen("tube", "p", PLEURAL, identifiers=("lab|7",))]),
    "by a report": (
        "",
        [Specimen("tube", "", PLEURAL), Specimen("report", "p", results=("early",), specimen_id="tube")],
    ),
    "by a report and an identifier": (
        "",
        [
            Specimen("tube", "p", PLEURAL, identifiers=("lab|7",)),
            Specimen("report", "p", results=("early",), specimen_id="lab|7"),
        ],
    ),
}


@pytest.mark.parametrize(("reference", "specimens"), LINKS.values(), ids=LINKS)
def test_a_specimen_reaches_a_result_from_early_in_a_long_stay_in_any_order(ward, reference, specimens):
    for number, order in enumerate(permutations(range(len(specimens) + 1))):
        patient = f"p{number}"
        early = Result(
            patient, NOW - timedelta(days=20, hours=12), "ldh", 1900, id=f"early{number}", specimen_id=reference
        )
        own = [
            replace(
                each,
                id=f"{each.id}{number}",
                patient=each.patient and patient,
                results=each.results and (early.id,),
                specimen_id=each.specimen_id.replace("tube", f"tube{number}"),
            )
            for each in specimens
        ]
        days = (NOW - timedelta(days=day) for day in range(25))
        usual = [Result(patient, day, name, value) for day in days for name, value in ILL.items()]
        ward.monitor.receive([Patient(patient, "1950-01-15"), *usual])
        for position in order:
            ward.monitor.receive([(early, *own)[position]])
        assert set(ward.values("ldh", patient)) == {ILL["ldh"]}
        ward.monitor.receive([replace(own[0], kind=(("", "serum"),))])
        assert set(ward.values("ldh", patient)) == {ILL["ldh"], 1900}


def test_a_renamed_ward_is_shown_after_the_next_sweep(ward):
    places = [Location("bed", "7", "bed", part_of="ward"), Location("ward", "East", "ward")]
    ward.monitor.receive([Patient("p"), Stay("stay", "p", NOW, places=("bed",)), *places])
    assert queries.patient_summaries(ward.monitor.database)["p"].ward == "East"
    ward.monitor.receive([Location("ward", "West", "ward")])
    ward.news()
    assert queries.patient_summaries(ward.monitor.database)["p"].ward == "West"
