"""Whether an external test is a real test: how unlike the training patients it is, and whether it is large enough."""

from dataclasses import dataclass
from math import ceil

import numpy as np
from scipy.stats import ks_2samp
from sklearn.neighbors import NearestNeighbors

from wardwatch.training.data.arrays import Floats, Mask
from wardwatch.training.evaluation.metrics import at_threshold, auroc, auroc_interval, net_benefit

_SAMPLE = 1000


def similarity(training: Floats, external: Floats, seed: int) -> float:
    """From 0 to 1. It compares how far new and training patients lie from their nearest training patient.

    This is one minus the Kolmogorov-Smirnov distance between the two, on standardised rows without gaps.
    """
    random = np.random.default_rng(seed)
    training, external = (random.permutation(rows)[:_SAMPLE] for rows in (training, external))
    index = NearestNeighbors(n_neighbors=1).fit(training)
    return float(
        1 - ks_2samp(index.kneighbors()[0][:, 0], index.kneighbors(external)[0][:, 0], method="asymp").statistic
    )


@dataclass(frozen=True)
class Estimate:
    value: float
    # Patients needed for a 95% interval 0.1 wide (AUROC), 0.2 wide (net benefit) or 0.05 wide (Brier score).
    needed: int


def external_estimates(died: Mask, risk: Floats, threshold: float) -> dict[str, Estimate]:
    def needed(variance_per_patient: float, width: float) -> int:
        return ceil(variance_per_patient * (2 * 1.96 / width) ** 2)

    low, high = auroc_interval(died, risk)
    share, counts = float(died.mean()), at_threshold(died, risk, threshold)
    rate = (1 - share) / share * threshold / (1 - threshold)
    sensitivity, specificity = counts.sensitivity, counts.specificity
    # Riley et al., Stat Med 2021, for the standardised net benefit.
    variance = sensitivity * (1 - sensitivity) / share + rate**2 * specificity * (1 - specificity) / (1 - share)
    variance += rate**2 * (1 - specificity) ** 2 / (share * (1 - share))
    benefit = float(net_benefit(died, risk, np.array([threshold]))[0]) / share
    squared = (risk - died) ** 2
    return {
        "AUROC": Estimate(auroc(died, risk), needed(len(died) * ((high - low) / 3.92) ** 2, 0.1)),
        "Standardised net benefit": Estimate(benefit, needed(variance, 0.2)),
        "Brier score": Estimate(float(squared.mean()), needed(float(squared.var()), 0.05)),
    }
