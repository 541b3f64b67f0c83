"""A logistic regression as a nomogram, and a tree as a rule set."""

import json
from math import inf
from typing import Any

import numpy as np

from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.training.data.arrays import Floats
from wardwatch.training.data.dataset import Dataset
from wardwatch.training.learners.classical import Estimator
from wardwatch.training.learners.tree import Node
from wardwatch.training.pipeline.fitting import Fitted
from wardwatch.training.pipeline.preparation import NORMAL


def _dump(weights: dict[str, Any]) -> bytes:
    return (json.dumps(weights, indent=2) + "\n").encode()


def in_canonical_units(fitted: Fitted, standardised: Floats) -> Floats:
    """From coefficients of z-scores, with the intercept last, to calibrated ones per unit of each input."""
    slopes = standardised[..., :-1] / fitted.preparation.spread
    intercept = standardised[..., -1] - slopes @ fitted.preparation.centre
    return np.concatenate([fitted.slope * slopes, (fitted.intercept + fitted.slope * intercept)[..., None]], axis=-1)


def to_nomogram(fitted: Fitted, learner: Estimator, data: Dataset) -> bytes:
    """As on a drawn nomogram, each input's least risky value has 0 points, and the strongest input spans 10."""
    *slopes, intercept = in_canonical_units(fitted, np.append(learner.estimator.coef_, learner.estimator.intercept_))
    terms = data.matrix(fitted.inputs) * slopes
    least, most = np.nanmin(terms, axis=0), np.nanmax(terms, axis=0)
    per_logit = 10 / max((most - least).max(), 1e-6)
    points = {"at_even_odds": -per_logit * (intercept + least.sum()), "per_logit": per_logit}
    coefficients = dict(zip(fitted.inputs, slopes, strict=True))
    return _dump({"form": "logistic", "intercept": intercept, "coefficients": coefficients, "points": points})


def to_rules(fitted: Fitted, root: Node) -> bytes:
    """For a tree over the cuts of `NORMAL`."""

    def written(node: Node) -> dict[str, Any]:
        own = {"probability": round(float(fitted.calibrated(node.risk)), 4)}
        if not node.branches:
            return own
        name = fitted.features[node.column]
        inside, outside = map(written, node.branches)
        if choices := ANALYTES[name].choices:
            return own | {"if": {"input": name, "is": choices[1]}, "then": outside, "else": inside}
        low, high = NORMAL[name]
        upper = own | {"if": {"input": name, "above": high}, "then": outside, "else": inside}
        return upper if low == -inf else own | {"if": {"input": name, "below": low}, "then": outside, "else": upper}

    return _dump({"tree": written(root)})
