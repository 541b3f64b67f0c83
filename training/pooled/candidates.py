"""The other kinds of model that `covid-pooled` was chosen from, each tried on a site that it has not seen."""

from functools import partial

import numpy as np
from scipy.optimize import minimize

from wardwatch.training.data.arrays import Floats, expit, logit
from wardwatch.training.data.dataset import Dataset
from wardwatch.training.evaluation.validation import held_out_risk, leave_one_site_out
from wardwatch.training.learners.boosting import LightGbm
from wardwatch.training.learners.classical import logistic
from wardwatch.training.learners.dnn import Dnn, DnnSettings
from wardwatch.training.learners.gnam import Gnam, GnamSettings
from wardwatch.training.pipeline.fitting import Method
from wardwatch.training.pipeline.study import Study
from wardwatch.training.pooled.curves import FLAT_RANGES

CHOSEN = "Additive, constrained"


def candidates(study: Study, additive: Floats) -> dict[str, Floats]:
    """Return each candidate's risk for each patient, from the fit that left their site out."""
    data = study.data
    names = data.measured(list(FLAT_RANGES))
    # A quick run takes a tenth of the trees and steps.
    divisor = study.effort(1, 10)
    methods = [
        Method("Logistic", partial(logistic, c=0.02), names, missing="iterative", masking=True),
        Method("Boosted", partial(LightGbm, trees=400 // divisor), names, scale="raw", missing="native", masking=True),
        Method(
            "Neural",
            partial(Dnn, settings=DnnSettings(most_steps=6000 // divisor)),
            names,
            missing="iterative",
            masking=True,
        ),
        Method(
            "Neural additive",
            partial(Gnam, members=2, settings=GnamSettings(most_steps=1000 // divisor)),
            names,
            masking=True,
        ),
    ]
    results = study.compare(methods, leave_one_site_out(data), "Candidates")
    risks = {CHOSEN: additive} | {label: held_out_risk(trials, len(data)) for label, trials in results.items()}
    return risks | {"Stacked": _stacked(data, np.column_stack([logit(risk) for risk in risks.values()]))}


def _stacked(data: Dataset, log_odds: Floats) -> Floats:
    """Return, for each site, a blend with weights of at least 0, learnt from the predictions for the other sites."""
    risk = np.full(len(data), np.nan)
    width = log_odds.shape[1]
    for site in data.sites:
        others = (data.site != site) & ~np.isnan(log_odds).any(axis=1)
        design = np.column_stack([log_odds[others], data.site[others, None] == np.array(data.sites)])

        def loss(weights: Floats, design: Floats = design, died: np.ndarray = data.died[others]) -> float:
            return float(np.mean(np.logaddexp(0, design @ weights) - died * (design @ weights)))

        bounds = [(0, None)] * width + [(None, None)] * len(data.sites)
        blend = minimize(loss, np.full(design.shape[1], 1 / width), bounds=bounds).x[:width]
        risk[data.site == site] = expit(log_odds[data.site == site] @ blend)
    return risk
