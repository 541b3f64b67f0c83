"""What clinicians decide about a patient. It needs no model, so a command can do it beside a running ward."""

from collections.abc import Callable
from datetime import datetime

import msgspec
from sqlalchemy import Connection, select, update

from wardwatch.adapters.monitor.alert_storage import store_alerts
from wardwatch.adapters.monitor.page_stops import PageStop, present_stay, with_sent_pages_held
from wardwatch.adapters.monitor.stored_charts import RecordReader
from wardwatch.adapters.presentation.wording import printable
from wardwatch.adapters.store import audit, schema
from wardwatch.adapters.store.database import Database
from wardwatch.adapters.store.queries import alerts_where, merged_into, new_revision
from wardwatch.engine.bedside.news2 import HYPERCAPNIC
from wardwatch.engine.errors import InputError
from wardwatch.engine.records import Result
from wardwatch.engine.site import Site
from wardwatch.engine.timeline.filing import Charts

_PATIENTS = schema.patients.c
_ALERTS = schema.alerts.c


class UnwatchedPatientError(InputError):
    """Nobody with this id is watched now."""


class PatientActions:
    """Records decisions in a store, each with its entry in the audit record."""

    def __init__(self, database: Database, site: Site, clock: Callable[[], datetime]) -> None:
        self._database = database
        self._site = site
        self._clock = clock

    def stop_pages(self, patient: str, by: str, reason: str, *, via: str = "") -> None:
        """Hold every page for a patient until their stay ends, also those that wait to be delivered."""
        if not (by.strip() and reason.strip()):
            raise InputError("stopping pages needs a name and a reason")
        now = self._clock()
        since, stay = self._present_stay(patient, now)
        stop = PageStop(by=printable(by), reason=printable(reason), time=now, stay=stay, stay_since=since)
        with self._database.writing() as connection:
            _store_stop(connection, [patient], stop, now)
            alerts = alerts_where(connection, _ALERTS.patient == patient, _ALERTS.state == "open")
            store_alerts(connection, alerts, with_sent_pages_held(alerts, stop))
            audit.write(connection, now.timestamp(), audit.who(by, via), f"stopped pages: {stop.reason}", patient)

    def resume_pages(self, patient: str, by: str, *, via: str = "") -> None:
        """Undo a stop. An open alert that nobody has acknowledged pages when the patient is next rescored."""
        if not by.strip():
            raise InputError("resuming pages needs a name")
        now = self._clock()
        with self._database.writing() as connection:
            _require_watched(connection, patient)
            _store_stop(connection, [patient, *merged_into(connection, patient)], None, now)
            audit.write(connection, now.timestamp(), audit.who(by, via), "resumed pages", patient)

    def spo2_scale_result(self, patient: str, scale: int, by: str, *, via: str = "") -> Result:
        """Record who chooses an SpO2 scale, and return the result that states the choice."""
        if scale not in (1, 2):
            raise InputError("the SpO2 scale is 1 or 2")
        if not by.strip():
            raise InputError("choosing an SpO2 scale needs a name")
        now = self._clock()
        _, stay = self._present_stay(patient, now)
        with self._database.writing() as connection:
            audit.write(connection, now.timestamp(), audit.who(by, via), f"chose SpO2 scale {scale}", patient)
        return Result(patient, now, HYPERCAPNIC, "yes" if scale == 2 else "no", encounter=stay)

    def _present_stay(self, patient: str, now: datetime) -> tuple[datetime, str]:
        charts = Charts(self._site)
        with self._database.reading_slowly() as connection:
            _require_watched(connection, patient)
            RecordReader(connection).add_linked(charts, [patient])
        return present_stay(charts.chart(patient), now)


def _require_watched(connection: Connection, patient: str) -> None:
    if "\0" in patient or not connection.scalar(select(_PATIENTS.in_hospital).where(_PATIENTS.id == patient)):
        raise UnwatchedPatientError("no patient with this id is watched now")


def _store_stop(connection: Connection, patients: list[str], stop: PageStop | None, now: datetime) -> None:
    """This locks the patients, and has the next sweep rescore them."""
    body = msgspec.json.encode(stop).decode() if stop else None
    for patient in sorted(patients):
        own = update(schema.patients).where(_PATIENTS.id == patient)
        connection.execute(own.values(page_stop=body, review_at=now.timestamp(), revision=new_revision()))
