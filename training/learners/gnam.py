"""The generalised neural additive model: a small network for each input, as an ensemble."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from wardwatch.training.data.arrays import Floats, Mask, expit
from wardwatch.training.evaluation.metrics import calibration_intercept, calibration_line
from wardwatch.training.learners.descent import descend, dropout, jax, jnp, optax, sum_of_squares
from wardwatch.training.pipeline.parallel import map_in_parallel

# The units of more rows than this at once would take much memory.
_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class GnamSettings:
    """The defaults are the paper's for complete cases. `most_steps` is added, to bound the time of a large cohort."""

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

    def forward(self, parameters: Any, rows: Any, key: Any) -> tuple[Any, Any]:
        *layer_keys, feature_key = jax.random.split(key, len(self.hidden) + 1)
        terms = _terms(jnp, parameters, rows, lambda units, depth: dropout(units, self.dropout, layer_keys[depth]))
        matrices = [matrix for matrix, _ in parameters["layers"]]
        decay = sum_of_squares([parameters["steepness"], matrices]) / (2 * rows.shape[1])
        penalty = self.output_penalty * jnp.mean(terms**2) + self.weight_decay * decay
        log_odds = parameters["bias"] + dropout(terms, self.feature_dropout, feature_key).sum(axis=1)
        return log_odds, penalty


def _terms(library: Any, parameters: Any, rows: Any, drop_out: Callable[[Any, int], Any]) -> Any:
    """Run all the inputs' networks at once, in JAX or numpy. Units are indexed by input, row and unit."""
    # The first layer is of ExU units. Each is a ramp from 0 to 1, whose steepness is learnt on a log scale.
    ramps = (rows.T[:, :, None] - parameters["onset"]) * library.exp(parameters["steepness"])
    units = drop_out(library.clip(ramps, 0, 1), 0)
    *hidden_layers, (output_matrix, _) = parameters["layers"]
    for depth, (matrix, bias) in enumerate(hidden_layers, 1):
        units = drop_out(library.maximum(units @ matrix + bias, 0), depth)
    return (units @ output_matrix)[:, :, 0].T


def _fitted_terms(parameters: Any, rows: Floats) -> Floats:
    """Return one member's terms, without dropout."""
    chunks = np.array_split(rows.astype(np.float32), len(rows) // _ROWS_AT_ONCE + 1)
    return np.vstack([_terms(np, parameters, chunk, lambda units, _: units) for chunk in chunks]).astype(float)


def _fit_member(settings: GnamSettings, rows: Floats, died: Mask, weights: Floats, seed: list[int]) -> Any:
    random = np.random.default_rng(seed)
    inputs = rows.shape[1]
    # Ramps start all over each input's range, and not only near its mean.
    onset = random.uniform(rows.min(axis=0) - 0.5, rows.max(axis=0), (settings.hidden[0], 1, inputs)).T
    steepness = random.normal(0, np.sqrt(0.2), onset.shape)
    layers = []
    for fan_in, fan_out in pairwise((*settings.hidden, 1)):
        matrix = random.normal(0, np.sqrt(1 / (fan_in + fan_out)), (inputs, fan_in, fan_out))
        layers.append((matrix, np.zeros((inputs, 1, fan_out))))
    start = {"onset": onset, "steepness": steepness, "layers": layers, "bias": np.zeros(())}
    return descend(settings, start, rows, died, weights, random)


class Gnam:
    """The ensemble as a learner. It averages log-odds, so that it is itself one curve for each input."""

    def __init__(self, seed: int, members: int = 50, settings: GnamSettings | None = None) -> None:
        self._seeds = [[seed, member] for member in range(members)]
        self._settings = settings or GnamSettings()
        self.bias = 0.0
        self.stretch = 1.0

    def fit(self, rows: Floats, died: Mask, weights: Floats) -> None:
        self.members = map_in_parallel(partial(_fit_member, self._settings, rows, died, weights), self._seeds)
        # The terms are centred, so that zero is the average patient's.
        means = [np.average(_fitted_terms(member, rows), axis=0, weights=weights) for member in self.members]
        self.centres = np.array(means)
        # This much dropout flattens every curve by about a quarter. One common factor, and the bias, put that back.
        log_odds = self.terms(rows).sum(axis=1)
        _, slope = calibration_line(died, expit(log_odds), weights)
        self.stretch = float(np.clip(np.nan_to_num(slope, nan=1), 0.5, 2))
        self.bias = calibration_intercept(self.stretch * log_odds, died, weights)

    def member_terms(self, rows: Floats) -> Iterator[Floats]:
        """Yield the terms of each member of the ensemble."""
        for member, centre in zip(self.members, self.centres, strict=True):
            yield self.stretch * (_fitted_terms(member, rows) - centre)

    def terms(self, rows: Floats) -> Floats:
        return np.asarray(sum(self.member_terms(rows)) / len(self.members))

    def predict(self, rows: Floats) -> Floats:
        return expit(self.bias + self.terms(rows).sum(axis=1))
