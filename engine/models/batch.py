"""Scores and explains many rows at once. This is the array form of what `model` does for one."""

from collections.abc import Callable, Mapping
from functools import cached_property
from math import isnan
from typing import Any, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from wardwatch.engine.bedside.rules import Floor
from wardwatch.engine.models.arrays import Objects, distinct_rows, objects, words_at
from wardwatch.engine.models.drivers import drivers_of_rows
from wardwatch.engine.models.scorer import Attributions, Predictions, Spreads
from wardwatch.engine.models.scoring import ScoringRules, Status
from wardwatch.engine.records.table import Floats, Mask

# The position of no band, and of no rule.
_NONE = -1

_Answers = TypeVar("_Answers")


class Assessments:
    """The assessments of many rows, as `Model.score_many` and `Model.score_rows` return them.

    Each array has an entry for each row, which is NaN or None where an `Assessment` has None. Words and
    explanations are worked out when they are first asked for.

    Attributes:
        probability, points: The scores.
        values: The canonical values, with a column for each input and NaN for what is missing.
        refused: For each input that had values that could not be used, the mask of their rows.
    """

    def __init__(
        self,
        rules: ScoringRules,
        values: Floats,
        age: Floats,
        *,
        refused: Mapping[str, Mask] | None = None,
        excluded: Mapping[str, Mask] | None = None,
        floor: Floor | None = None,
    ) -> None:
        self._rules = rules
        self.values = values
        self.refused = dict(refused or {})
        # The rows that the model is not for, by reason. Where a row has two reasons, the later one is given.
        self._excluded = {rules.wrong_age: rules.manifest.population.excludes_age(age), **(excluded or {})}
        is_applicable = ~np.logical_or.reduce(list(self._excluded.values()))

        self._is_gap = np.isnan(values)
        patterns, self._pattern = distinct_rows(self._is_gap)
        self._gaps = [rules.gaps(tuple(np.flatnonzero(pattern).tolist())) for pattern in patterns]
        has_missing = np.array([bool(gaps.missing) for gaps in self._gaps], dtype=bool)[self._pattern]
        self._is_insufficient = is_applicable & has_missing

        is_asked = is_applicable & ~has_missing
        predictions = self._ask(rules.scorer.predict_many, is_asked) if is_asked.any() else Predictions(np.empty(0))
        self.probability: Floats = _scattered(predictions.probability, is_asked, blank=np.nan)
        self.points: Floats = _scattered(predictions.points, is_asked, blank=np.nan)
        self._rule = _scattered(predictions.rule, is_asked, blank=_NONE)
        self._band = self._band_positions()
        self._is_scored = (self._band != _NONE) & ~((self.probability < 0) | (self.probability > 1))
        self.points[~self._is_scored] = np.nan

        has_uncounted = np.array([bool(gaps.uncounted) for gaps in self._gaps], dtype=bool)[self._pattern]
        self._is_lower_bound = has_uncounted & ~np.isnan(self.points)
        is_too_low_to_band = self._is_lower_bound & (self._band == 0)
        self._is_scored &= ~is_too_low_to_band
        self._is_insufficient |= is_too_low_to_band

        unscored = np.flatnonzero(~self._is_scored)
        self.probability[unscored] = np.nan
        self._rule[unscored] = _NONE
        self._band[unscored] = _NONE

        self._floor = floor
        self._raised_from = np.full(len(values), _NONE, dtype=np.int8)
        if floor is not None:
            is_raised = self._is_scored & (self._band < floor.rank)
            self._raised_from[is_raised] = self._band[is_raised]
            self._band[is_raised] = floor.rank[is_raised]

    def __len__(self) -> int:
        return len(self.values)

    def _ask(self, method: Callable[[Floats], _Answers], among: Mask) -> _Answers:
        """Return what a method of the scorer gives for the marked rows. It gets a copy of them, with their fills."""
        rows = self.values.copy(order="F") if among.all() else self.values[among]
        for slot, fill in enumerate(self._rules.fills):
            if not isnan(fill):
                rows[np.isnan(rows[:, slot]), slot] = fill
        # A score that overflows is no valid score, and its row says so.
        with np.errstate(all="ignore"):
            return method(rows)

    def _band_positions(self) -> NDArray[np.int8]:
        rules = self._rules
        if rules.manifest.banded_by == "rule":
            of_rules = [rules.bands.index(rule.band) if rule.band else _NONE for rule in rules.scorer.rules]
            return np.array([*of_rules, _NONE], dtype=np.int8).take(self._rule)
        score = self.probability if rules.manifest.banded_by == "probability" else self.points
        positions = np.zeros(len(score), dtype=np.int8)
        for edge in rules.band_edges:
            positions += score >= edge
        positions[np.isnan(score)] = _NONE
        return positions

    @cached_property
    def status(self) -> Objects:
        """`scored`, `insufficient_data` or `not_applicable`."""
        return words_at(get_args(Status), np.where(self._is_scored, 0, np.where(self._is_insufficient, 1, 2)))

    @cached_property
    def reason(self) -> Objects:
        """Why a row is not scored."""
        reasons = objects(gaps.reason or self._rules.no_answer for gaps in self._gaps)[self._pattern]
        for row in np.flatnonzero(self._is_lower_bound).tolist():
            reasons[row] = self._lower_bound(row)
        for reason, rows in self._excluded.items():
            reasons[rows] = reason
        reasons[self._is_scored] = None
        return reasons

    def _lower_bound(self, row: int) -> str:
        return self._rules.lower_bound(self.points.item(row), self._gaps[self._pattern.item(row)])

    @cached_property
    def band_raised_from(self) -> Objects:
        """The band of the probability alone, where NEWS2 or a critical value has raised it."""
        return words_at(self._rules.bands, self._raised_from)

    @cached_property
    def band(self) -> Objects:
        """The name of the band."""
        return words_at(self._rules.bands, self._band)

    @cached_property
    def rule(self) -> Objects:
        """The rule that fired, in words."""
        return words_at((rule.text for rule in self._rules.scorer.rules), self._rule)

    @cached_property
    def missing(self) -> dict[str, Mask]:
        """For each input whose lack stands in the way of some scores, the mask of their rows."""
        names = self._rules.names
        by_pattern = np.array(
            [[name in (gaps.missing or gaps.uncounted) for name in names] for gaps in self._gaps], dtype=bool
        )
        return self._by_input(by_pattern.reshape(-1, len(names))[self._pattern], among=self._is_insufficient)

    @cached_property
    def imputed(self) -> dict[str, Mask]:
        """For each input that some rows were scored without, the mask of those rows."""
        return self._by_input(self._is_gap, among=self._is_scored)

    @cached_property
    def outside_training(self) -> dict[str, Mask]:
        """For each input that lies outside its training range in some scored rows, the mask of those rows."""
        return self._by_input(self._is_outside_training, among=self._is_scored)

    def _by_input(self, marks: Mask, among: Mask) -> dict[str, Mask]:
        masks = {name: marks[:, slot] & among for slot, name in enumerate(self._rules.names)}
        return {name: mask for name, mask in masks.items() if mask.any()}

    @cached_property
    def _is_outside_training(self) -> Mask:
        low, high = np.transpose(self._rules.training_ranges)
        return np.asarray((self.values < low) | (self.values > high))

    @cached_property
    def missing_names(self) -> Objects:
        """Each row's tuple of the inputs whose lack stands in the way of its score."""
        names = objects([*(gaps.missing or gaps.uncounted for gaps in self._gaps), ()])
        return names[np.where(self._is_insufficient, self._pattern, _NONE)]

    @cached_property
    def imputed_names(self) -> Objects:
        """Each row's tuple of the inputs that it was scored without."""
        names = objects([*(gaps.imputed for gaps in self._gaps), ()])
        return names[np.where(self._is_scored, self._pattern, _NONE)]

    @cached_property
    def warnings(self) -> Objects:
        """Each row's tuple of warnings: a raised band, values outside the training range, and the assumptions."""
        warnings: Objects = objects([(), self._rules.manifest.assumptions])[self._is_scored.astype(np.intp)]
        for row in np.flatnonzero(self._is_lower_bound & self._is_scored).tolist():
            warnings[row] = (self._lower_bound(row), *warnings[row])
        is_told = self._is_outside_training & (self._is_scored | self._is_insufficient)[:, None]
        # Each warning goes in front, so the last input comes first.
        for row, slot in np.argwhere(is_told)[::-1].tolist():
            warnings[row] = (self._rules.range_warning(slot, self.values.item(row, slot)), *warnings[row])
        for row in np.flatnonzero(self._raised_from != _NONE).tolist():
            assert self._floor
            warnings[row] = (self._floor.of_row(row).warning(self.band_raised_from[row]), *warnings[row])
        return warnings

    @cached_property
    def _spreads(self) -> Spreads:
        if not self._is_scored.any():
            return Spreads(np.empty((0, 2)), objects([]))
        return self._ask(self._rules.scorer.spread_many, self._is_scored)

    @cached_property
    def interval(self) -> Floats:
        """A column of lower ends and one of upper ends, as `Assessment.interval` describes them."""
        return _scattered(self._spreads.interval, self._is_scored, blank=np.nan)

    @cached_property
    def next_test(self) -> Objects:
        """The missing input that would narrow the interval most."""
        return _scattered(self._spreads.next_test, self._is_scored, blank=None)

    @cached_property
    def _attributions(self) -> Attributions:
        if not self._is_scored.any():
            return Attributions.of([], inputs=len(self._rules.names))
        return self._ask(self._rules.scorer.attribute_many, self._is_scored)

    @cached_property
    def scale(self) -> Objects:
        """The scale of the baseline and contributions. It is None where a rule is the whole explanation."""
        return _scattered(self._attributions.scale, self._is_scored, blank=None)

    @cached_property
    def baseline(self) -> Floats:
        """The reference patient's score."""
        return _scattered(self._attributions.baseline, self._is_scored, blank=np.nan)

    @cached_property
    def contributions(self) -> Floats:
        """A column for each input, with its effect. A row's effects and its baseline add up to its score."""
        return _scattered(self._attributions.effects, self._is_scored, blank=np.nan)

    def drivers(self, most: int = 3) -> Objects:
        """Return each row's tuple of the measured inputs that raise its risk most, as `Explanation.drivers` does."""
        return drivers_of_rows(self._rules.analytes, self.values, self.contributions, most)


def _scattered(answers: NDArray[Any] | None, rows: Mask, blank: float | None) -> NDArray[Any]:
    """Return an array with the answers in the marked rows, and `blank` in all others."""
    if answers is None:
        return np.full(len(rows), blank)
    if len(answers) == len(rows):
        return np.array(answers, dtype=np.asarray(blank).dtype)
    whole = np.full((len(rows), *np.shape(answers)[1:]), blank)
    whole[rows] = answers
    return whole
