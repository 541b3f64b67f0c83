"""XGBoost ranking, top-k logistic models, and a nomogram."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from wardwatch.engine.models.nomogram import FormulaScorer
from wardwatch.training.data.arrays import Floats, Mask
from wardwatch.training.data.dataset import INPUTS, labs_among
from wardwatch.training.evaluation.validation import folds
from wardwatch.training.export.to_json import in_canonical_units
from wardwatch.training.learners import Learner
from wardwatch.training.learners.classical import Estimator, bootstrap_coefficients, logistic
from wardwatch.training.pipeline.features import label_with_unit
from wardwatch.training.pipeline.fitting import Method
from wardwatch.training.pipeline.pooling import site_weights
from wardwatch.training.pipeline.preparation import Missing
from wardwatch.training.pipeline.selection import BoostedRanking
from wardwatch.training.pipeline.study import Recipe, Trained
from wardwatch.training.report import tables
from wardwatch.training.report.blocks import Picture, Section, Table
from wardwatch.training.report.model_pictures import importance_picture, nomogram_picture
from wardwatch.training.report.performance_pictures import roc_picture

_TREATMENTS: dict[str, Missing] = {"MICE": "iterative", "Filled with −1": "constant"}


class Lnlca(Recipe):
    name = "lnlca"
    title = "Five-input nomogram"
    citation = '"An Early Warning Tool for Predicting Mortality Risk of COVID-19 Patients Using Machine Learning"'
    paper_figure = "AUROC 0.97 in five-fold cross-validation, on 375 patients of Tongji Hospital"
    paper_inputs = ("ldh", "neutrophils_pct", "lymphocytes_pct", "crp", "age")
    candidates = ("age", "sex", *labs_among(INPUTS))
    missing = ("iterative", "mean", "constant", "complete")
    bands_rule = "The paper's: below 5%, 5% to 50%, and above 50%."
    departures = (
        "Ranking and imputation are repeated inside each fold. The paper did both once, on all patients.",
        "It ranks only tests that wardwatch knows and half of the patients have. The paper ranked 76.",
        "MICE here is one chain of ridge regressions, without predictive mean matching.",
        "Patients without any lab are left out, and first values must be from the first 72 hours and before discharge.",
        "The nomogram is fitted on all patients, not on 70%. It needs all its inputs, though its fit "
        "used imputed ones.",
    )

    def learners(self, final: bool) -> Mapping[str, Callable[[int], Learner]]:
        return {"logistic": partial(logistic, strength=1000)}

    def _ranking(self, missing: Missing) -> BoostedRanking:
        return BoostedRanking(self.offered, missing, "linear", self.study.effort(100, 8))

    def template(self, learner: Callable[[int], Learner], missing: Missing) -> Method:
        return Method("", learner, self._ranking(missing), 5, "linear", missing)

    def bands(self, died: Mask, risk: Floats) -> list[dict[str, Any]]:
        return [{"name": "low"}, {"name": "moderate", "at_least": 0.05}, {"name": "high", "above": 0.5}]

    def sections(self, trained: Trained) -> list[Section]:
        study, data, scorer = self.study, self.study.data, trained.model.scorer
        assert isinstance(scorer, FormulaScorer)
        sizes, learner = range(1, min(10, len(self.offered)) + 1), self.learners(False)["logistic"]
        methods = [
            replace(self.template(learner, missing), label=f"{title}, top {size}", top=size)
            for title, missing in _TREATMENTS.items()
            for size in sizes
        ]
        results = study.compare(methods, folds(data, study.seed), "Top-k models")
        curves = tables.pooled_curves(data, results)
        panels = {title: {f"Top {size}": curves[f"{title}, top {size}"] for size in sizes} for title in _TREATMENTS}
        rankings = {title: self._ranking(missing)(data, study.seed) for title, missing in _TREATMENTS.items()}
        how = "Read each input's points off the top ruler, add them up, and read the risk under the total."
        return [
            Section(
                "The nomogram",
                [Picture(nomogram_picture(trained.model.manifest, scorer.formula), how), *self._coefficients(trained)],
            ),
            Section(
                "Ranking",
                [
                    Picture(
                        importance_picture(rankings, "Mean XGBoost importance", 10),
                        "On all patients. The top ten are dark.",
                    )
                ],
            ),
            Section(
                "How many inputs",
                [
                    Picture(
                        roc_picture(panels),
                        "Logistic models on each fold's top inputs, with the AUROC of all folds together.",
                    ),
                    *tables.comparison(data, results, ("Sensitivity", "Specificity", "LR+", "LR-")),
                ],
            ),
        ]

    def _coefficients(self, trained: Trained) -> tuple[str, Table]:
        data, fitted, repeats = self.study.data, trained.fitted, self.study.effort(1000, 100)
        assert isinstance(fitted.learner, Estimator)
        rows, weights = fitted.prepared(data), site_weights(data, fitted.features)
        whole = np.flatnonzero(~np.isnan(rows).any(axis=1))
        draws = bootstrap_coefficients(
            fitted.learner, rows[whole], data.died[whole], weights[whole], repeats, self.study.seed
        )
        draws, estimator = in_canonical_units(fitted, draws), fitted.learner.estimator
        estimates = in_canonical_units(fitted, np.append(estimator.coef_, estimator.intercept_))
        columns = estimates, draws.std(axis=0), *np.percentile(draws, (2.5, 97.5), axis=0)
        names = (*map(label_with_unit, fitted.features), "Intercept")
        table = [(name, *(f"{value:.4g}" for value in values)) for name, *values in zip(names, *columns, strict=True)]
        how = (
            f"Log-odds per unit, with {repeats:,} bootstrap resamples. They take the choice of inputs and the "
            "imputation as given."
        )
        return how, Table(("Input", "Coefficient", "Standard error", "2.5%", "97.5%"), table)
