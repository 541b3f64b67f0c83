"""Renders the templates. Their style and script are inline, so a page needs nothing else."""

from base64 import b64encode
from hashlib import sha256
from pathlib import Path
from typing import Any

import jinja2
from fastapi import HTTPException, Request
from fastapi.responses import HTMLResponse

from wardwatch.adapters.presentation import wording
from wardwatch.engine.terminology.analytes import ANALYTES, short

_FOLDER = Path(__file__).with_name("templates")
_STYLE, _SCRIPT = ((_FOLDER / name).read_text(encoding="utf-8") for name in ("board.css", "refresh.js"))
# Shapes, so that no band is told by its colour alone.
_MARKS = {"low": "○", "moderate": "◐", "high": "▲", "very_high": "▲▲"}

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_FOLDER),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"style": _STYLE, "script": _SCRIPT, "marks": _MARKS, "analytes": ANALYTES}
_TEMPLATES.globals["fault_warnings"] = wording.FAULT_WARNINGS
_TEMPLATES.filters |= {"short": short, "ago": wording.ago, "local": wording.local_time, "printable": wording.printable}
_TEMPLATES.filters |= {"band": wording.band_label, "percent": wording.percent, "interval": wording.percent_range}


def _hash(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


POLICY = (
    f"default-src 'none'; style-src {_hash(_STYLE)}; script-src {_hash(_SCRIPT)}; connect-src 'self'; img-src data:; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)


def is_page(path: str) -> bool:
    return path == "/" or path.startswith("/board/")


def page(template: str, status: int = 200, **context: Any) -> HTMLResponse:
    return HTMLResponse(_TEMPLATES.get_template(f"{template}.html").render(context), status)


def sign_in_page(request: Request, problem: str, then: str = "/") -> HTMLResponse:
    if request.method == "GET":
        then = f"{request.scope['path']}?{request.scope['query_string'].decode('latin-1')}".removesuffix("?")
    return page("sign-in", 401, problem=problem, then=then)


def problem_page(error: HTTPException) -> HTMLResponse:
    return page("problem", error.status_code, problem=error.detail)
