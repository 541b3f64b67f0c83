"""Rule lists and decision trees. A tree is read as the list of its paths, and the first rule that fits answers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from math import inf, nan
from typing import TYPE_CHECKING, Any, NamedTuple

from wardwatch.engine.models.manifest import Manifest
from wardwatch.engine.models.rule_sets import Answer, Condition, Node, RuleSet, in_words
from wardwatch.engine.models.scorer import Attribution, Attributions, Prediction, Predictions, Rule, Scorer

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from wardwatch.engine.records.table import Floats

# The position of no rule.
_NONE = -1
_TESTS_REMEMBERED = 64


class _Test(NamedTuple):
    """A condition as it applies to a row."""

    slot: int
    ranges: tuple[tuple[float, float], ...]

    def passes(self, values: Any) -> Any:
        """Say whether a row passes, or, given a column for each input, which rows do. A missing value never does."""
        value = values[self.slot]
        passes = None
        for low, high in self.ranges:
            # Most ranges are open at one end, which saves a pass over a column.
            if low == -inf:
                is_within = value <= high
            elif high == inf:
                is_within = value >= low
            else:
                is_within = (value >= low) & (value <= high)
            passes = is_within if passes is None else passes | is_within
        return passes


class RuleScorer(Scorer):
    """A list of rules or a tree. A tree with a probability at every node is also explained along its path."""

    is_batch_invariant = True

    def __init__(self, manifest: Manifest, weights: bytes) -> None:
        super().__init__(manifest)
        self._catalog = manifest.analytes
        # Each of these has an entry for each rule.
        self.rules: list[Rule] = []
        self._conditions: list[list[Condition]] = []
        self._tests: list[list[_Test]] = []
        self._attributions: list[Attribution | None] = []

        self.rule_set = RuleSet.model_validate_json(weights)
        if bool(self.rule_set.rules) == bool(self.rule_set.tree):
            raise ValueError("a rule set has either 'rules' or a 'tree'")
        if self.rule_set.tree:
            self._add_tree(self.rule_set.tree)
        for rule in self.rule_set.rules or ():
            self._add(rule.when, rule, attribution=None)

    def _slot(self, name: str) -> int:
        if name not in self.manifest.input_names:
            raise ValueError(f"a rule tests {self._catalog.named(name).name}, which the manifest does not list")
        return self.manifest.input_names.index(name)

    def _add_tree(self, root: Node) -> None:
        ends = [(path, path[-1][1] if path else root) for path in root.paths(self._catalog)]
        self.fills_gaps = self.manifest.banded_by != "rule" and all(node.probability is not None for _, node in ends)
        for path, node in ends:
            if self.fills_gaps or not node.test:
                self._add([condition for condition, _ in path], node, self._along(root, path))

    def _add(self, conditions: list[Condition], answer: Answer, attribution: Attribution | None) -> None:
        tests = []
        for condition in conditions:
            slot = self._slot(condition.input)
            analyte = self._catalog[condition.input]
            condition.check_against(analyte)
            tests.append(_Test(slot, tuple(condition.ranges(analyte))))
        if self.manifest.banded_by == "rule":
            if answer.band not in [band.name for band in self.manifest.bands]:
                raise ValueError("each rule must name one of the manifest's bands")
        elif answer.probability is None or answer.band:
            raise ValueError("each rule needs a probability and no band, unless the manifest is banded by rule")

        phrases = in_words(conditions, self._catalog)
        if isinstance(answer, Node) and answer.test:
            phrases.append(f"{self._catalog[answer.test.input].label} unknown")
        when = ", ".join(phrases) or "every patient"
        text = f"{when}: {answer.says or self._risk_in_words(answer)}"
        self.rules.append(Rule(text=text, band=answer.band, when=when, probability=answer.probability))
        self._conditions.append(conditions)
        self._tests.append(tests)
        self._attributions.append(attribution)

    def _risk_in_words(self, answer: Answer) -> str:
        if answer.probability is not None:
            return self.manifest.outcome.risk_in_words(answer.probability)
        band = next(band for band in self.manifest.bands if band.name == answer.band)
        return band.label or f"{band.name} risk"

    def _along(self, root: Node, path: list[tuple[Condition, Node]]) -> Attribution | None:
        """Credit each change of probability along a path to the input that was tested."""
        if root.probability is None:
            return None
        effects = [0.0] * len(self.manifest.inputs)
        before = root.probability
        for condition, node in path:
            if node.probability is None:
                return None
            effects[self._slot(condition.input)] += node.probability - before
            before = node.probability
        return "probability", root.probability, tuple(effects)

    def _first_fit(self, row: Sequence[float]) -> int:
        for position, tests in enumerate(self._tests):
            for test in tests:
                if not test.passes(row):
                    break
            else:
                return position
        return _NONE

    def _first_fits(self, rows: Floats) -> NDArray[Any]:
        import numpy as np

        # The paths of a tree share their first tests.
        passing = lru_cache(maxsize=_TESTS_REMEMBERED)(lambda test: test.passes(rows.T))
        fired = np.full(len(rows), _NONE, dtype=np.int32)
        is_unanswered = np.ones(len(rows), dtype=bool)
        for position, tests in enumerate(self._tests):
            fits = is_unanswered.copy()
            for test in tests:
                fits &= passing(test)
            # A row fits one rule at most. Adding is much quicker than assigning through a mask.
            fired += fits * np.int32(position - _NONE)
            is_unanswered &= ~fits
        return fired

    def predict(self, row: Sequence[float]) -> Prediction:
        position = self._first_fit(row)
        if position == _NONE:
            return None, None, None
        rule = self.rules[position]
        return rule.probability, None, rule

    def predict_many(self, rows: Floats) -> Predictions:
        import numpy as np

        fired = self._first_fits(rows)
        probabilities = np.array([*(rule.probability for rule in self.rules), nan], dtype=np.float64)
        return Predictions(probabilities.take(fired), rule=fired)

    def attribute(self, row: Sequence[float]) -> Attribution | None:
        position = self._first_fit(row)
        return None if position == _NONE else self._attributions[position]

    def attribute_many(self, rows: Floats) -> Attributions:
        return Attributions.of([*self._attributions, None], inputs=rows.shape[1]).take(self._first_fits(rows))

    def path(self, row: Sequence[float]) -> list[tuple[str, str]]:
        """Return the input and the words of each test that led to a row's answer, in order."""
        position = self._first_fit(row)
        conditions = [] if position == _NONE else self._conditions[position]
        return [(condition.input, in_words([condition], self._catalog)[0]) for condition in conditions]
