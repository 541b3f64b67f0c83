"""Compares a patient's assessments with the stored ones, and writes those that have changed."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from math import inf
from typing import Any, NamedTuple, TypeAlias

import msgspec
from sqlalchemy import Connection, bindparam, func, select, update

from wardwatch.adapters.monitor.events import Event
from wardwatch.adapters.monitor.new_versions import chunks
from wardwatch.adapters.monitor.scores import Scores
from wardwatch.adapters.presentation.jsonl import as_json
from wardwatch.adapters.store import codec, schema
from wardwatch.adapters.store.lists import is_among
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.times import from_microseconds

_ASSESSMENTS = schema.assessments.c
_IDS = is_among(_ASSESSMENTS.id, "ids")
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


class StoredAssessment(NamedTuple):
    """What tells whether an assessment has changed."""

    digest: str
    model: str
    revision: int
    time: float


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
    news: list[AssessmentNews] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)


def write_assessments(connection: Connection, changes: Sequence[AssessmentChanges], now: datetime) -> None:
    """Write the changes of some patients."""
    for ids in chunks((name for own in changes for name in own.superseded), _IDS_AT_ONCE):
        connection.execute(_SUPERSEDE, {"ids": ids, "superseded": now.timestamp()})
    if rows := [row for own in changes for row in own.rows]:
        connection.execute(_INSERT, rows)


def changed_assessments(
    connection: Connection, patients: Sequence[Scores], announcers: Sequence[Announcer], now: datetime
) -> list[AssessmentChanges]:
    """Return how each patient's assessments that were worked out differ from those stored for the same period."""
    pairs = [(scores, _current(connection, scores)) for scores in patients]
    # An assessment that was withdrawn, or that lay before the window, may have had revisions already.
    others = (
        each.id
        for scores, current in pairs
        for own in scores.by_model
        for each in own.recomputed
        if each.id not in current and not each.is_bedside_only
    )
    last_revisions = _last_revisions(connection, others)
    changes = [_compared(scores, current, last_revisions, now) for scores, current in pairs]
    if announcers:
        applied = _were_applicable(connection, (name for own in changes for name in own.superseded))
        for own in changes:
            news = [each._replace(was_applicable=each.assessment_id in applied) for each in own.news]
            own.events = [event for each in news for announce in announcers if (event := announce(each))]
    return changes


def _current(connection: Connection, scores: Scores) -> dict[str, StoredAssessment]:
    """Return the stored assessments from the start of their model's window on. A model with no start has them all."""
    starts = {own.ward.model.name: _seconds(own.start) for own in scores.by_model}
    rows = connection.execute(_CURRENT, {"patient": scores.row.id, "since": min(starts.values())})
    stored = {name: StoredAssessment(*columns) for name, *columns in rows}
    return {name: each for name, each in stored.items() if each.time >= starts.get(each.model, -inf)}


def _seconds(start: int | None) -> float:
    return -inf if start is None else from_microseconds(start).timestamp()


def _compared(
    scores: Scores,
    current: Mapping[str, StoredAssessment],
    last_revisions: Mapping[str, int],
    now: datetime,
) -> AssessmentChanges:
    patient = scores.row.id
    alerting_model = scores.by_model[0].ward.model.name
    fresh = {each.id: each for own in scores.by_model for each in own.recomputed if not each.is_bedside_only}
    changes = AssessmentChanges(superseded=[name for name in current if name not in fresh])
    changes.news = [
        AssessmentNews(f"{name}-{current[name].revision}-withdrawn", patient, name)
        for name in changes.superseded
        if current[name].model == alerting_model
    ]
    for name, assessment in fresh.items():
        body = msgspec.json.encode(as_json(assessment))
        digest = codec.digest(body)
        was = current.get(name)
        if was and was.digest == digest:
            continue
        if was:
            changes.superseded.append(name)
        stored = StoredAssessment(
            digest=digest,
            model=assessment.model,
            revision=(was.revision if was else last_revisions.get(name, 0)) + 1,
            time=(assessment.time or now).timestamp(),
        )
        row = {"id": name, "patient": patient, "body": body.decode(), "made": now.timestamp()}
        changes.rows.append(row | stored._asdict())
        if assessment.model == alerting_model:
            changes.news.append(AssessmentNews(f"{name}-{stored.revision}", patient, name, assessment, body))
    return changes


def _were_applicable(connection: Connection, names: Iterable[str]) -> set[str]:
    found = (row for ids in chunks(names, _IDS_AT_ONCE) for row in connection.execute(_BODIES, {"ids": ids}))
    return {row.id for row in found if msgspec.json.decode(row.body, type=_Status).status != "not_applicable"}


def _last_revisions(connection: Connection, names: Iterable[str]) -> dict[str, int]:
    found = (connection.execute(_REVISIONS, {"ids": ids}) for ids in chunks(names, _IDS_AT_ONCE))
    return {row[0]: row[1] for rows in found for row in rows}
