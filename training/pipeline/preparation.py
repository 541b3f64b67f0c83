"""Scaling and the treatment of missing values, fitted on training rows alone."""

import warnings
from collections.abc import Mapping, Sequence
from math import inf
from typing import Any, Literal

import numpy as np
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.linear_model import Ridge

from wardwatch.engine.terminology.analytes import ANALYTES, Analyte
from wardwatch.training.data.arrays import Floats, known
from wardwatch.training.data.dataset import Dataset
from wardwatch.training.pipeline.features import feature_matrix

# "standard" bounds each feature, takes the logarithm of a skewed one, and gives z-scores. "linear" only gives z-scores.
# "cuts" says whether a value lies outside its cut-offs.
Scale = Literal["standard", "linear", "raw", "cuts"]
# "draw" gives a random observed value while fitting, and leaves the gap afterwards. "native" leaves it to the learner.
Missing = Literal["complete", "mean", "constant", "knn", "iterative", "draw", "native"]

# These are from the CART paper's Table 1. Both ends count as inside.
PAPER_CUT_OFFS: dict[str, tuple[float, float]] = {
    "age": (-inf, 60),
    "urea_nitrogen": (-inf, 20),
    "aptt": (30, 40),
    "ast": (-inf, 45),
    "esr": (-inf, 30),
    "sodium": (135, 145),
    "ck": (25, 310),
    "platelets": (130, 400),
    "glucose": (-inf, 100),
    "neutrophils_pct": (40, 60),
    "ldh": (100, 250),
}
# There are few rounds, because each is written out in the exported graph.
_IMPUTATION_ROUNDS = 4


def cut_offs(analyte: Analyte) -> tuple[float, float] | None:
    """Return the range that a tree tests an input against, if there is one. For a choice, it holds the first value."""
    if analyte.choices:
        return -inf, 0.5
    normal = analyte.normal
    if analyte.name in ANALYTES or normal is None or (normal.low is None and normal.high is None):
        return PAPER_CUT_OFFS.get(analyte.name)
    # A declared input is cut at the ends of its normal range.
    return -inf if normal.low is None else normal.low, inf if normal.high is None else normal.high


class Preparation:
    """Turns a matrix of features into what a learner takes. Each of its arrays has an entry for each feature."""

    def __init__(
        self,
        data: Dataset,
        features: Sequence[str],
        *,
        scale: Scale = "standard",
        missing: Missing = "mean",
        seed: int = 0,
        merged_ranges: Mapping[str, tuple[float, float]] | None = None,
    ) -> None:
        """Fit it on some patients. A value within one of `merged_ranges` counts as its middle, and so does a gap."""
        self.features = tuple(features)
        self.scale = scale
        self.missing = missing
        # A ratio is no input, and so is not among these.
        self.analytes = {name: data.analytes[name] for name in features if name in data.analytes}
        merged_ranges = merged_ranges or {}
        self.merged_low, self.merged_high = np.array([merged_ranges.get(name, (0, 0)) for name in features], float).T

        width = len(features)
        self.lower_bound = np.full(width, -inf)
        self.upper_bound = np.full(width, inf)
        # Where `is_logged`, a value becomes log(value + shift).
        self.is_logged = np.zeros(width, dtype=bool)
        self.shift = np.zeros(width)
        self.centre = np.zeros(width)
        self.spread = np.ones(width)
        raw = feature_matrix(data, features)
        # A training fold may have no value at all for an input that another site measures.
        observed = [np.zeros(1) if np.isnan(column).all() else known(column) for column in raw.T]
        for index, values in enumerate(observed):
            self._fit_scale(index, self._merged(self._in_every_column(values))[:, index])

        self._observed = [self.scaled(self._in_every_column(values))[:, index] for index, values in enumerate(observed)]
        self.scaled_min = np.array([values.min() for values in self._observed])
        self.scaled_max = np.array([values.max() for values in self._observed])
        self.fill = self._fill_values()
        self.imputer = self._fitted_imputer(raw, seed)

    def scaled(self, raw: Floats) -> Floats:
        """Return a matrix of features on the learner's scale, with its gaps left in."""
        if self.scale == "cuts":
            low, high = np.array([cut_offs(self.analytes[name]) for name in self.features], dtype=float).T
            return np.where(np.isnan(raw), np.nan, (raw < low) | (raw > high))
        bounded = self._merged(raw).clip(self.lower_bound, self.upper_bound)
        bounded[:, self.is_logged] = np.log(bounded[:, self.is_logged] + self.shift[self.is_logged])
        return np.asarray((bounded - self.centre) / self.spread)

    def apply(self, raw: Floats, random: np.random.Generator | None = None) -> Floats:
        """Return a matrix of features scaled, and with its gaps treated. `random` is given only while fitting."""
        scaled = self.scaled(raw)
        gaps = np.isnan(scaled)
        if not gaps.any():
            return scaled
        if self.imputer:
            estimates = self.imputer.transform(scaled).clip(self.scaled_min, self.scaled_max)
            return np.where(gaps, estimates, scaled)
        if self.missing == "draw" and random:
            drawn = np.column_stack([random.choice(values, len(raw)) for values in self._observed])
            return np.where(gaps, drawn, scaled)
        if self.missing in ("mean", "constant"):
            return np.where(gaps, self.fill, scaled)
        return scaled

    def _in_every_column(self, values: Floats) -> Floats:
        """Return one feature's values as a whole matrix, which is what the steps of scaling take."""
        return np.tile(values[:, None], len(self.features))

    def _merged(self, raw: Floats) -> Floats:
        low = self.merged_low
        high = self.merged_high
        beyond_range = np.where(np.isnan(raw) & (high > 0), 0, raw - raw.clip(low, high))
        return np.asarray(beyond_range + (low + high) / 2)

    def _fit_scale(self, index: int, values: Floats) -> None:
        if self.scale == "standard":
            values = self._fit_bounds_and_logarithm(index, values)
        if self.scale in ("standard", "linear"):
            self.centre[index] = values.mean()
            self.spread[index] = values.std() if np.ptp(values) > 1e-9 else 1

    def _fit_bounds_and_logarithm(self, index: int, values: Floats) -> Floats:
        """Set one feature's bounds, and whether it is logged. Return its values after both."""
        analyte = self.analytes.get(self.features[index])
        is_choice = bool(analyte and analyte.choices)
        low, median, high = np.percentile(values, (0, 50, 100) if is_choice else (0.5, 50, 99.5))
        self.lower_bound[index] = low
        self.upper_bound[index] = high
        values = values.clip(low, high)
        is_skewed = median > 0 and high - median > 3 * (median - low)
        if is_choice or not is_skewed:
            return values
        self.is_logged[index] = True
        self.shift[index] = median / 20
        return np.asarray(np.log(values + median / 20))

    def _fill_values(self) -> Floats:
        if self.missing != "constant":
            return np.array([values.mean() for values in self._observed])
        # The nomogram paper fills in -1. That has no logarithm, so there the value is one below the lowest.
        return np.asarray(self.scaled_min - 1 if self.scale == "standard" else (-1 - self.centre) / self.spread)

    def _fitted_imputer(self, raw: Floats, seed: int) -> Any:
        if self.missing == "knn":
            return KNNImputer(n_neighbors=10, keep_empty_features=True).fit(self.scaled(raw))
        if self.missing != "iterative":
            return None
        imputer = IterativeImputer(
            Ridge(alpha=10), max_iter=_IMPUTATION_ROUNDS, tol=0, keep_empty_features=True, random_state=seed
        )
        # It warns that it has stopped before converging.
        with warnings.catch_warnings(action="ignore"):
            return imputer.fit(self.scaled(raw))
