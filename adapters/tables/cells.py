"""One cell, from text or from a spreadsheet."""

from decimal import Decimal
from typing import Any

BLANKS = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—", "--", ".", "?", "nat"))


def clean(cell: Any) -> float | str | None:
    """A number, stripped text, or None for a blank."""
    if type(cell) in (float, int, Decimal):
        return float(cell) if cell == cell else None
    text = "" if cell is None else str(cell).strip()
    return None if text.lower() in BLANKS else text


def text_of(cell: Any) -> str:
    """Ids and codes: a spreadsheet turns 12 into 12.0, and back."""
    if isinstance(cell, float):
        return "" if cell != cell else str(cell).removesuffix(".0")
    return "" if cell is None else str(cell).strip()
