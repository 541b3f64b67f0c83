"""Puts the live ward together, and runs its jobs."""

import asyncio
import inspect
import logging
import threading
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from math import inf
from typing import Any, NamedTuple, Self

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from wardwatch.adapters.hl7v2.ack import Answer
from wardwatch.adapters.monitor.alert_actions import AlertActions
from wardwatch.adapters.monitor.delivery import ALERT_EVENTS, OTHER_EVENTS, DeliveryQueue
from wardwatch.adapters.monitor.drift import DriftWatcher, Findings, findings
from wardwatch.adapters.monitor.events import Event, Sink
from wardwatch.adapters.monitor.feeds import FeedWatcher
from wardwatch.adapters.monitor.health import Health
from wardwatch.adapters.monitor.intake import Intake
from wardwatch.adapters.monitor.messages import answer
from wardwatch.adapters.monitor.patient_actions import PatientActions
from wardwatch.adapters.monitor.polling import Poller, UnreadChartsError
from wardwatch.adapters.monitor.rescoring import Rescorer
from wardwatch.adapters.monitor.retention import Retention
from wardwatch.adapters.monitor.scoring import Scorer
from wardwatch.adapters.monitor.sinks import (
    CALLBACK_ROUTE,
    CallbackSink,
    FhirSink,
    WebhookSink,
    announcers_for,
    configured_routes,
)
from wardwatch.adapters.monitor.sweep import Sweeper
from wardwatch.adapters.settings import Settings
from wardwatch.adapters.store import queries
from wardwatch.adapters.store.database import Database
from wardwatch.adapters.store.erasure import finish_erasing
from wardwatch.engine.errors import SettingsError, WardwatchError
from wardwatch.engine.models.folder import load
from wardwatch.engine.models.model import Model
from wardwatch.engine.records import Record

log = logging.getLogger(__name__)
# Its only warning here is that a run was skipped because the last has not ended, which is as it should be.
_scheduler_log = logging.getLogger(f"{__name__}.scheduler")
_scheduler_log.setLevel(logging.ERROR)

_DELIVERY_SECONDS = 0.5
_OFTEN_SECONDS = 5
_UNHEARD_REFUSAL_SECONDS = 3600


class _Job(NamedTuple):
    work: Callable[[], None]
    seconds: float


class Monitor(AlertActions):
    """A live ward: it stores records, scores patients, raises alerts and delivers events.

    Use it with `with` or `async with`, or call `start` and `stop`. Every method is safe to call from any thread.

    Args:
        settings: As in wardwatch.toml. By default, those of an empty file.
        on_event: Called with each event, at least once. It may be a coroutine function.
        model: A model to use in place of `ward.model`.
        clock: Gives the time now, with a zone.

    Raises:
        SettingsError: If the settings contradict each other or the models.
        StoreError: If the database cannot be opened.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        on_event: Callable[[Event], object] | None = None,
        *,
        model: Model | None = None,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        settings = settings or Settings()
        self._on_event = on_event
        self._stopping = threading.Event()
        self._loop: asyncio.AbstractEventLoop | None = None
        if settings.ward.group and not settings.fhir:
            raise SettingsError("ward.group is read from the FHIR server, so it needs [fhir]")
        models = [model or load(settings.ward.model), *map(load, settings.ward.silent_models)]
        if model:
            settings = settings.model_copy(update={"ward": settings.ward.model_copy(update={"model": model.name})})
        for each in models:
            settings = settings.with_inputs(each.analytes.declarations)
        self.settings = settings
        self.model = models[0]
        self.models = {each.name: each for each in models}
        self._sinks: dict[str, Sink] = {"callback": CallbackSink(self._call_back)} if on_event else {}
        self._sinks |= {"webhook": WebhookSink(settings.webhook)} if settings.webhook else {}
        self._sinks |= (
            {"fhir": FhirSink(settings.write_back, self.model.manifest.outcome)} if settings.write_back else {}
        )
        self.database = Database(settings.ward.database)
        super().__init__(self.database, {**configured_routes(settings), **(CALLBACK_ROUTE if on_event else {})}, clock)
        self._scorer = Scorer(settings, models)
        rescorer = Rescorer(self.database, self._scorer, self._routes, announcers_for(self._routes))
        self._intake = Intake(self.database, self._scorer, rescorer, clock)
        self._patient_actions = PatientActions(self.database, settings, clock)
        self._poller = Poller(self.database, settings, self._intake, clock, self._stopping) if settings.fhir else None
        if not self._poller and settings.ward.patients:
            self._intake.set_roster(set(settings.ward.patients))
        self._feeds = FeedWatcher(self.database, settings, self._routes, started=self._now())
        self._health = Health(
            self.database, self._feeds, sinks=list(self._sinks), model=self.model, polls=bool(self._poller)
        )
        self._jobs = self._make_jobs()
        self._running = {name: threading.Lock() for name in self._jobs}
        self._poll_wanted = threading.Event()
        self._faults: dict[str, str] = {}
        self._only_some_charts = False
        self._unheard_refusals = 0
        self._last_unheard_refusal = -inf
        self._scheduler: Any = None

    def _now(self) -> float:
        return self.clock().timestamp()

    def _make_jobs(self) -> dict[str, _Job]:
        """Return the jobs, in the order in which `run` does them."""
        settings = self.settings
        jobs = {}
        if self._poller and settings.fhir:
            jobs["poll"] = _Job(self._poller.poll, settings.fhir.poll_seconds)
            jobs["reconcile"] = _Job(self._poller.reconcile, settings.fhir.reconcile_seconds)
        sweeper = Sweeper(
            self.database,
            settings,
            intake=self._intake,
            scorer=self._scorer,
            feeds=self._feeds,
            clock=self.clock,
            stopping=self._stopping,
        )
        jobs["sweep"] = _Job(sweeper.sweep, settings.ward.sweep_seconds)
        retention = Retention(self.database, self._scorer, self.clock, self._stopping)
        jobs["retention"] = _Job(retention.apply, settings.ward.sweep_seconds)
        watcher = DriftWatcher(self.database, self.model, settings.analytes, self._routes)
        often = min(settings.ward.sweep_seconds, _OFTEN_SECONDS)
        jobs["drift"] = _Job(lambda: watcher.look(self._now()), often)
        jobs["store"] = _Job(self._check_store, often)
        for title, priorities in (("deliver alerts to", ALERT_EVENTS), ("deliver to", OTHER_EVENTS)):
            for name, sink in self._sinks.items():
                queue = DeliveryQueue(self.database, name, sink, priorities, now=self._now, stopping=self._stopping)
                jobs[f"{title} {name}"] = _Job(queue.deliver, _DELIVERY_SECONDS)
        return jobs

    def start(self) -> None:
        """Run the jobs in the background. Raises `WardwatchError` if it has been started before."""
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
        """Stop, once the step in hand is done. Events that are not delivered yet stay in the store."""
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
        """Run some jobs now, by default all but reconciliation. Return False if one failed; `health` says why."""
        names = jobs or [name for name in self._jobs if name != "reconcile"]
        for name in names:
            with self._running[name]:
                try:
                    self._jobs[name].work()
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
        """Store and score some records, and return the patients who were rescored.

        With `history`, nobody is paged. Raises `StoreError` if the database cannot be used, and `InputError` if a
        patient's id is already known from another issuer.
        """
        return self._intake.take(records, is_history=history)

    def receive_hl7(self, message: bytes) -> Answer:
        """Store and score one HL7 v2 message, and only then return its acknowledgement."""
        given = answer(message, self.settings, self.receive, self.clock())
        # The listener tries a message again if only the store failed.
        if given.is_silent_refusal and not given.store_failed:
            self._unheard_refusals += 1
            self._last_unheard_refusal = self._now()
        return given

    def set_spo2_scale(self, patient: str, scale: int, by: str, *, via: str = "") -> None:
        """Choose NEWS2's first or second SpO2 scale for the rest of a patient's stay, and rescore them.

        `via` names the credential that was used, for the audit record. Raises `InputError` for any other scale,
        without a name, or if the patient is not watched now.
        """
        self.receive([self._patient_actions.spo2_scale_result(patient, scale, by, via=via)])

    def stop_pages(self, patient: str, by: str, reason: str, *, via: str = "") -> None:
        """Page nobody for the rest of a patient's stay. Their alerts are still raised, and `held` says why.

        Raises `InputError` without a name and a reason, or if the patient is not watched now.
        """
        self._patient_actions.stop_pages(patient, by, reason, via=via)
        self._intake.rescore(patient)

    def resume_pages(self, patient: str, by: str, *, via: str = "") -> None:
        """Undo `stop_pages`. An open alert that nobody has acknowledged then pages.

        Raises `InputError` without a name, or if the patient is not watched now.
        """
        self._patient_actions.resume_pages(patient, by, via=via)
        self._intake.rescore(patient)

    def poll_soon(self) -> bool:
        """Ask for a poll without waiting for it. Return False if there is no server to poll."""
        if self._poller and self._scheduler:
            self._poll_wanted.set()
        return bool(self._poller)

    def assessments(
        self, patient: str, model: str | None = None, *, superseded: bool = False
    ) -> list[dict[str, Any]] | None:
        """Return a patient's assessments as JSON, oldest first, or None for a patient who is not known.

        `model` may name a silent model. With `superseded`, earlier revisions are included.
        """
        return queries.assessments_of(self.database, patient, model or self.model.name, superseded)

    def drift(self) -> Findings:
        """Return what the watch on drift found at its last look, which is every few seconds."""
        return findings(self.database)

    def health(self) -> dict[str, Any]:
        """Return the body of `GET /health`. It holds no patient data."""
        faults = dict(self._faults)
        # Charts that cannot be read must not pass for, or hide, a lost feed.
        if "poll" in faults and self._only_some_charts:
            faults["charts"] = faults.pop("poll")
        if self._intake.fault:
            faults["intake"] = self._intake.fault
        if self._now() - self._last_unheard_refusal < _UNHEARD_REFUSAL_SECONDS:
            faults["messages"] = "an HL7 v2 message was refused within the hour, and its sender asked not to be told"
        return self._health.report(faults, self._now()) | {"unheard_refusals": self._unheard_refusals}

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

    def _check_store(self) -> None:
        self.database.probe()
        finish_erasing(self.database)
