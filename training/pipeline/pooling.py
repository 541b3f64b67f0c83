"""Fitting on several hospitals at once, without learning which hospital a patient is in."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.training.data.arrays import Floats
from wardwatch.training.data.dataset import Dataset
from wardwatch.training.pipeline.features import feature_matrix
from wardwatch.training.pipeline.preparation import Preparation

_MASKED_SHARE = 0.25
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
    """The reference ranges of inputs that only one of several sites measures.

    Merely having such a test would tell a learner which hospital it is in, and within the range it would learn that
    site's analyser: at Tongji an RDW of 13% is high, and elsewhere low. So only an abnormal value may count.
    """
    listed = (name for name in features if name in _REFERENCE_RANGES and len(data.sites) > 1)
    return {name: _REFERENCE_RANGES[name] for name in listed if len(set(data.site[~np.isnan(data.column(name))])) == 1}


def site_offsets(data: Dataset, features: Sequence[str]) -> Floats:
    """For each patient, how far their site's log-odds of death lie above the largest site's, at equal inputs."""
    others = data.sites[1:]
    if not others:
        return np.zeros(len(data))
    raw = feature_matrix(data, features)
    # Scaled up, so that the penalty barely shrinks them.
    indicators = 5.0 * (data.site[:, None] == np.array(others))
    design = np.hstack([Preparation(raw, features, "standard", "mean", 0).apply(raw), indicators])
    return np.asarray(indicators @ LogisticRegression(max_iter=1000).fit(design, data.died).coef_[0, -len(others) :])


def site_weights(data: Dataset, features: Sequence[str]) -> Floats:
    """An intercept per site, in a form that every learner takes.

    Weighting a site's deaths by exp(-offset) lowers its log-odds by the offset at every value of the inputs. So
    all sites are fitted at the largest one's level.
    """
    weights = np.exp(-site_offsets(data, features) * data.died)
    for site in data.sites:
        weights[data.site == site] /= weights[data.site == site].mean()
    return np.asarray(weights)


def with_drawn_ages(data: Dataset, random: np.random.Generator) -> Dataset:
    """Replaces an age band by the exact age of another patient in that band with the same outcome.

    Otherwise a flexible learner would find spikes at the bands' typical ages, each the mark of one hospital.
    """
    age, (low, high) = data.column("age").copy(), data.age_range.T
    exact, banded = low == high, low < high
    for band_low, band_high in np.unique(data.age_range[banded], axis=0):
        for outcome in (False, True):
            donors = age[exact & (data.died == outcome) & (band_low <= age) & (age <= band_high)]
            takers = (low == band_low) & (high == band_high) & (data.died == outcome)
            if len(donors) >= 5:
                age[takers] = random.choice(donors, takers.sum())
    return data.with_columns(["age"], age[:, None]) if banded.any() else data


def masked(data: Dataset, names: Sequence[str], random: np.random.Generator) -> Dataset:
    """Hides values at random, and sometimes all vital signs, conditions or symptoms, so that a gap says nothing."""
    kinds = np.array([ANALYTES[name].kind for name in names])
    hidden = random.random((len(data), len(names))) < _MASKED_SHARE
    for kind in ("vital", "condition", "symptom"):
        hidden |= (random.random((len(data), 1)) < 0.5) & (kinds == kind)
    return data.with_columns(names, np.where(hidden & (np.array(names) != "age"), np.nan, data.matrix(names)))
