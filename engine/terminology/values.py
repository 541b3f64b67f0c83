"""Rule 2: convert a value by its unit, then check that it is possible.

Errors name no value, so that they can be counted and logged.
"""

from functools import lru_cache
from math import isnan
from typing import Any, TypeVar

from msgspec import Struct

from wardwatch.engine.errors import ImpossibleValueError, InvalidValueError, UnitError
from wardwatch.engine.terminology.analytes import ANALYTES, Analyte, short
from wardwatch.engine.terminology.answers import covid_finding, names_sars_cov_2, yes_or_no
from wardwatch.engine.terminology.codes import LOINC, SNOMED, Form, coded_answer
from wardwatch.engine.terminology.units import DOUBTFUL_CELLS, fold
from wardwatch.engine.terminology.written import COMPARATORS as COMPARATORS
from wardwatch.engine.terminology.written import parse

# A float, or an array of them.
Numbers = TypeVar("Numbers", bound=Any)

KNOWN_UNITS = frozenset(unit for analyte in ANALYTES.values() for unit in analyte.units)
_SEXES = {"female": False, "f": False, "male": True, "m": True}
# In 10*9/L. A smaller count in a doubtful unit has lost its power of ten.
_FEWEST_CELLS = 0.01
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
        raise ImpossibleValueError(f"outside what is possible ({short(analyte.low)} to {analyte.show(analyte.high)})")


@lru_cache(maxsize=4096)
def scale(analyte: Analyte, unit: str | None, restated: str = "") -> Scale:
    """`unit` None is the canonical unit. `restated` is a second statement of the unit, which must not disagree."""
    if unit is None:
        return Scale(analyte)
    conversion = analyte.units.get(fold(unit))
    second = fold(restated)
    if conversion is None and second and second in analyte.units and _is_local_code(unit):
        conversion = analyte.units[second]
    if conversion is None:
        if not unit.strip():
            raise UnitError(f"no unit (expected one such as {analyte.unit})")
        raise UnitError(f"unit {unit[:40]!r} is not a unit of {analyte.name} (such as {analyte.unit})")
    if second and second in KNOWN_UNITS and analyte.units.get(second) != conversion:
        raise UnitError(f"its two units disagree: {unit!r} and {restated!r}")
    return Scale(analyte, *conversion)


def _is_local_code(unit: str) -> bool:
    """Say whether this is a sender's own code for a unit, such as `U17`, which only its text can explain."""
    key = fold(unit)
    return key not in KNOWN_UNITS and key.isalnum() and any(character.isdigit() for character in key)


def measure(analyte: Analyte, value: object, unit: str | None, restated: str = "") -> tuple[float, str] | None:
    """The canonical number and comparator of a number, a choice or text such as `> 160 mg/L`. None if not given."""
    if value is None or (isinstance(value, str) and value.strip().lower() in _NOT_GIVEN):
        return None
    if analyte.choices:
        return _choice(analyte, analyte.choices, value)
    if isinstance(value, str):
        return _measure_text(analyte, value, unit, restated)
    number = _number(value)
    return None if isnan(number) else (_canonical(analyte, number, unit, restated), "")


def check_form(form: Form, value: object) -> None:
    """Refuse a value that does not say which part of its panel it belongs to."""
    if form == "pair" and not (isinstance(value, str) and parse(value, KNOWN_UNITS).paired):
        raise InvalidValueError("coded as a blood pressure panel, but not a pair such as 120/80")
    if form == "named" and not (isinstance(value, str) and names_sars_cov_2(value)):
        raise InvalidValueError("coded as a test for several viruses, and its answer does not name SARS-CoV-2")


def _measure_text(analyte: Analyte, text: str, unit: str | None, restated: str) -> tuple[float, str]:
    written = parse(text, analyte.units)
    if written.paired:
        if analyte.name != "systolic_bp":
            raise InvalidValueError("a ratio, not one number")
        # A pair needs no unit, because every pressure in kPa is impossible in mmHg.
        unit = unit or None
    if written.unit:
        key = fold(written.unit)
        if key not in KNOWN_UNITS and key not in DOUBTFUL_CELLS:
            # The text is not quoted, because a comment may name the patient.
            raise InvalidValueError("what follows its number is not a unit or a known flag")
        if unit and key in KNOWN_UNITS:
            restated = written.unit
        else:
            restated = unit or ""
            unit = written.unit
    return _canonical(analyte, written.number, unit, restated), written.comparator


def _canonical(analyte: Analyte, number: float, unit: str | None, restated: str) -> float:
    if unit and analyte.unit == "10*9/L" and (key := fold(unit)) in DOUBTFUL_CELLS:
        count = number * DOUBTFUL_CELLS[key]
        # A count per mL is believed only if it would be impossible per µL.
        if count <= (analyte.high / 1000 if key.endswith("/ml") else _FEWEST_CELLS):
            raise UnitError(f"{unit[:40]!r} is not a unit that fits so small a count; it may be a slip")
        return scale(analyte, "10*6/L", restated).canonical(count * 1000)
    return scale(analyte, unit, restated).canonical(number)


def _number(value: Any) -> float:
    try:
        if type(value).__name__ not in ("bool", "bool_"):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InvalidValueError("not a number")


def _choice(analyte: Analyte, choices: tuple[str, str], value: Any) -> tuple[float, str] | None:
    word = str(value).strip().lower().removesuffix(".0")
    if word in _NOT_GIVEN:
        return None
    if analyte.name == "sex":
        answer = _SEXES.get(word)
    elif analyte.name == "covid":
        answer = _has_covid(word)
    else:
        answer = yes_or_no(word)
    if answer is None:
        raise InvalidValueError(f"neither {choices[1]!r} nor {choices[0]!r}")
    return float(answer), ""


@lru_cache(maxsize=1024)
def _has_covid(text: str) -> bool | None:
    # An export may hold an answer's code in place of its words.
    answer = coded_answer([(SNOMED, text), (LOINC, text)], [text]) or text
    return {"positive": True, "negative": False}.get(covid_finding(answer) or "")
