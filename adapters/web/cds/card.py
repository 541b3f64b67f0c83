"""A patient's summary as a CDS Hooks card."""

import re
from collections.abc import Mapping
from datetime import datetime
from textwrap import shorten
from typing import Any

from wardwatch.adapters.presentation.bedside import NO_RISK_MODEL, is_news2, is_overdue, news2_cautions, news2_figure
from wardwatch.adapters.presentation.patient_summary import PatientSummary
from wardwatch.adapters.presentation.urgency import Urgency, earlier_findings, urgency
from wardwatch.adapters.presentation.wording import FAULT_WARNINGS, ago, capitalized, percent_range, printable
from wardwatch.engine.alerts import Alert
from wardwatch.engine.models.manifest import Manifest

# This matches what could start markup, or a link that a client makes by itself.
_MARKUP = re.compile(r"[\\`*_\[\]<>&~|!#@]|:(?=//)|(?<=www)\.", re.IGNORECASE)
# CDS Hooks allows a card's summary fewer than 140 characters.
_MAX_HEADLINE = 139
_SHORTEST_TITLE = "Risk…"
_MAX_MISSING_SHOWN = 8
_MAX_COURSE_SHOWN = 5
_MAX_ALERT_LENGTH = 45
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
    warning += "Scoring failed. " if summary.has_failed else ""
    own = urgency(summary, alert)
    facts = _facts_about_the_ward(is_feed_lost, faults) | _facts_from_the_bedside(summary, own, now, alert)
    findings = _findings(summary, own, now, alert)
    if summary.is_outside_population or (is_news2(manifest) and findings):
        no_risk = f"{capitalized(NO_RISK_MODEL)}." if summary.is_outside_population else ""
        headline = shorten(f"{warning}{findings or 'No NEWS2. '}{no_risk}", _MAX_HEADLINE, placeholder="…")
    else:
        risk = _risk_in_words(summary, own, now)
        headline = _headline(warning + findings, manifest.risk_title, risk)
        if not headline.endswith(risk):
            facts[manifest.risk_title] = risk
    facts |= _facts_about_the_risk(summary, manifest, now)
    shown: dict[str, Any] = {
        "uuid": card_id,
        "summary": headline,
        "indicator": _indicator(own, alert, is_in_doubt=bool(warning) or is_overdue(summary.news2, now)),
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
    """Join the three parts. If they are too long, the title gives way first."""
    room = _MAX_HEADLINE - len(f"{warning}: {finding}")
    title = shorten(title, max(room, len(_SHORTEST_TITLE)), placeholder="…")
    return f"{warning}{title}: {finding}"[:_MAX_HEADLINE]


def _findings(summary: PatientSummary, own: Urgency, now: datetime, alert: Alert | None) -> str:
    """Return the sentences on NEWS2 and critical values that start a headline."""
    sentences = []
    if news2 := summary.news2:
        overdue = ", overdue" if is_overdue(news2, now) else ""
        unconfirmed = ", not confirmed yet" if summary.vital_signs.unconfirmed else ""
        sentences.append(f"NEWS2 {news2_figure(news2, own.label(news2.band, news2.label))}{overdue}{unconfirmed}")
    if summary.critical:
        sentences.append(f"Critical {_first_few(summary.critical, most=1)}")
    if earlier := earlier_findings(summary, alert):
        sentences.append(f"Open alert: {shorten('; '.join(earlier), _MAX_ALERT_LENGTH, placeholder='…')}")
    return "".join(f"{sentence}. " for sentence in sentences)


def _risk_in_words(summary: PatientSummary, own: Urgency, now: datetime) -> str:
    problem = "cannot score" if summary.why_unscored else "out of date"
    risk = summary.risk
    if risk is None:
        return problem
    label = own.risk_label(risk.band, risk.band_label)
    figure = label if risk.probability is None else f"{risk.words} ({label})"
    age = ago(now - risk.time) if risk.time else ""
    if summary.current_risk(now):
        return f"{figure}, {summary.trend_phrase}. Panel: {age}"
    return f"{problem}. Last scored {figure}, {age}"


def _indicator(own: Urgency, alert: Alert | None, is_in_doubt: bool) -> str:
    if alert and not alert.acknowledged_by and not alert.snoozed_until:
        return "critical"
    if is_in_doubt or own.finding or own.band in ("high", "very_high"):
        return "warning"
    return "info"


def _facts_about_the_ward(is_feed_lost: bool, faults: Mapping[str, str]) -> dict[str, str | None]:
    return {
        "Warning": "The feed of results is not working, so there may be newer ones" if is_feed_lost else "",
        "Fault": ". ".join(warning for part, warning in FAULT_WARNINGS.items() if part in faults),
        "The risk may be wrong": faults.get("drift"),
    }


def _facts_from_the_bedside(
    summary: PatientSummary, own: Urgency, now: datetime, alert: Alert | None
) -> dict[str, str | None]:
    news2 = summary.news2
    signs = summary.vital_signs
    due = news2.due if news2 and is_overdue(news2, now) else None
    return {
        "The record conflicts with itself": "; ".join(summary.conflicts),
        "Critical values": ", ".join(summary.critical),
        "NEWS2": news2_figure(news2, own.label(news2.band, news2.label)) if news2 else "",
        "Response to NEWS2": news2.response if news2 and own.label(news2.band, news2.label) else "",
        "Signs that score": ", ".join(signs.scoring),
        "Vital signs": ago(now - signs.time) if signs.time else "",
        "Observations are overdue": f"they were due {ago(now - due)}" if due else "",
        "About NEWS2": "; ".join(news2_cautions(news2, signs)),
        "Alert raised for": "; ".join(alert.findings) if alert else "",
        "Pages are held": summary.pages_stopped or (alert.held if alert else ""),
        "Alert acknowledged by": alert.acknowledged_by if alert else "",
    }


def _facts_about_the_risk(summary: PatientSummary, manifest: Manifest, now: datetime) -> dict[str, str | None]:
    if summary.is_outside_population:
        return {"Risk": f"{capitalized(summary.why_unscored)}. Not a certified medical device."}
    interval = summary.interval if summary.current_risk(now) else None
    course = summary.course[-_MAX_COURSE_SHOWN:]
    model = summary.model or f"{manifest.name} {manifest.version}"
    about_the_model: dict[str, str | None] = {
        "Meant for": manifest.population.description,
        "Model": f"{model}. {manifest.caution} Not a certified medical device.",
    }
    if is_news2(manifest) and summary.news2 and not summary.has_failed:
        return {"Take care": "; ".join(summary.remarks), **about_the_model}
    return {
        "Cannot score, because": summary.why_unscored,
        "Interval, given what is missing": percent_range(interval) if interval else "",
        "Course": ", ".join(risk.words for risk in course) if len(course) > 1 else "",
        "Main drivers": summary.drivers,
        "Oldest lab used": ago(now - summary.oldest_lab) if summary.oldest_lab else "",
        "Missing": _first_few(summary.missing, most=_MAX_MISSING_SHOWN),
        "Most informative next test": summary.next_test,
        "Take care": "; ".join((*summary.remarks, *manifest.assumptions)),
        **about_the_model,
    }


def _first_few(labels: list[str], most: int) -> str:
    listed = ", ".join(labels[:most])
    left_out = len(labels) - most
    return f"{listed} and {left_out} more" if left_out > 0 else listed


def _escaped(text: str) -> str:
    """Return Markdown that shows the text as it is."""
    return _MARKUP.sub(lambda match: "\\" + match[0], printable(text))
