"""`POST /score`, which stores nothing."""

import codecs
from collections.abc import Mapping
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from starlette.concurrency import run_in_threadpool

from wardwatch.adapters.presentation import jsonl
from wardwatch.adapters.settings import Settings
from wardwatch.adapters.web.access import needs
from wardwatch.adapters.web.bodies import as_json, body_of, decoded, takes
from wardwatch.adapters.web.feed import read_fhir
from wardwatch.engine.errors import InputError
from wardwatch.engine.models.folder import load, shipped_models
from wardwatch.engine.models.model import Model
from wardwatch.engine.ward import Ward

_EXAMPLE = {"age": 70, "ldh": 420, "crp": [9.5, "mg/dL"], "lymphocytes_pct": 12, "neutrophils_pct": 81}
_QUERY = [
    {"name": "model", "in": "query", "description": "By default, the ward's", "schema": {"type": "string"}},
    {"name": "all", "in": "query", "description": "For a Bundle: every panel's", "schema": {"type": "boolean"}},
]


class ModelRegistry:
    """The ward's models and the shipped ones. A caller can never name a folder."""

    def __init__(self, own: Mapping[str, Model]) -> None:
        self._loaded = dict(own)
        self.names = list(dict.fromkeys((*own, *shipped_models())))

    def get(self, name: object) -> Model:
        name = name or self.names[0]
        if not isinstance(name, str) or name not in self.names:
            raise HTTPException(422, f"The model must be one of {', '.join(self.names)}")
        if name not in self._loaded:
            self._loaded[name] = load(name)
        return self._loaded[name]


def add_scoring_route(router: APIRouter, registry: ModelRegistry, settings: Settings) -> None:
    """It reads its own query and checks its own right, since FastAPI takes longer over those than a score takes."""
    limit, may_read = settings.http.max_bytes, needs("read")

    def score_bundle(body: bytes, model: Model, every: bool) -> Response:
        (records, report), ward = read_fhir(body), Ward(model, settings)
        if report.unreadable:  # it might be the newest result
            raise HTTPException(422, "; ".join(map(str, report.unreadable[:5])))
        ward.charts.add(records)
        assessments = ward.assessments()
        if every:
            return as_json(list(map(jsonl.as_json, assessments)))
        if not assessments:
            raise HTTPException(422, "No usable panel holds a lab that this model takes")
        if sum(bool(chart.patient) and not chart.merged_into for chart in ward.charts.each(ward.charts.patients())) > 1:
            raise HTTPException(422, "This holds several patients; ask with ?all=true for a list")
        return as_json(jsonl.as_json(assessments[-1]))

    @router.post("/score", tags=["Scoring"], openapi_extra=takes(dict[str, Any], _EXAMPLE) | {"parameters": _QUERY})
    async def score(request: Request) -> Response:
        """Named values, or a Bundle, in; an assessment out. For a Bundle it is the latest panel's."""
        await may_read(request)
        query: Mapping[str, str] = request.query_params if request.scope["query_string"] else {}
        model, every = query.get("model"), query.get("all", "").lower() in ("true", "1")
        body = (await body_of(request, limit)).removeprefix(codecs.BOM_UTF8)
        if b'"resourceType"' in body:
            return await run_in_threadpool(score_bundle, body, registry.get(model), every)
        values = decoded(body, dict[str, Any])
        chosen = registry.get(values.pop("model", model))
        if list(values) == ["values"] and isinstance(values["values"], dict):
            values = values["values"]
        try:
            return as_json(jsonl.answer_as_json(chosen.score(values)))
        except InputError as error:
            raise HTTPException(422, str(error)) from None
