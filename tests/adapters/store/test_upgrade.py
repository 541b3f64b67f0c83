"""What release 0.1.0 wrote opens whole.

That release's own code wrote the files in `release-0.1.0/`, from synthetic patients, with its clock at `at(12)`.
Never write them again with a later release.
"""

import sqlite3
import tomllib
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from live import ILL, WELL, labs, stay
from messages import adt, oru
from stored_ward import StoredWard

from support import at
from wardwatch.adapters.settings import Settings
from wardwatch.adapters.store import audit, erasure, queries, schema

RELEASE = Path(__file__).with_name("release-0.1.0")
# As that release scored them.
RISK_WHEN_ILL = pytest.approx(0.996810710442323)
RISK_WHEN_WELL = pytest.approx(0.01598060842460241)
ALERTING = {"hl7-open", "hl7-acknowledged", "fhir-snoozed", "fhir-undelivered"}


@pytest.fixture
def ward(database, hook):
    if database.startswith("postgresql"):
        with psycopg.connect(database) as connection:
            connection.execute((RELEASE / "postgresql.sql").read_text())
    else:
        with closing(sqlite3.connect(database)) as connection:
            connection.executescript((RELEASE / "sqlite.sql").read_text())
    settings = tomllib.loads((RELEASE / "wardwatch.toml").read_text())
    settings["ward"] |= {"database": database, "model": str(RELEASE / "model")}
    with StoredWard(database, at(12), **settings | {"webhook": hook.settings}) as ward:
        yield ward


def heard(ward, hook):
    """Return what the webhook gets next about the alerts, apart from the patient who was wrongly dropped."""
    hook.accepted.clear()
    assert ward.monitor.run(), ward.health
    news = [(each["type"], each["patient"]) for each in hook.accepted if each["type"].startswith("alert.")]
    return [(kind, patient) for kind, patient in news if patient != "fhir-planned-end"]


def open_alerts(ward):
    return {alert.patient: alert for alert in ward.monitor.alerts()}


def test_the_settings_file_loads():
    settings = Settings.from_file(RELEASE / "wardwatch.toml")
    assert (settings.hl7.authority, settings.codes[0].input, settings.alerts.rise) == (("HOSP",), "crp", 0.25)


def test_the_ward_is_as_it_was_and_nobody_is_paged_twice(ward, hook):
    before = open_alerts(ward)
    assert before.keys() == ALERTING
    history = ward.monitor.assessments("hl7-left", superseded=True)
    assert heard(ward, hook) == [("alert.raised", "fhir-undelivered")]
    assert heard(ward, hook) == []

    after = open_alerts(ward)
    assert {patient: after[patient].id for patient in ALERTING} == {each.patient: each.id for each in before.values()}
    assert after["hl7-acknowledged"].acknowledged_by == "ward nurse"
    assert after["fhir-snoozed"].snoozed_until == at(14)
    assert [each["probability"] for each in ward.monitor.assessments("hl7-open")] == [RISK_WHEN_ILL]
    assert [each["probability"] for each in ward.monitor.assessments("hl7-well")] == [RISK_WHEN_WELL]
    assert ward.monitor.assessments("hl7-left", superseded=True) == history
    assert [each.action for each in audit.entries(ward.monitor.database, 0, None)] == ["acknowledged", "snoozed"]
    assert (ward.health["status"], list(ward.health["feeds"])) == ("ok", ["laboratory"])
    with ward.monitor.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_patient_whom_the_old_rules_dropped_is_watched_again_and_not_pruned(ward, hook):
    database = ward.monitor.database
    assert "fhir-planned-end" not in queries.patient_summaries(database)
    assert erasure.prune(database, at(13).timestamp()) == 0
    heard(ward, hook)
    assert queries.patient_summaries(database).keys() == {*ALERTING, "hl7-well", "fhir-planned-end"}
    assert "fhir-planned-end" in open_alerts(ward)
    assert [each["type"] for each in hook.accepted if each["patient"] == "fhir-planned-end"] == ["alert.raised"]
    assert erasure.prune(database, at(13).timestamp()) == 1


def test_later_messages_apply_to_what_was_stored(ward, hook):
    heard(ward, hook)
    ward.send(adt("A01", 0, "hl7-open"), oru(ILL, 8, "hl7-open"))
    assert heard(ward, hook) == []

    ward.wait(hours=3)
    ward.send(oru(WELL, 8, "hl7-acknowledged", status="C", reported=13))
    ward.send(oru(ILL, 13, "hl7-well"))
    ward.push(*labs(ILL, 1, "fhir-undelivered", status="entered-in-error", effectiveDateTime=at(11).isoformat()))
    assert sorted(heard(ward, hook)) == [
        ("alert.raised", "hl7-well"),
        ("alert.reminder", "fhir-snoozed"),
        ("alert.withdrawn", "fhir-undelivered"),
        ("alert.withdrawn", "hl7-acknowledged"),
    ]
    ward.push(stay("fhir-snoozed", end=0, period={"start": at(-36).isoformat(), "end": at(14).isoformat()}))
    assert heard(ward, hook) == [("alert.resolved", "fhir-snoozed")]


def test_later_adt_messages_apply_to_stored_stays(ward, hook):
    heard(ward, hook)
    ward.wait(hours=1)
    ward.send(adt("A01", 0, "hl7-left"), adt("A03", 13, "hl7-open"))
    assert heard(ward, hook) == [("alert.resolved", "hl7-open")]


def test_a_stay_whose_results_went_on_after_its_planned_end_is_watched_again(tmp_path):
    database = tmp_path / "ward.db"
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.executescript((RELEASE / "sqlite.sql").read_text())
        earlier_end = "UPDATE records SET body = replace(body, '2020-03-03T20', '2020-03-01T10') WHERE name = ?"
        assert connection.execute(earlier_end, ["Encounter/fhir-planned-end-stay"]).rowcount == 1
    with StoredWard(database, at(12), ward={"model": str(RELEASE / "model")}) as ward:
        assert ward.monitor.run(), ward.health
        assert "fhir-planned-end" in open_alerts(ward)
