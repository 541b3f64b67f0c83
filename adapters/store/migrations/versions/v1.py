"""The first schema."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, PrimaryKeyConstraint, Text

revision = "1"
down_revision = None


def _columns(kind: Any, names: str, nullable: bool = False) -> list[Column[Any]]:
    return [Column(name, kind, nullable=nullable, autoincrement=False) for name in names.split()]


def _position() -> Column[Any]:
    return Column("position", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def upgrade() -> None:
    patient = [
        *_columns(Text, "id"),
        *_columns(Boolean, "listed scored in_hospital admitted stale"),
        *_columns(Double, "changed"),
    ]
    patient += [
        *_columns(Text, "merged_into recipe issuer glance admission", True),
        *_columns(Double, "review_at polled reconciled admission_time", True),
    ]
    op.create_table("patients", *patient, PrimaryKeyConstraint("id"))
    op.create_table("records", *_columns(Text, "patient digest name body"), PrimaryKeyConstraint("patient", "digest"))
    assessment = [*_columns(Text, "id patient model digest body"), *_columns(Integer, "revision")]
    assessment += [*_columns(Double, "time made"), *_columns(Double, "superseded", True)]
    op.create_table("assessments", *assessment, PrimaryKeyConstraint("id", "revision"))
    op.create_table(
        "alerts", *_columns(Text, "id patient state body"), *_columns(Integer, "number"), PrimaryKeyConstraint("id")
    )
    event = [*_columns(Text, "sink patient subject body"), *_columns(Integer, "attempts"), *_columns(Double, "due")]
    op.create_table("outbox", _position(), *event, sqlite_autoincrement=True)
    entry = [*_columns(Double, "time"), *_columns(Text, "who action patient"), *_columns(Text, "alert card", True)]
    op.create_table("audit", _position(), *entry)
    op.create_table(
        "spent_tokens", *_columns(Text, "digest"), *_columns(Double, "expires"), PrimaryKeyConstraint("digest")
    )
    op.create_table("arrivals", _position(), *_columns(Text, "patient body"))
    op.create_table("drift", *_columns(Text, "name body"), PrimaryKeyConstraint("name"))
    op.create_table("marks", *_columns(Text, "name"), *_columns(Double, "value"), PrimaryKeyConstraint("name"))
    for table, column in (
        ("patients", "merged_into"),
        ("patients", "review_at"),
        ("patients", "admission_time"),
        ("records", "name"),
        ("alerts", "state"),
        ("audit", "patient"),
        ("audit", "card"),
        ("spent_tokens", "expires"),
    ):
        op.create_index(f"ix_{table}_{column}", table, [column])
    op.create_index("ix_assessments_patient", "assessments", ["patient", "superseded"])
    op.create_index("ix_alerts_patient", "alerts", ["patient", "number"], unique=True)
    op.create_index("ix_outbox_subject", "outbox", ["sink", "subject", "position"])
