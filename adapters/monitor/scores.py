"""What scoring starts from, and what it makes of one patient."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, select

from wardwatch.adapters.monitor.checkpoints import Checkpoint
from wardwatch.adapters.monitor.new_versions import Changes
from wardwatch.adapters.monitor.page_stops import PageStop
from wardwatch.adapters.monitor.stored_charts import Version
from wardwatch.adapters.store import schema
from wardwatch.adapters.store.lists import is_among
from wardwatch.engine.alerts import Alert
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.eligibility import Eligibility
from wardwatch.engine.records import Result
from wardwatch.engine.timeline.artefacts import CONFIRMED_AFTER
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.times import microseconds
from wardwatch.engine.ward import Ward

_PATIENTS = schema.patients.c


class PatientRow(NamedTuple):
    """The columns of a patient's row that scoring depends on. The defaults are those of a new patient."""

    id: str
    revision: str | None = None
    listed: bool = False
    scored: bool = False
    merged_into: str | None = None
    settings_digest: str | None = None
    indexed_with: str | None = None
    issuer: str | None = None
    failure: str | None = None
    # When they last had a new record.
    changed: float | None = None
    page_stop: str | None = None
    unconfirmed_since: float | None = None

    @property
    def is_from_before_upgrade(self) -> bool:
        """Whether an earlier release stored this patient, and this one has not yet tried to score them."""
        return self.changed is not None and self.settings_digest is None and self.failure is None


_ROWS = select(*(_PATIENTS[name] for name in PatientRow._fields)).where(is_among(_PATIENTS.id, "patients"))


def patient_rows(connection: Connection, patients: Collection[str]) -> dict[str, PatientRow]:
    """Return each patient's row, or the row that they would start with."""
    stored = connection.execute(_ROWS, {"patients": list(patients)}).all() if patients else ()
    return {patient: PatientRow(patient) for patient in patients} | {row.id: PatientRow(*row) for row in stored}


@dataclass
class Occasion:
    """What one round of rescoring has in common."""

    now: datetime
    # History is being loaded, so nobody is paged.
    is_history: bool = False
    changes: Changes = field(default_factory=Changes)
    # Something has changed that a window would not notice.
    needs_whole_charts: bool = False
    # Other patients' messages wait for this round, so it must leave out any patient who would take long.
    is_shared: bool = False

    def unconfirmed_since(self, row: PatientRow, scores: "ModelScores") -> float | None:
        """Return when a patient's latest readings came, if they may be artefacts. Other news leaves it as it is."""
        last = scores.trajectory[-1] if scores.trajectory else None
        if not (last and last.time and last.bedside.unconfirmed):
            return None
        owners = (row.id, *scores.chart.merged_from)
        new = (version for owner, version in self.changes.versions if owner in owners)
        times = {version.collected for version in new if isinstance(version.record, Result)}
        if row.unconfirmed_since is None or not times.isdisjoint((None, microseconds(last.time))):
            return self.now.timestamp()
        return row.unconfirmed_since

    def finds_monitor_silent(self, row: PatientRow, scores: "ModelScores") -> bool:
        """Say whether a monitor's last readings have waited so long that they count without being repeated."""
        since = self.unconfirmed_since(row, scores)
        return since is not None and self.now.timestamp() - since >= CONFIRMED_AFTER.total_seconds()


class LoadedWindow(NamedTuple):
    """A checkpoint with the records that its window holds."""

    checkpoint: Checkpoint
    versions: list[Version]


@dataclass
class ModelScores:
    """What one model makes of a patient's chart, or of a window of it."""

    ward: Ward
    chart: Chart
    versions: list[Version]
    eligibility: Eligibility
    # What was scored, or None for the whole chart.
    window: LoadedWindow | None = None
    new_checkpoints: list[Checkpoint] = field(default_factory=list)

    @property
    def checkpoint(self) -> Checkpoint | None:
        return self.window.checkpoint if self.window else None

    @property
    def start(self) -> int | None:
        return self.checkpoint.window.start if self.checkpoint else None

    @property
    def trajectory(self) -> list[PanelAssessment]:
        """The assessments that count. For a window, only a few of those before it are here."""
        return self.eligibility.assessments

    @property
    def recomputed(self) -> list[PanelAssessment]:
        """Those that were worked out just now."""
        return self.trajectory[len(self.checkpoint.assessments) :] if self.checkpoint else self.trajectory


@dataclass
class Scores:
    """What the ward makes of one patient."""

    row: PatientRow
    # The revision of each patient whose records were read. The scores hold while these are unchanged.
    revisions: dict[str, str | None]
    # The first model's drive the alerts.
    by_model: list[ModelScores]
    in_hospital: bool
    # Those whom this patient's records tie them to, by a merge or a moved stay.
    linked: list[str] = field(default_factory=list)
    # As they are stored, and as they should now stand. A linked patient's are reviewed as they are stored.
    stored_alerts: list[Alert] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    # Each result's `collected` by digest, where it has been worked out afresh.
    collection_times: dict[str, int | None] = field(default_factory=dict)
    page_stop: PageStop | None = None

    @property
    def chart(self) -> Chart:
        return self.by_model[0].chart

    @property
    def is_alone(self) -> bool:
        """Whether no other patient's records or alerts bear on this one."""
        return len(self.revisions) == 1
