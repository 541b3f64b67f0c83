"""LightGBM."""

from itertools import product
from typing import Any, NamedTuple

import lightgbm
import numpy as np

from wardwatch.training.data.arrays import Floats, Mask
from wardwatch.training.evaluation.metrics import at_threshold, best_threshold

# The grid that tuning searches.
LEAVES = (3, 6, 12)
SMALLEST_LEAF = (20, 80)


class _TreeShape(NamedTuple):
    leaves: int = 4
    smallest_leaf: int = 20


class LightGbm:
    """Boosted trees. With `tune_for`, their shape is tuned for accuracy at that weight of sensitivity."""

    def __init__(self, seed: int, trees: int = 150, rate: float = 0.03, tune_for: float | None = None) -> None:
        self._seed = seed
        self._trees = trees
        self._rate = rate
        self._tune_for = tune_for

    def fit(self, rows: Floats, died: Mask, weights: Floats) -> None:
        shape = self._best_shape(rows, died, weights, self._tune_for) if self._tune_for else _TreeShape()
        self.booster = self._train(shape, rows, died, weights)

    def predict(self, rows: Floats) -> Floats:
        return np.asarray(self.booster.predict(rows))

    def shap(self, rows: Floats) -> Floats:
        """Return exact tree SHAP values, in log-odds."""
        return np.asarray(self.booster.predict(rows, pred_contrib=True)[:, :-1])

    def _best_shape(self, rows: Floats, died: Mask, weights: Floats, sensitivity_weight: float) -> _TreeShape:
        # Every third pair of rows is held out. A patient's masked copy is the next row, and so falls on the same side.
        test = np.arange(len(rows)) // 2 % 3 == 0
        training = ~test

        def accuracy(shape: _TreeShape) -> float:
            risk = self._train(shape, rows[training], died[training], weights[training]).predict(rows[test])
            threshold = best_threshold(died[test], risk, sensitivity_weight)
            return at_threshold(died[test], risk, threshold).weighted_accuracy(sensitivity_weight)

        return max(map(_TreeShape._make, product(LEAVES, SMALLEST_LEAF)), key=accuracy)

    def _train(self, shape: _TreeShape, rows: Floats, died: Mask, weights: Floats) -> Any:
        settings = {
            "objective": "binary",
            "num_leaves": shape.leaves,
            "min_data_in_leaf": shape.smallest_leaf,
            "lambda_l2": 5,
            "learning_rate": self._rate,
            "seed": self._seed,
            "num_threads": 1,
            "deterministic": True,
            "max_bin": 63,
            "force_col_wise": True,
            "verbose": -1,
        }
        table = lightgbm.Dataset(rows, died.astype(int), weight=weights)
        return lightgbm.train(settings, table, num_boost_round=self._trees)
