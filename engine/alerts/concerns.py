"""The part of NEWS2 and of critical values in an alert: when each calls for one, worsens, and is over."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import astuple, replace

from wardwatch.engine.alerts.alert import Concern
from wardwatch.engine.alerts.course import Observation
from wardwatch.engine.alerts.evidence import Evidence
from wardwatch.engine.alerts.state import Context
from wardwatch.engine.bedside.news2 import INPUTS as NEWS2_INPUTS
from wardwatch.engine.bedside.news2 import NEWS2
from wardwatch.engine.bedside.rules import BedsideRules, describe
from wardwatch.engine.models.manifest import BANDS, Band
from wardwatch.engine.timeline.inputs import Input, direction_of
from wardwatch.engine.times import UNDATED

CRITICAL_BAND: Band = "high"
_MONITORED_BEST_LASTS = timedelta(hours=1)


class Severity(NamedTuple):
    """How bad a concern's values are."""

    # NEWS2's points, or how many of its `worse_by` a value lies past its limit.
    level: float = 0.0
    # It is None if they call for no alert.
    band: Band | None = None
    # They are so far inside the limit that one measurement ends the concern.
    is_clear: bool = False


def severity_of(rules: BedsideRules, concern: Concern) -> Severity:
    """Return the severity of a concern's last values, however old they are."""
    if concern.name == NEWS2:
        news2 = rules.news2(concern.values)
        if news2 is None:
            return Severity()
        return Severity(float(news2.points), news2.band if news2.calls_for_response else None)
    limit = next((each for each in rules.limits if (each.name, each.direction) == concern.key), None)
    given = concern.values.get(concern.name)
    if limit is None or given is None:
        # The site has taken the limit away, or the result was retracted.
        return Severity(is_clear=True)
    level = round(limit.severity(given.number), 9)
    is_passed = limit.is_passed(given.number, direction_of(given.comparator))
    return Severity(level, CRITICAL_BAND if is_passed else None, is_clear=level <= -1)


def calls_of(context: Context, seen: Observation) -> tuple[Concern, ...]:
    """Return the concerns that an observation raises, whatever alerts there are already."""
    bedside = seen.assessment.bedside
    sources = context.policy.raised_by
    calls = []
    if "news2" in sources and bedside.news2 and bedside.news2.calls_for_response:
        calls.append(
            Concern(NEWS2, {name: _plain(bedside.inputs[name]) for name in NEWS2_INPUTS if name in bedside.inputs})
        )
    if "critical" in sources and bedside.critical:
        for limit in context.bedside.passed_limits(bedside.inputs):
            calls.append(Concern(limit.name, {limit.name: bedside.inputs[limit.name]}, limit.direction))
    return tuple(as_told(context.bedside, each) for each in calls)


def as_told(rules: BedsideRules, concern: Concern) -> Concern:
    """Return a concern as it stands when people are paged. Later worsening is judged from here."""
    severity = severity_of(rules, concern)
    if severity.band:
        # A relapse has broken off any recovery.
        concern = replace(concern, better_since=None, times_better=0)
    band = severity.band or "low"
    return replace(concern, band=band, told=severity.level, best=severity.level, recent_worst=None, untold_until=None)


def last_measured(concern: Concern) -> datetime:
    """Return the time of a concern's newest value."""
    return max((given.time or UNDATED for given in concern.values.values()), default=UNDATED)


def updated(concern: Concern, seen: Observation) -> Concern:
    """Return a concern with an observation's values. One that has aged out, or was refused, counts as it last was."""
    known = seen.assessment.bedside.inputs
    values = dict(concern.values)
    for name in NEWS2_INPUTS if concern.name == NEWS2 else (concern.name,):
        if name in known and _supersedes(known[name], values.get(name)):
            values[name] = _plain(known[name])
    return replace(concern, values=values)


def _plain(given: Input) -> Input:
    """Return an input as it comes back from the store, so that storing an alert does not change it."""
    return Input(*astuple(given))


def _supersedes(given: Input, earlier: Input | None) -> bool:
    return earlier is None or (given.time or UNDATED) >= (earlier.time or UNDATED)


def has_worsened(context: Context, concern: Concern) -> bool:
    """Say whether a concern has reached a higher band than people were told of, or is a whole step above its best."""
    severity = severity_of(context.bedside, concern)
    return is_in_higher_band(severity, concern) or _is_step_above(context, concern, severity, concern.best)


def is_beyond_what_was_told(context: Context, concern: Concern) -> bool:
    severity = severity_of(context.bedside, concern)
    return is_in_higher_band(severity, concern) or _is_step_above(context, concern, severity, concern.told)


def is_in_higher_band(severity: Severity, concern: Concern) -> bool:
    return severity.band is not None and BANDS.index(severity.band) > BANDS.index(concern.band)


def _is_step_above(context: Context, concern: Concern, severity: Severity, level: float) -> bool:
    step = context.policy.worsening_step("points") if concern.name == NEWS2 else 1
    return severity.band is not None and round(severity.level - level, 9) >= step


def after_measurement(context: Context, concern: Concern) -> Concern | None:
    """Return a concern once its new values have counted towards its best and its recovery, or None if it is over."""
    severity = severity_of(context.bedside, concern)
    concern = _with_best(concern, severity.level)
    if severity.band:
        return replace(concern, better_since=None, times_better=0)
    time = last_measured(concern)
    since = concern.better_since or time
    times = concern.times_better + 1
    if severity.is_clear or context.policy.is_lasting_recovery(times, time - since):
        return None
    return replace(concern, better_since=since, times_better=times)


def _with_best(concern: Concern, level: float) -> Concern:
    """A monitor's total wavers from minute to minute, so there the best is a level that has held for an hour."""
    time = last_measured(concern)
    newest = (given for given in concern.values.values() if given.time == time)
    is_monitored = concern.name == NEWS2 and any(given.preliminary for given in newest)
    if not is_monitored:
        return replace(concern, best=min(concern.best, level), recent_worst=None)
    worst, since = concern.recent_worst or (level, time)
    worst = max(worst, level)
    if time - since < _MONITORED_BEST_LASTS:
        return replace(concern, recent_worst=(worst, since))
    return replace(concern, best=min(concern.best, worst), recent_worst=(level, time))


def after_correction(
    rules: BedsideRules, concerns: Iterable[Concern], cause: Observation | None, evidence: Evidence
) -> tuple[Concern, ...]:
    """Return those of an alert's concerns that its corrected results still give. `cause` is its own observation."""
    known = cause.assessment.bedside.inputs if cause else {}
    standing = []
    for concern in concerns:
        values = {
            name: given if evidence.still_says(name, given) else known.get(name)
            for name, given in concern.values.items()
        }
        corrected = replace(concern, values={name: _plain(given) for name, given in values.items() if given})
        severity = severity_of(rules, corrected)
        if severity.band:
            standing.append(replace(corrected, best=min(concern.best, severity.level)))
        elif corrected.values == concern.values and concern.better_since:
            standing.append(concern)
    return tuple(standing)


def sources_of(concerns: Iterable[Concern]) -> list[str]:
    """Return the sources of the results behind some concerns."""
    values = (given for concern in concerns for given in concern.values.values())
    return [source for given in values for source in given.sources]


def abnormal_inputs(rules: BedsideRules, concern: Concern) -> list[str]:
    """Return the inputs that make a concern one, the worst first."""
    if concern.name != NEWS2:
        return [concern.name]
    news2 = rules.news2(concern.values)
    return list(news2.signs) if news2 else []


def in_words(rules: BedsideRules, concern: Concern) -> str:
    """Return a concern for a reader, such as "NEWS2 6 (SpO2 88%, heart rate 135/min)" or "potassium 7 mmol/L"."""
    values = concern.values
    abnormal = ", ".join(describe(rules.analytes[name], values[name]) for name in abnormal_inputs(rules, concern))
    news2 = rules.news2(values) if concern.name == NEWS2 else None
    return f"NEWS2 {news2.words} ({abnormal})" if news2 else abnormal
