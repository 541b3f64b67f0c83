"""A model's input with its provenance, and the choice of one among several results."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from math import nan

from msgspec import Struct

from wardwatch.engine.records import PRELIMINARY
from wardwatch.engine.terminology.analytes import ANALYTES, Analyte
from wardwatch.engine.terminology.derivations import Derivation
from wardwatch.engine.terminology.normal_ranges import NORMAL_RANGES
from wardwatch.engine.timeline.readings import Reading
from wardwatch.engine.times import UNDATED, dated


class Input(Struct, frozen=True, gc=False, omit_defaults=True):
    # A number in the canonical unit, or the word for a choice.
    value: float | str
    unit: str
    time: datetime | None
    source: str
    comparator: str = ""
    preliminary: bool = False
    # What a reader should know about this value. An assessment repeats these in its warnings.
    notes: tuple[str, ...] = ()
    # The sources of all the results that it was worked out from.
    derived_from: tuple[str, ...] = ()

    @property
    def number(self) -> float:
        return float(self.value in ("yes", "male") if isinstance(self.value, str) else self.value)


def is_abnormal(name: str, given: Input) -> bool:
    """Say whether an input is an abnormal lab or vital sign. One that has no normal range may be, and so counts."""
    if ANALYTES[name].kind not in ("lab", "vital"):
        return False
    normal = NORMAL_RANGES.get(name)
    return normal is None or normal.excludes(given.number, given.comparator)


def stated(analyte: Analyte, value: float, time: datetime | None, source: str) -> Input:
    return Input(analyte.show(value) if analyte.choices else value, analyte.unit, time, source)


class Newest:
    """The newest valid and the newest refused reading of each analyte, among those offered in time order."""

    __slots__ = ("_disputed", "_earlier", "refused", "valid")

    def __init__(self) -> None:
        self.valid: dict[str, Reading] = {}
        self.refused: dict[str, Reading] = {}
        self._disputed: dict[str, datetime] = {}
        # Where the newest reading is a bound: the readings before it, back to the last exact one.
        self._earlier: dict[str, list[Reading]] = {}

    def offer(self, name: str, reading: Reading) -> None:
        held = self.refused if reading.value is None else self.valid
        rival = held.get(name)
        if rival is None or rival.time != reading.time:
            if rival and reading.comparator and held is self.valid:
                if not rival.comparator:
                    self._earlier.pop(name, None)
                self._earlier.setdefault(name, []).append(rival)
            held[name] = reading
            return
        held[name] = max(rival, reading, key=_preference)
        if rival.value != reading.value and rival.result.id != reading.result.id:
            self._disputed[name] = reading.time

    def input(self, name: str) -> Input:
        """Return the newest valid value, even if it is a bound."""
        return self._input(name, self.valid[name])

    def inputs(self, name: str, oldest: datetime = UNDATED) -> list[Input]:
        """Return the newest valid value. If it is a bound, the values since `oldest` that may agree precede it."""
        newest = self.valid[name]
        if not newest.comparator:
            return [self._input(name, newest)]
        earlier = [reading for reading in self._earlier.get(name, ()) if reading.time >= oldest]
        return [self._input(name, reading) for reading in (*earlier, newest)]

    def _input(self, name: str, reading: Reading) -> Input:
        analyte = reading.analyte
        value = reading.value
        result = reading.result
        assert analyte is not None
        assert value is not None
        preliminary = result.status in PRELIMINARY
        notes: tuple[str, ...] = ()
        if preliminary:
            notes += (f"{name} is preliminary" if result.status == "preliminary" else f"{name} may not be final",)
        if reading.comparator:
            notes += (analyte.bound_note(value, reading.comparator),)
        if reading.date_only and analyte.kind in ("lab", "vital"):
            notes += (f"{name} has a date but no time, and counts from the start of that day",)
        if self._disputed and self._disputed.get(name) == reading.time:
            notes += (f"{name} has another, different result at the same time",)
        shown = analyte.show(value) if analyte.choices else value
        time = None if reading.time == UNDATED else reading.time
        return Input(shown, analyte.unit, time, result.id + result.part, reading.comparator, preliminary, notes)


def _preference(reading: Reading) -> tuple[object, ...]:
    """Among results of one instant: exact before bound, tight before loose, and final before preliminary."""
    result = reading.result
    tightness = _direction(reading.comparator) * (reading.value or 0)
    tiebreak = (result.source, reading.value or 0, reading.comparator, reading.reason, result.status, reading.date_only)
    return not reading.comparator, tightness, result.status not in PRELIMINARY, tiebreak


def not_displaced(values: Iterable[Input]) -> list[Input]:
    """Return those of one input's values, given oldest first, that no later one displaces. The first says the most.

    A bound such as >10 does not displace an earlier 200 or >160, since these agree with it and say more.
    """
    standing: list[Input] = []
    for value in values:
        standing = [earlier for earlier in standing if _lies_within(earlier, value)]
        standing.append(value)
    return standing


def _lies_within(value: Input, bound: Input) -> bool:
    direction = _direction(bound.comparator)
    return _direction(value.comparator) in (0, direction) and direction * (value.number - bound.number) > 0


def _direction(comparator: str) -> int:
    """Return 1 if the true value lies above the number, -1 if it lies below, and 0 if the number is exact."""
    return comparator.startswith(">") - comparator.startswith("<")


def derive(derivation: Derivation, known: Mapping[str, Input]) -> Input | None:
    """Return the value that follows from the known ones, or None if it is unknown or impossible."""
    numbers = [known[name].number if name in known else nan for name in derivation.sources]
    given = [known[name] for name in derivation.sources if name in known]
    value, valid = derivation.apply(*numbers)
    if not (valid and given):
        return None
    return Input(
        value=value,
        unit=ANALYTES[derivation.target].unit,
        time=dated(max(each.time or UNDATED for each in given)),
        source=given[0].source,
        comparator=">=" if len(given) < len(numbers) else _derived_comparator(derivation, given),
        preliminary=any(each.preliminary for each in given),
        notes=tuple(note for each in given for note in each.notes),
        derived_from=tuple(dict.fromkeys(each.source for each in given)),
    )


def _derived_comparator(derivation: Derivation, sources: list[Input]) -> str:
    """A value that is worked out from a bound is a bound too. Dividing by a bound turns it round."""
    if sources[0].comparator or not any(each.comparator for each in sources):
        return sources[0].comparator
    at_bound = derivation.formula(*(each.number for each in sources))
    past_bound = derivation.formula(*(each.number * (1 + _direction(each.comparator) / 100) for each in sources))
    return ">" if past_bound > at_bound else "<" if past_bound < at_bound else ""
