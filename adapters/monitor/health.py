"""What the store says of the ward's health. None of it is patient data."""

from collections.abc import Collection, Mapping
from typing import Any

from sqlalchemy import func, select

from wardwatch.adapters.monitor import unused
from wardwatch.adapters.monitor.drift import findings
from wardwatch.adapters.monitor.feeds import FEEDS, FeedWatcher, last_arrivals
from wardwatch.adapters.store import outbox, schema
from wardwatch.adapters.store.database import Database, StoreError
from wardwatch.adapters.store.queries import read_feed_state
from wardwatch.engine.models.model import Model

# With any of these faults, the risks of the whole ward may be out of date.
_NOT_READY = frozenset(("database", "feed", "poll"))


class Health:
    """Gathers the faults and counts of the whole ward."""

    def __init__(
        self, database: Database, feeds: FeedWatcher, *, sinks: Collection[str], model: Model, polls: bool
    ) -> None:
        self._database = database
        self._feeds = feeds
        self._sinks = sinks
        self._model = model
        self._polls = polls
        self._unused_counts = unused.CachedCounts(database)

    def report(self, process_faults: Mapping[str, str], now: float) -> dict[str, Any]:
        """Return the body of /health. `process_faults` are those that only this replica knows of."""
        try:
            feed_state = read_feed_state(self._database)
            backlog = outbox.backlog(self._database, self._sinks)
            counts = self._unused_counts.get()
            alarms = findings(self._database).alarms
            unscored = self._failed_rescorings()
        except StoreError as error:
            return {"status": "failing", "ready": False, "faults": {**process_faults, "database": str(error)}}
        silent = self._feeds.silences(feed_state, now)
        renamed = unused.renamed_inputs(counts, last_arrivals(feed_state, self._model.feeding), self._model.analytes)
        possible_faults = {
            **process_faults,
            "database": self._database.write_fault,
            "feed": "; ".join(reason for feed, reason in silent.items() if feed != "admissions"),
            "admissions": silent.get("admissions", ""),
            "delivery": _delivery_fault(backlog),
            "drift": "; ".join(f"{name}: {reason}" for name, reason in alarms.items()),
            "codes": "; ".join(_renamed_fault(name, code) for name, code in renamed.items()),
            "scoring": f"{unscored} patients could not be rescored, so their risks are out of date" if unscored else "",
        }
        faults = {part: fault for part, fault in possible_faults.items() if fault}
        is_loading = self._polls and "loaded" not in feed_state
        ages = {
            f"seconds_since_last_{name}": round(now - feed_state[f"last {name}"], 1)
            for name in ("poll", "result")
            if f"last {name}" in feed_state
        }
        return {
            "status": "failing" if faults else "loading" if is_loading else "ok",
            "ready": not is_loading and _NOT_READY.isdisjoint(faults),
            "faults": faults,
            "lag_seconds": feed_state.get("lag"),
            "undelivered": backlog.waiting,
            "set_aside": backlog.set_aside,
            "refused_pages": backlog.refused_pages,
            "failed_rescorings": unscored,
            **ages,
            "feeds": {
                feed: {"seconds_since_last": round(now - feed_state[f"last {feed}"], 1), "quiet": feed in silent}
                for feed in FEEDS
                if f"last {feed}" in feed_state
            },
            "unmapped": unused.public_counts(counts, "unmapped"),
            "refused": unused.public_counts(counts, "refused"),
        }

    def _failed_rescorings(self) -> int:
        with self._database.reading() as connection:
            return connection.scalar(select(func.count()).where(schema.patients.c.failure > "")) or 0


def _delivery_fault(backlog: outbox.Backlog) -> str:
    counted = (
        (backlog.failing, "events have failed so far"),
        (backlog.refused_pages, "pages were refused, and are being tried again"),
        (backlog.set_aside, "events were refused and set aside; see `wardwatch store events`"),
    )
    return "; ".join(f"{count} {what}" for count, what in counted if count)


def _renamed_fault(name: str, code: str) -> str:
    suspect = "a code that `wardwatch check` lists" if code == unused.OTHER_CODES else code
    return f"{name} has stopped coming, and may have been renamed to {suspect}"
