"""Models exported to ONNX, with their imputation, scaling and calibration inside the graph."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wardwatch.engine.models.manifest import Manifest
from wardwatch.engine.models.scorer import Attribution, Attributions, Prediction, Predictions, Scorer
from wardwatch.engine.records.table import Floats

_PRECISIONS = {"tensor(float)": np.float32, "tensor(double)": np.float64}
# Rows per run. It bounds the memory of a wide network, and keeps its layers in the processor's cache.
_CHUNK = 4096
_MOST_THREADS = 4
# A forest's votes, summed in single precision, can come to this much over 1.
_ROUNDING = 1e-5


def open_session(graph: bytes) -> Any:
    """Return a quiet ONNX Runtime session on one thread, for a graph that names no other file."""
    # ONNX Runtime reports usage to its maker unless this is set before it is first imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = 4
    # A graph may name other files for its weights. Looking for them under this file, which is no folder, finds none.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", __file__)
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"], enable_fallback=0)


class OnnxScorer(Scorer):
    """Runs a graph from one matrix of inputs to `probabilities`, whose last column is that of the outcome.

    An additive model may also give `contributions`: log-odds per input, with its baseline in one more column.
    """

    fills_gaps = True
    # A block of this size costs a live ward little more than one row does.
    block_size = 32

    def __init__(self, manifest: Manifest, weights: bytes) -> None:
        super().__init__(manifest)
        self._weights = weights
        try:
            self._session = open_session(weights)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise ValueError(f"not a self-contained ONNX graph that this ONNX Runtime can run: {error}") from None
        inputs = self._session.get_inputs()
        width = len(manifest.inputs)
        if len(inputs) != 1 or inputs[0].type not in _PRECISIONS or inputs[0].shape[1:] != [width]:
            raise ValueError(f"the graph must take one float matrix with {width} columns, one per input")
        self._input = inputs[0].name
        self._precision = _PRECISIONS[inputs[0].type]
        outputs = {output.name: output.type for output in self._session.get_outputs()}
        if outputs.get("probabilities") not in _PRECISIONS:
            raise ValueError("the graph needs a float output named 'probabilities' (in skl2onnx, set zipmap to False)")
        self._is_additive = "contributions" in outputs
        self._try_out()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.manifest, self._weights)

    def _try_out(self) -> None:
        """Refuse a graph that cannot score now, rather than at the first patient."""
        typical = self.references()
        gaps = [np.nan if not spec.required and spec.fill is None else spec.reference for spec in self.manifest.inputs]
        rows = np.array([typical, gaps], dtype=np.float64)
        try:
            scores = self._run("probabilities", rows)
            shares = self._run("contributions", rows) if self._is_additive else None
        except Exception as error:
            raise ValueError(f"the graph fails on two rows of the reference patient: {error}") from None
        if scores.shape[1] > 2 or not ((scores >= -1e-6) & (scores <= 1 + 1e-6)).all():
            raise ValueError("the graph gives no probability for the reference patient, whole or with allowed gaps")
        if shares is not None and shares.shape != (2, len(typical) + 1):
            raise ValueError("'contributions' needs a column per input and one for the baseline")

    def _run(self, output: str, rows: Floats) -> Floats:
        """Return an output as a matrix, with a row for each of `rows`. Many rows are shared between threads."""
        if len(rows) <= _CHUNK:
            return self._run_once(output, rows).astype(np.float64)
        chunks = [rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK)]
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
            return np.concatenate(list(pool.map(partial(self._run_once, output), chunks)), dtype=np.float64)

    def _run_once(self, output: str, rows: Floats | list[Sequence[float]]) -> NDArray[Any]:
        (answers,) = self._session.run([output], {self._input: np.ascontiguousarray(rows, dtype=self._precision)})
        return np.reshape(answers, (len(rows), -1))

    def predict(self, row: Sequence[float]) -> Prediction:
        probability = self._run_once("probabilities", [row]).item(-1)
        return (probability, None, None) if 0 <= probability <= 1 else super().predict(row)

    def predict_many(self, rows: Floats) -> Predictions:
        probability = self._run("probabilities", rows)[:, -1] if len(rows) else np.empty(0)
        clipped = probability.clip(0, 1)
        return Predictions(np.where(np.abs(clipped - probability) < _ROUNDING, clipped, np.nan))

    def attribute(self, row: Sequence[float]) -> Attribution | None:
        if not self._is_additive:
            return super().attribute(row)
        *effects, baseline = self._run_once("contributions", [row])[0].tolist()
        return "log-odds", baseline, effects

    def attribute_many(self, rows: Floats) -> Attributions:
        if not self._is_additive or not len(rows):
            return super().attribute_many(rows)
        contributions = self._run("contributions", rows)
        return Attributions.on_scale("log-odds", contributions[:, -1], contributions[:, :-1])
