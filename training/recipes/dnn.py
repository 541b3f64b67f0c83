"""LASSO and Boruta, six learners, the missing-labs test, and binary and ternary cut-offs."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from wardwatch.training.data.arrays import Floats, Mask
from wardwatch.training.data.dataset import INPUTS
from wardwatch.training.evaluation.metrics import best_threshold
from wardwatch.training.evaluation.missing_labs import hide_labs
from wardwatch.training.evaluation.validation import repeated_splits
from wardwatch.training.learners import LearnerFactory
from wardwatch.training.learners.classical import Neighbours, Svm, forest, gbdt, logistic
from wardwatch.training.learners.dnn import Dnn, DnnSettings
from wardwatch.training.pipeline.fitting import Method, Selector
from wardwatch.training.pipeline.preparation import Missing
from wardwatch.training.pipeline.selection import Boruta, Lasso
from wardwatch.training.pipeline.study import Recipe, Trained
from wardwatch.training.report import tables
from wardwatch.training.report.blocks import Picture, Section
from wardwatch.training.report.model_pictures import importance_picture
from wardwatch.training.report.performance_pictures import confusion_picture, risk_histogram, roc_picture

_LABELS = {"dnn": "DNN", "logistic": "Logistic", "forest": "Random forest", "gbdt": "GBDT", "svm": "SVM", "knn": "KNN"}
_WITH_FEWER_LABS = "AUROC, a fifth of labs hidden"


class DnnRecipe(Recipe):
    """The method of the Tehran paper."""

    name = "dnn"
    title = "Deep neural network"
    citation = (
        "a study of on-admission mortality prediction by a deep neural network, at three general hospitals in Tehran"
    )
    paper_figure = "AUC 0.834 internally and 0.828 externally, on 5,320 patients in Tehran"
    paper_inputs = (
        *("age", "spo2", "respiratory_rate"),
        *("ph_venous", "bicarbonate_venous", "calcium_total", "hemoglobin", "wbc"),
        *("neutrophils_pct", "inr", "potassium", "creatinine", "magnesium"),
        *(
            "opium_use",
            "alcohol_use",
            "diabetes",
            "ischemic_heart_disease",
            "cancer",
            "heart_failure",
            "copd",
            "stroke",
        ),
        *(
            "gastrointestinal_disease",
            "hepatitis_c",
            "dementia",
            "psychiatric_disorder",
            "parkinsons",
            "rheumatoid_arthritis",
        ),
        *("fever", "sore_throat", "headache", "vomiting", "myalgia", "cough", "arthralgia", "insomnia"),
        *("loss_of_consciousness", "rhinorrhea"),
        # The broad groups that feeds and the public cohorts have in place of three of those above.
        *("heart_disease", "lung_disease"),
    )
    candidates = INPUTS
    paper_input_coverage = 0.05
    fewest_events = 50
    missing = ("iterative", "mean", "constant", "complete")
    bands_rule = (
        "High starts at the best point of the cross-validated ROC curve (Youden's). Very high takes the "
        "upper third of the "
        "patients from there on. Both were chosen on the patients in this table's cross-validated column."
    )
    departures = (
        "Of the paper's 37 inputs it takes those that at least 5% of the patients have. Heart and lung "
        "disease stand in for "
        "ischemic heart disease, heart failure and COPD.",
        "A condition or symptom that is not recorded is estimated, not taken as absent, and some are "
        "hidden in training.",
        "Patients with gaps are kept. Inputs are bounded at their 0.5th and 99.5th percentiles, and skewed "
        "ones are logged.",
        "The paper gives no L2 strength, batch size or length of training. These are 0.001, 64, and 100 "
        "epochs or at most "
        "6,000 steps. The output's bias is then set so that expected deaths equal those seen.",
        "Its cut-offs were set by clinicians. These follow a rule.",
    )

    def learners(self, final: bool) -> Mapping[str, LearnerFactory]:
        network = partial(Dnn, settings=DnnSettings(most_steps=self.study.effort(6000, 500)))
        return {"dnn": network, "logistic": logistic, "forest": forest, "gbdt": gbdt}

    def template(self, learner: LearnerFactory, missing: Missing) -> Method:
        return Method("", learner, Lasso(self.offered, missing), missing=missing, masking=True)

    def bands(self, died: Mask, risk: Floats) -> list[dict[str, Any]]:
        high = float(np.clip(round(best_threshold(died, risk), 3), 0.001, 0.99))
        very_high = round(float(np.quantile([high, *risk[risk >= high]], 2 / 3)), 3)
        upper = {"name": "very_high", "at_least": float(np.clip(very_high, high + 0.001, 0.999))}
        return [{"name": "low"}, {"name": "high", "at_least": high}, upper]

    def sections(self, trained: Trained) -> list[Section]:
        study = self.study
        selectors: dict[str, Selector] = {
            "LASSO": Lasso(self.offered, "iterative"),
            "Boruta": Boruta(self.offered, "iterative", rounds=study.effort(40, 10)),
        }
        selections = {title: selector(study.data, study.seed) for title, selector in selectors.items()}
        importance = importance_picture(selections, "Size of coefficient, or importance", study.data.analytes)
        return [
            self._cut_offs_section(trained),
            Section("Selection", [Picture(importance, "On all patients. Those kept are dark.")]),
            self._comparison_section(selectors, trained.method),
        ]

    def _cut_offs_section(self, trained: Trained) -> Section:
        manifest = trained.model.manifest
        is_scored = ~np.isnan(trained.cross_validated)
        died = self.study.data.died[is_scored]
        risk = trained.cross_validated[is_scored]
        histogram = risk_histogram(died, risk, cut_offs=[band.lowest for band in manifest.bands[1:]])
        band = tables.band_of(manifest, risk)
        groupings = {"Binary": (("Low", "High"), band.clip(0, 1)), "Ternary": (("Low", "High", "Very high"), band)}
        pictures = [
            Picture(histogram, "Held-out patients, with the two cut-offs."),
            Picture(confusion_picture(died, groupings), "Held-out patients. Shares are of each row."),
        ]
        return Section("Cut-offs", pictures)

    def _comparison_section(self, selectors: Mapping[str, Selector], chosen: Method) -> Section:
        study = self.study
        data = study.data
        learners = {**self.learners(final=False), "svm": Svm, "knn": Neighbours}
        methods = [
            Method(f"{title}, {_LABELS[name]}", learner, selector, missing="iterative", imbalance=chosen.imbalance)
            for title, selector in selectors.items()
            for name, learner in learners.items()
        ]
        splits = repeated_splits(data, study.effort(5, 1), study.seed)
        labs = data.labs_among(self.offered)
        thinned = hide_labs(data, labs, study.seed, drop=max(1, round(len(labs) / 5)))
        results = study.compare(methods, splits, "Six learners, two selections", altered={_WITH_FEWER_LABS: thinned})
        curves = tables.pooled_curves(data, results)
        panels = {title: {label: curves[f"{title}, {label}"] for label in _LABELS.values()} for title in selectors}
        return Section(
            "Six learners, two selections",
            [
                f"Means over {len(splits)} splits of 70% to 30%. The paper hid two labs of ten.",
                *tables.comparison(data, results, ("Sensitivity", "Specificity", "PPV", "NPV", "F1", _WITH_FEWER_LABS)),
                Picture(roc_picture(panels), "Test patients of all splits together."),
            ],
        )
