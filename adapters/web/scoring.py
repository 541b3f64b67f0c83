"""`POST /score`, which stores nothing."""

import codecs
from collections.abc import Mapping
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from starlette.concurrency import run_in_threadpool

from wardwatch.adapters.presentation.bedside import news2_as_json
from wardwatch.adapters.presentation.jsonl import answer_as_json, as_json
from wardwatch.adapters.presentation.wording import no_panel_reason
from wardwatch.adapters.settings import Settings
from wardwatch.adapters.web.access import needs
from wardwatch.adapters.web.bodies import decode_json, json_response, read_body, read_fhir
from wardwatch.adapters.web.openapi import request_body
from wardwatch.engine.bedside.findings import Bedside
from wardwatch.engine.bedside.given import BedsideReader
from wardwatch.engine.models.folder import load, shipped_models
from wardwatch.engine.models.model import Model
from wardwatch.engine.ward import Ward

_MAX_PROBLEMS_SHOWN = 5
_EXAMPLE = {"age": 70, "ldh": 420, "crp": [9.5, "mg/dL"], "lymphocytes_pct": 12, "neutrophils_pct": 81}
_QUERY_PARAMETERS = [
    {"name": "model", "in": "query", "description": "By default, the ward's", "schema": {"type": "string"}},
    {"name": "all", "in": "query", "description": "For a Bundle: every panel's", "schema": {"type": "boolean"}},
]


class ModelRegistry:
    """The models that a caller may ask for: the ward's and the shipped ones. A caller can never name a folder."""

    def __init__(self, ward_models: Mapping[str, Model]) -> None:
        self._loaded = dict(ward_models)
        self.names = list(dict.fromkeys((*ward_models, *shipped_models())))

    def get(self, name: object) -> Model:
        """Return the model of this name, or the ward's first if no name is given. Raises a 422 for any other."""
        name = name or self.names[0]
        if not isinstance(name, str) or name not in self.names:
            raise HTTPException(422, f"The model must be one of {', '.join(self.names)}")
        if name not in self._loaded:
            self._loaded[name] = load(name)
        return self._loaded[name]


def add_scoring_route(router: APIRouter, registry: ModelRegistry, settings: Settings) -> None:
    """Add `POST /score`.

    It reads its own query and checks its own right, since FastAPI takes longer over those than a score takes.
    """
    check_may_read = needs("read")
    bedside = BedsideReader(settings.bedside)
    description = request_body(dict[str, Any], _EXAMPLE) | {"parameters": _QUERY_PARAMETERS}

    @router.post("/score", tags=["Scoring"], openapi_extra=description)
    async def score(request: Request) -> Response:
        """Takes named values or a Bundle, and gives an assessment. For a Bundle it is the latest panel's."""
        await check_may_read(request)
        query: Mapping[str, str] = request.query_params if request.scope["query_string"] else {}
        body = (await read_body(request, settings.http.max_bytes)).removeprefix(codecs.BOM_UTF8)
        if b'"resourceType"' in body:
            model = registry.get(query.get("model"))
            every_panel = query.get("all", "").lower() in ("true", "1")
            return await run_in_threadpool(_score_bundle, body, model, settings, every_panel=every_panel)
        values = decode_json(body, dict[str, Any])
        model = registry.get(values.pop("model", query.get("model")))
        # The values may stand by themselves, or inside an object named "values".
        if list(values) == ["values"] and isinstance(values["values"], dict):
            values = values["values"]
        return json_response(answer_as_json(model.score(values)) | _findings_as_json(bedside.findings(values)))


def _findings_as_json(findings: Bedside) -> dict[str, Any]:
    return news2_as_json(findings.news2) | {"critical": findings.critical}


def _score_bundle(body: bytes, model: Model, settings: Settings, *, every_panel: bool) -> Response:
    records, report = read_fhir(body)
    # What could not be read might be the newest result, so nothing is scored without it.
    if report.unreadable:
        raise HTTPException(422, "; ".join(map(str, report.unreadable[:_MAX_PROBLEMS_SHOWN])))
    ward = Ward(model, settings)
    ward.charts.add(records)
    assessments = ward.assessments()
    if every_panel:
        return json_response([as_json(assessment) for assessment in assessments])
    if not assessments:
        raise HTTPException(422, no_panel_reason(model.manifest.trigger).capitalize())
    charts = ward.charts.each(ward.charts.patients())
    patients = [chart.patient for chart in charts if chart.patient and not chart.merged_into]
    if len(patients) > 1:
        raise HTTPException(422, "This holds several patients; ask with ?all=true for a list")
    return json_response(as_json(assessments[-1]))
