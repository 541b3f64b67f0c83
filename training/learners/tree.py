"""A binary decision tree, and what all its learners share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wardwatch.training.data.arrays import Floats, Mask, Rows


class Sample(NamedTuple):
    """Some training patients."""

    rows: Floats
    died: Mask
    weights: Floats

    def take(self, among: Rows) -> Sample:
        return Sample(self.rows[among], self.died[among], self.weights[among])


@dataclass(eq=False)
class Node:
    """A leaf, or a test of one column against a threshold."""

    # Weighted counts of the training rows that reach it.
    total: float = 0.0
    deaths: float = 0.0
    column: int = -1
    threshold: float = 0.0
    # At most the threshold, and above it. Empty in a leaf.
    branches: tuple[Node, ...] = ()
    risk: float = 0.0

    @property
    def errors(self) -> float:
        """The weight of the rows that it would get wrong as a leaf."""
        return min(self.deaths, self.total - self.deaths)

    def nodes(self) -> Iterator[Node]:
        """Yield it and every node below it, parents first."""
        yield self
        for branch in self.branches:
            yield from branch.nodes()

    def leaves(self) -> list[Node]:
        return [node for node in self.nodes() if not node.branches]

    def sides(self, rows: Floats, among: Rows) -> tuple[Rows, Rows]:
        """Divide the rows `among` between its two branches."""
        values = rows[among, self.column]
        return among[values <= self.threshold], among[values > self.threshold]

    def route(self, rows: Floats, among: Rows | None = None) -> Iterator[tuple[Node, Rows]]:
        """Yield each node with the rows that reach it, parents first. A row stops at a test whose input it lacks."""
        among = np.arange(len(rows)) if among is None else among
        yield self, among
        if self.branches:
            for branch, side in zip(self.branches, self.sides(rows, among), strict=True):
                yield from branch.route(rows, side)


class TreeLearner(ABC):
    """A learner whose model is one tree, with a risk at every node."""

    root: Node

    @abstractmethod
    def grow(self, rows: Floats, died: Mask, weights: Floats) -> Node:
        """Return the pruned tree. Its risks are set afterwards."""

    def fit(self, rows: Floats, died: Mask, weights: Floats) -> None:
        self.root = self.grow(rows, died, weights)
        self.set_risks(rows, died, weights)

    def set_risks(self, rows: Floats, died: Mask, weights: Floats) -> None:
        """Set each node's risk. One more patient, at the parent's risk, keeps a small leaf off 0 and 1."""
        prior = {self.root: float(np.average(died, weights=weights))}
        for node, among in self.root.route(rows):
            node.total = float(weights[among].sum())
            node.deaths = float(weights[among] @ died[among])
            node.risk = (node.deaths + prior[node]) / (node.total + 1)
            prior |= dict.fromkeys(node.branches, node.risk)

    def predict(self, rows: Floats) -> Floats:
        risk = np.empty(len(rows))
        for node, among in self.root.route(rows):
            risk[among] = node.risk
        return risk
