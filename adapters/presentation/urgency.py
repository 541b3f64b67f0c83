"""The one order in which patients are shown. It joins the risk, NEWS2 and critical values."""

from collections.abc import Mapping
from typing import NamedTuple

from wardwatch.adapters.presentation.patient_summary import PatientSummary
from wardwatch.engine.alerts import Alert
from wardwatch.engine.alerts.concerns import CRITICAL_BAND
from wardwatch.engine.models.manifest import BANDS, Band


class Urgency(NamedTuple):
    """How soon a patient should be seen."""

    # The highest that anything gives them. It is None if nothing does.
    band: Band | None
    # What calls for a response whatever the risk: "NEWS2", "critical value" or "alert". It is empty if nothing does.
    finding: str
    # A key that sorts patients from the least urgent to the most.
    rank: tuple[float, ...]

    def label(self, band: Band | None, label: str) -> str:
        """Return the label of one of the patient's scores, or "" for a low one that a finding would contradict."""
        return "" if band == "low" and self.finding else label

    def risk_label(self, band: Band, label: str) -> str:
        """Return the label of the patient's risk, or in place of a low one, where to look."""
        return self.label(band, label) or f"see {self.finding}"


def urgency(summary: PatientSummary, alert: Alert | None = None) -> Urgency:
    """Return a patient's urgency, given their open alert.

    Age lowers nobody: the last risk and NEWS2 count however old they are, and an alert's findings until it ends.
    """
    news2 = summary.news2
    risk = summary.risk
    findings: dict[str, Band | None] = {
        "NEWS2": news2.band if news2 and news2.calls_for_response else None,
        "critical value": CRITICAL_BAND if summary.critical else None,
        "alert": max(alert.band, "moderate", key=BANDS.index) if alert and alert.findings else None,
    }
    finding = next((name for name, band in findings.items() if band), "")
    bands = (*findings.values(), news2.band if news2 else None, risk.band if risk else None)
    highest = max(filter(None, bands), key=BANDS.index, default=None)
    rank = (
        BANDS.index(highest or "low"),
        bool(finding),
        news2.points if news2 else 0,
        len(summary.critical),
        *(risk.rank if risk else (-1,)),
    )
    return Urgency(highest, finding, rank)


def earlier_findings(summary: PatientSummary, alert: Alert | None) -> tuple[str, ...]:
    """Return an open alert's findings if the summary no longer shows one of them, as when it has aged out."""
    if alert is None:
        return ()
    news2 = summary.news2
    shows_news2 = news2 and news2.calls_for_response and (not news2.missing or news2.points >= (alert.news2 or 0))
    shows_all = (alert.news2 is None or shows_news2) and len(alert.critical) <= len(summary.critical)
    return () if shows_all else alert.findings


class RankedPatient(NamedTuple):
    """A watched patient, with their open alert."""

    id: str
    summary: PatientSummary
    alert: Alert | None
    urgency: Urgency


def ranked(summaries: Mapping[str, PatientSummary], open_alerts: list[Alert]) -> list[RankedPatient]:
    """Return patients from the most urgent to the least. Equals are in the order of their ids."""
    alerts = {alert.patient: alert for alert in open_alerts}
    patients = [
        RankedPatient(name, summary, alerts.get(name), urgency(summary, alerts.get(name)))
        for name, summary in sorted(summaries.items())
    ]
    return sorted(patients, key=lambda patient: patient.urgency.rank, reverse=True)
