"""Unused results, references to specimens, failed rescorings, and the order and fate of events."""

import json
from datetime import UTC, datetime

from alembic import op
from sqlalchemy import Boolean, Column, Double, Integer, Text, false, text

revision = "2"
down_revision = "1"


def upgrade() -> None:
    _add_tables()
    _extend_outbox()
    _tell_feeds_apart()
    _mark_planned_ends()
    op.add_column("patients", Column("failure", Text))
    op.create_index("ix_patients_failure", "patients", ["failure"])
    # The rules on who is in hospital have changed. Nobody is pruned until the sweep has applied them.
    op.execute("UPDATE patients SET recipe = NULL")


def _add_tables() -> None:
    texts = ("name", "body", "recipe", "verdict", "code", "reason", "unit", "resembles")
    op.create_table(
        "unused_results",
        Column("patient", Text, primary_key=True),
        Column("digest", Text, primary_key=True),
        *(Column(name, Text, nullable=False) for name in texts),
        Column("arrived", Double, nullable=False),
        Column("patients_to_show", Integer),
    )
    for column in ("name", "arrived", "recipe"):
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
    """An unfinished FHIR stay whose end lay ahead of the patient's last news was still going on."""
    connection = op.get_bind()
    stays = text("""
        SELECT patient, digest, body, changed FROM records JOIN patients ON patients.id = records.patient
        WHERE name LIKE 'Encounter/%' AND body LIKE '%"end"%' AND body NOT LIKE '%"finished"%'
    """)
    rewrite = text("UPDATE records SET body = :body WHERE patient = :patient AND digest = :digest")
    for patient, digest, body, changed in connection.execute(stays).all():
        kind, fields = json.loads(body)
        if kind == "Stay" and "states" not in fields and _is_after(fields.get("end"), changed):
            body = json.dumps([kind, fields | {"ongoing": True}], separators=(",", ":"))
            connection.execute(rewrite, {"body": body, "patient": patient, "digest": digest})


def _is_after(moment: str | None, seconds: float) -> bool:
    try:
        time = datetime.fromisoformat(moment or "")
    except ValueError:
        return False
    return time.replace(tzinfo=time.tzinfo or UTC) > datetime.fromtimestamp(seconds, UTC)
