"""Renders the templates. Their style and script are inline, so a page needs nothing else."""

from base64 import b64encode
from hashlib import sha256
from pathlib import Path
from typing import Any

import jinja2
from fastapi import HTTPException, Request
from fastapi.responses import HTMLResponse

from wardwatch.adapters.presentation import bedside, urgency, wording
from wardwatch.engine.terminology.analytes import short

_FOLDER = Path(__file__).with_name("templates")
_STYLE = (_FOLDER / "board.css").read_text(encoding="utf-8")
_SCRIPT = (_FOLDER / "refresh.js").read_text(encoding="utf-8")
# Each band has a shape, so that none is told by its colour alone.
_BAND_SHAPES = {"low": "○", "moderate": "◐", "high": "▲", "very_high": "▲▲"}

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_FOLDER),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {
    "style": _STYLE,
    "script": _SCRIPT,
    "band_shapes": _BAND_SHAPES,
    "fault_warnings": wording.FAULT_WARNINGS,
    "earlier_findings": urgency.earlier_findings,
    "is_overdue": bedside.is_overdue,
    "missing_signs": bedside.missing_signs,
    "no_risk_model": bedside.NO_RISK_MODEL,
    "trigger_words": wording.TRIGGER_WORDS,
}
_TEMPLATES.filters |= {
    "ago": wording.ago,
    "capitalized": wording.capitalized,
    "interval": wording.percent_range,
    "local": wording.local_time,
    "percent": wording.percent,
    "printable": wording.printable,
    "short": short,
}


def _hash_source(text: str) -> str:
    """Return what allows this one inline style or script in a content security policy."""
    digest = sha256(text.encode()).digest()
    return f"'sha256-{b64encode(digest).decode()}'"


CONTENT_SECURITY_POLICY = (
    f"default-src 'none'; style-src {_hash_source(_STYLE)}; script-src {_hash_source(_SCRIPT)}; "
    "connect-src 'self'; img-src data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)


def is_page(path: str) -> bool:
    """Say whether a path is the board's, and so is answered with a page and not with JSON."""
    return path == "/" or path.startswith("/board/")


def render(template: str, context: dict[str, Any], status: int = 200) -> HTMLResponse:
    """Return the response that shows a template, which is named without its ".html"."""
    return HTMLResponse(_TEMPLATES.get_template(f"{template}.html").render(context), status)


def sign_in_page(request: Request, problem: str, next_page: str = "/") -> HTMLResponse:
    """Return the sign-in form. It leads on to the page that was asked for, or after a form to `next_page`."""
    if request.method == "GET":
        query = request.scope["query_string"].decode("latin-1")
        next_page = f"{request.scope['path']}?{query}".removesuffix("?")
    return render("sign-in", {"problem": problem, "next_page": next_page}, status=401)


def problem_page(error: HTTPException) -> HTMLResponse:
    """Return the page that says why a request failed."""
    return render("problem", {"problem": error.detail}, status=error.status_code)
