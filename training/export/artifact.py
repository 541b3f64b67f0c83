"""A fitted method as a model that the engine loads, checked against the learner that it came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wardwatch.engine.models.columns import Columns
from wardwatch.engine.models.folder import assemble
from wardwatch.engine.models.manifest import DEATH_IN_HOSPITAL, FORMAT_VERSION, Manifest, trigger_for
from wardwatch.engine.models.model import Model
from wardwatch.training.data.arrays import known
from wardwatch.training.data.dataset import Dataset, TrainingError
from wardwatch.training.data.population import population_of
from wardwatch.training.export.to_json import to_nomogram, to_rules
from wardwatch.training.export.to_onnx import to_onnx
from wardwatch.training.export.version import version_of
from wardwatch.training.learners.boosting import LightGbm
from wardwatch.training.learners.classical import Estimator
from wardwatch.training.learners.tree import TreeLearner
from wardwatch.training.pipeline.fitting import Fitted
from wardwatch.training.pipeline.pooling import masked

# An exported model's probabilities may differ from its learner's by this much.
TOLERANCE = 0.001
_MADE_UP_PATIENTS = 1000


@dataclass(frozen=True)
class Artifact:
    """A model with the content of its weights file."""

    model: Model
    weights: bytes


def export(fitted: Fitted, data: Dataset, fewest_labs: int, about: Mapping[str, Any]) -> Artifact:
    """Return a fit as a model that needs `fewest_labs` of its labs. `about` has its name, title, bands and source.

    Raises `TrainingError` if the learner or its treatment of gaps cannot be exported.
    """
    learner = fitted.learner
    if isinstance(learner, TreeLearner):
        scorer = "rules"
        weights = to_rules(fitted, learner.root)
    elif isinstance(learner, Estimator) and _is_nomogram(fitted):
        scorer = "nomogram"
        weights = to_nomogram(fitted, learner, data)
    else:
        scorer = "onnx"
        weights = to_onnx(fitted)
    inputs = model_inputs(fitted, data)
    required = required_inputs(fitted, data)
    labs = data.labs_among(inputs)
    fields = {
        **about,
        "scorer": scorer,
        "weights": "model.onnx" if scorer == "onnx" else "weights.json",
        "max_missing": len(labs) - max(fewest_labs, len(required.intersection(labs))),
    }
    return artifact_of(weights, fields, data, inputs=inputs, required=required)


def artifact_of(
    weights: bytes, fields: Mapping[str, Any], data: Dataset, *, inputs: Sequence[str], required: set[str]
) -> Artifact:
    """Return a model, with all that its manifest can say of its training patients added to `fields`."""
    declarations = data.analytes.declarations_of(inputs)
    fields = {
        **fields,
        "format_version": FORMAT_VERSION,
        "inputs": [_input_spec(name, data, required=name in required) for name in inputs],
        "declared_inputs": [declaration.model_dump(exclude_defaults=True) for declaration in declarations],
        "population": population_of(data.condition, data.analytes),
        "outcome": DEATH_IN_HOSPITAL.model_dump(),
        "trigger": trigger_for({data.analytes[name].kind for name in inputs}),
    }
    manifest = Manifest.model_validate({**fields, "version": version_of(weights, fields)})
    return Artifact(assemble(manifest, weights), weights)


def _input_spec(name: str, data: Dataset, *, required: bool) -> dict[str, Any]:
    analyte = data.analytes[name]
    values = known(data.column(name))
    spec = {"name": name, "unit": analyte.unit, "required": required}
    if analyte.choices:
        commonest = np.bincount(values.astype(int), minlength=1).argmax()
        return spec | {"reference": float(commonest)}
    return spec | {"reference": float(np.median(values)), "training_range": (float(values.min()), float(values.max()))}


def _is_nomogram(fitted: Fitted) -> bool:
    return isinstance(fitted.learner, Estimator) and fitted.preparation.scale == "linear"


def model_inputs(fitted: Fitted, data: Dataset) -> tuple[str, ...]:
    """Return the inputs that the exported model takes. Pruning may leave some that a tree never tests."""
    if isinstance(fitted.learner, TreeLearner) and fitted.preparation.missing != "complete":
        tested = {fitted.features[node.column] for node in fitted.learner.root.nodes() if node.branches}
        # What starts its assessments must stay among them.
        trigger_kind = "lab" if data.labs_among(fitted.inputs) else "vital"
        if any(data.analytes[name].kind == trigger_kind for name in tested):
            return tuple(name for name in fitted.inputs if name in tested)
    return fitted.inputs


def required_inputs(fitted: Fitted, data: Dataset) -> set[str]:
    """Return the inputs without which the exported model gives no score."""
    if fitted.preparation.missing == "complete" or _is_nomogram(fitted):
        return set(fitted.inputs)
    required = {"age"}
    if isinstance(fitted.learner, TreeLearner) and fitted.learner.root.branches:
        # Without its first test's input, a tree knows nothing.
        required.add(fitted.features[fitted.learner.root.column])
    if not data.labs_among(fitted.inputs):
        # A manifest limits only the missing labs, so a normal pulse alone would otherwise pass for a low risk.
        required.update(name for name in fitted.inputs if data.analytes[name].kind == "vital")
    return required


def unseen_rows(data: Dataset, inputs: tuple[str, ...], seed: int) -> Dataset:
    """Return patients that no learner has met. Each of their values is a different real patient's."""
    random = np.random.default_rng(seed)
    rows = data.take(random.integers(len(data), size=_MADE_UP_PATIENTS))
    columns = [random.choice(known(data.column(name)), len(rows)) for name in inputs]
    return rows.with_columns(inputs, np.column_stack(columns))


def check_export(model: Model, fitted: Fitted, held_out: Dataset, seed: int) -> float:
    """Return the largest difference between a model and its learner, on some rows and on copies with more gaps.

    Raises `TrainingError` if it exceeds `TOLERANCE`.
    """
    rows = Dataset.pooled([held_out, masked(held_out, fitted.inputs, np.random.default_rng(seed))])
    given = rows.named_columns(fitted.inputs)
    # A pruned tree does not know a declared input that it never tests.
    answers = model.score_many({name: column for name, column in given.items() if name in model.analytes})
    # The engine works a hidden count out from its percentage, so the learner must get that too.
    columns = Columns(given, rows.analytes)
    rows = rows.with_columns(fitted.inputs, np.column_stack([columns.given_or_derived(name) for name in fitted.inputs]))
    differences = np.abs(answers.probability - fitted.predict(rows))[answers.status != "insufficient_data"]
    # An estimated value can fall within rounding of one of a forest's thousands of thresholds.
    has_trees = isinstance(fitted.learner, LightGbm) or (isinstance(fitted.learner, Estimator) and fitted.learner.trees)
    largest = float(np.quantile([0, *differences], 0.995 if has_trees and fitted.preparation.imputer else 1))
    if not largest <= TOLERANCE:
        raise TrainingError(
            f"the exported model differs from its learner by up to {largest:.2g}, so it was not written"
        )
    return largest
