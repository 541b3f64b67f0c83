"""Fits shape-constrained curves to several hospitals that each measure different things."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from statistics import NormalDist

import numpy as np
from scipy.optimize import minimize

from wardwatch.engine.models.additive import Curve, Curves, attenuation
from wardwatch.training.data.arrays import Floats, Mask, Rows, expit
from wardwatch.training.data.dataset import Dataset
from wardwatch.training.evaluation.metrics import calibration_intercept
from wardwatch.training.pooled.gaussian import conditional, fit_normal

# Each curve is flat between these two values, and can only rise away from them. So a normal result is the best.
FLAT_RANGES: dict[str, tuple[float, float]] = {
    "age": (-inf, -inf),
    "sex": (-inf, -inf),
    "spo2": (97, inf),
    "respiratory_rate": (-inf, 16),
    "heart_rate": (-inf, 90),
    "systolic_bp": (120, inf),
    "temperature": (36.4, 37.5),
    "wbc": (-inf, 8),
    "neutrophils_pct": (-inf, 65),
    "neutrophils_abs": (-inf, 5),
    "lymphocytes_pct": (25, inf),
    "lymphocytes_abs": (1.5, inf),
    "monocytes_pct": (5, inf),
    "platelets": (240, inf),
    "hemoglobin": (13, inf),
    "rdw_cv": (-inf, 13.5),
    "crp": (-inf, 5),
    "ldh": (-inf, 200),
    "procalcitonin": (-inf, 0.05),
    "ferritin": (-inf, 200),
    "urea_nitrogen": (-inf, 15),
    "creatinine": (-inf, 1.0),
    "sodium": (135, 142),
    "potassium": (3.5, 4.8),
    "glucose": (-inf, 100),
    "ast": (-inf, 30),
    "bilirubin_total": (-inf, 0.8),
    "albumin": (4, inf),
    "inr": (-inf, 1.1),
    "lactate": (-inf, 1.3),
    "d_dimer_feu": (-inf, 400),
    "d_dimer_ddu": (-inf, 200),
    "troponin_i": (-inf, 10),
    "troponin_t": (-inf, 10),
    "nt_probnp": (-inf, 100),
}

_QUANTILES = (0.005, 0.03, 0.12, 0.3, 0.5, 0.7, 0.88, 0.97, 0.995)
_ROUNDS = 3
# Penalties on a curve's steepness and on its bends. A threefold change of either moves the mean AUROC by 0.001.
_RIDGE = 80.0
_SMOOTHNESS = 100.0
# The prior that inputs are unrelated weighs as much as this many patients.
_INDEPENDENCE = 100.0


@dataclass(frozen=True)
class _Ramps:
    """A curve is a sum of ramps between its knots, each pointing the way that medicine says, times steepnesses ≥ 0."""

    knots: Floats
    # A row per knot and a column per ramp. Steepness 1 throughout is a straight line in normal scores.
    heights: Floats

    def at(self, values: Floats) -> Floats:
        """Return the height of each ramp at each value."""
        return np.column_stack([np.interp(values, self.knots, ramp) for ramp in self.heights.T])


def _ramps(name: str, values: Floats) -> _Ramps:
    """Return one input's ramps, with knots at its quantiles and at the ends of its flat range."""
    low, high = FLAT_RANGES[name]
    ends = [values.min(), values.max()] if name == "age" else []
    points = np.array([*np.quantile(values, _QUANTILES, method="nearest"), *ends])
    points = np.append(points[(points <= low) | (points >= high)], [end for end in (low, high) if abs(end) < inf])
    knots = np.unique([float(f"{point:.3g}") for point in points])
    ranks = [((values < knot).sum() + (values <= knot).sum() + 1) / (2 * len(values) + 2) for knot in knots]
    rises = np.diff([NormalDist().inv_cdf(rank) for rank in ranks])
    rising = np.tri(len(knots), len(knots) - 1, -1) * rises
    falling = rises - rising
    return _Ramps(knots, np.hstack([falling[:, knots[1:] <= low], rising[:, knots[:-1] >= high]]))


def fit_curves(data: Dataset, typical_sites: Sequence[str], weights: Floats | None = None) -> Curves:
    """Fit a curve for each input. The model gives the mortality of `typical_sites`. `weights` are for resampling."""
    names = data.measured(list(FLAT_RANGES))
    raw = data.matrix(names)
    known = ~np.isnan(raw)
    ramps = [_ramps(name, raw[known[:, j], j]) for j, name in enumerate(names)]
    bases = [each.at(raw[:, j]) for j, each in enumerate(ramps)]
    # All curves' ramps lie in one vector, which these positions split by input.
    edges = np.cumsum([basis.shape[1] for basis in bases])[:-1]
    site = np.array([data.sites.index(each) for each in data.site])
    sizes = np.bincount(site)
    # A site counts as the square root of its size: the next hospital is no likelier to resemble the largest.
    counts = (sizes**-0.5)[site] * (1 if weights is None else weights)
    counts *= sizes.sum() / counts.sum()

    steepness = np.full(sum(basis.shape[1] for basis in bases), 0.1)
    # A patient's log-odds are drawn towards zero by this factor, the more so the more inputs they lack.
    shrinkage = np.ones(len(data))
    for _ in range(_ROUNDS):
        # A little of the straight line stays in, so that an input with no effect of its own can still speak for others.
        shapes = [own + 0.01 for own in np.split(steepness, edges)]
        heights = np.column_stack([basis @ shape for basis, shape in zip(bases, shapes, strict=True)])
        spreads = np.nanstd(heights, axis=0)
        mean, covariance = fit_normal(heights / spreads, _INDEPENDENCE)
        centred = heights / spreads - mean
        # How much each ramp rises with its curve, which is how a missing input's ramps are filled in.
        loadings = [np.polyfit(centred[known[:, j], j], basis[known[:, j]], 1) for j, basis in enumerate(bases)]
        expected, _ = conditional(centred, covariance)
        design = np.hstack(
            [
                np.where(known[:, [j]], basis - loadings[j][1], expected[:, [j]] * loadings[j][0])
                for j, basis in enumerate(bases)
            ]
        )
        steepness = _fit_steepness(
            design, data.died, site=site, counts=counts, shrinkage=shrinkage, edges=edges, start=steepness
        )
        effects = np.array(
            [max(slope @ own, 0) for (slope, _), own in zip(loadings, np.split(steepness, edges), strict=True)]
        )
        shrinkage = attenuation(conditional(centred, covariance, effects)[1].astype(np.float64))

    curves = {
        name: Curve(
            knots=each.knots.tolist(),
            heights=(each.heights @ shape / spread - centre).round(4).tolist(),
            effect=round(effect, 4),
        )
        for name, each, shape, spread, centre, effect in zip(names, ramps, shapes, spreads, mean, effects, strict=True)
    }
    chosen = np.isin(data.site, typical_sites) if set(typical_sites) & set(data.sites) else site == 0
    intercept = calibration_intercept(
        (expected @ effects)[chosen], data.died[chosen], counts[chosen], shrinkage[chosen]
    )
    symmetric = ((covariance + covariance.T) / 2).round(4)
    return Curves(intercept=round(intercept, 4), curves=curves, covariance=symmetric.tolist(), fitting_variance=0)


def _fit_steepness(
    design: Floats, died: Mask, *, site: Rows, counts: Floats, shrinkage: Floats, edges: Rows, start: Floats
) -> Floats:
    """Return the steepness of each ramp, by penalised logistic regression.

    Each site has its own intercept and slope, so that Tongji's extremes and Mangalore's design bend no curve.
    The slopes' weighted geometric mean is 1: the result is for an average site.
    """
    width = design.shape[1]
    sites = int(site.max()) + 1
    share = np.bincount(site, counts) / counts.sum()
    bends = np.delete(np.diff(np.eye(width), axis=0), edges - 1, axis=0)
    # The ridge is on a curve's mean steepness, so that a curve with many knots is not held back more.
    sizes = np.diff([0, *edges, width])
    penalty = _RIDGE * np.diag(np.repeat(1 / sizes, sizes)) + _SMOOTHNESS * bends.T @ bends

    def loss(parameters: Floats) -> tuple[float, Floats]:
        """Return the penalised log loss and its gradient."""
        steepness, intercepts, log_slopes = np.split(parameters, [width, width + sites])
        slopes = np.exp(log_slopes - share @ log_slopes)[site]
        score = design @ steepness
        log_odds = shrinkage * (intercepts[site] + slopes * score)
        residuals = counts * shrinkage * (expit(log_odds) - died)
        by_slope = np.bincount(site, residuals * slopes * score, sites)
        value = (
            counts @ (np.logaddexp(0, log_odds) - died * log_odds)
            + steepness @ penalty @ steepness / 2
            + 2 * log_slopes @ log_slopes
        )
        by_steepness = design.T @ (residuals * slopes) + penalty @ steepness
        by_intercept = np.bincount(site, residuals, sites)
        by_log_slope = by_slope - share * by_slope.sum() + 4 * log_slopes
        return float(value), np.concatenate([by_steepness, by_intercept, by_log_slope])

    bounds = [(0, None)] * width + [(None, None)] * (2 * sites)
    solution = minimize(
        loss, np.concatenate([start, np.zeros(2 * sites)]), jac=True, bounds=bounds, options={"maxiter": 2000}
    )
    return np.asarray(solution.x[:width])
