"""Numbers as people type them. A table's own cells show whether `1,234` is about one or over a thousand."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from wardwatch.adapters.tables.cells import narrow
from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records.table import Floats

# Its groups are any comparator and sign, the digits with their marks, any exponent, and whatever follows.
_NUMBER = re.compile(r"([<>=≤≥\s]*[-+]?)(\d(?:[\d.,]|[\s'’](?=\d{3}))*|[.,]\d+)([eE][-+]?\d+)?(.*)", re.DOTALL)  # noqa: RUF001
_LONGEST_NUMBER = 199
_BARE_NUMBER = re.compile(r"[-+]?[0-9.,]+([eE][-+]?[0-9]+)?")
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_WITH_MARK = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}([,\s'’]\d{3})+)(\.\d*)?"),  # noqa: RUF001
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([.\s'’]\d{3})+)(,\d*)?"),  # noqa: RUF001
}
_THOUSANDS_MARK = {".": ",", ",": "."}


def patterns_of(texts: Sequence[str]) -> Sequence[str]:
    """Return each text with its digits as ones, apart from leading zeros: `<0.25` becomes `<0.11`.

    How a number is read depends only on this pattern, and a million distinct numbers have few patterns.
    """
    characters = np.frombuffer("\0".join(texts).encode(errors="surrogatepass"), np.uint8).copy()
    is_digit = (characters >= ord("0")) & (characters <= ord("9"))
    is_leading_zero = characters == ord("0")
    is_leading_zero[1:] &= ~is_digit[:-1]
    np.putmask(characters, is_digit & ~is_leading_zero, ord("1"))
    patterns = characters.tobytes().decode(errors="surrogatepass").split("\0")
    # Where a cell holds the separator itself, each text serves as its own pattern.
    return patterns if len(patterns) == len(texts) else texts


def _match(text: str) -> re.Match[str] | None:
    return _NUMBER.fullmatch(narrow(text)) if len(text) <= _LONGEST_NUMBER else None


def _possible_marks(digits: str) -> list[str]:
    """Return the decimal marks under which these digits are well formed."""
    return [mark for mark, pattern in _WITH_MARK.items() if pattern.fullmatch(digits)]


@lru_cache(maxsize=2**12)
def mark_shown(text: str) -> str:
    """Return the decimal mark that a stripped cell must have. It is empty unless there can be only one."""
    match = _match(text)
    marks = _possible_marks(match[2]) if match else []
    return marks[0] if len(marks) == 1 else ""


def read_bare_numbers(texts: Sequence[str], mark: str) -> Floats:
    """Return the values of one or more texts for which `Numbers.mark_of_bare_number` gives this mark."""
    plain = " ".join(texts).replace(_THOUSANDS_MARK[mark], "").replace(mark, ".")
    return np.fromstring(plain, np.float64, sep=" ")


class Numbers:
    """Reads the numbers of one table, given the marks that its cells show and the one to assume if they show none."""

    def __init__(self, marks: Iterable[str], default_mark: str | None) -> None:
        shown = set(marks) - {""}
        # The mark of an ambiguous number, or None if it cannot be known.
        self.table_mark = None if shown else default_mark
        if len(shown) == 1:
            self.table_mark = shown.pop()

    def read(self, text: str) -> float | str:
        """Return a number, or else text for the engine to judge, with any number in it written plainly.

        Raises InvalidValueError for a number that may mean two things.
        """
        match = _match(text)
        if not (match and _possible_marks(match[2])):
            return text
        before, digits, exponent, after = match.groups("")
        mark = self._mark_of(digits)
        if not mark:
            whole = digits[:-4]
            rest = digits[-3:]
            raise InvalidValueError(f"{digits} may mean {whole}{rest} or {whole}.{rest}0; write it as one of those")
        plain = re.sub(rf"[^\d{mark}]", "", digits).replace(mark, ".") + exponent
        return float(before + plain) if before in ("", "+", "-") and not after else before + plain + after

    def mark_of_bare_number(self, text: str) -> str:
        """Return the decimal mark of a text that is one clear number and nothing else. Otherwise it is empty."""
        match = _match(text) if _BARE_NUMBER.fullmatch(text) else None
        return self._mark_of(match[2]) if match and not match[4] else ""

    def _mark_of(self, digits: str) -> str:
        if _AMBIGUOUS.fullmatch(digits):
            return self.table_mark or ""
        return next(iter(_possible_marks(digits)), "")
