"""The logistic model tree of Landwehr, Hall and Frank: LogitBoost at each node, C4.5 splits, and CART's pruning."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from sklearn.model_selection import StratifiedKFold

from wardwatch.training.data.arrays import Floats, Mask, Rows, expit
from wardwatch.training.learners.quinlan import C45
from wardwatch.training.learners.tree import Node

_FOLDS = 5
_MOST_ROUNDS, _PATIENCE = 200, 50
_SMALLEST_SPLIT = 15
_LARGEST_RESPONSE = 3


def _log_odds(model: Floats, rows: Floats) -> Floats:
    return np.asarray(rows @ model[:-1] + model[-1])


def _errors(model: Floats, rows: Floats, died: Mask, weights: Floats) -> float:
    return float(weights @ ((_log_odds(model, rows) > 0) != died))


def _boost(model: Floats, rows: Floats, died: Mask, weights: Floats) -> Iterator[Floats]:
    """LogitBoost: each round adds the straight line in one input that best fits the working response."""
    while True:
        risk = expit(_log_odds(model, rows)).clip(1e-12, 1 - 1e-12)
        response = np.where(died, 1 / risk, -1 / (1 - risk)).clip(-_LARGEST_RESPONSE, _LARGEST_RESPONSE)
        working = weights * (died - risk) / response
        working /= working.sum()
        centres = working @ rows
        variances, covariances = working @ (rows - centres) ** 2, (working * response) @ (rows - centres)
        slopes = np.divide(covariances, variances, out=np.zeros(len(centres)), where=variances > 1e-12)
        best = int((slopes * covariances).argmax())
        model = model.copy()
        model[best] += slopes[best]
        model[-1] += working @ response - slopes[best] * centres[best]
        yield model


@dataclass
class _Grown:
    root: Node
    models: dict[Node, Floats]
    # The penalty per leaf at which each test is pruned away.
    pruned_at: dict[Node, float]

    def predict(self, rows: Floats, penalty: float) -> Floats:
        log_odds, pending = np.empty(len(rows)), [(self.root, np.arange(len(rows)))]
        while pending:
            node, among = pending.pop()
            if node.branches and self.pruned_at[node] > penalty:
                pending += zip(node.branches, node.sides(rows, among), strict=True)
            else:
                log_odds[among] = _log_odds(self.models[node], rows[among])
        return expit(log_odds)


class LogisticModelTree:
    def __init__(self, seed: int) -> None:
        self._seed = seed

    def fit(self, rows: Floats, died: Mask, weights: Floats) -> None:
        splits = StratifiedKFold(_FOLDS, shuffle=True, random_state=self._seed).split(rows, died)
        folds = [tuple((rows[part], died[part], weights[part]) for part in split) for split in splits]
        curves = [_error_by_round(*inside, outside) for inside, outside in folds]
        shortest = min(map(len, curves))
        self.rounds = 1 + int(np.sum([curve[:shortest] for curve in curves], axis=0).argmin())
        self._tree = self._grow(rows, died, weights)
        steps = np.unique([0, *self._tree.pruned_at.values()])
        penalties = [np.inf, *np.sqrt(steps[1:] * steps[:-1])[::-1]]
        errors = np.zeros(len(penalties))
        for inside, (held_rows, held_died, held_weights) in folds:
            tree = self._grow(*inside)
            errors += [held_weights @ ((tree.predict(held_rows, each) > 0.5) != held_died) for each in penalties]
        self._penalty = float(penalties[errors.argmin()])

    def predict(self, rows: Floats) -> Floats:
        return self._tree.predict(rows, self._penalty)

    def _grow(self, rows: Floats, died: Mask, weights: Floats) -> _Grown:
        splitter = C45(smallest_leaf=_SMALLEST_SPLIT)
        splitter.take(rows, died, weights)
        models: dict[Node, Floats] = {}
        errors: dict[Node, float] = {}

        def divide(among: Rows, inherited: Floats) -> Node:
            node, own = splitter.leaf(among), (rows[among], died[among], weights[among])
            models[node] = next(islice(_boost(inherited, *own), self.rounds - 1, None))
            errors[node] = _errors(models[node], *own) / weights.sum()
            if split := splitter.best_split(among):
                node.column, node.threshold = split.column, split.threshold
                node.branches = tuple(divide(side, models[node]) for side in node.sides(rows, among))
            return node

        root = divide(np.arange(len(rows)), np.zeros(rows.shape[1] + 1))
        return _Grown(root, models, _weakest_links(root, errors))


def _error_by_round(rows: Floats, died: Mask, weights: Floats, held_out: tuple[Floats, Mask, Floats]) -> list[float]:
    curve: list[float] = []
    for model in islice(_boost(np.zeros(rows.shape[1] + 1), rows, died, weights), _MOST_ROUNDS):
        curve.append(_errors(model, *held_out))
        if len(curve) - int(np.argmin(curve)) > _PATIENCE:
            break
    return curve


def _weakest_links(root: Node, errors: dict[Node, float]) -> dict[Node, float]:
    pruned_at: dict[Node, float] = {}

    def measure(node: Node, costs: dict[Node, float]) -> tuple[float, int]:
        """A subtree's errors and leaves as it stands now. Notes each test's cost per leaf on the way."""
        if not node.branches or node in pruned_at:
            return errors[node], 1
        (left, left_leaves), (right, right_leaves) = (measure(branch, costs) for branch in node.branches)
        costs[node] = (errors[node] - left - right) / (left_leaves + right_leaves - 1)
        return left + right, left_leaves + right_leaves

    while root.branches and root not in pruned_at:
        costs: dict[Node, float] = {}
        measure(root, costs)
        weakest = min(costs, key=lambda node: costs[node])
        penalty = max(costs[weakest], 0, *pruned_at.values())
        pruned_at |= {node: penalty for node in weakest.nodes() if node.branches and node not in pruned_at}
    return pruned_at
