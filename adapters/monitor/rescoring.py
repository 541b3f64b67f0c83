"""Brings one patient's stored assessments and alerts up to date with their stored records, inside a transaction."""

from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, Row, bindparam, func, select, update

from wardwatch.adapters.fhir.risk_assessment import retracted_assessment, risk_assessment
from wardwatch.adapters.glance import glance
from wardwatch.adapters.jsonl import as_json
from wardwatch.adapters.monitor.alert_storage import HeldAlerts, gather_alerts, store_alerts
from wardwatch.adapters.monitor.census import fresh_until, watched
from wardwatch.adapters.monitor.drift import admission_of
from wardwatch.adapters.monitor.events import Event, Routes, enqueue
from wardwatch.adapters.settings import Settings
from wardwatch.adapters.store import codec, schema
from wardwatch.adapters.store.queries import merged_into
from wardwatch.engine.alerts import RULES_VERSION, Alert, Course, review
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.errors import SettingsError
from wardwatch.engine.models.model import Model
from wardwatch.engine.site import Site
from wardwatch.engine.timeline.charts import Chart, Charts
from wardwatch.engine.ward import Ward

_PATIENTS, _ASSESSMENTS = schema.patients.c, schema.assessments.c
_ROW = select(schema.patients).where(_PATIENTS.id == bindparam("patient"))
UPDATE_PATIENT = update(schema.patients).where(_PATIENTS.id == bindparam("patient"))
_INSERT = schema.assessments.insert()
_REVISIONS = (
    select(_ASSESSMENTS.id, func.max(_ASSESSMENTS.revision))
    .where(_ASSESSMENTS.id.in_(bindparam("ids", expanding=True)))
    .group_by(_ASSESSMENTS.id)
)
_BODIES = select(schema.records.c.body).where(schema.records.c.patient == bindparam("patient"))
_CURRENT = select(_ASSESSMENTS.id, _ASSESSMENTS.digest, _ASSESSMENTS.model, _ASSESSMENTS.revision).where(
    _ASSESSMENTS.patient == bindparam("patient"), _ASSESSMENTS.superseded.is_(None)
)


def stored_records(connection: Connection, patient: str) -> list[codec.Kept]:
    return codec.decode(list(connection.scalars(_BODIES, {"patient": patient})))


def _last_assessed(connection: Connection, patient: str, now: datetime) -> datetime | None:
    """Return the time of the patient's latest stored assessment, leaving out any that is dated ahead."""
    query = select(func.max(_ASSESSMENTS.time)).where(
        _ASSESSMENTS.patient == patient, _ASSESSMENTS.superseded.is_(None), _ASSESSMENTS.time <= now.timestamp()
    )
    seconds = connection.scalar(query)
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


class _Watch(NamedTuple):
    """What the ward makes of one patient's chart."""

    chart: Chart
    # One for each model. The first model's drives the alerts.
    trajectories: list[list[PanelAssessment]]
    scored: bool
    in_hospital: bool

    @property
    def trajectory(self) -> list[PanelAssessment]:
        return self.trajectories[0]


class Rescorer:
    """It holds nothing about any patient, so memory stays flat and any replica can take any patient."""

    def __init__(self, settings: Settings, models: Sequence[Model], routes: Routes) -> None:
        if len({model.name for model in models}) < len(models):
            raise SettingsError("two of the ward's models have the same name")
        self._settings = settings
        self._routes = routes
        self._wards = [Ward(model, settings) for model in models]
        self._charts = Charts(settings)
        self.model = models[0]
        decisive = (
            settings.model_dump(include={*Site.model_fields, "alerts"}),
            settings.ward.cohort,
            settings.ward.by_list,
            RULES_VERSION,
        )
        self.recipe = codec.digest(repr((models, decisive)).encode())

    def chart(self, connection: Connection, patient: str) -> Chart:
        return self._family_charts(connection, [patient, *merged_into(connection, patient)]).chart(patient)

    def _family_charts(self, connection: Connection, family: Sequence[str]) -> Charts:
        charts = self._charts.emptied()
        for member in family:
            charts.add(stored_records(connection, member))
        return charts

    def rescore(
        self, connection: Connection, patient: str, now: datetime, quiet: bool, retracted: Collection[str] = ()
    ) -> set[str]:
        """Return the patients whom a merge, or its undoing, makes it necessary to rescore too."""
        row = connection.execute(_ROW, {"patient": patient}).one()
        chart = self.chart(connection, patient)
        watch = self._assess(chart, row)
        # This must come first, since it reads the assessments that were stored before.
        alerts, alert_events = self._review_alerts(connection, row, watch, now, quiet, retracted)
        events = [*self._store_assessments(connection, patient, watch.trajectories, now), *alert_events]
        expiry = fresh_until(watch.trajectory, timedelta(hours=self._settings.windows.lab_hours))
        if expiry and expiry <= now and watch.in_hospital and not (row.stale or quiet):
            events.append(Event(f"stale-{watch.trajectory[-1].id}", "risk.stale", patient, {"since": expiry}))
        self._store_patient(connection, watch, alerts, expiry, now)
        enqueue(connection, self._routes, events, now.timestamp())
        return {each for each in (chart.merged_into, row.merged_into) if each}

    def _assess(self, chart: Chart, row: Row[Any]) -> _Watch:
        """Score a chart with each model, and decide whether the patient is watched."""
        settings = self._settings.ward
        listed = row.listed or (row.scored and settings.by_list)
        cohorts = [watched(chart, ward.assess(chart), settings, listed) for ward in self._wards]
        trajectory, on_the_ward = cohorts[0]
        scored = trajectory is not None and not chart.merged_into
        return _Watch(
            chart=chart,
            trajectories=[[] if chart.merged_into else own or [] for own, _ in cohorts],
            scored=scored,
            in_hospital=scored and on_the_ward and (row.listed or not settings.by_list),
        )

    def _review_alerts(
        self,
        connection: Connection,
        row: Row[Any],
        watch: _Watch,
        now: datetime,
        quiet: bool,
        retracted: Collection[str],
    ) -> tuple[list[Alert], list[Event]]:
        """Store the patient's alerts as they should now stand. Return them, and the news of them."""
        survivor = watch.chart.merged_into or None
        if survivor and row.merged_into in (None, survivor):
            # The survivor is rescored next, and takes the alerts over.
            return [], []
        held = self._held_alerts(connection, row)
        alerts = held.alerts
        if not survivor:
            history_until = held.history_until
            if alerts and row.recipe != self.recipe:
                history_until = _last_assessed(connection, row.id, now)
            alerts = review(
                self._settings.alerts,
                alerts,
                Course(watch.chart, watch.trajectory, timedelta(hours=self._settings.windows.panel_hours)),
                now,
                in_hospital=watch.in_hospital,
                quiet=quiet,
                retracted=retracted,
                history_until=history_until,
                next_number=held.next_number,
            )
        return alerts, store_alerts(connection, held.stored, alerts)

    def _held_alerts(self, connection: Connection, row: Row[Any]) -> HeldAlerts:
        members = merged_into(connection, row.id)
        family = [row.id]
        if members:
            # The store learns that a merge was undone only when that record is rescored, which may be after this one.
            charts = self._family_charts(connection, [row.id, *members])
            survivors = {member: charts.chart(member).merged_into for member in members}
            for patient in family:
                family += [member for member in members if survivors[member] == patient and member not in family]
        departed = set(members).difference(family)
        return gather_alerts(connection, family, departed, former_survivor=row.merged_into)

    def _store_patient(
        self, connection: Connection, watch: _Watch, alerts: list[Alert], expiry: datetime | None, now: datetime
    ) -> None:
        """Store what the board shows of the patient, and when the sweep must look at them again."""
        chart = watch.chart
        wakings = [expiry, *(alert.snoozed_until for alert in alerts if alert.state == "open")]
        if any(alert.state == "open" for alert in alerts):
            # A panel that is dated ahead counts towards recovery once its time has come.
            wakings += (each.time for each in watch.trajectory)
        summary = glance(chart, watch.trajectory, expiry) if watch.in_hospital else None
        state = {
            "patient": chart.patient,
            "scored": watch.scored,
            "in_hospital": watch.in_hospital,
            "admitted": bool(chart.stays.ongoing()),
            "merged_into": chart.merged_into or None,
            "stale": bool(expiry and expiry <= now),
            "review_at": min((each.timestamp() for each in wakings if each and each > now), default=None),
            "recipe": self.recipe,
            "glance": None if summary is None else msgspec.json.encode(summary).decode(),
            **admission_of(chart, watch.trajectory),
        }
        connection.execute(UPDATE_PATIENT, state)

    def _store_assessments(
        self, connection: Connection, patient: str, trajectories: list[list[PanelAssessment]], now: datetime
    ) -> Iterator[Event]:
        current = {row.id: row for row in connection.execute(_CURRENT, {"patient": patient})}
        bodies = {
            each.id: (each, msgspec.json.encode(as_json(each))) for trajectory in trajectories for each in trajectory
        }
        changed = [
            name
            for name, (_, body) in bodies.items()
            if name not in current or current[name].digest != codec.digest(body)
        ]
        gone = [name for name in current if name not in bodies]
        if outdated := [name for name in (*changed, *gone) if name in current]:
            own = _ASSESSMENTS.id.in_(outdated), _ASSESSMENTS.superseded.is_(None)
            connection.execute(update(schema.assessments).where(*own).values(superseded=now.timestamp()))
        for name in gone:
            if current[name].model == self.model.name:
                event = f"{name}-{current[name].revision}-withdrawn"
                yield Event(event, "assessment.withdrawn", patient, {"id": name})
                yield Event(event, "resource.changed", patient, retracted_assessment(name, patient))
        if not changed:
            return
        revisions, rows = {name: number for name, number in connection.execute(_REVISIONS, {"ids": changed})}, []  # noqa: C416
        for name in changed:
            (assessment, body), revision = bodies[name], revisions.get(name, 0) + 1
            row: dict[str, Any] = {
                "id": name,
                "revision": revision,
                "patient": patient,
                "model": assessment.model,
                "body": body.decode(),
            }
            rows.append(
                row
                | {"time": (assessment.time or now).timestamp(), "digest": codec.digest(body), "made": now.timestamp()}
            )
            if assessment.model == self.model.name and self._routes:
                yield Event(f"{name}-{revision}", "assessment.changed", patient, msgspec.json.decode(body))
                if "fhir" in self._routes:
                    yield Event(f"{name}-{revision}", "resource.changed", patient, risk_assessment(assessment))
        connection.execute(_INSERT, rows)
