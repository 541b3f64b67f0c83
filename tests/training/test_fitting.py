from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from support import ABOUT, simulated
from wardwatch.engine.models.conformance import check_model
from wardwatch.training.data.arrays import logit
from wardwatch.training.data.dataset import Dataset, TrainingError
from wardwatch.training.evaluation.metrics import auroc, performance
from wardwatch.training.evaluation.missing_labs import fewer_labs, fewest_labs
from wardwatch.training.evaluation.validation import compare, folds, held_out_risk, leave_one_site_out
from wardwatch.training.export.artifact import check_export, export
from wardwatch.training.learners import classical
from wardwatch.training.learners.boosting import LightGbm
from wardwatch.training.learners.cart import Cart
from wardwatch.training.learners.dnn import Dnn, DnnSettings
from wardwatch.training.learners.lmt import LogisticModelTree
from wardwatch.training.learners.quinlan import C45, C50
from wardwatch.training.pipeline import selection
from wardwatch.training.pipeline.checks import check_events, check_leaks
from wardwatch.training.pipeline.fitting import Fitter, Method
from wardwatch.training.pipeline.pooling import masked, site_offsets, with_drawn_ages

TRUE = ("age", "ldh", "crp")
ALL = (*TRUE, "sodium", "ast", "platelets", "sex")
TRAIN, TEST = (
    masked(simulated(size, seed), ("crp", "sodium"), np.random.default_rng(0)) for seed, size in enumerate((1500, 3000))
)
SMALL_DNN = partial(Dnn, settings=DnnSettings(most_steps=500))
LOGISTIC = Method("", classical.logistic, ALL)


def fit(method, data=TRAIN):
    return Fitter(data, 0).fit(method)


@pytest.mark.parametrize(
    "learner",
    [
        *(
            classical.logistic,
            classical.forest,
            classical.gbdt,
            classical.SplineGam,
            classical.Svm,
            classical.Neighbours,
        ),
        *(LightGbm, partial(LightGbm, tune_for=2), Cart, C45, C50, LogisticModelTree, SMALL_DNN),
    ],
)
def test_every_learner_learns_and_repeats_itself(learner):
    risk, again = (fit(replace(LOGISTIC, learner=learner)).predict(TEST) for _ in range(2))
    assert auroc(TEST.died, risk) > 0.65
    assert list(risk) == list(again)


@pytest.mark.parametrize("missing", ["complete", "mean", "constant", "knn", "iterative"])
def test_a_patients_risk_never_depends_on_who_else_is_tested(missing):
    fitted = fit(replace(LOGISTIC, scale="linear", missing=missing))
    risk = fitted.predict(TEST)
    assert np.isnan(risk).any() == (missing == "complete")
    extremes = [int(np.nanargmax(TEST.column(name))) for name in ALL]
    np.testing.assert_allclose([fitted.predict(TEST.take([row]))[0] for row in extremes], risk[extremes])


@pytest.mark.parametrize("imbalance", ["weights", "smote"])
@pytest.mark.parametrize("method", [LOGISTIC, Method("", LightGbm, ALL, scale="raw", missing="native")])
def test_a_treatment_of_imbalance_inflates_risk_and_calibration_undoes_it(method, imbalance):
    fitted = fit(replace(method, imbalance=imbalance))
    assert fitted.learner.predict(fitted.prepared(TEST)).mean() > 1.25 * TEST.died.mean()
    assert fitted.predict(TEST).mean() == pytest.approx(TEST.died.mean(), rel=0.1)


@pytest.mark.parametrize(
    "selector",
    [
        selection.ForestImportance(ALL, trees=100, above=0.15),
        selection.BoostedRanking(ALL, repeats=5),
        selection.Lasso(ALL),
        selection.Boruta(ALL, rounds=15),
        selection.SubsetSearch(ALL, trials=25, largest=5),
    ],
    ids=lambda selector: type(selector).__name__,
)
def test_every_selector_finds_the_inputs_that_matter(selector):
    assert set(selector(simulated(), 0).features[:3]) == set(TRUE)


def test_nothing_is_fitted_on_the_patients_that_test_it():
    """With many useless inputs and few patients, selection or SMOTE before splitting would look skilful."""
    random = np.random.default_rng(0)
    noise = ("ldh", "crp", "ast", "alt", "alp", "ck", "esr", "mcv", "inr", "pt", "aptt", "wbc", "sodium", "glucose")
    data = Dataset.of({name: random.normal(50, 5, 300) for name in noise}, random.random(300) < 0.25)
    method = Method("m", classical.forest, selection.BoostedRanking(noise, repeats=3), top=5, imbalance="smote")
    trials = compare([method], data, folds(data, 0), 0)["m"]
    assert sorted(np.concatenate([trial.rows for trial in trials])) == list(range(300))
    assert auroc(data.died, held_out_risk(trials, 300)) == pytest.approx(0.5, abs=0.1)


class TestPooling:
    LARGE, DEADLY = simulated(4000, 0, "large"), simulated(1500, 1, "deadly", shift=1.5)
    # Only the deadly hospital measures MCV, which means nothing.
    BOTH = Dataset.pooled([LARGE, DEADLY.with_columns(["mcv"], np.random.default_rng(0).normal(90, 5, (1500, 1)))])

    def test_each_site_gets_its_own_intercept(self):
        assert np.unique(site_offsets(self.BOTH, TRUE)) == pytest.approx([0, 1.5], abs=0.2)
        assert [set(self.BOTH.site[outside]) for _, outside in leave_one_site_out(self.BOTH)] == [{"large"}, {"deadly"}]

    def test_a_test_is_no_sign_of_the_hospital_that_orders_it(self):
        method = Method("", LightGbm, (*TRUE, "mcv"), scale="raw", missing="native")

        def effect(data):
            fitted = fit(method, data)
            return np.mean(logit(fitted.predict(TEST.with_columns(["mcv"], 90))) - logit(fitted.predict(TEST)))

        assert effect(replace(self.BOTH, site=np.full(5500, "one"))) > 0.7
        assert abs(effect(self.BOTH)) < 0.1
        assert performance(
            TEST.died, fit(method, self.BOTH).predict(TEST), TEST.column("age")
        ).observed_over_expected == pytest.approx(1, abs=0.1)

    def test_an_export_merges_a_lone_sites_normal_values_as_its_learner_does(self):
        fitted = fit(Method("", LightGbm, (*TRUE, "mcv"), scale="raw", missing="native", masking=True), self.BOTH)
        assert list(fitted.predict(TEST.with_columns(["mcv"], 81))) == list(
            fitted.predict(TEST.with_columns(["mcv"], 99))
        )
        assert list(fitted.predict(TEST.with_columns(["mcv"], 81))) == list(fitted.predict(TEST))
        assert check_export(export(fitted, self.BOTH, 1, ABOUT).model, fitted, self.BOTH, 0) < 0.001

    def test_a_band_of_age_becomes_ages_within_it(self):
        banded = replace(self.DEADLY.with_columns(["age"], 67), age_range=np.tile([60.0, 74.0], (1500, 1)))
        ages = with_drawn_ages(Dataset.pooled([self.LARGE, banded]), np.random.default_rng(0)).column("age")
        assert list(ages[:4000]) == list(self.LARGE.column("age"))
        assert set(ages[4000:]) == set(range(60, 75))


def test_a_model_may_do_without_only_the_labs_that_cost_little():
    data = simulated(3000)

    def needed(labs):
        trials = compare([Method("m", classical.logistic, ("age", *labs))], data, folds(data, 0), 0, keep=True)["m"]
        return fewest_labs(fewer_labs(data, labs, trials, 0), len(labs))

    assert (needed(("ldh", "crp")), needed(("sodium", "ast", "platelets"))) == (2, 1)


CUTS = Method("", Cart, ("age", "ldh", "sodium", "sex"), scale="cuts", missing="draw")
RAW = Method("", LightGbm, (*TRUE, "PLR"), scale="raw", missing="native", imbalance="weights")


@pytest.mark.parametrize(
    ("scorer", "method"),
    [
        ("nomogram", replace(LOGISTIC, scale="linear", missing="iterative", imbalance="smote")),
        *(("rules", replace(CUTS, learner=learner)) for learner in (Cart, C45, C50)),
        ("rules", replace(CUTS, missing="complete", imbalance="weights")),
        *(("onnx", replace(LOGISTIC, missing=missing)) for missing in ("complete", "mean", "constant", "iterative")),
        *(
            ("onnx", replace(LOGISTIC, learner=each))
            for each in (classical.forest, classical.gbdt, classical.SplineGam)
        ),
        ("onnx", replace(LOGISTIC, learner=classical.SplineGam, missing="constant", imbalance="weights")),
        ("onnx", replace(LOGISTIC, learner=SMALL_DNN, missing="iterative", masking=True)),
        *(("onnx", replace(RAW, missing=missing)) for missing in ("native", "mean", "iterative")),
    ],
)
def test_an_export_scores_held_out_patients_as_its_learner_does(scorer, method):
    fitted = fit(method)
    model = export(fitted, TRAIN, 1, ABOUT).model
    assert model.manifest.scorer == scorer
    assert check_export(model, fitted, TEST, 0) < 0.001
    assert (model.score_many(TEST.named_columns(model.inputs)).status == "scored").mean() > 0.5
    check_model(model)


def test_an_export_that_differs_from_its_learner_is_caught():
    fitted = fit(LOGISTIC)
    with pytest.raises(TrainingError, match="differs from its learner"):
        check_export(export(replace(fitted, intercept=0.02), TRAIN, 1, ABOUT).model, fitted, TEST, 0)


@pytest.mark.parametrize("method", [replace(LOGISTIC, missing="knn"), replace(LOGISTIC, learner=classical.Svm)])
def test_what_holds_patients_rows_is_not_exported(method):
    with pytest.raises(TrainingError, match="cannot be exported"):
        export(fit(method), TRAIN, 1, ABOUT)


def test_hopeless_cohorts_get_a_reason():
    with pytest.raises(TrainingError, match="only one class: all 3 patients survived"):
        check_events(np.zeros(3, dtype=bool), 1, "gnam")
    with pytest.raises(TrainingError, match="gnam needs at least 50 deaths and 50 survivors, and there are 7 and 93"):
        check_events(np.arange(100) < 7, 50, "gnam")
    check_leaks(TRAIN, ALL)
    with pytest.raises(TrainingError, match=r"gcs alone tells who died .*--exclude gcs"):
        check_leaks(TRAIN.with_columns(["gcs"], np.where(TRAIN.died, 3, 15)[:, None]), ["gcs"])
    with pytest.raises(TrainingError, match="whether lactate was recorded"):
        check_leaks(TRAIN.with_columns(["lactate"], np.where(TRAIN.died, 2, np.nan)[:, None]), ["lactate"])
