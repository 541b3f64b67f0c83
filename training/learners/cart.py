"""CART, pruned by cost-complexity."""

from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold
from sklearn.tree import DecisionTreeClassifier

from wardwatch.training.data.arrays import Floats, Mask
from wardwatch.training.learners.tree import Node, TreeLearner

_MOST_PENALTIES = 30


class Cart(TreeLearner):
    """Its penalty is the one with the least cross-validated Brier score, since the leaves are read as risks."""

    def __init__(self, seed: int) -> None:
        self._seed = seed

    def grow(self, rows: Floats, died: Mask, weights: Floats) -> Node:
        folds = list(StratifiedKFold(5, shuffle=True, random_state=self._seed).split(rows, died))

        def brier(penalty: float) -> float:
            total = 0.0
            for training, test in folds:
                tree = self._tree(penalty).fit(rows[training], died[training], weights[training])
                errors = tree.predict_proba(rows[test])[:, 1] - died[test]
                total += weights[test] @ errors**2
            return float(total)

        steps = np.unique(self._tree(0).cost_complexity_pruning_path(rows, died, weights).ccp_alphas.clip(0))
        between_steps = np.sqrt(steps[1:] * steps[:-1])
        # The heaviest come first, so that a tie goes to the smaller tree.
        penalties = [2 * steps[-1], *between_steps[::-1][:_MOST_PENALTIES]]
        best = self._tree(min(penalties, key=brier)).fit(rows, died, weights)
        return _as_node(best.tree_, 0)

    def _tree(self, penalty: float) -> Any:
        return DecisionTreeClassifier(min_samples_leaf=10, ccp_alpha=penalty, random_state=self._seed)


def _as_node(tree: Any, index: int) -> Node:
    """Return a node of scikit-learn's tree, with all below it."""
    if tree.children_left[index] < 0:
        return Node()
    left = _as_node(tree, tree.children_left[index])
    right = _as_node(tree, tree.children_right[index])
    return Node(column=int(tree.feature[index]), threshold=float(tree.threshold[index]), branches=(left, right))
