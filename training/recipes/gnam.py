"""Four treatments of missing values, six learners, and the shapes of a neural additive model."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from wardwatch.training.data.arrays import Floats, Mask
from wardwatch.training.data.dataset import TrainingError
from wardwatch.training.evaluation.validation import repeated_splits
from wardwatch.training.learners import LearnerFactory
from wardwatch.training.learners.classical import SplineGam, forest, gbdt, logistic
from wardwatch.training.learners.dnn import Dnn, DnnSettings
from wardwatch.training.learners.gnam import Gnam, GnamSettings
from wardwatch.training.pipeline.fitting import Method
from wardwatch.training.pipeline.preparation import Missing
from wardwatch.training.pipeline.selection import ForestImportance
from wardwatch.training.pipeline.study import Recipe, Trained
from wardwatch.training.report import tables
from wardwatch.training.report.blocks import Picture, Section
from wardwatch.training.report.model_pictures import importance_picture, shapes_picture
from wardwatch.training.report.performance_pictures import roc_picture

_TREATMENTS: dict[str, Missing] = {"Complete cases": "complete", "Mean": "mean", "KNN": "knn", "MICE": "iterative"}
_LABELS = {
    "gnam": "GNAM",
    "logistic": "Logistic",
    "forest": "Random forest",
    "gbdt": "GBDT",
    "gam": "Spline GAM",
    "dnn": "DNN",
}
# The comparison ends within a few minutes if its splits times its patients are at most this many.
_MOST_WORK = 63_000


class GnamRecipe(Recipe):
    """The method of the Hamadan paper on neural additive models."""

    name = "gnam"
    title = "Neural additive model"
    citation = (
        '"Interpretable generalized neural additive models for mortality prediction of COVID-19 hospitalized patients '
        'in Hamadan, Iran"'
    )
    paper_figure = "test AUC 0.774, on 2,181 patients in Hamadan"
    paper_inputs = (
        *("urea_nitrogen", "lymphocytes_pct", "age", "glucose", "ast"),
        *("monocytes_pct", "creatinine", "neutrophils_pct", "alp", "hematocrit"),
    )
    candidates = (
        *paper_inputs,
        *("sex", "smoking", "immunocompromised", "kidney_disease", "diabetes", "hypertension"),
        *("esr", "pt", "alt", "aptt", "platelets", "hemoglobin"),
    )
    fewest_events = 50
    missing = ("mean", "iterative", "constant", "complete")
    bands_rule = "The paper has none. These are fixed at 10% and 40%."
    departures = (
        "SMOTE is off unless asked for, and then runs inside folds. The paper applied it before "
        "splitting, which leaks.",
        "Selection is repeated inside each split, and the settings are the paper's for complete cases throughout.",
        "Inputs are bounded at their 0.5th and 99.5th percentiles, skewed ones are logged, and some are "
        "hidden in training.",
        "The ExU ramps start spread over each input's range. A network trains for 200 epochs, or at most 1,000 steps.",
        "Dropout flattens the curves, so they are stretched afterwards by one factor, fitted on the training patients.",
        "The model is an ensemble of 50, folded into one curve per input. Cross-validation uses 5, and "
        "the comparison 1.",
        "The comparison has fewer than 50 splits for over 1,260 patients. Its spline GAM has 8 basis "
        "functions an input.",
    )

    def learners(self, final: bool) -> Mapping[str, LearnerFactory]:
        members = self.study.effort(50, 2) if final else self.study.effort(5, 1)
        return self._learners(members)

    def _learners(self, members: int) -> dict[str, LearnerFactory]:
        steps = self.study.effort(1000, 150)
        dense = DnnSettings(
            hidden=(86, 64, 16), dropout=0.3, rate=0.005, adam=True, batch=150, epochs=200, most_steps=steps
        )
        return {
            "gnam": partial(Gnam, members=members, settings=GnamSettings(most_steps=steps)),
            "logistic": logistic,
            "forest": partial(forest, trees=self.study.effort(300, 30), depth=10),
            "gbdt": partial(gbdt, trees=self.study.effort(200, 50), rate=0.05),
            "gam": SplineGam,
            "dnn": partial(Dnn, settings=dense),
        }

    def _importance(self, missing: Missing) -> ForestImportance:
        return ForestImportance(self.offered, missing, trees=self.study.effort(600, 40), above=0.04)

    def template(self, learner: LearnerFactory, missing: Missing) -> Method:
        return Method("", learner, self._importance(missing), missing=missing, masking=True)

    def bands(self, died: Mask, risk: Floats) -> list[dict[str, Any]]:
        return [{"name": "low"}, {"name": "moderate", "at_least": 0.1}, {"name": "high", "at_least": 0.4}]

    def sections(self, trained: Trained) -> list[Section]:
        sections = []
        fitted = trained.fitted
        if isinstance(fitted.learner, Gnam):
            figure = shapes_picture(fitted, fitted.learner, self.study.data)
            caption = (
                "Each input's effect: thin lines are members of the ensemble, and darker ground means more patients."
            )
            sections.append(Section("Shapes", [Picture(figure, caption)]))
        return [*sections, self._selection_section(), self._comparison_section(trained.method)]

    def _selection_section(self) -> Section:
        study = self.study
        rankings = {}
        for title, missing in _TREATMENTS.items():
            study.progress(f"Importance: {title}")
            # There may be too few complete cases, which the comparison's table says.
            with suppress(TrainingError):
                rankings[title] = self._importance(missing)(study.data, study.seed)
        figure = importance_picture(rankings, "Gini importance", study.data.analytes)
        return Section("Selection", [Picture(figure, "On all patients. Those above 4% are dark.")])

    def _comparison_section(self, chosen: Method) -> Section:
        study = self.study
        methods = [
            Method(
                label=f"{title}, {_LABELS[name]}",
                learner=learner,
                features=self.features(self._importance(missing)),
                missing=missing,
                imbalance=chosen.imbalance,
            )
            for title, missing in _TREATMENTS.items()
            for name, learner in self._learners(members=1).items()
        ]
        affordable = min(50, max(2, _MOST_WORK // len(study.data)))
        splits = repeated_splits(study.data, study.effort(affordable, 2), study.seed)
        results = study.compare(methods, splits, "Six learners, four treatments of gaps")
        curves = tables.pooled_curves(study.data, results)
        panels = {title: {label: curves[f"{title}, {label}"] for label in _LABELS.values()} for title in _TREATMENTS}
        return Section(
            "Six learners, four treatments of missing values",
            [
                f"Means over {len(splits)} splits of 70% to 30%. Complete cases are other patients, so compare only "
                "within a treatment.",
                *tables.comparison(study.data, results, ("Accuracy", "F1", "Brier")),
                Picture(roc_picture(panels), "Test patients of all splits together."),
            ],
        )
