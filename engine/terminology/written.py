"""Quantities that come as text, such as `GT 160`, `1,050.0 10*3/uL H` or `132/84`."""

import re
from collections.abc import Container

from msgspec import Struct

from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.terminology.spellings import fold

_LONGEST = 200

_COMPARATOR_SPELLINGS = {
    "": ("", "="),
    "<": ("<", "\N{FULLWIDTH LESS-THAN SIGN}", "&lt;", "lt", "less than", "lower than", "below", "under"),
    ">": (
        ">",
        "\N{FULLWIDTH GREATER-THAN SIGN}",
        "&gt;",
        "gt",
        "greater than",
        "more than",
        "higher than",
        "above",
        "over",
    ),
    "<=": ("<=", "=<", "≤", "≦", "</=", "< or =", "&lt;=", "le", "lte", "less than or equal to", "at most"),
    ">=": (">=", "=>", "≥", "≧", ">/=", "> or =", "&gt;=", "ge", "gte", "greater than or equal to", "at least"),
}
COMPARATORS = {
    written: comparator
    for comparator, spellings in _COMPARATOR_SPELLINGS.items()
    for spelling in spellings
    for written in (spelling, spelling.upper())
}
_COMPARATOR = re.compile("|".join(map(re.escape, sorted(COMPARATORS, key=len, reverse=True))), re.IGNORECASE)

# A plain space groups digits only before a zero, where it cannot be the gap between two numbers.
_GROUP_GAP = r"(?:[\u00a0\u2009\u202f'\u2019]|[ ](?=0))"
# Each way to write a number, with the marks that group its digits. Any other mark is the decimal one.
_NUMBER_FORMS = [
    (re.compile(rf"[-+]?(?:{digits})(?![.,]?\d)"), re.compile(grouping))
    for digits, grouping in (
        (r"[1-9]\d{0,2}(?:(?:,\d{3})+\.\d+|(?:,\d{3}){2,})", ","),
        (r"[1-9]\d?(?:,\d\d)+,\d{3}(?:\.\d+)?", ","),  # India writes 2,50,000.
        (r"[1-9]\d{0,2}(?:(?:\.\d{3})+,\d+|(?:\.\d{3}){2,})", r"\."),
        (rf"[1-9]\d{{0,2}}(?:{_GROUP_GAP}\d{{3}})+(?:[.,]\d+)?", _GROUP_GAP),
        (r"(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?(?![.,]{2})", "^$"),
    )
]
_PLAIN_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
# What may follow a systolic pressure: the diastolic one, or P for palpated, or a dash.
_REST_OF_PAIR = re.compile(
    r"(?:/|over)\s*(?:(?P<diastolic>\d{1,3}(?:[.,]\d)?)(?!\d)|(?:p|palp[a-z]*|dopp?[a-z]*)\b|-+(?![-\s]*\d))",
    re.IGNORECASE,
)
# The mean may come before or after the pair's unit.
_MEAN = re.compile(r"(?:^/|\((?:map)?|\bmap)[\s:=]*(?P<mean>\d{2,3})(?:\s*\)|(?![\d-]))", re.IGNORECASE)
# Some EHRs write this before an abnormal value.
_ABNORMAL_MARK = "(!)"

# Only these may stand beside a number. Any other comment might change its meaning, as "hemolyzed" or "days ago" would.
_REMARK_WORDS = (
    "h hh hi high l ll lo low a aa abn abnormal n normal c crit critical critically panic alert very elevated raised",
    "see note notes comment comments report result value final verified confirmed checked rechecked reviewed",
    "repeat repeated rerun by on after and analysis testing dilution diluted called phoned to ward fasting random",
    "ra room air oxygen o2 nc nasal cannula mask oral axillary tympanic rectal temporal regular irregular",
    "positive negative sitting lying supine standing left right arm manual",
)
_RANGE = r"\d[\d.,]*\s*-\s*\d[\d.,]*"
_REMARK = "|".join(
    (
        rf"(?<![\w/])(?:{'|'.join(' '.join(_REMARK_WORDS).split())})(?![\w/])",
        r"\bsee (?:above|below)",
        # A temperature again, on the other scale.
        r"(?<=[cf] )\(\d{2,3}(?:\.\d+)? ?°[cf]\)",
        r"[*!↑↓°]+(?!\s*\d)",
        rf"[(\[](?:(?:ref|reference|normal)[a-z .:]*(?:{_RANGE}|[<>]=?\s*\d[\d.,]*)|{_RANGE})[)\]]",
        r"\bon \d+(?:\.\d)? ?l(?:/min|pm)?\b",
    )
)
_LAST_REMARK = re.compile(rf"[-\s,;:(\[]*(?:{_REMARK})[\s.)\]]*$", re.IGNORECASE)
_FIRST_REMARK = re.compile(rf"^[(\[]?(?:{_REMARK})[)\]]?\s+", re.IGNORECASE)


class Written(Struct, frozen=True):
    number: float
    comparator: str
    # It is empty if the text has none.
    unit: str
    # The number is the first of a pair of pressures.
    paired: bool
    # The pair's other pressures, where it gives them.
    diastolic: float | None = None
    mean: float | None = None


def parse(text: str, units: Container[str]) -> Written:
    """Read a quantity. `units` has the folded units to expect, so that the C of `38.1 C` is not taken for a flag."""
    if len(text) >= _LONGEST:
        raise InvalidValueError("text that is not a number")
    text = text.strip().removeprefix(_ABNORMAL_MARK).lstrip()
    if _PLAIN_NUMBER.fullmatch(text):  # Most are, so they skip the rest.
        return Written(number=float(text), comparator="", unit="", paired=False)
    sign = _COMPARATOR.match(text)
    assert sign  # The empty comparator always matches.
    number, rest = _leading_number(text[sign.end() :].lstrip())
    pair = _REST_OF_PAIR.match(rest)
    diastolic = float(pair["diastolic"].replace(",", ".")) if pair and pair["diastolic"] else None
    if pair:
        if diastolic is not None and diastolic >= number:
            raise InvalidValueError("a ratio, or a pair of pressures whose first is not the higher")
        rest = rest[pair.end() :].strip()
    mean = _MEAN.search(rest) if pair else None
    if mean:
        rest = (rest[: mean.start()] + rest[mean.end() :]).strip()
    return Written(
        number=number,
        comparator=COMPARATORS.get(sign[0].lower(), ""),
        unit=_without_remarks(rest, units),
        paired=bool(pair),
        diastolic=diastolic,
        mean=float(mean["mean"]) if mean else None,
    )


def _leading_number(text: str) -> tuple[float, str]:
    """Return the number that a text starts with, and the rest of the text."""
    for form, grouping in _NUMBER_FORMS:
        if match := form.match(text):
            rest = text[match.end() :].strip()
            if _MAYBE_THOUSANDS.fullmatch(match[0]):
                raise InvalidValueError("ambiguous number: its comma may mark decimals or thousands")
            if re.match(r"\d{3}(?!\d)", rest):
                raise InvalidValueError("ambiguous number: its space may mark thousands")
            return float(grouping.sub("", match[0]).replace(",", ".")), rest
    raise InvalidValueError("text that is not a number")


def _without_remarks(text: str, units: Container[str]) -> str:
    for remark in (_LAST_REMARK, _FIRST_REMARK):
        while text and fold(text) not in units and remark.search(text):
            text = remark.sub("", text, count=1)
    return text
