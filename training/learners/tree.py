"""A binary decision tree, and what all its learners share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from wardwatch.training.data.arrays import Floats, Mask, Rows


@dataclass(eq=False)
class Node:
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
        """As a leaf."""
        return min(self.deaths, self.total - self.deaths)

    def nodes(self) -> Iterator[Node]:
        yield self
        for branch in self.branches:
            yield from branch.nodes()

    def leaves(self) -> list[Node]:
        return [node for node in self.nodes() if not node.branches]

    def sides(self, rows: Floats, among: Rows) -> tuple[Rows, Rows]:
        values = rows[among, self.column]
        return among[values <= self.threshold], among[values > self.threshold]

    def route(self, rows: Floats, among: Rows | None = None) -> Iterator[tuple[Node, Rows]]:
        """Each node with the rows that reach it, parents first. A row stops at a test whose input it lacks."""
        among = np.arange(len(rows)) if among is None else among
        yield self, among
        if self.branches:
            for branch, side in zip(self.branches, self.sides(rows, among), strict=True):
                yield from branch.route(rows, side)


class TreeLearner(ABC):
    root: Node

    @abstractmethod
    def grow(self, rows: Floats, died: Mask, weights: Floats) -> Node: ...

    def fit(self, rows: Floats, died: Mask, weights: Floats) -> None:
        self.root = self.grow(rows, died, weights)
        self.count(rows, died, weights)

    def count(self, rows: Floats, died: Mask, weights: Floats) -> None:
        """Sets each node's risk. One more patient, at the parent's risk, keeps a small leaf off 0 and 1."""
        prior = {self.root: float(np.average(died, weights=weights))}
        for node, among in self.root.route(rows):
            node.total, node.deaths = float(weights[among].sum()), float(weights[among] @ died[among])
            node.risk = (node.deaths + prior[node]) / (node.total + 1)
            prior |= dict.fromkeys(node.branches, node.risk)

    def predict(self, rows: Floats) -> Floats:
        risk = np.empty(len(rows))
        for node, among in self.root.route(rows):
            risk[among] = node.risk
        return risk
