"""Runs independent fits on all cores. Each has its own seed, so the number of cores changes no result."""

import os
from collections.abc import Callable, Sequence
from multiprocessing import parent_process
from typing import TypeAlias, TypeVar

from joblib import Parallel, cpu_count, delayed, parallel_config

Item = TypeVar("Item")
Answer = TypeVar("Answer")
# It is given a line that says how far the work has come.
Progress: TypeAlias = Callable[[str], None]

# Each holds its own copy of JAX and scikit-learn.
_MOST_WORKERS = 8
# A worker sets this variable, so that it starts no workers of its own.
_IS_WORKER = "WARDWATCH_TRAINING_WORKER"


def map_in_parallel(
    work: Callable[[Item], Answer], items: Sequence[Item], doing: str = "", progress: Progress | None = None
) -> list[Answer]:
    """Return the answer for each item, in their order. `doing` names the work in the lines that `progress` gets."""
    if parent_process() and os.environ.get(_IS_WORKER):
        return list(map(work, items))
    answers = []
    with parallel_config("loky", inner_max_num_threads=1):
        pool = Parallel(min(cpu_count(), _MOST_WORKERS), return_as="generator", max_nbytes=None)
        for answer in pool(delayed(_in_worker)(work, item) for item in items):
            answers.append(answer)
            if progress:
                progress(f"{doing}: {len(answers)} of {len(items)}")
    return answers


def _in_worker(work: Callable[[Item], Answer], item: Item) -> Answer:
    if parent_process():
        os.environ[_IS_WORKER] = "1"
    return work(item)
