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
__all__ = ["descend", "dropout", "jax", "jnp", "optax", "sum_of_squares"]

# Steps are compiled and run in runs of this many, so that cohorts of any size share one compilation.
_STEPS_PER_RUN = 50


class Network(Hashable, Protocol):
    """A network's frozen settings, which say how it is trained."""

    @property
    def batch(self) -> int: ...
    @property
    def epochs(self) -> int: ...
    @property
    def most_steps(self) -> int: ...

    def optimiser(self) -> Any: ...

    def forward(self, parameters: Any, rows: Any, key: Any, /) -> tuple[Any, Any]:
        """Return the log-odds as in training, with dropout, and the penalty to add to the loss."""


def dropout(values: Any, rate: float, key: Any) -> Any:
    """Set a share of the values to zero, and scale the rest so that the mean stays."""
    # A random byte each is four times cheaper than a random float.
    dropped = round(rate * 256)
    is_kept = jax.random.bits(key, values.shape, jnp.uint8) >= dropped
    return jnp.where(is_kept, values * (256 / (256 - dropped)), 0)


def sum_of_squares(arrays: Any) -> Any:
    """Return the sum of the squares of all numbers in some nested arrays."""
    return sum(jnp.sum(array**2) for array in jax.tree.leaves(arrays))


@cache
def _compiled(network: Network) -> Callable[..., Any]:
    """Return a function that takes one run of steps."""
    optimiser = network.optimiser()

    def loss(parameters: Any, rows: Any, died: Any, key: Any) -> Any:
        log_odds, penalty = network.forward(parameters, rows, key)
        return optax.sigmoid_binary_cross_entropy(log_odds, died).mean() + penalty

    def step(state: Any, batch: Any) -> tuple[Any, None]:
        parameters, optimiser_state = state
        gradient = jax.grad(loss)(parameters, *batch)
        updates, optimiser_state = optimiser.update(gradient, optimiser_state, parameters)
        return (optax.apply_updates(parameters, updates), optimiser_state), None

    def run(state: Any, rows: Any, died: Any, seed: Any) -> Any:
        keys = jax.random.split(jax.random.key(seed), _STEPS_PER_RUN)
        state, _ = jax.lax.scan(step, state, (rows, died, keys))
        return state

    return jax.jit(run)  # type: ignore[no-any-return]


def descend(
    network: Network, start: Any, rows: Floats, died: Mask, weights: Floats, random: np.random.Generator
) -> Any:
    """Return the parameters after training from `start`. Rows are drawn in proportion to their weights."""
    steps = min(network.epochs * weights.sum() / network.batch, network.most_steps)
    start = jax.tree.map(lambda array: jnp.asarray(array, jnp.float32), start)
    state = (start, network.optimiser().init(start))
    for _ in range(max(round(steps / _STEPS_PER_RUN), 2)):
        drawn = random.choice(len(rows), (_STEPS_PER_RUN, network.batch), p=weights / weights.sum())
        seed = int(random.integers(2**31))
        state = _compiled(network)(state, rows[drawn].astype(np.float32), died[drawn].astype(np.float32), seed)
    parameters, _ = state
    return jax.tree.map(np.asarray, parameters)
