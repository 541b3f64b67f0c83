"""The board's pages and forms."""

import hmac
import re
from collections import Counter
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from starlette.concurrency import run_in_threadpool

from wardwatch.adapters.monitor import Monitor
from wardwatch.adapters.presentation.patient_summary import Risk
from wardwatch.adapters.store import queries
from wardwatch.adapters.store.audit import Views
from wardwatch.adapters.web.access import COOKIE, Access, caller_of, needs
from wardwatch.adapters.web.board.nomogram import nomogram
from wardwatch.adapters.web.board.pages import page, sign_in_page
from wardwatch.adapters.web.board.pictures import Scale, along
from wardwatch.adapters.web.bodies import SMALL_BYTES, body_of
from wardwatch.adapters.web.scoring import ModelRegistry
from wardwatch.engine.errors import InputError
from wardwatch.engine.models.recalibrated import unwrapped
from wardwatch.engine.models.rules import RuleScorer

_OWN_PAGE = re.compile(r"/(board/[a-z-]+)?(\?[!-~]*)?")
_LONGEST_NAME, _LONGEST_REASON = 100, 1000


async def _form(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await body_of(request, SMALL_BYTES)).decode(errors="replace")))


async def _own_form(request: Request) -> dict[str, str]:
    form, key = await _form(request), caller_of(request).form_key
    if not key or not hmac.compare_digest(form.get("key", "").encode(), key.encode()):
        raise HTTPException(403, "This form is out of date, or not from this board. Open the page again")
    return form


class _Pages:
    def __init__(self, monitor: Monitor, views: Views, registry: ModelRegistry, notice: str) -> None:
        self._monitor, self._views, self._registry, self._notice = monitor, views, registry, notice
        self._scale = Scale(monitor.model.manifest)

    def _page(self, request: Request, template: str, **context: Any) -> Response:
        monitor, health = self._monitor, self._monitor.health()
        common = {"caller": caller_of(request), "health": health, "notice": self._notice}
        common |= {"now": monitor.clock(), "zone": monitor.settings.zone, "scale": self._scale, "model": monitor.model}
        common["drift"] = monitor.drift()
        return page(template, 200, refresh=monitor.settings.http.refresh_seconds, **common | context)

    def ward(self, request: Request, ward: str | None = None) -> Response:
        self._views.record(caller_of(request).who, "board")
        everyone, now = queries.patient_summaries(self._monitor.database), self._monitor.clock()
        alerts = {alert.patient: alert for alert in self._monitor.alerts()}
        shown = [(name, seen) for name, seen in sorted(everyone.items()) if ward in (None, seen.ward)]
        shown.sort(key=lambda pair: pair[1].rank, reverse=True)
        return self._page(
            request,
            "ward",
            ward=ward,
            wards=sorted(Counter(seen.ward for seen in everyone.values()).items()),
            alerts=alerts,
            unheard=[
                (name, seen)
                for name, seen in shown
                if name in alerts and not alerts[name].acknowledged_by and not alerts[name].snoozed_until
            ],
            scored=[(name, seen) for name, seen in shown if not (seen.obstacle or seen.is_stale(now))],
            unscored=[(name, seen) for name, seen in shown if seen.obstacle or seen.is_stale(now)],
        )

    def patient(self, request: Request, id: str, panel: str = "") -> Response:
        assessments = self._monitor.assessments(id)
        if assessments is None:
            raise HTTPException(404, "This patient is not known")
        self._views.record(caller_of(request).who, "patient", id)
        panels = [each for each in assessments if each["time"]]
        for each in panels:
            for timed in (each, *each["inputs"].values()):
                timed["time"] = timed["time"] and datetime.fromisoformat(timed["time"])
            each["risk"] = each["band"] and Risk(each["time"], each["band"], each["probability"], each["points"])
        places, ticks = along([each["time"] for each in panels], self._monitor.settings.zone) if panels else ([], [])
        chosen = next((each for each in panels if each["id"] == panel), panels[-1] if panels else None)
        return self._page(
            request,
            "patient",
            name=id,
            seen=queries.patient_summaries(self._monitor.database, id).get(id),
            alerts=self._monitor.alerts(closed=True, patient=id),
            panels=list(zip(places, panels, strict=True)),
            ticks=ticks,
            chosen=chosen,
            values=chosen and {name: given["value"] for name, given in chosen["inputs"].items()},
        )

    def what_if(self, request: Request, model: str = "") -> Response:
        chosen = self._registry.get(model)
        typed = {name: request.query_params.get(name, "").strip()[:100] for name in ("age", *chosen.inputs)}
        answer, problem, path = None, "", []
        try:
            answer = chosen.score(typed) if any(typed.values()) else None
        except InputError as error:
            problem = str(error)
        if answer and answer.band and isinstance(scorer := unwrapped(chosen.scorer), RuleScorer):
            path = scorer.path(chosen.filled(answer.row))
        drawn = {"axes": nomogram(answer) if answer else [], "path": path}
        return self._page(
            request,
            "what-if",
            model=chosen,
            models=self._registry.names,
            typed=typed,
            answer=answer,
            problem=problem,
            **drawn,
        )


def board_routes(monitor: Monitor, access: Access, views: Views, registry: ModelRegistry, notice: str) -> APIRouter:
    router, pages, http = (
        APIRouter(include_in_schema=False),
        _Pages(monitor, views, registry, notice),
        monitor.settings.http,
    )
    for path, view in (("/", pages.ward), ("/board/patient", pages.patient), ("/board/what-if", pages.what_if)):
        router.add_api_route(path, view, dependencies=[Depends(needs("read"))])

    @router.post("/board/sign-in")
    async def sign_in(request: Request) -> Response:
        form = await _form(request)
        caller, name = access.by_token(form.get("token", "")), form.get("name", "").strip()[:_LONGEST_NAME]
        then = form["then"] if _OWN_PAGE.fullmatch(form.get("then", "")) else "/"
        if not caller or "read" not in caller.rights or not name:
            return sign_in_page(request, "Give your name, and a token that may read", then)
        secure = bool(http.certificate or (http.public_url or "").startswith("https"))
        response = RedirectResponse(then, 303)
        response.set_cookie(
            COOKIE, access.session_for(caller, name), access.session_seconds, secure=secure, httponly=True
        )
        return response

    @router.post("/board/sign-out")
    async def sign_out(request: Request) -> Response:
        await _own_form(request)
        response = RedirectResponse("/", 303)
        response.delete_cookie(COOKIE)
        return response

    @router.post("/board/alert", dependencies=[Depends(needs("act"))])
    async def answer(request: Request) -> Response:
        form, caller = await _own_form(request), caller_of(request)
        # A shared screen is signed in once, and used by many.
        name, by = form.get("alert", ""), form.get("by", "").strip()[:_LONGEST_NAME] or caller.name
        if form.get("do") == "snooze":
            hours = timedelta(hours=int(form["hours"]) if re.fullmatch(r"[0-9]{1,2}", form.get("hours", "")) else 0)
            reason = form.get("reason", "")[:_LONGEST_REASON]
            alert = await run_in_threadpool(monitor.snooze, name, by, reason, hours, via=caller.credential)
        else:
            alert = await run_in_threadpool(monitor.acknowledge, name, by, via=caller.credential)
        return RedirectResponse(f"/board/patient?{urlencode({'id': alert.patient})}", 303)

    return router
