"""Plays stays through the ward's own timeline and model, one arrival at a time.

Most results arrive in the order of their collection and never change. The ward then had just the start of the final
chart, whose assessments are made once. After any other arrival, a window of recent results is assessed again. Many
stays are played side by side, so that their windows are one batch for the timeline.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import accumulate, groupby
from operator import attrgetter
from typing import NamedTuple

from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.assessment_table import AssessmentTable
from wardwatch.engine.timeline.artefacts import CONFIRMED_AFTER
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.filing import Charts
from wardwatch.engine.timeline.panels import PanelTable
from wardwatch.engine.timeline.readings import Reading
from wardwatch.engine.timeline.triggers import VITAL_SIGNS_SPAN
from wardwatch.engine.times import UNDATED, microseconds
from wardwatch.engine.ward import Ward
from wardwatch.training.data.episodes import Episode
from wardwatch.training.replay.arrivals import Feed
from wardwatch.training.replay.evidence import FinalEvidence, PastEvidence, ReadingLog
from wardwatch.training.replay.stay import LATEST, ReplayedStay, View
from wardwatch.training.replay.window import Arrived


class _Step(NamedTuple):
    """A moment at which results arrive that can change an assessment."""

    now: datetime
    # The earliest time of collection that the arrivals since the last step bear on.
    changed_from: datetime
    # The latest that any arrival so far bears on, and the earliest that any still to come does.
    collected_until: datetime
    final_before: datetime
    # The times of collection of the results that arrive now.
    collected: set[datetime]

    @property
    def is_start_of_final_chart(self) -> bool:
        return self.collected_until < self.final_before


class Playback:
    """One stay while it is being played. Its views gather in `stay`."""

    def __init__(self, ward: Ward, episode: Episode, feed: Feed, stay: ReplayedStay) -> None:
        chart = episode.chart
        self.patient = chart.patient
        self.stay = stay
        self.feed = feed
        self._ward = ward
        self._episode = episode
        self._arrived = Arrived(ward.timeline, chart, feed.arrivals)
        self._longest_panel = timedelta(microseconds=max(ward.timeline.panel_span, VITAL_SIGNS_SPAN))
        table = ward.table(chart.batch)
        self._final = list(self._assessments(table, chart, since=UNDATED))
        self._final_panel_times = _panel_times(table.panels, chart)
        self._final_evidence = FinalEvidence(chart, {arrival.entry.id for arrival in feed.arrivals})
        self._log = ReadingLog()
        self._trajectory: list[PanelAssessment] = []
        # When the last assessment's unvalidated readings will have waited long enough to count.
        self._trusted_from = LATEST
        self._steps = self._each_step()

    def advance(self) -> _Step | None:
        """Play on to the next step that needs its own chart, and return it. Return None at the end of the stay."""
        for step in self._steps:
            self._note_silence(until=step.now)
            if not step.is_start_of_final_chart or self._is_filling(step.collected_until):
                return step
            since = step.changed_from - self._longest_panel
            start = bisect_left(self._final, since, key=_time_of)
            stop = bisect_right(self._final, step.collected_until, key=_time_of)
            self._add_view(step, since, self._final[start:stop])
        self._note_silence(until=self.stay.end)
        return None

    def _is_filling(self, time: datetime) -> bool:
        """Say whether a panel of the final chart has results both up to a time and after it."""
        firsts, lasts = self._final_panel_times
        return bisect_right(firsts, microseconds(time)) > bisect_right(lasts, microseconds(time))

    def _each_step(self) -> Iterator[_Step]:
        batches = [(now, list(own)) for now, own in groupby(self.feed.arrivals, key=attrgetter("time"))]
        earliest = [min(arrival.first_collected for arrival in arrivals) for _, arrivals in batches]
        still_to_come = list(accumulate(reversed(earliest), min, initial=LATEST))[::-1]
        last_measured = UNDATED
        collected_until = UNDATED
        changed_from = LATEST
        for position, (now, arrivals) in enumerate(batches):
            if now > self.stay.end:
                return
            changed_from = min(changed_from, earliest[position])
            for arrival in arrivals:
                self._arrived.add(arrival)
                collected_until = max(collected_until, arrival.last_collected)
                if arrival.analyte and arrival.analyte.is_measurement:
                    last_measured = max(last_measured, arrival.last_collected)
            # What was collected after the last panel waits for the next one.
            if changed_from <= last_measured:
                collected = {arrival.last_collected for arrival in arrivals}
                yield _Step(now, changed_from, collected_until, still_to_come[position + 1], collected)
                changed_from = LATEST

    def add_records(self, step: _Step, charts: Charts) -> None:
        """Add the records that a step needs to some charts. A panel that it changes may have ended a span before."""
        last_final = step.final_before - datetime.resolution
        window = self._arrived.window_for(min(step.changed_from - self._longest_panel, last_final))
        charts.add([*self.feed.background, *self._arrived.within(window)])
        charts.add_draws(self.patient, window.draws)

    def take(self, step: _Step, chart: Chart) -> None:
        """Add the view of a step, given the chart of its records."""
        since = step.changed_from - self._longest_panel
        table = self._ward.table(chart.batch)
        if not step.is_start_of_final_chart:
            self._log.update(_readings_since(step.changed_from, chart))
        self._add_view(step, since, list(self._assessments(table, chart, since)))

    def _assessments(self, table: AssessmentTable, chart: Chart, since: datetime) -> Iterator[PanelAssessment]:
        """Yield a chart's assessments that belong to the stay, from some time on."""
        rows = table.rows_of(chart)
        ends = table.panels.groups.last[rows.start : rows.stop]
        earliest = microseconds(max(since, UNDATED + datetime.resolution))
        for assessment in map(table.assessment, rows[int(ends.searchsorted(earliest)) :]):
            if self._episode.stay.covers(_time_of(assessment), assessment.encounter or ""):
                yield assessment

    def _add_view(self, step: _Step, since: datetime, assessments: list[PanelAssessment]) -> None:
        """Put some assessments in place of all from `since` on."""
        trajectory = self._trajectory
        unchanged = bisect_left(trajectory, since, key=_time_of)
        while assessments and unchanged < len(trajectory) and _say_the_same(assessments[0], trajectory[unchanged]):
            unchanged += 1
            del assessments[0]
        views = self.stay.views
        # A reading that was trusted for want of another is judged afresh.
        first = min(unchanged, len(trajectory) - 1) if views and views[-1].is_monitor_silent else unchanged
        changed_from = min([step.changed_from, *map(_time_of, trajectory[first:]), *map(_time_of, assessments)])
        trajectory[unchanged:] = assessments
        if not (trajectory and trajectory[-1].bedside.unconfirmed):
            self._trusted_from = LATEST
        elif self._trusted_from == LATEST or trajectory[-1].time in step.collected:
            self._trusted_from = step.now + CONFIRMED_AFTER
        evidence = PastEvidence(self._final_evidence, self._log, step.final_before)
        views.append(View(step.now, changed_from, unchanged=first, assessments=trajectory[first:], evidence=evidence))
        if self._trusted_from <= step.now:
            self._trust_last_readings(step.now, views.pop())

    def _note_silence(self, until: datetime) -> None:
        """Add the view at which the ward stops waiting for a monitor to repeat its last readings, if that comes."""
        views = self.stay.views
        if self._trusted_from < until and not views[-1].is_monitor_silent:
            no_change = views[-1]._replace(changed_from=LATEST, unchanged=len(self._trajectory))
            self._trust_last_readings(self._trusted_from, no_change)

    def _trust_last_readings(self, now: datetime, change: View) -> None:
        """Add a view with some change, in which the last assessment's readings count as they are."""
        first = min(change.unchanged, len(self._trajectory) - 1)
        view = View(
            now=now,
            changed_from=min(change.changed_from, _time_of(self._trajectory[-1])),
            unchanged=first,
            assessments=self._trajectory[first:],
            evidence=change.evidence,
            is_monitor_silent=True,
        )
        self.stay.views.append(view)


def _time_of(assessment: PanelAssessment) -> datetime:
    return assessment.time or UNDATED


def _panel_times(panels: PanelTable, chart: Chart) -> tuple[list[int], list[int]]:
    """Return the first times of a chart's panels of every kind, and their last times, each in order."""
    firsts: list[int] = []
    lasts: list[int] = []
    for groups, _ in panels.groupings:
        own = slice(*groups.patient.searchsorted((chart.position, chart.position + 1)).tolist())
        firsts += groups.first[own].tolist()
        lasts += groups.last[own].tolist()
    return sorted(firsts), sorted(lasts)


def _readings_since(since: datetime, chart: Chart) -> list[Reading]:
    table = chart.batch.table
    rows = chart.batch.rows_of(chart.position)
    has_changed = table.time[rows] >= microseconds(since)
    has_no_time = table.time[rows] == microseconds(UNDATED)
    return table.readings(rows[has_changed | has_no_time])


def _say_the_same(one: PanelAssessment, other: PanelAssessment) -> bool:
    return one is other or _content(one) == _content(other)


def _content(assessment: PanelAssessment) -> tuple[object, ...]:
    """Return all that alerts go by. Warnings are left out, because some are about results from before the window."""
    panel = (assessment.id, assessment.time, assessment.encounter)
    return *panel, assessment.status, assessment.inputs, assessment.bedside


def play(ward: Ward, playbacks: Sequence[Playback]) -> None:
    """Play some stays to their ends."""
    _play_together(ward, [each for each in playbacks if each.feed.stands_alone])
    for playback in playbacks:
        # A result that was moved between two patients must not reach the one before it has reached the other.
        if not playback.feed.stands_alone:
            _play_together(ward, [playback])


def _play_together(ward: Ward, playbacks: list[Playback]) -> None:
    while steps := {each: step for each in playbacks if (step := each.advance())}:
        playbacks = list(steps)
        charts = ward.charts.emptied()
        for playback, step in steps.items():
            playback.add_records(step, charts)
        batch = charts.batch([each.patient for each in playbacks])
        for (playback, step), chart in zip(steps.items(), batch, strict=True):
            playback.take(step, chart)
