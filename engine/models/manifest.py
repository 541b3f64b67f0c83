"""What a model says about itself."""

from itertools import pairwise
from math import inf, nextafter
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from wardwatch.engine.assessment import Band
from wardwatch.engine.schema import Schema
from wardwatch.engine.site import InputName
from wardwatch.engine.terminology.analytes import ANALYTES

FORMAT_VERSION = 1

FileName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$")]
Text = Annotated[str, Field(min_length=1)]


class InputSpec(Schema):
    name: InputName
    # Always the canonical unit. It is written out so that weights fitted in another unit cannot pass unnoticed.
    unit: str
    training_range: tuple[float, float] | None = None
    # A typical patient's value, which explanations compare with.
    reference: float | None = None
    required: bool = True
    # Stands in for a missing value. Without one, the scorer gets NaN and must fill the gap itself.
    fill: float | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        analyte = ANALYTES[self.name]
        if self.unit != analyte.unit:
            raise ValueError(f"{self.name} must be in {analyte.unit!r}, not {self.unit!r}")
        if self.training_range and self.training_range[0] > self.training_range[1]:
            raise ValueError(f"the training range of {self.name} is reversed")
        if any(value is not None and not analyte.low <= value <= analyte.high for value in (self.reference, self.fill)):
            raise ValueError(f"the reference or fill of {self.name} is not a possible value")
        return self


class Threshold(Schema):
    at_least: float | None = None
    above: float | None = None

    @property
    def lowest(self) -> float:
        """The smallest number that passes."""
        at_least = -inf if self.at_least is None else self.at_least
        return at_least if self.above is None else max(at_least, nextafter(self.above, inf))


class BandSpec(Threshold):
    name: Band


class Population(Schema):
    description: Text
    min_age: float = Field(default=18, ge=0)


class Source(Schema):
    citation: Text
    patients: Text


class Manifest(Schema):
    format_version: Literal[1] = 1
    name: FileName
    version: FileName
    title: Text
    scorer: Text
    weights: FileName = "weights.json"
    inputs: tuple[InputSpec, ...] = Field(min_length=1)
    # How many labs may be missing at once. Any other input that is not required may always be.
    max_missing: int = Field(default=0, ge=0)
    # Lowest first. `rule`: each rule names its band.
    bands: tuple[BandSpec, ...] = Field(min_length=1)
    banded_by: Literal["probability", "points", "rule"] = "probability"
    population: Population
    source: Source
    # The one thing to know before trusting it. Shown above its results.
    caution: str = ""
    # Repeated in the warnings of each scored assessment.
    assumptions: tuple[str, ...] = ()
    # SHA-256 of each other file of the folder.
    checksums: dict[FileName, str] = Field(default_factory=dict)

    @property
    def input_names(self) -> tuple[str, ...]:
        return tuple(spec.name for spec in self.inputs)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(set(self.input_names)) < len(self.inputs):
            raise ValueError("an input is listed twice")
        ranks = [get_args(Band).index(band.name) for band in self.bands]
        if ranks != sorted(set(ranks)):
            raise ValueError("bands must be listed once each, lowest first")
        edges = [band.lowest for band in self.bands]
        if self.banded_by != "rule" and (edges[0] != -inf or any(a >= b for a, b in pairwise(edges))):
            raise ValueError("the first band has no threshold, and each later one needs a higher threshold")
        if self.banded_by == "probability" and not all(0 < edge < 1 for edge in edges[1:]):
            raise ValueError("thresholds of probability lie between 0 and 1")
        return self
