"""CART, pruned by cost-complexity."""

from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold
from sklearn.tree import DecisionTreeClassifier

from wardwatch.training.data.arrays import Floats, Mask, Rows
from wardwatch.training.learners.tree import Node, TreeLearner


class Cart(TreeLearner):
    """The penalty is the one with the least cross-validated Brier score, since the leaves are read as risks."""

    def __init__(self, seed: int) -> None:
        self._seed = seed

    def grow(self, rows: Floats, died: Mask, weights: Floats) -> Node:
        def tree(penalty: float) -> Any:
            return DecisionTreeClassifier(min_samples_leaf=10, ccp_alpha=penalty, random_state=self._seed)

        def fit(penalty: float, among: Rows | slice) -> Any:
            return tree(penalty).fit(rows[among], died[among], weights[among])

        def brier(penalty: float) -> float:
            misses = ((fit(penalty, inside).predict_proba(rows[out])[:, 1] - died[out], out) for inside, out in folds)
            return float(sum(weights[out] @ miss**2 for miss, out in misses))

        folds = list(StratifiedKFold(5, shuffle=True, random_state=self._seed).split(rows, died))
        steps = np.unique(tree(0).cost_complexity_pruning_path(rows, died, weights).ccp_alphas.clip(0))
        # Between the steps, the heaviest first, so that a tie goes to the smaller tree.
        penalties = [2 * steps[-1], *np.sqrt(steps[1:] * steps[:-1])[::-1][:30]]
        return _as_node(fit(min(penalties, key=brier), slice(None)).tree_, 0)


def _as_node(tree: Any, index: int) -> Node:
    if tree.children_left[index] < 0:
        return Node()
    branches = _as_node(tree, tree.children_left[index]), _as_node(tree, tree.children_right[index])
    return Node(column=int(tree.feature[index]), threshold=float(tree.threshold[index]), branches=branches)
