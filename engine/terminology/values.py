"""Rule 2: convert a value by its unit, then check that it is possible.

Errors name no value, so that they can be counted and logged.
"""

import re
from functools import lru_cache
from math import isnan
from typing import Any, TypeVar

from msgspec import Struct

from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.terminology.analytes import ANALYTES, Analyte, short
from wardwatch.engine.terminology.units import fold

# A float, or an array of them.
Numbers = TypeVar("Numbers", bound=Any)

COMPARATORS = {"": "", "=": "", "<": "<", "<=": "<=", "≤": "<=", ">": ">", ">=": ">=", "≥": ">="}

KNOWN_UNITS = frozenset(unit for analyte in ANALYTES.values() for unit in analyte.units)
_QUANTITY = re.compile(r"([<>]=?|[≤≥=]|)\s*([-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?)(?![\d.,])\s*(.*)")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_WORDS = {
    "female": {"female": 0.0, "f": 0.0, "male": 1.0, "m": 1.0},
    "no": dict.fromkeys(("no", "n", "false", "absent", "0", "negative", "not detected"), 0.0)
    | dict.fromkeys(("yes", "y", "true", "present", "1", "positive", "detected"), 1.0),
}
_NOT_GIVEN = frozenset(("", "unknown", "other", "nan"))


def tidy(value: Numbers) -> Numbers:
    """Rounds away float noise, so that 7 mmol/L lies on the same side of a cut-off as its equal in mg/dL."""
    rounded: Numbers = (value * 1e9 + 0.5) // 1 / 1e9
    return rounded


class Scale(Struct, frozen=True):
    """An analyte as reported in one unit."""

    analyte: Analyte
    factor: float = 1.0
    offset: float = 0.0

    def convert(self, value: Numbers) -> Numbers:
        converted: Numbers = value if self.factor == 1 else tidy((value + self.offset) * self.factor)
        return converted

    def canonical(self, value: float) -> float:
        number = value if self.factor == 1 else self.convert(value)
        analyte = self.analyte
        if analyte.low <= number <= analyte.high:
            return number
        raise InvalidValueError(f"outside what is possible ({short(analyte.low)} to {analyte.show(analyte.high)})")


@lru_cache(maxsize=4096)
def scale(analyte: Analyte, unit: str | None, restated: str = "") -> Scale:
    """`unit` None is the canonical unit. `restated` is a second statement of the unit, which must not disagree."""
    if unit is None:
        return Scale(analyte)
    conversion = analyte.units.get(fold(unit))
    if conversion is None:
        if not unit.strip():
            raise InvalidValueError(f"no unit (expected one such as {analyte.unit})")
        raise InvalidValueError(f"unit {unit[:40]!r} is not a unit of {analyte.name} (such as {analyte.unit})")
    second = fold(restated)
    if second and second in KNOWN_UNITS and analyte.units.get(second) != conversion:
        raise InvalidValueError(f"its two units disagree: {unit!r} and {restated!r}")
    return Scale(analyte, *conversion)


def measure(analyte: Analyte, value: object, unit: str | None, restated: str = "") -> tuple[float, str] | None:
    """The canonical number and comparator of a number, a choice or text such as `> 160 mg/L`. None if not given."""
    if value is None or (isinstance(value, str) and value.strip().lower() in _NOT_GIVEN):
        return None
    if analyte.choices:
        return _choice(analyte.choices, value)
    comparator = ""
    if isinstance(value, str):
        comparator, number, written_unit = _parse(value)
        if written_unit:
            unit, restated = (unit, written_unit) if unit and fold(written_unit) in KNOWN_UNITS else (written_unit, "")
    else:
        number = _number(value)
    return None if isnan(number) else (scale(analyte, unit, restated).canonical(number), comparator)


def _number(value: Any) -> float:
    try:
        if type(value).__name__ not in ("bool", "bool_"):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InvalidValueError("not a number")


def _parse(text: str) -> tuple[str, float, str]:
    match = _QUANTITY.fullmatch(text.strip()) if len(text) < 200 else None
    if match is None:
        raise InvalidValueError("text that is not a number")
    comparator, digits, unit = match.groups()
    if _MAYBE_THOUSANDS.fullmatch(digits):
        raise InvalidValueError("ambiguous number: its comma may mark decimals or thousands")
    return COMPARATORS[comparator], float(digits.replace(",", ".")), unit


def _choice(choices: tuple[str, str], value: Any) -> tuple[float, str] | None:
    word = str(value).strip().lower().removesuffix(".0")
    if word in _NOT_GIVEN:
        return None
    number = _WORDS[choices[0]].get(word)
    if number is None:
        raise InvalidValueError(f"neither {choices[1]!r} nor {choices[0]!r}")
    return number, ""
