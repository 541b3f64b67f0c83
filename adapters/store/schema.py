"""The tables as they are today. A change here needs a migration. Times are seconds since 1970."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, MetaData, Table, Text, false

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
    # When the sweep must look at the patient again.
    Column("review_at", Double, index=True),
    # The models and settings that the assessments were made with.
    Column("settings_digest", Text),
    # The server's times of the last poll and the last full read of this patient.
    Column("polled", Double),
    Column("reconciled", Double),
    Column("changed", Double, nullable=False),
    # Who gave out the id, if a push has said.
    Column("issuer", Text),
    # It changes with every write that concerns the patient, so that scoring can tell whether what it read still holds.
    Column("revision", Text),
    # The settings that the records' `collected` was worked out with.
    Column("indexed_with", Text),
    # When the latest unvalidated readings came, if they may be artefacts. They count once they have waited long enough.
    Column("unconfirmed_since", Double),
    # The unvalidated readings before this time, in microseconds since 1970, have been thinned out.
    Column("thinned_until", BigInteger),
    # The kind of error that the last rescoring raised. The assessments are then older than the records.
    Column("failure", Text, index=True),
    # A clinician's stop of their pages, as JSON. It counts only during the stay that it names.
    Column("page_stop", Text),
)

# What each of the ward's models makes of a patient. The model is empty in a row that an earlier release wrote.
model_states = Table(
    "model_states",
    metadata,
    Column("patient", Text, primary_key=True),
    Column("model", Text, primary_key=True),
    # False for a silent model.
    Column("drives_alerts", Boolean, nullable=False),
    # The results behind the latest risk have aged out.
    Column("stale", Boolean, nullable=False),
    # What the board shows, as JSON.
    Column("summary", Text),
    # The first score and the outcome, as JSON, for the watch on drift.
    Column("admission", Text),
    Column("admission_time", Double, index=True),
)

# What a model needs of a patient's past, in order to score only the results from `start` on. Any may be deleted.
checkpoints = Table(
    "checkpoints",
    metadata,
    Column("patient", Text, primary_key=True),
    Column("model", Text, primary_key=True),
    # These two are as in its `Window`, in microseconds since 1970.
    Column("start", BigInteger, primary_key=True, autoincrement=False),
    Column("labs_from", BigInteger, nullable=False),
    Column("body", Text, nullable=False),
)

# Every version of every record. One that moved between patients is under both.
records = Table(
    "records",
    metadata,
    Column("patient", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("body", Text, nullable=False),
    # When a measurement was collected, in microseconds since 1970. Null for a record that every window needs.
    Column("collected", BigInteger),
    Index("ix_records_window", "patient", "collected"),
    Index("ix_records_versions", "name", "collected"),
)

# Results that could not be used, for `ward.keep_unused_days`. They are counted, and tried again under new settings.
unused_results = Table(
    "unused_results",
    metadata,
    Column("patient", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("name", Text, nullable=False),
    # Empty in a row that only counts a stored result from after the patient's stay.
    Column("body", Text, nullable=False),
    Column("collected", BigInteger),
    Column("arrived", Double, nullable=False, index=True),
    # The settings that it was last tried with.
    Column("settings_digest", Text, nullable=False, index=True),
    # `unmapped` or `refused`. Empty for a version that is not counted, such as a diagnosis or a withdrawal.
    Column("verdict", Text, nullable=False),
    Column("code", Text, nullable=False),
    Column("reason", Text, nullable=False),
    # Empty unless the value is a number.
    Column("unit", Text, nullable=False),
    # The input that its code or name speaks of, if any.
    Column("resembles", Text, nullable=False),
    # For how many patients its code must have come before it may be shown without a token. Null for never.
    Column("patients_to_show", Integer),
    Index("ix_unused_results_versions", "name", "collected"),
)

# The specimens that each patient's results refer to. A specimen itself need not name its patient.
specimen_references = Table(
    "specimen_references",
    metadata,
    Column("name", Text, primary_key=True),
    Column("patient", Text, primary_key=True, index=True),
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
    Index("ix_assessments_current", "patient", "superseded", "time"),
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
    # The lowest goes first. See `monitor.events.Priority`.
    Column("priority", Integer, nullable=False, server_default="3"),
    # `waiting`; `set aside` after a refusal; or `dropped`, for a first page whose alert ended before it was delivered.
    Column("state", Text, nullable=False, server_default="waiting"),
    # Why the last attempt failed, and whether that was a refusal of this very event.
    Column("error", Text),
    Column("refused", Boolean, nullable=False, server_default=false()),
    # An attempt had no clear answer, so the receiver may have this page.
    Column("maybe_received", Boolean, nullable=False, server_default=false()),
    Index("ix_outbox_subject", "sink", "subject", "position"),
    Index("ix_outbox_order", "sink", "state", "priority", "position"),
    Index("ix_outbox_patient", "patient"),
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
feed_state = Table(
    "feed_state", metadata, Column("name", Text, primary_key=True), Column("value", Double, nullable=False)
)
