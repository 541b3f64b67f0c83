"""Gathers what each of the board's three pages shows."""

from collections import Counter
from datetime import datetime
from typing import Any

from fastapi import HTTPException, Request, Response

from wardwatch.adapters.monitor import Monitor
from wardwatch.adapters.presentation.patient_summary import Risk
from wardwatch.adapters.store import queries
from wardwatch.adapters.store.audit import Views
from wardwatch.adapters.web.access import caller_of
from wardwatch.adapters.web.board.course import RiskScale, TimeAxis
from wardwatch.adapters.web.board.nomogram import nomogram
from wardwatch.adapters.web.board.rendering import render
from wardwatch.adapters.web.scoring import ModelRegistry
from wardwatch.engine.errors import InputError
from wardwatch.engine.models.manifest import Manifest
from wardwatch.engine.models.model import Assessment
from wardwatch.engine.models.recalibrated import unwrapped
from wardwatch.engine.models.rules import RuleScorer

_MAX_TYPED_LENGTH = 100


class BoardPages:
    """The pages. Each public method is a route, and its parameters after `request` come from the query."""

    def __init__(self, monitor: Monitor, *, views: Views, registry: ModelRegistry, notice: str) -> None:
        self._monitor = monitor
        self._views = views
        self._registry = registry
        self._notice = notice
        self._scale = RiskScale(monitor.model.manifest)

    def ward(self, request: Request, ward: str | None = None) -> Response:
        """Show every watched patient, or those of one ward, with the highest risk first."""
        self._views.record(caller_of(request).who, "board")
        summaries = queries.patient_summaries(self._monitor.database)
        now = self._monitor.clock()
        alerts = {alert.patient: alert for alert in self._monitor.alerts()}
        awaiting_answer = {
            patient for patient, alert in alerts.items() if not alert.acknowledged_by and not alert.snoozed_until
        }
        rows = [(patient, summary) for patient, summary in sorted(summaries.items()) if ward in (None, summary.ward)]
        rows.sort(key=lambda row: row[1].rank, reverse=True)
        return self._render(
            request,
            "ward",
            ward=ward,
            wards=sorted(Counter(summary.ward for summary in summaries.values()).items()),
            alerts=alerts,
            unacknowledged=[(patient, summary) for patient, summary in rows if patient in awaiting_answer],
            scored=[(patient, summary) for patient, summary in rows if summary.current_risk(now)],
            unscored=[(patient, summary) for patient, summary in rows if not summary.current_risk(now)],
        )

    def patient(self, request: Request, id: str, panel: str = "") -> Response:
        """Show one patient's course and alerts, and the inputs of one panel: by default, the latest."""
        assessments = self._monitor.assessments(id)
        if assessments is None:
            raise HTTPException(404, "This patient is not known")
        self._views.record(caller_of(request).who, "patient", id)
        manifest = self._monitor.model.manifest
        panels = [_as_panel(assessment, manifest) for assessment in assessments if assessment["time"]]
        context: dict[str, Any] = {
            "patient": id,
            "summary": queries.patient_summaries(self._monitor.database, id).get(id),
            "alerts": self._monitor.alerts(closed=True, patient=id),
            "panels": panels,
        }
        if panels:
            chosen = next((candidate for candidate in panels if candidate["id"] == panel), panels[-1])
            context |= {
                "time_axis": TimeAxis(panels[0]["time"], panels[-1]["time"], self._monitor.settings.zone),
                "chosen": chosen,
                "values": {name: given["value"] for name, given in chosen["inputs"].items()},
            }
        return self._render(request, "patient", **context)

    def what_if(self, request: Request, model: str = "") -> Response:
        """Show a form for a model's inputs, and the score of whatever has been typed into it."""
        chosen = self._registry.get(model)
        query = request.query_params
        typed = {name: query.get(name, "").strip()[:_MAX_TYPED_LENGTH] for name in ("age", *chosen.inputs)}
        assessment = None
        problem = ""
        if any(typed.values()):
            try:
                assessment = chosen.score(typed)
            except InputError as error:
                problem = str(error)
        return self._render(
            request,
            "what-if",
            model=chosen,
            models=self._registry.names,
            typed=typed,
            assessment=assessment,
            problem=problem,
            axes=nomogram(assessment) if assessment else [],
            rule_path=_rule_path(assessment) if assessment else [],
        )

    def _render(self, request: Request, template: str, **context: Any) -> Response:
        """Render a page, with what the frame around every page needs."""
        monitor = self._monitor
        frame = {
            "caller": caller_of(request),
            "health": monitor.health(),
            "drift": monitor.drift(),
            "notice": self._notice,
            "now": monitor.clock(),
            "zone": monitor.settings.zone,
            "refresh": monitor.settings.http.refresh_seconds,
            "scale": self._scale,
            "model": monitor.model,
            # These are the site's inputs and those of the ward's model, whichever model the page is about.
            "ward_analytes": monitor.settings.analytes.extended(monitor.model.analytes.declarations),
        }
        return render(template, frame | context)


def _as_panel(assessment: dict[str, Any], manifest: Manifest) -> dict[str, Any]:
    """Return a stored assessment with its times parsed, and with its `risk`, which is None if it has no score."""
    time = datetime.fromisoformat(assessment["time"])
    inputs = {
        name: given | {"time": datetime.fromisoformat(given["time"]) if given["time"] else None}
        for name, given in assessment["inputs"].items()
    }
    risk = None
    if band := assessment["band"]:
        risk = Risk(
            time=time,
            band=band,
            probability=assessment["probability"],
            points=assessment["points"],
            label=manifest.band_label(band),
        )
    return assessment | {"time": time, "inputs": inputs, "risk": risk}


def _rule_path(assessment: Assessment) -> list[tuple[str, str]]:
    """Return each test that led to the rule, with the input that it is about. Other kinds of model have none."""
    model = assessment.scored_by
    scorer = unwrapped(model.scorer)
    if not assessment.band or not isinstance(scorer, RuleScorer):
        return []
    return scorer.path(model.filled(assessment.row))
