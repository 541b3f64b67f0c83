"""Compares the ward's latest results and admissions with its own first ones."""

import logging
from collections.abc import Sequence
from itertools import islice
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
from wardwatch.engine.terminology.catalog import Catalog
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.infection import LEAD_IN

log = logging.getLogger(__name__)

_BASELINE_ADMISSIONS = 200
_RECENT_ADMISSIONS = 100
_RECENT_OUTCOMES = 400
# Fewer admissions or outcomes than this show nothing.
_FEWEST = 50
_ARRIVALS_AT_ONCE = 500
# In standard errors. It is high because the comparison is made again with each admission, for every input.
_SURPRISE = 3.5
_PATIENTS = schema.patients.c
_STATES = schema.model_states.c
_ARRIVALS = schema.arrivals.c
_DRIFT = schema.drift.c


class Admission(Struct, array_like=True):
    """A patient's first score, and their outcome."""

    model: str
    probability: float | None
    # None if it could not be scored.
    is_high: bool | None
    lacking: list[str]
    died: bool | None


class Findings(Struct):
    """What the comparison has found. It holds no patient data."""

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


def first_assessments(trajectory: Sequence[PanelAssessment]) -> list[PanelAssessment]:
    """Return a patient's first assessment, and then their first risk if that came soon after."""
    trajectory = [each for each in trajectory if not (each.is_bedside_only or each.is_outside_population)]
    if not trajectory or (start := trajectory[0].time) is None:
        return []
    risks = (each for each in trajectory if each.band and each.time and each.time - start <= LEAD_IN)
    return [trajectory[0], *islice(risks, 1)]


def admission_of(chart: Chart, trajectory: Sequence[PanelAssessment]) -> dict[str, Any]:
    """Return the columns of `model_states` that describe a patient's first score and their outcome."""
    firsts = first_assessments(trajectory)
    if not firsts or (start := firsts[0].time) is None:
        return {"admission": None, "admission_time": None}
    first = firsts[-1]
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
    """Return what was found at the last look."""
    with database.reading() as connection:
        return msgspec.json.decode(_read(connection, "findings"), type=Findings)


def start_afresh(database: Database, now: float, only: str | None = None) -> None:
    """Make what comes from now on the baseline, for one input or for everything."""
    with database.writing() as connection:
        database.lock(connection, ["drift"])
        baseline = msgspec.json.decode(_read(connection, "baseline"), type=_Baseline)
        baseline.watches.pop(only or "", None)
        _write(database, connection, "baseline", baseline if only else _Baseline(since=now))


class DriftWatcher:
    """Keeps the baseline and the findings up to date, and announces each alarm."""

    def __init__(self, database: Database, model: Model, analytes: Catalog, routes: Routes) -> None:
        self._database = database
        self._model = model
        self._analytes = analytes
        self._routes = routes

    def look(self, now: float) -> None:
        """Take all the labs that have come since the last look."""
        while self._step(now):
            pass

    def _step(self, now: float) -> bool:
        """Take some labs, and say whether there may be more."""
        database = self._database
        with database.writing() as connection:
            database.lock(connection, ["drift"])
            stored = _read(connection, "baseline")
            baseline = msgspec.json.decode(stored, type=_Baseline)
            before = msgspec.json.decode(_read(connection, "findings"), type=Findings)
            has_more = self._take_arrivals(connection, baseline.watches) == _ARRIVALS_AT_ONCE
            found = self._compare(connection, baseline)
            if msgspec.json.encode(baseline).decode() != stored:
                _write(database, connection, "baseline", baseline)
            if found != before:
                _write(database, connection, "findings", found)
            for name in sorted(found.alarms.keys() ^ before.alarms.keys()):
                kind = "alarm" if name in found.alarms else "cleared"
                reason = found.alarms.get(name, "")
                log.warning("The drift alarm for %s is %s", name, f"on: {reason}" if reason else "off")
                event = Event(f"drift-{name}-{kind}-{now:.0f}", f"drift.{kind}", "", {"input": name, "reason": reason})
                enqueue(connection, self._routes, [event], now)
        return has_more

    def _take_arrivals(self, connection: Connection, watches: dict[str, UnitWatch]) -> int:
        """Only watched patients count, so that a morning's outpatients do not look like a new unit."""
        query = select(schema.arrivals, _PATIENTS.scored).outerjoin(schema.patients, _PATIENTS.id == _ARRIVALS.patient)
        rows = connection.execute(query.order_by(_ARRIVALS.position).limit(_ARRIVALS_AT_ONCE)).all()
        for row in rows:
            for name, value, collected in msgspec.json.decode(row.body) if row.scored else ():
                # The settings may no longer declare an input that came before a restart.
                if analyte := self._analytes.get(name):
                    watch = watches.setdefault(name, UnitWatch(name))
                    watch.add(patient_mark(row.patient), value, collected, analyte)
        if rows:
            connection.execute(delete(schema.arrivals).where(_ARRIVALS.position.in_([row.position for row in rows])))
        return len(rows)

    def _compare(self, connection: Connection, baseline: _Baseline) -> Findings:
        used = [watch for name, watch in sorted(baseline.watches.items()) if name in self._model.feeding]
        found = Findings(
            alarms={each.input: each.alarm for each in used if each.alarm},
            median_ratios={each.input: each.ratio for each in used if each.ratio is not None},
        )
        self._gather_baseline(connection, baseline)
        latest = self._admissions(connection, baseline.since, _STATES.admission_time.desc(), _RECENT_OUTCOMES)
        recent = [each for time, each in latest[:_RECENT_ADMISSIONS] if baseline.until and time > baseline.until]
        if len(recent) >= _FEWEST:
            found.shares = {name: (baseline.shares[name], share) for name, share in self._shares(recent).items()}
            for name, (then, now) in found.shares.items():
                if _has_moved(then, now, len(recent)):
                    what = f"lack {self._analytes[name].label}" if name in self._analytes else f"are {name}"
                    found.notices.append(f"{now:.0%} of recent admissions {what}, against {then:.0%} before")
        _compare_deaths(found, [each for _, each in latest])
        return found

    def _gather_baseline(self, connection: Connection, baseline: _Baseline) -> None:
        if baseline.model != repr(self._model):
            baseline.model = repr(self._model)
            baseline.until = None
            baseline.shares = {}
        if baseline.until is None:
            first = self._admissions(connection, baseline.since, _STATES.admission_time, _BASELINE_ADMISSIONS)
            if len(first) == _BASELINE_ADMISSIONS:
                baseline.until = first[-1][0]
                baseline.shares = self._shares([each for _, each in first])

    def _admissions(self, connection: Connection, since: float, order: Any, most: int) -> list[tuple[float, Admission]]:
        own = _STATES.admission.startswith(msgspec.json.encode([repr(self._model)]).decode()[:-1], autoescape=True)
        query = select(_STATES.admission_time, _STATES.admission).where(_STATES.admission_time > since, own)
        rows = connection.execute(query.order_by(order).limit(most))
        return [(time, msgspec.json.decode(body, type=Admission)) for time, body in rows]

    def _shares(self, admissions: list[Admission]) -> dict[str, float]:
        shares = {"high risk": fmean(bool(each.is_high) for each in admissions)}
        shares["unscored"] = fmean(each.is_high is None for each in admissions)
        return shares | {name: fmean(name in each.lacking for each in admissions) for name in self._model.inputs}


def _has_moved(then: float, now: float, count: int) -> bool:
    """Say whether a share among `count` recent admissions differs from the baseline's, by much and beyond chance."""
    both = (then * _BASELINE_ADMISSIONS + now * count) / (_BASELINE_ADMISSIONS + count)
    error = sqrt(both * (1 - both) * (1 / _BASELINE_ADMISSIONS + 1 / count))
    return abs(now - then) > max(_SURPRISE * error, 0.1)


def _compare_deaths(found: Findings, admissions: list[Admission]) -> None:
    ended = [each for each in admissions if each.died is not None and each.probability is not None]
    risks = [each.probability or 0.0 for each in ended]
    observed = sum(bool(each.died) for each in ended)
    expected = sum(risks)
    found.observed_deaths = observed
    found.expected_deaths = expected
    error = sqrt(sum(risk * (1 - risk) for risk in risks))
    if len(ended) >= _FEWEST and abs(observed - expected) > max(_SURPRISE * error, 0.2 * expected):
        found.notices.append(
            f"{observed} of the last {len(ended)} whose stay has ended died, where {expected:.0f} deaths "
            f"were expected: the risks run too {'low' if observed > expected else 'high'}"
        )
