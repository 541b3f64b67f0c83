"""Which of a record's versions is the latest, going by what each says of itself."""

from collections import defaultdict
from collections.abc import Callable, Collection
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, TypeVar

from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records import STAGES, Entry, OrderWithdrawal, Result
from wardwatch.engine.times import UNDATED, Moment, span

Version = TypeVar("Version")

# Two systems' clocks may differ by this much, and it is the size of the autumn clock change.
_HOUR = timedelta(hours=1)
# A date without a time is a day in the site's zone, which lies within this much of the same day in UTC.
_ANY_ZONE = timedelta(hours=14)
# A result is not reported afresh this long after its own correction, so its month or year is wrong.
_A_MONTH_AHEAD = timedelta(days=27)
# A standing order may run for months, so a result of another time is doubted only when its year is wrong.
_A_YEAR_AHEAD = timedelta(days=300)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LAST_SECOND = 250_000_000_000


def latest(versions: Collection[Version]) -> list[Version]:
    """Return the versions that no other is known to follow.

    Each clue in turn rules out the versions that it shows to be older. A version that lacks the clue stays in.
    """
    left: list[Any] = list(versions)
    if len(left) < 2:
        return left
    if isinstance(left[0], Entry):
        left = _without_misdated(left)
    for clue in _CLUES:
        ranks = [clue(record) for record in left]
        top = max((rank for rank in ranks if rank is not None), default=None)
        left = [record for record, rank in zip(left, ranks, strict=True) if rank is None or rank == top]
        if len(left) == 1:
            return left
    return _at_last_stage(left)


def stage(record: Any) -> int:
    """Return how far a version has come, from registered to withdrawn."""
    return STAGES.get(record.status, 0)


def instant(moment: Moment | None) -> datetime | None:
    """Return the first instant that a moment may mean, or None if it is no time."""
    bounds = _bounds(str(moment)) if moment else None
    return bounds[0] if bounds else None


def stated_time(result: Entry) -> datetime:
    """Return when a version says that it was reported, or else sent."""
    return (_reported(result) if result.recurs else None) or instant(result.updated or result.issued) or UNDATED


def sent_by(result: Entry) -> datetime | None:
    """Return the latest time at which this version may have been sent."""
    moment = result.updated or result.issued
    bounds = _bounds(str(moment)) if moment else None
    if bounds is None:
        return None
    first, last = bounds
    if first != last:
        return last + _ANY_ZONE
    return last + _HOUR if result.in_repeated_hour else last


@lru_cache(maxsize=4096)
def _bounds(moment: str) -> tuple[datetime, datetime] | None:
    try:
        first, last = span(moment, UTC)
    except InvalidValueError:
        return None
    return (first, last) if 1 < first.year < 9999 else None


def _at_last_stage(versions: list[Any]) -> list[Any]:
    """Keep the last stage of each part of a report. A withdrawal of the whole report outranks them all."""
    reached: defaultdict[str, int] = defaultdict(int)
    for record in versions:
        part = getattr(record, "part", "")
        reached[part] = max(reached[part], stage(record))
    if reached[""] == STAGES["deleted"]:
        return [record for record in versions if stage(record) == reached[""]]
    return [record for record in versions if stage(record) == reached[getattr(record, "part", "")]]


def _version_number(record: Any) -> int | None:
    version = str(record.version)
    return int(version) if version.isdecimal() and len(version) < 100 else None


def _reported(result: Entry) -> datetime | None:
    """Return the time of an order's report. Its version holds that time in seconds, and then its stage as one digit."""
    number = _version_number(result)
    if number is None or number // 10 > _LAST_SECOND:
        return None
    reported = _EPOCH + timedelta(seconds=number // 10)
    sent = sent_by(result)
    # A report cannot be later than the message that carried it.
    return instant(result.updated) if sent and reported > sent + _HOUR else reported


def _by_version(record: Any) -> tuple[float, int] | None:
    """Return a version's rank. Any number keeps its order when its last digit is set apart, as a report's stage is."""
    number = _version_number(record)
    if number is None:
        return None
    if getattr(record, "recurs", False) and (reported := _reported(record)):
        return reported.timestamp(), number % 10
    return divmod(number, 10)


_CLUES: tuple[Callable[[Any], Any], ...] = (
    _by_version,
    lambda record: instant(record.updated),
    lambda record: instant(getattr(record, "issued", None)),
    lambda record: instant(record.received) or UNDATED,
)


def _without_misdated(results: list[Entry]) -> list[Entry]:
    """Leave out each version that only seems to follow another, because one of their times is wrong or vague."""
    # A server's own version numbers and stamps need no second look.
    by_sender = [each for each in results if each.recurs or not (each.version or each.updated)]
    lowest = min(map(stage, by_sender), default=0)
    successors = [each for each in by_sender if stage(each) > lowest]
    if not successors:
        return results
    if len(successors) > 1:
        successors = _telling(successors)
    misdated = {each for each in by_sender if any(_follows_despite_times(other, each) for other in successors)}
    return [each for each in results if each not in misdated]


def _telling(successors: list[Entry]) -> list[Entry]:
    """Keep the versions whose times are vague, and the first of each stage. The others can show nothing more."""
    firsts: dict[tuple[int, str], Entry] = {}
    vague = []
    for each in sorted(successors, key=stated_time):
        if _end_of_stated_time(each) != instant(each.updated or each.issued):
            vague.append(each)
        firsts.setdefault((stage(each), each.part), each)
    return [*vague, *firsts.values()]


def _follows_despite_times(later: Entry, earlier: Entry) -> bool:
    """Say whether `later` must be taken to follow `earlier`, although its own time may be the earlier of the two."""
    if stage(later) <= stage(earlier) or later.part != earlier.part:
        return False
    own = _reported(later)
    other = _reported(earlier)
    if own and other:
        vague_until = own + _HOUR if later.in_repeated_hour else own
    else:
        own = instant(later.updated or later.issued)
        other = instant(earlier.updated or earlier.issued)
        if not (own and other):
            return False
        vague_until = _end_of_stated_time(later) or own
    if own < other <= vague_until:
        return True
    if later.time == earlier.time:
        return other - own > _A_MONTH_AHEAD
    # A diagnosis has no order number, and may really be made again a year after it was deleted.
    has_order = isinstance(later, Result | OrderWithdrawal) and bool(later.filler_number or later.placer_number)
    return has_order and other - own > _A_YEAR_AHEAD


def _end_of_stated_time(result: Entry) -> datetime | None:
    bounds = _bounds(str(result.updated or result.issued))
    return bounds and bounds[1] + (_HOUR if result.in_repeated_hour else timedelta())
