"""What release 0.1.0 wrote opens whole.

That release's own code wrote the files in `release-0.1.0/`, from synthetic patients, with its clock at `at(12)`.
Never write them again with a later release.
"""

import json
import sqlite3
import tomllib
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from live import ILL, WELL, diagnosis, labs, stay
from messages import adt, oru, segment
from sqlalchemy import select
from stored_ward import StoredWard

from support import at
from wardwatch.adapters import fhir
from wardwatch.adapters.settings import Settings
from wardwatch.adapters.store import audit, codec, erasure, queries, schema
from wardwatch.engine import Result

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
    assert [each["type"] for each in hook.accepted if each["patient"] == "fhir-planned-end"] == []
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


def stored_entries(ward):
    with ward.monitor.database.reading() as connection:
        rows = connection.execute(select(schema.records)).all()
    return {row for row in rows if not row.name.startswith(("Patient/", "Encounter/"))}


def test_a_stored_condition_becomes_a_diagnosis_and_its_resend_is_no_news(ward):
    before = stored_entries(ward)
    conditions = codec.decode([row.body for row in before if row.name.startswith("Condition/")])
    assert [type(each).__name__ for each in conditions] == ["Diagnosis", "Diagnosis"]
    assert ward.push(diagnosis("fhir-snoozed", recordedDate=at(-36).isoformat())) == set()
    assert stored_entries(ward) == before


def test_ended_and_deleted_records_open_whole_and_their_resends_are_no_news(tmp_path):
    covid = {"patient": "p", "code": [["http://hl7.org/fhir/sid/icd-10", "U07.1"]], "value": "yes"}
    dg1 = covid | {"id": "p:diagnosis:U07.1", "recurs": True}
    made, deleted = at(0).isoformat(), at(1).isoformat()
    # The fields are those that release 0.1.0 stored for the same messages.
    stored = [
        covid | {"id": "Condition/p-covid", "time": made, "status": "amended", "version": "2", "until": "2020-03-02"},
        dg1 | {"time": made, "version": "15830496002", "updated": made},
        dg1 | {"time": deleted, "status": "deleted", "version": "15830532002", "updated": deleted},
        {"patient": "", "time": None, "code": [], "value": None, "id": "Observation/gone", "status": "deleted"},
        {"patient": "p", "time": made, "code": "diabetes", "value": "yes", "id": "named"},
        {"patient": "p", "time": made, "code": "cancer", "value": "no", "id": "absent", "until": deleted},
    ]
    database = tmp_path / "ward.db"
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.executescript((RELEASE / "sqlite.sql").read_text())
        for fields in stored:
            body = json.dumps(["Result", fields], separators=(",", ":"))
            row = (fields["patient"], codec.digest(body.encode()), fields["id"], body)
            connection.execute("INSERT INTO records VALUES (?, ?, ?, ?)", row)

    with StoredWard(database, at(12), ward={"model": str(RELEASE / "model")}) as ward:
        before = stored_entries(ward)
        records = codec.decode([row.body for row in before if row.patient in ("p", "")])
        assert {(each.id, type(each).__name__) for each in records} == {
            ("Condition/p-covid", "Diagnosis"),
            ("p:diagnosis:U07.1", "Diagnosis"),
            ("p:diagnosis:", "DiagnosisWithdrawal"),
            ("Observation/gone", "Deletion"),
            ("named", "Result"),
            ("absent", "Result"),
        }
        ended = diagnosis(recordedDate=made, abatementDateTime="2020-03-02", meta={"versionId": "2"})
        deletion = {"resourceType": "Bundle", "entry": [{"request": {"method": "DELETE", "url": "Observation/gone"}}]}
        ward.monitor.receive([*fhir.read([ended, deletion]), Result("p", made, "diabetes", "yes", id="named")])
        assert stored_entries(ward) == before
        ward.send(adt("A08", 0, "p", segment("DG1", f3="U07.1^^I10")))
        ward.send(adt("A08", 1, "p", segment("DG1", f3="U07.1^^I10", f21="D")))
        assert stored_entries(ward) == before


def test_a_stay_whose_results_went_on_after_its_planned_end_is_watched_again(tmp_path):
    database = tmp_path / "ward.db"
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.executescript((RELEASE / "sqlite.sql").read_text())
        earlier_end = "UPDATE records SET body = replace(body, '2020-03-03T20', '2020-03-01T10') WHERE name = ?"
        assert connection.execute(earlier_end, ["Encounter/fhir-planned-end-stay"]).rowcount == 1
    with StoredWard(database, at(12), ward={"model": str(RELEASE / "model")}) as ward:
        assert ward.monitor.run(), ward.health
        assert "fhir-planned-end" in open_alerts(ward)
