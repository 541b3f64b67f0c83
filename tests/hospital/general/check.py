"""Sends a general ward's messages to a real ward with the default model and cohort, and compares."""

from datetime import timedelta
from functools import partial

from hospital.check import Ward, play
from hospital.general.chart import Response
from hospital.general.plot import stories
from hospital.general.story import UNITS
from hospital.truth import ZONE
from wardwatch.adapters.monitor import Settings

_BANDS = {Response.SINGLE_3: "moderate", Response.URGENT: "high", Response.EMERGENCY: "very_high"}


def run(plan, database):
    """Play a plan against a ward on an empty database."""
    told = stories(plan)
    settings = Settings(timezone=ZONE.key, ward={"database": database}, alerts={"units": UNITS})
    outcome = play(told, plan.seed, partial(GeneralWard, settings))
    for story in told:
        outcome.counts.update(story.counts)
    return outcome


class GeneralWard(Ward):
    def deliver(self):
        # A real ward sweeps every minute. This is often enough for a reading that waits for 20.
        if self.now - self._swept > timedelta(minutes=4):
            self._swept = self.now
            assert self.monitor.run("sweep"), self.monitor.health()
        super().deliver()

    def _compare_assessments(self, expected, shown):
        if expected.has_collapsed:
            is_missed = not self._pages[expected.person.number]
            self.counts.update({"collapses": 1, "missed collapses": int(is_missed)})
            if is_missed:
                yield "missed", "has collapsed, and was not paged"
        if shown and expected.watched:
            yield from self._compare_band(expected, shown)
            yield from self._compare_findings(expected, shown)

    def _compare_band(self, expected, shown):
        if shown.risk and not expected.person.covid:
            yield "risk", "has a risk without COVID-19"
        if not (expected.critical or (expected.news2 and expected.news2.response)):
            return
        risk = shown.current_risk(self.now)
        shows_news2 = shown.news2 and shown.news2.band in _BANDS.values()
        is_low = bool(risk and risk.band == "low") or not (shows_news2 or shown.critical)
        self.counts.update({"checks of the unwell": 1, "false lows": int(is_low)})
        if is_low:
            yield "low", f"has {expected.news2} and critical {expected.critical}, and is shown as low"

    def _compare_findings(self, expected, shown):
        points, response = expected.news2 or (None, None)
        band = shown.news2 and shown.news2.band
        if points != (shown.news2 and shown.news2.points) or _BANDS.get(response) != (None if band == "low" else band):
            yield "news2", f"has {expected.news2}, and is shown with {shown.news2}"
        if len(shown.critical) != len(expected.critical):
            yield "critical", f"has critical {expected.critical}, and is shown with {shown.critical}"
