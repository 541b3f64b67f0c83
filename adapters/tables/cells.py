"""One cell, from text or from a spreadsheet."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

BLANKS = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—", "--", ".", "?", "nat"))

_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {ord("−"): ord("-")}


def is_empty(cell: Any) -> bool:
    """Say whether a cell holds nothing at all, not even a word for a missing value."""
    return cell is None or (type(cell) is str and not cell.strip())


def clean(cell: Any) -> float | str | None:
    """Return a number, stripped text, or None for a missing value."""
    if type(cell) in (float, int, Decimal):
        return float(cell) if cell == cell else None
    text = "" if cell is None else str(cell).strip()
    return None if text.lower() in BLANKS else text


def text_of(cell: Any) -> str:
    """Return a cell as an id or a code. A spreadsheet turns 12 into 12.0, so this turns it back."""
    if isinstance(cell, float):
        return "" if cell != cell else str(cell).removesuffix(".0")
    return "" if cell is None else str(cell).strip()


def texts_of(cells: Sequence[Any]) -> list[str]:
    """Return `text_of` each cell."""
    try:
        return list(map(str.strip, cells))
    except TypeError:
        return list(map(text_of, cells))


def narrow(text: str) -> str:
    """Return text without the full-width digits, letters and brackets that East Asian keyboards type."""
    return text if text.isascii() else text.translate(_FULL_WIDTH)
