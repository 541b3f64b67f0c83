"""A random search for a small blood panel, LightGBM, five scenarios over two hospitals, SHAP and t-SNE."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from wardwatch.training.data.arrays import Floats, Mask, Rows
from wardwatch.training.data.dataset import INPUTS, Dataset, labs_among
from wardwatch.training.evaluation.metrics import best_threshold
from wardwatch.training.evaluation.similarity import external_estimates, similarity
from wardwatch.training.evaluation.validation import Split, Trial, folds
from wardwatch.training.learners import Learner
from wardwatch.training.learners.boosting import LEAVES, SMALLEST_LEAF, LightGbm
from wardwatch.training.pipeline.features import RATIOS, feature_matrix
from wardwatch.training.pipeline.fitting import Fitted, Method
from wardwatch.training.pipeline.preparation import Missing, Preparation
from wardwatch.training.pipeline.selection import SubsetSearch
from wardwatch.training.pipeline.study import Recipe, Trained
from wardwatch.training.report import tables
from wardwatch.training.report.blocks import Block, Picture, Section, Table
from wardwatch.training.report.model_pictures import importance_picture, shap_picture, tsne_picture
from wardwatch.training.report.performance_pictures import external_picture, performance_picture

_SENSITIVITY_WEIGHT = 2.0
_MEASURES = ("Threshold", "Sensitivity", "Specificity", "Accuracy", "Balanced accuracy", "Weighted accuracy", "Brier")
_MOST_DOTS = 1200


class Blood5(Recipe):
    name = "blood5"
    title = "Boosted routine blood panel"
    citation = (
        '"Prognosing the risk of COVID-19 death through a machine learning-based routine blood panel: A retrospective '
        'study in Brazil"'
    )
    paper_figure = "AUROC 0.91, on 6,979 patients in São Paulo who were treated or admitted, of whom 4% died"
    paper_inputs = ("crp", "lymphocytes_abs", "mcv", "platelets", "rdw_cv")
    candidates = ("sex", *labs_among(INPUTS))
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

    def learners(self, final: bool) -> Mapping[str, Callable[[int], Learner]]:
        return {"lightgbm": partial(LightGbm, tune_for=self.study.effort(_SENSITIVITY_WEIGHT, None))}

    def _search(self) -> SubsetSearch:
        ratios = [ratio for ratio, parts in RATIOS.items() if set(parts) <= set(self.offered)]
        return SubsetSearch((*self.offered, *ratios), trials=self.study.effort(120, 6))

    def template(self, learner: Callable[[int], Learner], missing: Missing) -> Method:
        return Method(
            "",
            learner,
            self._search(),
            None,
            "raw",
            missing,
            "weights",
            masking=True,
            sensitivity_weight=_SENSITIVITY_WEIGHT,
        )

    def bands(self, died: Mask, risk: Floats) -> list[dict[str, Any]]:
        threshold = round(best_threshold(died, risk, _SENSITIVITY_WEIGHT), 3)
        return [{"name": "low"}, {"name": "high", "at_least": min(max(threshold, 0.001), 0.999)}]

    def _hospitals(self) -> dict[str, Rows]:
        """The two largest, if both have enough deaths and survivors."""
        data = self.study.data
        pair = {site: np.flatnonzero(data.site == site) for site in data.sites[:2]}
        enough = (
            self.fewest_events <= data.died[rows].sum() <= len(rows) - self.fewest_events for rows in pair.values()
        )
        return pair if len(pair) == 2 and all(enough) else {}

    def _scenarios(self) -> dict[str, list[Split]]:
        data, seed, hospitals = self.study.data, self.study.seed, self._hospitals()
        count = self.study.effort(5, 2)
        if not hospitals:
            return {"All patients": folds(data, seed, count=count)}
        (first, first_rows), (second, second_rows) = hospitals.items()
        within = hospitals | {"Both": np.concatenate([first_rows, second_rows])}
        across = {
            f"{first} to {second}": [(first_rows, second_rows)],
            f"{second} to {first}": [(second_rows, first_rows)],
        }
        return {title: folds(data, seed, rows, count) for title, rows in within.items()} | across

    def sections(self, trained: Trained) -> list[Section]:
        study, data, scenarios = self.study, self.study.data, self._scenarios()
        methods = [replace(trained.method, label="As it is")]
        methods += [
            replace(trained.method, label=f"SMOTE to {ratio}", imbalance="smote", smote_ratio=ratio)
            for ratio in (0.1, 0.5, 1.0)
        ]
        results = study.compare(methods, list(chain(*scenarios.values())), "Scenarios", keep=True)
        remaining = iter(results["As it is"])
        by_scenario = {title: [next(remaining) for _ in splits] for title, splits in scenarios.items()}
        blocks: list[Block] = [
            "Cross-validation within each of the two largest sites and in both, then from each to the other."
            if self._hospitals()
            else (
                "The paper's five scenarios need two hospitals: give a 'site' column, or two cohorts. This "
                "is one of them."
            ),
            *tables.comparison(data, by_scenario, _MEASURES),
            Picture(
                performance_picture(tables.pooled_curves(data, by_scenario), decisions=False),
                "The test patients of each scenario.",
            ),
        ]
        search = trained.fitted.selection if not self.fixed else self._search()(data, study.seed)
        searched = importance_picture({"Random search": search}, "Gain in AUROC of the subsets that hold it")
        smote = (
            "Means over all the scenarios' splits, each calibrated. SMOTE adds nothing where deaths already "
            "exceed its ratio."
        )
        across = {title: (scenarios[title][0], trials[0]) for title, trials in by_scenario.items() if len(trials) == 1}
        return [
            *self._explained(trained.fitted),
            Section("Selection", [Picture(searched, "On all patients. The best subset is dark.")]),
            Section("Scenarios", blocks),
            *_external(data, across, study.seed),
            Section("Oversampling", [smote, *tables.comparison(data, results, ("Brier", "Weighted accuracy"))]),
        ]

    def _explained(self, fitted: Fitted) -> list[Section]:
        data, learner, random = self.study.data, fitted.learner, np.random.default_rng(self.study.seed)
        assert isinstance(learner, LightGbm)
        groups = self._hospitals() | {"All patients": np.arange(len(data))}
        samples = {title: data.take(random.permutation(rows)[:_MOST_DOTS]) for title, rows in groups.items()}
        panels = {
            t: (feature_matrix(s, fitted.features), fitted.slope * learner.shap(fitted.prepared(s)))
            for t, s in samples.items()
        }
        self.study.progress("t-SNE")
        values, effects = panels["All patients"]
        spaces = {"By value": _standardised(values, values, fitted.features), "By SHAP value": effects}
        dots = f"Up to {_MOST_DOTS:,} of the training patients"
        pictures = [
            Picture(
                shap_picture(fitted.features, panels), f"{dots} a panel, coloured by their value. Grey is missing."
            ),
            Picture(tsne_picture(samples["All patients"].died, spaces, self.study.seed), f"{dots}, laid out by t-SNE."),
        ]
        return [Section("What drives it", pictures)]


def _standardised(values: Floats, training: Floats, features: Sequence[str]) -> Floats:
    return Preparation(training, features, "standard", "mean", 0).apply(values)


def _external(data: Dataset, across: Mapping[str, tuple[Split, Trial]], seed: int) -> list[Section]:
    tests, rows = {}, []
    for title, ((inside, outside), trial) in across.items():
        scored = ~np.isnan(trial.risk)
        died = data.died[outside][scored]
        if min(died.sum(), (~died).sum()) < 2:
            continue
        training, external = (feature_matrix(data.take(part), trial.features) for part in (inside, outside))
        alike = similarity(
            _standardised(training, training, trial.features), _standardised(external, training, trial.features), seed
        )
        estimates = external_estimates(died, trial.risk[scored], trial.threshold)
        tests[title] = len(died), alike, estimates
        rows += [
            (f"{title}: {measure}", each.value, alike, len(died), each.needed) for measure, each in estimates.items()
        ]
    if not tests:
        return []
    how = (
        "A filled dot has enough patients for its measure. Similarity compares how far the new patients "
        "and the training "
        "patients lie from their nearest training patient; it stands in for the paper's index, and is not the same."
    )
    table = Table(("Test", "Value", "Similarity", "Patients", "Patients needed"), rows)
    return [Section("External validation", [Picture(external_picture(tests), how), table])]
