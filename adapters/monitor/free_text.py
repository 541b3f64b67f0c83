"""Takes the words out of a result that cannot be used. A report or a comment may name people."""

import re
from contextlib import suppress

from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.terminology.answers import covid_finding, yes_or_no
from wardwatch.engine.terminology.units import fold
from wardwatch.engine.terminology.values import KNOWN_UNITS
from wardwatch.engine.terminology.written import parse

_REMOVED = "(the text that came here was removed)"
# Figures, perhaps with a unit that is not known yet, such as "132/84" or ">160 mg/100cc".
_FIGURES = re.compile(r"[<>=≤≥ ]*[-+]?[\d.,:/]{1,9} ?(?:[^\s/]{0,10}[/%]\S{0,8})?")
_LONGEST_ANSWER_WORDS = 5


def without_free_text(text: str) -> str:
    """Return only what a map could later make a value of: a quantity, a yes or no, or a test's finding."""
    if not text.strip() or _FIGURES.fullmatch(text.strip()) or yes_or_no(text.strip().lower()) is not None:
        return text
    with suppress(InvalidValueError):
        written = parse(text, KNOWN_UNITS)
        if not written.paired and (not written.unit or fold(written.unit) in KNOWN_UNITS):
            return f"{written.comparator}{written.number!r} {written.unit}".rstrip()
        if written.paired and (pair := re.search(r"\d+ */ *\d+", text)):
            return pair[0]
    finding = covid_finding(text)
    if finding is None:
        return _REMOVED
    # Prose stays prose, so that a comment cannot pass for the result beside it.
    return finding if len(text.split()) <= _LONGEST_ANSWER_WORDS else f"{finding} {_REMOVED}"
