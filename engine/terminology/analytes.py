"""An input as the engine uses it, and the inputs that are built in."""

import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from types import MappingProxyType

from msgspec import Struct

from wardwatch.engine.errors import UnknownInputError
from wardwatch.engine.terminology.declarations import InputDeclaration, Kind, NormalRange

# How to write a unit after a number, where that is not a space and the unit itself.
_SHOWN_UNITS = {"%": "%", "/min": "/min", "10*9/L": " ×10^9/L", "mm[Hg]": " mmHg", "Cel": " °C"}
_UNWRITTEN_UNITS = frozenset(("", "1", "a", "[pH]", "{INR}", "{score}"))


class Analyte(Struct, frozen=True, eq=False):
    """Something that a model may take: a lab, a vital sign, a trait, a condition or a symptom.

    Its values are numbers in its canonical `unit`. The value of a choice is the position of its word in `choices`.
    """

    name: str
    label: str
    kind: Kind
    unit: str
    # The lowest and highest possible value.
    low: float
    high: float
    # The factor and offset of each unit, under the key that `fold` gives it.
    units: Mapping[str, tuple[float, float]]
    # They are None for a quantity.
    choices: tuple[str, ...] | None
    # The position of the choice that each spelling in lower case stands for.
    spellings: Mapping[str, int]
    normal: NormalRange | None
    # These four are as `InputDeclaration` describes them.
    window_hours: float | None
    specimen: str
    written_as: str | None
    ends_with_stay: bool

    @classmethod
    def of(cls, declaration: InputDeclaration) -> "Analyte":
        """Return the input that a declaration describes."""
        words = declaration.words
        low, high = declaration.limits or (0.0, len(words) - 1.0)
        normal = declaration.normal
        if isinstance(normal, str):
            position = words.index(normal)
            normal = NormalRange(low=position, typical=position, high=position)
        return cls(
            name=declaration.name,
            label=declaration.label or declaration.name.replace("_", " "),
            kind=declaration.kind,
            unit=declaration.unit,
            low=low,
            high=high,
            units=declaration.folded_units(),
            choices=words or None,
            spellings=declaration.positions(),
            normal=normal,
            window_hours=declaration.window_hours,
            specimen=declaration.specimen,
            written_as=declaration.written_as,
            ends_with_stay=declaration.ends_with_stay,
        )

    @property
    def is_measurement(self) -> bool:
        """Whether it is a lab or a vital sign."""
        return self.kind in ("lab", "vital")

    @property
    def is_finding(self) -> bool:
        """Whether it is a condition or a symptom, of which one result may name several."""
        return self.kind in ("condition", "symptom")

    def number(self, value: float | str) -> float:
        """Return the position of one of its choices. A number is returned as it is."""
        return float(self.spellings[value.lower()] if isinstance(value, str) else value)

    def written(self, number: float) -> float | str:
        """Return a canonical value as a model is given it: a choice as its word, and a quantity as it is."""
        return self.show(number) if self.choices else number

    def show(self, value: float) -> str:
        """Return a canonical value as a clinician would write it. Between two choices, the nearer is shown."""
        if self.choices:
            return self.choices[int(min(self.high, max(self.low, value + 0.5)))]
        return short(value) + self.shown_unit

    @property
    def shown_unit(self) -> str:
        """Its unit as it follows a number, with a space where one belongs."""
        return "" if self.unit in _UNWRITTEN_UNITS else _SHOWN_UNITS.get(self.unit, f" {self.unit}")

    def bound_note(self, value: float, comparator: str) -> str:
        """Return the warning for a result such as >160."""
        return f"{self.name} is a bound ({comparator}{self.show(value)}), and counts as that number"

    def is_abnormal(self, value: float, comparator: str = "") -> bool:
        """Say whether a value is an abnormal lab or vital sign. One that has no normal range may be, and so counts."""
        return self.is_measurement and (self.normal is None or self.normal.excludes(value, comparator))


def short(number: float) -> str:
    """Return a number with four significant digits, or whole from 1,000."""
    return f"{number:.0f}" if abs(number) >= 1000 else f"{number:.4g}"


def _read_built_in() -> dict[str, Analyte]:
    entries = tomllib.loads(Path(__file__).with_name("inputs.toml").read_text(encoding="utf-8"))["inputs"]
    return {entry["name"]: Analyte.of(InputDeclaration(**entry)) for entry in entries}


# The built-in inputs. Where a name may be a declared one, use the site's or the model's `analytes`.
ANALYTES: Mapping[str, Analyte] = MappingProxyType(_read_built_in())


def nearest(name: str, among: Mapping[str, Analyte] = ANALYTES) -> str | None:
    """Return the input that a misspelt name most likely means, or None if none is close."""
    names = {analyte.label.lower(): analyte.name for analyte in among.values()} | {known: known for known in among}
    matches = get_close_matches(name.lower()[:80], names, n=1)
    return names[matches[0]] if matches else None


def analyte_named(name: str, among: Mapping[str, Analyte] = ANALYTES) -> Analyte:
    """Return the input of this name. Raises UnknownInputError, with a hint, if there is none."""
    try:
        return among[name]
    except KeyError:
        guess = nearest(str(name), among)
        hint = f"did you mean {guess!r}?" if guess else f"the inputs are {', '.join(among)}"
        raise UnknownInputError(f"unknown input {name!r}; {hint}") from None
