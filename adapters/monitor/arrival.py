"""What a live ward knows that a file does not: the order in which copies came, and the time of day."""

from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from wardwatch.adapters.monitor.unused import answers_yes
from wardwatch.adapters.store import codec
from wardwatch.adapters.store.codec import Kept
from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records import STAGES, WITHDRAWN, Diagnosis, Entry, Result, Stay
from wardwatch.engine.timeline.readings import Reading
from wardwatch.engine.timeline.refusals import AHEAD_OF_CLOCK
from wardwatch.engine.timeline.versions import latest
from wardwatch.engine.times import Moment, span

# No mistake about a time zone puts a time further ahead than this.
_FURTHEST_AHEAD = timedelta(hours=24)
# An HL7 v2 version is a time in seconds, followed by one digit of rank.
_VERSIONS_PER_SECOND = 10


def refused_if_ahead(reading: Reading, now: datetime) -> Result | Diagnosis:
    """Return the record, with a fault if it is a measurement that cannot have been made yet."""
    # A diagnosis with a wrong date is kept, because it may be the reason that the patient is watched.
    is_measurement = reading.analyte.kind in ("lab", "vital") if reading.analyte else not answers_yes(reading.result)
    if is_measurement and reading.time > now + _FURTHEST_AHEAD:
        return replace(reading.record, fault=AHEAD_OF_CLOCK.text)
    return reading.record


def changed_versions(
    held: Mapping[str, Kept], arrived: Sequence[Kept], now: datetime, *, is_current: bool
) -> dict[str, Kept]:
    """Return the versions of one record that must be written, by digest. An unchanged repeat gives none.

    `is_current` says that what arrived was just read from a server, so it cannot be a copy that was delayed.
    """
    limit = now + _FURTHEST_AHEAD
    # An earlier release stored such stamps as they came.
    changes = {
        digest: _without_future_stamps(version, held.values(), limit)
        for digest, version in held.items()
        if _future_stamps(version, limit)
    }
    held = {**held, **changes}
    copies: dict[str, Kept] = {}
    for record in arrived:
        if record.received:
            record = replace(record, received=None)
        if _future_stamps(record, limit):
            # Its false stamps are all that can tell a resend of it from a new version.
            digest = codec.digest(codec.encode(record))
            if digest not in held:
                copies[digest] = _without_future_stamps(record, (*held.values(), *copies.values()), limit)
        else:
            digest = codec.digest_of(record)
            if digest not in copies or _is_later(record, copies[digest]):
                copies[digest] = record
    if any(map(_is_from_hl7, arrived)):
        return changes | _by_their_own_stamps(held, copies)
    return changes | _by_arrival(held, copies, now, is_current)


def _is_from_hl7(record: Kept) -> bool:
    return bool(record.states or getattr(record, "recurs", False) or getattr(record, "event", ""))


def _is_later(record: Kept, other: Kept) -> bool:
    return record != other and latest([record, other]) == [record]


def _by_their_own_stamps(held: Mapping[str, Kept], copies: Mapping[str, Kept]) -> dict[str, Kept]:
    """Interface engines resend old messages, so the order of arrival says nothing about HL7 v2."""
    # Where FHIR describes the same patient, its copy must not outrank every later message.
    received = _last_received(held)
    if received:
        copies = {digest: replace(copy, received=received) for digest, copy in copies.items()}
    return {digest: copy for digest, copy in copies.items() if digest not in held or _is_later(copy, held[digest])}


def _by_arrival(
    held: Mapping[str, Kept], copies: Mapping[str, Kept], now: datetime, is_current: bool
) -> dict[str, Kept]:
    """Mark a changed copy as the later one, unless its own stamps or its status say otherwise."""
    changes = {digest: copy for digest, copy in copies.items() if digest not in held}
    offered = _latest_by_digest(copies)
    standing = _latest_by_digest(held)
    if offered.keys() == standing.keys():
        return changes
    if not is_current and _is_late_preliminary(offered.values(), standing.values()):
        return changes
    # The ward's clock may have been set back, or another replica's may be ahead.
    last = _instant(_last_received(held))
    received = max(now, last + datetime.resolution) if last else now
    stamp = received.astimezone(UTC).isoformat(timespec="microseconds")
    stamped = {digest: replace(copy, received=stamp) for digest, copy in offered.items()}
    winners = _latest_by_digest({**held, **stamped})
    return changes | {digest: copy for digest, copy in stamped.items() if digest in winners}


def _latest_by_digest(versions: Mapping[str, Kept]) -> dict[str, Kept]:
    winners = {id(each) for each in latest(versions.values())}
    return {digest: version for digest, version in versions.items() if id(version) in winners}


def _last_received(held: Mapping[str, Kept]) -> str:
    return max((str(each.received or "") for each in held.values()), default="")


def _is_late_preliminary(offered: Collection[Kept], standing: Collection[Kept]) -> bool:
    finished = {
        each.part
        for each in standing
        if isinstance(each, Entry) and each.status not in WITHDRAWN and STAGES.get(each.status, 0) >= STAGES["final"]
    }
    return any(
        isinstance(each, Entry) and each.status in ("registered", "preliminary") and each.part in finished
        for each in offered
    )


def _future_stamps(record: Kept, limit: datetime) -> list[str]:
    """Return the names of the stamps that would make this version outrank every real one for a long time."""
    names = [name for name in ("updated", "issued") if (_instant(getattr(record, name, None)) or limit) > limit]
    if _hl7_version(record) > _VERSIONS_PER_SECOND * limit.timestamp():
        names.append("version")
    return names


def _without_future_stamps(record: Kept, others: Collection[Kept], limit: datetime) -> Kept:
    """Return the record as later than the versions that came before it, and no later than that."""
    stamps: dict[str, Any] = dict.fromkeys(_future_stamps(record, limit))
    if "updated" in stamps and isinstance(record, Stay) and record.event:
        # An event of a stay is judged by when it was recorded, which can be no later than its arrival.
        stamps["updated"] = (limit - _FURTHEST_AHEAD).isoformat()
    if "version" in stamps:
        real = [_hl7_version(each) for each in others if "version" not in _future_stamps(each, limit)]
        stamps["version"] = str(max([_VERSIONS_PER_SECOND, *real]) + 1)
    return replace(record, **stamps)


def _hl7_version(record: Kept) -> int:
    version = str(record.version)
    return int(version) if _is_from_hl7(record) and version.isdecimal() and len(version) < 100 else 0


@lru_cache(maxsize=4096)
def _instant(moment: Moment | None) -> datetime | None:
    try:
        return span(moment, UTC)[0] if moment else None
    except InvalidValueError:
        return None


def lag_seconds(result: Result, now: datetime) -> float | None:
    """Return the time from a result's issue to now, if it says when it was issued."""
    published = _instant(result.issued or result.updated)
    return (now - published).total_seconds() if published else None
