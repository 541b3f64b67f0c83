"""Decides which of a patient's stays are real and open, where they overlap or contradict each other."""

from collections.abc import Iterable
from datetime import timedelta

from wardwatch.engine.timeline.periods import CLOCK_SKEW, DAY, OPEN_END, SILENCE, UNKNOWN_START, Draws, Evidence, Period

# A visit of under a day may be for a procedure during another stay, so it ends that one only after this long a silence.
_LONG_SILENCE = timedelta(days=14)


def reconciled(periods: Iterable[Period], draws: Draws) -> list[Period]:
    """Return the stays that stand, changed in place. One that was only mentioned lives on as another's second id."""
    standing = list(periods)
    for period in standing:
        if period.cancelled and period.setting == "inpatient":
            _check_cancellation(period, standing, draws)
    if len(standing) == 1:
        standing[0].part_of = "" if standing[0].setting == "inpatient" else standing[0].part_of
        return standing
    _settle_legs(standing, draws)
    whole = [period for period in standing if not (period.part_of or period.cancelled)]
    admissions = [period for period in whole if period.setting == "inpatient"]
    for period in sorted(whole, key=lambda each: each.evidence):
        if period.is_open and period.setting != "outpatient" and (real := _real_stay(period, standing, draws)):
            real.other_ids += period.ids
            standing.remove(period)
            admissions = [each for each in admissions if each is not period]
    for period in admissions:
        if period.is_open:
            _check_open_admission(period, admissions, draws, {each.id for each in standing})
    for period in whole:
        # An emergency visit is often never closed when its patient is admitted.
        if period.setting == "emergency" and period.end == OPEN_END:
            later = [stay.start for stay in admissions if stay.start >= period.start]
            if later:
                period.close(min(later))
    return standing


def _check_cancellation(period: Period, periods: list[Period], draws: Draws) -> None:
    """Keep watching if blood is still drawn under a cancelled visit, and no other stay explains it."""
    if period.finished or period.end == OPEN_END:
        return
    others = [each for each in periods if not each.cancelled and each.setting != "outpatient"]
    later = [time for time in draws.naming(period) if time - period.end > CLOCK_SKEW]
    if later and not any(each.end >= later[-1] for each in others):
        period.reopen("results are still collected under a visit that was cancelled")


def _settle_legs(periods: list[Period], draws: Draws) -> None:
    """Point each leg at the stay that it is part of. An inpatient leg of no admission is an admission itself."""
    by_id = {period.id: period for period in periods if not period.cancelled}
    roots = {}
    for period in periods:
        ancestors: list[Period] = []
        parent = by_id.get(period.part_of)
        while parent and parent is not period and parent not in ancestors:
            ancestors.append(parent)
            parent = by_id.get(parent.part_of)
        holding = [each for each in ancestors if each.setting == "inpatient" and period.start < each.end]
        if holding and period.is_open and period.setting == "inpatient" and _outlasts(period, holding[-1], draws):
            period.conflict = "the stay that this one is part of has ended, but this one has not"
            roots[period.id] = ""
        elif holding and parent is None:
            roots[period.id] = holding[-1].id
        elif period.setting == "inpatient":
            roots[period.id] = ""
    for period in periods:
        period.part_of = roots.get(period.id, period.part_of)


def _outlasts(leg: Period, whole: Period, draws: Draws) -> bool:
    """Legs are often left open, so one counts as going on only if blood is drawn after the whole has ended."""
    return whole.end != OPEN_END and draws.last_sign(leg, whole.end) > whole.end


def _real_stay(mentioned: Period, periods: list[Period], draws: Draws) -> Period | None:
    """Return the better established stay that a laboratory's own visit number, or an old account, gives way to."""
    rivals = [
        each
        for each in periods
        if each.evidence > mentioned.evidence
        and not each.part_of
        and (each.setting == "inpatient" or (each.setting == "emergency" and mentioned.evidence == Evidence.RESULT))
    ]
    if not rivals:
        return None
    named = draws.naming(mentioned)
    if mentioned.evidence == Evidence.RESULT:
        sign = named[0] - DAY if named else UNKNOWN_START
        # An emergency visit explains the results of its own time, and not those of an admission that followed it.
        rivals = [each for each in rivals if each.setting == "inpatient" or mentioned.setting != "inpatient"]
    else:
        sign = max([mentioned.start, *named[-1:]])
    real = min((each for each in rivals if each.end >= sign), key=lambda each: (each.end, each.id), default=None)
    if real is None:
        mentioned.conflict = mentioned.conflict or "no admission has been sent since the last discharge"
    return real


def _check_open_admission(period: Period, admissions: list[Period], draws: Draws, stay_ids: set[str]) -> None:
    """End an admission that fell silent before a later one began. If it did not, both may be real."""
    later = [each for each in admissions if each.start > period.start and each.evidence >= period.evidence]
    if not later:
        return
    last_sign = draws.last_sign(period, max(period.start, period.last_seen), stay_ids)

    def shows_a_lost_discharge(other: Period) -> bool:
        known_until = other.end if other.finished else draws.last_sign(other, max(other.start, other.last_seen))
        return other.start - last_sign > (SILENCE if known_until - other.start >= DAY else _LONG_SILENCE)

    if starts := [each.start for each in later if shows_a_lost_discharge(each)]:
        period.close(min(starts))
        period.last_seen = last_sign
        period.lapsed = True
    elif not any(each.is_open for each in later):
        period.conflict = period.conflict or "a later visit has been discharged, but this one has not"
