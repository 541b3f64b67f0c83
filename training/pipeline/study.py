"""What a recipe is, what it is given, and what comes of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeVar

from wardwatch.engine.models.model import Model
from wardwatch.training.data.arrays import Floats, Mask
from wardwatch.training.data.dataset import Dataset, TrainingError
from wardwatch.training.evaluation.missing_labs import FewerLabs
from wardwatch.training.evaluation.validation import Split, Trial, compare
from wardwatch.training.learners import Learner
from wardwatch.training.pipeline.fitting import Fitted, Imbalance, Method, Selector
from wardwatch.training.pipeline.parallel import Progress
from wardwatch.training.pipeline.preparation import Missing
from wardwatch.training.report.blocks import Section

Amount = TypeVar("Amount")


@dataclass(frozen=True)
class Options:
    seed: int = 0
    quick: bool = False
    # "selected" by the paper's method, the "paper"'s own, or a list of names.
    inputs: str | tuple[str, ...] = "selected"
    exclude: tuple[str, ...] = ()
    # Each of these replaces the recipe's choice for the model that is written.
    learner: str | None = None
    missing: Missing | None = None
    imbalance: Imbalance | None = None
    name: str | None = None


@dataclass(frozen=True)
class Study:
    data: Dataset
    options: Options
    progress: Progress

    @property
    def seed(self) -> int:
        return self.options.seed

    def effort(self, full: Amount, quick: Amount) -> Amount:
        return quick if self.options.quick else full

    def compare(
        self, methods: Sequence[Method], splits: Sequence[Split], doing: str, **more: Any
    ) -> dict[str, list[Trial]]:
        return compare(methods, self.data, splits, self.seed, self.progress, doing=doing, **more)


@dataclass(frozen=True)
class Trained:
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
    # What selection chooses from, and the share of patients who must have an input for it to be offered.
    candidates: ClassVar[tuple[str, ...]]
    coverage: ClassVar[float] = 0.5
    paper_input_coverage: ClassVar[float] = 0.0
    fewest_events: ClassVar[int] = 25
    # The treatments of missing values that its artifact can hold. The first is the default.
    missing: ClassVar[tuple[Missing, ...]]
    departures: ClassVar[tuple[str, ...]]
    bands_rule: ClassVar[str]

    def __init__(self, study: Study) -> None:
        self.study = study
        self.offered = self._usable(self.candidates, self.coverage)
        chosen = study.options.inputs
        self.fixed: tuple[str, ...] | None = None
        if chosen == "paper":
            self.fixed = self._usable(self.paper_inputs, self.paper_input_coverage)
        elif isinstance(chosen, tuple):
            self.fixed = self._usable(chosen, 0)
            if lacking := [name for name in chosen if name not in self.fixed]:
                raise TrainingError(f"{', '.join(lacking)}: excluded, constant, or known for fewer than 30 patients")
        if len(self.offered) < 2 or self.fixed == ():
            raise TrainingError(
                f"too few inputs: {self.name} needs two or more that at least {self.coverage:.0%} of the "
                "patients have, "
                f"such as {', '.join(self.paper_inputs[:5])}"
            )

    def _usable(self, names: Sequence[str], share: float) -> tuple[str, ...]:
        return self.study.data.measured([name for name in names if name not in self.study.options.exclude], share)

    @abstractmethod
    def learners(self, final: bool) -> Mapping[str, Callable[[int], Learner]]:
        """Those that can be exported, by the name that --learner takes. The first is the default."""

    @abstractmethod
    def template(self, learner: Callable[[int], Learner], missing: Missing) -> Method:
        """The paper's method, with its own selection."""

    @abstractmethod
    def bands(self, died: Mask, risk: Floats) -> list[dict[str, Any]]:
        """From held-out risks."""

    @abstractmethod
    def sections(self, trained: Trained) -> list[Section]:
        """Runs the paper's comparison."""

    def method(self, final: bool) -> Method:
        """The one that is written. Unless `final`, it may be a cheaper stand-in for validation."""
        options, learners = self.study.options, self.learners(final)
        learner, missing = options.learner or next(iter(learners)), options.missing or self.missing[0]
        if learner not in learners:
            raise TrainingError(f"{self.name} can write these learners: {', '.join(learners)}; not {learner!r}")
        if missing not in self.missing:
            why = " (KNN imputation would put patients' rows in the model)" * (missing == "knn")
            raise TrainingError(
                f"{self.name} can write these treatments of missing values: {', '.join(self.missing)}{why}"
            )
        method = replace(self.template(learners[learner], missing), label=learner)
        method = replace(method, imbalance=options.imbalance or method.imbalance)
        return replace(method, features=self.fixed, top=None) if self.fixed else method

    def features(self, selector: Selector) -> tuple[str, ...] | Selector:
        return self.fixed or selector
