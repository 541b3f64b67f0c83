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
    """Return, from 0 to 1, how alike two sets of standardised rows without gaps are.

    It takes how far external and training patients lie from their nearest training patient, and gives one minus the
    Kolmogorov-Smirnov distance between the two distributions.
    """
    random = np.random.default_rng(seed)
    training = random.permutation(training)[:_SAMPLE]
    external = random.permutation(external)[:_SAMPLE]
    index = NearestNeighbors(n_neighbors=1).fit(training)
    training_distances, _ = index.kneighbors()
    external_distances, _ = index.kneighbors(external)
    return float(1 - ks_2samp(training_distances[:, 0], external_distances[:, 0], method="asymp").statistic)


@dataclass(frozen=True)
class ExternalEstimate:
    """A measure on external patients."""

    value: float
    # The patients needed for a 95% interval 0.1 wide (AUROC), 0.2 wide (net benefit) or 0.05 wide (Brier score).
    needed: int


def external_estimates(died: Mask, risk: Floats, threshold: float) -> dict[str, ExternalEstimate]:
    """Return the AUROC, the standardised net benefit at a threshold, and the Brier score, by their titles."""
    low, high = auroc_interval(died, risk)
    auroc_variance = len(died) * ((high - low) / 3.92) ** 2
    benefit = float(net_benefit(died, risk, np.array([threshold]))[0]) / float(died.mean())
    benefit_variance = _variance_of_net_benefit(died, risk, threshold)
    squared_errors = (risk - died) ** 2
    brier_variance = float(squared_errors.var())
    return {
        "AUROC": ExternalEstimate(auroc(died, risk), _patients_needed(auroc_variance, width=0.1)),
        "Standardised net benefit": ExternalEstimate(benefit, _patients_needed(benefit_variance, width=0.2)),
        "Brier score": ExternalEstimate(float(squared_errors.mean()), _patients_needed(brier_variance, width=0.05)),
    }


def _patients_needed(variance_per_patient: float, width: float) -> int:
    return ceil(variance_per_patient * (2 * 1.96 / width) ** 2)


def _variance_of_net_benefit(died: Mask, risk: Floats, threshold: float) -> float:
    """Return the variance per patient of the standardised net benefit, from Riley et al., Stat Med 2021."""
    prevalence = float(died.mean())
    confusion = at_threshold(died, risk, threshold)
    sensitivity = confusion.sensitivity
    specificity = confusion.specificity
    weight = (1 - prevalence) / prevalence * threshold / (1 - threshold)
    return (
        sensitivity * (1 - sensitivity) / prevalence
        + weight**2 * specificity * (1 - specificity) / (1 - prevalence)
        + weight**2 * (1 - specificity) ** 2 / (prevalence * (1 - prevalence))
    )
