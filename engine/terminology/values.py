"""Reads a value, converts it by its unit, and checks that it is possible.

Errors name no value, so that they can be counted and logged.
"""

import re
from collections.abc import Callable, Container
from functools import lru_cache
from math import isnan
from typing import Any, TypeVar

from msgspec import Struct

from wardwatch.engine.errors import ImpossibleValueError, InvalidValueError, UnitError
from wardwatch.engine.terminology import flowsheets
from wardwatch.engine.terminology.analytes import ANALYTES, Analyte, short
from wardwatch.engine.terminology.answers import covid_finding, yes_or_no
from wardwatch.engine.terminology.codes import LOINC, SNOMED, coded_answer
from wardwatch.engine.terminology.declarations import NO_OR_YES
from wardwatch.engine.terminology.units import CELL_COUNT, DOUBTFUL_CELLS, fold
from wardwatch.engine.terminology.written import COMPARATORS as COMPARATORS
from wardwatch.engine.terminology.written import parse

# A float, or an array of them.
Numbers = TypeVar("Numbers", bound=Any)

# The units of the built-in inputs, as `fold` writes them.
KNOWN_UNITS = frozenset(unit for analyte in ANALYTES.values() for unit in analyte.units)
# In 10*9/L. A smaller count in a doubtful unit has lost its power of ten.
_FEWEST_CELLS = 0.01
_NOT_GIVEN = frozenset(("", "unknown", "other", "nan"))
# Each gives a canonical number, or None for a text that it does not know.
_QUANTITY_READERS: dict[str | None, Callable[[str], float | None]] = {
    "flow": flowsheets.oxygen_flow,
    "concentration": flowsheets.oxygen_concentration,
    "coma_score": flowsheets.coma_score,
}
# A saturation, and then what the patient was breathing, as in `94% on 2L NC`.
_SATURATION_ON = re.compile(r"\s*(?P<saturation>\d{2,3}(?:\.\d)?(?: ?%|(?=[\s,(@])))[\s,(@]*(?P<breathing>.+)")


def tidy(value: Numbers) -> Numbers:
    """Round away float noise, so that 7 mmol/L lies on the same side of a cut-off as its equal in mg/dL."""
    rounded: Numbers = (value * 1e9 + 0.5) // 1 / 1e9
    return rounded


class Scale(Struct, frozen=True):
    """An analyte as reported in one unit."""

    analyte: Analyte
    factor: float = 1.0
    offset: float = 0.0

    def convert(self, value: Numbers) -> Numbers:
        """Return a number or an array in the canonical unit."""
        is_canonical = self.factor == 1 and self.offset == 0
        converted: Numbers = value if is_canonical else tidy((value + self.offset) * self.factor)
        if self.analyte.written_as == "concentration":
            # No gas that is breathed has 1% of oxygen or less, so such a number is a fraction.
            converted = tidy(converted * 100 ** (converted <= 1))
        return converted

    def canonical(self, value: float) -> float:
        """Return a number in the canonical unit. Raises ImpossibleValueError if it is outside the limits."""
        number = self.convert(value)
        analyte = self.analyte
        if analyte.low <= number <= analyte.high:
            return number
        raise ImpossibleValueError(f"outside what is possible ({short(analyte.low)} to {analyte.show(analyte.high)})")


@lru_cache(maxsize=4096)
def scale(analyte: Analyte, unit: str | None, restated: str = "") -> Scale:
    """Return how to convert an input's values from a unit, where None is the canonical one.

    `restated` is a second statement of the unit. Raises UnitError if the unit is unknown, or if the two disagree.
    """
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
    if second and _is_unit(second, analyte) and analyte.units.get(second) != conversion:
        raise UnitError(f"its two units disagree: {unit!r} and {restated!r}")
    return Scale(analyte, *conversion)


def _is_unit(key: str, analyte: Analyte) -> bool:
    """Say whether a folded text is a unit of this input, or of any that is built in."""
    return key in KNOWN_UNITS or key in analyte.units


def _is_local_code(unit: str) -> bool:
    """Say whether this is a sender's own code for a unit, such as `U17`, which only its text can explain."""
    key = fold(unit)
    return key not in KNOWN_UNITS and key.isalnum() and any(character.isdigit() for character in key)


def measure(analyte: Analyte, value: object, unit: str | None, restated: str = "") -> tuple[float, str] | None:
    """Return the canonical number and comparator of a number, a choice, or text such as `> 160 mg/L`.

    Returns None if no value is given. Raises InvalidValueError if it is unreadable, in a wrong unit or impossible.
    """
    if value is None:
        return None
    if analyte.choices:
        return _choice(analyte, analyte.choices, value, unit)
    if isinstance(value, str):
        return None if value.strip().lower() in _NOT_GIVEN else _measure_text(analyte, value, unit, restated)
    number = _number(value)
    return None if isnan(number) else (_canonical(analyte, number, unit, restated), "")


def is_quantity(text: str, units: Container[str]) -> bool:
    """Say whether a text is a number, alone or in one of some folded units."""
    try:
        unit = parse(text, units).unit
    except InvalidValueError:
        return False
    return not unit or fold(unit) in units


def also_stated(analyte: Analyte, text: str) -> dict[str, str]:
    """Return the other inputs that a value's text states, each as text: `132/84` also has the diastolic pressure."""
    if analyte.name == "systolic_bp":
        try:
            written = parse(text, analyte.units)
        except InvalidValueError:
            return {}
        others = {"diastolic_bp": written.diastolic, "mean_bp": written.mean}
        return {name: f"{number} {written.unit}" for name, number in others.items() if number is not None}
    if analyte.name == "spo2" and (breathing := _saturation_and_breathing(text)[1]):
        return {"on_oxygen": breathing}
    # A device's name gives no flow or concentration, but still says that the patient is on oxygen.
    read = _QUANTITY_READERS[analyte.written_as] if analyte.written_as in ("flow", "concentration") else None
    if read and flowsheets.is_on_oxygen(text) and read(text) is None and not is_quantity(text, analyte.units):
        return {"on_oxygen": text}
    return {}


def _saturation_and_breathing(text: str) -> tuple[str, str]:
    """Split a text such as `94% on 2L`. The second part is empty unless it plainly says air or oxygen."""
    parts = _SATURATION_ON.fullmatch(text)
    is_plain = parts and flowsheets.names_only_oxygen_or_air(parts["breathing"])
    return (parts["saturation"], parts["breathing"]) if parts and is_plain else (text, "")


def _measure_text(analyte: Analyte, text: str, unit: str | None, restated: str) -> tuple[float, str]:
    read = _QUANTITY_READERS.get(analyte.written_as)
    if read and not is_quantity(text, analyte.units) and (number := read(text)) is not None:
        return Scale(analyte).canonical(number), ""
    if analyte.name == "spo2":
        text = _saturation_and_breathing(text)[0]
    written = parse(text, analyte.units)
    if written.paired and analyte.written_as != "pair":
        raise InvalidValueError("a ratio, not one number")
    if written.unit:
        key = fold(written.unit)
        if not _is_unit(key, analyte) and key not in DOUBTFUL_CELLS:
            # The text is not quoted, because a comment may name the patient.
            raise InvalidValueError("what follows its number is not a unit or a known flag")
        if unit and _is_unit(key, analyte):
            restated = written.unit
        else:
            restated = unit or ""
            unit = written.unit
    return _canonical(analyte, written.number, unit, restated), written.comparator


def _canonical(analyte: Analyte, number: float, unit: str | None, restated: str) -> float:
    if unit == "" and not restated and analyte.name == "temperature" and number > analyte.high:
        # The possible temperatures in Celsius and in Fahrenheit do not overlap.
        unit = "[degF]"
    key = fold(unit) if unit and analyte.unit == CELL_COUNT else ""
    if unit and key in DOUBTFUL_CELLS and key not in analyte.units and "10*6/l" in analyte.units:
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


def _choice(analyte: Analyte, choices: tuple[str, ...], value: Any, unit: str | None) -> tuple[float, str] | None:
    word = str(value).strip().lower()
    if word not in analyte.spellings:
        # A table or a numeric result gives the code 2 as 2.0.
        word = word.removesuffix(".0")
    position = analyte.spellings.get(word)
    if position is None and word in _NOT_GIVEN:
        return None
    if position is None:
        position = _position_of_words(analyte, word, unit)
    if position is not None:
        return float(position), ""
    if len(choices) == 2:
        raise InvalidValueError(f"neither {choices[1]!r} nor {choices[0]!r}")
    raise InvalidValueError(f"not one of {', '.join(map(repr, choices))}")


def _position_of_words(analyte: Analyte, words: str, unit: str | None) -> int | None:
    """Return the choice that a text stands for, where it is none of the listed spellings."""
    if analyte.written_as == "sars_cov_2_test":
        return _has_covid(words)
    if analyte.written_as == "consciousness":
        return analyte.spellings.get(flowsheets.consciousness(words) or "")
    if (
        analyte.written_as == "oxygen"
        and unit
        and (by_amount := flowsheets.is_on_oxygen(f"{words} {unit}")) is not None
    ):
        return by_amount
    answer = yes_or_no(words) if analyte.choices == NO_OR_YES else None
    if answer is None and analyte.written_as == "oxygen":
        return flowsheets.is_on_oxygen(words)
    if answer is None and analyte.written_as == "spo2_scale":
        return flowsheets.is_on_second_scale(words)
    return answer


@lru_cache(maxsize=1024)
def _has_covid(text: str) -> bool | None:
    # An export may hold an answer's code in place of its words.
    answer = coded_answer([(SNOMED, text), (LOINC, text)], [text]) or text
    return {"positive": True, "negative": False}.get(covid_finding(answer) or "")
