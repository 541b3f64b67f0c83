import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from skl2onnx import to_onnx
from sklearn.calibration import CalibratedClassifierCV
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from support import manifest
from wardwatch.engine import ModelError, load, save
from wardwatch.engine.models.conformance import check_model

NAMES = ["age", "ldh", "crp"]
MANIFEST = manifest(
    NAMES, "onnx", {"age": 60, "ldh": 300, "crp": 50}, ["ldh", "crp"], max_missing=1, weights="model.onnx"
)


@pytest.fixture(scope="module")
def fitted():
    random = np.random.default_rng(0)
    rows = random.uniform([20, 120, 1], [95, 900, 300], (5000, 3))
    died = random.random(5000) < 1 / (1 + np.exp(7 - rows @ [0.05, 0.004, 0.008]))
    rows[::7, 1] = np.nan
    learner = make_pipeline(SimpleImputer(), StandardScaler(), CalibratedClassifierCV(LogisticRegression(), cv=2))
    return learner.fit(rows, died.astype(int)), rows


def saved(folder, graph):
    save(folder, MANIFEST, graph.SerializeToString(), "A card")
    return folder


def exported(learner, rows, zipmap=False):
    return to_onnx(learner, rows[:1].astype(np.float32), options={"zipmap": zipmap})


def test_an_skl2onnx_export_scores_as_its_learner_does(fitted, tmp_path):
    learner, rows = fitted
    model = load(saved(tmp_path, exported(learner, rows)))
    check_model(model)
    expected = learner.predict_proba(rows)[:, 1]
    np.testing.assert_allclose(model.score_many(dict(zip(NAMES, rows.T, strict=True))).probability, expected, atol=1e-5)
    answer = model.score(dict(zip(NAMES, rows[0], strict=True)))
    assert (answer.probability, answer.imputed) == (pytest.approx(expected[0], abs=1e-5), ("ldh",))
    assert model.score({"age": 70}).missing == ("ldh", "crp")
    assert model.score({"ldh": 300, "crp": 50}).missing == ("age",)
    assert model.score({"age": 55, "ldh": 800, "crp": 60}).explain().drivers() == ["LDH 800 U/L", "CRP 60 mg/L"]


def test_a_graph_that_cannot_keep_the_manifests_promises_is_refused(fitted, tmp_path):
    learner, rows = fitted
    whole = rows[1:7]
    without_imputer = LogisticRegression().fit(whole, [0, 1] * 3)
    for graph, fault in [
        (exported(learner, rows, zipmap=True), "zipmap"),
        (exported(LogisticRegression().fit(whole[:, :2], [0, 1] * 3), whole[:, :2]), "3 columns"),
        (exported(without_imputer, whole), "allowed gaps"),
    ]:
        with pytest.raises(ModelError, match=fault):
            load(saved(tmp_path, graph))
    save(tmp_path, MANIFEST, b"not a graph", "A card")
    with pytest.raises(ModelError, match="ONNX graph"):
        load(tmp_path)


def additive_graph():
    nodes = [
        helper.make_node("IsNaN", ["x"], ["gap"]),
        helper.make_node("Where", ["gap", "zero", "x"], ["filled"]),
        helper.make_node("Gemm", ["filled", "slopes", "offsets"], ["contributions"]),
        helper.make_node("ReduceSum", ["contributions", "axis"], ["logit"]),
        helper.make_node("Sigmoid", ["logit"], ["probabilities"]),
    ]
    constants = {"zero": 0, "slopes": np.eye(3, 4) * 0.01, "offsets": [0, 0, 0, -4]}
    tensors = [numpy_helper.from_array(np.array(value, np.float32), name) for name, value in constants.items()]
    tensors.append(numpy_helper.from_array(np.array([1]), "axis"))
    shapes = {"x": 3, "probabilities": 1, "contributions": 4}
    first, *outputs = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, n]) for name, n in shapes.items())
    graph = helper.make_graph(nodes, "additive", [first], outputs, tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def test_an_additive_graph_explains_itself_exactly(tmp_path):
    model = load(saved(tmp_path, additive_graph()))
    check_model(model)
    explanation = model.score({"age": 70, "ldh": 300, "crp": 50}).explain()
    assert (explanation.scale, explanation.baseline) == ("log-odds", -4)
    assert explanation.contributions == pytest.approx({"age": 0.7, "ldh": 3, "crp": 0.5})


@pytest.mark.parametrize("location", ["beside.bin", "../beside.bin", "{folder}/beside.bin"])
def test_a_graph_cannot_take_weights_from_another_file(tmp_path, monkeypatch, location):
    graph = additive_graph()
    slopes = graph.graph.initializer[1]
    (tmp_path / "beside.bin").write_bytes(slopes.raw_data)
    onnx.external_data_helper.set_external_data(slopes, location.format(folder=tmp_path))
    slopes.ClearField("raw_data")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ModelError, match="self-contained"):
        load(saved(tmp_path / "model", graph))


def test_loading_a_graph_leaves_no_telemetry_behind(tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("ORT_", "XDG_", "CI"))}
    code = f"from wardwatch.engine import load; load({str(saved(tmp_path / 'model', additive_graph()))!r})"
    subprocess.run([sys.executable, "-c", code], env=environment | {"HOME": str(home)}, check=True)
    assert list(home.iterdir()) == []
