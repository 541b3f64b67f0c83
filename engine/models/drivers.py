"""`Explanation.drivers` for many rows at once."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np

from wardwatch.engine.explanation import DIFFERENTIAL, describe_value
from wardwatch.engine.models.arrays import Objects, objects, row_sums
from wardwatch.engine.records.table import Floats, Rows
from wardwatch.engine.terminology.analytes import Analyte


def drivers_of_rows(analytes: Sequence[Analyte], values: Floats, contributions: Floats, most: int) -> Objects:
    """Return each row's tuple of the measured inputs that raise its risk, strongest first, in a clinician's words."""
    slots, effects = _net_effects([analyte.name for analyte in analytes], values, contributions)
    strongest = np.argsort(-effects, axis=1, kind="stable")[:, :most]
    slots = np.take_along_axis(slots, strongest, axis=1)
    is_raising = np.take_along_axis(effects, strongest, axis=1) > 0

    words = np.full(slots.shape, None)
    for slot in np.unique(slots[is_raising]).tolist():
        rows, ranks = np.nonzero(is_raising & (slots == slot))
        distinct, positions = np.unique(values[rows, slot], return_inverse=True)
        words[rows, ranks] = objects(describe_value(analytes[slot], value) for value in distinct.tolist())[positions]

    drivers = objects(repeat((), len(values)))
    counts = is_raising.sum(axis=1)
    for count in range(1, slots.shape[1] + 1):
        drivers[counts == count] = objects(map(tuple, words[counts == count, :count].tolist()))
    return drivers


def _net_effects(names: list[str], values: Floats, contributions: Floats) -> tuple[Rows, Floats]:
    """Return the slots that may be named in each row, and their effects. The differential counts as one, and last."""
    is_measured = ~np.isnan(values) & ~np.isnan(contributions)
    effects = np.where(is_measured, contributions, 0.0)
    alone = np.array([slot for slot, name in enumerate(names) if name not in DIFFERENTIAL], dtype=np.intp)
    slots = np.tile(alone, (len(values), 1))
    shares = np.array([names.index(name) for name in DIFFERENTIAL if name in names], dtype=np.intp)
    if not len(shares):
        return slots, effects
    largest = shares[effects[:, shares].argmax(axis=1)]
    return np.column_stack([slots, largest]), np.column_stack([effects[:, alone], row_sums(effects[:, shares])])
