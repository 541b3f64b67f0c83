"""Numbers as people type them. A table's own cells show whether `1,234` is about one or over a thousand."""

import re
from collections.abc import Iterable
from functools import lru_cache

from wardwatch.engine.errors import InvalidValueError

_NUMBER = re.compile(r"([<>=≤≥\s]*[-+]?)(\d(?:[\d.,]|[\s'’](?=\d{3}))*|[.,]\d+)([eE][-+]?\d+)?(.*)", re.DOTALL)  # noqa: RUF001
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_WITH_MARK = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}([,\s'’]\d{3})+)(\.\d*)?"),  # noqa: RUF001
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([.\s'’]\d{3})+)(,\d*)?"),  # noqa: RUF001
}


_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {ord("−"): ord("-")}


def narrow(text: str) -> str:
    """East Asian keyboards type digits, letters and brackets at full width."""
    return text if text.isascii() else text.translate(_FULL_WIDTH)


def _marks(digits: str) -> list[str]:
    """The decimal marks under which these digits are well formed."""
    return [mark for mark, pattern in _WITH_MARK.items() if pattern.fullmatch(digits)]


@lru_cache(maxsize=2**16)
def mark_shown(text: str) -> str:
    """The decimal mark that this cell must have, if it can have only one."""
    match = _NUMBER.fullmatch(narrow(text.strip())) if len(text.strip()) < 200 else None
    return marks[0] if match and len(marks := _marks(match[2])) == 1 else ""


class Numbers:
    def __init__(self, marks: Iterable[str], default_mark: str | None) -> None:
        shown = set(marks) - {""}
        self._mark = default_mark if not shown else shown.pop() if len(shown) == 1 else None

    def read(self, text: str) -> float | str:
        """A plain number, or else text for the engine to judge, with any number in it written plainly."""
        match = _NUMBER.fullmatch(narrow(text)) if len(text) < 200 else None
        marks = _marks(match[2]) if match else []
        if not (match and marks):
            return text
        before, digits, exponent, after = match.groups("")
        mark = self._mark if _EITHER.fullmatch(digits) else marks[0]
        if mark is None:
            whole, rest = digits[:-4], digits[-3:]
            raise InvalidValueError(f"{digits} may mean {whole}{rest} or {whole}.{rest}0; write it as one of those")
        plain = re.sub(rf"[^\d{mark}]", "", digits).replace(mark, ".") + exponent
        return float(before + plain) if before in ("", "+", "-") and not after else before + plain + after
