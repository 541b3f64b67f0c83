"""The board's routes, and what its forms do."""

import hmac
import re
from datetime import timedelta
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from starlette.concurrency import run_in_threadpool

from wardwatch.adapters.monitor import Monitor
from wardwatch.adapters.store.audit import Views
from wardwatch.adapters.web.access import COOKIE, Access, caller_of, needs
from wardwatch.adapters.web.board.pages import BoardPages
from wardwatch.adapters.web.board.rendering import sign_in_page
from wardwatch.adapters.web.bodies import SMALL_BODY_BYTES, read_body
from wardwatch.adapters.web.scoring import ModelRegistry

# A sign-in may lead on only to an address like this, and never to another site.
_BOARD_ADDRESS = re.compile(r"/(board/[a-z-]+)?(\?[!-~]*)?")
_MAX_NAME_LENGTH = 100
_MAX_REASON_LENGTH = 1000


def board_routes(monitor: Monitor, *, access: Access, views: Views, registry: ModelRegistry, notice: str) -> APIRouter:
    """Return the routes for / and under /board."""
    router = APIRouter(include_in_schema=False)
    pages = BoardPages(monitor, views=views, registry=registry, notice=notice)
    may_read = [Depends(needs("read"))]
    router.add_api_route("/", pages.ward, dependencies=may_read)
    router.add_api_route("/board/patient", pages.patient, dependencies=may_read)
    router.add_api_route("/board/what-if", pages.what_if, dependencies=may_read)
    http = monitor.settings.http
    uses_https = bool(http.certificate or (http.public_url or "").startswith("https"))

    @router.post("/board/sign-in")
    async def sign_in(request: Request) -> Response:
        form = await _read_form(request)
        caller = access.by_token(form.get("token", ""))
        name = form.get("name", "").strip()[:_MAX_NAME_LENGTH]
        next_page = form["then"] if _BOARD_ADDRESS.fullmatch(form.get("then", "")) else "/"
        if not caller or "read" not in caller.rights or not name:
            return sign_in_page(request, "Give your name, and a token that may read", next_page)
        response = RedirectResponse(next_page, 303)
        session = access.session_for(caller, name)
        response.set_cookie(COOKIE, session, max_age=access.session_seconds, secure=uses_https, httponly=True)
        return response

    @router.post("/board/sign-out")
    async def sign_out(request: Request) -> Response:
        await _read_session_form(request)
        response = RedirectResponse("/", 303)
        response.delete_cookie(COOKIE)
        return response

    @router.post("/board/alert", dependencies=[Depends(needs("act"))])
    async def answer_alert(request: Request) -> Response:
        form = await _read_session_form(request)
        caller = caller_of(request)
        alert_id = form.get("alert", "")
        by = _name_in(form, request)
        if form.get("do") == "snooze":
            reason = form.get("reason", "")[:_MAX_REASON_LENGTH]
            duration = _snooze_duration(form.get("hours", ""))
            alert = await run_in_threadpool(monitor.snooze, alert_id, by, reason, duration, via=caller.credential)
        else:
            alert = await run_in_threadpool(monitor.acknowledge, alert_id, by, via=caller.credential)
        return _back_to(alert.patient)

    @router.post("/board/decision", dependencies=[Depends(needs("act"))])
    async def take_decision(request: Request) -> Response:
        form = await _read_session_form(request)
        via = caller_of(request).credential
        patient = form.get("patient", "")
        by = _name_in(form, request)
        match form.get("do"):
            case "stop-pages":
                reason = form.get("reason", "")[:_MAX_REASON_LENGTH]
                await run_in_threadpool(monitor.stop_pages, patient, by, reason, via=via)
            case "resume-pages":
                await run_in_threadpool(monitor.resume_pages, patient, by, via=via)
            case "scale-1" | "scale-2" as choice:
                await run_in_threadpool(monitor.set_spo2_scale, patient, int(choice[-1]), by, via=via)
            case _:
                raise HTTPException(422, "This form does not say what to do")
        return _back_to(patient)

    return router


def _name_in(form: dict[str, str], request: Request) -> str:
    """A form asks for a name, because a shared screen is signed in once and used by many."""
    return form.get("by", "").strip()[:_MAX_NAME_LENGTH] or caller_of(request).name


def _back_to(patient: str) -> Response:
    return RedirectResponse(f"/board/patient?{urlencode({'id': patient})}", 303)


async def _read_form(request: Request) -> dict[str, str]:
    body = await read_body(request, SMALL_BODY_BYTES)
    return dict(parse_qsl(body.decode(errors="replace")))


async def _read_session_form(request: Request) -> dict[str, str]:
    """Read a form that must carry its session's key, which another site cannot know."""
    form = await _read_form(request)
    key = caller_of(request).form_key
    if not key or not hmac.compare_digest(form.get("key", "").encode(), key.encode()):
        raise HTTPException(403, "This form is out of date, or not from this board. Open the page again")
    return form


def _snooze_duration(hours: str) -> timedelta:
    """Anything but a small whole number gives no time at all, which the monitor refuses with its own words."""
    return timedelta(hours=int(hours)) if re.fullmatch(r"[0-9]{1,2}", hours) else timedelta(0)
