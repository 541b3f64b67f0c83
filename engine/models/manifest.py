"""What a model says about itself: its inputs, whom it is for, what it predicts and when it is asked."""

from collections.abc import Collection
from itertools import pairwise
from math import inf, nextafter
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, field_serializer, model_validator

from wardwatch.engine.schema import Schema
from wardwatch.engine.terminology.analytes import Analyte, short
from wardwatch.engine.terminology.catalog import BUILT_IN, Catalog
from wardwatch.engine.terminology.declarations import InputDeclaration

FORMAT_VERSION = 2

Band = Literal["low", "moderate", "high", "very_high"]
BANDS: tuple[Band, ...] = get_args(Band)
Trigger = Literal["labs", "vitals", "both"]
FileName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$")]
Text = Annotated[str, Field(min_length=1)]
# A few words that go into titles, cards and messages. They may hold no line break or other control character.
Phrase = Annotated[str, Field(max_length=80, pattern=r"^[^\s\p{C}][^\p{C}]*$")]

# The kinds of input that start an assessment.
_TRIGGER_KINDS = {"labs": {"lab"}, "vitals": {"vital"}, "both": {"lab", "vital"}}


def trigger_for(kinds: Collection[str]) -> Trigger:
    """Return the trigger of a model that takes these kinds of input."""
    if "vital" not in kinds:
        return "labs"
    return "both" if "lab" in kinds else "vitals"


class InputSpec(Schema):
    """One input of a model."""

    name: str
    # Always the canonical unit. It is written out so that weights fitted in another unit cannot pass unnoticed.
    unit: str
    training_range: tuple[float, float] | None = None
    # A typical patient's value, which explanations compare with.
    reference: float | None = None
    required: bool = True
    # Stands in for a missing value. Without one, the scorer gets NaN and must fill the gap itself.
    fill: float | None = None

    def check_against(self, analyte: Analyte) -> None:
        """Raise `ValueError` unless its unit and values suit the input that it names."""
        if self.unit != analyte.unit:
            raise ValueError(f"{self.name} must be in {analyte.unit!r}, not {self.unit!r}")
        if self.training_range and self.training_range[0] > self.training_range[1]:
            raise ValueError(f"the training range of {self.name} is reversed")
        if any(value is not None and not analyte.low <= value <= analyte.high for value in (self.reference, self.fill)):
            raise ValueError(f"the reference or fill of {self.name} is not a possible value")


class Threshold(Schema):
    """A lower limit, which may or may not include its own number."""

    at_least: float | None = None
    above: float | None = None

    @property
    def lowest(self) -> float:
        """The smallest number that passes."""
        at_least = -inf if self.at_least is None else self.at_least
        return at_least if self.above is None else max(at_least, nextafter(self.above, inf))


class BandSpec(Threshold):
    """A band of risk, and where it starts."""

    name: Band
    # What people see in place of the name. Data formats and alert settings keep the name.
    label: Phrase | None = None


class Population(Schema):
    """The patients whom a model is for."""

    description: Text
    # Both ends are in completed years, and are included.
    min_age: float = Field(default=18, ge=0)
    max_age: float | None = None
    # The name of a condition that they all have, such as `covid`.
    condition: str | None = None

    def excludes_age(self, age: Any) -> Any:
        """Say whether an age, or each of an array of ages, lies outside. An unknown age, given as NaN, does not."""
        too_old_from = inf if self.max_age is None else self.max_age // 1 + 1
        return (age < self.min_age) | (age >= too_old_from)

    @property
    def ages_in_words(self) -> str:
        """Its ages as a phrase, such as "aged 18 and over"."""
        if self.max_age is None:
            return f"aged {short(self.min_age)} and over"
        return f"aged {short(self.min_age)} to {short(self.max_age)}"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.max_age is not None and self.max_age < self.min_age:
            raise ValueError("max_age is below min_age")
        return self


class Outcome(Schema):
    """What a model predicts, and by when. The two are written so as to follow "risk of"."""

    what: Phrase
    when: Phrase

    @property
    def words(self) -> str:
        """The outcome within a sentence, such as "death in hospital"."""
        return f"{self.what} {self.when}"

    @property
    def title(self) -> str:
        """The outcome at the start of a sentence, such as "Death in hospital"."""
        return self.words[0].upper() + self.words[1:]

    def risk_in_words(self, probability: float) -> str:
        """Return a probability as a rule states it, such as "risk of death 25.0%"."""
        return f"risk of {self.what} {probability:.1%}"


DEATH_IN_HOSPITAL = Outcome.model_construct(what="death", when="in hospital")


class Source(Schema):
    """Where a model comes from."""

    citation: Text
    patients: Text


class Manifest(Schema):
    """All that a model says about itself. It is the file `manifest.json` of the model's folder.

    It takes that file's keys as keywords, with dicts for the nested parts, and raises pydantic's `ValidationError`
    if they are wrong. A manifest in format 1 becomes the same manifest in the current format.
    """

    format_version: Literal[2] = 2
    name: FileName
    version: FileName
    title: Text
    scorer: Text
    weights: FileName = "weights.json"
    inputs: tuple[InputSpec, ...] = Field(min_length=1)
    # The inputs that are not built in, each as a site would declare it.
    declared_inputs: tuple[InputDeclaration, ...] = ()
    # How many labs may be missing at once. Any other input that is not required may always be.
    max_missing: int = Field(default=0, ge=0)
    # Lowest first.
    bands: tuple[BandSpec, ...] = Field(min_length=1)
    # With `rule`, each rule names its band.
    banded_by: Literal["probability", "points", "rule"] = "probability"
    population: Population
    outcome: Outcome = DEATH_IN_HOSPITAL
    # What starts an assessment. If it is not stated, whichever of labs and vital signs the model takes.
    trigger: Trigger = "labs"
    # Whether NEWS2 and critical values set a floor under its band.
    bedside_floor: bool = False
    source: Source
    # The one thing to know before trusting it. It is shown above its results.
    caution: str = ""
    # These are repeated in the warnings of each scored assessment.
    assumptions: tuple[str, ...] = ()
    # The SHA-256 of each other file of the folder.
    checksums: dict[FileName, str] = Field(default_factory=dict)

    @property
    def input_names(self) -> tuple[str, ...]:
        """The names of its inputs, in the order in which its scorer gets them."""
        return tuple(spec.name for spec in self.inputs)

    @property
    def analytes(self) -> Catalog:
        """The built-in inputs and those that it declares, by name."""
        return Catalog(self.declared_inputs) if self.declared_inputs else BUILT_IN

    @property
    def takes_measurements(self) -> bool:
        """Whether it takes any lab or vital sign. Without one, nothing can start an assessment on a ward."""
        return bool(self._input_kinds() & _TRIGGER_KINDS["both"])

    @property
    def risk_title(self) -> str:
        """The heading for its results, such as "Risk of death in hospital"."""
        return f"Risk of {self.outcome.words}"

    def band_label(self, band: str) -> str:
        """Return what people should see for a band: its own label, or else its name in words."""
        labels: dict[str, str | None] = {each.name: each.label for each in self.bands}
        return labels.get(band) or band.replace("_", " ")

    def _input_kinds(self) -> set[str]:
        analytes = self.analytes
        return {analytes[name].kind for name in self.input_names}

    @field_serializer("declared_inputs")
    def _as_declared(self, declarations: tuple[InputDeclaration, ...]) -> list[dict[str, Any]]:
        return [declaration.model_dump(exclude_defaults=True) for declaration in declarations]

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, fields: Any) -> Any:
        """Format 1 could describe only models of death in hospital for patients with COVID-19."""
        if not isinstance(fields, dict) or fields.get("format_version") != 1:
            return fields
        population = fields.get("population")
        if isinstance(population, Population):
            population = population.model_dump(exclude_none=True)
        if isinstance(population, dict):
            fields = fields | {"population": {"condition": "covid"} | population}
        return fields | {"format_version": FORMAT_VERSION}

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_inputs()
        self._check_condition()
        self._check_bands()
        self._settle_trigger()
        return self

    def _check_inputs(self) -> None:
        if len(set(self.input_names)) < len(self.inputs):
            raise ValueError("an input is listed twice")
        analytes = self.analytes
        for spec in self.inputs:
            spec.check_against(analytes.named(spec.name))

    def _check_condition(self) -> None:
        condition = self.population.condition
        if condition is not None and self.analytes.named(condition).kind != "condition":
            raise ValueError(f"the population's condition must be one such as 'covid', and {condition} is not")

    def _check_bands(self) -> None:
        ranks = [BANDS.index(band.name) for band in self.bands]
        if ranks != sorted(set(ranks)):
            raise ValueError("bands must be listed once each, lowest first")
        if len({self.band_label(band.name).casefold() for band in self.bands}) < len(self.bands):
            raise ValueError("two bands have the same label")
        if self.bedside_floor and len(self.bands) < len(BANDS):
            raise ValueError("a model with a bedside floor needs all four bands")
        edges = [band.lowest for band in self.bands]
        if self.banded_by != "rule" and (edges[0] != -inf or any(a >= b for a, b in pairwise(edges))):
            raise ValueError("the first band has no threshold, and each later one needs a higher threshold")
        if self.banded_by == "probability" and not all(0 < edge < 1 for edge in edges[1:]):
            raise ValueError("thresholds of probability lie between 0 and 1")

    def _settle_trigger(self) -> None:
        kinds = self._input_kinds()
        if "trigger" not in self.model_fields_set:
            # The manifest is frozen, but it is still being built.
            object.__setattr__(self, "trigger", trigger_for(kinds))
        elif not kinds & _TRIGGER_KINDS[self.trigger]:
            wanted = {"labs": "lab", "vitals": "vital sign", "both": "lab or vital sign"}[self.trigger]
            raise ValueError(f"its trigger is {self.trigger!r}, but it takes no {wanted}, so it would never score")
