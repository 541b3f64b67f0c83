"""Chooses the threshold of risk that keeps a ward within a number of alerts per 100 patient-days."""

from typing import Any, NamedTuple

from msgspec import Struct

from wardwatch.engine.alerts import AlertPolicy
from wardwatch.training.replay.burden import Burden, Replay, raised_only_by

# The search for a threshold first goes down in steps of this many hundredths.
_COARSE_STEP = 7
_IN_WORDS = {"news2": "NEWS2", "critical": "critical values"}


class Choice(Struct):
    """Settings for `[alerts]`, and what they would have done."""

    settings: dict[str, Any]
    burden: Burden


class Advice(NamedTuple):
    """The answer to a budget, in words and in figures."""

    lines: list[str]
    within_budget: Choice | None = None
    # Where NEWS2 and critical values leave no room, this would keep the risk's own alerts within the budget.
    for_risk_alone: Choice | None = None


def budget_advice(replay: Replay, policy: AlertPolicy, budget: float) -> Advice:
    """Return the threshold for a budget, which counts all alerts, or else say why there is none."""
    within = f"Within {budget:g} alerts per 100 patient-days"
    if choice := _choice(replay, policy, budget):
        return Advice([f"{within}, set {_in_words(choice, replay)}"], choice)
    others = [source for source in policy.raised_by if source != "risk"]
    rate = replay.burden(raised_only_by(others, policy)).alerts_per_100_patient_days if others else 0
    lines = [f"{within}, there is no threshold: even 0.99 sends more."]
    if not rate > 0:
        return Advice(lines)
    sending = [source for source in others if replay.burden(raised_only_by([source], policy)).alerts]
    names = " and ".join(_IN_WORDS[source] for source in sending)
    lines.append(
        f"A threshold is only for the risk, and {names} alone would send {rate:.1f}. Raise the budget, or choose what "
        "pages where with `units` under [alerts]."
    )
    if alone := _choice(replay, raised_only_by(["risk"], policy), budget):
        del alone.settings["raised_by"]
        lines.append(f"To hold only the risk's own alerts to that budget, set {_in_words(alone, replay)}")
    return Advice(lines, for_risk_alone=alone)


def _choice(replay: Replay, policy: AlertPolicy, budget: float) -> Choice | None:
    """Return the lowest threshold that stays within a budget, or None if even 0.99 does not.

    The search comes down from 0.99 and stops at the first that sends more, because a very low threshold can send
    fewer alerts than a higher one: its alerts never end.
    """
    # The alerts for a rise may exceed the budget by themselves.
    without_rises = policy.model_copy(update={"rise": 1.0})
    for rules in (policy, without_rises):
        if coarse := _lowest_threshold(replay, rules, budget, hundredths=range(99, 0, -_COARSE_STEP)):
            start = round(100 * (coarse.threshold or 0))
            finer = range(start - 1, max(start - _COARSE_STEP, 0), -1)
            chosen = _lowest_threshold(replay, rules, budget, hundredths=finer) or coarse
            return Choice(chosen.model_dump(exclude_defaults=True), replay.burden(chosen))
    return None


def _lowest_threshold(replay: Replay, policy: AlertPolicy, budget: float, hundredths: range) -> AlertPolicy | None:
    lowest = None
    for threshold in hundredths:
        trial = policy.model_copy(update={"threshold": threshold / 100})
        if not replay.burden(trial).alerts_per_100_patient_days <= budget:
            break
        lowest = trial
    return lowest


def _in_words(choice: Choice, replay: Replay) -> str:
    """The search changes only numbers, so the lists of sources and units need no repeating."""
    numbers = {key: value for key, value in choice.settings.items() if isinstance(value, int | float)}
    listed = ", ".join(f"{key} = {value:g}" for key, value in numbers.items())
    return (
        f"{listed} under [alerts]: {choice.burden.alerts_per_100_patient_days:.1f} alerts per 100 patient-days, and "
        f"{choice.burden.deaths_missed:,} of {len(replay.deaths):,} deaths missed."
    )
