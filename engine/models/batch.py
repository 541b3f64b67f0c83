"""`Model.score` for columns: the same rules, applied to whole arrays."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wardwatch.engine.errors import InputError, InvalidValueError
from wardwatch.engine.models.scorer import Predictions
from wardwatch.engine.terminology.analytes import ANALYTES, Analyte, analyte_named
from wardwatch.engine.terminology.derivations import DERIVATIONS
from wardwatch.engine.terminology.values import measure, scale

if TYPE_CHECKING:
    from wardwatch.engine.models.model import Model
    from wardwatch.engine.models.scorer import Floats, Spread

Mask: TypeAlias = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Assessments:
    """Arrays with one entry a row: NaN or None where `Assessment` has None."""

    scored_by: Model
    probability: Floats
    points: Floats
    # Each of these marks rows, by input. An input with no such row is left out.
    missing: dict[str, Mask]
    imputed: dict[str, Mask]
    refused: dict[str, Mask]
    outside_training: dict[str, Mask]
    # Words cost more to build than the scores do, so they wait until they are asked for.
    _rows: Floats
    _lacking: Mask
    _band: NDArray[Any]
    _rule: NDArray[Any]

    @cached_property
    def status(self) -> NDArray[np.object_]:
        return _words(("scored", "insufficient_data", "not_applicable"), (self._band < 0) * (2 - self._lacking))

    @cached_property
    def band(self) -> NDArray[np.object_]:
        return _words((band.name for band in self.scored_by.manifest.bands), self._band)

    @cached_property
    def rule(self) -> NDArray[np.object_]:
        return _words((rule.text for rule in self.scored_by.scorer.rules), self._rule)

    @cached_property
    def interval(self) -> Floats:
        """A column of lower ends and one of upper ends."""
        return np.array([ends or (np.nan, np.nan) for ends, _ in self._spreads], dtype=float).reshape(-1, 2)

    @cached_property
    def next_test(self) -> NDArray[np.object_]:
        return np.array([test for _, test in self._spreads], dtype=object)

    @cached_property
    def _spreads(self) -> list[Spread]:
        spread = self.scored_by.scorer.spread
        with np.errstate(all="ignore"):
            return [
                spread(row.tolist()) if band >= 0 else (None, None)
                for row, band in zip(self._rows, self._band, strict=True)
            ]

    def __len__(self) -> int:
        return len(self.probability)


def _words(words: Iterable[str], positions: NDArray[Any]) -> NDArray[np.object_]:
    return np.array([*words, None], dtype=object).take(positions)


class Columns:
    """Named columns as canonical floats, with NaN for what is missing or refused."""

    def __init__(self, columns: Mapping[str, Any]) -> None:
        self._given: dict[str, tuple[NDArray[Any], str | None]] = {}
        # keys(), because a DataFrame is no Mapping and iterates differently.
        for name in columns.keys():  # noqa: SIM118
            column = columns[name]
            paired = isinstance(column, tuple) and len(column) == 2 and np.ndim(column[0]) == 1
            self._given[analyte_named(name).name] = (_array(column[0]), column[1]) if paired else (_array(column), None)
        shapes = {name: column.shape for name, (column, _) in self._given.items()}
        if len(set(shapes.values())) > 1 or any(len(shape) != 1 for shape in shapes.values()):
            raise InputError(f"columns must be flat and of one length, but their shapes are {shapes}")
        self.size: int = next(iter(shapes.values()), (0,))[0]
        self.refused: dict[str, Mask] = {}

    def within(self, name: str, low: float, high: float) -> NDArray[Any] | None:
        """A column of canonical numbers that all lie in a range. Finding its ends is much quicker than marking rows."""
        column, unit = self._given.get(name, (None, None))
        if column is None or unit is not None or column.dtype.kind not in "fiu" or not self.size:
            return None
        return column if low <= float(column.min()) and float(column.max()) <= high else None

    def given(self, name: str) -> Floats:
        if name not in self._given:
            return np.full(self.size, np.nan)
        analyte, (column, unit) = analyte_named(name), self._given[name]
        try:
            in_unit = scale(analyte, unit)
        except InvalidValueError as error:
            raise InvalidValueError(f"{name}: {error}") from None
        if column.dtype.kind in "fiu" and not analyte.choices:
            numbers = column.astype(np.float64, copy=False)
            values: Floats = in_unit.convert(numbers)
            refused = ~((values >= analyte.low) & (values <= analyte.high) | np.isnan(numbers))
        else:
            values = _one_by_one(analyte, column, unit)
            refused = values == np.inf
        if refused.any():
            self.refused[name] = refused
            return np.where(refused, np.nan, values)
        return values

    def given_or_derived(self, name: str) -> Floats:
        values, derivation = self.given(name), DERIVATIONS.get(name)
        if derivation is None or not derivation.could_apply(self._given):
            return values
        sources = [self.given(source) for source in derivation.sources]
        derived, valid = derivation.apply(*sources)
        gap = np.isnan(values)
        if (impossible := gap & ~valid & ~np.isnan(sum(sources))).any():
            self.refused[name] = impossible | self.refused.get(name, False)
        return np.where(gap & valid, derived, values)


def _array(column: Any) -> NDArray[Any]:
    if isinstance(column, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(column), None, column.data)  # type: ignore[call-overload,no-any-return]
    if isinstance(column, list | tuple) and not set(map(type, column)) <= {float, int}:
        # numpy would turn True into 1, and NaN among words into a word.
        return np.fromiter(column, dtype=object, count=len(column))
    return np.asarray(column)


def _one_by_one(analyte: Analyte, column: NDArray[Any], unit: str | None) -> Floats:
    """For words, text and mixed columns. Infinity marks what is refused."""

    def read(value: object) -> float:
        if isinstance(value, np.complexfloating):  # float() would drop its imaginary part.
            return np.inf
        try:
            measured = measure(analyte, value, unit)
        except InvalidValueError:
            return np.inf
        return np.nan if measured is None else measured[0]

    values, rest = np.zeros(len(column)), np.ones(len(column), dtype=bool)
    with suppress(TypeError, ValueError):  # pandas' NA cannot be compared
        if analyte.choices and column.dtype.kind in "UO":
            is_first, is_second = (_equal(column, word) for word in analyte.choices)
            values, rest = is_second.astype(np.float64), ~(is_first | is_second)
    cells = column[rest].tolist() if rest.any() else []
    words = {word: read(word) for word in {cell for cell in cells if type(cell) is str}}
    if cells:
        values[rest] = [words[cell] if type(cell) is str else read(cell) for cell in cells]
    return values


def _equal(column: NDArray[Any], word: str) -> Mask:
    """numpy compares fixed-width text several times faster as numbers."""
    width = column.dtype.itemsize // 4
    if column.dtype.kind != "U" or len(word) > width or not column.flags.c_contiguous:
        return np.asarray(column == word, dtype=bool)
    kind = np.uint32 if width % 2 else np.uint64
    letters, wanted = column.view(kind).reshape(len(column), -1), np.array([word], column.dtype).view(kind)
    return np.asarray(np.logical_and.reduce([letters[:, n] == each for n, each in enumerate(wanted)]))


def score_many(model: Model, given: Mapping[str, Any]) -> Assessments:
    # A value that overflows or is no number is refused and reported, so numpy need not warn of it.
    with np.errstate(all="ignore"):
        return _score_columns(model, given)


def _score_columns(model: Model, given: Mapping[str, Any]) -> Assessments:
    manifest, columns = model.manifest, Columns(given)
    rows = np.empty((columns.size, len(manifest.inputs)), order="F")
    gaps: dict[str, Mask] = {}
    outside: dict[str, Mask] = {}
    lacking, gap_count = np.zeros(columns.size, dtype=bool), np.zeros(columns.size, dtype=np.int16)
    for slot, spec in enumerate(manifest.inputs):
        if (plain := columns.within(*model.usual[slot])) is not None:
            rows[:, slot] = plain
            continue
        rows[:, slot] = values = columns.given_or_derived(spec.name)
        if spec.training_range:
            outside[spec.name] = (values < spec.training_range[0]) | (values > spec.training_range[1])
        if (gap := np.isnan(values)).any():
            gaps[spec.name] = gap
            if ANALYTES[spec.name].kind == "lab":
                gap_count += gap
            if spec.required:
                lacking |= gap
            if spec.fill is not None:
                rows[gap, slot] = spec.fill
    age = rows[:, model.inputs.index("age")] if "age" in model.inputs else columns.given("age")
    child = manifest.population.excludes_age(age)
    too_many = gap_count > manifest.max_missing
    lacking = (lacking | too_many) & ~child
    blocking = {
        spec.name: gaps[spec.name] & (spec.required or too_many)
        for spec in manifest.inputs
        if spec.name in gaps and (spec.required or ANALYTES[spec.name].kind == "lab")
    }

    probability, points, fired = _predict(model, rows, ~(lacking | child))
    band = _band_positions(model, probability if manifest.banded_by == "probability" else points, fired)
    scored = (band >= 0) & ~((probability < 0) | (probability > 1))
    if len(unscored := np.flatnonzero(~scored)):
        probability[unscored], points[unscored], band[unscored], fired[unscored] = np.nan, np.nan, -1, -1
    marks = _marked(blocking, lacking), _marked(gaps, scored), columns.refused, _marked(outside, scored)
    return Assessments(model, probability, points, *marks, rows, lacking, band, fired)


def _predict(model: Model, rows: Floats, wanted: Mask) -> tuple[Floats, Floats, NDArray[Any]]:
    everyone = wanted.all()
    answers = Predictions(np.empty(0))
    if wanted.any():
        answers = model.scorer.predict_many(rows if everyone else rows[wanted])

    def spread(values: NDArray[Any] | None, blank: float, kind: type) -> NDArray[Any]:
        if values is not None and everyone:
            return np.require(values, kind if kind is float else None, "W")
        whole: NDArray[Any] = np.full(len(rows), blank, dtype=kind)
        if values is not None:
            whole[wanted] = values
        return whole

    return (
        spread(answers.probability, np.nan, float),
        spread(answers.points, np.nan, float),
        spread(answers.rule, -1, np.int32),
    )


def _band_positions(model: Model, score: Floats, fired: NDArray[Any]) -> NDArray[Any]:
    bands = model.manifest.bands
    if model.manifest.banded_by == "rule":
        positions = {band.name: position for position, band in enumerate(bands)}
        by_rule = np.array([*(positions[rule.band] if rule.band else -1 for rule in model.scorer.rules), -1], np.int8)
        return by_rule.take(fired)
    # NaN reaches no band, not even the first.
    reached = np.full(len(score), -1, dtype=np.int8)
    for band in bands:
        reached += score >= band.lowest
    return reached


def _marked(masks: dict[str, Mask], among: Mask) -> dict[str, Mask]:
    return {name: marked for name, mask in masks.items() if (marked := mask & among).any()}
