"""Brings one patient's stored assessments and alerts up to date with their stored records, inside a transaction."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

import msgspec
from sqlalchemy import Connection, bindparam, func, select, update

from wardwatch.adapters.fhir.risk_assessment import retracted_assessment, risk_assessment
from wardwatch.adapters.glance import glance
from wardwatch.adapters.jsonl import as_json
from wardwatch.adapters.monitor.census import fresh_until, watched
from wardwatch.adapters.monitor.desk import store_alerts
from wardwatch.adapters.monitor.drift import admission_of
from wardwatch.adapters.monitor.events import Event, Routes, enqueue
from wardwatch.adapters.settings import Settings
from wardwatch.adapters.store import codec, schema
from wardwatch.adapters.store.queries import decode_alert, merged_into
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
_ALERTS = (
    select(schema.alerts.c.body).where(schema.alerts.c.patient == bindparam("patient")).order_by(schema.alerts.c.number)
)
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


class Rescorer:
    """It holds nothing about any patient, so memory stays flat and any replica can take any patient."""

    def __init__(self, settings: Settings, models: Sequence[Model], routes: Routes) -> None:
        if len({model.name for model in models}) < len(models):
            raise SettingsError("two of the ward's models have the same name")
        self._settings, self._routes = settings, routes
        self._wards = [Ward(model, settings) for model in models]
        self._charts = Charts(settings)
        self.model = models[0]
        decisive = (
            settings.model_dump(include={*Site.model_fields, "alerts"}),
            settings.ward.cohort,
            settings.ward.by_list,
        )
        self.recipe = codec.digest(repr((models, decisive)).encode())

    def chart(self, connection: Connection, patient: str) -> Chart:
        charts = self._charts.emptied()
        for member in (patient, *merged_into(connection, patient)):
            charts.add(stored_records(connection, member))
        return charts.chart(patient)

    def rescore(
        self, connection: Connection, patient: str, now: datetime, quiet: bool, retracted: Collection[str] = ()
    ) -> set[str]:
        """Gives the patients whom a merge, or its undoing, makes it necessary to rescore too."""
        row, chart = connection.execute(_ROW, {"patient": patient}).one(), self.chart(connection, patient)
        survivor = chart.merged_into or None
        listed = row.listed or (row.scored and self._settings.ward.by_list)
        cohorts = [watched(chart, ward.assess(chart), self._settings.ward, listed) for ward in self._wards]
        trajectories = [[] if survivor else own or [] for own, _ in cohorts]
        scored = cohorts[0][0] is not None and not survivor
        in_hospital = scored and cohorts[0][1] and (row.listed or not self._settings.ward.by_list)

        events = list(self._store_assessments(connection, patient, trajectories, now))
        before = list(map(decode_alert, connection.scalars(_ALERTS, {"patient": patient})))
        after = self._settings.alerts.review(
            before, trajectories[0], now, retracted=retracted, in_hospital=in_hospital, quiet=quiet
        )
        events += store_alerts(connection, before, after)
        expiry = fresh_until(trajectories[0], timedelta(hours=self._settings.windows.lab_hours))
        stale = bool(expiry and expiry <= now)
        if expiry and stale and in_hospital and not (row.stale or quiet):
            events.append(Event(f"stale-{trajectories[0][-1].id}", "risk.stale", patient, {"since": expiry}))
        wakings = [each.snoozed_until for each in after if each.state == "open"] + [None if stale else expiry]
        state = {
            "scored": scored,
            "in_hospital": in_hospital,
            "admitted": bool(chart.stays.ongoing()),
            "merged_into": survivor,
            "stale": stale,
            "review_at": min((each.timestamp() for each in wakings if each), default=None),
            "recipe": self.recipe,
            **admission_of(chart, trajectories[0]),
            "glance": msgspec.json.encode(glance(chart, trajectories[0], expiry)).decode() if in_hospital else None,
        }
        connection.execute(UPDATE_PATIENT, state | {"patient": patient})
        enqueue(connection, self._routes, events, now.timestamp())
        return {each for each in (survivor, row.merged_into) if each}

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
