"""A model's input with its provenance, and the choice of one among several results."""

from collections.abc import Mapping
from datetime import datetime
from math import nan

from msgspec import Struct

from wardwatch.engine.records import PRELIMINARY
from wardwatch.engine.terminology.analytes import ANALYTES, Analyte
from wardwatch.engine.terminology.derivations import Derivation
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


def stated(analyte: Analyte, value: float, time: datetime | None, source: str) -> Input:
    return Input(analyte.show(value) if analyte.choices else value, analyte.unit, time, source)


class Newest:
    """The newest valid and the newest refused reading of each analyte, among those offered in time order."""

    __slots__ = ("_disputed", "refused", "valid")

    def __init__(self) -> None:
        self.valid: dict[str, Reading] = {}
        self.refused: dict[str, Reading] = {}
        self._disputed: dict[str, datetime] = {}

    def offer(self, name: str, reading: Reading) -> None:
        held = self.refused if reading.value is None else self.valid
        rival = held.get(name)
        if rival is None or rival.time != reading.time:
            held[name] = reading
            return
        held[name] = max(rival, reading, key=_preference)
        if rival.value != reading.value and rival.result.id != reading.result.id:
            self._disputed[name] = reading.time

    def input(self, name: str) -> Input:
        reading = self.valid[name]
        analyte, value, result = reading.analyte, reading.value, reading.result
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
    """Among results of one instant: exact before bound, final before preliminary, then any fixed order."""
    result = reading.result
    tiebreak = (result.source, reading.value or 0, reading.comparator, reading.reason, result.status, reading.date_only)
    return not reading.comparator, result.status not in PRELIMINARY, tiebreak


def derive(derivation: Derivation, known: Mapping[str, Input]) -> Input | None:
    numbers, sources, time, preliminary, first = [], {}, UNDATED, False, None
    notes: tuple[str, ...] = ()
    for name in derivation.sources:
        numbers.append(given.number if (given := known.get(name)) else nan)
        if given:
            first, sources[given.source], notes = first or given, True, notes + given.notes
            time, preliminary = max(time, given.time or UNDATED), preliminary or given.preliminary
    value, valid = derivation.apply(*numbers)
    if not (valid and first):
        return None
    comparator = ">=" if nan in numbers else first.comparator
    unit = ANALYTES[derivation.target].unit
    return Input(value, unit, dated(time), first.source, comparator, preliminary, notes, tuple(sources))
