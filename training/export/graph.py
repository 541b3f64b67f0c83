"""A small builder of ONNX graphs. Nodes name their own outputs, and arrays become constants."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OPSET = 15
ML_OPSET = 2
INPUT = "inputs"


class Graph:
    """A graph whose one input, `INPUT`, is a matrix with `width` columns."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return its output's name. Each input is such a name, or a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        output = f"n{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def constant(self, value: Any) -> str:
        """Add a constant, in single precision if it has fractions, and return its name."""
        array = np.asarray(value)
        if array.dtype.kind == "f":
            array = array.astype(np.float32)
        name = f"c{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return name

    def include(self, model: onnx.ModelProto, rows: str, output: str) -> str:
        """Add another converter's graph, run on `rows`, and return the new name of one of its outputs."""
        graph = onnx.compose.add_prefix(model, "learner_").graph
        self._nodes += [helper.make_node("Identity", [rows], [graph.input[0].name]), *graph.node]
        self._constants += graph.initializer
        return f"learner_{output}"

    def finish(self, **outputs: str) -> bytes:
        """Return the content of an ONNX file. Each keyword names one of its outputs."""
        nodes = [*self._nodes, *(helper.make_node("Identity", [source], [name]) for name, source in outputs.items())]
        matrix = helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, [None, self._width])
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, None]) for name in outputs]
        graph = helper.make_graph(nodes, "wardwatch", [matrix], results, self._constants)
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", ML_OPSET)]
        return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString())
