"""A logistic regression as a nomogram, and a tree as a rule set."""

import json
from math import inf
from typing import Any

import numpy as np

from wardwatch.training.data.arrays import Floats
from wardwatch.training.data.dataset import Dataset
from wardwatch.training.learners.classical import Estimator
from wardwatch.training.learners.tree import Node
from wardwatch.training.pipeline.fitting import Fitted
from wardwatch.training.pipeline.preparation import cut_offs


def _as_file(weights: dict[str, Any]) -> bytes:
    return (json.dumps(weights, indent=2) + "\n").encode()


def in_canonical_units(fitted: Fitted, standardised: Floats) -> Floats:
    """Turn coefficients of z-scores into calibrated ones per unit of each input. The intercept comes last in both."""
    slopes = standardised[..., :-1] / fitted.preparation.spread
    intercept = standardised[..., -1] - slopes @ fitted.preparation.centre
    calibrated_intercept = fitted.intercept + fitted.slope * intercept
    return np.concatenate([fitted.slope * slopes, calibrated_intercept[..., None]], axis=-1)


def to_nomogram(fitted: Fitted, learner: Estimator, data: Dataset) -> bytes:
    """Return a nomogram's weights. Each input's least risky value has 0 points, and the strongest input spans 10."""
    *slopes, intercept = in_canonical_units(fitted, np.append(learner.estimator.coef_, learner.estimator.intercept_))
    terms = data.matrix(fitted.inputs) * slopes
    lowest = np.nanmin(terms, axis=0)
    highest = np.nanmax(terms, axis=0)
    per_logit = 10 / max((highest - lowest).max(), 1e-6)
    points = {"at_even_odds": -per_logit * (intercept + lowest.sum()), "per_logit": per_logit}
    coefficients = dict(zip(fitted.inputs, slopes, strict=True))
    return _as_file({"form": "logistic", "intercept": intercept, "coefficients": coefficients, "points": points})


def to_rules(fitted: Fitted, root: Node) -> bytes:
    """Return the weights of a tree that was fitted on the scale "cuts"."""
    return _as_file({"tree": _as_rule(fitted, root)})


def _as_rule(fitted: Fitted, node: Node) -> dict[str, Any]:
    risk = {"probability": round(float(fitted.calibrated(node.risk)), 4)}
    if not node.branches:
        return risk
    analyte = fitted.preparation.analytes[fitted.features[node.column]]
    inside, outside = (_as_rule(fitted, branch) for branch in node.branches)

    def tested(test: dict[str, Any], otherwise: dict[str, Any]) -> dict[str, Any]:
        return risk | {"if": {"input": analyte.name, **test}, "then": outside, "else": otherwise}

    if analyte.choices:
        others = analyte.choices[1:]
        return tested({"is": others[0] if len(others) == 1 else others}, inside)
    low, high = cut_offs(analyte) or (-inf, inf)
    rule = inside if high == inf else tested({"above": high}, inside)
    return rule if low == -inf else tested({"below": low}, rule)
