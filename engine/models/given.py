"""Reads one patient's named values into a model's row."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.terminology.analytes import Analyte
from wardwatch.engine.terminology.catalog import Catalog
from wardwatch.engine.terminology.derivations import DERIVATIONS, Derivation
from wardwatch.engine.terminology.values import measure

_PLAIN_NUMBERS = (float, int)


def derivation_for(name: str, given: Iterable[str]) -> Derivation | None:
    """Return the way to work an input out, if there is one and the given names allow it."""
    derivation = DERIVATIONS.get(name)
    return derivation if derivation and derivation.could_apply(set(given)) else None


def read_value(analyte: Analyte, given: Any, warnings: list[str]) -> float | None:
    """Return a given value as a canonical number, or None if it is missing. A bound adds to `warnings`.

    Raises InvalidValueError if it is unreadable, in a wrong unit or impossible.
    """
    if type(given) in _PLAIN_NUMBERS and analyte.low <= given <= analyte.high and not analyte.choices:
        return float(given)
    if type(given) is str and given in analyte.spellings:
        return float(analyte.spellings[given])
    is_paired = isinstance(given, tuple | list) and len(given) == 2
    value, unit = given if is_paired else (given, None)
    try:
        measured = measure(analyte, value, None if unit is None else str(unit))
    except InvalidValueError as error:
        raise InvalidValueError(f"{analyte.name} = {given!r:.80}: {error}") from None
    if measured is None:
        return None
    number, comparator = measured
    if comparator:
        warnings.append(analyte.bound_note(number, comparator))
    return number


class RowReader:
    """Reads the inputs of one model, and works out those that are missing from their sources."""

    def __init__(self, names: tuple[str, ...], catalog: Catalog) -> None:
        self._names = names
        self._catalog = catalog
        # Callers give few different sets of names.
        self._plan = lru_cache(maxsize=4096)(self._plan_for)

    def read(self, values: Mapping[str, Any], warnings: list[str], derives: bool) -> list[float | None]:
        """Return the row, with None for each missing value. Raises UnknownInputError or InvalidValueError."""
        row: list[float | None] = [None] * len(self._names)
        for slot, analyte, derivation in self._plan(tuple(values.keys())):
            value = read_value(analyte, values.get(analyte.name), warnings)
            if value is None and derivation and derives:
                value = self._derive(derivation, values, warnings)
            elif value is not None and derivation and derives and derivation.is_by_reading:
                # The values are of one time, so the graver stands.
                value = max(value, self._derive(derivation, values, warnings) or 0)
            row[slot] = value
        return row

    def _plan_for(self, given: tuple[str, ...]) -> list[tuple[int, Analyte, Derivation | None]]:
        """Return the inputs that these names could fill, each with its position and any way to work it out."""
        for name in given:
            self._catalog.named(name)
        plan = []
        for slot, name in enumerate(self._names):
            derivation = derivation_for(name, given)
            if name in given or derivation:
                plan.append((slot, self._catalog[name], derivation))
        return plan

    def _derive(self, derivation: Derivation, values: Mapping[str, Any], warnings: list[str]) -> float | None:
        sources = {name: read_value(self._catalog[name], values.get(name), warnings) for name in derivation.sources}
        known = {name: value for name, value in sources.items() if value is not None}
        derived = derivation.derive(known)
        if derived is None and len(known) == len(sources):
            raise InvalidValueError(f"{derivation.target} is {derivation.impossible}")
        return derived
