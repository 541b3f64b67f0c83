"""What is stored about the earlier part of a stay, so that a new result needs only a window of the records."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Self

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Connection, bindparam, delete, select

from wardwatch.adapters.store import codec, schema
from wardwatch.engine.alerts import Alert
from wardwatch.engine.alerts.alert import Concern
from wardwatch.engine.alerts.course import Observation, Past
from wardwatch.engine.alerts.progress import Progress
from wardwatch.engine.alerts.state import AlertState
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.bedside.findings import Bedside
from wardwatch.engine.models.model import Model
from wardwatch.engine.timeline.inputs import Input, stated
from wardwatch.engine.timeline.windows import Window

HOUR = 3_600_000_000
# Beside the newest, one checkpoint is kept for each of these periods. A result that is later still rebuilds the chart.
_SPACING = 4 * HOUR
KEPT_FOR = 48 * HOUR

_CHECKPOINTS = schema.checkpoints.c
_OWN = (_CHECKPOINTS.patient == bindparam("patient"), _CHECKPOINTS.model == bindparam("model"))
_LATEST = (
    select(_CHECKPOINTS.body)
    .where(*_OWN, _CHECKPOINTS.start <= bindparam("time"))
    .order_by(_CHECKPOINTS.start.desc())
    .limit(1)
)
_STARTS = select(_CHECKPOINTS.start).where(*_OWN).order_by(_CHECKPOINTS.start)
_DELETE_LATER = delete(schema.checkpoints).where(*_OWN, _CHECKPOINTS.start > bindparam("time"))
_DELETE_SOME = delete(schema.checkpoints).where(*_OWN, _CHECKPOINTS.start.in_(bindparam("starts", expanding=True)))
_DELETE_ALL = delete(schema.checkpoints).where(_CHECKPOINTS.patient == bindparam("patient"))
_INSERT = schema.checkpoints.insert()

_PLAIN_FIELDS = (
    *("id", "patient", "encounter", "row", "status", "probability", "band", "points"),
    *("rule", "missing", "imputed", "warnings", "reason", "band_raised_from"),
    *("trigger", "is_bedside_only", "is_outside_population"),
)


class SavedAssessment(Struct, array_like=True):
    """An assessment without its model."""

    time: datetime | None
    inputs: dict[str, Input]
    bedside: Bedside
    # The values of `_PLAIN_FIELDS`.
    plain: list[Any]

    @classmethod
    def of(cls, assessment: PanelAssessment) -> Self:
        plain = [getattr(assessment, name) for name in _PLAIN_FIELDS]
        return cls(assessment.time, assessment.inputs, assessment.bedside, plain)

    def restored(self, model: Model) -> PanelAssessment:
        values = (tuple(value) if isinstance(value, list) else value for value in self.plain)
        fields: dict[str, Any] = dict(zip(_PLAIN_FIELDS, values, strict=True))
        inputs = _restored_inputs(self.inputs, model)
        bedside = replace(self.bedside, inputs=_restored_inputs(self.bedside.inputs, model))
        return PanelAssessment(scored_by=model, time=self.time, inputs=inputs, bedside=bedside, **fields)


def _restored_inputs(inputs: dict[str, Input], model: Model) -> dict[str, Input]:
    """JSON holds only the word of a choice, so its number is looked up again."""
    restored = dict(inputs)
    for name, given in inputs.items():
        if isinstance(given.value, str):
            analyte = model.analytes[name]
            restored[name] = stated(
                analyte,
                analyte.number(given.value),
                given.time,
                given.source,
                comparator=given.comparator,
                preliminary=given.preliminary,
                notes=given.notes,
            )
    return restored


class _SavedObservation(Struct, array_like=True):
    assessment: SavedAssessment
    time: datetime
    latest: dict[str, Input]
    # The names of the inputs that it measured.
    measured: list[str]

    @classmethod
    def of(cls, seen: Observation) -> Self:
        return cls(SavedAssessment.of(seen.assessment), seen.time, seen.latest, list(seen.measured))

    def restored(self, model: Model) -> Observation:
        assessment = self.assessment.restored(model)
        return Observation(
            assessment=assessment,
            time=self.time,
            latest=_restored_inputs(self.latest, model),
            measured={name: assessment.inputs[name] for name in self.measured},
        )


class SavedProgress(Struct):
    """The progress of the review of a patient's alerts. It names each observation by its position."""

    time: datetime
    observations: list[_SavedObservation]
    last: int | None
    lows: list[int]
    cause: int | None
    best_seen: int | None
    # All else of the state.
    best: float
    recovered_panels: int
    recovering_since: datetime | None
    holds_risk: bool
    concerns: tuple[Concern, ...]

    @classmethod
    def of(cls, progress: Progress) -> Self:
        state = progress.state
        past = progress.past
        distinct = dict.fromkeys(filter(None, (past.last, *past.lows, state.cause, state.best_seen)))
        positions: dict[Observation | None, int] = {seen: position for position, seen in enumerate(distinct)}
        return cls(
            time=progress.time,
            observations=[_SavedObservation.of(seen) for seen in distinct],
            last=positions.get(past.last),
            lows=[positions[seen] for seen in past.lows],
            cause=positions.get(state.cause),
            best_seen=positions.get(state.best_seen),
            best=state.best,
            recovered_panels=state.recovered_panels,
            recovering_since=state.recovering_since,
            holds_risk=state.holds_risk,
            concerns=state.concerns,
        )

    def restored(self, model: Model, alerts: Sequence[Alert]) -> Progress:
        """Return the progress, given the same alerts as when it was saved."""
        seen: dict[int | None, Observation] = {
            position: each.restored(model) for position, each in enumerate(self.observations)
        }
        state = AlertState(
            alert=next((alert for alert in reversed(alerts) if alert.state != "withdrawn"), None),
            cause=seen.get(self.cause),
            best=self.best,
            best_seen=seen.get(self.best_seen),
            recovered_panels=self.recovered_panels,
            recovering_since=self.recovering_since,
            holds_risk=self.holds_risk,
            concerns=self.concerns,
        )
        return Progress(self.time, state, Past(seen.get(self.last), [seen[position] for position in self.lows]))


class Checkpoint(Struct):
    """All that one model needs of a patient's past, in order to go on from the start of a window."""

    window: Window
    # It holds only while these are as they were: a digest of the settings and alerts, and one of the stays and person.
    premises: str
    circumstances: str
    # The few assessments from before the window that the patient's summary and the watch on drift use.
    assessments: list[SavedAssessment]
    # Only the model that drives the alerts has this.
    progress: SavedProgress | None


_DECODER = msgspec.json.Decoder(Checkpoint)


def premises_of(settings_digest: str, alerts: Sequence[Alert]) -> str:
    """Return the digest of what a checkpoint takes for granted."""
    return codec.digest(msgspec.json.encode([settings_digest, alerts]))


def latest_checkpoint(connection: Connection, patient: str, model: str, time: int) -> Checkpoint | None:
    """Return the latest checkpoint whose window holds a time, if there is one that this release can read."""
    body = connection.scalar(_LATEST, {"patient": patient, "model": model, "time": time})
    try:
        return _DECODER.decode(body) if body else None
    except msgspec.ValidationError:
        return None


def drop_checkpoints(connection: Connection, patient: str) -> None:
    """Have the patient's next rescoring read all their records."""
    connection.execute(_DELETE_ALL, {"patient": patient})


def store_checkpoints(
    connection: Connection, patient: str, model: str, new: Sequence[Checkpoint], *, after: int | None
) -> None:
    """Store new checkpoints in place of those that start after a time, and thin out the old ones."""
    own = {"patient": patient, "model": model}
    if after is not None:
        connection.execute(_DELETE_LATER, own | {"time": after})
    if not new:
        return
    rows = [own | {"start": each.window.start, "body": msgspec.json.encode(each).decode()} for each in new]
    connection.execute(_INSERT, rows)
    *older, newest = connection.scalars(_STARTS, own).all()
    first_of_period = {start // _SPACING: start for start in reversed(older) if newest - start <= KEPT_FOR}
    if dropped := set(older[:-1]).difference(first_of_period.values()):
        connection.execute(_DELETE_SOME, own | {"starts": sorted(dropped)})
