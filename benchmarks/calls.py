"""From Python: one call, its explanation and a million rows, for each model; and the start."""

import os
import sys
from functools import partial

import numpy as np
from folding import folded_gnam
from harness import WARDWATCH, command, per_call, show
from lightgbm import LGBMClassifier
from skl2onnx import to_onnx
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from wardwatch.engine import load, shipped_models
from wardwatch.engine.models.onnx import open_session

PATIENT = {
    "age": 70,
    "sex": "male",
    "ldh": 420.0,
    "crp": 95.0,
    "lymphocytes_pct": 12.0,
    "neutrophils_pct": 81.0,
    "lymphocytes_abs": 0.8,
    "wbc": 7.0,
    "platelets": 200.0,
    "creatinine": 1.2,
    "urea_nitrogen": 25.0,
    "ast": 50.0,
    "spo2": 92.0,
    "respiratory_rate": 24.0,
    "heart_rate": 135.0,
    "systolic_bp": 95.0,
    "gcs": 14.0,
    "comorbidities": 1.0,
    "esr": 40.0,
    "aptt": 35.0,
}
ROWS = 10**6
TRAINING_ROWS = 5000


def peer_of(kind):
    """Return the name and the estimator of scikit-learn's nearest kind of model."""
    if kind in ("nomogram", "news2"):
        return "logistic regression", LogisticRegression(max_iter=1000)
    if kind == "rules":
        return "tree", DecisionTreeClassifier(max_depth=4)
    return "booster and imputer", make_pipeline(SimpleImputer(), HistGradientBoostingClassifier(early_stopping=False))


def one_model(name):
    model = load(name)
    values = {key: value for key, value in PATIENT.items() if key in model.inputs}
    assert model.score(values).status == "scored"

    # The peers take sex as a number, and wardwatch takes it as a word.
    random = np.random.default_rng(0)
    numbers = {key: random.uniform(0.8, 1.05, ROWS) * (1 if key == "sex" else value) for key, value in values.items()}
    columns = dict(numbers)
    if "sex" in columns:
        columns["sex"] = np.where(numbers["sex"] > 0.9, "male", "female")
    training = np.column_stack([column[:TRAINING_ROWS] for column in numbers.values()])
    died = random.random(TRAINING_ROWS) < 0.2
    row = training[:1].astype(np.float32)
    title, peer = peer_of(model.manifest.scorer)
    peer.fit(training, died)

    ours = per_call(partial(model.score, values), 2000)
    if model.manifest.scorer in ("nomogram", "news2", "rules"):
        session = open_session(to_onnx(peer, row, options={"zipmap": False}).SerializeToString())
        bare = partial(session.run, ["probabilities"], {session.get_inputs()[0].name: row})
        show(f"`{name}`, one call", ours, f"A {title} in ONNX Runtime", per_call(bare, 2000))
    else:
        show(f"`{name}`, one call", ours, f"scikit-learn's {title}", per_call(partial(peer.predict_proba, row), 100))

    ours = per_call(partial(model.score_many, columns), repeat=3)
    theirs = per_call(lambda: peer.predict_proba(np.column_stack(list(numbers.values()))), repeat=3)
    show(f"`{name}`, a million rows", ours, f"scikit-learn's {title}", theirs)

    booster = LGBMClassifier(verbose=-1).fit(training, died).booster_
    ours = per_call(lambda: model.score(values).explain(), 50)
    theirs = per_call(partial(booster.predict, row, pred_contrib=True), 50)
    show(f"`{name}`, a call and its explanation", ours, "LightGBM's SHAP values", theirs)


def run():
    for name in shipped_models():
        one_model(name)
    for rows, ours, theirs in folded_gnam(per_call):
        show(f"The folded GNAM's graph, {rows:,} at a time", ours, "Its 500 networks in ONNX Runtime", theirs)
    other = os.environ.get("WARDWATCH_HEALTHCHAIN_PYTHON")
    peer = "HealthChain 0.15, imports alone"
    theirs = other and command(other, "-c", "import healthchain.io, healthchain.pipeline")
    for name in ("lnlca", "covid-pooled", "dnn"):
        script = f"from wardwatch.engine import load; assert load({name!r}).score({PATIENT}).band"
        show(f"Cold start to a first `{name}` score", command(sys.executable, "-c", script, repeat=5), peer, theirs)
    show("`wardwatch demo`", command(WARDWATCH, "demo", repeat=5), peer, theirs)
