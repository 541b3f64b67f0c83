"""Assessments and the progress of a review in the form in which a checkpoint stores them."""

from datetime import datetime
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import asdict, replace

from wardwatch.engine.alerts import Alert
from wardwatch.engine.alerts.alert import Concern
from wardwatch.engine.alerts.course import Observation, Past
from wardwatch.engine.alerts.progress import Progress
from wardwatch.engine.alerts.state import AlertState
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.bedside.findings import Bedside
from wardwatch.engine.models.model import Model
from wardwatch.engine.timeline.inputs import Input, stated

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


class _SavedState(Struct):
    """An `AlertState`, which names each observation by its position."""

    alert: Alert | None
    cause: int | None
    best_seen: int | None
    best: float
    recovered_panels: int
    recovering_since: datetime | None
    holds_risk: bool
    concerns: tuple[Concern, ...]


class SavedProgress(Struct):
    """The progress of the review of a patient's alerts. It names each observation by its position."""

    time: datetime
    observations: list[_SavedObservation]
    last: int | None
    lows: list[int]
    state: _SavedState | None
    since_alert: str

    @classmethod
    def of(cls, progress: Progress) -> Self:
        state = progress.state or AlertState()
        past = progress.past
        distinct = dict.fromkeys(filter(None, (past.last, *past.lows, state.cause, state.best_seen)))
        positions: dict[Observation | None, int] = {seen: position for position, seen in enumerate(distinct)}
        fields = {name: getattr(state, name) for name in _SavedState.__struct_fields__}
        fields |= {"cause": positions.get(state.cause), "best_seen": positions.get(state.best_seen)}
        return cls(
            time=progress.time,
            observations=[_SavedObservation.of(seen) for seen in distinct],
            last=positions.get(past.last),
            lows=[positions[seen] for seen in past.lows],
            state=_SavedState(**fields) if progress.state else None,
            since_alert=progress.since_alert,
        )

    def restored(self, model: Model) -> Progress:
        seen: dict[int | None, Observation] = {
            position: each.restored(model) for position, each in enumerate(self.observations)
        }
        state = None
        if saved := self.state:
            observations: dict[str, Any] = {"cause": seen.get(saved.cause), "best_seen": seen.get(saved.best_seen)}
            state = AlertState(**asdict(saved) | observations)
        lows = [seen[position] for position in self.lows]
        past = Past(seen.get(self.last), lows, cause=state.cause if state else None)
        return Progress(self.time, state, past, self.since_alert)
