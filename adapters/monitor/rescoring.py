"""Brings one patient's stored assessments and alerts up to date with their stored records, inside a transaction."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, Row, bindparam, func, select, update

from wardwatch.adapters.fhir.risk_assessment import retracted_assessment, risk_assessment
from wardwatch.adapters.monitor.alert_storage import gather_alerts, judged_until, store_alerts
from wardwatch.adapters.monitor.drift import admission_of
from wardwatch.adapters.monitor.events import Event, Routes, enqueue
from wardwatch.adapters.monitor.stored_charts import load_linked_records
from wardwatch.adapters.presentation.jsonl import as_json
from wardwatch.adapters.presentation.patient_summary import summarize
from wardwatch.adapters.settings import Settings
from wardwatch.adapters.store import codec, schema
from wardwatch.adapters.store.queries import merged_into
from wardwatch.engine.alerts import RULES_VERSION, Alert, Course, review
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.eligibility import Cohort, eligibility
from wardwatch.engine.errors import SettingsError
from wardwatch.engine.freshness import fresh_until
from wardwatch.engine.models.model import Model
from wardwatch.engine.site import Site
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.filing import Charts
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
_CURRENT = select(_ASSESSMENTS.id, _ASSESSMENTS.digest, _ASSESSMENTS.model, _ASSESSMENTS.revision).where(
    _ASSESSMENTS.patient == bindparam("patient"), _ASSESSMENTS.superseded.is_(None)
)


def _note_merges(connection: Connection, chart: Chart, now: datetime) -> list[str]:
    """Record the merges into a chart that the store does not know yet, and return the records that they merge."""
    if not chart.merged_from:
        return []
    query = select(_PATIENTS.id, _PATIENTS.merged_into).where(_PATIENTS.id.in_(chart.merged_from))
    known = {row.id: row.merged_into for row in connection.execute(query)}
    new = [member for member in chart.merged_from if not known.get(member)]
    for member in new:
        if member in known:
            connection.execute(UPDATE_PATIENT, {"patient": member, "merged_into": chart.patient})
        else:
            row = {"id": member, "merged_into": chart.patient, "changed": now.timestamp()}
            connection.execute(schema.patients.insert(), row)
    return new


def _is_listed(connection: Connection, chart: Chart, row: Row[Any]) -> bool:
    """A list may go on naming a patient by the record that they had before a merge, or before their stay was moved."""
    earlier = [*chart.merged_from, *(stay.moved_from for stay in chart.stays.records if stay.moved_from)]
    if row.listed or not earlier:
        return bool(row.listed)
    return connection.scalar(select(_PATIENTS.id).where(_PATIENTS.id.in_(earlier), _PATIENTS.listed)) is not None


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


class Affected(NamedTuple):
    """The other patients whom one patient's rescoring concerns."""

    # A merge with these, or its undoing, is not settled until they are rescored after this one.
    by_merge: Collection[str] = ()
    # A stay was moved to or from these, so they share records with this one.
    by_move: Collection[str] = ()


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
        return load_linked_records(connection, patient, self._charts.emptied()).chart(patient)

    def rescore(
        self, connection: Connection, patient: str, now: datetime, quiet: bool, retracted: Collection[str] = ()
    ) -> Affected:
        """Bring one patient up to date, and return the others who must be rescored too."""
        row = connection.execute(_ROW, {"patient": patient}).one()
        charts = load_linked_records(connection, patient, self._charts.emptied())
        chart = charts.chart(patient)
        linked = charts.linked_to(patient)[1:]
        newly_merged = _note_merges(connection, chart, now)
        members = merged_into(connection, patient) if linked else []
        # The store learns that a merge was undone only when that record is rescored, which may be after this one.
        unmerged = set() if chart.merged_into else set(members).difference(chart.merged_from)
        watch = self._assess(chart, row, _is_listed(connection, chart, row))
        # This must come first, since it reads the assessments that were stored before.
        alerts, alert_events = self._review_alerts(
            connection, row, watch, now=now, quiet=quiet, retracted=retracted, unmerged=unmerged
        )
        events = [*self._store_assessments(connection, patient, watch.trajectories, now), *alert_events]
        expiry = fresh_until(watch.trajectory, self._settings)
        if expiry and expiry <= now and watch.in_hospital and not (row.stale or quiet):
            events.append(Event(f"stale-{watch.trajectory[-1].id}", "risk.stale", patient, {"since": expiry}))
        self._store_patient(connection, watch, alerts, expiry, now)
        enqueue(connection, self._routes, events, now.timestamp())
        by_merge = {*newly_merged, *unmerged, *filter(None, (chart.merged_into, row.merged_into))}
        return Affected(by_merge, by_move=set(linked).difference(chart.merged_from))

    def _assess(self, chart: Chart, row: Row[Any], is_listed: bool) -> _Watch:
        """Score a chart with each model, and decide whether the patient is watched."""
        settings = self._settings.ward
        listed = is_listed or (row.scored and settings.by_list)
        cohorts = [
            eligibility(Cohort.of(settings), chart, ward.assess(chart), is_listed=listed) for ward in self._wards
        ]
        on_the_ward = cohorts[0].in_hospital
        scored = cohorts[0].is_member and not chart.merged_into
        return _Watch(
            chart=chart,
            trajectories=[[] if chart.merged_into else each.assessments for each in cohorts],
            scored=scored,
            in_hospital=scored and on_the_ward and (is_listed or not settings.by_list),
        )

    def _review_alerts(
        self,
        connection: Connection,
        row: Row[Any],
        watch: _Watch,
        *,
        now: datetime,
        quiet: bool,
        retracted: Collection[str],
        unmerged: Collection[str],
    ) -> tuple[list[Alert], list[Event]]:
        """Store the patient's alerts as they should now stand. Return them, and the news of them."""
        survivor = watch.chart.merged_into or None
        if survivor and row.merged_into in (None, survivor):
            # The survivor is rescored next, and takes the alerts over.
            return [], []
        held = gather_alerts(connection, [row.id, *watch.chart.merged_from], unmerged, former_survivor=row.merged_into)
        alerts = held.alerts
        if not survivor:
            history_until = held.history_until
            if alerts and row.recipe != self.recipe:
                history_until = judged_until(connection, row.id, watch.trajectory, alerts[-1], now)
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

    def _store_patient(
        self, connection: Connection, watch: _Watch, alerts: list[Alert], expiry: datetime | None, now: datetime
    ) -> None:
        """Store what the board shows of the patient, and when the sweep must look at them again."""
        chart = watch.chart
        wakings = [expiry, *(alert.snoozed_until for alert in alerts if alert.state == "open")]
        if any(alert.state == "open" for alert in alerts):
            # A panel that is dated ahead counts towards recovery once its time has come.
            wakings += (each.time for each in watch.trajectory)
        summary = summarize(chart, watch.trajectory, expiry) if watch.in_hospital else None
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
