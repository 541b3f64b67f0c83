"""Unused results, specimens, failed rescorings, the fate of events, kinds of record, a state per model, and windows."""

import json
from datetime import UTC, datetime
from hashlib import blake2b
from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, Text, false, text

revision = "2"
down_revision = "1"

# The kinds of record that schema 1 lacks, each with its default status and the fields that it takes from a result.
_KINDS = {
    "Diagnosis": ("final", "patient id time status version updated part recurs code until fault"),
    "Deletion": ("deleted", "id status version updated part"),
    "DiagnosisWithdrawal": ("deleted", "patient id version updated code"),
}


def upgrade() -> None:
    _add_tables()
    _extend_outbox()
    _tell_feeds_apart()
    _mark_planned_ends()
    _name_visit_events()
    _give_entries_their_kinds()
    _keep_a_state_per_model()
    _add_windows()
    _change_patients()
    op.rename_table("marks", "feed_state")


def _keep_a_state_per_model() -> None:
    op.create_table(
        "model_states",
        Column("patient", Text, primary_key=True),
        Column("model", Text, primary_key=True),
        Column("drives_alerts", Boolean, nullable=False),
        Column("stale", Boolean, nullable=False),
        Column("summary", Text),
        Column("admission", Text),
        Column("admission_time", Double),
    )
    op.create_index("ix_model_states_admission_time", "model_states", ["admission_time"])
    op.execute("""
        INSERT INTO model_states (patient, model, drives_alerts, stale, summary, admission, admission_time)
        SELECT id, '', true, stale, glance, admission, admission_time FROM patients
    """)


def _add_windows() -> None:
    """A patient's collection times are filled in when they are next rescored, since they depend on the settings."""
    op.create_table(
        "checkpoints",
        Column("patient", Text, primary_key=True),
        Column("model", Text, primary_key=True),
        Column("start", BigInteger, primary_key=True, autoincrement=False),
        Column("labs_from", BigInteger, nullable=False),
        Column("body", Text, nullable=False),
    )
    op.add_column("records", Column("collected", BigInteger))
    op.drop_index("ix_records_name", "records")
    op.create_index("ix_records_window", "records", ["patient", "collected"])
    op.create_index("ix_records_versions", "records", ["name", "collected"])
    op.drop_index("ix_assessments_patient", "assessments")
    op.create_index("ix_assessments_current", "assessments", ["patient", "superseded", "time"])


def _change_patients() -> None:
    op.drop_index("ix_patients_admission_time", "patients")
    with op.batch_alter_table("patients") as patients:
        for name in ("stale", "glance", "admission", "admission_time", "recipe"):
            patients.drop_column(name)
        # The rules on who is in hospital have changed. While `settings_digest` is null, a patient is not pruned.
        for name in ("settings_digest", "failure", "revision", "indexed_with", "page_stop"):
            patients.add_column(Column(name, Text))
        patients.add_column(Column("unconfirmed_since", Double))
        patients.add_column(Column("thinned_until", BigInteger))
    op.create_index("ix_patients_failure", "patients", ["failure"])
    op.execute("UPDATE patients SET revision = ''")


def _add_tables() -> None:
    texts = ("name", "body", "settings_digest", "verdict", "code", "reason", "unit", "resembles")
    op.create_table(
        "unused_results",
        Column("patient", Text, primary_key=True),
        Column("digest", Text, primary_key=True),
        *(Column(name, Text, nullable=False) for name in texts),
        Column("arrived", Double, nullable=False),
        Column("patients_to_show", Integer),
        Column("collected", BigInteger),
    )
    op.create_index("ix_unused_results_versions", "unused_results", ["name", "collected"])
    for column in ("arrived", "settings_digest"):
        op.create_index(f"ix_unused_results_{column}", "unused_results", [column])
    op.create_table(
        "specimen_references", Column("name", Text, primary_key=True), Column("patient", Text, primary_key=True)
    )
    op.create_index("ix_specimen_references_patient", "specimen_references", ["patient"])


def _extend_outbox() -> None:
    op.add_column("outbox", Column("priority", Integer, nullable=False, server_default="3"))
    op.add_column("outbox", Column("state", Text, nullable=False, server_default="waiting"))
    op.add_column("outbox", Column("error", Text))
    op.add_column("outbox", Column("refused", Boolean, nullable=False, server_default=false()))
    op.add_column("outbox", Column("maybe_received", Boolean, nullable=False, server_default=false()))
    op.create_index("ix_outbox_order", "outbox", ["sink", "state", "priority", "position"])
    op.create_index("ix_outbox_patient", "outbox", ["patient"])
    # Schema 1 did not record why an attempt failed, so any waiting page may have arrived.
    op.execute("UPDATE outbox SET priority = 0, maybe_received = true WHERE subject IN (SELECT id FROM alerts)")
    op.execute("UPDATE outbox SET priority = 2 WHERE patient = ''")


def _tell_feeds_apart() -> None:
    """Only laboratory results made assessments, so a ward that has any has a laboratory feed."""
    op.execute("""
        INSERT INTO marks (name, value) SELECT 'last laboratory', value FROM marks
        WHERE name = 'last result' AND EXISTS (SELECT 1 FROM assessments)
    """)
    op.execute("""
        UPDATE marks SET name = CASE
            WHEN EXISTS (SELECT 1 FROM assessments) THEN 'alarm laboratory' ELSE 'alarm results'
        END WHERE name = 'alarm'
    """)


def _mark_planned_ends() -> None:
    """An unfinished FHIR stay was still going on if its end lay ahead when it came, or its results went on after."""
    connection = op.get_bind()
    stays = text("""
        SELECT patient, digest, body, changed FROM records JOIN patients ON patients.id = records.patient
        WHERE name LIKE 'Encounter/%' AND body LIKE '%"end"%' AND body NOT LIKE '%"finished"%'
    """)
    rewrite = text("UPDATE records SET body = :body WHERE patient = :patient AND digest = :digest")
    for patient, digest, body, changed in connection.execute(stays).all():
        kind, fields = json.loads(body)
        end = _seconds(fields.get("end"))
        if kind != "Stay" or "states" in fields or end is None:
            continue
        if end > min(changed, _seconds(fields.get("updated")) or changed) or _has_later_result(fields, end):
            body = json.dumps([kind, fields | {"ongoing": True}], separators=(",", ":"))
            connection.execute(rewrite, {"body": body, "patient": patient, "digest": digest})


def _has_later_result(stay: dict[str, Any], end: float) -> bool:
    query = text("SELECT body FROM records WHERE patient = :patient AND body LIKE '[\"Result\",%'")
    results = (json.loads(body)[1] for body in op.get_bind().scalars(query, {"patient": stay["patient"]}))
    own = (result for result in results if result.get("encounter", "") in ("", stay["id"]))
    return any((_seconds(result.get("time")) or end) > end for result in own)


def _seconds(moment: str | None) -> float | None:
    try:
        time = datetime.fromisoformat(moment or "")
    except ValueError:
        return None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def _give_entries_their_kinds() -> None:
    """Schema 1 stored diagnoses and deletions as results. Each gets the digest that a resend of it will have."""
    connection = op.get_bind()
    page = text("""
        SELECT patient, digest, name, body FROM records
        WHERE (patient, digest) > (:patient, :digest) AND body LIKE '["Result",%'
        AND (body LIKE '%"value":"yes"%' OR body LIKE '%"until"%' OR body LIKE '%"code":[],%')
        ORDER BY patient, digest LIMIT 5000
    """)
    rewrite = text("UPDATE records SET digest = :new, body = :body WHERE patient = :patient AND digest = :digest")
    insert = text("""
        INSERT INTO records (patient, digest, name, body) VALUES (:patient, :digest, :name, :body)
        ON CONFLICT DO NOTHING
    """)
    last = {"patient": "", "digest": ""}
    while rows := connection.execute(page, last).all():
        for row in rows:
            fields = json.loads(row.body)[1]
            kind = _kind_of(fields)
            if kind == "Result":
                # A program may have given it an end, which only a diagnosis now has.
                if fields.pop("until", None):
                    body = json.dumps([kind, fields], separators=(",", ":"))
                    connection.execute(rewrite, {**row._asdict(), "new": row.digest, "body": body})
                continue
            body = _body(kind, fields)
            connection.execute(rewrite, {**row._asdict(), "new": _digest(body), "body": body})
            if kind == "Diagnosis" and fields.get("recurs") and fields.get("status") == "deleted":
                # The deletion of a DG1 now reaches its earlier mentions through a record of its own.
                name = f"{fields['patient']}:diagnosis:"
                body = _body("DiagnosisWithdrawal", fields | {"id": name})
                connection.execute(insert, {**row._asdict(), "digest": _digest(body), "name": name, "body": body})
        last = {"patient": rows[-1].patient, "digest": rows[-1].digest}


def _kind_of(result: dict[str, Any]) -> str:
    """An Observation or an OBX has a unit, even an empty one. What a program sent as a `Result` stays one."""
    if not (result["patient"] or result["code"]):
        return "Deletion"
    if "until" in result and result["value"] in ("yes", True):
        return "Diagnosis"
    is_plain_yes = result["value"] == "yes" and "unit" not in result and isinstance(result["code"], list)
    prefixes = ("Condition/", "urn:", f"{result['patient']}:diagnosis:")
    is_from_feed = "part" in result or result["id"].startswith(prefixes)
    return "Diagnosis" if is_plain_yes and is_from_feed else "Result"


def _body(kind: str, result: dict[str, Any]) -> str:
    """Return a result's fields as another kind of record stores them: in its own order, and without its defaults."""
    usual_status, names = _KINDS[kind]
    fields = {"status": "final"} | {name: value for name, value in result.items() if value not in ("", None)}
    if fields["status"] == usual_status:
        del fields["status"]
    kept = {name: fields[name] for name in names.split() if name in fields}
    return json.dumps([kind, kept], ensure_ascii=False, separators=(",", ":"))


def _digest(body: str) -> str:
    return blake2b(body.encode(), digest_size=12).hexdigest()


def _name_visit_events() -> None:
    """Schema 1 stored what an ADT message changed in a stay, and not which event it was."""
    connection = op.get_bind()
    page = text("""
        SELECT patient, digest, body FROM records
        WHERE (patient, digest) > (:patient, :digest) AND body LIKE '["Stay",%"states":%'
        ORDER BY patient, digest LIMIT 5000
    """)
    rewrite = text("UPDATE records SET body = :body WHERE patient = :patient AND digest = :digest")
    last = {"patient": "", "digest": ""}
    while rows := connection.execute(page, last).all():
        named = [{"patient": row.patient, "digest": row.digest, "body": _with_event(row.body)} for row in rows]
        connection.execute(rewrite, named)
        last = {"patient": rows[-1].patient, "digest": rows[-1].digest}


def _with_event(body: str) -> str:
    kind, stay = json.loads(body)
    if "states" not in stay:
        return body
    stay["event"] = _event_of(stay)
    if stay["event"] != "result":
        # The version is the second at which the event was recorded, followed by one digit.
        stay["updated"] = datetime.fromtimestamp(int(stay["version"]) // 10, UTC).isoformat()
    # Both times are written in UTC, so they compare as text. A discharge that was still to come is a plan.
    if stay["event"] != "discharge" and stay.get("end") and stay["end"] + "Z" > (stay.get("updated") or "Z") + "Z":
        stay["ongoing"] = True
    if "setting" in stay["states"] and stay.get("setting") == "unknown":
        stay["classes"] = ["P"]
    return json.dumps([kind, stay], ensure_ascii=False, separators=(",", ":"))


def _event_of(stay: dict[str, Any]) -> str:
    """The last digit of the version ranked the kinds of event, and the fields that were stated tell the rest."""
    if stay["version"] == "0":
        return "result"
    rank = stay["version"][-1]
    clears_discharge = "finished" in stay["states"] and not stay.get("finished")
    if rank == "4":
        cancelled = "cancel discharge" if clears_discharge else "cancel transfer"
        return "cancel visit" if stay.get("status") == "cancelled" else cancelled
    if rank != "2":
        return {"0": "register", "1": "admit", "3": "discharge"}[rank]
    if stay["states"][1:4] == ["end", "finished", "died"] and stay.get("setting", "inpatient") == "inpatient":
        return "admit"
    return "change to outpatient" if stay.get("setting") == "outpatient" else "update"
