"""Watches each kind of feed for silence. A kind is watched from the first time that the site sends it."""

import logging
from collections.abc import Iterable, Mapping
from datetime import datetime

from wardwatch.adapters.monitor.arrival import lag_seconds
from wardwatch.adapters.monitor.events import Event, Routes, enqueue
from wardwatch.adapters.settings import FeedKind, Settings
from wardwatch.adapters.store.database import Database
from wardwatch.adapters.store.queries import read_feed_state, write_feed_state
from wardwatch.engine.bedside.news2 import HYPERCAPNIC
from wardwatch.engine.timeline.readings import Reading

log = logging.getLogger(__name__)

FEEDS: dict[FeedKind, str] = {
    "laboratory": "laboratory result",
    "vital_signs": "vital sign",
    "admissions": "admission, transfer or discharge",
}
LAST_ADMISSION = "last admissions"
_FEED_OF_KIND = {"lab": "laboratory", "vital": "vital_signs"}
_LAST_INPUT = "last input "
_ALARM = "alarm "


def signs_of_life(readings: Iterable[Reading], now: datetime) -> dict[str, float]:
    """Return the changes in the feed's state that new measurements make. One that cannot be used makes none."""
    feed_state = {}
    last = None
    for reading in readings:
        # The SpO2 scale is a clinician's choice, which may come from the board while the feed is down.
        if reading.analyte and reading.analyte.name == HYPERCAPNIC:
            continue
        if reading.analyte and reading.analyte.kind in _FEED_OF_KIND and not reading.reason:
            last = reading.result
            feed_state["last result"] = now.timestamp()
            feed_state[f"last {_FEED_OF_KIND[reading.analyte.kind]}"] = now.timestamp()
            feed_state[_LAST_INPUT + reading.analyte.name] = now.timestamp()
    if last and (lag := lag_seconds(last, now)) is not None:
        feed_state["lag"] = lag
    return feed_state


def last_arrivals(feed_state: Mapping[str, float], inputs: Iterable[str]) -> dict[str, float]:
    """Return when a usable result last came, for those of the inputs that have had one."""
    return {name: feed_state[_LAST_INPUT + name] for name in sorted(inputs) if _LAST_INPUT + name in feed_state}


class FeedWatcher:
    def __init__(self, database: Database, settings: Settings, routes: Routes, started: float) -> None:
        self._database = database
        self._settings = settings
        self._routes = routes
        self._started = started

    def silences(self, feed_state: Mapping[str, float], now: float) -> dict[str, str]:
        """Return what has been silent for too long, with a reason: a kind of feed, `results` or `poll`."""
        silent = {}
        server = self._settings.fhir
        if server and now - max(feed_state.get("last poll", 0), self._started) > max(10 * server.poll_seconds, 300):
            silent["poll"] = "the FHIR server has not been read lately"
        ward = self._settings.ward
        for feed, item in FEEDS.items():
            minutes = ward.quiet_minutes_by_feed.get(feed, ward.quiet_minutes)
            if minutes and now - feed_state.get(f"last {feed}", now) > 60 * minutes:
                silent[feed] = f"no new {item} for over {minutes:g} minutes"
        if not any(f"last {feed}" in feed_state for feed in _FEED_OF_KIND.values()):
            since = (
                feed_state.get("last result")
                or feed_state.get("loaded")
                or feed_state.get("first start", self._started)
            )
            if now - since > 60 * ward.quiet_minutes:
                silent["results"] = f"no new result for over {ward.quiet_minutes:g} minutes"
        return silent

    def announce_changes(self, now: float) -> None:
        """Send `feed.quiet` when a feed falls silent, and `feed.resumed` when one is back and results are coming."""
        feed_state = read_feed_state(self._database)
        silent = self.silences(feed_state, now)
        alarmed = {name.removeprefix(_ALARM) for name, since in feed_state.items() if name.startswith(_ALARM) and since}
        fallen = sorted(silent.keys() - alarmed)
        resumed = sorted(alarmed - silent.keys())
        changes = {_ALARM + name: now for name in fallen} | {_ALARM + name: 0.0 for name in resumed}
        if "first start" not in feed_state:
            # Without this, a ward that is restarted often would never notice that nothing has ever come.
            changes["first start"] = self._started
        events = []
        if resumed and silent.keys() <= {"admissions"}:
            events.append(_event("resumed", resumed, silent, now))
        if fallen:
            events.append(_event("quiet", fallen, silent, now))
        if changes:
            with self._database.writing() as connection:
                write_feed_state(self._database, connection, changes)
                enqueue(connection, self._routes, events, now)
        if fallen or resumed:
            log.warning("The feed's alarm is %s", f"on: {'; '.join(silent.values())}" if silent else "off")


def _event(kind: str, feeds: list[str], silent: Mapping[str, str], now: float) -> Event:
    data = {"reason": "; ".join(silent.values()), "feeds": feeds, "quiet": sorted(silent)}
    return Event(f"feed-{kind}-{'-'.join(feeds)}-{now:.0f}", f"feed.{kind}", "", data)
