"""Minibatch descent in JAX, for both kinds of network."""

import os
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, Protocol

import numpy as np

from wardwatch.training.data.arrays import Floats, Mask

# These networks are too small to gain from threads or a GPU, and fits already run side by side.
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("XLA_FLAGS", "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1")

import jax
import jax.numpy as jnp
import optax

# The networks take JAX from here, so that the settings above always come first.
__all__ = ["descend", "dropout", "jax", "jnp", "optax", "squares"]

# Steps are compiled and run in runs of this many, so that cohorts of any size share one compilation.
_RUN = 50


class Network(Hashable, Protocol):
    """Frozen settings."""

    @property
    def batch(self) -> int: ...
    @property
    def epochs(self) -> int: ...
    @property
    def most_steps(self) -> int: ...

    def optimiser(self) -> Any: ...

    def forward(self, weights: Any, rows: Any, key: Any) -> tuple[Any, Any]:
        """While training: the log-odds, and the penalty to add to the loss."""


def dropout(values: Any, rate: float, key: Any) -> Any:
    # A random byte each is four times cheaper than a random float.
    dropped = round(rate * 256)
    return jnp.where(jax.random.bits(key, values.shape, jnp.uint8) >= dropped, values * (256 / (256 - dropped)), 0)


def squares(arrays: Any) -> Any:
    return sum(jnp.sum(array**2) for array in jax.tree.leaves(arrays))


@cache
def _compiled(network: Network) -> Callable[..., Any]:
    optimiser = network.optimiser()

    def loss(weights: Any, rows: Any, died: Any, key: Any) -> Any:
        log_odds, penalty = network.forward(weights, rows, key)
        return optax.sigmoid_binary_cross_entropy(log_odds, died).mean() + penalty

    def step(state: Any, batch: Any) -> tuple[Any, None]:
        weights, memory = state
        updates, memory = optimiser.update(jax.grad(loss)(weights, *batch), memory, weights)
        return (optax.apply_updates(weights, updates), memory), None

    def run(state: Any, rows: Any, died: Any, seed: Any) -> Any:
        return jax.lax.scan(step, state, (rows, died, jax.random.split(jax.random.key(seed), _RUN)))[0]

    return jax.jit(run)  # type: ignore[no-any-return]


def descend(
    network: Network, start: Any, rows: Floats, died: Mask, weights: Floats, random: np.random.Generator
) -> Any:
    """Rows are drawn in proportion to their weights."""
    steps = min(network.epochs * weights.sum() / network.batch, network.most_steps)
    start = jax.tree.map(lambda array: jnp.asarray(array, jnp.float32), start)
    state = start, network.optimiser().init(start)
    for _ in range(max(round(steps / _RUN), 2)):
        drawn = random.choice(len(rows), (_RUN, network.batch), p=weights / weights.sum())
        batches = rows[drawn].astype(np.float32), died[drawn].astype(np.float32)
        state = _compiled(network)(state, *batches, int(random.integers(2**31)))
    return jax.tree.map(np.asarray, state[0])
