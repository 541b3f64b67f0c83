"""An Encounter that was an admission stays one until it ends, whatever its class becomes."""

import pytest
from live import ILL, admitted, labs, stay
from stored_ward import StoredWard

from wardwatch.adapters.store import queries


@pytest.fixture
def ward(tmp_path):
    with StoredWard(tmp_path / "ward.db", ward={"cohort": "covid"}) as ward:
        yield ward


def conflicts(ward):
    """Return the conflicts of each patient who is watched."""
    return {name: list(each.conflicts) for name, each in queries.patient_summaries(ward.monitor.database).items()}


@pytest.mark.parametrize(
    ("code", "conflict"),
    [
        ("AMB", "the class is now outpatient, but no discharge has been sent"),
        ("HH", "the class is now outpatient, but no discharge has been sent"),
        ("EMER", "an admission's class has gone back to emergency"),
        ("UNK", "an admission's class is no longer known"),
    ],
)
def test_the_patient_stays_watched_with_a_conflict_until_the_encounter_ends(ward, code, conflict):
    changed = {"class": {"code": code}}
    ward.push(*admitted(), *labs(ILL, 2))
    assert ward.news() == ["alert.raised"]
    ward.push(stay(**changed))
    assert (conflicts(ward), ward.news(), len(ward.monitor.alerts())) == ({"p": [conflict]}, [], 1)
    ward.push(stay())
    assert conflicts(ward) == {"p": []}
    ward.push(stay(end=1, **changed))
    assert (conflicts(ward), ward.monitor.alerts()) == ({}, [])


def test_a_visit_that_was_never_an_admission_is_not_watched(ward):
    patient, _, diagnosis = admitted()
    ward.push(patient, stay(**{"class": {"code": "EMER"}}), diagnosis)
    ward.push(stay(**{"class": {"code": "AMB"}}), *labs(ILL, 2))
    assert conflicts(ward) == {}
