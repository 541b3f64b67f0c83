"""A patient's summary as a CDS Hooks card."""

import re
from collections.abc import Mapping
from datetime import datetime
from textwrap import shorten
from typing import Any

from wardwatch.adapters.presentation.patient_summary import PatientSummary, Risk
from wardwatch.adapters.presentation.wording import FAULT_WARNINGS, ago, percent_range, printable
from wardwatch.engine.alerts import Alert
from wardwatch.engine.models.manifest import Manifest

# This matches what could start markup, or a link that a client makes by itself.
_MARKUP = re.compile(r"[\\`*_\[\]<>&~|!#@]|:(?=//)|(?<=www)\.", re.IGNORECASE)
# CDS Hooks allows a card's summary fewer than 140 characters.
_MAX_HEADLINE = 139
_SHORTEST_TITLE = "Risk…"
_MAX_MISSING_SHOWN = 8
_MAX_COURSE_SHOWN = 5
_OVERRIDE_REASONS = {
    "known": "Already being managed",
    "goals": "Not in line with the goals of care",
    "wrong": "The data is wrong",
}


def card(
    summary: PatientSummary,
    *,
    card_id: str,
    manifest: Manifest,
    now: datetime,
    alert: Alert | None,
    health: Mapping[str, Any],
    link: str | None,
) -> dict[str, Any]:
    """Return the card for one patient, as JSON.

    `alert` is their open alert, and `link` is their page on the board. `health` is the ward's, or is empty for a
    patient who was not scored from the ward's feed.
    """
    is_feed_lost = not health.get("ready", True)
    faults = health.get("faults", {})
    has_drift = bool(faults.get("drift"))
    warning = ("Feed lost. " if is_feed_lost else "") + ("Lab units in doubt. " if has_drift else "")
    facts = _facts_about_the_ward(is_feed_lost, faults) | _facts_about_the_patient(summary, manifest, now, alert)
    shown: dict[str, Any] = {
        "uuid": card_id,
        "summary": _headline(warning, manifest.risk_title, _finding(summary, now)),
        "indicator": _indicator(summary.risk, alert, is_in_doubt=is_feed_lost or has_drift),
        "detail": "\n".join(f"- **{title}:** {_escaped(text)}" for title, text in facts.items() if text),
        "source": {"label": "wardwatch"},
    }
    if alert and not alert.acknowledged_by:
        shown["suggestions"] = [{"label": "Acknowledge the alert", "uuid": card_id}]
        shown["selectionBehavior"] = "at-most-one"
        shown["overrideReasons"] = [
            {"system": "urn:wardwatch:override", "code": code, "display": words}
            for code, words in _OVERRIDE_REASONS.items()
        ]
    if link:
        shown["links"] = [{"label": "Open on the ward board", "url": link, "type": "absolute"}]
    return shown


def _headline(warning: str, title: str, finding: str) -> str:
    """Join the three parts. If they are too long, the title gives way, so that the risk itself is never cut off."""
    room = _MAX_HEADLINE - len(f"{warning}: {finding}")
    title = shorten(title, max(room, len(_SHORTEST_TITLE)), placeholder="…")
    return f"{warning}{title}: {finding}"[:_MAX_HEADLINE]


def _finding(summary: PatientSummary, now: datetime) -> str:
    problem = "cannot score" if summary.why_unscored else "out of date"
    risk = summary.risk
    if risk is None:
        return problem
    figure = risk.words if risk.probability is None else f"{risk.words} ({risk.band_label})"
    age = ago(now - risk.time) if risk.time else ""
    if summary.current_risk(now):
        return f"{figure}, {summary.trend_phrase}. Panel: {age}"
    return f"{problem}. Last scored {figure}, {age}"


def _indicator(risk: Risk | None, alert: Alert | None, is_in_doubt: bool) -> str:
    if alert and not alert.acknowledged_by and not alert.snoozed_until:
        return "critical"
    if is_in_doubt or (risk and risk.band in ("high", "very_high")):
        return "warning"
    return "info"


def _facts_about_the_ward(is_feed_lost: bool, faults: Mapping[str, str]) -> dict[str, str | None]:
    return {
        "Warning": "The feed of results is not working, so there may be newer ones" if is_feed_lost else "",
        "Fault": ". ".join(warning for part, warning in FAULT_WARNINGS.items() if part in faults),
        "The risk may be wrong": faults.get("drift"),
    }


def _facts_about_the_patient(
    summary: PatientSummary, manifest: Manifest, now: datetime, alert: Alert | None
) -> dict[str, str | None]:
    interval = summary.interval if summary.current_risk(now) else None
    course = summary.course[-_MAX_COURSE_SHOWN:]
    model = summary.model or f"{manifest.name} {manifest.version}"
    return {
        "The record conflicts with itself": "; ".join(summary.conflicts),
        "Cannot score, because": summary.why_unscored,
        "Interval, given what is missing": percent_range(interval) if interval else "",
        "Course": ", ".join(risk.words for risk in course) if len(course) > 1 else "",
        "Main drivers": summary.drivers,
        "Oldest lab used": ago(now - summary.oldest_lab) if summary.oldest_lab else "",
        "Missing": _first_few(summary.missing),
        "Most informative next test": summary.next_test,
        "Take care": "; ".join((*summary.remarks, *manifest.assumptions)),
        "Alert acknowledged by": alert.acknowledged_by if alert else "",
        "Meant for": manifest.population.description,
        "Model": f"{model}. {manifest.caution} Not a certified medical device.",
    }


def _first_few(labels: list[str]) -> str:
    listed = ", ".join(labels[:_MAX_MISSING_SHOWN])
    left_out = len(labels) - _MAX_MISSING_SHOWN
    return f"{listed} and {left_out} more" if left_out > 0 else listed


def _escaped(text: str) -> str:
    """Return Markdown that shows the text as it is."""
    return _MARKUP.sub(lambda match: "\\" + match[0], printable(text))
