"""What counts as an abnormal lab or vital sign. The ranges are common adult ones, in canonical units."""

import csv
from collections.abc import Mapping
from importlib.resources import files
from math import inf
from types import MappingProxyType

from msgspec import Struct


class NormalRange(Struct, frozen=True):
    low: float
    # A healthy adult's value.
    typical: float
    high: float

    def excess(self, value: float) -> float:
        """Return how far a value lies outside the range, or 0 if it lies inside."""
        return max(self.low - value, value - self.high, 0.0)

    def excludes(self, value: float, comparator: str = "") -> bool:
        """Say whether a result is abnormal. A bound is so only if every value that it allows is."""
        if comparator.startswith("<"):
            return value < self.low or (comparator == "<" and value == self.low)
        if comparator.startswith(">"):
            return value > self.high or (comparator == ">" and value == self.high)
        return self.excess(value) > 0


def _read() -> dict[str, NormalRange]:
    table = files("wardwatch.engine.terminology").joinpath("normal_ranges.csv").read_text(encoding="utf-8")
    return {
        row["input"]: NormalRange(
            low=float(row["low"] or -inf),
            typical=float(row["typical"]),
            high=float(row["high"] or inf),
        )
        for row in csv.DictReader(table.splitlines())
    }


NORMAL_RANGES: Mapping[str, NormalRange] = MappingProxyType(_read())
