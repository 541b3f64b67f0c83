"""NEWS2 and critical values on a live ward with default settings, across visits, merges, restarts and upgrades."""

import pytest
from messages import adt, merge, message, pid, segment, stamp
from sqlalchemy import delete, update
from stored_ward import StoredWard

from support import at
from wardwatch.adapters.store import schema

CODES = {
    "respiratory_rate": ("9279-1", "/min"),
    "spo2": ("59408-5", "%"),
    "heart_rate": ("8867-4", "/min"),
    "systolic_bp": ("8480-6", "mm[Hg]"),
    "diastolic_bp": ("8462-4", "mm[Hg]"),
    "temperature": ("8310-5", "Cel"),
    "potassium": ("2823-3", "mmol/L"),
    "unmapped": ("99999-9", "%"),
}
STEADY = {"respiratory_rate": 16, "spo2": 97, "heart_rate": 70, "systolic_bp": 125}
COLLAPSE = {"respiratory_rate": 38, "spo2": 78, "heart_rate": 148, "systolic_bp": 68}
CRITICAL = {"potassium": 7}


class GeneralWard(StoredWard):
    def __init__(self, database):
        super().__init__(database, at(0), ward={"model": None, "cohort": "adults"})

    def tell(self, event, hours, patient="p", **visit):
        self.now = at(hours)
        self.send(adt(event, hours, patient, **visit))

    def measure(self, hours, values, patient="p", status="F"):
        self.now = at(hours)
        results = (
            segment("OBX", f2="NM", f3=f"{CODES[name][0]}^^LN", f5=value, f6=CODES[name][1], f11=status)
            for name, value in values.items()
        )
        order = segment("OBR", f3=f"order{hours}", f7=stamp(hours), f22=stamp(hours))
        self.send(message("ORU^R01", stamp(hours), pid(patient), order, *results))

    def pages(self):
        """Return how many pages there have been since the last call."""
        return sum(kind in ("alert.raised", "alert.reopened") for kind in self.news())

    def acknowledge(self, patient="p"):
        self.monitor.acknowledge(self.monitor.alerts(patient=patient)[0].id, "nurse")


@pytest.fixture
def ward(tmp_path):
    with GeneralWard(tmp_path / "ward.db") as ward:
        yield ward


@pytest.mark.parametrize("values", [COLLAPSE, CRITICAL])
@pytest.mark.parametrize("first_visit_ends", [True, False])
def test_a_second_emergency_visit_pages_afresh(ward, values, first_visit_ends):
    ward.tell("A04", 0, f2="E")
    ward.measure(1, values)
    assert ward.pages() == 1
    ward.acknowledge()
    if first_visit_ends:
        ward.tell("A03", 4, f2="E")
        assert ward.monitor.alerts() == []
    ward.tell("A04", 200, f2="E", f19="v2")
    ward.measure(201, {"temperature": 37})
    assert ward.pages() == 0
    ward.measure(202, values)
    assert ward.pages() == 1
    ward.measure(203, values)
    assert ward.pages() == 0


def test_an_admission_under_another_visit_number_does_not_page_again(ward):
    ward.tell("A04", 0, f2="E")
    ward.measure(1, COLLAPSE | CRITICAL)
    assert ward.pages() == 1
    ward.tell("A01", 4, f19="v2")
    ward.measure(12, COLLAPSE)
    ward.measure(30, COLLAPSE | CRITICAL)
    assert ward.pages() == 0


@pytest.mark.parametrize("is_later_answered", [True, False])
def test_a_merge_lists_both_alerts_reasons_and_loses_no_unanswered_page(ward, is_later_answered):
    ward.tell("A01", 0)
    ward.tell("A01", 0, "q", f19="v2")
    ward.measure(1, COLLAPSE, "q")
    ward.measure(2, CRITICAL)
    assert ward.pages() == 2
    if is_later_answered:
        ward.acknowledge()
    ward.send(merge(2, ("p", "q")))
    [alert] = ward.monitor.alerts()
    assert (set(alert.reasons), alert.news2, alert.critical) == ({"news2", "critical"}, 12, ("potassium",))
    assert ward.pages() == 0
    ward.measure(3, COLLAPSE)
    assert ward.pages() == is_later_answered


@pytest.mark.parametrize("is_swept_first", [True, False])
def test_after_an_upgrade_a_stored_collapse_pages_when_it_is_measured_again(ward, is_swept_first):
    ward.tell("A01", 0)
    ward.measure(1, COLLAPSE)
    # Release 0.1.0 stored such results, and made nothing of them.
    with ward.monitor.database.writing() as connection:
        for table in (schema.alerts, schema.outbox):
            connection.execute(delete(table))
        connection.execute(update(schema.patients).values(settings_digest=None, indexed_with=None))
    ward.restart()
    if is_swept_first:
        assert (ward.pages(), len(ward.monitor.alerts())) == (0, 1)
    ward.measure(2, COLLAPSE)
    assert ward.pages() == 1


def test_a_restart_does_not_forget_a_reading_that_waits(ward):
    ward.tell("A01", 0)
    ward.measure(1, STEADY)
    ward.measure(2, {"spo2": 80}, status="R")
    ward.wait(minutes=19)
    ward.restart()
    assert ward.pages() == 0
    ward.wait(minutes=2)
    assert ward.pages() == 1


@pytest.mark.parametrize("other", ["unmapped", "diastolic_bp", "heart_rate", "an update"])
def test_other_messages_do_not_keep_a_reading_waiting(ward, other):
    ward.tell("A01", 0)
    ward.measure(1, STEADY)
    ward.measure(2, {"systolic_bp": 70}, status="R")
    pages = []
    for hours in (2.1, 2.2, 2.3, 2.4, 2.5):
        if other == "an update":
            ward.tell("A08", hours)
        else:
            ward.measure(hours, {other: 70}, status="R")
        pages.append(ward.pages())
    assert pages == [0, 0, 0, 1, 0]


def test_an_artefact_under_a_number_that_was_merged_away_pages_nobody(ward):
    ward.tell("A01", 0, "q")
    ward.send(merge(0, ("p", "q")))
    for step, spo2 in enumerate([97, 98, 99, 96, 95, 98, 60, 97]):
        ward.measure(1 + step / 10, {"spo2": spo2}, "q", status="R")
        assert ward.pages() == 0


def test_a_merge_into_a_new_record_does_not_page_again(ward):
    ward.tell("A01", 0, "q")
    ward.measure(1, COLLAPSE, "q")
    assert ward.pages() == 1
    ward.send(merge(1, ("p", "q")))
    ward.measure(2, COLLAPSE)
    assert ward.pages() == 0
