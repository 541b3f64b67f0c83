"""scikit-learn's learners."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import SplineTransformer
from sklearn.svm import SVC

from wardwatch.training.data.arrays import Floats, Mask, expit


@dataclass
class Estimator:
    """A scikit-learn classifier as a learner."""

    estimator: Any

    def fit(self, rows: Floats, died: Mask, weights: Floats) -> None:
        self.estimator.fit(rows, died.astype(int), sample_weight=weights)
        # A new value can lie exactly on a threshold, midway between two old ones. Rounding must not pick its side.
        for tree in self.trees:
            tree.tree_.threshold[:] += 1e-5

    @property
    def trees(self) -> list[Any]:
        """The trees of an ensemble. Any other estimator has none."""
        return list(np.ravel(getattr(self.estimator, "estimators_", [])))

    def predict(self, rows: Floats) -> Floats:
        return np.asarray(self.estimator.predict_proba(rows)[:, 1])


def logistic(seed: int, c: float = 1.0) -> Estimator:
    """Return a logistic regression. With a large `c` it is all but unpenalised, yet finite if the classes separate."""
    return Estimator(LogisticRegression(C=c, max_iter=2000, random_state=seed))


def forest(seed: int, trees: int = 100, depth: int | None = None) -> Estimator:
    """Return a random forest."""
    return Estimator(RandomForestClassifier(trees, max_depth=depth, random_state=seed))


def gbdt(seed: int, trees: int = 100, rate: float = 0.1) -> Estimator:
    """Return gradient-boosted decision trees."""
    return Estimator(GradientBoostingClassifier(n_estimators=trees, learning_rate=rate, random_state=seed))


def bootstrap_coefficients(
    template: Estimator, rows: Floats, died: Mask, weights: Floats, repeats: int, seed: int
) -> Floats:
    """Refit a logistic regression on resampled rows. Return a row of coefficients for each, the intercept last."""
    random = np.random.default_rng(seed)
    draws = []
    for _ in range(repeats):
        counts = np.bincount(random.integers(len(rows), size=len(rows)), minlength=len(rows))
        fitted = LogisticRegression(**template.estimator.get_params()).fit(rows, died, weights * counts)
        draws.append([*fitted.coef_[0], *fitted.intercept_])
    return np.array(draws)


class Svm:
    """A support vector machine with an RBF kernel. Platt's scaling is fitted on a fifth of the rows, held out."""

    def __init__(self, seed: int) -> None:
        self._seed = seed

    def fit(self, rows: Floats, died: Mask, weights: Floats) -> None:
        order = np.lexsort((np.random.default_rng(self._seed).random(len(rows)), died))
        held_out = np.isin(np.arange(len(rows)), order[::5])
        self._machine = SVC().fit(rows[~held_out], died[~held_out], weights[~held_out])
        self._platt = LogisticRegression().fit(self._margins(rows[held_out]), died[held_out], weights[held_out])

    def _margins(self, rows: Floats) -> Any:
        return self._machine.decision_function(rows)[:, None]

    def predict(self, rows: Floats) -> Floats:
        return np.asarray(self._platt.predict_proba(self._margins(rows))[:, 1])


class Neighbours:
    """The vote of the five nearest patients. scikit-learn's own classifier takes no weights."""

    def __init__(self, seed: int) -> None:
        self._index = NearestNeighbors(n_neighbors=5)

    def fit(self, rows: Floats, died: Mask, weights: Floats) -> None:
        self._index.fit(rows)
        self._died = died
        self._weights = weights

    def predict(self, rows: Floats) -> Floats:
        nearest = self._index.kneighbors(rows, return_distance=False)
        return np.asarray(np.average(self._died[nearest], axis=1, weights=self._weights[nearest]))


class SplineGam:
    """A generalised additive model of cubic splines, with a ridge penalty."""

    def __init__(self, seed: int) -> None:
        self._splines = SplineTransformer(n_knots=6, extrapolation="constant")
        self.bias = 0.0

    def fit(self, rows: Floats, died: Mask, weights: Floats) -> None:
        # Two more rows give even a constant column a span for its knots.
        self._splines.fit(np.vstack([rows, rows.min(axis=0) - 1e-3, rows.max(axis=0) + 1e-3]))
        fitted = LogisticRegression(max_iter=2000).fit(self._splines.transform(rows), died, weights)
        self._coefficients = fitted.coef_[0]
        self.bias = float(fitted.intercept_[0])

    def terms(self, rows: Floats) -> Floats:
        by_spline = self._splines.transform(rows) * self._coefficients
        return np.asarray(by_spline.reshape(*rows.shape, -1).sum(axis=2))

    def predict(self, rows: Floats) -> Floats:
        return expit(self.bias + self.terms(rows).sum(axis=1))
