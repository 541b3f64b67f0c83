"""Random-forest selection, four kinds of tree, and a flowchart."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from wardwatch.training.data.arrays import Floats, Mask
from wardwatch.training.data.dataset import TrainingError
from wardwatch.training.evaluation.validation import repeated_splits
from wardwatch.training.learners import Learner
from wardwatch.training.learners.cart import Cart
from wardwatch.training.learners.lmt import LogisticModelTree
from wardwatch.training.learners.quinlan import C45, C50
from wardwatch.training.learners.tree import TreeLearner
from wardwatch.training.pipeline.fitting import Method
from wardwatch.training.pipeline.preparation import NORMAL, Missing
from wardwatch.training.pipeline.selection import ForestImportance
from wardwatch.training.pipeline.study import Recipe, Trained
from wardwatch.training.report import tables
from wardwatch.training.report.blocks import Picture, Section
from wardwatch.training.report.model_pictures import importance_picture, tree_picture
from wardwatch.training.report.performance_pictures import roc_picture

_HISTORY = ("hypertension", "heart_disease", "diabetes", "lung_disease", "smoking", "kidney_disease", "cancer")
_HISTORY_RARE = ("neurological_disease", "liver_disease", "immunocompromised")


class CartRecipe(Recipe):
    name = "cart"
    title = "Pruned tree on clinical cut-offs"
    citation = (
        '"Application of machine learning models based on decision trees in classifying the factors affecting '
        'mortality of COVID-19 patients in Hamadan, Iran"'
    )
    paper_figure = (
        "accuracy 0.78, with a recall of 0.955 for survivors and 0.32 for deaths, on 2,470 patients in Hamadan"
    )
    paper_inputs = ("sex", "age", "urea_nitrogen", "ast", "esr", "aptt")
    candidates = ("sex", *NORMAL, *_HISTORY, *_HISTORY_RARE)
    missing = ("draw", "complete")
    bands_rule = "The paper has none. These are fixed at 10% and 40%."
    departures = (
        "The paper used complete cases. Here a tree is grown with random values in the gaps, and its risks are then "
        "counted on real values alone.",
        "The penalty for pruning is chosen by cross-validated Brier score, because the leaves are read as risks.",
        "Selection is repeated inside each split. Marital status, residence and blood disorders are not inputs, and "
        "neutrophils are cut in two groups, not three.",
        "Values are from admission. The paper's were collected from the time of discharge.",
    )

    def learners(self, final: bool) -> Mapping[str, Callable[[int], Learner]]:
        return {"cart": Cart, "c4.5": C45, "c5.0": C50}

    def _importance(self, missing: Missing) -> ForestImportance:
        return ForestImportance(self.offered, missing, "cuts", self.study.effort(1000, 50), above=0.06)

    def template(self, learner: Callable[[int], Learner], missing: Missing) -> Method:
        if uncut := [name for name in self.fixed or () if name not in self.candidates]:
            raise TrainingError(
                f"the paper gives no cut-off for {', '.join(uncut)}; choose from {', '.join(self.candidates)}"
            )
        return Method("", learner, self._importance(missing), scale="cuts", missing=missing)

    def bands(self, died: Mask, risk: Floats) -> list[dict[str, Any]]:
        return [{"name": "low"}, {"name": "moderate", "at_least": 0.1}, {"name": "high", "at_least": 0.4}]

    def sections(self, trained: Trained) -> list[Section]:
        study, data, fitted, method = self.study, self.study.data, trained.fitted, trained.method
        assert isinstance(fitted.learner, TreeLearner)
        methods = [
            replace(method, label=name.upper(), learner=learner) for name, learner in self.learners(False).items()
        ]
        # Its leaves are regressions, which cannot stop at a gap.
        methods.append(
            replace(
                method,
                label="LMT",
                learner=LogisticModelTree,
                missing="mean" if method.missing == "draw" else method.missing,
            )
        )
        splits = repeated_splits(data, study.effort(10, 2), study.seed)
        results = study.compare(methods, splits, "Four trees")
        flowchart = (
            "Each box has its patients' risk and number. A patient whose next test is unknown stays in that box."
        )
        importance = importance_picture(
            {"Random forest": self._importance("draw")(data, study.seed)}, "Gini importance"
        )
        return [
            Section("The tree", [Picture(tree_picture(fitted, fitted.learner.root), flowchart)]),
            Section("Selection", [Picture(importance, "On all patients. Those above 6% are dark.")]),
            Section(
                "Four kinds of tree",
                [
                    f"Means over {len(splits)} splits of 70% to 30%. A death is called at a risk of 50%.",
                    "C4.5 and C5.0 prune whatever does not change the class, so where deaths are few they "
                    "keep little of the tree.",
                    *tables.comparison(
                        data, results, ("Accuracy", "Recall of deaths", "Recall of survivors", "F1", "Brier")
                    ),
                    Picture(
                        roc_picture({"Test patients": tables.pooled_curves(data, results)}), "All splits together."
                    ),
                ],
            ),
        ]
