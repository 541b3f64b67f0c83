"""A fitted method as a model that the engine loads, checked against the learner that it came from."""

from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import numpy as np

from wardwatch.engine.models.folder import assemble
from wardwatch.engine.models.manifest import Manifest
from wardwatch.engine.models.model import Model
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.training.dataset import Dataset, TrainingError, labs_among
from wardwatch.training.export.to_json import to_nomogram, to_rules
from wardwatch.training.export.to_onnx import to_onnx
from wardwatch.training.fitting import Fitted
from wardwatch.training.learners.classical import Estimator
from wardwatch.training.learners.tree import TreeLearner
from wardwatch.training.pooling import masked

TOLERANCE = 0.001


@dataclass(frozen=True)
class Artifact:
    model: Model
    weights: bytes


def version_of(weights: bytes, manifest: Mapping[str, Any]) -> str:
    """Anything that could change an assessment changes the version, and so the assessments' ids."""
    return f"1-{sha256(weights + repr(dict(manifest)).encode()).hexdigest()[:8]}"


def input_spec(name: str, data: Dataset, required: bool) -> dict[str, Any]:
    values, analyte = data.column(name)[~np.isnan(data.column(name))], ANALYTES[name]
    spec = {"name": name, "unit": analyte.unit, "required": required}
    if analyte.choices:
        return spec | {"reference": float(values.mean() > 0.5)}
    return spec | {"reference": float(np.median(values)), "training_range": (float(values.min()), float(values.max()))}


def export(fitted: Fitted, data: Dataset, fewest_labs: int, about: Mapping[str, Any]) -> Artifact:
    """`about` has the manifest's name, title, bands and the like."""
    learner, required = fitted.learner, set(fitted.inputs if fitted.preparation.missing == "complete" else ("age",))
    if isinstance(learner, TreeLearner):
        scorer, weights = "rules", to_rules(fitted, learner.root)
        if learner.root.branches:  # without the first test's input, a tree knows nothing
            required.add(fitted.features[learner.root.column])
    elif isinstance(learner, Estimator) and fitted.preparation.scale == "linear":
        scorer, weights, required = "nomogram", to_nomogram(fitted, learner, data), set(fitted.inputs)
    else:
        scorer, weights = "onnx", to_onnx(fitted)
    labs = labs_among(fitted.inputs)
    fields = {
        **about,
        "scorer": scorer,
        "weights": "model.onnx" if scorer == "onnx" else "weights.json",
        "inputs": [input_spec(name, data, name in required) for name in fitted.inputs],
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
    answers = model.score_many(rows.named_columns(fitted.inputs))
    answered = answers.status != "insufficient_data"
    gap = float(np.abs(answers.probability - fitted.predict(rows))[answered].max(initial=0))
    if not gap <= TOLERANCE:
        raise TrainingError(f"the exported model differs from its learner by up to {gap:.2g}, so it was not written")
    return gap
