"""Features are what a learner sees: inputs, and ratios of blood cells."""

from collections.abc import Mapping, Sequence

import numpy as np

from wardwatch.engine.terminology.analytes import Analyte
from wardwatch.training.data.arrays import Floats
from wardwatch.training.data.dataset import Dataset

# Each is the product of its first inputs, over its last.
RATIOS = {
    "NLR": ("neutrophils_abs", "lymphocytes_abs"),
    "PLR": ("platelets", "lymphocytes_abs"),
    "MLR": ("monocytes_abs", "lymphocytes_abs"),
    "NPR": ("neutrophils_abs", "platelets"),
    "SII": ("neutrophils_abs", "platelets", "lymphocytes_abs"),
    "SIRI": ("neutrophils_abs", "monocytes_abs", "lymphocytes_abs"),
    "AISI": ("neutrophils_abs", "monocytes_abs", "platelets", "lymphocytes_abs"),
}
# A lymphocyte count can be zero.
SMALLEST_DIVISOR = 0.01


def inputs_of(features: Sequence[str]) -> tuple[str, ...]:
    """Return the inputs that some features are made from, each once."""
    return tuple(dict.fromkeys(name for feature in features for name in RATIOS.get(feature, (feature,))))


def feature_matrix(data: Dataset, features: Sequence[str]) -> Floats:
    """Return a column for each feature.

    They are worked out in single precision, as in an exported graph, so that both fall on the same side of a tree's
    threshold.
    """
    return np.column_stack([_feature_column(data, feature) for feature in features]).astype(float)


def _feature_column(data: Dataset, feature: str) -> Floats:
    if feature not in RATIOS:
        return data.column(feature).astype(np.float32)
    product, *factors, divisor = data.matrix(RATIOS[feature]).astype(np.float32).T
    for factor in factors:
        product = product * factor
    return np.asarray(product / np.maximum(divisor, np.float32(SMALLEST_DIVISOR)))


def complete_cases(data: Dataset, features: Sequence[str]) -> Dataset:
    """Return the patients who have every one of some features."""
    return data.take(np.flatnonzero(~np.isnan(feature_matrix(data, features)).any(axis=1)))


def label(feature: str, analytes: Mapping[str, Analyte]) -> str:
    """Return a feature's name for a reader."""
    return feature if feature in RATIOS else analytes[feature].label


def label_with_unit(feature: str, analytes: Mapping[str, Analyte]) -> str:
    """Return a feature's name for a reader, with its unit in brackets if it has one."""
    unit = "" if feature in RATIOS else analytes[feature].shown_unit.strip()
    return f"{label(feature, analytes)} ({unit})" if unit else label(feature, analytes)
