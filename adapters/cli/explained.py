"""Assessments as objects, for the formats that write one at a time, with the whole table explained at once."""

from collections.abc import Iterator
from math import isnan

from msgspec.structs import astuple

from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.assessment_table import AssessmentTable
from wardwatch.engine.models.scorer import Attribution, Spread


class _Explained(PanelAssessment, frozen=True, gc=False, kw_only=True):
    """An assessment that need not ask its model for its interval and explanation."""

    known_spread: Spread
    known_attribution: Attribution | None

    def spread(self) -> Spread:
        return self.known_spread

    def attribution(self) -> Attribution | None:
        return self.known_attribution


def explained(table: AssessmentTable) -> Iterator[PanelAssessment]:
    """Yield each of a table's assessments, in its order."""
    table.panels.make_inputs(range(len(table)))
    intervals = (None if isnan(low) else (low, high) for low, high in table.interval.tolist())
    spreads = zip(intervals, table.next_test, strict=True)
    attributions = zip(table.scale, table.baseline.tolist(), table.contributions.tolist(), strict=True)
    for row, (spread, attribution) in enumerate(zip(spreads, attributions, strict=True)):
        scale = attribution[0]
        yield _Explained(
            *astuple(table.assessment(row)),
            known_spread=spread,
            known_attribution=attribution if scale else None,
        )
