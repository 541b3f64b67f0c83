"""What a learner sees: inputs, and ratios of blood cells."""

from collections.abc import Sequence

import numpy as np

from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.training.data.arrays import Floats
from wardwatch.training.data.dataset import Dataset

_N, _L, _M, _P = "neutrophils_abs", "lymphocytes_abs", "monocytes_abs", "platelets"
# Each is the product of its first inputs, over its last.
RATIOS = {
    "NLR": (_N, _L),
    "PLR": (_P, _L),
    "MLR": (_M, _L),
    "NPR": (_N, _P),
    "SII": (_N, _P, _L),
    "SIRI": (_N, _M, _L),
    "AISI": (_N, _M, _P, _L),
}
# A lymphocyte count can be zero.
SMALLEST_DIVISOR = 0.01


def inputs_of(features: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for feature in features for name in RATIOS.get(feature, (feature,))))


def feature_matrix(data: Dataset, features: Sequence[str]) -> Floats:
    """In single precision, as an exported graph computes it, so that both fall on one side of a tree's threshold."""
    columns = []
    for feature in features:
        first, *others = data.matrix(RATIOS.get(feature, (feature,))).astype(np.float32).T
        for factor in others[:-1]:
            first = first * factor
        columns.append(first / np.maximum(others[-1], np.float32(SMALLEST_DIVISOR)) if others else first)
    return np.column_stack(columns).astype(float)


def complete_cases(data: Dataset, features: Sequence[str]) -> Dataset:
    return data.take(np.flatnonzero(~np.isnan(feature_matrix(data, features)).any(axis=1)))


def label(feature: str) -> str:
    return ANALYTES[feature].label if feature in ANALYTES else feature


def label_with_unit(feature: str) -> str:
    unit = ANALYTES[feature].show(1).removeprefix("1").strip() if feature in ANALYTES else ""
    return f"{label(feature)} ({unit})" if unit and not ANALYTES[feature].choices else label(feature)
