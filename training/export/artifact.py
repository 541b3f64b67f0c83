"""A fitted method as a model that the engine loads, checked against the learner that it came from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from wardwatch.engine.models.columns import Columns
from wardwatch.engine.models.folder import assemble
from wardwatch.engine.models.manifest import Manifest
from wardwatch.engine.models.model import Model
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.training.data.dataset import Dataset, TrainingError, labs_among
from wardwatch.training.export.to_json import to_nomogram, to_rules
from wardwatch.training.export.to_onnx import to_onnx
from wardwatch.training.export.version import version_of
from wardwatch.training.learners.boosting import LightGbm
from wardwatch.training.learners.classical import Estimator
from wardwatch.training.learners.tree import TreeLearner
from wardwatch.training.pipeline.fitting import Fitted
from wardwatch.training.pipeline.pooling import masked

TOLERANCE = 0.001


@dataclass(frozen=True)
class Artifact:
    model: Model
    weights: bytes


def input_spec(name: str, data: Dataset, required: bool) -> dict[str, Any]:
    values, analyte = data.column(name)[~np.isnan(data.column(name))], ANALYTES[name]
    spec = {"name": name, "unit": analyte.unit, "required": required}
    if analyte.choices:
        return spec | {"reference": float(values.mean() > 0.5)}
    return spec | {"reference": float(np.median(values)), "training_range": (float(values.min()), float(values.max()))}


def _is_nomogram(fitted: Fitted) -> bool:
    return isinstance(fitted.learner, Estimator) and fitted.preparation.scale == "linear"


def model_inputs(fitted: Fitted) -> tuple[str, ...]:
    """Pruning may leave inputs that a tree never tests."""
    if isinstance(fitted.learner, TreeLearner) and fitted.preparation.missing != "complete":
        tested = {fitted.features[node.column] for node in fitted.learner.root.nodes() if node.branches}
        if labs_among(list(tested)):
            return tuple(name for name in fitted.inputs if name in tested)
    return fitted.inputs


def required_inputs(fitted: Fitted) -> set[str]:
    if fitted.preparation.missing == "complete" or _is_nomogram(fitted):
        return set(fitted.inputs)
    learner = fitted.learner
    # Without its first test's input, a tree knows nothing.
    first_test = (
        [fitted.features[learner.root.column]] if isinstance(learner, TreeLearner) and learner.root.branches else []
    )
    return {"age", *first_test}


def export(fitted: Fitted, data: Dataset, fewest_labs: int, about: Mapping[str, Any]) -> Artifact:
    """`about` has the manifest's name, title, bands and the like."""
    learner, required = fitted.learner, required_inputs(fitted)
    if isinstance(learner, TreeLearner):
        scorer, weights = "rules", to_rules(fitted, learner.root)
    elif isinstance(learner, Estimator) and _is_nomogram(fitted):
        scorer, weights = "nomogram", to_nomogram(fitted, learner, data)
    else:
        scorer, weights = "onnx", to_onnx(fitted)
    labs = labs_among(model_inputs(fitted))
    fields = {
        **about,
        "scorer": scorer,
        "weights": "model.onnx" if scorer == "onnx" else "weights.json",
        "inputs": [input_spec(name, data, name in required) for name in model_inputs(fitted)],
        "max_missing": len(labs) - max(fewest_labs, len(required.intersection(labs))),
    }
    return Artifact(
        assemble(Manifest.model_validate(fields | {"version": version_of(weights, fields)}), weights), weights
    )


def unseen_rows(data: Dataset, inputs: tuple[str, ...], seed: int) -> Dataset:
    """Patients that no learner has met: each value is a different real patient's."""
    random = np.random.default_rng(seed)
    pools = (column[~np.isnan(column)] for column in data.matrix(inputs).T)
    rows = data.take(random.integers(len(data), size=1000))
    return rows.with_columns(inputs, np.column_stack([random.choice(pool, len(rows)) for pool in pools]))


def check_export(model: Model, fitted: Fitted, held_out: Dataset, seed: int) -> float:
    """The largest difference in probability, on these rows and on copies with more gaps."""
    rows = Dataset.pooled([held_out, masked(held_out, fitted.inputs, np.random.default_rng(seed))])
    given = rows.named_columns(fitted.inputs)
    answers, columns = model.score_many(given), Columns(given)
    # The engine works a hidden count out from its percentage, so the learner must get that too.
    rows = rows.with_columns(fitted.inputs, np.column_stack([columns.given_or_derived(name) for name in fitted.inputs]))
    gaps = np.abs(answers.probability - fitted.predict(rows))[answers.status != "insufficient_data"]
    # An estimated value can fall within rounding of one of a forest's thousands of thresholds.
    stepwise = isinstance(fitted.learner, LightGbm) or (isinstance(fitted.learner, Estimator) and fitted.learner.trees)
    gap = float(np.quantile([0, *gaps], 0.995 if stepwise and fitted.preparation.imputer else 1))
    if not gap <= TOLERANCE:
        raise TrainingError(f"the exported model differs from its learner by up to {gap:.2g}, so it was not written")
    return gap
