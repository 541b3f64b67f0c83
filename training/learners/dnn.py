"""A fully connected network with dropout."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from wardwatch.training.data.arrays import Floats, Mask, expit, logit
from wardwatch.training.evaluation.metrics import level
from wardwatch.training.learners.descent import descend, dropout, jax, optax, squares


@dataclass(frozen=True)
class DnnSettings:
    """By default the Tehran paper's. It gives no L2 strength, batch size or number of epochs."""

    hidden: tuple[int, ...] = (128, 64)
    dropout: float = 0.6
    l2: float = 0.001
    rate: float = 0.01
    adam: bool = False
    batch: int = 64
    epochs: int = 100
    most_steps: int = 6000

    def optimiser(self) -> Any:
        if self.adam:
            return optax.adam(self.rate)
        return optax.sgd(lambda step: self.rate / (1 + 1e-7 * step), momentum=0.9, nesterov=True)

    def forward(self, weights: Any, rows: Any, key: Any) -> tuple[Any, Any]:
        for (matrix, bias), own_key in zip(weights[:-1], jax.random.split(key, len(self.hidden)), strict=True):
            rows = dropout(jax.nn.relu(rows @ matrix + bias), self.dropout, own_key)
        matrix, bias = weights[-1]
        return (rows @ matrix + bias)[:, 0], self.l2 * squares([matrix for matrix, _ in weights])


class Dnn:
    def __init__(self, seed: int, settings: DnnSettings | None = None) -> None:
        self._seed, self._settings = seed, settings or DnnSettings()

    def fit(self, rows: Floats, died: Mask, weights: Floats) -> None:
        random = np.random.default_rng(self._seed)
        sizes = pairwise((rows.shape[1], *self._settings.hidden, 1))
        start = [(random.normal(0, np.sqrt(2 / (a + b)), (a, b)), np.zeros(b)) for a, b in sizes]
        self.layers: list[tuple[Floats, Floats]] = descend(self._settings, start, rows, died, weights, random)
        # The last steps' noise, and switching dropout off, shift the mean risk. The output's bias puts it back.
        matrix, bias = self.layers[-1]
        self.layers[-1] = matrix, bias + level(logit(self.predict(rows)), died, weights)

    def predict(self, rows: Floats) -> Floats:
        for matrix, bias in self.layers[:-1]:
            rows = np.maximum(rows @ matrix + bias, 0)
        matrix, bias = self.layers[-1]
        return expit((rows @ matrix + bias)[:, 0])
