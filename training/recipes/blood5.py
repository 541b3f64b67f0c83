"""A random search for a small blood panel, LightGBM, five scenarios over two hospitals, SHAP and t-SNE."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from wardwatch.training.data.arrays import Floats, Mask, Rows, smaller_class
from wardwatch.training.data.dataset import LABS, Dataset
from wardwatch.training.evaluation.metrics import best_threshold
from wardwatch.training.evaluation.similarity import external_estimates, similarity
from wardwatch.training.evaluation.validation import Split, Trial, folds
from wardwatch.training.learners import LearnerFactory
from wardwatch.training.learners.boosting import LEAVES, SMALLEST_LEAF, LightGbm
from wardwatch.training.pipeline.features import RATIOS, feature_matrix, label
from wardwatch.training.pipeline.fitting import Fitted, Method
from wardwatch.training.pipeline.preparation import Missing, Preparation
from wardwatch.training.pipeline.selection import SubsetSearch
from wardwatch.training.pipeline.study import Recipe, Trained
from wardwatch.training.report import tables
from wardwatch.training.report.blocks import Picture, Section, Table
from wardwatch.training.report.model_pictures import importance_picture, shap_picture, tsne_picture
from wardwatch.training.report.performance_pictures import ExternalTest, external_picture, performance_picture

_SENSITIVITY_WEIGHT = 2.0
_MEASURES = ("Threshold", "Sensitivity", "Specificity", "Accuracy", "Balanced accuracy", "Weighted accuracy", "Brier")
_MOST_DOTS = 1200


class Blood5(Recipe):
    """The method of the Brazilian paper on a routine blood panel."""

    name = "blood5"
    title = "Boosted routine blood panel"
    citation = (
        '"Prognosing the risk of COVID-19 death through a machine learning-based routine blood panel: A retrospective '
        'study in Brazil"'
    )
    paper_figure = "AUROC 0.91, on 6,979 patients in São Paulo who were treated or admitted, of whom 4% died"
    paper_inputs = ("crp", "lymphocytes_abs", "mcv", "platelets", "rdw_cv")
    candidates = ("sex", *LABS)
    coverage = 0.8
    missing = ("native", "mean", "iterative", "complete")
    bands_rule = "High starts where the weighted accuracy of the cross-validated risks in this table is best."
    departures = (
        "The formula for weighted accuracy was not available. Here sensitivity counts twice as much as specificity.",
        f"Nor was the search grid. Here it is {LEAVES} leaves by {SMALLEST_LEAF} patients a leaf, for 150 trees.",
        f"Nor were its seven blood-cell ratios. Here they are {', '.join(RATIOS)}.",
        "Class weights inflate probabilities, so these are calibrated afterwards. Some inputs are hidden in training.",
        "The search tries 120 subsets inside each fold. The paper tried thousands, on the splits that "
        "it then reported.",
        "Its patients included outpatients. These are inpatients, who are harder to tell apart.",
    )

    def learners(self, final: bool) -> Mapping[str, LearnerFactory]:
        return {"lightgbm": partial(LightGbm, tune_for=self.study.effort(_SENSITIVITY_WEIGHT, None))}

    def _search(self) -> SubsetSearch:
        ratios = [ratio for ratio, parts in RATIOS.items() if set(parts) <= set(self.offered)]
        return SubsetSearch((*self.offered, *ratios), trials=self.study.effort(120, 6))

    def template(self, learner: LearnerFactory, missing: Missing) -> Method:
        return Method(
            label="",
            learner=learner,
            features=self._search(),
            scale="raw",
            missing=missing,
            imbalance="weights",
            masking=True,
            sensitivity_weight=_SENSITIVITY_WEIGHT,
        )

    def bands(self, died: Mask, risk: Floats) -> list[dict[str, Any]]:
        threshold = round(best_threshold(died, risk, _SENSITIVITY_WEIGHT), 3)
        return [{"name": "low"}, {"name": "high", "at_least": min(max(threshold, 0.001), 0.999)}]

    def sections(self, trained: Trained) -> list[Section]:
        study = self.study
        data = study.data
        scenarios = self._scenarios()
        methods = [replace(trained.method, label="As it is")]
        for ratio in (0.1, 0.5, 1.0):
            methods.append(replace(trained.method, label=f"SMOTE to {ratio}", imbalance="smote", smote_ratio=ratio))
        results = study.compare(methods, list(chain(*scenarios.values())), "Scenarios", keep=True)
        remaining = iter(results["As it is"])
        by_scenario = {title: [next(remaining) for _ in splits] for title, splits in scenarios.items()}
        across = {title: (scenarios[title][0], trials[0]) for title, trials in by_scenario.items() if len(trials) == 1}

        search = self._search()(data, study.seed) if self.fixed else trained.fitted.selection
        gains = importance_picture(
            {"Random search": search}, "Gain in AUROC of the subsets that hold it", data.analytes
        )
        about_smote = (
            "Means over all the scenarios' splits, each calibrated. SMOTE adds nothing where deaths already exceed its "
            "ratio."
        )
        return [
            self._drivers_section(trained.fitted),
            Section("Selection", [Picture(gains, "On all patients. The best subset is dark.")]),
            self._scenarios_section(by_scenario),
            *_external_sections(data, across, study.seed),
            Section("Oversampling", [about_smote, *tables.comparison(data, results, ("Brier", "Weighted accuracy"))]),
        ]

    def _hospitals(self) -> dict[str, Rows]:
        """Return the rows of the two largest sites, if both have enough deaths and survivors."""
        data = self.study.data
        largest = {site: np.flatnonzero(data.site == site) for site in data.sites[:2]}
        have_enough = all(smaller_class(data.died[rows]) >= self.fewest_events for rows in largest.values())
        return largest if len(largest) == 2 and have_enough else {}

    def _scenarios(self) -> dict[str, list[Split]]:
        data = self.study.data
        count = self.study.effort(5, 2)
        hospitals = self._hospitals()
        if not hospitals:
            return {"All patients": folds(data, self.study.seed, count=count)}
        (first, first_rows), (second, second_rows) = hospitals.items()
        within = hospitals | {"Both": np.concatenate([first_rows, second_rows])}
        return {
            **{title: folds(data, self.study.seed, among=rows, count=count) for title, rows in within.items()},
            f"{first} to {second}": [(first_rows, second_rows)],
            f"{second} to {first}": [(second_rows, first_rows)],
        }

    def _scenarios_section(self, by_scenario: Mapping[str, Sequence[Trial]]) -> Section:
        data = self.study.data
        opening = "Cross-validation within each of the two largest sites and in both, then from each to the other."
        if not self._hospitals():
            opening = (
                "The paper's five scenarios need two hospitals: give a 'site' column, or two cohorts. This is one of "
                "them."
            )
        figure = performance_picture(tables.pooled_curves(data, by_scenario), decisions=False)
        picture = Picture(figure, "The test patients of each scenario.")
        return Section("Scenarios", [opening, *tables.comparison(data, by_scenario, _MEASURES), picture])

    def _drivers_section(self, fitted: Fitted) -> Section:
        data = self.study.data
        learner = fitted.learner
        assert isinstance(learner, LightGbm)
        random = np.random.default_rng(self.study.seed)
        groups = self._hospitals() | {"All patients": np.arange(len(data))}
        samples = {title: data.take(random.permutation(rows)[:_MOST_DOTS]) for title, rows in groups.items()}
        panels = {
            title: (feature_matrix(sample, fitted.features), fitted.slope * learner.shap(fitted.prepared(sample)))
            for title, sample in samples.items()
        }
        self.study.progress("t-SNE")
        everyone = samples["All patients"]
        values, effects = panels["All patients"]
        spaces = {"By value": Preparation(everyone, fitted.features).apply(values), "By SHAP value": effects}
        shap = shap_picture([label(feature, data.analytes) for feature in fitted.features], panels)
        dots = f"Up to {_MOST_DOTS:,} of the training patients"
        pictures = [
            Picture(shap, f"{dots} a panel, coloured by their value. Grey is missing."),
            Picture(tsne_picture(everyone.died, spaces, self.study.seed), f"{dots}, laid out by t-SNE."),
        ]
        return Section("What drives it", pictures)


def _external_sections(data: Dataset, across: Mapping[str, tuple[Split, Trial]], seed: int) -> list[Section]:
    """Return a section on the trials that went from one hospital to another, if there are any."""
    tests = {}
    for title, ((training, test), trial) in across.items():
        is_scored = ~np.isnan(trial.risk)
        died = data.died[test][is_scored]
        if smaller_class(died) < 2:
            continue
        preparation = Preparation(data.take(training), trial.features)
        standardised = preparation.apply(feature_matrix(data, trial.features))
        tests[title] = ExternalTest(
            patients=len(died),
            similarity=similarity(standardised[training], standardised[test], seed),
            estimates=external_estimates(died, trial.risk[is_scored], trial.threshold),
        )
    if not tests:
        return []
    caption = (
        "A filled dot has enough patients for its measure. Similarity compares how far the new patients and the "
        "training patients lie from their nearest training patient; it stands in for the paper's index, and is not the "
        "same."
    )
    rows = [
        (f"{title}: {measure}", estimate.value, each.similarity, each.patients, estimate.needed)
        for title, each in tests.items()
        for measure, estimate in each.estimates.items()
    ]
    table = Table(("Test", "Value", "Similarity", "Patients", "Patients needed"), rows)
    return [Section("External validation", [Picture(external_picture(tests), caption), table])]
