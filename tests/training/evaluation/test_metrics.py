import numpy as np
import pytest
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression

from wardwatch.training.data.arrays import logit
from wardwatch.training.evaluation import metrics
from wardwatch.training.evaluation.similarity import external_estimates, similarity


def predictions(seed, size=400):
    random = np.random.default_rng(seed)
    risk = random.beta(1.2, 3, size).round(2).clip(0.01, 0.99)  # with ties
    return random.random(size) < risk**1.2, risk


@pytest.mark.parametrize("seed", range(5))
def test_measures_agree_with_scikit_learn(seed):
    died, risk = predictions(seed)
    summary, called = metrics.performance(died, risk, risk), risk >= 0.3
    slope = LogisticRegression(C=1e9, tol=1e-10).fit(logit(risk)[:, None], died).coef_[0, 0]
    expected = (
        reference.roc_auc_score(died, risk),
        reference.brier_score_loss(died, risk),
        slope,
        died.sum() / risk.sum(),
    )
    assert (summary.auroc, summary.brier, summary.slope, summary.observed_over_expected) == pytest.approx(
        expected, abs=1e-5
    )
    sensitivity, specificity = reference.recall_score(died, called), reference.recall_score(~died, ~called)
    assert metrics.at_threshold(died, risk, 0.3).measures() == pytest.approx(
        {
            "Sensitivity": sensitivity,
            "Specificity": specificity,
            "PPV": reference.precision_score(died, called),
            "NPV": reference.precision_score(~died, ~called),
            "F1": reference.f1_score(died, called),
            "LR+": reference.class_likelihood_ratios(died, called)[0],
            "LR-": reference.class_likelihood_ratios(died, called)[1],
            "Accuracy": reference.accuracy_score(died, called),
            "Balanced accuracy": reference.balanced_accuracy_score(died, called),
            "Weighted accuracy": (2 * sensitivity + specificity) / 3,
        }
    )
    false, true, thresholds = reference.roc_curve(died, risk)
    assert metrics.best_threshold(died, risk) == thresholds[(true - false).argmax()]


def test_the_aurocs_interval_is_as_wide_as_the_bootstraps():
    (died, risk), random = predictions(0), np.random.default_rng(0)
    areas = [metrics.auroc(died[rows], risk[rows]) for rows in random.integers(400, size=(2000, 400))]
    assert metrics.auroc_interval(died, risk) == pytest.approx(np.percentile(areas, (2.5, 97.5)), abs=0.005)


def test_net_benefit_by_hand():
    died, risk = np.array([True, True, False, False, False]), np.array([0.9, 0.1, 0.5, 0.2, 0.1])
    assert metrics.net_benefit(died, risk, np.array([0.2, 0.5])) == pytest.approx([(1 - 2 * 0.25) / 5, 0])


def test_the_unscored_are_counted_and_one_class_has_no_auroc():
    summary = metrics.performance(np.array([True, False, False]), np.array([np.nan, 0.1, 0.2]), np.ones(3))
    assert (summary.patients, summary.scored, summary.deaths) == (3, 2, 0)
    assert np.isnan([summary.auroc, summary.slope, *summary.interval]).all()


def test_similarity_falls_as_patients_differ():
    training, other = np.random.default_rng(0).normal(size=(2, 600, 4))
    assert (
        similarity(training, other, 0)
        > 0.9
        > similarity(training, other + 1, 0)
        > 0.2
        > similarity(training, other + 3, 0)
    )


def test_the_patients_needed_give_the_interval_that_is_promised():
    needed = external_estimates(*predictions(0, 4000), 0.2)["AUROC"].needed
    assert np.mean([np.ptp(metrics.auroc_interval(*predictions(seed, needed))) for seed in range(20)]) == pytest.approx(
        0.1, abs=0.01
    )
