"""How an input is declared: in `inputs.toml`, in a site's settings, or in a model's manifest."""

from math import inf
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from wardwatch.engine.schema import Schema
from wardwatch.engine.terminology.spellings import fold

Kind = Literal["lab", "vital", "trait", "condition", "symptom"]
Hours = Annotated[float, Field(ge=0, le=24 * 366)]
Word = Annotated[str, Field(min_length=1, max_length=80, pattern=r"^\S(.*\S)?$")]
Factor = Annotated[float, Field(gt=0)]

# The further ways in which a value may be written. `pair` is the first of two pressures, as in 120/80, and
# `sars_cov_2_test` a laboratory's report of that test. The rest are those of `flowsheets.py`.
Writing = Literal[
    "pair", "sars_cov_2_test", "oxygen", "flow", "concentration", "consciousness", "coma_score", "spo2_scale"
]

NO_OR_YES = ("no", "yes")


class Conversion(Schema):
    """How to turn a value into the canonical unit: add the offset, then multiply by the factor."""

    factor: Factor = 1
    offset: float = 0


class NormalRange(Schema):
    """The values of a lab or vital sign that are not abnormal, in its canonical unit. Either end may be open."""

    low: float | None = None
    # A healthy adult's value.
    typical: float
    high: float | None = None

    def excess(self, value: float) -> float:
        """Return how far a value lies outside the range, or 0 if it lies inside."""
        below = -inf if self.low is None else self.low - value
        above = -inf if self.high is None else value - self.high
        return max(below, above, 0.0)

    def severity(self, value: float) -> tuple[float, float]:
        """Return a key that orders values by how far they lie outside the range, and then by how near to its ends."""
        end = self.low if value < self.typical else self.high
        nearness = 0.0 if end is None or end == self.typical else (value - self.typical) / (end - self.typical)
        return self.excess(value), nearness

    def excludes(self, value: float, comparator: str = "") -> bool:
        """Say whether a result is abnormal. A bound is so only if every value that it allows is."""
        if comparator.startswith("<"):
            return self.low is not None and (value < self.low or (comparator == "<" and value == self.low))
        if comparator.startswith(">"):
            return self.high is not None and (value > self.high or (comparator == ">" and value == self.high))
        return self.excess(value) > 0


class InputCode(Schema):
    """A code under which an input's results arrive."""

    # It is empty for a table's column or test name.
    system: str = ""
    code: str
    # The unit of results that come without one.
    unit: str | None = None


class InputDeclaration(Schema):
    """All that wardwatch must know of an input. It is either a quantity, with limits, or a choice of words."""

    name: Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,59}$")]
    # What people call it. The default is the name, with spaces.
    label: Word | None = None
    kind: Kind
    # How long a value stays usable. The default is the site's window for its kind.
    window_hours: Hours | None = None
    codes: tuple[InputCode, ...] = ()
    # A quantity's normal range, or the one normal word of a choice.
    normal: NormalRange | Word | None = None
    # What it must be measured in. Only a lab is checked against `blood`.
    specimen: Literal["blood", "arterial", "venous", "any"] = "blood"

    # The canonical unit. It is empty for a number that has none.
    unit: str = ""
    # Each other unit, with its factor to the canonical one. An empty unit means that a result needs none.
    conversions: dict[str, Factor | Conversion] = Field(default_factory=dict)
    # The lowest and highest possible value. They catch wrong units and placeholder zeros.
    limits: tuple[float, float] | None = None

    # A model sees the position of the word: 0, 1, 2 and so on.
    choices: tuple[Word, ...] = ()
    # The other words and codes for each choice.
    spellings: dict[str, tuple[Word, ...]] = Field(default_factory=dict)
    written_as: Writing | None = None
    # A value is not used after the patient has left hospital, however recent it is.
    ends_with_stay: bool = False

    @property
    def words(self) -> tuple[str, ...]:
        """Its choices, which for a condition or symptom are always no and yes."""
        return NO_OR_YES if self.kind in ("condition", "symptom") else self.choices

    def folded_units(self) -> dict[str, tuple[float, float]]:
        """Return the factor and offset of each unit, under the key that `fold` gives it.

        Raises ValueError if two spellings of one unit convert differently.
        """
        units = {fold(self.unit): (1.0, 0.0)}
        for unit, given in self.conversions.items():
            conversion = (given.factor, given.offset) if isinstance(given, Conversion) else (given, 0.0)
            if units.setdefault(fold(unit), conversion) != conversion:
                raise ValueError(f"{self.name} converts the unit {unit!r} in two ways")
        return units

    def positions(self) -> dict[str, int]:
        """Return the position of the choice that each spelling stands for, with the spellings in lower case.

        Raises ValueError if a spelling stands for two choices.
        """
        positions: dict[str, int] = {}
        for position, word in enumerate(self.words):
            for spelling in (word, *self.spellings.get(word, ())):
                if positions.setdefault(spelling.lower(), position) != position:
                    raise ValueError(f"{spelling!r} stands for two choices of {self.name}")
        return positions

    @model_validator(mode="after")
    def _check(self) -> Self:
        if unknown := [word for word in self.spellings if word not in self.words]:
            raise ValueError(f"{self.name} has spellings for {unknown[0]!r}, which is not one of its choices")
        if self.words:
            self._check_choice()
        else:
            self._check_quantity()
        return self

    def _check_choice(self) -> None:
        if self.choices and self.choices != self.words:
            raise ValueError(f"{self.name} is a {self.kind}, so its choices are 'no' and 'yes'")
        if len(self.words) < 2:
            raise ValueError(f"{self.name} needs at least two choices")
        if self.unit or self.conversions or self.limits or any(code.unit for code in self.codes):
            raise ValueError(f"{self.name} is a choice, so it has no unit, conversions or limits")
        if self.normal is not None and self.normal not in self.words:
            raise ValueError(f"the normal value of {self.name} must be one of its choices")
        self.positions()

    def _check_quantity(self) -> None:
        if self.limits is None:
            raise ValueError(f"{self.name} needs either limits, as [lowest, highest], or choices")
        low, high = self.limits
        if low >= high:
            raise ValueError(f"the limits of {self.name} must be [lowest, highest]")
        if isinstance(self.normal, str):
            raise ValueError(f"the normal range of {self.name} must be a table with low, typical and high")
        if self.normal and (self.normal.excludes(self.normal.typical) or not low <= self.normal.typical <= high):
            raise ValueError(f"the typical value of {self.name} must lie within its normal range and its limits")
        units = self.folded_units()
        for code in self.codes:
            if code.unit is not None and fold(code.unit) not in units:
                raise ValueError(f"{code.unit!r} is not a unit of {self.name}; add it to its conversions")
