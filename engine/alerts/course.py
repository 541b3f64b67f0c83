"""A patient's course as the alert policy sees it: observations and departures, in order of time."""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from wardwatch.engine.alerts.alert import Alert
from wardwatch.engine.alerts.drivers import drivers_of
from wardwatch.engine.alerts.evidence import Evidence
from wardwatch.engine.alerts.judged import as_judged
from wardwatch.engine.alerts.levels import level_of
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.models.model import Assessment
from wardwatch.engine.site import Site
from wardwatch.engine.terminology.analytes import Analyte
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.inputs import Input

# Clocks differ by this much without anyone being wrong about the date.
CLOCK_SKEW = timedelta(minutes=15)


@dataclass(eq=False)
class Observation:
    """One assessment, with what the policy needs to know of those before it."""

    # As `as_judged` gives it.
    assessment: PanelAssessment
    time: datetime
    # The latest value of each input in this stay, however old.
    latest: dict[str, Input]
    # The inputs that are new since the assessment before.
    measured: dict[str, Input]
    # The assessment as it is shown.
    shown: PanelAssessment | None = None

    @property
    def is_scored(self) -> bool:
        return self.assessment.band is not None

    @property
    def has_aged_inputs(self) -> bool:
        return self.latest != self.assessment.inputs

    @property
    def analytes(self) -> Mapping[str, Analyte]:
        return self.assessment.scored_by.analytes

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


class Past(NamedTuple):
    """What later observations need to know of those before some time."""

    last: Observation | None = None
    # The observations that a later rise may be measured from, in rising order of time and of risk.
    lows: Sequence[Observation] = ()
    # The observation of the last alert's own panel.
    cause: Observation | None = None


class Course:
    """A patient's observations and departures. It does not depend on the policy, so it can be reviewed under many."""

    def __init__(
        self,
        chart: Chart,
        trajectory: Sequence[PanelAssessment],
        site: Site,
        *,
        known: Sequence[Observation] = (),
        evidence: Evidence | None = None,
        past: Past | None = None,
        is_monitor_silent: bool = False,
    ) -> None:
        """Take a chart and its assessments, oldest first.

        `known` has the observations of the first assessments, where those have been made already.
        `evidence` stands in for the chart's results. `past` stands in for the assessments before `trajectory`.
        `is_monitor_silent` says that nothing has come for so long that the last readings count as they are.
        """
        self.evidence = evidence or Evidence(chart)
        self._past = past or Past()
        self.panel_span = timedelta(hours=site.windows.panel_hours)
        self.bedside = site.bedside
        self._trusted = trajectory[-1] if trajectory and is_monitor_silent else None
        self.chart = chart
        self.departures = chart.stays.departures()
        self.observations: list[Observation] = list(self._observe(trajectory, known))
        self.scored = [each for each in self.observations if each.is_scored]
        self._times = [each.time for each in self.observations]
        self._lows: dict[float, dict[Observation, Observation]] = {}

    def trusts_monitor_before(self, time: datetime) -> bool:
        """Say whether an observation before some time counts as it is only for want of a later one."""
        return bool(self._trusted and self._trusted.time and self._trusted.time < time)

    def _stay_at(self, time: datetime) -> int:
        return bisect_left(self.departures, time)

    def _observe(self, trajectory: Sequence[PanelAssessment], known: Sequence[Observation]) -> Iterator[Observation]:
        last = self._past.last
        dated = ((each, each.time) for each in trajectory if each.time)
        for position, (shown, time) in enumerate(dated):
            if position < len(known) and known[position].shown is shown:
                last = known[position]
            else:
                known = ()
                assessment = as_judged(shown, self.bedside, trusts_monitor=shown is self._trusted)
                latest = last.latest if last and self._stay_at(last.time) == self._stay_at(time) else {}
                measured = {
                    name: given
                    for name, given in assessment.inputs.items()
                    if _is_news(assessment.scored_by.analytes[name], given, latest.get(name))
                }
                last = Observation(assessment, time, latest=latest | measured, measured=measured, shown=shown)
            yield last

    def lows(self, hours: float) -> dict[Observation, Observation]:
        """Return, for each observation, the one with the lowest risk in the hours before it and in the same stay."""
        if hours not in self._lows:
            candidates = deque(self._past.lows)
            lows = ((each, self._next_low(candidates, each, hours)) for each in self.scored)
            self._lows[hours] = {each: low for each, low in lows if low}
        return self._lows[hours]

    def past(self, time: datetime, rise_hours: float) -> Past:
        """Return what a course that starts at a time needs to know of this one."""
        candidates = deque(self._past.lows)
        for each in self.scored:
            if each.time < time:
                self._next_low(candidates, each, rise_hours)
        position = bisect_left(self._times, time)
        return Past(self.observations[position - 1] if position else self._past.last, candidates)

    def _next_low(self, candidates: deque[Observation], seen: Observation, hours: float) -> Observation | None:
        """Return the low before an observation, and then make that observation a candidate.

        The candidates are kept in rising order of risk, so that each is looked at only twice.
        """
        window = timedelta(hours=hours)
        stay = self._stay_at(seen.time)
        while candidates and (seen.time - candidates[0].time > window or self._stay_at(candidates[0].time) != stay):
            candidates.popleft()
        low = candidates[0] if candidates else None
        while candidates and candidates[-1].cautious_level >= seen.cautious_level:
            candidates.pop()
        candidates.append(seen)
        return low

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
        # A panel that has become part of a later one lives on there, although another may be nearer in time.
        panel = set(alert.baseline.panel if alert.baseline else ())
        first = bisect_left(self._times, alert.time)
        for later in self.observations[first : bisect_right(self._times, alert.time + self.panel_span)]:
            inputs = later.assessment.inputs | later.assessment.bedside.inputs
            if any(given.source in panel for given in inputs.values()):
                return later
        return self.at(alert.time, within=self.panel_span)

    @cached_property
    def _by_id(self) -> dict[str, Observation]:
        return {each.assessment.id: each for each in (self._past.cause, *self.observations) if each}

    @cached_property
    def _by_source(self) -> dict[str, list[Observation]]:
        holders: dict[str, list[Observation]] = {}
        for each in self.observations:
            for source in panel_sources(each):
                holders.setdefault(source, []).append(each)
        return holders


def _is_news(analyte: Analyte, given: Input, earlier: Input | None) -> bool:
    """Say whether an input is a new measurement. A CRP of ">10" after one of 200 does not show that it has fallen."""
    if earlier is None or not (given.comparator and analyte.is_abnormal(earlier.number, earlier.comparator)):
        return given != earlier
    if given.comparator.startswith(">"):
        return given.number > earlier.number
    return given.number < earlier.number


def panel_sources(observation: Observation) -> tuple[str, ...]:
    """Return the sources of the labs or vital signs that were measured for an observation's own panel."""
    assessment = observation.assessment
    kind = "vital" if assessment.trigger == "vitals" else "lab"
    beside = {name: given for name, given in assessment.bedside.inputs.items() if given.time == observation.time}
    analytes = observation.analytes
    measured = (observation.measured | beside).items()
    drawn = (given.source for name, given in measured if name in analytes and analytes[name].kind == kind)
    return tuple(dict.fromkeys(drawn))
