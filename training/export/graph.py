"""A small builder of ONNX graphs. Nodes name their own outputs, and arrays become constants."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSET, ML_OPSET = 15, 2
INPUT = "inputs"


class Graph:
    def __init__(self, width: int) -> None:
        self._width = width
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        output = f"n{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        name = f"c{len(self._constants)}"
        self._constants.append(
            numpy_helper.from_array(array.astype(np.float32) if array.dtype.kind == "f" else array, name)
        )
        return name

    def include(self, model: onnx.ModelProto, rows: str, output: str) -> str:
        """Runs another converter's graph on `rows`."""
        graph = onnx.compose.add_prefix(model, "learner_").graph
        self._nodes += [helper.make_node("Identity", [rows], [graph.input[0].name]), *graph.node]
        self._constants += graph.initializer
        return f"learner_{output}"

    def finish(self, **outputs: str) -> bytes:
        nodes = [*self._nodes, *(helper.make_node("Identity", [source], [name]) for name, source in outputs.items())]
        matrix = helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, [None, self._width])
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, None]) for name in outputs]
        graph = helper.make_graph(nodes, "wardwatch", [matrix], results, self._constants)
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", ML_OPSET)]
        return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString())
