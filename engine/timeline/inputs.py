"""A model's input, with where it came from."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple, replace

from wardwatch.engine.terminology.analytes import ANALYTES, Analyte
from wardwatch.engine.terminology.derivations import Derivation
from wardwatch.engine.times import UNDATED, dated


class Input(Struct, frozen=True, gc=False, omit_defaults=True):
    """The value that an assessment used for one input."""

    # A number in the canonical unit, or the word for a choice.
    value: float | str
    unit: str
    time: datetime | None
    # The id of the result or record that it came from.
    source: str
    comparator: str = ""
    preliminary: bool = False
    # What a reader should know about this value. An assessment repeats these in its warnings.
    notes: tuple[str, ...] = ()
    # The sources of all the results that it was worked out from.
    derived_from: tuple[str, ...] = ()

    @property
    def number(self) -> float:
        """The value as a model sees it. For a choice, that is the position of its word."""
        return float(self.value)

    @property
    def sources(self) -> tuple[str, ...]:
        """The ids of all the results or records behind it."""
        return self.derived_from or (self.source,)

    def with_note(self, note: str) -> "Input":
        """Return this input with one more note."""
        return replace(self, notes=(*self.notes, note))


class _Choice(Input, frozen=True, gc=True, dict=True):
    """An input whose value is a word. The word's position is kept outside the fields, because they are its JSON."""

    @property
    def number(self) -> float:
        position: float = vars(self)["position"]
        return position

    def with_note(self, note: str) -> Input:
        return _choice(self.number, astuple(super().with_note(note)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _choice, (self.number, astuple(self))


def _choice(position: float, fields: tuple[Any, ...]) -> Input:
    choice = _Choice(*fields)
    vars(choice)["position"] = position
    return choice


def stated(
    analyte: Analyte,
    value: float,
    time: datetime | None,
    source: str,
    *,
    comparator: str = "",
    preliminary: bool = False,
    notes: tuple[str, ...] = (),
    derived_from: tuple[str, ...] = (),
) -> Input:
    """Return a canonical value as an input, with a choice put into its word."""
    details = (analyte.unit, time, source, comparator, preliminary, notes, derived_from)
    if analyte.choices:
        return _choice(value, (analyte.show(value), *details))
    return Input(value, *details)


def direction_of(comparator: str) -> int:
    """Return 1 if the true value lies above the number, -1 if it lies below, and 0 if the number is exact."""
    return comparator.startswith(">") - comparator.startswith("<")


def derived(derivation: Derivation, value: float, sources: Sequence[Input]) -> Input:
    """Return a value that was worked out from others, with their times, sources and notes."""
    return stated(
        ANALYTES[derivation.target],
        value,
        time=dated(max(each.time or UNDATED for each in sources)),
        source=sources[0].source,
        comparator=_derived_comparator(derivation, sources),
        preliminary=any(each.preliminary for each in sources),
        notes=tuple(note for each in sources for note in each.notes),
        derived_from=tuple(dict.fromkeys(each.source for each in sources)),
    )


def _derived_comparator(derivation: Derivation, sources: Sequence[Input]) -> str:
    """Return the comparator of a derived value. One that comes from a bound is a bound, which division turns round."""
    if derivation.is_by_reading:
        return ""
    if len(sources) < len(derivation.sources):
        return ">="
    if sources[0].comparator or not any(each.comparator for each in sources):
        return sources[0].comparator
    at_bound = derivation.formula(*(each.number for each in sources))
    past_bound = derivation.formula(*(each.number * (1 + direction_of(each.comparator) / 100) for each in sources))
    if past_bound == at_bound:
        return ""
    return ">" if past_bound > at_bound else "<"
