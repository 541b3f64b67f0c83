"""Puts the live ward together, and runs its jobs."""

import asyncio
import inspect
import logging
import threading
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, Self

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from sqlalchemy import or_

from wardwatch.adapters.monitor.delivery import deliver
from wardwatch.adapters.monitor.desk import AlertDesk
from wardwatch.adapters.monitor.drift import DriftWatcher, Findings, findings
from wardwatch.adapters.monitor.events import Event, Sink, enqueue
from wardwatch.adapters.monitor.intake import Intake
from wardwatch.adapters.monitor.messages import Answer, answer
from wardwatch.adapters.monitor.polling import Poller, UnreadChartsError
from wardwatch.adapters.monitor.rescoring import Rescorer
from wardwatch.adapters.monitor.sinks import CALLBACK_ROUTE, CallbackSink, FhirSink, WebhookSink, configured_routes
from wardwatch.adapters.settings import Settings
from wardwatch.adapters.store import queries, schema
from wardwatch.adapters.store.database import Database, StoreError
from wardwatch.engine.errors import SettingsError, WardwatchError
from wardwatch.engine.models.folder import load
from wardwatch.engine.models.model import Model
from wardwatch.engine.records import Record

log = logging.getLogger(__name__)
# Its only warning here is that a run was skipped because the last has not ended, which is as it should be.
_scheduler_log = logging.getLogger(f"{__name__}.scheduler")
_scheduler_log.setLevel(logging.ERROR)

_DELIVERY_SECONDS, _DRIFT_SECONDS = 0.5, 5


class Monitor(AlertDesk):
    """Use it with `with` or `async with`, or call `start` and `stop`. Every method is safe to call from any thread."""

    def __init__(
        self,
        settings: Settings | None = None,
        on_event: Callable[[Event], object] | None = None,
        *,
        model: Model | None = None,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self.settings = settings = settings or Settings()
        self._on_event, self._stopping = on_event, threading.Event()
        self._loop: asyncio.AbstractEventLoop | None = None
        if settings.ward.group and not settings.fhir:
            raise SettingsError("ward.group is read from the FHIR server, so it needs [fhir]")
        models = [model or load(settings.ward.model), *map(load, settings.ward.silent_models)]
        self.model, self.models = models[0], {each.name: each for each in models}
        self._sinks: dict[str, Sink] = {"callback": CallbackSink(self._call_back)} if on_event else {}
        self._sinks |= {"webhook": WebhookSink(settings.webhook)} if settings.webhook else {}
        self._sinks |= {"fhir": FhirSink(settings.write_back)} if settings.write_back else {}
        self.database = Database(settings.ward.database)
        super().__init__(self.database, {**configured_routes(settings), **(CALLBACK_ROUTE if on_event else {})}, clock)
        self._rescorer = Rescorer(settings, models, self._routes)
        self._intake = Intake(self.database, settings, self._rescorer, clock)
        self._poller = Poller(self.database, settings, self._intake, clock, self._stopping) if settings.fhir else None
        self._jobs: dict[str, tuple[Callable[[], None], float]] = {"sweep": (self._sweep, settings.ward.sweep_seconds)}
        watcher = DriftWatcher(self.database, self.model, self._routes)
        self._jobs["drift"] = (
            lambda: watcher.look(clock().timestamp()),
            min(settings.ward.sweep_seconds, _DRIFT_SECONDS),
        )
        if self._poller and settings.fhir:
            self._jobs["poll"] = self._poller.poll, settings.fhir.poll_seconds
            self._jobs["reconcile"] = self._poller.reconcile, settings.fhir.reconcile_seconds
        elif settings.ward.patients:
            self._intake.set_roster(set(settings.ward.patients))
        for name, sink in self._sinks.items():
            job = partial(deliver, self.database, name, sink, lambda: clock().timestamp(), self._stopping)
            self._jobs[f"deliver to {name}"] = job, _DELIVERY_SECONDS
        self._running = {name: threading.Lock() for name in self._jobs}
        self._poll_wanted = threading.Event()
        self._faults: dict[str, str] = {}
        self._only_some_charts = False
        self._scheduler: Any = None
        self._created = clock()

    def start(self) -> None:
        if self._scheduler or self._stopping.is_set():
            raise WardwatchError("a monitor starts only once")
        pool = {"default": ThreadPoolExecutor(len(self._jobs) + 1)}
        self._scheduler = BackgroundScheduler(executors=pool, timezone=UTC, logger=_scheduler_log)
        # Missed runs become one, and each run takes up from what the store says was last done.
        policy = {"max_instances": 1, "coalesce": True, "misfire_grace_time": None}
        for name, (_, seconds) in self._jobs.items():
            first = datetime.now(UTC) + timedelta(seconds=min(seconds, 60) * (name == "reconcile"))
            self._scheduler.add_job(self.run, "interval", [name], seconds=seconds, next_run_time=first, **policy)
        if self._poller:
            self._scheduler.add_job(self._poll_if_wanted, "interval", seconds=_DELIVERY_SECONDS, **policy)
        self._scheduler.start()

    def stop(self) -> None:
        """Waits for the step in hand. Events that are not delivered yet stay in the store."""
        self._stopping.set()
        if self._scheduler and self._scheduler.running:
            self._scheduler.shutdown()
        for holder in (*self._sinks.values(), self._poller and self._poller.client):
            if http := getattr(holder, "http", None):
                http.close()
        self.database.close()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.stop)

    def run(self, *jobs: str) -> bool:
        """Runs some jobs now, by default all but reconciliation. False if one failed, and then `health` says why."""
        names = jobs or sorted(
            (name for name in self._jobs if name != "reconcile"), key=lambda name: (name != "poll", name != "sweep")
        )
        for name in names:
            with self._running[name]:
                try:
                    self._jobs[name][0]()
                except Exception as error:
                    # Only wardwatch's own messages are sure to hold no patient data.
                    fault = str(error) if isinstance(error, WardwatchError) else type(error).__name__
                    if fault != self._faults.get(name) and not self._stopping.is_set():
                        log.error("The job '%s' failed, and will be tried again: %s", name, fault)
                    self._faults[name] = fault
                    if name == "poll":
                        self._only_some_charts = isinstance(error, UnreadChartsError)
                else:
                    if self._faults.pop(name, None):
                        log.warning("The job '%s' works again", name)
        return not any(name in self._faults for name in names)

    def receive(self, records: Iterable[Record], *, history: bool = False) -> set[str]:
        """Stores and scores the records, and gives the patients who were rescored. `history` pages nobody."""
        return self._intake.take(records, quiet=history)

    def receive_hl7(self, message: bytes) -> Answer:
        """Stores and scores one HL7 v2 message, and only then gives its acknowledgement."""
        return answer(message, self.settings, self.receive, self.clock())

    def poll_soon(self) -> bool:
        """False if there is no server to poll."""
        if self._poller and self._scheduler:
            self._poll_wanted.set()
        return bool(self._poller)

    def assessments(
        self, patient: str, model: str | None = None, *, superseded: bool = False
    ) -> list[dict[str, Any]] | None:
        """As JSON, oldest first. None for a patient who is not known."""
        return queries.assessments_of(self.database, patient, model or self.model.name, superseded)

    def drift(self) -> Findings:
        """As of the last look, which is every few seconds."""
        return findings(self.database)

    def health(self) -> dict[str, Any]:
        """Holds no patient data."""
        faults, now = dict(self._faults), self.clock().timestamp()
        try:
            marks, (waiting, failing) = (
                queries.read_marks(self.database),
                queries.undelivered(self.database, self._sinks),
            )
            alarms = self.drift().alarms
        except StoreError as error:
            return {"status": "failing", "ready": False, "faults": faults | {"database": str(error)}}
        if "poll" in faults and self._only_some_charts:  # which must not pass for, or hide, a lost feed
            faults["charts"] = faults.pop("poll")
        if silence := self._silence(marks):
            faults["feed"] = silence
        if failing:
            faults["delivery"] = f"{failing} events have failed so far"
        if alarms:
            faults["drift"] = "; ".join(f"{name}: {reason}" for name, reason in alarms.items())
        ages = {
            f"seconds_since_{name.replace(' ', '_')}": round(now - marks[name], 1)
            for name in ("last poll", "last result")
            if name in marks
        }
        loading = self._poller and "loaded" not in marks
        status = "failing" if faults else "loading" if loading else "ok"
        ready = not (loading or "feed" in faults or "poll" in faults)
        return {
            "status": status,
            "ready": ready,
            "faults": faults,
            "lag_seconds": marks.get("lag"),
            "undelivered": waiting,
            **ages,
        }

    def _poll_if_wanted(self) -> None:
        """Any number of notices make one poll, which starts after the last of them."""
        if self._poll_wanted.is_set():
            self._poll_wanted.clear()
            self.run("poll")

    def _call_back(self, event: Event) -> None:
        assert self._on_event
        work = self._on_event(event)
        if inspect.iscoroutine(work):
            asyncio.run_coroutine_threadsafe(work, self._loop).result() if self._loop else asyncio.run(work)

    def _silence(self, marks: dict[str, float]) -> str:
        now, since = self.clock().timestamp(), marks.get("loaded", self._created.timestamp())
        feed, quiet_minutes = self.settings.fhir, self.settings.ward.quiet_minutes
        if feed and now - max(marks.get("last poll", 0), self._created.timestamp()) > max(10 * feed.poll_seconds, 300):
            return "the FHIR server has not been read lately"
        if now - marks.get("last result", since) > 60 * quiet_minutes:
            return f"no new result for over {quiet_minutes:g} minutes"
        return ""

    def _sweep(self) -> None:
        """Marks risks as stale, ends snoozes, rescores after a change of model or settings, and minds the feed."""
        table = schema.patients.c
        with self.database.turn("sweep") as ours:
            if not ours:
                return
            self._mind_the_feed()
            marks = queries.read_marks(self.database)
            outdated = (table.recipe != self._rescorer.recipe) & (table.in_hospital | ~table.scored)
            for patient in queries.patients_where(
                self.database, or_(table.review_at <= self.clock().timestamp(), outdated)
            ):
                if self._stopping.is_set():
                    return
                with self.database.writing() as connection:
                    self._intake.rescore(
                        connection, [patient], self.clock(), bool(self._poller) and "loaded" not in marks
                    )

    def _mind_the_feed(self) -> None:
        marks, now = queries.read_marks(self.database), self.clock().timestamp()
        silence = self._silence(marks)
        if bool(silence) != bool(marks.get("alarm")):
            log.warning("The feed's alarm is %s", f"on: {silence}" if silence else "off")
            kind = "quiet" if silence else "resumed"
            with self.database.writing() as connection:
                queries.write_marks(self.database, connection, {"alarm": now if silence else 0})
                enqueue(
                    connection,
                    self._routes,
                    [Event(f"feed-{kind}-{now:.0f}", f"feed.{kind}", "", {"reason": silence})],
                    now,
                )
