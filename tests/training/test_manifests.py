"""A trained or recalibrated model says whom it is for, what it predicts, what starts it, and which inputs it needs."""

import json

import numpy as np
import pytest

from support import ABOUT, wardwatch
from wardwatch.engine import Ward, load
from wardwatch.engine.records import Result
from wardwatch.engine.site import Site
from wardwatch.training.data.admissions import load_dataset
from wardwatch.training.data.history import load_history
from wardwatch.training.export.artifact import check_export, export
from wardwatch.training.learners.boosting import LightGbm
from wardwatch.training.learners.cart import Cart
from wardwatch.training.learners.classical import logistic
from wardwatch.training.local.recalibration import recalibrated
from wardwatch.training.local.scores import score_cohort
from wardwatch.training.pipeline.fitting import Fitter, Method
from wardwatch.training.pipeline.study import Options, Study
from wardwatch.training.recipes import RECIPES

MOTTLING = ["absent", "knees", "thighs"]
GALANIN = {"name": "galanin", "kind": "lab", "unit": "ng/mL", "limits": [0, 500], "normal": {"low": 20, "typical": 30}}
SITE = Site(inputs=[GALANIN, {"name": "mottling", "kind": "vital", "choices": MOTTLING}])
SIZE = 400


def table(folder, names, **more):
    """Write a cohort whose risk rises with CRP, pulse and mottling, and falls with galanin."""
    random = np.random.default_rng(0)
    severity = random.normal(size=SIZE)

    def following(mean, slope):
        return (mean + slope * (severity + random.normal(size=SIZE))).clip(1).round()

    columns = {
        "age": random.integers(30, 90, SIZE),
        "crp": following(100, 20),
        "platelets": following(220, -20),
        "heart_rate": following(95, 10),
        "respiratory_rate": following(22, 2),
        "galanin": following(22, -4),
        "mottling": np.array(MOTTLING)[np.digitize(severity + random.normal(size=SIZE), [0, 1])],
    }
    died = (random.random(SIZE) < 1 / (1 + np.exp(1 - 2 * severity))).astype(int)
    columns = {"patient": range(SIZE), "died": died, **{name: columns[name] for name in names}, **more}
    rows = [columns, *zip(*columns.values(), strict=True)]
    (folder / "cohort.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    return str(folder / "cohort.csv")


@pytest.mark.parametrize(
    ("more", "condition"),
    [({}, None), ({"covid": ["yes"] * SIZE}, "covid"), ({"covid": ["yes"] * (SIZE - 1) + ["no"]}, None)],
)
def test_the_population_has_covid_only_if_every_patient_is_known_to(tmp_path, more, condition):
    cohort = table(tmp_path, ["age", "crp", "platelets"], **more)
    data = load_dataset([cohort])
    fitted = Fitter(data, 0).fit(Method("", logistic, ("age", "crp"), scale="linear"))
    trained = export(fitted, data, 1, ABOUT).model
    for model, trigger in ((trained, "labs"), (recalibrated(load_history(cohort), "covid-pooled")[0], "both")):
        manifest = model.manifest
        assert manifest.population.condition == condition
        assert ("COVID" in manifest.population.description) == bool(condition)
        assert (manifest.format_version, manifest.outcome.words, manifest.trigger) == (2, "death in hospital", trigger)


def test_a_public_cohort_is_known_to_have_covid_until_others_are_pooled_with_it(tmp_path, data):
    assert load_dataset(["mangalore"], data).condition == "covid"
    assert load_dataset(["mangalore", table(tmp_path, ["age", "galanin"])], data, SITE).condition is None


def test_a_model_of_vital_signs_needs_no_lab_to_be_trained_or_to_score(tmp_path):
    cohort = table(tmp_path, ["age", "heart_rate", "respiratory_rate"])
    options = ["--cohort", cohort, "--inputs", "heart_rate,respiratory_rate", "--quick", "--out", tmp_path / "model"]
    run = wardwatch("train", "lnlca", *options)
    assert run.status == 0, run.err
    assert json.loads((tmp_path / "model" / "manifest.json").read_text())["trigger"] == "vitals"
    model = load(tmp_path / "model")
    assert "for adults." in model.card
    signs = {"heart_rate": 140, "respiratory_rate": 34}
    (assessment,) = Ward(model).add(Result("p", "2021-03-01T08:00Z", *each) for each in signs.items())["p"]
    assert assessment.band == "high"
    (scores,) = score_cohort(load_history(cohort), [model])
    assert (scores.band >= 0).sum() == SIZE


@pytest.mark.parametrize(
    "method",
    [
        Method("", logistic, ("galanin", "mottling"), scale="linear"),
        Method("", Cart, ("galanin", "mottling"), scale="cuts", missing="draw"),
        Method("", LightGbm, ("galanin", "mottling"), scale="raw", missing="native", masking=True),
    ],
    ids=["nomogram", "rules", "onnx"],
)
def test_a_model_carries_the_declarations_of_its_inputs(tmp_path, method):
    data = load_dataset([table(tmp_path, ["age", "galanin", "mottling"])], site=SITE)
    fitted = Fitter(data, 0).fit(method)
    model = export(fitted, data, 1, ABOUT).model
    assert model.manifest.declared_inputs == SITE.inputs
    assert check_export(model, fitted, data, 0) < 0.001
    well = model.score({"galanin": 30, "mottling": "absent"})
    ill = model.score({"galanin": 10, "mottling": "thighs"})
    assert ill.probability > 2 * well.probability


def test_every_recipe_offers_the_declared_inputs(tmp_path):
    data = load_dataset([table(tmp_path, ["age", "galanin", "mottling"])], site=SITE)
    for recipe in RECIPES.values():
        assert {"galanin", "mottling"} <= set(recipe(Study(data, Options(), print)).offered)


def test_a_model_is_validated_on_its_own_panels_whatever_it_is_compared_with(tmp_path):
    rows = ["patient,time,died,age,ldh,crp,platelets", "p,2021-03-01 08:00,1,70,,,150"]
    rows += ["p,2021-03-01 09:30,1,70,400,,", "p,2021-03-01 10:30,1,70,,90,"]
    (tmp_path / "t.csv").write_text("\n".join(rows))
    pooled, lnlca = score_cohort(load_history(str(tmp_path / "t.csv")), [load("covid-pooled"), load("lnlca")])
    assert (len(pooled.band), len(lnlca.band)) == (2, 1)
