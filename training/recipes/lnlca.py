"""XGBoost ranking, logistic models on the top few inputs, and a nomogram."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from wardwatch.engine.models.nomogram import FormulaScorer
from wardwatch.training.data.arrays import Floats, Mask
from wardwatch.training.data.dataset import LABS
from wardwatch.training.evaluation.validation import folds
from wardwatch.training.export.to_json import in_canonical_units
from wardwatch.training.learners import LearnerFactory
from wardwatch.training.learners.classical import Estimator, bootstrap_coefficients, logistic
from wardwatch.training.pipeline.features import label_with_unit
from wardwatch.training.pipeline.fitting import Fitted, Method
from wardwatch.training.pipeline.pooling import site_weights
from wardwatch.training.pipeline.preparation import Missing
from wardwatch.training.pipeline.selection import BoostedRanking
from wardwatch.training.pipeline.study import Recipe, Trained
from wardwatch.training.report import tables
from wardwatch.training.report.blocks import Block, Picture, Section, Table
from wardwatch.training.report.model_pictures import importance_picture
from wardwatch.training.report.nomogram_picture import nomogram_picture
from wardwatch.training.report.performance_pictures import roc_picture

_TREATMENTS: dict[str, Missing] = {"MICE": "iterative", "Filled with −1": "constant"}
_MOST_INPUTS = 10


class Lnlca(Recipe):
    """The method behind the score of LDH, neutrophils, lymphocytes, CRP and age."""

    name = "lnlca"
    title = "Five-input nomogram"
    citation = '"An Early Warning Tool for Predicting Mortality Risk of COVID-19 Patients Using Machine Learning"'
    paper_figure = "AUROC 0.97 in five-fold cross-validation, on 375 patients of Tongji Hospital"
    paper_inputs = ("ldh", "neutrophils_pct", "lymphocytes_pct", "crp", "age")
    candidates = ("age", "sex", *LABS)
    missing = ("iterative", "mean", "constant", "complete")
    bands_rule = "The paper's: below 5%, 5% to 50%, and above 50%."
    departures = (
        "Ranking and imputation are repeated inside each fold. The paper did both once, on all patients.",
        "It ranks only tests that wardwatch knows and half of the patients have. The paper ranked 76.",
        "MICE here is one chain of ridge regressions, without predictive mean matching.",
        "Patients without any lab are left out, and first values must be from the first 72 hours and before discharge.",
        "The nomogram is fitted on all patients, not on 70%. It needs all its inputs, though its fit used imputed "
        "ones.",
    )

    def learners(self, final: bool) -> Mapping[str, LearnerFactory]:
        return {"logistic": partial(logistic, c=1000)}

    def template(self, learner: LearnerFactory, missing: Missing) -> Method:
        return Method("", learner, self._ranking(missing), top=5, scale="linear", missing=missing)

    def bands(self, died: Mask, risk: Floats) -> list[dict[str, Any]]:
        return [{"name": "low"}, {"name": "moderate", "at_least": 0.05}, {"name": "high", "above": 0.5}]

    def sections(self, trained: Trained) -> list[Section]:
        return [self._nomogram_section(trained), self._ranking_section(), self._sizes_section()]

    def _ranking(self, missing: Missing) -> BoostedRanking:
        return BoostedRanking(self.offered, missing, scale="linear", repeats=self.study.effort(100, 8))

    def _nomogram_section(self, trained: Trained) -> Section:
        scorer = trained.model.scorer
        assert isinstance(scorer, FormulaScorer)
        caption = "Read each input's points off the top ruler, add them up, and read the risk under the total."
        picture = Picture(nomogram_picture(trained.model.manifest, scorer.formula), caption)
        return Section("The nomogram", [picture, *self._coefficients(trained.fitted)])

    def _ranking_section(self) -> Section:
        data = self.study.data
        rankings = {title: self._ranking(missing)(data, self.study.seed) for title, missing in _TREATMENTS.items()}
        figure = importance_picture(rankings, "Mean XGBoost importance", data.analytes, top=_MOST_INPUTS)
        return Section("Ranking", [Picture(figure, "On all patients. The top ten are dark.")])

    def _sizes_section(self) -> Section:
        data = self.study.data
        sizes = range(1, min(_MOST_INPUTS, len(self.offered)) + 1)
        learner = self.learners(final=False)["logistic"]
        methods = [
            replace(self.template(learner, missing), label=f"{title}, top {size}", top=size)
            for title, missing in _TREATMENTS.items()
            for size in sizes
        ]
        results = self.study.compare(methods, folds(data, self.study.seed), "Top-k models")
        curves = tables.pooled_curves(data, results)
        panels = {title: {f"Top {size}": curves[f"{title}, top {size}"] for size in sizes} for title in _TREATMENTS}
        caption = "Logistic models on each fold's top inputs, with the AUROC of all folds together."
        comparison = tables.comparison(data, results, ("Sensitivity", "Specificity", "LR+", "LR-"))
        return Section("How many inputs", [Picture(roc_picture(panels), caption), *comparison])

    def _coefficients(self, fitted: Fitted) -> list[Block]:
        data = self.study.data
        learner = fitted.learner
        assert isinstance(learner, Estimator)
        repeats = self.study.effort(1000, 100)
        rows = fitted.prepared(data)
        weights = site_weights(data, fitted.features)
        complete = np.flatnonzero(~np.isnan(rows).any(axis=1))
        resampled = bootstrap_coefficients(
            learner, rows[complete], data.died[complete], weights[complete], repeats=repeats, seed=self.study.seed
        )
        resampled = in_canonical_units(fitted, resampled)
        estimates = in_canonical_units(fitted, np.append(learner.estimator.coef_, learner.estimator.intercept_))
        columns = (estimates, resampled.std(axis=0), *np.percentile(resampled, (2.5, 97.5), axis=0))
        names = [*(label_with_unit(feature, data.analytes) for feature in fitted.features), "Intercept"]
        table = [(name, *(f"{value:.4g}" for value in values)) for name, *values in zip(names, *columns, strict=True)]
        return [
            f"Log-odds per unit, with {repeats:,} bootstrap resamples. They take the choice of inputs and the "
            "imputation as given.",
            Table(("Input", "Coefficient", "Standard error", "2.5%", "97.5%"), table),
        ]
