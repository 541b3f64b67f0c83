"""LightGBM."""

from itertools import product
from typing import Any

import lightgbm
import numpy as np

from wardwatch.training.data.arrays import Floats, Mask
from wardwatch.training.evaluation.metrics import at_threshold, best_threshold

LEAVES, SMALLEST_LEAF = (3, 6, 12), (20, 80)


class LightGbm:
    """With `tune_for`, it searches a grid for the best accuracy at that weight of sensitivity to specificity."""

    def __init__(self, seed: int, trees: int = 150, rate: float = 0.03, tune_for: float | None = None) -> None:
        self._seed, self._trees, self._rate, self._tune_for = seed, trees, rate, tune_for
        self.shape = (4, 20)

    def _train(self, shape: tuple[int, int], rows: Floats, died: Mask, weights: Floats) -> Any:
        settings = {"objective": "binary", "num_leaves": shape[0], "min_data_in_leaf": shape[1], "lambda_l2": 5}
        settings |= {"learning_rate": self._rate, "seed": self._seed, "num_threads": 1, "deterministic": True}
        table = lightgbm.Dataset(rows, died.astype(int), weight=weights)
        return lightgbm.train(settings | {"max_bin": 63, "force_col_wise": True, "verbose": -1}, table, self._trees)

    def fit(self, rows: Floats, died: Mask, weights: Floats) -> None:
        if self._tune_for:
            # Every third pair of rows. A patient's masked copy is the next row, and so falls on the same side.
            outside = np.arange(len(rows)) // 2 % 3 == 0
            inside = ~outside

            def merit(shape: tuple[int, int], weight: float = self._tune_for) -> float:
                risk = self._train(shape, rows[inside], died[inside], weights[inside]).predict(rows[outside])
                threshold = best_threshold(died[outside], risk, weight)
                return at_threshold(died[outside], risk, threshold).weighted_accuracy(weight)

            self.shape = max(product(LEAVES, SMALLEST_LEAF), key=merit)
        self.booster = self._train(self.shape, rows, died, weights)

    def predict(self, rows: Floats) -> Floats:
        return np.asarray(self.booster.predict(rows))

    def shap(self, rows: Floats) -> Floats:
        """Exact tree SHAP values, in log-odds."""
        return np.asarray(self.booster.predict(rows, pred_contrib=True)[:, :-1])
