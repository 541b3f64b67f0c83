"""The generalised neural additive model: a small network per input, as an ensemble."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from wardwatch.training.data.arrays import Floats, Mask, expit
from wardwatch.training.evaluation.metrics import level, recalibration
from wardwatch.training.learners.descent import descend, dropout, jax, jnp, optax, squares
from wardwatch.training.pipeline.parallel import each


@dataclass(frozen=True)
class GnamSettings:
    """The paper's, for complete cases. `most_steps` is ours, and bounds the time that a large cohort takes."""

    hidden: tuple[int, ...] = (86, 64, 16)
    output_penalty: float = 0.01
    weight_decay: float = 0.001
    dropout: float = 0.5
    feature_dropout: float = 0.05
    rate: float = 0.005
    batch: int = 150
    epochs: int = 200
    most_steps: int = 1000

    def optimiser(self) -> Any:
        return optax.adam(self.rate)

    def forward(self, weights: Any, rows: Any, key: Any) -> tuple[Any, Any]:
        *keys, last_key = jax.random.split(key, len(self.hidden) + 1)
        terms = _terms(jnp, weights, rows, lambda units, depth: dropout(units, self.dropout, keys[depth]))
        decay = squares([weights["steepness"], [matrix for matrix, _ in weights["layers"]]]) / (2 * rows.shape[1])
        penalty = self.output_penalty * jnp.mean(terms**2) + self.weight_decay * decay
        return weights["bias"] + dropout(terms, self.feature_dropout, last_key).sum(axis=1), penalty


def _terms(arrays: Any, weights: Any, rows: Any, thin: Any = lambda units, _: units) -> Any:
    """All the inputs' networks at once, in JAX or numpy. Units are indexed by input, row and unit."""
    # ExU: a ramp from 0 to 1, whose steepness is learnt on a log scale.
    units = thin(arrays.clip((rows.T[:, :, None] - weights["onset"]) * arrays.exp(weights["steepness"]), 0, 1), 0)
    for depth, (matrix, bias) in enumerate(weights["layers"][:-1], 1):
        units = thin(arrays.maximum(units @ matrix + bias, 0), depth)
    return (units @ weights["layers"][-1][0])[:, :, 0].T


def _in_chunks(weights: Any, rows: Floats) -> Floats:
    chunks = np.array_split(rows.astype(np.float32), len(rows) // 256 + 1)
    return np.vstack([_terms(np, weights, chunk) for chunk in chunks]).astype(float)


def _fit_member(settings: GnamSettings, rows: Floats, died: Mask, weights: Floats, seed: list[int]) -> Any:
    random, inputs = np.random.default_rng(seed), rows.shape[1]
    sizes = pairwise((*settings.hidden, 1))
    # Ramps start all over each input's range, and not only near its mean.
    onset = random.uniform(rows.min(axis=0) - 0.5, rows.max(axis=0), (settings.hidden[0], 1, inputs)).T
    start = {
        "onset": onset,
        "steepness": random.normal(0, np.sqrt(0.2), onset.shape),
        "layers": [
            (random.normal(0, np.sqrt(1 / (a + b)), (inputs, a, b)), np.zeros((inputs, 1, b))) for a, b in sizes
        ],
        "bias": np.zeros(()),
    }
    return descend(settings, start, rows, died, weights, random)


class Gnam:
    """The ensemble averages log-odds, so that it is itself one curve per input."""

    def __init__(self, seed: int, members: int = 50, settings: GnamSettings | None = None) -> None:
        self._seeds, self._settings = [[seed, member] for member in range(members)], settings or GnamSettings()
        self.bias, self.stretch = 0.0, 1.0

    def fit(self, rows: Floats, died: Mask, weights: Floats) -> None:
        self.members = each(partial(_fit_member, self._settings, rows, died, weights), self._seeds)
        # Centred, so that a term of zero is the average patient's.
        self.centres = np.array(
            [np.average(_in_chunks(member, rows), axis=0, weights=weights) for member in self.members]
        )
        # This much dropout flattens every curve by about a quarter. One common factor, and the bias, put that back.
        log_odds = self.terms(rows).sum(axis=1)
        self.stretch = float(np.clip(np.nan_to_num(recalibration(died, expit(log_odds), weights)[1], nan=1), 0.5, 2))
        self.bias = level(self.stretch * log_odds, died, weights)

    def member_terms(self, rows: Floats) -> Iterator[Floats]:
        members = zip(self.members, self.centres, strict=True)
        return (self.stretch * (_in_chunks(member, rows) - centre) for member, centre in members)

    def terms(self, rows: Floats) -> Floats:
        return np.asarray(sum(self.member_terms(rows)) / len(self.members))

    def predict(self, rows: Floats) -> Floats:
        return expit(self.bias + self.terms(rows).sum(axis=1))
