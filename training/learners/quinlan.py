"""Quinlan's C4.5 and C5.0 for numeric inputs and two classes: gain ratio, then pruning by pessimistic error."""

from dataclasses import dataclass
from math import log2, sqrt

import numpy as np
from scipy.special import xlogy

from wardwatch.training.data.arrays import Floats, Mask, Rows
from wardwatch.training.learners.tree import Node, Sample, TreeLearner

_CONFIDENCE = 0.25
_SMALLEST_LEAF = 2
# A simpler tree wins if it is expected to make at most this many more errors.
_SLACK = 0.1


@dataclass(frozen=True)
class Split:
    """A test that could divide a node."""

    column: int
    threshold: float
    gain: float
    gain_ratio: float


def _bits(part: Floats | float, whole: Floats | float) -> Floats:
    """Return the entropy of a two-way division, times its size."""
    rest = np.maximum(whole - part, 0)
    return np.asarray((xlogy(whole, whole) - xlogy(part, part) - xlogy(rest, rest)) / np.log(2))


class C45(TreeLearner):
    """C4.5 release 8, as Weka's J48 has it."""

    # The normal deviate for _CONFIDENCE.
    _deviate = 0.6744897501960817

    def __init__(self, seed: int = 0, smallest_leaf: int = _SMALLEST_LEAF) -> None:
        self._smallest_leaf = smallest_leaf

    def grow(self, rows: Floats, died: Mask, weights: Floats) -> Node:
        self.use(Sample(rows, died, weights))
        everyone = np.arange(len(rows))
        root = self._divide(everyone)
        self._prune(root, everyone, regrow=True)
        self._finish(root)
        for node in root.nodes():
            if node.branches:
                # C4.5 lowers each threshold to a value that occurs.
                column = rows[:, node.column]
                node.threshold = float(column[column <= node.threshold].max())
        # The learner must not keep its patients.
        del self._rows, self._died, self._weights
        return root

    def use(self, sample: Sample) -> None:
        """Take the patients whose rows `leaf` and `best_split` are given."""
        self._rows = sample.rows
        self._died = sample.died
        self._weights = sample.weights

    def leaf(self, among: Rows) -> Node:
        """Return a leaf that counts some rows."""
        weights = self._weights[among]
        return Node(total=float(weights.sum()), deaths=float(weights @ self._died[among]))

    def best_split(self, among: Rows) -> Split | None:
        """Return the split with the highest gain ratio, among those whose gain is large enough to trust it."""
        node = self.leaf(among)
        if node.total < 2 * self._smallest_leaf or node.errors < 1e-6:
            return None
        splits = [split for column in range(self._rows.shape[1]) if (split := self._best_cut(column, among, node))]
        if not splits:
            return None
        least = self._least_gain([split.gain for split in splits], node.total)
        trusted = [split for split in splits if split.gain >= least]
        return max(trusted, key=lambda split: split.gain_ratio, default=None)

    def _best_cut(self, column: int, among: Rows, node: Node) -> Split | None:
        order = among[np.argsort(self._rows[among, column], kind="stable")]
        values = self._rows[order, column]
        weights = self._weights[order]
        below = np.cumsum(weights)[:-1]
        deaths_below = np.cumsum(weights * self._died[order])[:-1]
        smallest = max(self._smallest_leaf, min(25, 0.05 * node.total)) - 1e-6
        is_between_values = values[:-1] + 1e-5 < values[1:]
        cuts = np.flatnonzero(is_between_values & (below >= smallest) & (node.total - below >= smallest))
        if not len(cuts):
            return None
        below = below[cuts]
        deaths_below = deaths_below[cuts]
        deaths_above = np.maximum(node.deaths - deaths_below, 0)
        bits_after = _bits(deaths_below, below) + _bits(deaths_above, node.total - below)
        best = int(bits_after.round(9).argmin())
        low = values[cuts[best]]
        high = values[cuts[best] + 1]
        # Naming one threshold among many costs bits, which keeps inputs with many values from winning by luck.
        cost = log2(self._thresholds(len(cuts), float((values[-1] - values[0]) / (high - low))))
        gain = float(_bits(node.deaths, node.total) - bits_after[best] - cost)
        if gain <= 1e-6 * node.total:
            return None
        return Split(
            column=column,
            threshold=float(low + high) / 2,
            gain=gain / node.total,
            gain_ratio=gain / float(_bits(below[best], node.total)),
        )

    def _thresholds(self, cuts: int, gaps_in_range: float) -> float:
        """Return how many thresholds a split counts as having been chosen from."""
        return cuts

    def _least_gain(self, gains: list[float], total: float) -> float:
        """Return the gain that a split needs before its gain ratio is trusted."""
        return sum(gains) / len(gains) - 1e-3

    def _divide(self, among: Rows) -> Node:
        node = self.leaf(among)
        if split := self.best_split(among):
            node.column = split.column
            node.threshold = split.threshold
            node.branches = tuple(map(self._divide, node.sides(self._rows, among)))
            if sum(leaf.errors for leaf in node.leaves()) >= node.errors - 1e-3:
                node.branches = ()
        return node

    def _pessimistic_errors(self, node: Node) -> float:
        """Return the errors to expect of a leaf: the upper confidence limit of those that it made."""
        total = node.total
        z = self._deviate

        def limit(errors: float) -> float:
            if errors + 0.5 >= total:
                return total
            rate = (errors + 0.5) / total
            margin = z * sqrt(rate * (1 - rate) / total + z * z / (4 * total * total))
            return total * (rate + z * z / (2 * total) + margin) / (1 + z * z / total)

        if total <= 0:
            return 0.0
        if node.errors >= 1:
            return limit(node.errors)
        without_errors: float = total * (1 - _CONFIDENCE ** (1 / total))
        return without_errors + node.errors * (limit(1) - without_errors)

    def _expected_errors(self, node: Node, among: Rows) -> float:
        at_leaves = (reaching for each, reaching in node.route(self._rows, among) if not each.branches)
        return sum(self._pessimistic_errors(self.leaf(reaching)) for reaching in at_leaves)

    def _raisable(self, node: Node) -> Node | None:
        """Return the branch that could take the place of its parent."""
        return max(node.branches[::-1], key=lambda branch: branch.total)

    def _prune(self, node: Node, among: Rows, regrow: bool) -> None:
        counted = self.leaf(among)
        node.total = counted.total
        node.deaths = counted.deaths
        if not node.branches:
            return
        for branch, side in zip(node.branches, node.sides(self._rows, among), strict=True):
            self._prune(branch, side, regrow)
        raised = self._raisable(node)
        as_is = self._expected_errors(node, among)
        if_raised = self._expected_errors(raised, among) if raised else np.inf
        if self._pessimistic_errors(node) <= min(as_is, if_raised) + _SLACK:
            node.branches = ()
        elif raised and if_raised <= as_is + _SLACK:
            node.column = raised.column
            node.threshold = raised.threshold
            node.branches = raised.branches
            if regrow:
                self._after_raising(node, raised.total / node.total, among)
            self._prune(node, among, regrow=False)

    def _after_raising(self, node: Node, share: float, among: Rows) -> None:
        """Adjust a node that a branch with this share of its rows has replaced. C4.5 does nothing."""

    def _finish(self, root: Node) -> None:
        """Adjust the tree after pruning. C4.5 does nothing."""


class C50(C45):
    """C5.0's single tree, without boosting or winnowing. It differs from C4.5 in each method below."""

    _deviate = 0.6925

    def _thresholds(self, cuts: int, gaps_in_range: float) -> float:
        return min(cuts, gaps_in_range)

    def _least_gain(self, gains: list[float], total: float) -> float:
        """Return the mean gain in a small cohort, the cost of naming the input in a large one, or a blend."""
        large = min(max(len(self._rows) // 2 / 500 - 1, 0), 1)
        return 0.999 * ((1 - large) * sum(gains) / len(gains) + 0.9 * large * log2(len(gains)) / total)

    def _raisable(self, node: Node) -> Node | None:
        candidates = [
            branch
            for branch in node.branches
            if branch.branches and branch.total >= 0.1 * node.total and branch.column != node.column
        ]
        return max(candidates, key=lambda branch: branch.total, default=None)

    def _after_raising(self, node: Node, share: float, among: Rows) -> None:
        if share < 0.95:
            node.branches = tuple(map(self._divide, node.sides(self._rows, among)))

    def _finish(self, root: Node) -> None:
        """Prune globally: drop the least useful subtrees until the errors have grown by one standard error."""
        errors = sum(leaf.errors for leaf in root.leaves())
        allowance = sqrt(errors * max(1 - errors / root.total, 0))
        while allowance > 0:
            tests = [node for node in root.nodes() if node.branches]
            extra_errors = {node: node.errors - sum(leaf.errors for leaf in node.leaves()) for node in tests}
            affordable = [node for node in tests if extra_errors[node] <= allowance]
            costs = {node: round(extra_errors[node] / (len(node.leaves()) - 1), 6) for node in affordable}
            tied = [node for node, cost in costs.items() if cost == min(costs.values())]
            cheapest = [node for node in tied if not any(node in other.nodes() for other in tied if other is not node)]
            allowance -= sum(extra_errors[node] for node in cheapest)
            if not cheapest or allowance < 0:
                return
            for node in cheapest:
                node.branches = ()
