"""Alerts in a stored ward: through transfers, merges and an upgrade."""

import json
from datetime import timedelta

import pytest
from live import ILL, NOW, WELL, ago
from sqlalchemy import select, update

from wardwatch.adapters.monitor import Monitor, Settings
from wardwatch.adapters.store import schema
from wardwatch.engine import Patient, Result, Stay

HIGH = {"ldh": 420, "crp": 60, "lymphocytes_pct": 12, "neutrophils_pct": 81}
# The fields of an alert in the first release.
RELEASED = (
    *("id", "patient", "number", "reason", "assessment", "model", "time", "band", "probability", "evidence", "raised"),
    *("state", "closed_after", "paged", "acknowledged_by", "snoozed_until", "snoozed_by", "snooze_reason"),
)


class StoredWard:
    def __init__(self, database):
        self.events = []
        self.now = NOW
        self.version = 0
        settings = Settings(ward={"model": "lnlca", "cohort": "all", "database": database})
        self.monitor = Monitor(settings, self.events.append, clock=lambda: self.now)

    def news(self, *records):
        """The news of alerts that follows from some records."""
        self.events.clear()
        self.monitor.receive(records)
        assert self.monitor.run("sweep")
        assert self.monitor.run()
        return [event.type.removeprefix("alert.") for event in self.events if event.type.startswith("alert.")]

    def next_version(self):
        self.version += 1
        return str(self.version)

    def person(self, patient="p", replaced_by=""):
        return Patient(patient, "1950-01-15", "male", version=self.next_version(), replaced_by=replaced_by)

    def stay(self, patient="p", start=48, end=None, name="stay", **fields):
        return Stay(f"{patient}-{name}", patient, ago(start), end and ago(end), version=self.next_version(), **fields)

    def labs(self, values, hours, patient="p", **fields):
        fields["version"] = self.next_version()
        return [
            Result(patient, ago(hours), lab, value, id=f"{patient}:{hours}-{lab}", **fields)
            for lab, value in values.items()
        ]

    def admit(self, patient, values=None, hours=20):
        return self.news(self.person(patient), self.stay(patient), *self.labs(values or {}, hours, patient))

    def open_alerts(self):
        return [(alert.id, alert.patient, alert.acknowledged_by) for alert in self.monitor.alerts()]

    def downgrade(self, **changes):
        """Make the store's alerts look as the first release wrote them."""
        with self.monitor.database.writing() as connection:
            for name, body in connection.execute(select(schema.alerts.c.id, schema.alerts.c.body)).all():
                old = {field: json.loads(body)[field] for field in RELEASED} | changes
                own = update(schema.alerts).where(schema.alerts.c.id == name)
                connection.execute(own.values(body=json.dumps(old), state=old["state"]))
            connection.execute(update(schema.patients).values(settings_digest="an earlier one"))


@pytest.fixture
def ward(database):
    ward = StoredWard(database)
    yield ward
    ward.monitor.stop()


@pytest.fixture
def alert(ward):
    """The id of an acknowledged alert of the patient `p`."""
    assert ward.admit("p", HIGH) == ["raised"]
    (alert,) = ward.monitor.alerts()
    assert ward.monitor.acknowledge(alert.id, "nurse").acknowledged_at == NOW
    assert ward.news() == ["acknowledged"]
    return alert.id


@pytest.mark.parametrize("how", ["discharge cancelled", "transfer", "admission cancelled"])
def test_an_alert_comes_back_with_the_patient(ward, alert, how):
    leaving = ward.stay(status="cancelled") if how == "admission cancelled" else ward.stay(end=3)
    assert ward.news(leaving) == ["resolved"]
    assert ward.news(ward.stay() if how == "discharge cancelled" else ward.stay(start=2, name="next")) == ["reopened"]
    assert ward.open_alerts() == [(alert, "p", "nurse")]


def test_a_cancelled_admissions_alert_does_not_come_back_days_later(ward, alert):
    ward.news(ward.stay(status="cancelled"))
    ward.now += timedelta(days=9)
    assert ward.news(ward.stay(start=-24 * 9, name="next")) == []
    assert ward.news(*ward.labs(HIGH, -24 * 9)) == ["raised"]


def test_each_return_is_an_event_with_an_id_of_its_own(ward, alert):
    ids = set()
    for end in (3, None, 3, None):
        ward.news(ward.stay(end=end))
        ids |= {event.id for event in ward.events if event.type.startswith("alert.")}
    assert len(ids) == 4


def test_an_earlier_stays_alert_is_closed_when_both_stays_come_at_once(ward, alert):
    assert ward.news(ward.stay(end=18), ward.stay(start=2, name="next")) == ["resolved"]


@pytest.mark.parametrize("survivor", ["a", "q"], ids=["rescored first", "rescored last"])
def test_an_alert_follows_a_merge_and_its_undoing(ward, alert, survivor):
    ward.admit(survivor)
    assert ward.news(ward.person("p", replaced_by=survivor)) == ["moved"]
    assert ward.open_alerts() == [(alert, survivor, "nurse")]
    assert ward.news(ward.person("p"), ward.person(survivor)) == ["moved"]
    assert ward.open_alerts() == [(alert, "p", "nurse")]
    assert ward.news(*ward.labs(ILL, 1)) == ["superseded", "raised"]


@pytest.mark.parametrize("hours", [30, 10], ids=["the survivor's is earlier", "the survivor's is later"])
def test_a_merge_leaves_one_of_two_alerts_and_its_undoing_both(ward, alert, hours):
    ward.admit("q", HIGH, hours)
    before = ward.open_alerts()
    assert set(ward.news(ward.person("p", replaced_by="q"))) <= {"superseded", "moved"}
    assert [patient for _, patient, _ in ward.open_alerts()] == ["q"]
    assert "raised" not in ward.news(ward.person("p"))
    assert ward.open_alerts() == before


def test_an_alert_follows_merges_of_merges_and_a_change_of_survivor(ward, alert):
    for patient in "qrs":
        ward.admit(patient)
    for merged, survivor, holder in (("p", "q", "q"), ("q", "r", "r"), ("p", "s", "s"), ("p", "", "p")):
        assert set(ward.news(ward.person(merged, replaced_by=survivor))) == {"moved"}
        assert ward.open_alerts() == [(alert, holder, "nurse")]


def test_a_merged_alert_is_still_withdrawn_with_its_cause(ward, alert):
    ward.admit("q")
    ward.news(ward.person("p", replaced_by="q"))
    assert ward.news(*ward.labs(WELL, 20, status="corrected")) == ["withdrawn"]


def test_an_upgrade_keeps_alerts_as_they_were_and_the_next_worsening_pages(ward, alert):
    ward.admit("q", HIGH)
    snoozed = ward.monitor.snooze(ward.open_alerts()[1][0], "nurse", "in theatre", timedelta(hours=2))
    before = ward.open_alerts()
    ward.news()
    ward.downgrade()
    assert ward.news() == []
    assert ward.open_alerts() == before
    assert ward.monitor.alerts()[1].snoozed_until == snoozed.snoozed_until
    assert ward.news(*ward.labs(ILL, 1)) == ["superseded", "raised"]


def test_a_worsening_that_comes_before_the_first_sweep_after_an_upgrade_pages(ward, alert):
    ward.downgrade()
    ward.monitor.receive(ward.labs(ILL, 1))
    assert [(each.reason, each.paged) for each in ward.monitor.alerts()] == [("worse", NOW)]


def test_an_upgrade_replaces_an_alert_that_was_left_a_year_ahead(ward, alert):
    ward.downgrade(assessment="of a panel whose date was corrected", time=ago(-24 * 365))
    assert ward.news() == ["withdrawn", "raised"]


def test_an_upgrade_frees_a_patient_whom_panels_dated_ahead_had_silenced(ward, alert):
    ward.downgrade(state="resolved", closed_after=ago(-24 * 365))
    assert ward.news() == ["reopened"]
    assert ward.open_alerts() == [(alert, "p", "nurse")]
