"""A scorer with its checks: named values in, an assessment out."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from math import inf, nan
from typing import TYPE_CHECKING, Any

from wardwatch.engine.assessment import Assessment, Band
from wardwatch.engine.errors import InvalidValueError, ModelError
from wardwatch.engine.models.manifest import InputSpec, Manifest
from wardwatch.engine.models.scorer import Scorer
from wardwatch.engine.terminology.analytes import ANALYTES, analyte_named, short
from wardwatch.engine.terminology.derivations import DERIVATIONS
from wardwatch.engine.terminology.values import measure, scale

if TYPE_CHECKING:
    from wardwatch.engine.models.batch import Assessments


class Model:
    """Immutable, and safe to share between threads."""

    __slots__ = (
        "_assumed",
        "_banded_by",
        "_bands",
        "_edges",
        "_usual",
        "card",
        "inputs",
        "manifest",
        "name",
        "scorer",
        "version",
    )

    manifest: Manifest
    scorer: Scorer
    card: str
    name: str
    version: str
    inputs: tuple[str, ...]
    _usual: tuple[tuple[str, float, float], ...]
    _bands: tuple[Band, ...]
    _edges: tuple[float, ...]
    _banded_by: str
    _assumed: tuple[str, ...]

    def __init__(self, scorer: Scorer, card: str = "") -> None:
        manifest = scorer.manifest
        unfilled = [spec.name for spec in manifest.inputs if not spec.required and spec.fill is None]
        if unfilled and not scorer.fills_gaps:
            raise ModelError(f"this scorer fills no gaps, so {', '.join(unfilled)} must be required or have a fill")
        fields = {
            "manifest": manifest,
            "scorer": scorer,
            "card": card,
            "name": manifest.name,
            "version": manifest.version,
            "inputs": manifest.input_names,
            "_usual": tuple(_usual_range(spec, manifest) for spec in manifest.inputs),
            "_bands": tuple(band.name for band in manifest.bands),
            "_edges": tuple(band.lowest for band in manifest.bands[1:]),
            "_banded_by": manifest.banded_by,
            "_assumed": manifest.assumptions,
        }
        for name, value in fields.items():
            object.__setattr__(self, name, value)

    def score(self, values: Mapping[str, Any]) -> Assessment:
        """Takes numbers in canonical units, `(number, unit)` pairs, or text like `"<5"`. None and NaN are missing."""
        # Mostly the values are just the model's inputs, as numbers that pass every check with nothing to remark.
        if len(values) == len(self._usual):
            row = []
            for name, low, high in self._usual:
                value: Any = values.get(name)
                if type(value) is not float and type(value) is not int:
                    value = _converted(name, value)
                if not low <= value <= high:
                    break
                row.append(value)
            else:
                return self._assess(row, row, (), self._assumed)
        return self._score_with_remarks(values)

    def score_many(self, columns: Mapping[str, Any]) -> Assessments:
        """Takes a column per input, or `(column, unit)`. An impossible value counts as missing, and is reported."""
        from wardwatch.engine.models.batch import score_many

        return score_many(self, columns)

    @property
    def feeding(self) -> set[str]:
        """Its inputs, and those that they can be worked out from."""
        return {
            *self.inputs,
            *(source for name in self.inputs if name in DERIVATIONS for source in DERIVATIONS[name].sources),
        }

    def filled(self, row: Sequence[float | None]) -> list[float]:
        """A row as the scorer gets it."""
        specs = self.manifest.inputs
        return [
            value if value is not None else nan if spec.fill is None else spec.fill
            for spec, value in zip(specs, row, strict=True)
        ]

    def _score_with_remarks(self, values: Mapping[str, Any]) -> Assessment:
        values = dict(values)
        for name in values:
            analyte_named(name)
        manifest = self.manifest
        warnings: list[str] = []
        row = [
            _given_or_derived(name, values, warnings) if name in values or name in DERIVATIONS else None
            for name in self.inputs
        ]
        age = row[self.inputs.index("age")] if "age" in self.inputs else _given("age", values, [])
        if age is not None and age < manifest.population.min_age:
            reason = f"the model is for patients aged {short(manifest.population.min_age)} and over"
            return Assessment(self, row, "not_applicable", reason=reason)
        gaps = []
        for spec, value in zip(manifest.inputs, row, strict=True):
            if value is None:
                gaps.append(spec)
            elif spec.training_range and not spec.training_range[0] <= value <= spec.training_range[1]:
                (low, high), show = spec.training_range, ANALYTES[spec.name].show
                warnings.append(
                    f"{spec.name} {show(value)} is outside the training range ({short(low)} to {show(high)})"
                )
        names = tuple(spec.name for spec in gaps)
        lab_gaps = [spec for spec in gaps if ANALYTES[spec.name].kind == "lab"]
        if len(lab_gaps) > manifest.max_missing or any(spec.required for spec in gaps):
            names, reason = _shortfall(gaps, lab_gaps, manifest.max_missing)
            return Assessment(self, row, "insufficient_data", missing=names, warnings=tuple(warnings), reason=reason)
        return self._assess(row, self.filled(row), names, (*warnings, *self._assumed))

    def _assess(
        self, row: Sequence[float | None], filled: Sequence[float], imputed: tuple[str, ...], warnings: tuple[str, ...]
    ) -> Assessment:
        probability, points, rule = self.scorer.predict(filled)
        score = probability if self._banded_by == "probability" else points
        if self._banded_by == "rule":
            band = rule.band if rule else None
        else:
            band = None if score is None else self._bands[bisect_right(self._edges, score)]
        if band is None or not (probability is None or 0 <= probability <= 1):
            reason = "no rule applies" if self.scorer.rules else "the model gives no valid score for these values"
            return Assessment(self, row, "not_applicable", reason=reason)
        return Assessment(
            self, row, "scored", probability, band, points, rule.text if rule else None, (), imputed, warnings
        )

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a model is immutable")

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.scorer, self.card)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self.manifest == other.manifest

    def __hash__(self) -> int:
        return hash((self.name, self.version))

    def __repr__(self) -> str:
        return f"<Model {self.name} {self.version}>"


def _usual_range(spec: InputSpec, manifest: Manifest) -> tuple[str, float, float]:
    """The numbers that are possible, within the training range and within the population, all at once."""
    analyte = ANALYTES[spec.name]
    if analyte.choices:
        return spec.name, inf, -inf
    low, high = spec.training_range or (-inf, inf)
    youngest = manifest.population.min_age if spec.name == "age" else -inf
    return spec.name, max(low, analyte.low, youngest), min(high, analyte.high)


def _converted(name: str, given: Any) -> float:
    """The canonical number of a `(number, unit)` pair. NaN for anything else."""
    if type(given) is tuple and len(given) == 2 and type(given[0]) in (float, int) and type(given[1]) is str:
        try:
            return scale(ANALYTES[name], given[1]).convert(float(given[0]))
        except (InvalidValueError, OverflowError):
            pass
    return nan


def _given(name: str, values: Mapping[str, Any], warnings: list[str]) -> float | None:
    given = values.get(name)
    value, unit = given if isinstance(given, tuple | list) and len(given) == 2 else (given, None)
    try:
        measured = measure(ANALYTES[name], value, None if unit is None else str(unit))
    except InvalidValueError as error:
        raise InvalidValueError(f"{name} = {given!r:.80}: {error}") from None
    if measured is None:
        return None
    if measured[1]:
        warnings.append(ANALYTES[name].bound_note(*measured))
    return measured[0]


def _given_or_derived(name: str, values: Mapping[str, Any], warnings: list[str]) -> float | None:
    value = _given(name, values, warnings)
    if value is not None or name not in DERIVATIONS:
        return value
    derivation = DERIVATIONS[name]
    if not derivation.could_apply(values):
        return None
    known = {source: given for source in derivation.sources if (given := _given(source, values, warnings)) is not None}
    value = derivation.derive(known)
    if value is None and len(known) == len(derivation.sources):
        raise InvalidValueError(f"{name} is {derivation.impossible}")
    return value


def _shortfall(gaps: list[InputSpec], lab_gaps: list[InputSpec], allowed: int) -> tuple[tuple[str, ...], str]:
    """The gaps that stand in the way of a score, and the same in words."""
    too_many = len(lab_gaps) > allowed
    names = tuple(spec.name for spec in gaps if spec.required or (too_many and spec in lab_gaps))
    optional = too_many and not all(spec.required for spec in lab_gaps)
    return names, f"missing {', '.join(names)}" + (
        f"; the model can do without {allowed} labs at most" if optional else ""
    )
