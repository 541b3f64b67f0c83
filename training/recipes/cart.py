"""Random-forest selection, four kinds of tree, and a flowchart."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from wardwatch.training.data.arrays import Floats, Mask
from wardwatch.training.data.dataset import TrainingError
from wardwatch.training.evaluation.validation import repeated_splits
from wardwatch.training.learners import LearnerFactory
from wardwatch.training.learners.cart import Cart
from wardwatch.training.learners.lmt import LogisticModelTree
from wardwatch.training.learners.quinlan import C45, C50
from wardwatch.training.learners.tree import TreeLearner
from wardwatch.training.pipeline.fitting import Method
from wardwatch.training.pipeline.preparation import PAPER_CUT_OFFS, Missing, cut_offs
from wardwatch.training.pipeline.selection import ForestImportance
from wardwatch.training.pipeline.study import Recipe, Trained
from wardwatch.training.report import tables
from wardwatch.training.report.blocks import Block, Picture, Section
from wardwatch.training.report.model_pictures import importance_picture
from wardwatch.training.report.performance_pictures import roc_picture
from wardwatch.training.report.tree_picture import tree_picture

_HISTORY = ("hypertension", "heart_disease", "diabetes", "lung_disease", "smoking", "kidney_disease", "cancer")
_HISTORY_RARE = ("neurological_disease", "liver_disease", "immunocompromised")


class CartRecipe(Recipe):
    """The method of the Hamadan paper on decision trees."""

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
    candidates = ("sex", *PAPER_CUT_OFFS, *_HISTORY, *_HISTORY_RARE)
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

    def learners(self, final: bool) -> Mapping[str, LearnerFactory]:
        return {"cart": Cart, "c4.5": C45, "c5.0": C50}

    def declared_candidates(self) -> tuple[str, ...]:
        """Return the declared inputs that can be cut in two: choices, and quantities with a normal range."""
        data = self.study.data
        return tuple(name for name in data.declared_names if cut_offs(data.analytes[name]))

    def template(self, learner: LearnerFactory, missing: Missing) -> Method:
        usable = (*self.candidates, *self.declared_candidates())
        if uncut := [name for name in self.fixed or () if name not in usable]:
            raise TrainingError(
                f"the paper gives no cut-off for {', '.join(uncut)}; choose from {', '.join(usable)}, "
                "or from declared inputs that have a normal range"
            )
        return Method("", learner, self._importance(missing), scale="cuts", missing=missing)

    def bands(self, died: Mask, risk: Floats) -> list[dict[str, Any]]:
        return [{"name": "low"}, {"name": "moderate", "at_least": 0.1}, {"name": "high", "at_least": 0.4}]

    def sections(self, trained: Trained) -> list[Section]:
        data = self.study.data
        fitted = trained.fitted
        assert isinstance(fitted.learner, TreeLearner)
        caption = "Each box has its patients' risk and number. A patient whose next test is unknown stays in that box."
        selection = self._importance("draw")(data, self.study.seed)
        importance = importance_picture({"Random forest": selection}, "Gini importance", data.analytes)
        return [
            Section("The tree", [Picture(tree_picture(fitted, fitted.learner.root), caption)]),
            Section("Selection", [Picture(importance, "On all patients. Those above 6% are dark.")]),
            Section("Four kinds of tree", self._comparison(trained.method)),
        ]

    def _importance(self, missing: Missing) -> ForestImportance:
        return ForestImportance(self.offered, missing, scale="cuts", trees=self.study.effort(1000, 50), above=0.06)

    def _comparison(self, method: Method) -> list[Block]:
        study = self.study
        learners = self.learners(final=False)
        methods = [replace(method, label=name.upper(), learner=learner) for name, learner in learners.items()]
        # The leaves of a logistic model tree are regressions, which cannot stop at a gap.
        without_gaps = "mean" if method.missing == "draw" else method.missing
        methods.append(replace(method, label="LMT", learner=LogisticModelTree, missing=without_gaps))
        splits = repeated_splits(study.data, study.effort(10, 2), study.seed)
        results = study.compare(methods, splits, "Four trees")
        measures = ("Accuracy", "Recall of deaths", "Recall of survivors", "F1", "Brier")
        return [
            f"Means over {len(splits)} splits of 70% to 30%. A death is called at a risk of 50%.",
            "C4.5 and C5.0 prune whatever does not change the class, so where deaths are few they keep little of the "
            "tree.",
            *tables.comparison(study.data, results, measures),
            Picture(roc_picture({"Test patients": tables.pooled_curves(study.data, results)}), "All splits together."),
        ]
