"""What a recipe is, what it is given, and what comes of it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeVar

from wardwatch.engine.models.model import Model
from wardwatch.training.data.arrays import Floats, Mask
from wardwatch.training.data.dataset import FEWEST_MEASURED, Dataset, TrainingError
from wardwatch.training.evaluation.missing_labs import FewerLabs
from wardwatch.training.evaluation.validation import Split, Trial, compare
from wardwatch.training.learners import LearnerFactory
from wardwatch.training.pipeline.fitting import Fitted, Imbalance, Method, Selector
from wardwatch.training.pipeline.parallel import Progress
from wardwatch.training.pipeline.preparation import Missing
from wardwatch.training.report.blocks import Section

Amount = TypeVar("Amount")


@dataclass(frozen=True)
class Options:
    """The user's choices for one run of a recipe."""

    seed: int = 0
    quick: bool = False
    # This is "selected" for the paper's way of selecting, "paper" for the paper's own inputs, or a list of names.
    inputs: str | tuple[str, ...] = "selected"
    exclude: tuple[str, ...] = ()
    # Each of these replaces the recipe's choice for the model that is written.
    learner: str | None = None
    missing: Missing | None = None
    imbalance: Imbalance | None = None
    name: str | None = None


@dataclass(frozen=True)
class Study:
    """The patients and options of one run."""

    data: Dataset
    options: Options
    progress: Progress

    @property
    def seed(self) -> int:
        return self.options.seed

    def effort(self, full: Amount, quick: Amount) -> Amount:
        """Return whichever of two amounts, such as numbers of trees, suits this run."""
        return quick if self.options.quick else full

    def compare(
        self,
        methods: Sequence[Method],
        splits: Sequence[Split],
        doing: str,
        *,
        altered: Mapping[str, Dataset] | None = None,
        keep: bool = False,
    ) -> dict[str, list[Trial]]:
        """Run `validation.compare` on this study's patients."""
        return compare(methods, self.data, splits, self.seed, self.progress, doing=doing, altered=altered, keep=keep)


@dataclass(frozen=True)
class Trained:
    """A finished model, with what its validation found."""

    method: Method
    fitted: Fitted
    model: Model
    # Held-out risks, with NaN for those whom the model would not score.
    cross_validated: Floats
    left_out_by_site: Floats
    fewer_labs: list[FewerLabs]
    external: Dataset | None
    # The largest difference between an export and its learner.
    export_error: float


class Recipe(ABC):
    """One paper's method."""

    name: ClassVar[str]
    title: ClassVar[str]
    citation: ClassVar[str]
    paper_figure: ClassVar[str]
    paper_inputs: ClassVar[tuple[str, ...]]
    # The built-in inputs that selection chooses from. The site's declared inputs are added to them.
    candidates: ClassVar[tuple[str, ...]]
    # The share of patients who must have a candidate, or one of the paper's inputs, for it to be used.
    coverage: ClassVar[float] = 0.5
    paper_input_coverage: ClassVar[float] = 0.0
    fewest_events: ClassVar[int] = 25
    # The treatments of missing values that its artifact can hold. The first is the default.
    missing: ClassVar[tuple[Missing, ...]]
    departures: ClassVar[tuple[str, ...]]
    bands_rule: ClassVar[str]

    def __init__(self, study: Study) -> None:
        """Work out which inputs can be used. Raises `TrainingError` if they are too few, or a named one cannot be."""
        self.study = study
        # The inputs that the user has settled on. None leaves the choice to selection.
        self.fixed = self._fixed_inputs()
        # The inputs that selection, and the report's comparisons, choose from.
        self.offered = self._usable((*self.candidates, *self.declared_candidates()), self.coverage)
        if len(self.offered) < 2 and isinstance(study.options.inputs, tuple):
            self.offered = tuple(dict.fromkeys((*self.offered, *study.options.inputs)))
        if len(self.offered) < 2 or self.fixed == ():
            raise TrainingError(
                f"too few inputs: {self.name} needs two or more that at least {self.coverage:.0%} of the patients "
                f"have, such as {', '.join(self.paper_inputs[:5])}"
            )

    @abstractmethod
    def learners(self, final: bool) -> Mapping[str, LearnerFactory]:
        """Return the learners that can be exported, by the name that --learner takes. The first is the default."""

    @abstractmethod
    def template(self, learner: LearnerFactory, missing: Missing) -> Method:
        """Return the paper's method, with its own selection."""

    @abstractmethod
    def bands(self, died: Mask, risk: Floats) -> list[dict[str, Any]]:
        """Return the manifest's bands, given the held-out risks."""

    @abstractmethod
    def sections(self, trained: Trained) -> list[Section]:
        """Run the paper's comparison, and return its part of the report."""

    def declared_candidates(self) -> tuple[str, ...]:
        """Return those of the site's declared inputs that this recipe can use."""
        return self.study.data.declared_names

    def method(self, final: bool) -> Method:
        """Return the method whose model is written. Unless `final`, it may be a cheaper stand-in for validation."""
        options = self.study.options
        learners = self.learners(final)
        learner = options.learner or next(iter(learners))
        if learner not in learners:
            raise TrainingError(f"{self.name} can write these learners: {', '.join(learners)}; not {learner!r}")
        missing = options.missing or self.missing[0]
        if missing not in self.missing:
            why = " (KNN imputation would put patients' rows in the model)" if missing == "knn" else ""
            treatments = ", ".join(self.missing)
            raise TrainingError(f"{self.name} can write these treatments of missing values: {treatments}{why}")
        method = self.template(learners[learner], missing)
        method = replace(method, label=learner, imbalance=options.imbalance or method.imbalance)
        return replace(method, features=self.fixed, top=None) if self.fixed else method

    def features(self, selector: Selector) -> tuple[str, ...] | Selector:
        """Return the fixed inputs if there are any, or else the selector."""
        return self.fixed or selector

    def _fixed_inputs(self) -> tuple[str, ...] | None:
        chosen = self.study.options.inputs
        if chosen == "paper":
            return self._usable(self.paper_inputs, self.paper_input_coverage)
        if not isinstance(chosen, tuple):
            return None
        usable = self._usable(chosen, share=0)
        if lacking := [name for name in chosen if name not in usable]:
            raise TrainingError(
                f"{', '.join(lacking)}: excluded, constant, or known for fewer than {FEWEST_MEASURED} patients"
            )
        return usable

    def _usable(self, names: Sequence[str], share: float) -> tuple[str, ...]:
        allowed = [name for name in names if name not in self.study.options.exclude]
        return self.study.data.measured(allowed, share)
