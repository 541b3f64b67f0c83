"""A whole fitted method as one graph: ratios, scaling, imputation, the learner and its calibration."""

import numpy as np
import onnxmltools
import skl2onnx
from onnx import TensorProto
from onnxmltools.convert.common.data_types import FloatTensorType

from wardwatch.training.data.arrays import Floats
from wardwatch.training.data.dataset import TrainingError
from wardwatch.training.export.graph import INPUT, ML_OPSET, OPSET, Graph
from wardwatch.training.learners import Additive
from wardwatch.training.learners.boosting import LightGbm
from wardwatch.training.learners.classical import Estimator
from wardwatch.training.learners.dnn import Dnn
from wardwatch.training.pipeline.features import RATIOS, SMALLEST_DIVISOR
from wardwatch.training.pipeline.fitting import Fitted
from wardwatch.training.pipeline.preparation import Preparation

# An additive learner's curves are tabulated at this many points each.
_KNOTS = 512


def to_onnx(fitted: Fitted) -> bytes:
    """Return a fit as an ONNX file. Raises `TrainingError` if it would hold patients' rows."""
    graph = Graph(len(fitted.inputs))
    learner = fitted.learner
    rows = prepared(graph, fitted)
    if isinstance(learner, Additive) and fitted.features == fitted.inputs:
        return _folded(graph, rows, fitted, learner)
    log_odds = graph("Add", graph("Mul", _log_odds(graph, rows, fitted), fitted.slope), fitted.intercept)
    return graph.finish(probabilities=graph("Sigmoid", log_odds))


def prepared(graph: Graph, fitted: Fitted) -> str:
    """Add the nodes that do what `Fitted.prepared` does, and return the name of their output."""
    preparation = fitted.preparation
    rows = _features(graph, fitted)
    if preparation.missing == "knn":
        raise TrainingError("KNN imputation cannot be exported: the model would hold the training patients' rows")
    if preparation.merged_high.any():
        low = preparation.merged_low
        high = preparation.merged_high
        beyond = graph("Sub", rows, _clipped(graph, rows, low, high))
        is_merged_gap = graph("And", graph("IsNaN", rows), high > 0)
        rows = graph("Add", graph("Where", is_merged_gap, 0.0, beyond), (low + high) / 2)
    gaps = graph("IsNaN", rows) if preparation.missing not in ("native", "complete") else None
    if preparation.scale == "standard":
        rows = _clipped(graph, rows, preparation.lower_bound, preparation.upper_bound)
        if preparation.is_logged.any():
            rows = graph("Where", preparation.is_logged, graph("Log", graph("Add", rows, preparation.shift)), rows)
    if preparation.scale != "raw":
        rows = graph("Div", graph("Sub", rows, preparation.centre), preparation.spread)
    if gaps is None:
        return rows
    if preparation.imputer:
        return _imputed(graph, rows, gaps, preparation)
    return graph("Where", gaps, preparation.fill, rows)


def _clipped(graph: Graph, rows: str, low: Floats | float, high: Floats | float) -> str:
    return graph("Min", graph("Max", rows, low), high)


def _features(graph: Graph, fitted: Fitted) -> str:
    if fitted.features == fitted.inputs:
        return INPUT
    columns = []
    for feature in fitted.features:
        first, *others = (
            graph("Gather", INPUT, [fitted.inputs.index(n)], axis=1) for n in RATIOS.get(feature, (feature,))
        )
        for factor in others[:-1]:
            first = graph("Mul", first, factor)
        if others:
            # Max is not used here, because it may turn a gap into a number.
            divisor = graph("Where", graph("Less", others[-1], SMALLEST_DIVISOR), SMALLEST_DIVISOR, others[-1])
            first = graph("Div", first, divisor)
        columns.append(first)
    return graph("Concat", *columns, axis=1)


def _imputed(graph: Graph, rows: str, gaps: str, preparation: Preparation) -> str:
    """Fill the gaps by each regression of the iterative imputer in turn."""
    width = len(preparation.features)
    own_gaps = [graph("And", gaps, np.arange(width) == column) for column in range(width)]
    rows = graph("Where", gaps, preparation.imputer.initial_imputer_.statistics_, rows)
    for step in preparation.imputer.imputation_sequence_:
        slopes = np.zeros((width, 1))
        slopes[step.neighbor_feat_idx, 0] = step.estimator.coef_
        estimate = graph("Gemm", rows, slopes, [float(step.estimator.intercept_)])
        rows = graph("Where", own_gaps[step.feat_idx], estimate, rows)
    return graph("Where", gaps, _clipped(graph, rows, preparation.scaled_min, preparation.scaled_max), rows)


def _log_odds(graph: Graph, rows: str, fitted: Fitted) -> str:
    learner = fitted.learner
    width = len(fitted.features)
    if isinstance(learner, Dnn):
        for matrix, bias in learner.layers[:-1]:
            rows = graph("Relu", graph("Gemm", rows, matrix, bias))
        return graph("Gemm", rows, *learner.layers[-1])
    if isinstance(learner, LightGbm):
        shape = [("rows", FloatTensorType([None, width]))]
        model = onnxmltools.convert_lightgbm(learner.booster, initial_types=shape, zipmap=False, target_opset=OPSET)
    elif isinstance(learner, Estimator):
        opsets = {"": OPSET, "ai.onnx.ml": ML_OPSET}
        sample = np.zeros((1, width), dtype=np.float32)
        model = skl2onnx.to_onnx(learner.estimator, sample, options={"zipmap": False}, target_opset=opsets)
    else:
        raise TrainingError(f"{type(learner).__name__} is for comparison only, and cannot be exported")
    by_class = graph.include(model, rows, "probabilities")
    risk = graph("Clip", graph("Gather", by_class, [1], axis=1), 1e-6, 1 - 1e-6)
    return graph("Log", graph("Div", risk, graph("Sub", 1.0, risk)))


def _folded(graph: Graph, rows: str, fitted: Fitted, learner: Additive) -> bytes:
    """An additive learner is one curve per input, so the graph looks each up in a table and runs no network."""
    preparation = fitted.preparation
    low = np.minimum(preparation.scaled_min, preparation.fill)
    high = np.maximum(preparation.scaled_max, preparation.scaled_min + 1e-3)
    curves = fitted.slope * learner.terms(np.linspace(low, high, _KNOTS))
    position = graph("Clip", graph("Mul", graph("Sub", rows, low), (_KNOTS - 1) / (high - low)), 0.0, _KNOTS - 1.0)
    knot = graph("Floor", position)
    index = graph("Add", graph("Cast", knot, to=TensorProto.INT64), np.arange(len(low)) * _KNOTS)
    rise = graph("Gather", np.diff(curves, axis=0, append=curves[-1:]).T.ravel(), index)
    terms = graph("Add", graph("Gather", curves.T.ravel(), index), graph("Mul", rise, graph("Sub", position, knot)))
    baseline = np.array(fitted.intercept + fitted.slope * learner.bias)
    # The baseline goes in a last column, after the inputs' terms.
    contributions = graph("Pad", terms, [0, 0, 0, 1], baseline)
    return graph.finish(
        probabilities=graph("Sigmoid", graph("ReduceSum", contributions, [1])), contributions=contributions
    )
