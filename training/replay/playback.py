"""Plays stays through the ward's own timeline and model, one arrival at a time.

After each arrival that can change an assessment, only a window of recent results is assessed again. Many stays are
played side by side, so that each step is one batch for the timeline.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import groupby

from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.records import Record
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.triggers import VITAL_SIGNS_SPAN
from wardwatch.engine.times import UNDATED, microseconds
from wardwatch.engine.ward import Ward
from wardwatch.training.data.episodes import Episode
from wardwatch.training.replay.arrivals import Feed
from wardwatch.training.replay.evidence import PastEvidence, ReadingLog
from wardwatch.training.replay.stay import ReplayedStay, View, time_of
from wardwatch.training.replay.window import EARLIEST, Window, before, lifetimes, trigger_kinds


class Playback:
    """One stay while it is being played. Its views gather in `stay`."""

    def __init__(self, ward: Ward, episode: Episode, feed: Feed, stay: ReplayedStay) -> None:
        self.patient = episode.chart.patient
        self.stay = stay
        self.feed = feed
        self._ward = ward
        self._episode = episode
        self._triggers = trigger_kinds(ward.model)
        self._window = Window(lifetimes(ward.model, ward.site), self._triggers)
        self._longest_panel = max(
            timedelta(hours=ward.site.windows.panel_hours), timedelta(microseconds=VITAL_SIGNS_SPAN)
        )
        self._log = ReadingLog()
        self._trajectory: list[PanelAssessment] = []
        self._last_shown: dict[str, PanelAssessment] = {}
        self._steps = self._each_step()
        self._now = EARLIEST
        # The earliest time of collection that the arrivals since the last step bear on.
        self._changed_from = EARLIEST

    def advance(self) -> bool:
        """Go on to the next arrival that can change an assessment, and say whether there was one."""
        step = next(self._steps, None)
        if step:
            self._now, self._changed_from = step
        return step is not None

    def _each_step(self) -> Iterator[tuple[datetime, datetime]]:
        last_trigger = EARLIEST
        changed_from: datetime | None = None
        for now, arrivals in groupby(self.feed.arrivals, key=lambda arrival: arrival.time):
            if now > self.stay.end:
                return
            for arrival in arrivals:
                self._window.add(arrival)
                changed_from = min(changed_from or arrival.first_collected, arrival.first_collected)
                if arrival.kind in self._triggers:
                    last_trigger = max(last_trigger, arrival.last_collected)
            # What was collected after the last panel waits for the next one.
            if changed_from and changed_from <= last_trigger:
                yield now, changed_from
                changed_from = None

    def records(self) -> list[Record]:
        """Return the records that this step needs. A panel that it changes may have begun two panels' spans before."""
        since = before(self._changed_from, 2 * self._longest_panel)
        return [*self.feed.background, *self._window.results_for(since)]

    def take(self, chart: Chart) -> None:
        """Add the view of this step, given the chart of its `records`."""
        since = before(self._changed_from, self._longest_panel)
        table = self._ward.table(chart.batch)
        times = chart.batch.table.times
        panel_times = {row: times[table.panels.groups.last_collection[row]] for row in table.rows_of(chart)}
        rows = [row for row, time in panel_times.items() if time >= since and time != UNDATED]
        self._window.set_panels(since, ((table.panels.triggers[row], panel_times[row]) for row in rows))
        counting = [row for row in rows if self._episode.stay.covers(panel_times[row], table.encounter[row] or "")]
        assessments = [self._first_shown(table.assessment(row)) for row in counting]

        unchanged = bisect_left(self._trajectory, since, key=time_of)
        while assessments and unchanged < len(self._trajectory) and assessments[0] is self._trajectory[unchanged]:
            unchanged += 1
            del assessments[0]
        replaced = self._trajectory[unchanged:]
        self._trajectory[unchanged:] = assessments
        view = View(
            now=self._now,
            changed_from=min([self._changed_from, *map(time_of, replaced), *map(time_of, assessments)]),
            unchanged=unchanged,
            assessments=assessments,
            evidence=PastEvidence(self._episode.chart, self._log, self._log_readings(chart)),
        )
        self.stay.views.append(view)

    def _first_shown(self, assessment: PanelAssessment) -> PanelAssessment:
        """Return the assessment that was last shown for this panel if it says the same, and else note a new one."""
        last = self._last_shown.get(assessment.id)
        if last and _content(last) == _content(assessment):
            return last
        self._last_shown[assessment.id] = assessment
        if assessment.band:
            self.stay.shown.append((self._now, assessment))
        return assessment

    def _log_readings(self, chart: Chart) -> int:
        table = chart.batch.table
        rows = chart.batch.rows_of(chart.position)
        has_changed = table.time[rows] >= microseconds(self._changed_from)
        has_no_time = table.time[rows] == microseconds(UNDATED)
        return self._log.update(self._changed_from, table.readings(rows[has_changed | has_no_time]))


def _content(assessment: PanelAssessment) -> tuple[object, ...]:
    """Return all that alerts go by. Warnings are left out, because some are about results from before the window."""
    return assessment.time, assessment.encounter, assessment.status, assessment.inputs


def play(ward: Ward, playbacks: Sequence[Playback]) -> None:
    """Play some stays to their ends."""
    _play_together(ward, [each for each in playbacks if each.feed.stands_alone])
    for playback in playbacks:
        # A result that was moved between two patients must not reach the one before it has reached the other.
        if not playback.feed.stands_alone:
            _play_together(ward, [playback])


def _play_together(ward: Ward, playbacks: list[Playback]) -> None:
    while playbacks := [each for each in playbacks if each.advance()]:
        charts = ward.charts.emptied()
        for playback in playbacks:
            charts.add(playback.records())
        batch = charts.batch([each.patient for each in playbacks])
        for playback, chart in zip(playbacks, batch, strict=True):
            playback.take(chart)
