"""Rule lists and decision trees. A tree is read as the list of its paths, and the first rule that fits answers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import inf, nan, nextafter
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, model_validator

from wardwatch.engine.assessment import Band
from wardwatch.engine.models.manifest import Manifest, Threshold
from wardwatch.engine.models.scorer import Attribution, Prediction, Predictions, Rule, Scorer
from wardwatch.engine.schema import Schema
from wardwatch.engine.site import InputName
from wardwatch.engine.terminology.analytes import ANALYTES

if TYPE_CHECKING:
    from wardwatch.engine.models.scorer import Floats

_MOST_REMEMBERED = 64
_OPPOSITES = {"above": "at_most", "at_most": "above", "at_least": "below", "below": "at_least"}


class Condition(Threshold):
    input: InputName
    at_most: float | None = None
    below: float | None = None
    equals: str | None = Field(default=None, alias="is")

    @property
    def limits(self) -> dict[str, float]:
        return {word: limit for word in _OPPOSITES if (limit := getattr(self, word)) is not None}

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and highest value that pass."""
        if choices := ANALYTES[self.input].choices:
            return (0.5, inf) if self.equals == choices[1] else (-inf, nextafter(0.5, -inf))
        limits = self.limits
        return self.lowest, min(limits.get("at_most", inf), nextafter(limits.get("below", inf), -inf))

    def opposite(self) -> Condition:
        if choices := ANALYTES[self.input].choices:
            return self.model_copy(update={"equals": choices[self.equals == choices[0]]})
        if len(self.limits) > 1:
            raise ValueError(f"a tree's test of {self.input} takes one limit")
        return Condition.model_validate({"input": self.input, **{_OPPOSITES[k]: v for k, v in self.limits.items()}})

    @model_validator(mode="after")
    def _check(self) -> Self:
        choices = ANALYTES[self.input].choices
        if choices and (self.limits or self.equals not in choices):
            raise ValueError(f"{self.input} is tested with 'is': {' or '.join(choices)}")
        if not choices and (self.equals or not self.limits):
            raise ValueError(f"{self.input} is tested with {', '.join(_OPPOSITES)}")
        return self


class Outcome(Schema):
    probability: float | None = Field(default=None, ge=0, le=1)
    band: Band | None = None
    # Said after the rule's conditions, in place of the probability.
    says: str = ""


class ListedRule(Outcome):
    when: list[Condition]


class Node(Outcome):
    """A leaf, or a test with two branches. A probability on a test answers for those who lack its input."""

    test: Condition | None = Field(default=None, alias="if")
    then: Node | None = None
    otherwise: Node | None = Field(default=None, alias="else")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({part is None for part in (self.test, self.then, self.otherwise)}) > 1:
            raise ValueError("a node has all of 'if', 'then' and 'else', or none")
        return self

    def paths(self) -> Iterator[list[tuple[Condition, Node]]]:
        """To every node, each after those below it: a row that lacks a test's input fits only the test's own node."""
        if self.test and self.then and self.otherwise:
            for condition, branch in ((self.test, self.then), (self.test.opposite(), self.otherwise)):
                yield from ([(condition, branch), *rest] for rest in branch.paths())
        yield []


class RuleSet(Schema):
    rules: list[ListedRule] | None = None
    tree: Node | None = None


class RuleScorer(Scorer):
    def __init__(self, manifest: Manifest, weights: bytes) -> None:
        super().__init__(manifest)
        self.rule_set = RuleSet.model_validate_json(weights)
        listed, tree = self.rule_set.rules, self.rule_set.tree
        self._tests: list[list[tuple[int, float, float]]] = []
        self._answers: list[Prediction] = []
        self._attributions: list[Attribution | None] = []
        self._conditions: list[list[Condition]] = []
        self.rules: list[Rule] = []
        if listed and not tree:
            for rule in listed:
                self._add(rule.when, rule, None)
        elif tree and not listed:
            ends = [(path, path[-1][1] if path else tree) for path in tree.paths()]
            self.fills_gaps = manifest.banded_by != "rule" and all(node.probability is not None for _, node in ends)
            for path, node in ends:
                if self.fills_gaps or not node.test:
                    self._add([condition for condition, _ in path], node, self._along(tree, path))
        else:
            raise ValueError("a rule set has either 'rules' or a 'tree'")

    def _slot(self, name: str) -> int:
        if name not in self.manifest.input_names:
            raise ValueError(f"a rule tests {name}, which the manifest does not list")
        return self.manifest.input_names.index(name)

    def _add(self, conditions: list[Condition], outcome: Outcome, attribution: Attribution | None) -> None:
        if self.manifest.banded_by == "rule":
            if outcome.band not in [band.name for band in self.manifest.bands]:
                raise ValueError("each rule must name one of the manifest's bands")
        elif outcome.probability is None or outcome.band:
            raise ValueError("each rule needs a probability and no band, unless the manifest is banded by rule")
        says = outcome.says or (
            f"{outcome.band} risk" if outcome.probability is None else f"risk of death {outcome.probability:.1%}"
        )
        phrases = _in_words(conditions)
        if isinstance(outcome, Node) and outcome.test:
            phrases.append(f"{ANALYTES[outcome.test.input].label} unknown")
        when = ", ".join(phrases) or "every patient"
        rule = Rule(f"{when}: {says}", outcome.band, when, outcome.probability)
        self.rules.append(rule)
        self._conditions.append(conditions)
        self._tests.append([(self._slot(condition.input), *condition.bounds) for condition in conditions])
        self._answers.append((outcome.probability, None, rule))
        self._attributions.append(attribution)

    def _along(self, root: Node, path: list[tuple[Condition, Node]]) -> Attribution | None:
        """Credits each change of probability along a path to the input that was tested."""
        if root.probability is None:
            return None
        effects, before = [0.0] * len(self.manifest.inputs), root.probability
        for condition, node in path:
            if node.probability is None:
                return None
            effects[self._slot(condition.input)] += node.probability - before
            before = node.probability
        return "probability", root.probability, tuple(effects)

    def _first_fit(self, row: Sequence[float]) -> int:
        for position, tests in enumerate(self._tests):
            for slot, low, high in tests:
                if not low <= row[slot] <= high:
                    break
            else:
                return position
        return -1

    def predict(self, row: Sequence[float]) -> Prediction:
        position = self._first_fit(row)
        return (None, None, None) if position < 0 else self._answers[position]

    def predict_many(self, rows: Floats) -> Predictions:
        import numpy as np

        # By arithmetic on small numbers, which is far quicker than assigning through a mask.
        fired = np.full(len(rows), -1, np.min_scalar_type(-len(self._tests) - 1))
        unanswered, passes = np.ones(len(rows), dtype=bool), dict[tuple[int, float, float], Any]()
        for position, tests in enumerate(self._tests):
            fits = unanswered.copy()
            for test in tests:
                if test not in passes:
                    column, (_, low, high) = rows[:, test[0]], test
                    passes[test] = (
                        column >= low
                        if high == inf
                        else column <= high
                        if low == -inf
                        else (column >= low) & (column <= high)
                    )
                fits &= passes[test]
            unanswered ^= fits
            fired += fits * fired.dtype.type(position + 1)
            if len(passes) > _MOST_REMEMBERED:
                passes.clear()
        probabilities = np.array([*(answer[0] for answer in self._answers), nan], dtype=np.float64)
        return Predictions(probabilities.take(fired), rule=fired)

    def attribute(self, row: Sequence[float]) -> Attribution | None:
        return self._attributions[self._first_fit(row)]

    def path(self, row: Sequence[float]) -> list[tuple[str, str]]:
        """The input and the words of each test that led to the answer, in order."""
        position = self._first_fit(row)
        return [(each.input, _in_words([each])[0]) for each in self._conditions[position] if position >= 0]


def _in_words(conditions: list[Condition]) -> list[str]:
    """One phrase per input, with only its tightest limits."""
    phrases = []
    for name in dict.fromkeys(condition.input for condition in conditions):
        analyte, own = ANALYTES[name], [condition for condition in conditions if condition.input == name]
        if choice := own[0].equals:
            phrases.append(choice if name == "sex" else analyte.label if choice == "yes" else f"no {analyte.label}")
            continue
        lower = max(own, key=lambda condition: condition.bounds[0]).limits
        upper = min(own, key=lambda condition: condition.bounds[1]).limits
        limits = [(word, lower.get(word)) for word in ("above", "at_least")]
        limits += [(word, upper.get(word)) for word in ("below", "at_most")]
        said = (f"{word.replace('_', ' ')} {analyte.show(limit)}" for word, limit in limits if limit is not None)
        phrases.append(f"{analyte.label} {' and '.join(said)}")
    return phrases
