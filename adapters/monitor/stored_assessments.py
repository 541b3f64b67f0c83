"""Compares a patient's assessments with the stored ones, and writes those that have changed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from math import inf
from typing import Any, NamedTuple, TypeAlias

import msgspec
from sqlalchemy import Connection, bindparam, func, select, update

from wardwatch.adapters.monitor.events import Event
from wardwatch.adapters.monitor.new_versions import chunks
from wardwatch.adapters.monitor.scoring import Scores
from wardwatch.adapters.presentation.jsonl import as_json
from wardwatch.adapters.store import codec, schema
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.times import from_microseconds

_ASSESSMENTS = schema.assessments.c
_IDS = _ASSESSMENTS.id.in_(bindparam("ids", expanding=True))
_IDS_AT_ONCE = 500
_REVISIONS = select(_ASSESSMENTS.id, func.max(_ASSESSMENTS.revision)).where(_IDS).group_by(_ASSESSMENTS.id)
_CURRENT = select(_ASSESSMENTS.id, _ASSESSMENTS.digest, _ASSESSMENTS.model, _ASSESSMENTS.revision, _ASSESSMENTS.time)
_CURRENT = _CURRENT.where(
    _ASSESSMENTS.patient == bindparam("patient"),
    _ASSESSMENTS.superseded.is_(None),
    _ASSESSMENTS.time >= bindparam("since"),
)
_SUPERSEDE = update(schema.assessments).where(_IDS, _ASSESSMENTS.superseded.is_(None))
_BODIES = select(_ASSESSMENTS.id, _ASSESSMENTS.body).where(_IDS, _ASSESSMENTS.superseded.is_(None))
_INSERT = schema.assessments.insert()


class _Status(msgspec.Struct):
    status: str


class AssessmentNews(NamedTuple):
    """A new revision of an assessment of the model that drives the alerts, or its withdrawal."""

    # The id for the events that tell of it.
    event_id: str
    patient: str
    assessment_id: str
    # Both are None for a withdrawal.
    assessment: PanelAssessment | None = None
    json: bytes | None = None
    # Whether the model applied to the revision before, if there was one.
    was_applicable: bool = False


# Makes the event by which one kind of sink hears of an assessment, if it should.
Announcer: TypeAlias = Callable[[AssessmentNews], Event | None]


@dataclass
class AssessmentChanges:
    """What must be written to bring one patient's assessments up to date."""

    superseded: list[str] = field(default_factory=list)
    rows: list[dict[str, Any]] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)

    def write(self, connection: Connection, now: datetime) -> None:
        for ids in chunks(self.superseded, _IDS_AT_ONCE):
            connection.execute(_SUPERSEDE, {"ids": ids, "superseded": now.timestamp()})
        if self.rows:
            connection.execute(_INSERT, self.rows)


def changed_assessments(
    connection: Connection, scores: Scores, announcers: Sequence[Announcer], now: datetime
) -> AssessmentChanges:
    """Return how the assessments that were worked out differ from those that are stored for the same period."""
    patient = scores.row.id
    alerting_model = scores.by_model[0].ward.model.name
    starts = {
        own.ward.model.name: -inf if own.start is None else from_microseconds(own.start).timestamp()
        for own in scores.by_model
    }
    stored = connection.execute(_CURRENT, {"patient": patient, "since": min(starts.values())})
    current = {row.id: row for row in stored if row.time >= starts.get(row.model, -inf)}
    fresh = {each.id: each for own in scores.by_model for each in own.recomputed if not each.is_bedside_only}
    bodies = {name: msgspec.json.encode(as_json(each)) for name, each in fresh.items()}
    changed = [name for name in fresh if name not in current or current[name].digest != codec.digest(bodies[name])]
    gone = [name for name in current if name not in fresh]

    changes = AssessmentChanges(superseded=[name for name in (*changed, *gone) if name in current])
    applied = _were_applicable(connection, changes.superseded) if announcers else set()
    news = [
        AssessmentNews(f"{name}-{current[name].revision}-withdrawn", patient, name, was_applicable=name in applied)
        for name in gone
        if current[name].model == alerting_model
    ]
    last_revisions = _last_revisions(connection, changed)
    for name in changed:
        assessment = fresh[name]
        revision = last_revisions.get(name, 0) + 1
        row = {
            "id": name,
            "revision": revision,
            "patient": patient,
            "model": assessment.model,
            "time": (assessment.time or now).timestamp(),
            "digest": codec.digest(bodies[name]),
            "body": bodies[name].decode(),
            "made": now.timestamp(),
        }
        changes.rows.append(row)
        if assessment.model == alerting_model:
            news.append(AssessmentNews(f"{name}-{revision}", patient, name, assessment, bodies[name], name in applied))
    changes.events = [event for each in news for announce in announcers if (event := announce(each))]
    return changes


def _were_applicable(connection: Connection, names: Iterable[str]) -> set[str]:
    found = (row for ids in chunks(names, _IDS_AT_ONCE) for row in connection.execute(_BODIES, {"ids": ids}))
    return {row.id for row in found if msgspec.json.decode(row.body, type=_Status).status != "not_applicable"}


def _last_revisions(connection: Connection, names: Iterable[str]) -> dict[str, int]:
    found = (connection.execute(_REVISIONS, {"ids": ids}) for ids in chunks(names, _IDS_AT_ONCE))
    return {row[0]: row[1] for rows in found for row in rows}
