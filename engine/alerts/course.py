"""A patient's course as the alert policy sees it: observations and departures, in order of time."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from wardwatch.engine.alerts.alert import Alert
from wardwatch.engine.alerts.drivers import drivers_of
from wardwatch.engine.alerts.levels import level_of
from wardwatch.engine.assessment import Assessment, PanelAssessment
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.inputs import Input, is_abnormal

# Clocks differ by this much without anyone being wrong about the date.
CLOCK_SKEW = timedelta(minutes=15)


@dataclass(eq=False)
class Observation:
    """One assessment, with what the policy needs to know of those before it."""

    assessment: PanelAssessment
    time: datetime
    # The latest value of each input in this stay, however old.
    latest: dict[str, Input]
    # The inputs that are new since the assessment before.
    measured: dict[str, Input]

    @property
    def is_scored(self) -> bool:
        return self.assessment.band is not None

    @property
    def has_aged_inputs(self) -> bool:
        return self.latest != self.assessment.inputs

    @property
    def model(self) -> str:
        return f"{self.assessment.model} {self.assessment.model_version}"

    @cached_property
    def level(self) -> float:
        return level_of(self.assessment)

    @cached_property
    def cautious(self) -> Assessment:
        """The higher of the risk as shown and the risk with aged-out inputs kept. A fall counts only this far."""
        if not self.has_aged_inputs:
            return self.assessment
        kept = self.assessment.scored_by.score_inputs({name: given.value for name, given in self.latest.items()})
        return kept if kept.band and level_of(kept) > self.level else self.assessment

    @cached_property
    def cautious_level(self) -> float:
        return level_of(self.cautious)

    @cached_property
    def drivers(self) -> dict[str, float]:
        return drivers_of(self.assessment)


class Course:
    """It does not depend on the policy, so one course can be reviewed under many."""

    def __init__(
        self,
        chart: Chart,
        trajectory: Sequence[PanelAssessment],
        panel_span: timedelta,
        earlier: "Course | None" = None,
    ) -> None:
        """`earlier` is the same stay before the latest results came. What they left unchanged is shared with it."""
        self.panel_span = panel_span
        self.chart = chart
        self.departures = chart.stays.departures()
        self.observations: list[Observation] = list(self._observe(trajectory, earlier.observations if earlier else ()))
        self.scored = [each for each in self.observations if each.is_scored]
        self._times = [each.time for each in self.observations]
        self._lows: dict[float, dict[Observation, Observation]] = {}

    def _stay_at(self, time: datetime) -> int:
        return bisect_left(self.departures, time)

    def _observe(self, trajectory: Sequence[PanelAssessment], known: Sequence[Observation]) -> Iterator[Observation]:
        last: Observation | None = None
        dated = ((each, each.time) for each in trajectory if each.time)
        for position, (assessment, time) in enumerate(dated):
            if position < len(known) and known[position].assessment is assessment:
                last = known[position]
            else:
                known = ()
                latest = last.latest if last and self._stay_at(last.time) == self._stay_at(time) else {}
                measured = {
                    name: given for name, given in assessment.inputs.items() if _is_news(name, given, latest.get(name))
                }
                last = Observation(assessment=assessment, time=time, latest=latest | measured, measured=measured)
            yield last

    def lows(self, hours: float) -> dict[Observation, Observation]:
        """Return, for each observation, the one with the lowest risk in the hours before it and in the same stay."""
        if hours not in self._lows:
            self._lows[hours] = dict(self._find_lows(timedelta(hours=hours)))
        return self._lows[hours]

    def _find_lows(self, window: timedelta) -> Iterator[tuple[Observation, Observation]]:
        # The candidates are kept in rising order of risk, so that each is looked at only twice.
        candidates: deque[Observation] = deque()
        for each in self.scored:
            while candidates and (
                each.time - candidates[0].time > window or self._stay_at(candidates[0].time) != self._stay_at(each.time)
            ):
                candidates.popleft()
            if candidates:
                yield each, candidates[0]
            while candidates and candidates[-1].cautious_level >= each.cautious_level:
                candidates.pop()
            candidates.append(each)

    def at(self, time: datetime, within: timedelta = timedelta(0)) -> Observation | None:
        """Return the observation that is nearest to a time, if it is near enough."""
        position = bisect_left(self._times, time)
        neighbours = self.observations[max(position - 1, 0) : position + 1]
        near = [each for each in neighbours if abs(each.time - time) <= within]
        return min(near, key=lambda each: abs(each.time - time), default=None)

    def cause_of(self, alert: Alert) -> Observation | None:
        """Return the observation of an alert's own panel. A correction, merge or new model can change its id."""
        if alert.assessment in self._by_id:
            return self._by_id[alert.assessment]
        for source in alert.baseline.panel if alert.baseline else ():
            # An order that is filled many times gives one source to many panels, and so identifies none.
            if len(holders := self._by_source.get(source, [])) == 1:
                return holders[0]
        return self.at(alert.time, within=self.panel_span)

    @cached_property
    def _by_id(self) -> dict[str, Observation]:
        return {each.assessment.id: each for each in self.observations}

    @cached_property
    def _by_source(self) -> dict[str, list[Observation]]:
        holders: dict[str, list[Observation]] = {}
        for each in self.observations:
            for source in panel_sources(each):
                holders.setdefault(source, []).append(each)
        return holders


def _is_news(name: str, given: Input, earlier: Input | None) -> bool:
    """Say whether an input is a new measurement. A CRP of ">10" after one of 200 does not show that it has fallen."""
    if earlier is None or not (given.comparator and is_abnormal(name, earlier)):
        return given != earlier
    if given.comparator.startswith(">"):
        return given.number > earlier.number
    return given.number < earlier.number


def panel_sources(observation: Observation) -> tuple[str, ...]:
    """Return the sources of the labs that were drawn for an observation's own panel."""
    drawn = (given.source for name, given in observation.measured.items() if ANALYTES[name].kind == "lab")
    return tuple(dict.fromkeys(drawn))
