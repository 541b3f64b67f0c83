"""Quinlan's C4.5 and C5.0 for numeric inputs and two classes: gain ratio, then pruning by pessimistic error."""

from dataclasses import dataclass
from math import log2, sqrt

import numpy as np
from scipy.special import xlogy

from wardwatch.training.data.arrays import Floats, Mask, Rows
from wardwatch.training.learners.tree import Node, TreeLearner

_CONFIDENCE = 0.25
_SMALLEST_LEAF = 2
# A simpler tree wins if it is expected to make at most this many more errors.
_SLACK = 0.1


@dataclass(frozen=True)
class Split:
    column: int
    threshold: float
    gain: float
    gain_ratio: float


def _bits(part: Floats | float, whole: Floats | float) -> Floats:
    """The entropy of a two-way division, times its size."""
    rest = np.maximum(whole - part, 0)
    return np.asarray((xlogy(whole, whole) - xlogy(part, part) - xlogy(rest, rest)) / np.log(2))


class C45(TreeLearner):
    """Release 8, as Weka's J48 has it."""

    # The normal deviate for _CONFIDENCE.
    _deviate = 0.6744897501960817

    def __init__(self, seed: int = 0, smallest_leaf: int = _SMALLEST_LEAF) -> None:
        self._smallest_leaf = smallest_leaf

    def grow(self, rows: Floats, died: Mask, weights: Floats) -> Node:
        self.take(rows, died, weights)
        everyone = np.arange(len(rows))
        root = self._divide(everyone)
        self._prune(root, everyone, regrow=True)
        self._finish(root)
        for node in root.nodes():
            if node.branches:  # thresholds are values that occur
                column = rows[:, node.column]
                node.threshold = float(column[column <= node.threshold].max())
        del self._rows, self._died, self._weights
        return root

    def take(self, rows: Floats, died: Mask, weights: Floats) -> None:
        self._rows, self._died, self._weights = rows, died, weights

    def leaf(self, among: Rows) -> Node:
        return Node(float(self._weights[among].sum()), float(self._weights[among] @ self._died[among]))

    def best_split(self, among: Rows) -> Split | None:
        """The highest gain ratio, among splits whose gain is large enough to trust it."""
        node = self.leaf(among)
        if node.total < 2 * self._smallest_leaf or node.errors < 1e-6:
            return None
        splits = [split for column in range(self._rows.shape[1]) if (split := self._best_cut(column, among, node))]
        if not splits:
            return None
        least = self._least_gain([split.gain for split in splits], node.total)
        return max((split for split in splits if split.gain >= least), key=lambda s: s.gain_ratio, default=None)

    def _best_cut(self, column: int, among: Rows, node: Node) -> Split | None:
        order = among[np.argsort(self._rows[among, column], kind="stable")]
        values, weights = self._rows[order, column], self._weights[order]
        below, deaths_below = np.cumsum(weights)[:-1], np.cumsum(weights * self._died[order])[:-1]
        smallest = max(self._smallest_leaf, min(25, 0.05 * node.total)) - 1e-6
        cuts = np.flatnonzero(
            (values[:-1] + 1e-5 < values[1:]) & (below >= smallest) & (node.total - below >= smallest)
        )
        if not len(cuts):
            return None
        below, deaths_below = below[cuts], deaths_below[cuts]
        left = _bits(deaths_below, below) + _bits(np.maximum(node.deaths - deaths_below, 0), node.total - below)
        best = int(left.round(9).argmin())
        low, high = values[cuts[best]], values[cuts[best] + 1]
        # Naming one threshold among many costs bits, which keeps inputs with many values from winning by luck.
        cost = log2(self._thresholds(len(cuts), float((values[-1] - values[0]) / (high - low))))
        gain = float(_bits(node.deaths, node.total) - left[best] - cost)
        if gain <= 1e-6 * node.total:
            return None
        return Split(column, float(low + high) / 2, gain / node.total, gain / float(_bits(below[best], node.total)))

    def _thresholds(self, cuts: int, gaps_in_range: float) -> float:
        return cuts

    def _least_gain(self, gains: list[float], total: float) -> float:
        return sum(gains) / len(gains) - 1e-3

    def _divide(self, among: Rows) -> Node:
        node = self.leaf(among)
        if split := self.best_split(among):
            node.column, node.threshold = split.column, split.threshold
            node.branches = tuple(map(self._divide, node.sides(self._rows, among)))
            if sum(leaf.errors for leaf in node.leaves()) >= node.errors - 1e-3:
                node.branches = ()
        return node

    def _pessimistic(self, node: Node) -> float:
        """The errors to expect of a leaf: the upper confidence limit of those that it made."""
        total, z = node.total, self._deviate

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
        faultless: float = total * (1 - _CONFIDENCE ** (1 / total))
        return faultless + node.errors * (limit(1) - faultless)

    def _expected_errors(self, node: Node, among: Rows) -> float:
        return sum(self._pessimistic(self.leaf(own)) for end, own in node.route(self._rows, among) if not end.branches)

    def _raisable(self, node: Node) -> Node | None:
        return max(node.branches[::-1], key=lambda branch: branch.total)

    def _prune(self, node: Node, among: Rows, regrow: bool) -> None:
        counted = self.leaf(among)
        node.total, node.deaths = counted.total, counted.deaths
        if not node.branches:
            return
        for branch, side in zip(node.branches, node.sides(self._rows, among), strict=True):
            self._prune(branch, side, regrow)
        raised = self._raisable(node)
        as_is = self._expected_errors(node, among)
        if_raised = self._expected_errors(raised, among) if raised else np.inf
        if self._pessimistic(node) <= min(as_is, if_raised) + _SLACK:
            node.branches = ()
        elif raised and if_raised <= as_is + _SLACK:
            node.column, node.threshold, node.branches = raised.column, raised.threshold, raised.branches
            if regrow:
                self._after_raising(node, raised.total / node.total, among)
            self._prune(node, among, regrow=False)

    def _after_raising(self, node: Node, share: float, among: Rows) -> None:
        return

    def _finish(self, root: Node) -> None:
        return


class C50(C45):
    """C5.0's single tree, without boosting or winnowing. It differs from C4.5 in each method below."""

    _deviate = 0.6925

    def _thresholds(self, cuts: int, gaps_in_range: float) -> float:
        return min(cuts, gaps_in_range)

    def _least_gain(self, gains: list[float], total: float) -> float:
        """From the mean gain in small cohorts to the cost of naming the input in large ones."""
        large = min(max(len(self._rows) // 2 / 500 - 1, 0), 1)
        return 0.999 * ((1 - large) * sum(gains) / len(gains) + 0.9 * large * log2(len(gains)) / total)

    def _raisable(self, node: Node) -> Node | None:
        able = (b for b in node.branches if b.branches and b.total >= 0.1 * node.total and b.column != node.column)
        return max(able, key=lambda branch: branch.total, default=None)

    def _after_raising(self, node: Node, share: float, among: Rows) -> None:
        if share < 0.95:
            node.branches = tuple(map(self._divide, node.sides(self._rows, among)))

    def _finish(self, root: Node) -> None:
        """Global pruning: drops the least useful subtrees until the errors have grown by one standard error."""
        errors = sum(leaf.errors for leaf in root.leaves())
        allowance = sqrt(errors * max(1 - errors / root.total, 0))
        while allowance > 0:
            extra = {n: n.errors - sum(leaf.errors for leaf in n.leaves()) for n in root.nodes() if n.branches}
            costs = {n: round(more / (len(n.leaves()) - 1), 6) for n, more in extra.items() if more <= allowance}
            tied = [node for node, cost in costs.items() if cost == min(costs.values())]
            cheapest = [node for node in tied if not any(node in other.nodes() for other in tied if other is not node)]
            allowance -= sum(extra[node] for node in cheapest)
            if not cheapest or allowance < 0:
                return
            for node in cheapest:
                node.branches = ()
