"""The logistic model tree of Landwehr, Hall and Frank: LogitBoost at each node, C4.5 splits, and CART's pruning."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from sklearn.model_selection import StratifiedKFold

from wardwatch.training.data.arrays import Floats, Mask, Rows, expit
from wardwatch.training.learners.quinlan import C45
from wardwatch.training.learners.tree import Node, Sample

_FOLDS = 5
_MOST_ROUNDS = 200
# Boosting stops after this many rounds without a new best.
_PATIENCE = 50
_SMALLEST_SPLIT = 15
_LARGEST_RESPONSE = 3


def _log_odds(coefficients: Floats, rows: Floats) -> Floats:
    """Apply a linear model, whose last coefficient is its intercept."""
    return np.asarray(rows @ coefficients[:-1] + coefficients[-1])


def _errors(coefficients: Floats, sample: Sample) -> float:
    return float(sample.weights @ ((_log_odds(coefficients, sample.rows) > 0) != sample.died))


def _boost(coefficients: Floats, sample: Sample) -> Iterator[Floats]:
    """Yield the model after each round of LogitBoost, which adds the best straight line in one input."""
    rows, died, weights = sample
    while True:
        risk = expit(_log_odds(coefficients, rows)).clip(1e-12, 1 - 1e-12)
        response = np.where(died, 1 / risk, -1 / (1 - risk)).clip(-_LARGEST_RESPONSE, _LARGEST_RESPONSE)
        working_weights = weights * (died - risk) / response
        working_weights /= working_weights.sum()
        centres = working_weights @ rows
        variances = working_weights @ (rows - centres) ** 2
        covariances = (working_weights * response) @ (rows - centres)
        slopes = np.divide(covariances, variances, out=np.zeros(len(centres)), where=variances > 1e-12)
        best = int((slopes * covariances).argmax())
        coefficients = coefficients.copy()
        coefficients[best] += slopes[best]
        coefficients[-1] += working_weights @ response - slopes[best] * centres[best]
        yield coefficients


@dataclass
class _UnprunedTree:
    root: Node
    coefficients: dict[Node, Floats]
    # The penalty per leaf at which each test is pruned away.
    pruned_at: dict[Node, float]

    def predict(self, rows: Floats, penalty: float) -> Floats:
        log_odds = np.empty(len(rows))
        pending = [(self.root, np.arange(len(rows)))]
        while pending:
            node, among = pending.pop()
            if node.branches and self.pruned_at[node] > penalty:
                pending += zip(node.branches, node.sides(rows, among), strict=True)
            else:
                log_odds[among] = _log_odds(self.coefficients[node], rows[among])
        return expit(log_odds)


class LogisticModelTree:
    """A tree with a logistic regression in each leaf. Cross-validation chooses its rounds and its pruning."""

    def __init__(self, seed: int) -> None:
        self._seed = seed

    def fit(self, rows: Floats, died: Mask, weights: Floats) -> None:
        sample = Sample(rows, died, weights)
        splits = StratifiedKFold(_FOLDS, shuffle=True, random_state=self._seed).split(rows, died)
        folds = [(sample.take(training), sample.take(test)) for training, test in splits]
        self.rounds = _best_rounds(folds)
        self._tree = self._grow(sample)
        self._penalty = self._best_penalty(folds)

    def predict(self, rows: Floats) -> Floats:
        return self._tree.predict(rows, self._penalty)

    def _best_penalty(self, folds: list[tuple[Sample, Sample]]) -> float:
        steps = np.unique([0, *self._tree.pruned_at.values()])
        penalties = [np.inf, *np.sqrt(steps[1:] * steps[:-1])[::-1]]
        errors = np.zeros(len(penalties))
        for training, test in folds:
            tree = self._grow(training)
            errors += [test.weights @ ((tree.predict(test.rows, each) > 0.5) != test.died) for each in penalties]
        return float(penalties[errors.argmin()])

    def _grow(self, sample: Sample) -> _UnprunedTree:
        splitter = C45(smallest_leaf=_SMALLEST_SPLIT)
        splitter.use(sample)
        coefficients: dict[Node, Floats] = {}
        errors: dict[Node, float] = {}

        def divide(among: Rows, inherited: Floats) -> Node:
            node = splitter.leaf(among)
            own = sample.take(among)
            coefficients[node] = next(islice(_boost(inherited, own), self.rounds - 1, None))
            errors[node] = _errors(coefficients[node], own) / sample.weights.sum()
            if split := splitter.best_split(among):
                node.column = split.column
                node.threshold = split.threshold
                node.branches = tuple(divide(side, coefficients[node]) for side in node.sides(sample.rows, among))
            return node

        root = divide(np.arange(len(sample.rows)), np.zeros(sample.rows.shape[1] + 1))
        return _UnprunedTree(root, coefficients, _weakest_links(root, errors))


def _best_rounds(folds: list[tuple[Sample, Sample]]) -> int:
    curves = [_errors_by_round(training, test) for training, test in folds]
    shortest = min(map(len, curves))
    return 1 + int(np.sum([curve[:shortest] for curve in curves], axis=0).argmin())


def _errors_by_round(training: Sample, test: Sample) -> list[float]:
    curve: list[float] = []
    for coefficients in islice(_boost(np.zeros(training.rows.shape[1] + 1), training), _MOST_ROUNDS):
        curve.append(_errors(coefficients, test))
        if len(curve) - int(np.argmin(curve)) > _PATIENCE:
            break
    return curve


def _weakest_links(root: Node, errors: dict[Node, float]) -> dict[Node, float]:
    """Return the penalty at which cost-complexity pruning removes each test."""
    pruned_at: dict[Node, float] = {}

    def measure(node: Node, costs: dict[Node, float]) -> tuple[float, int]:
        """Return a subtree's errors and leaves as it now stands, and note each of its tests' cost per leaf."""
        if not node.branches or node in pruned_at:
            return errors[node], 1
        left_errors, left_leaves = measure(node.branches[0], costs)
        right_errors, right_leaves = measure(node.branches[1], costs)
        costs[node] = (errors[node] - left_errors - right_errors) / (left_leaves + right_leaves - 1)
        return left_errors + right_errors, left_leaves + right_leaves

    while root.branches and root not in pruned_at:
        costs: dict[Node, float] = {}
        measure(root, costs)
        weakest = min(costs, key=lambda node: costs[node])
        penalty = max(costs[weakest], 0, *pruned_at.values())
        pruned_at |= {node: penalty for node in weakest.nodes() if node.branches and node not in pruned_at}
    return pruned_at
