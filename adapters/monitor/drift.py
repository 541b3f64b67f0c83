"""Compares the ward's latest results and admissions with its own first ones."""

import logging
from collections.abc import Sequence
from math import sqrt
from statistics import fmean
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, delete, select

from wardwatch.adapters.monitor.events import Event, Routes, enqueue
from wardwatch.adapters.store import schema
from wardwatch.adapters.store.database import Database
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.drift import UnitWatch, patient_mark
from wardwatch.engine.models.model import Model
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.infection import LEAD_IN

log = logging.getLogger(__name__)

_BASELINE_ADMISSIONS, _RECENT_ADMISSIONS, _RECENT_OUTCOMES, _FEWEST = 200, 100, 400, 50
_ARRIVALS_AT_ONCE = 500
# In standard errors. It is high because the comparison is made again with each admission, for every input.
_SURPRISE = 3.5
_PATIENTS, _ARRIVALS, _DRIFT = schema.patients.c, schema.arrivals.c, schema.drift.c


class Admission(Struct, array_like=True):
    model: str
    probability: float | None
    # None if it could not be scored.
    is_high: bool | None
    lacking: list[str]
    died: bool | None


class Findings(Struct):
    """Holds no patient data."""

    # By input. These may mean that scores are wrong.
    alarms: dict[str, str] = {}
    notices: list[str] = []
    median_ratios: dict[str, float] = {}
    # Each is the baseline's and the recent one.
    shares: dict[str, tuple[float, float]] = {}
    observed_deaths: int = 0
    expected_deaths: float = 0.0


class _Baseline(Struct):
    watches: dict[str, UnitWatch] = {}
    model: str = ""
    # Admissions after `since` are gathered until there are enough, and `until` is then the last one's time.
    since: float = 0.0
    until: float | None = None
    shares: dict[str, float] = {}


def admission_of(chart: Chart, trajectory: Sequence[PanelAssessment]) -> dict[str, Any]:
    """A patient's columns, from their first score."""
    start = trajectory[0].time if trajectory else None
    if start is None:
        return {"admission": None, "admission_time": None}
    first = next(
        (each for each in trajectory if each.band and each.time and each.time - start <= LEAD_IN), trajectory[0]
    )
    died = chart.stays.died(first.encounter or "")
    lacking = [name for name in first.scored_by.inputs if name not in first.inputs]
    is_high = first.band in ("high", "very_high") if first.band else None
    admission = Admission(repr(first.scored_by), first.probability, is_high, lacking, died)
    return {"admission": msgspec.json.encode(admission).decode(), "admission_time": start.timestamp()}


def _read(connection: Connection, name: str) -> str:
    return str(connection.scalar(select(_DRIFT.body).where(_DRIFT.name == name)) or "{}")


def _write(database: Database, connection: Connection, name: str, state: Struct) -> None:
    connection.execute(
        database.upsert(schema.drift, "body"), {"name": name, "body": msgspec.json.encode(state).decode()}
    )


def findings(database: Database) -> Findings:
    with database.reading() as connection:
        return msgspec.json.decode(_read(connection, "findings"), type=Findings)


def start_afresh(database: Database, now: float, only: str | None = None) -> None:
    """What comes from now on is the baseline, for one input or for everything."""
    with database.writing() as connection:
        database.lock(connection, ["drift"])
        baseline = msgspec.json.decode(_read(connection, "baseline"), type=_Baseline)
        baseline.watches.pop(only or "", None)
        _write(database, connection, "baseline", baseline if only else _Baseline(since=now))


class DriftWatcher:
    def __init__(self, database: Database, model: Model, routes: Routes) -> None:
        self._database, self._model, self._routes = database, model, routes

    def look(self, now: float) -> None:
        while self._step(now):
            pass

    def _step(self, now: float) -> bool:
        """True if there may be more to take."""
        database = self._database
        with database.writing() as connection:
            database.lock(connection, ["drift"])
            stored, before = (
                _read(connection, "baseline"),
                msgspec.json.decode(_read(connection, "findings"), type=Findings),
            )
            baseline = msgspec.json.decode(stored, type=_Baseline)
            more = self._take_arrivals(connection, baseline.watches) == _ARRIVALS_AT_ONCE
            found = self._compare(connection, baseline)
            if msgspec.json.encode(baseline).decode() != stored:
                _write(database, connection, "baseline", baseline)
            if found != before:
                _write(database, connection, "findings", found)
            for name in sorted(found.alarms.keys() ^ before.alarms.keys()):
                kind, reason = "alarm" if name in found.alarms else "cleared", found.alarms.get(name, "")
                log.warning("The drift alarm for %s is %s", name, f"on: {reason}" if reason else "off")
                event = Event(f"drift-{name}-{kind}-{now:.0f}", f"drift.{kind}", "", {"input": name, "reason": reason})
                enqueue(connection, self._routes, [event], now)
        return more

    def _take_arrivals(self, connection: Connection, watches: dict[str, UnitWatch]) -> int:
        """Only watched patients count, so that a morning's outpatients do not look like a new unit."""
        query = select(schema.arrivals, _PATIENTS.scored).outerjoin(schema.patients, _PATIENTS.id == _ARRIVALS.patient)
        rows = connection.execute(query.order_by(_ARRIVALS.position).limit(_ARRIVALS_AT_ONCE)).all()
        for row in rows:
            for name, value, collected in msgspec.json.decode(row.body) if row.scored else ():
                watches.setdefault(name, UnitWatch(name)).add(patient_mark(row.patient), value, collected)
        if rows:
            connection.execute(delete(schema.arrivals).where(_ARRIVALS.position.in_([row.position for row in rows])))
        return len(rows)

    def _compare(self, connection: Connection, baseline: _Baseline) -> Findings:
        used = [watch for name, watch in sorted(baseline.watches.items()) if name in self._model.feeding]
        found = Findings({each.input: each.alarm for each in used if each.alarm})
        found.median_ratios = {each.input: each.ratio for each in used if each.ratio is not None}
        if baseline.model != repr(self._model):
            baseline.model, baseline.until, baseline.shares = repr(self._model), None, {}
        if baseline.until is None:
            first = self._admissions(connection, baseline.since, _PATIENTS.admission_time, _BASELINE_ADMISSIONS)
            if len(first) == _BASELINE_ADMISSIONS:
                baseline.until, baseline.shares = first[-1][0], self._shares([each for _, each in first])
        latest = self._admissions(connection, baseline.since, _PATIENTS.admission_time.desc(), _RECENT_OUTCOMES)
        recent = [each for time, each in latest[:_RECENT_ADMISSIONS] if baseline.until and time > baseline.until]
        if len(recent) >= _FEWEST:
            found.shares = {name: (baseline.shares[name], share) for name, share in self._shares(recent).items()}
            found.notices += filter(None, (_moved(name, *both, len(recent)) for name, both in found.shares.items()))
        ended = [
            (each.died, each.probability)
            for _, each in latest
            if each.died is not None and each.probability is not None
        ]
        observed, expected = sum(died for died, _ in ended), sum(risk for _, risk in ended)
        found.observed_deaths, found.expected_deaths = observed, expected
        error = sqrt(sum(risk * (1 - risk) for _, risk in ended))
        if len(ended) >= _FEWEST and abs(observed - expected) > max(_SURPRISE * error, 0.2 * expected):
            said = (
                f"{observed} of the last {len(ended)} whose stay has ended died, where {expected:.0f} "
                "deaths were expected"
            )
            found.notices.append(f"{said}: the risks run too {'low' if observed > expected else 'high'}")
        return found

    def _admissions(self, connection: Connection, since: float, order: Any, most: int) -> list[tuple[float, Admission]]:
        own = _PATIENTS.admission.startswith(msgspec.json.encode([repr(self._model)]).decode()[:-1], autoescape=True)
        query = select(_PATIENTS.admission_time, _PATIENTS.admission).where(_PATIENTS.admission_time > since, own)
        rows = connection.execute(query.order_by(order).limit(most))
        return [(time, msgspec.json.decode(body, type=Admission)) for time, body in rows]

    def _shares(self, admissions: list[Admission]) -> dict[str, float]:
        shares = {"high risk": fmean(bool(each.is_high) for each in admissions)}
        shares["unscored"] = fmean(each.is_high is None for each in admissions)
        return shares | {name: fmean(name in each.lacking for each in admissions) for name in self._model.inputs}


def _moved(name: str, then: float, now: float, count: int) -> str:
    both = (then * _BASELINE_ADMISSIONS + now * count) / (_BASELINE_ADMISSIONS + count)
    error = sqrt(both * (1 - both) * (1 / _BASELINE_ADMISSIONS + 1 / count))
    what = f"lack {ANALYTES[name].label}" if name in ANALYTES else f"are {name}"
    return (
        f"{now:.0%} of recent admissions {what}, against {then:.0%} before"
        if abs(now - then) > max(_SURPRISE * error, 0.1)
        else ""
    )
