"""The weights of a rule list or a decision tree, and their conditions in words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import inf, nextafter
from typing import Self

from pydantic import Field, model_validator

from wardwatch.engine.models.manifest import Band, Threshold
from wardwatch.engine.schema import Schema
from wardwatch.engine.terminology.analytes import Analyte
from wardwatch.engine.terminology.catalog import Catalog
from wardwatch.engine.terminology.declarations import NO_OR_YES

_OPPOSITES = {"above": "at_most", "at_most": "above", "at_least": "below", "below": "at_least"}


class Condition(Threshold):
    """A test of one input: limits for a quantity, and for a choice the word or words that pass."""

    input: str
    at_most: float | None = None
    below: float | None = None
    equals: str | tuple[str, ...] = Field(default=(), alias="is")

    @property
    def words(self) -> tuple[str, ...]:
        """The choices that pass."""
        return (self.equals,) if isinstance(self.equals, str) else self.equals

    @property
    def limits(self) -> dict[str, float]:
        """The limits that it states, by their keys."""
        return {key: limit for key in _OPPOSITES if (limit := getattr(self, key)) is not None}

    @property
    def highest(self) -> float:
        """The largest number that passes."""
        at_most = inf if self.at_most is None else self.at_most
        return at_most if self.below is None else min(at_most, nextafter(self.below, -inf))

    def check_against(self, analyte: Analyte) -> None:
        """Raise `ValueError` unless it is the right kind of test for its input."""
        choices = analyte.choices
        if choices and (self.limits or not self.words or not set(self.words) <= set(choices)):
            raise ValueError(f"{self.input} is tested with 'is': {' or '.join(choices)}")
        if not choices and (self.words or not self.limits):
            raise ValueError(f"{self.input} is tested with {', '.join(_OPPOSITES)}")

    def ranges(self, analyte: Analyte) -> list[tuple[float, float]]:
        """Return the ranges of values that pass, with both ends included.

        A fill may lie between two choices, and counts as the nearer.
        """
        if not analyte.choices:
            return [(self.lowest, self.highest)]
        positions = map(analyte.choices.index, self.words)
        return [(position - 0.5, nextafter(position + 0.5, -inf)) for position in positions]

    def opposite(self, analyte: Analyte) -> Condition:
        """Return the test that the other branch of a tree passes. Raises `ValueError` if there is none."""
        self.check_against(analyte)
        if analyte.choices:
            others = tuple(word for word in analyte.choices if word not in self.words)
            if not others:
                raise ValueError(f"a tree's test of {self.input} must leave a choice for its other branch")
            return self.model_copy(update={"equals": others})
        if len(self.limits) > 1:
            raise ValueError(f"a tree's test of {self.input} takes one limit")
        limits = {_OPPOSITES[key]: limit for key, limit in self.limits.items()}
        return Condition.model_validate({"input": self.input, **limits})


class Answer(Schema):
    """What a rule or a node says of the patients who reach it."""

    probability: float | None = Field(default=None, ge=0, le=1)
    band: Band | None = None
    # It is said after the rule's conditions, in place of the probability.
    says: str = ""


class ListedRule(Answer):
    """A rule of a list. It fits a patient who passes all its conditions."""

    when: list[Condition]


class Node(Answer):
    """A leaf, or a test with two branches. A probability on a test answers for those who lack its input."""

    test: Condition | None = Field(default=None, alias="if")
    then: Node | None = None
    otherwise: Node | None = Field(default=None, alias="else")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({part is None for part in (self.test, self.then, self.otherwise)}) > 1:
            raise ValueError("a node has all of 'if', 'then' and 'else', or none")
        return self

    def paths(self, catalog: Catalog) -> Iterator[list[tuple[Condition, Node]]]:
        """Yield the path to every node, each after the paths to the nodes below it.

        So the first path that a patient fits ends at a leaf, or else at the test whose input they lack.
        """
        if self.test and self.then and self.otherwise:
            opposite = self.test.opposite(catalog.named(self.test.input))
            for condition, branch in ((self.test, self.then), (opposite, self.otherwise)):
                for rest in branch.paths(catalog):
                    yield [(condition, branch), *rest]
        yield []


class RuleSet(Schema):
    """Either a list of rules or a tree."""

    rules: list[ListedRule] | None = None
    tree: Node | None = None


def in_words(conditions: Sequence[Condition], catalog: Catalog) -> list[str]:
    """Return one phrase for each input that some conditions test, with only its tightest limits."""
    phrases = []
    for name in dict.fromkeys(condition.input for condition in conditions):
        analyte = catalog[name]
        own = [condition for condition in conditions if condition.input == name]
        phrases.append(_choice_in_words(analyte, own) if analyte.choices else _quantity_in_words(analyte, own))
    return phrases


def _choice_in_words(analyte: Analyte, conditions: list[Condition]) -> str:
    passing = [word for word in conditions[0].words if all(word in each.words for each in conditions)]
    words = " or ".join(passing or conditions[0].words)
    if analyte.name == "sex":
        return words
    if analyte.choices == NO_OR_YES and words in NO_OR_YES:
        return analyte.label if words == "yes" else f"no {analyte.label}"
    return f"{analyte.label} {words}"


def _quantity_in_words(analyte: Analyte, conditions: list[Condition]) -> str:
    lower = max(conditions, key=lambda condition: condition.lowest)
    upper = min(conditions, key=lambda condition: condition.highest)
    limits = {"above": lower.above, "at least": lower.at_least, "below": upper.below, "at most": upper.at_most}
    said = (f"{words} {analyte.show(limit)}" for words, limit in limits.items() if limit is not None)
    return f"{analyte.label} {' and '.join(said)}"
