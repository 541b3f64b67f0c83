"""A patient at a glance, as a card."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from wardwatch.adapters.presentation.patient_summary import PatientSummary
from wardwatch.adapters.presentation.wording import FAULT_WARNINGS, ago, band_label, percent_range, printable
from wardwatch.engine.alerts import Alert
from wardwatch.engine.models.model import Model

# What could start markup, or a link that a client makes by itself.
_MARKUP = re.compile(r"[\\`*_\[\]<>&~|!#@]|:(?=//)|(?<=www)\.", re.IGNORECASE)
_MOST_MISSING = 8
_REASONS = {
    "known": "Already being managed",
    "goals": "Not in line with the goals of care",
    "wrong": "The data is wrong",
}


def _plain(text: str) -> str:
    return _MARKUP.sub(lambda match: "\\" + match[0], printable(text))


def card(
    name: str,
    seen: PatientSummary,
    model: Model,
    now: datetime,
    alert: Alert | None,
    health: Mapping[str, Any],
    link: str | None,
) -> dict[str, Any]:
    """`health` is the ward's, or empty for a patient who was not scored from its feed."""
    risk, stale = seen.risk, seen.is_stale(now)
    feed_lost, doubt = not health.get("ready", True), health.get("faults", {}).get("drift", "")
    age = ago(now - risk.time) if risk and risk.time else ""
    figure = risk and (risk.words if risk.probability is None else f"{risk.words} ({band_label(risk.band)})")
    is_current = bool(risk and not seen.obstacle and not stale)
    if is_current:
        summary = f"Risk of death in hospital: {figure}, {seen.trend.replace('first', 'first score')}. Panel: {age}"
    else:
        summary = "Risk of death in hospital: " + ("cannot score" if seen.obstacle else "out of date")
        summary += f". Last scored {figure}, {age}" if risk else ""
    more = len(seen.missing) - _MOST_MISSING
    facts = {
        "Warning": "The feed of results is not working, so there may be newer ones" if feed_lost else "",
        "Fault": ". ".join(words for part, words in FAULT_WARNINGS.items() if part in health.get("faults", {})),
        "The risk may be wrong": doubt,
        "The record conflicts with itself": "; ".join(seen.conflicts),
        "Cannot score, because": seen.obstacle,
        "Interval, given what is missing": percent_range(seen.interval) if seen.interval and is_current else "",
        "Course": ", ".join(each.words for each in seen.course[-5:]) if len(seen.course) > 1 else "",
        "Main drivers": seen.drivers,
        "Oldest lab used": ago(now - seen.oldest_lab) if seen.oldest_lab else "",
        "Missing": ", ".join(seen.missing[:_MOST_MISSING]) + (f" and {more} more" if more > 0 else ""),
        "Most informative next test": seen.next_test,
        "Take care": "; ".join((*seen.remarks, *model.manifest.assumptions)),
        "Alert acknowledged by": alert and alert.acknowledged_by,
        "Model": (
            f"{seen.model or f'{model.name} {model.version}'}. {model.manifest.caution} Not a certified medical device."
        ),
    }
    unheard = bool(alert and not alert.acknowledged_by and not alert.snoozed_until)
    worrying = feed_lost or doubt or bool(risk and risk.band in ("high", "very_high"))
    shown: dict[str, Any] = {
        "uuid": name,
        "summary": ("Feed lost. " * feed_lost + "Lab units in doubt. " * bool(doubt) + summary)[:139],
        "indicator": "critical" if unheard else "warning" if worrying else "info",
        "detail": "\n".join(f"- **{title}:** {_plain(text)}" for title, text in facts.items() if text),
        "source": {"label": "wardwatch"},
    }
    if alert and not alert.acknowledged_by:
        shown["suggestions"] = [{"label": "Acknowledge the alert", "uuid": name}]
        shown["selectionBehavior"] = "at-most-one"
        shown["overrideReasons"] = [
            {"system": "urn:wardwatch:override", "code": code, "display": words} for code, words in _REASONS.items()
        ]
    if link:
        shown["links"] = [{"label": "Open on the ward board", "url": link, "type": "absolute"}]
    return shown
