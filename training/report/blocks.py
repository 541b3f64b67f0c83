"""The parts of a report, and their HTML and Markdown."""

import base64
import io
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from math import isnan
from typing import TypeAlias

from matplotlib import rc_context
from matplotlib.figure import Figure

from wardwatch.adapters.presentation.wording import printable


@dataclass(frozen=True)
class Table:
    """Rows of cells under their columns' titles. `cell` says how each value is written."""

    titles: Sequence[str]
    rows: Sequence[Sequence[object]]

    @classmethod
    def of(cls, records: Sequence[Mapping[str, object]]) -> "Table":
        """Make one from one or more rows, each of which has its cells by title."""
        return cls(list(records[0]), [list(record.values()) for record in records])


@dataclass(frozen=True)
class Picture:
    """A figure with its caption."""

    figure: Figure
    caption: str


# Text is a paragraph, and a tuple of texts is a list.
Block: TypeAlias = str | tuple[str, ...] | Table | Picture


@dataclass(frozen=True)
class Section:
    """Some blocks under a heading, which is left out if it is empty."""

    title: str
    blocks: Sequence[Block]


def number(value: float | None, form: str) -> str:
    """Return a number in a format such as ".2f", or a dash if it is undefined."""
    return "-" if value is None or isnan(value) else f"{value:{form}}"


def cell(value: object) -> str:
    """Return the text of a table's cell."""
    if isinstance(value, float):
        return number(value, ".3f")
    return f"{value:,}" if isinstance(value, int) else printable(str(value))


_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1b1f23; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; }
h1 { line-height: 1.2; } h2 { margin-top: 2.5rem; border-bottom: 1px solid #d0d7de; }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; margin: 1rem 0; }
th, td { padding: .25rem .6rem; text-align: right; border-bottom: 1px solid #e4e8ec; } td { white-space: nowrap; }
th { border-bottom: 2px solid #57606a; vertical-align: bottom; } tr > :first-child { text-align: left; }
.wide { overflow-x: auto; } figure { margin: 1.5rem 0; break-inside: avoid; } img { max-width: 100%; }
figcaption { color: #57606a; font-size: 14px; }
"""


def _prose(text: str) -> str:
    """Return text as HTML, with what lies between backticks as code."""
    return re.sub("`(.+?)`", r"<code>\1</code>", escape(text))


def _html(block: Block) -> str:
    if isinstance(block, str):
        return f"<p>{_prose(block)}</p>"
    if isinstance(block, tuple):
        return f"<ul>{''.join(f'<li>{_prose(item)}</li>' for item in block)}</ul>" if block else ""
    if isinstance(block, Table):
        head = "".join(f"<th>{escape(title)}</th>" for title in block.titles)
        rows = ("".join(f"<td>{escape(cell(value))}</td>" for value in row) for row in block.rows)
        return f"<div class=wide><table><tr>{head}</tr>{''.join(f'<tr>{row}</tr>' for row in rows)}</table></div>"
    picture = io.BytesIO()
    # With a fixed salt and no metadata, the same figure gives the same bytes.
    with rc_context({"svg.hashsalt": "wardwatch"}):
        block.figure.savefig(
            picture, format="svg", dpi=200, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    source = base64.b64encode(picture.getvalue()).decode()
    caption = escape(block.caption)
    image = f'<img alt="{caption}" src="data:image/svg+xml;base64,{source}">'
    return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"


def as_html(title: str, sections: Sequence[Section]) -> str:
    """Return one page that needs no other file, and runs no script."""
    parts = [f"<!doctype html><html lang=en><meta charset=utf-8><title>{escape(title)}</title>"]
    parts += [f'<meta name=viewport content="width=device-width"><style>{_STYLE}</style><h1>{escape(title)}</h1>']
    for section in sections:
        parts += [f"<h2>{escape(section.title)}</h2>" if section.title else "", *map(_html, section.blocks)]
    return "\n".join(parts) + "\n</html>\n"


def _markdown(block: Block) -> str:
    if isinstance(block, str):
        return _wrapped(block)
    if isinstance(block, tuple):
        return "\n".join(_wrapped(f"- {item}", "  ") for item in block)
    if isinstance(block, Picture):
        return ""
    rows = [block.titles, ["---"] * len(block.titles), *block.rows]
    return "\n".join(
        "| " + " | ".join(cell(value).replace("|", "\\|").replace("<", "\\<") for value in row) + " |" for row in rows
    )


def _wrapped(text: str, indent: str = "") -> str:
    text = printable(text).replace("<", "\\<")
    return textwrap.fill(text, 120, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False)


def as_markdown(title: str, sections: Sequence[Section]) -> str:
    """Return the sections as Markdown, without their pictures."""
    parts = [f"# {title}"]
    for section in sections:
        parts += [f"## {section.title}" if section.title else "", *map(_markdown, section.blocks)]
    return "\n\n".join(filter(None, parts)) + "\n"
