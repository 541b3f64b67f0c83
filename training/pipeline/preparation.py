"""Scaling and the treatment of missing values, fitted on training rows alone."""

import warnings
from collections.abc import Mapping, Sequence
from math import inf
from typing import Any, Literal

import numpy as np
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.linear_model import Ridge

from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.training.data.arrays import Floats

# standard: bounded, skewed labs on a log scale, then z-scores. linear: z-scores. cuts: inside or outside NORMAL.
Scale = Literal["standard", "linear", "raw", "cuts"]
# draw: a random observed value while fitting, and the gap itself afterwards. native: the learner takes gaps.
Missing = Literal["complete", "mean", "constant", "knn", "iterative", "draw", "native"]

# The CART paper's Table 1. Both ends count as inside.
NORMAL: dict[str, tuple[float, float]] = {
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
_ROUNDS = 4


class Preparation:
    def __init__(
        self,
        raw: Floats,
        features: Sequence[str],
        scale: Scale,
        missing: Missing,
        seed: int,
        alike: Mapping[str, tuple[float, float]] | None = None,
    ) -> None:
        """Values within a range of `alike` all count as its middle, and so do gaps."""
        self.features, self.scale, self.missing = tuple(features), scale, missing
        width = raw.shape[1]
        self.alike = np.array([(alike or {}).get(name, (0, 0)) for name in features], dtype=float).T
        self.low, self.high = np.full(width, -inf), np.full(width, inf)
        # Where `logged`, the value becomes log(value + shift).
        self.logged, self.shift = np.zeros(width, dtype=bool), np.zeros(width)
        self.centre, self.spread = np.zeros(width), np.ones(width)
        # A training fold may have no value at all for an input that another site measures.
        seen = [column[~np.isnan(column)] if not np.isnan(column).all() else np.zeros(1) for column in raw.T]
        for index, values in enumerate(seen):
            values = self._merged(np.tile(values[:, None], width))[:, index]
            if scale == "standard":
                values = self._bound_and_log(index, values)
            if scale in ("standard", "linear"):
                self.centre[index], self.spread[index] = values.mean(), values.std() if np.ptp(values) > 1e-9 else 1
        self._pools = [self.scaled(np.tile(values[:, None], width))[:, index] for index, values in enumerate(seen)]
        self.least, self.most = (np.array([pick(pool) for pool in self._pools]) for pick in (np.min, np.max))
        self.fill = np.array([pool.mean() for pool in self._pools])
        if missing == "constant":  # the nomogram paper's -1, or on a log scale just as far out of sight
            self.fill = self.least - 1 if scale == "standard" else (-1 - self.centre) / self.spread
        self.imputer: Any = None
        if missing in ("knn", "iterative"):
            self._fit_imputer(self.scaled(raw), seed)

    def _merged(self, raw: Floats) -> Floats:
        low, high = self.alike
        return np.asarray(np.where(np.isnan(raw) & (high > 0), 0, raw - raw.clip(low, high)) + (low + high) / 2)

    def _bound_and_log(self, index: int, values: Floats) -> Floats:
        analyte = ANALYTES.get(self.features[index])
        tails = (0, 100) if analyte and analyte.choices else (0.5, 99.5)
        low, middle, high = np.percentile(values, (tails[0], 50, tails[1]))
        self.low[index], self.high[index] = low, high
        values = values.clip(low, high)
        if not (analyte and analyte.choices) and middle > 0 and high - middle > 3 * (middle - low):
            self.logged[index], self.shift[index] = True, middle / 20
            return np.asarray(np.log(values + middle / 20))
        return values

    def _fit_imputer(self, scaled: Floats, seed: int) -> None:
        if self.missing == "knn":
            self.imputer = KNNImputer(n_neighbors=10, keep_empty_features=True).fit(scaled)
            return
        # Few rounds, because each is written out in the exported graph.
        self.imputer = IterativeImputer(
            Ridge(alpha=10), max_iter=_ROUNDS, tol=0, keep_empty_features=True, random_state=seed
        )
        with warnings.catch_warnings(action="ignore"):  # that it stopped before converging
            self.imputer.fit(scaled)

    def scaled(self, raw: Floats) -> Floats:
        if self.scale == "cuts":
            low, high = np.array([NORMAL.get(name, (-inf, 0.5)) for name in self.features], dtype=float).T
            return np.where(np.isnan(raw), np.nan, (raw < low) | (raw > high))
        bounded = self._merged(raw).clip(self.low, self.high)
        bounded[:, self.logged] = np.log(bounded[:, self.logged] + self.shift[self.logged])
        return np.asarray((bounded - self.centre) / self.spread)

    def apply(self, raw: Floats, random: np.random.Generator | None = None) -> Floats:
        """`random` is given while fitting."""
        scaled = self.scaled(raw)
        gaps = np.isnan(scaled)
        if not gaps.any():
            return scaled
        if self.imputer:
            return np.where(gaps, self.imputer.transform(scaled).clip(self.least, self.most), scaled)
        if self.missing == "draw" and random:
            return np.where(gaps, np.column_stack([random.choice(pool, len(raw)) for pool in self._pools]), scaled)
        return np.where(gaps, self.fill, scaled) if self.missing in ("mean", "constant") else scaled
