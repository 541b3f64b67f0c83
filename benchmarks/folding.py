"""The folded GNAM beside the ensemble that it stands for, both in ONNX Runtime. The patients are synthetic."""

from functools import partial

import numpy as np

from wardwatch.engine.models.onnx import open_session
from wardwatch.training.data.arrays import expit
from wardwatch.training.data.dataset import Dataset
from wardwatch.training.export.graph import INPUT, Graph
from wardwatch.training.export.to_onnx import prepared, to_onnx
from wardwatch.training.learners.gnam import Gnam, GnamSettings
from wardwatch.training.pipeline.fitting import Fitter, Method
from wardwatch.training.recipes.gnam import GnamRecipe

INPUTS = GnamRecipe.paper_inputs


def whole_ensemble(fitted):
    """Return a graph that runs all members and inputs as batched matrix products, the fastest way."""
    gnam = fitted.learner
    graph = Graph(len(INPUTS))

    def stacked(pick):
        return np.stack([pick(member) for member in gnam.members])

    rows = graph("Unsqueeze", graph("Transpose", prepared(graph, fitted)), [2])
    ramps = graph("Mul", graph("Sub", rows, stacked(lambda m: m["onset"])), stacked(lambda m: np.exp(m["steepness"])))
    units = graph("Clip", ramps, 0.0, 1.0)
    for depth in range(len(gnam.members[0]["layers"]) - 1):
        matrix, bias = (stacked(lambda m, depth=depth, part=part: m["layers"][depth][part]) for part in (0, 1))
        units = graph("Relu", graph("Add", graph("MatMul", units, matrix), bias))
    total = graph("ReduceSum", graph("MatMul", units, stacked(lambda m: m["layers"][-1][0])), [0, 1], keepdims=0)
    scale = gnam.stretch / len(gnam.members)
    log_odds = graph("Add", graph("Mul", total, scale), gnam.bias - scale * gnam.centres.sum())
    return graph.finish(probabilities=graph("Sigmoid", log_odds))


def folded_gnam(per_call):
    """Yield, for one row and for many, their number, the folded graph's time, and the ensemble's."""
    random = np.random.default_rng(0)
    values = random.lognormal(3.3, 0.3, (2000, len(INPUTS)))
    died = random.random(2000) < expit((values[:, :4].sum(axis=1) - 125) / 12)
    values[random.random(values.shape) < 0.1] = np.nan
    data = Dataset.of(dict(zip(INPUTS, values.T, strict=True)), died).take(np.arange(1000))
    fitted = Fitter(data, 0).fit(Method("", partial(Gnam, settings=GnamSettings(most_steps=200)), INPUTS))
    sessions = [open_session(graph) for graph in (to_onnx(fitted), whole_ensemble(fitted))]
    for rows in (1, 1000):
        runs = [partial(s.run, ["probabilities"], {INPUT: values[-rows:].astype(np.float32)}) for s in sessions]
        gap = np.abs(runs[0]()[0] - runs[1]()[0]).max()
        assert gap < 0.001, gap
        yield rows, per_call(runs[0], 1000 // rows), per_call(runs[1], 100 // rows + 1, 3)
