"""A model's answer."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from wardwatch.engine.explanation import Explanation
from wardwatch.engine.models.manifest import Band as Band
from wardwatch.engine.timeline.inputs import Input

if TYPE_CHECKING:
    from wardwatch.engine.models.model import Model
    from wardwatch.engine.models.scorer import Attribution, Spread

Status = Literal["scored", "insufficient_data", "not_applicable"]


class Assessment(Struct, frozen=True, gc=False):
    scored_by: Model
    # Canonical values in the order of the model's inputs; None where one was missing.
    row: Sequence[float | None]
    status: Status
    # None unless scored, and where the model's source publishes no probability.
    probability: float | None = None
    band: Band | None = None
    points: float | None = None
    rule: str | None = None
    missing: tuple[str, ...] = ()
    imputed: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    # Why it is not scored.
    reason: str | None = None

    @property
    def model(self) -> str:
        return self.scored_by.name

    @property
    def model_version(self) -> str:
        return self.scored_by.version

    @property
    def interval(self) -> tuple[float, float] | None:
        """Where the probability would lie, 9 times in 10, were the missing inputs measured. Only some models know."""
        return self.spread()[0]

    @property
    def next_test(self) -> str | None:
        """The missing input that would narrow the interval most."""
        return self.spread()[1]

    def spread(self) -> Spread:
        return self.scored_by.scorer.spread(self._filled()) if self.status == "scored" else (None, None)

    def attribution(self) -> Attribution | None:
        return self.scored_by.scorer.attribute(self._filled()) if self.status == "scored" else None

    def _filled(self) -> Sequence[float]:
        return self.scored_by.filled(self.row) if self.imputed else self.row  # type: ignore[return-value]

    def explain(self) -> Explanation:
        model = self.scored_by
        values = dict(zip(model.inputs, self.row, strict=True))
        if self.status != "scored":
            return Explanation(f"Cannot score: {self.reason}", values)
        attribution = self.attribution()
        if attribution is None:
            return Explanation(self.rule or "", values)
        scale, baseline, effects = attribution
        return Explanation(self.rule or "", values, scale, baseline, dict(zip(model.inputs, effects, strict=True)))

    def __repr__(self) -> str:
        shown = ("patient", "time", "model", "status", "probability", "band", "points", "reason", "warnings")
        fields = ((name, getattr(self, name, None)) for name in shown)
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in fields if v not in (None, ()))})"


class PanelAssessment(Assessment, frozen=True, gc=False):
    """The assessment of one panel of one patient."""

    id: str = ""
    patient: str = ""
    encounter: str | None = None
    # In UTC. None only for a table without times.
    time: datetime | None = None
    inputs: dict[str, Input] = {}

    __repr__ = Assessment.__repr__

    @property
    def preliminary(self) -> bool:
        return any(value.preliminary for value in self.inputs.values())

    @property
    def sources(self) -> tuple[str, ...]:
        """The results and records behind its inputs."""
        behind = (source for given in self.inputs.values() for source in given.derived_from or (given.source,))
        return tuple(dict.fromkeys(behind))
