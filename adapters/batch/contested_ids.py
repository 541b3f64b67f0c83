"""Finds the ids that more than one part of a run holds. A later version may name another patient, or none."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from wardwatch.engine.records.table import Rows

Hashes: TypeAlias = NDArray[np.uint64]
# Gives every hashed id with the number of its part, some at a time. They are too many to hold beside their parts.
Claims: TypeAlias = Callable[[], Iterator[tuple[Hashes, Rows]]]


def hashed(names: Iterable[str]) -> Hashes:
    """Return a hash of each name. It is the same on every machine, which that of `hash` is not."""
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, names)), np.uint64)


def contested_ids(claims: Claims, count: int) -> dict[int, set[int]]:
    """Return each hashed id that several parts hold, with those parts. There are `count` claims in all."""
    contested = _in_several_parts(claims, _repeated(claims, count))
    holders: defaultdict[int, set[int]] = defaultdict(set)
    for hashes, parts in claims() if len(contested) else ():
        is_contested = np.isin(hashes, contested)
        for name, part in zip(hashes[is_contested].tolist(), parts[is_contested].tolist(), strict=True):
            holders[name].add(part)
    return holders


def _repeated(claims: Claims, count: int) -> Hashes:
    """Return, in order, the hashes that come more than once. One array is sorted in place, to save memory."""
    every = np.empty(count, dtype=np.uint64)
    filled = 0
    for hashes, _ in claims():
        every[filled : filled + len(hashes)] = hashes
        filled += len(hashes)
    every.sort()
    is_repeat = every[1:] == every[:-1]
    is_first_repeat = np.diff(is_repeat, prepend=False) & is_repeat
    repeated: Hashes = every[1:][is_first_repeat]
    return repeated


def _in_several_parts(claims: Claims, repeated: Hashes) -> Hashes:
    """Return those of some sorted hashes whose lowest and highest part differ. Most repeats are one patient's."""
    if not len(repeated):
        return repeated
    lowest = np.full(len(repeated), np.iinfo(np.intp).max)
    highest = np.zeros(len(repeated), dtype=np.intp)
    for hashes, parts in claims():
        places = np.searchsorted(repeated, hashes)
        is_repeated = repeated.take(places, mode="clip") == hashes
        np.minimum.at(lowest, places[is_repeated], parts[is_repeated])
        np.maximum.at(highest, places[is_repeated], parts[is_repeated])
    contested: Hashes = repeated[lowest != highest]
    return contested
