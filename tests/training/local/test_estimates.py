"""Against other people's implementations, on the same predictions."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from dcurves import dca
from sklearn import metrics

from support import skip_or_fail
from wardwatch.engine import load
from wardwatch.training.data.history import load_history
from wardwatch.training.evaluation import estimates
from wardwatch.training.local.scores import score_cohort
from wardwatch.training.local.validation import validate

R = """
suppressMessages(library(rms)); d <- read.csv(file("stdin"))
v <- val.prob(d$risk, d$died, pl = FALSE); line <- glm(died ~ qlogis(risk), binomial, d)
large <- glm(died ~ offset(qlogis(risk)), binomial, d)
cat(v[c("C (ROC)", "Brier", "Intercept", "Slope")], confint.default(line)[2, ], coef(large), confint.default(large))
"""


@pytest.fixture(
    scope="module", params=[("divine-wave1", "covid-pooled"), ("tongji", "lnlca"), ("montefiore", "cart")], ids=str
)
def case(request, data):
    cohort, model = request.param[0], load(request.param[1])
    (scores,) = score_cohort(load_history(cohort, data), [model])
    rows = scores.first_scored(scores.at(None))
    return validate(scores, None), pd.DataFrame(
        {"died": scores.died(rows).astype(int), "risk": scores.probability[rows]}
    )


def test_against_rms(case):
    found, table = case
    program = shutil.which("Rscript", path="/usr/bin") or skip_or_fail("install Debian's r-cran-rms")
    theirs = subprocess.run([program, "-e", R], input=table.to_csv(), capture_output=True, text=True, check=True).stdout
    line = found.calibration
    ours = [
        found.overall.auroc.value,
        found.overall.brier.value,
        line["intercept"].value,
        *line["slope"],
        *line["in_the_large"],
    ]
    assert ours == pytest.approx(list(map(float, theirs.split())), abs=2e-4)


def test_against_scikit_learn_and_dcurves(case):
    found, table = case
    measures = metrics.roc_auc_score, metrics.average_precision_score, metrics.brier_score_loss
    ours = [found.overall.auroc.value, found.auprc.value, found.overall.brier.value]
    assert ours == pytest.approx([measure(table.died, table.risk) for measure in measures], abs=1e-9)
    curves = dca(table, "died", ["risk"], thresholds=list(map(float, found.net_benefit)))
    for strategy, theirs in (("model", "risk"), ("all", "all")):
        ours = [each[strategy].value for each in found.net_benefit.values()]
        assert ours == pytest.approx(curves[curves.model == theirs].net_benefit.tolist(), abs=1e-9)


def test_intervals_hold_the_truth_about_19_times_in_20():
    def measured(size, seed):
        random = np.random.default_rng(seed)
        age, other = random.normal(size=(2, size))
        risk = 1 / (1 + np.exp(1.5 - age - other))
        died = random.random(size) < 0.8 * risk
        found = [
            estimates.auprc(died, risk)
            if size < 10**4
            else estimates.Estimate(metrics.average_precision_score(died, risk))
        ]
        found += [estimates.auroc_gain(died, risk, age), estimates.observed_over_expected(died, risk)]
        return [*found, estimates.net_benefit(died, risk, 0.2), estimates.mortality(died)]

    truth = [each.value for each in measured(10**6, 999)]
    held = np.mean(
        [[e.low <= t <= e.high for e, t in zip(measured(800, seed), truth, strict=True)] for seed in range(150)], axis=0
    )
    assert held.min() > 0.89
