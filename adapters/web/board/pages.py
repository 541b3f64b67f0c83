"""Gathers what each of the board's three pages shows."""

from collections import Counter
from datetime import datetime, timedelta
from typing import Any

from fastapi import HTTPException, Request, Response

from wardwatch.adapters.monitor import Monitor
from wardwatch.adapters.presentation.bedside import is_news2, news2_as_json
from wardwatch.adapters.presentation.patient_summary import Risk
from wardwatch.adapters.presentation.urgency import RankedPatient, ranked, urgency
from wardwatch.adapters.store import queries
from wardwatch.adapters.store.audit import Views
from wardwatch.adapters.web.access import caller_of
from wardwatch.adapters.web.board.course import News2Scale, RiskScale, TimeAxis
from wardwatch.adapters.web.board.nomogram import nomogram
from wardwatch.adapters.web.board.rendering import render
from wardwatch.adapters.web.scoring import ModelRegistry
from wardwatch.engine.errors import InputError
from wardwatch.engine.models.manifest import Manifest
from wardwatch.engine.models.model import Assessment
from wardwatch.engine.models.recalibrated import unwrapped
from wardwatch.engine.models.rules import RuleScorer

_MAX_TYPED_LENGTH = 100
_MOST_PANELS = 60
_SHORTEST_COURSE = timedelta(days=1)
# An assessment that release 0.1.0 stored lacks these fields.
_NO_FINDINGS: dict[str, Any] = news2_as_json(None) | {"critical": (), "bedside_inputs": {}, "trigger": "labs"}


class BoardPages:
    """The pages. Each public method is a route, and its parameters after `request` come from the query."""

    def __init__(self, monitor: Monitor, *, views: Views, registry: ModelRegistry, notice: str) -> None:
        self._monitor = monitor
        self._views = views
        self._registry = registry
        self._notice = notice
        self._scale = RiskScale(monitor.model.manifest)

    def ward(self, request: Request, ward: str | None = None) -> Response:
        """Show every watched patient, or those of one ward, with the most urgent first."""
        self._views.record(caller_of(request).who, "board")
        summaries = queries.patient_summaries(self._monitor.database)
        now = self._monitor.clock()
        rows = [row for row in ranked(summaries, self._monitor.alerts()) if ward in (None, row.summary.ward)]
        return self._render(
            request,
            "ward",
            ward=ward,
            wards=sorted(Counter(summary.ward for summary in summaries.values()).items()),
            unacknowledged=[row for row in rows if _awaits_answer(row)],
            scored=[row for row in rows if _has_score(row, now)],
            unscored=[row for row in rows if not _has_score(row, now)],
        )

    def patient(self, request: Request, id: str, panel: str = "", whole: bool = False) -> Response:
        """Show one patient's course and alerts, and the inputs of one panel: by default, the latest.

        A long course is cut to its last days, unless `whole`.
        """
        assessments = self._monitor.assessments(id)
        if assessments is None:
            raise HTTPException(404, "This patient is not known")
        self._views.record(caller_of(request).who, "patient", id)
        summary = queries.patient_summaries(self._monitor.database, id).get(id)
        alerts = self._monitor.alerts(closed=True, patient=id)
        open_alert = next((alert for alert in alerts if alert.state == "open"), None)
        manifest = self._monitor.model.manifest
        every_panel = [_as_panel(assessment, manifest) for assessment in assessments if assessment["time"]]
        panels = every_panel if whole else _latest_days(every_panel)
        context: dict[str, Any] = {
            "patient": id,
            "summary": summary,
            "urgency": urgency(summary, open_alert) if summary else None,
            "alerts": alerts,
            "panels": panels,
            "whole": whole,
            "earlier_panels": len(every_panel) - len(panels),
        }
        if panels:
            chosen = next((candidate for candidate in every_panel if candidate["id"] == panel), panels[-1])
            context |= {
                "time_axis": TimeAxis(panels[0]["time"], panels[-1]["time"], self._monitor.settings.zone),
                "news2_scale": News2Scale(max(each["news2"] or 0 for each in panels)),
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
            "is_news2_alone": is_news2(monitor.model.manifest),
            # These are the site's inputs and those of the ward's model, whichever model the page is about.
            "ward_analytes": monitor.settings.analytes.extended(monitor.model.analytes.declarations),
        }
        return render(template, frame | context)


def _awaits_answer(patient: RankedPatient) -> bool:
    """A clinician who has stopped a patient's pages has answered for their alerts too."""
    alert = patient.alert
    return bool(alert and not (alert.acknowledged_by or alert.snoozed_until or patient.summary.pages_stopped))


def _has_score(patient: RankedPatient, now: datetime) -> bool:
    return bool(patient.summary.current_risk(now) or patient.summary.news2 or patient.urgency.finding)


def _latest_days(panels: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the last panels, as many as can be told apart in a picture, but at least those of the last day."""
    first = max(len(panels) - _MOST_PANELS, 0)
    while first and panels[-1]["time"] - panels[first - 1]["time"] <= _SHORTEST_COURSE:
        first -= 1
    return panels[first:]


def _with_times(inputs: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    return {
        name: given | {"time": datetime.fromisoformat(given["time"]) if given["time"] else None}
        for name, given in inputs.items()
    }


def _as_panel(assessment: dict[str, Any], manifest: Manifest) -> dict[str, Any]:
    """Return a stored assessment with its times parsed, and with its `risk`, which is None if it has no score."""
    time = datetime.fromisoformat(assessment["time"])
    risk = None
    if band := assessment["band"]:
        risk = Risk(
            time=time,
            band=band,
            probability=assessment["probability"],
            points=assessment["points"],
            label=manifest.band_label(band),
        )
    panel = _NO_FINDINGS | assessment
    inputs = {name: _with_times(panel[name]) for name in ("inputs", "bedside_inputs")}
    return panel | inputs | {"time": time, "risk": risk}


def _rule_path(assessment: Assessment) -> list[tuple[str, str]]:
    """Return each test that led to the rule, with the input that it is about. Other kinds of model have none."""
    model = assessment.scored_by
    scorer = unwrapped(model.scorer)
    if not assessment.band or not isinstance(scorer, RuleScorer):
        return []
    return scorer.path(model.filled(assessment.row))
