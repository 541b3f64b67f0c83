"""Which results of an order stand.

All that one order reports under one code shares an id. That may be several results: the draws of a standing order, two
specimens, or two sub-ids. A correction may change any of these, so each version is matched to the result that it fits
best.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import datetime, timedelta
from functools import cached_property
from typing import TypeAlias

from msgspec.structs import replace

from wardwatch.engine.records import PRELIMINARY, STAGES, WITHDRAWN, Codes, OrderWithdrawal, Result, own_id
from wardwatch.engine.records.results import COMMENT
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.terminology.specimens import wrong_specimen
from wardwatch.engine.timeline.channels import are_other_channels, is_vital_sign
from wardwatch.engine.timeline.comments import KnownContent, comments_among, content_in
from wardwatch.engine.timeline.recency import instant, latest, sent_by, stage, stated_time
from wardwatch.engine.times import UNDATED, Moment

_FINAL = STAGES["final"]
# Two messages may round the time of one draw differently.
_ROUNDING = timedelta(minutes=5)
# A corrected time of collection lies no further than this after the first report. A later one is another draw.
_SAME_SHIFT = timedelta(hours=12)
# A result with a corrected time is looked for among this many draws on each side, and at each end of the order.
_NEIGHBOURS = 8


class _History:
    """The versions of one result."""

    def __init__(self, versions: list[Result]) -> None:
        self.versions = versions
        # A report may list a test as pending again after its result has been sent.
        reported = [each for each in versions if each.status != "registered" or each.value is not None]
        self.current = latest(reported or versions)
        # A correction of its time, or a cancellation of its order, has taken its place.
        self.is_displaced = False

    @property
    def last(self) -> Result:
        return self.current[0]

    @cached_property
    def specimen(self) -> Codes:
        """Return the specimen that was last stated."""
        return max((each.specimen for each in latest([each for each in self.versions if each.specimen])), default=())

    @property
    def is_live(self) -> bool:
        return not self.is_displaced and self.last.status not in WITHDRAWN

    def precedes(self, version: Result | OrderWithdrawal) -> bool:
        return latest([*self.current, version]) == [version]


# The results that share a time of collection.
_Draw: TypeAlias = list[_History]


class WithdrawalIndex:
    """One patient's withdrawals of whole orders, by order number."""

    def __init__(self, withdrawals: Iterable[OrderWithdrawal]) -> None:
        self._by_number: defaultdict[str, list[OrderWithdrawal]] = defaultdict(list)
        for each in withdrawals:
            for number in _order_numbers(each):
                self._by_number[number].append(each)

    def near(self, result: Result) -> list[OrderWithdrawal]:
        """Return the withdrawals that share an order number with this result."""
        if not (self._by_number and result.recurs):
            return []
        return [each for number in _order_numbers(result) for each in self._by_number.get(number, ())]


def standing(
    versions: list[Result], withdrawals: WithdrawalIndex, known_content: KnownContent
) -> dict[Result, tuple[int, Result]]:
    """Return each version of one id that stands, with a number for its result and with its gaps filled."""
    comments = comments_among(versions, known_content)
    by_time: defaultdict[Moment | None, list[Result]] = defaultdict(list)
    for each in versions:
        if each not in comments:
            by_time[each.time].append(each)
    draws = [_histories(by_time[time]) for time in sorted(by_time, key=lambda time: instant(time) or UNDATED)]
    if len(draws) > 1:
        _follow_changed_times(draws)
    histories = [history for draw in draws for history in draw]
    for withdrawal in {each for version in versions for each in withdrawals.near(version)}:
        for history in _withdrawn_by(withdrawal, [each for each in histories if _is_of_order(each, withdrawal)]):
            history.is_displaced = True

    winners = {each: (-1, _as_comment(each, is_alone=each.time not in by_time)) for each in comments}
    for number, history in enumerate(histories):
        for each in () if history.is_displaced else history.current:
            whole = completed(each, history.versions)
            # A correction that names no specimen does not turn another fluid into blood.
            if not whole.specimen and len(history.versions) > 1:
                whole = replace(whole, specimen=history.specimen)
            winners[each] = (number, whole)
    return winners


def draws_are_independent(versions: Collection[Result], known_content: KnownContent) -> bool:
    """Say whether `standing` gives each draw of one id what it would give that draw alone.

    That holds when the draws are alike, so that none can be a comment on another or a correction of its time.
    """
    by_time: defaultdict[Moment | None, list[Result]] = defaultdict(list)
    for each in versions:
        by_time[each.time].append(each)
    if len(by_time) == 1:
        return True
    if any(each.fault == COMMENT or each.states for each in versions):
        return False
    contents = {content_in(each, known_content) for each in versions}
    if len(contents) == 1 and all(map(_is_reading_of_its_own, by_time.values())):
        return True
    first_stages = {max(min(map(stage, draw)), _FINAL - 1) for draw in by_time.values()}
    return len(contents) == 1 and len(first_stages) == 1 and max(first_stages) <= _FINAL


def completed(result: Result, versions: Collection[Result]) -> Result:
    """Return a version with its value, where it says only that an earlier value is now final."""
    if not result.states:
        return result
    earlier = latest([each for each in versions if not each.states])
    if len(earlier) != 1:
        return result
    return replace(earlier[0], status=result.status) if earlier[0].status in PRELIMINARY else earlier[0]


def is_about(withdrawal: OrderWithdrawal, result: Result) -> bool:
    """Say whether the withdrawal of a whole order names this result's order, whichever draw it is from."""
    if _order_numbers(withdrawal).isdisjoint(_order_numbers(result)):
        return False
    # One accession number may cover several tests, and one placer number several accessions.
    pairs = [(withdrawal.service, result.service), (withdrawal.filler_number, result.filler_number)]
    if not (withdrawal.filler_number and result.filler_number):
        pairs.append((withdrawal.placer_number, result.placer_number))
    return all(own == other for own, other in pairs if own and other)


def _order_numbers(record: Result | OrderWithdrawal) -> set[str]:
    """Return the numbers of a record's order. A result that states none may have one in its id, before its code."""
    if record.filler_number or record.placer_number or isinstance(record, OrderWithdrawal):
        return {record.filler_number, record.placer_number} - {""}
    code = "" if isinstance(record.code, str) or not record.code else record.code[0][1]
    return {record.id.removeprefix(own_id(record.patient, "")).removesuffix(f":{code}")}


def _is_of_order(history: _History, withdrawal: OrderWithdrawal) -> bool:
    # The versions that state their order's numbers say more than one that has only its id.
    described = [each for each in history.versions if each.filler_number or each.placer_number]
    return any(is_about(withdrawal, each) for each in described or history.versions)


def _as_comment(comment: Result, *, is_alone: bool) -> Result:
    """A comment with no result beside it may stand for one that failed, so it is kept as a refused result."""
    if is_alone:
        return comment
    return replace(comment, value=None, status="registered", fault=COMMENT)


def _histories(versions: list[Result]) -> _Draw:
    """Sort the versions of one time of collection into results."""
    if len({(each.code, each.sub_id, each.specimen) for each in versions}) == 1:
        return [_History(versions)]
    histories: _Draw = []
    for version in _oldest_first(versions):
        continued = _continued_by(version, histories)
        histories = [each for each in histories if each not in continued]
        histories.append(_History([*(each for history in continued for each in history.versions), version]))
    return histories


def _oldest_first(versions: list[Result]) -> list[Result]:
    left = set(versions)
    newest_first: list[Result] = []
    while left:
        newest = latest(left)
        newest_first += sorted(newest, key=lambda each: (each.sub_id, each.specimen, str(each.value)), reverse=True)
        left.difference_update(newest)
    return newest_first[::-1]


def _continued_by(version: Result, histories: _Draw) -> _Draw:
    """Return the results of the same time that a version belongs to. None means that it is a new result."""
    histories = [each for each in histories if not are_other_channels(each.last, version)]
    exact = [each for each in histories if (each.last.sub_id, each.last.specimen) == (version.sub_id, version.specimen)]
    if exact:
        return exact
    others = [each for each in histories if not _are_siblings(each.last, version)]
    others = [each for each in others if not _cancels_another_part(version, each.last)]
    is_correction = stage(version) > _FINAL

    def has_same_sub_id(history: _History) -> bool:
        return history.last.sub_id == version.sub_id

    def has_same_fluid(history: _History) -> bool:
        return _is_same_fluid(history.specimen, version.specimen)

    def may_be_same_fluid(history: _History) -> bool:
        return not (history.specimen and version.specimen) or has_same_fluid(history)

    def is_continued(history: _History) -> bool:
        return is_correction or stage(history.last) < _FINAL or version.value in (None, history.last.value)

    # From the closest fit to the loosest.
    fits: tuple[Callable[[_History], bool], ...] = (
        lambda each: has_same_sub_id(each) and has_same_fluid(each) and bool(version.specimen),
        lambda each: has_same_sub_id(each) and may_be_same_fluid(each) and is_continued(each) and bool(version.sub_id),
        lambda each: has_same_sub_id(each) and has_same_fluid(each),
        lambda each: has_same_fluid(each) and version.value is not None and version.value == each.last.value,
        lambda each: has_same_fluid(each) and (is_continued(each) or {version.sub_id, each.last.sub_id} <= {"", "1"}),
        lambda each: may_be_same_fluid(each) and is_continued(each),
        # The specimen itself may be what is corrected.
        lambda each: is_correction and version.status not in WITHDRAWN,
    )
    return next(filter(None, ([each for each in others if fit(each)] for fit in fits)), [])


def _are_siblings(one: Result, other: Result | OrderWithdrawal) -> bool:
    return one.has_siblings and other.has_siblings and (one.updated, one.issued) == (other.updated, other.issued)


def _cancels_another_part(version: Result, result: Result) -> bool:
    """Say whether a version only reports that a part with another sub-id could not be done."""
    repeats_the_value = version.value is not None and version.value == result.value
    if version.status != "cancelled" or not version.sub_id or repeats_the_value:
        return False
    # A result without a sub-id is the first part, unless release 0.1.0 stored it, which kept no such numbers.
    sub_id = result.sub_id or ("1" if result.filler_number or result.placer_number else "")
    return sub_id not in ("", version.sub_id)


def _is_same_fluid(one: Codes, other: Codes) -> bool:
    """Compare specimens by what they are, however they are spelt. One that is not stated passes for any blood."""
    telling = ("ldh", "spo2") if one and other else ("ldh",)
    return all(wrong_specimen(ANALYTES[name], one) == wrong_specimen(ANALYTES[name], other) for name in telling)


def _follow_changed_times(draws: list[_Draw]) -> None:
    """Let each version that is the first of its time displace the result whose time it changes."""
    is_standing_order = sum(any(stage(each) <= _FINAL for each in _versions_of(draw)) for draw in draws) > 1
    has_unfinished = any(stage(history.last) < _FINAL for draw in draws for history in draw)
    newcomers: dict[Result, int] = {}
    for index, draw in enumerate(draws):
        if _is_reading_of_its_own(list(_versions_of(draw))):
            continue
        lowest = min(map(stage, _versions_of(draw)))
        for history in draw:
            if lowest > _FINAL:
                newcomers[_oldest_first(history.versions)[0]] = index
            elif lowest == _FINAL and has_unfinished:
                finals = [each for each in history.versions if stage(each) == _FINAL and not each.states]
                newcomers |= dict.fromkeys(latest(finals), index)
    for version in sorted(newcomers, key=lambda each: (stated_time(each), newcomers[each])):
        index = newcomers[version]
        if version.status == "cancelled" or (version.time is None and stage(version) > _FINAL):
            others = [history for draw in draws if draw is not draws[index] for history in draw]
            others = [each for each in others if not _cancels_another_part(version, each.last)]
            displaced = _withdrawn_by(version, others)
        else:
            displaced = _retimed_by(version, _around(draws, index), is_standing_order)
        for history in displaced:
            history.is_displaced = True


def _is_reading_of_its_own(draw: list[Result]) -> bool:
    """Say whether the versions of one time are a vital sign that cannot be about another time.

    A validated reading does not replace the monitor's from another minute, and a loss of signal cancels none.
    """
    is_first_report = any(stage(each) <= _FINAL or each.status == "cancelled" for each in draw)
    return is_first_report and all(each.time and is_vital_sign(each) for each in draw)


def _versions_of(draw: _Draw) -> Iterator[Result]:
    return (version for history in draw for version in history.versions)


def _around(draws: list[_Draw], index: int) -> list[_History]:
    """Return the results of the draws near one, and of those at each end, where a wrong year puts a draw."""
    everywhere = range(len(draws))
    near = everywhere[max(index - _NEIGHBOURS, 0) : index + _NEIGHBOURS + 1]
    chosen = {*near, *everywhere[:_NEIGHBOURS], *everywhere[-_NEIGHBOURS:]} - {index}
    return [history for each in sorted(chosen) for history in draws[each]]


def _retimed_by(version: Result, histories: list[_History], is_standing_order: bool) -> list[_History]:
    """Return the results of the one other time that a correction, or a final result, stands in for."""
    time = instant(version.time)
    is_correction = stage(version) > _FINAL
    slack = _SAME_SHIFT if is_correction and not is_standing_order else timedelta()
    candidates = [
        each
        for each in histories
        if each.is_live
        and (is_correction or stage(each.last) < _FINAL)
        and (_has_same_draw(each.last, version) or not _was_sent_before(each.last, time, slack))
        and (is_correction or _may_be_preliminary_of(each.last, version))
        and not _are_siblings(each.last, version)
        and not are_other_channels(each.last, version)
        and (not (each.specimen and version.specimen) or _is_same_fluid(each.specimen, version.specimen))
        and each.precedes(version)
    ]

    def misfit(history: _History) -> tuple[bool, bool, timedelta]:
        own_time = instant(history.last.time)
        is_possible = own_time is not None and not _was_sent_before(version, own_time, _SAME_SHIFT)
        return is_possible, not _has_same_draw(history.last, version), _distance(own_time, time)

    best = min(candidates, key=misfit, default=None)
    return [each for each in candidates if best and each.last.time == best.last.time]


def _may_be_preliminary_of(preliminary: Result, final: Result) -> bool:
    """Say whether two times are near enough to be one draw's, or the first is impossible."""
    time = instant(preliminary.time)
    is_misdated = time is None or _was_sent_before(final, time, _SAME_SHIFT)
    return is_misdated or _distance(time, instant(final.time)) <= _SAME_SHIFT or _has_same_draw(preliminary, final)


def _withdrawn_by(withdrawal: Result | OrderWithdrawal, histories: list[_History]) -> list[_History]:
    """Return the results that a withdrawal reaches by the time of its draw, or by having no time."""
    time = instant(withdrawal.time)
    if time is not None and len(str(withdrawal.time)) > len("2020-03-01"):
        reached = _of_draw(withdrawal, time, histories)
    elif withdrawal.status != "cancelled":
        reached = histories
    else:
        # Without a time, it may end a standing order, or cancel a draw that is still to come.
        planned = instant(withdrawal.drawn)
        reached = [each for each in histories if not _was_sent_before(each.last, planned, timedelta())]
        measured = [each.last for each in histories if each.last.value is not None]
        if len({each.drawn or each.time for each in measured}) > 1:
            reached = [each for each in reached if stage(each.last) < _FINAL]
    return [each for each in reached if each.last.status not in WITHDRAWN and each.precedes(withdrawal)]


def _of_draw(withdrawal: Result | OrderWithdrawal, time: datetime, histories: list[_History]) -> list[_History]:
    if isinstance(withdrawal, OrderWithdrawal):
        same = [each for each in histories if any(time in _times_of(version) for version in each.versions)]
    else:
        same = [each for each in histories if _has_same_draw(each.last, withdrawal)]
        same = [each for each in same if not _are_siblings(each.last, withdrawal)]
        same = [each for each in same if not _was_sent_before(each.last, time, timedelta())]
    if same:
        return same
    distances: dict[_History, timedelta] = {}
    for history in histories:
        result = history.last
        distance = min(_distance(each, time) for each in _times_of(result))
        # A result that does not state its draw may have a time of its own, or have been read in another zone.
        is_near = distance <= (_ROUNDING if result.drawn else _SAME_SHIFT)
        is_misdated = _was_sent_before(withdrawal, instant(result.time), _SAME_SHIFT) and result.value is not None
        is_other_result = _was_sent_before(result, time, timedelta()) or _are_siblings(result, withdrawal)
        if (is_near or is_misdated) and not is_other_result:
            distances[history] = distance
    return [history for history, distance in distances.items() if distance == min(distances.values())]


def _times_of(result: Result) -> tuple[datetime | None, datetime | None]:
    return instant(result.time), instant(result.drawn)


def _has_same_draw(one: Result, other: Result | OrderWithdrawal) -> bool:
    return one.drawn is not None and one.drawn == other.drawn


def _was_sent_before(result: Result | OrderWithdrawal, time: datetime | None, slack: timedelta) -> bool:
    """Say whether a version was sent well before this time, so that it cannot be about a draw of this time."""
    sent = sent_by(result)
    return sent is not None and time is not None and time - sent > slack


def _distance(one: datetime | None, other: datetime | None) -> timedelta:
    return abs(one - other) if one and other else timedelta.max
