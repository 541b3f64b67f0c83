"""A fully connected network with dropout."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from wardwatch.training.data.arrays import Floats, Mask, expit, logit
from wardwatch.training.evaluation.metrics import calibration_intercept
from wardwatch.training.learners.descent import descend, dropout, jax, optax, sum_of_squares


@dataclass(frozen=True)
class DnnSettings:
    """The defaults are the Tehran paper's, which gives no L2 strength, batch size or number of epochs."""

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

    def forward(self, layers: Any, rows: Any, key: Any) -> tuple[Any, Any]:
        keys = jax.random.split(key, len(self.hidden))
        for (matrix, bias), layer_key in zip(layers[:-1], keys, strict=True):
            rows = dropout(jax.nn.relu(rows @ matrix + bias), self.dropout, layer_key)
        matrix, bias = layers[-1]
        log_odds = (rows @ matrix + bias)[:, 0]
        penalty = self.l2 * sum_of_squares([matrix for matrix, _ in layers])
        return log_odds, penalty


class Dnn:
    """The network as a learner. Once fitted, `layers` holds each layer's matrix and bias."""

    def __init__(self, seed: int, settings: DnnSettings | None = None) -> None:
        self._seed = seed
        self._settings = settings or DnnSettings()

    def fit(self, rows: Floats, died: Mask, weights: Floats) -> None:
        random = np.random.default_rng(self._seed)
        start = [
            (random.normal(0, np.sqrt(2 / (fan_in + fan_out)), (fan_in, fan_out)), np.zeros(fan_out))
            for fan_in, fan_out in pairwise((rows.shape[1], *self._settings.hidden, 1))
        ]
        self.layers: list[tuple[Floats, Floats]] = descend(self._settings, start, rows, died, weights, random)
        # The last steps' noise, and switching dropout off, shift the mean risk. The output's bias puts it back.
        matrix, bias = self.layers[-1]
        self.layers[-1] = (matrix, bias + calibration_intercept(logit(self.predict(rows)), died, weights))

    def predict(self, rows: Floats) -> Floats:
        for matrix, bias in self.layers[:-1]:
            rows = np.maximum(rows @ matrix + bias, 0)
        matrix, bias = self.layers[-1]
        return expit((rows @ matrix + bias)[:, 0])
