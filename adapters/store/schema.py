"""The tables as they are today. A change here needs a migration. Times are seconds since 1970."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, MetaData, Table, Text

metadata = MetaData()


def _position() -> Column[int]:
    return Column("position", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


patients = Table(
    "patients",
    metadata,
    Column("id", Text, primary_key=True),
    # On the configured list.
    Column("listed", Boolean, nullable=False, default=False),
    # Has assessments, or would have given labs.
    Column("scored", Boolean, nullable=False, default=False),
    Column("in_hospital", Boolean, nullable=False, default=False),
    # In a bed, whether or not in the cohort.
    Column("admitted", Boolean, nullable=False, default=False),
    Column("merged_into", Text, index=True),
    # The latest risk's labs have aged out.
    Column("stale", Boolean, nullable=False, default=False),
    # When the sweep must look at the patient again.
    Column("review_at", Double, index=True),
    # The models and settings that the assessments were made with.
    Column("recipe", Text),
    # The server's times of the last poll and the last full read of this patient.
    Column("polled", Double),
    Column("reconciled", Double),
    Column("changed", Double, nullable=False),
    # Who gave out the id, if a push has said.
    Column("issuer", Text),
    # What the board shows, as JSON.
    Column("glance", Text),
    # The first score and the outcome, as JSON, for the watch on drift.
    Column("admission", Text),
    Column("admission_time", Double, index=True),
)

# Every version of every record. One that moved between patients is under both.
records = Table(
    "records",
    metadata,
    Column("patient", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("name", Text, nullable=False, index=True),
    Column("body", Text, nullable=False),
)

assessments = Table(
    "assessments",
    metadata,
    Column("id", Text, primary_key=True),
    Column("revision", Integer, primary_key=True, autoincrement=False),
    Column("patient", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("digest", Text, nullable=False),
    Column("body", Text, nullable=False),
    Column("made", Double, nullable=False),
    # Null while it is current.
    Column("superseded", Double),
    Index("ix_assessments_patient", "patient", "superseded"),
)

alerts = Table(
    "alerts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("patient", Text, nullable=False),
    Column("number", Integer, nullable=False),
    Column("state", Text, nullable=False, index=True),
    Column("body", Text, nullable=False),
    Index("ix_alerts_patient", "patient", "number", unique=True),
)

outbox = Table(
    "outbox",
    metadata,
    _position(),
    Column("sink", Text, nullable=False),
    Column("patient", Text, nullable=False),
    # Events with one subject are delivered in order.
    Column("subject", Text, nullable=False),
    Column("body", Text, nullable=False),
    Column("attempts", Integer, nullable=False, default=0),
    Column("due", Double, nullable=False),
    Index("ix_outbox_subject", "sink", "subject", "position"),
    sqlite_autoincrement=True,
)

# Who viewed, acknowledged and snoozed. `patient` is empty for a view of the whole ward.
audit = Table(
    "audit",
    metadata,
    _position(),
    Column("time", Double, nullable=False),
    Column("who", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("patient", Text, nullable=False, index=True),
    Column("alert", Text),
    # The CDS Hooks card that showed the alert.
    Column("card", Text, index=True),
)

# New labs, until the watch on drift has taken them.
arrivals = Table(
    "arrivals",
    metadata,
    _position(),
    Column("patient", Text, nullable=False),
    Column("body", Text, nullable=False),
)

# Its baseline and its findings.
drift = Table("drift", metadata, Column("name", Text, primary_key=True), Column("body", Text, nullable=False))

# Signed tokens that have been used, until they expire.
spent_tokens = Table(
    "spent_tokens",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("expires", Double, nullable=False, index=True),
)

# Cursors, and the feed's state.
marks = Table("marks", metadata, Column("name", Text, primary_key=True), Column("value", Double, nullable=False))
