"""Fitting on several hospitals at once, without learning which hospital a patient is in."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from wardwatch.training.data.arrays import Floats
from wardwatch.training.data.dataset import Dataset
from wardwatch.training.pipeline.features import feature_matrix
from wardwatch.training.pipeline.preparation import Preparation

_MASKED_SHARE = 0.25
# An age band is replaced only if this many patients have an exact age within it.
_FEWEST_EXACT_AGES = 5
# Usual adult reference ranges, for the papers' inputs that only one public cohort has.
_REFERENCE_RANGES = {
    "rdw_cv": (11.0, 14.5),
    "mcv": (80.0, 100.0),
    "hemoglobin": (12.0, 17.0),
    "hematocrit": (36.0, 50.0),
    "monocytes_pct": (2.0, 10.0),
    "alp": (40.0, 120.0),
    "calcium_total": (8.5, 10.5),
}


def lone_site_ranges(data: Dataset, features: Sequence[str]) -> dict[str, tuple[float, float]]:
    """Return the reference ranges of the features that only one of several sites measures.

    Merely having such a test would tell a learner which hospital it is in, and within the range it would learn that
    site's analyser: at Tongji an RDW of 13% is high, and elsewhere low. So only an abnormal value may count.
    """
    if len(data.sites) < 2:
        return {}
    with_ranges = [name for name in features if name in _REFERENCE_RANGES]
    return {name: _REFERENCE_RANGES[name] for name in with_ranges if len(data.sites_measuring(name)) == 1}


def site_offsets(data: Dataset, features: Sequence[str]) -> Floats:
    """Return, for each patient, how far their site's log-odds of death lie above the largest's, at equal inputs."""
    others = data.sites[1:]
    if not others:
        return np.zeros(len(data))
    # The indicators are scaled up, so that the penalty barely shrinks them.
    indicators = 5.0 * (data.site[:, None] == np.array(others))
    standardised = Preparation(data, features).apply(feature_matrix(data, features))
    regression = LogisticRegression(max_iter=1000).fit(np.hstack([standardised, indicators]), data.died)
    return np.asarray(indicators @ regression.coef_[0, -len(others) :])


def site_weights(data: Dataset, features: Sequence[str]) -> Floats:
    """Return weights that act as an intercept for each site, which is a form that every learner takes.

    Weighting a site's deaths by exp(-offset) lowers its log-odds by the offset at every value of the inputs. So
    all sites are fitted at the largest one's level.
    """
    weights = np.exp(-site_offsets(data, features) * data.died)
    for site in data.sites:
        weights[data.site == site] /= weights[data.site == site].mean()
    return np.asarray(weights)


def with_drawn_ages(data: Dataset, random: np.random.Generator) -> Dataset:
    """Replace each age band by the exact age of another patient in that band with the same outcome.

    Otherwise a flexible learner would find spikes at the bands' typical ages, each the mark of one hospital.
    """
    low, high = data.age_range.T
    is_exact = low == high
    is_banded = low < high
    if not is_banded.any():
        return data
    age = data.column("age").copy()
    for band_low, band_high in np.unique(data.age_range[is_banded], axis=0):
        for outcome in (False, True):
            exact_ages = age[is_exact & (data.died == outcome) & (band_low <= age) & (age <= band_high)]
            in_band = (low == band_low) & (high == band_high) & (data.died == outcome)
            if len(exact_ages) >= _FEWEST_EXACT_AGES:
                age[in_band] = random.choice(exact_ages, in_band.sum())
    return data.with_columns(["age"], age[:, None])


def masked(data: Dataset, names: Sequence[str], random: np.random.Generator) -> Dataset:
    """Hide values at random, and sometimes all vital signs, conditions or symptoms, so that a gap says nothing."""
    kinds = np.array([data.analytes[name].kind for name in names])
    is_hidden = random.random((len(data), len(names))) < _MASKED_SHARE
    for kind in ("vital", "condition", "symptom"):
        is_hidden |= (random.random((len(data), 1)) < 0.5) & (kinds == kind)
    is_hidden &= np.array(names) != "age"
    return data.with_columns(names, np.where(is_hidden, np.nan, data.matrix(names)))
