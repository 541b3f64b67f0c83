"""A scorer with its checks: named values in, an assessment out."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from math import inf, nan
from typing import TYPE_CHECKING, Any

from wardwatch.engine.assessment import Assessment, Band
from wardwatch.engine.errors import InvalidValueError, ModelError
from wardwatch.engine.models.manifest import InputSpec, Manifest
from wardwatch.engine.models.scorer import Scorer
from wardwatch.engine.terminology.analytes import ANALYTES, analyte_named, short
from wardwatch.engine.terminology.catalog import Catalog
from wardwatch.engine.terminology.derivations import DERIVATIONS
from wardwatch.engine.terminology.values import measure, scale

if TYPE_CHECKING:
    from wardwatch.engine.models.batch import Assessments


_CHOICES = {(each.name, word): float(n) for each in ANALYTES.values() for n, word in enumerate(each.choices or ())}


class Model:
    """Immutable, and safe to share between threads."""

    __slots__ = (
        "_assumed",
        "_banded_by",
        "_bands",
        "_edges",
        "_fills",
        "_gaps",
        "_plan",
        "analytes",
        "card",
        "inputs",
        "manifest",
        "name",
        "scorer",
        "usual",
        "version",
    )

    manifest: Manifest
    scorer: Scorer
    analytes: Catalog
    card: str
    name: str
    version: str
    inputs: tuple[str, ...]
    usual: tuple[tuple[str, float, float], ...]
    _fills: tuple[float, ...]
    _plan: Callable[[tuple[str, ...]], tuple[tuple[int, ...], set[int]]]
    _gaps: Callable[[tuple[int, ...]], tuple[tuple[str, ...], str]]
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
            "analytes": manifest.analytes,
            "card": card,
            "name": manifest.name,
            "version": manifest.version,
            "inputs": manifest.input_names,
            "usual": tuple(_usual_range(spec, manifest) for spec in manifest.inputs),
            "_fills": tuple(nan if spec.fill is None else spec.fill for spec in manifest.inputs),
            # Callers give few different sets of names.
            "_plan": lru_cache(maxsize=4096)(partial(_plan, manifest.input_names)),
            "_gaps": lru_cache(maxsize=4096)(partial(_gaps, manifest)),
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
        if len(values) == len(self.usual):
            row = []
            for name, low, high in self.usual:
                value: Any = values.get(name)
                if type(value) is not float and type(value) is not int:
                    if type(value) is str and (name, value) in _CHOICES:
                        row.append(_CHOICES[name, value])
                        continue
                    value = _converted(name, value)
                if not low <= value <= high:
                    break
                row.append(value)
            else:
                return self._assess(row, row, (), self._assumed)
        return self._score_with_remarks(values)

    def score_inputs(self, values: Mapping[str, float | str]) -> Assessment:
        """Score the inputs that a timeline has found. Nothing is derived, since they may be of different panels."""
        return self._score_with_remarks(values, derives=False)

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
        return [fill if value is None else value for value, fill in zip(row, self._fills, strict=True)]

    def _score_with_remarks(self, values: Mapping[str, Any], derives: bool = True) -> Assessment:
        row: list[float | None] = [None] * len(self.inputs)
        warnings, unusual, usual = list[str](), [], self.usual
        slots, derivable = self._plan(tuple(values.keys()))
        for slot in slots:
            name, low, high = usual[slot]
            value = values.get(name)
            if (type(value) is not float and type(value) is not int) or not low <= value <= high:
                value = (_given_or_derived if derives and slot in derivable else _given)(name, values, warnings)
                unusual.append(slot)
            row[slot] = value
        manifest = self.manifest
        age = row[self.inputs.index("age")] if "age" in self.inputs else _given("age", values, [])
        if age is not None and manifest.population.excludes_age(age):
            reason = f"the model is for patients {manifest.population.ages_in_words}"
            return Assessment(self, row, "not_applicable", reason=reason)
        has_gap = False
        for slot in unusual:
            spec, value = manifest.inputs[slot], row[slot]
            if value is None:
                has_gap = True
            elif spec.training_range and not spec.training_range[0] <= value <= spec.training_range[1]:
                (low, high), show = spec.training_range, ANALYTES[spec.name].show
                warnings.append(
                    f"{spec.name} {show(value)} is outside the training range ({short(low)} to {show(high)})"
                )
        names, reason = self._gaps(tuple(slot for slot in slots if row[slot] is not None) if has_gap else slots)
        if reason:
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
    if analyte.choices or (spec.name == "age" and manifest.population.max_age is not None):
        return spec.name, inf, -inf
    low, high = spec.training_range or (-inf, inf)
    youngest = manifest.population.min_age if spec.name == "age" else -inf
    return spec.name, max(low, analyte.low, youngest), min(high, analyte.high)


def _plan(inputs: tuple[str, ...], names: tuple[str, ...]) -> tuple[tuple[int, ...], set[int]]:
    """The slots that these names could fill, and those of them that they could fill by derivation."""
    given = {analyte_named(name).name for name in names}
    derivable = {
        slot for slot, name in enumerate(inputs) if name in DERIVATIONS and DERIVATIONS[name].could_apply(given)
    }
    return tuple(slot for slot, name in enumerate(inputs) if name in given or slot in derivable), derivable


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
    if value is not None:
        return value
    derivation = DERIVATIONS[name]
    known = {source: given for source in derivation.sources if (given := _given(source, values, warnings)) is not None}
    value = derivation.derive(known)
    if value is None and len(known) == len(derivation.sources):
        raise InvalidValueError(f"{name} is {derivation.impossible}")
    return value


def _gaps(manifest: Manifest, known: tuple[int, ...]) -> tuple[tuple[str, ...], str]:
    """The gaps that the model fills. Or those that stand in the way of a score, and the same in words."""
    gaps, allowed = [spec for slot, spec in enumerate(manifest.inputs) if slot not in known], manifest.max_missing
    lab_gaps = [spec for spec in gaps if ANALYTES[spec.name].kind == "lab"]
    too_many = len(lab_gaps) > allowed
    names = tuple(spec.name for spec in gaps if spec.required or (too_many and spec in lab_gaps))
    if not names:
        return tuple(spec.name for spec in gaps), ""
    optional = too_many and not all(spec.required for spec in lab_gaps)
    return names, f"missing {', '.join(names)}" + f"; the model can do without {allowed} labs at most" * optional
