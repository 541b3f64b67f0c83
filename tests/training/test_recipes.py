"""Each recipe in its quick mode."""

import json
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from support import score, simulated, wardwatch
from wardwatch.engine import load
from wardwatch.training.cohorts import load_cohort
from wardwatch.training.data.dataset import Dataset
from wardwatch.training.pipeline.study import Options, Study
from wardwatch.training.pooled.recipe import build
from wardwatch.training.recipes import RECIPES
from wardwatch.training.run.train import train

PICTURES = {"lnlca": 4, "cart": 4, "gnam": 4, "dnn": 5, "blood5": 5}


@pytest.fixture(scope="module")
def tongji(pooled):
    return pooled.take(pooled.site == "tongji")


def run(recipe, data, out, **options):
    train(RECIPES[recipe], Study(data, Options(quick=True, **options), lambda _: None), out)
    return json.loads((out / "report.json").read_text())


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_writes_a_model_and_a_self_contained_report(recipe, tongji, tongji_fhir, tmp_path):
    figures = run(recipe, tongji, tmp_path)
    assert figures["cross_validation"]["auroc"] > figures["cross_validation"]["age_alone"] > 0.8
    assert any(row["status"] == "scored" for row in score(tongji_fhir / "first", model=tmp_path).rows)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"] * PICTURES[recipe]
    assert "tongji-" not in page
    assert all(
        words in load(tmp_path).card for words in ("quick trial", "Age alone", "The paper's own figure", "departs")
    )
    if recipe == "lnlca":
        assert len(set(list(figures["selection"])[:10]) & set(RECIPES["lnlca"].paper_inputs)) >= 4
        assert (len(figures["inputs"]), figures["cross_validation"]["auroc"] >= 0.95) == (5, True)


@pytest.mark.parametrize("recipe", RECIPES)
def test_with_outcomes_shuffled_a_recipe_finds_nothing(recipe, tongji, tmp_path):
    # Chance alone moves an AUROC on this many patients by 0.03, so this allows three times that.
    shuffled = replace(tongji, died=np.random.default_rng(0).permutation(tongji.died))
    assert run(recipe, shuffled, tmp_path)["cross_validation"]["auroc"] == pytest.approx(0.5, abs=0.1)


def test_two_hospitals_give_five_scenarios_and_their_names_stay_text(tmp_path):
    run("blood5", Dataset.pooled([simulated(400, 0, "<script>$x"), simulated(300, 1, "$\\b|$")]), tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "External validation" in page
    assert "&lt;script&gt;$x to $\\b|$" in page
    assert "<script>" not in page


def as_table(data, path):
    names = ["age", "ldh", "crp", "sodium", "ast"]
    rows = np.column_stack([np.arange(len(data)), data.died, data.matrix(names)])
    np.savetxt(path, rows, "%g", ",", header=f"patient,died,{','.join(names)}", comments="")
    return path


def test_the_command_trains_on_a_users_table_and_repeats_itself(tmp_path):
    table, other = as_table(simulated(400), tmp_path / "own.csv"), as_table(simulated(300, 1), tmp_path / "other.csv")
    for out in ("a", "b"):
        options = ["--cohort", table, "--external", other, "--inputs", "age,ldh,crp", "--name", "ours", "--quick"]
        assert wardwatch("train", "lnlca", *options, "--out", tmp_path / out).status == 0
    assert [(tmp_path / "a" / name).read_bytes() for name in ("manifest.json", "report.html")] == [
        (tmp_path / "b" / name).read_bytes() for name in ("manifest.json", "report.html")
    ]
    model = load(tmp_path / "a")
    assert (model.name, model.inputs) == ("ours", ("age", "ldh", "crp"))
    assert "| External | 300 (100%)" in model.card
    assert "own.csv" not in model.card
    assert "not empty" in wardwatch("train", "lnlca", "--cohort", table, "--out", tmp_path / "a").err


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda data: data.take(~data.died), [], "only one class"),
        (lambda data: data.take(np.arange(60)), [], "too few events: gnam needs at least 50"),
        (lambda data: data.with_columns(["ast"], 30 + 100 * data.died[:, None]), [], "ast alone tells who died"),
        (lambda data: data, ["--missing", "knn"], "patients' rows"),
        (lambda data: data, ["--learner", "svm"], "can write these learners"),
        (lambda data: data, ["--exclude", "ast"], "too few inputs"),
    ],
)
def test_the_command_refuses_with_a_reason_and_writes_nothing(tmp_path, change, options, message):
    table = as_table(change(simulated(400)), tmp_path / "own.csv")
    refused = wardwatch("train", "gnam", "--cohort", table, "--quick", "--out", tmp_path / "model", *options)
    assert (refused.status, list(tmp_path.glob("model/*"))) == (2, [])
    assert message in refused.err


def test_without_the_extra_the_command_says_what_to_install(tmp_path):
    code = "import sys; sys.modules['sklearn'] = None; from wardwatch.adapters.cli.app import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code, "train", "cart", "--out", tmp_path], capture_output=True, text=True
    )
    assert (done.returncode, "pip install '.[train]'" in done.stderr) == (2, True)


def test_the_pooled_recipe_builds_in_its_quick_mode(pooled, data, tmp_path):
    """On a sample, and with a stand-in for the external cohort."""
    sample = pooled.take((np.arange(len(pooled)) % 5 == 0) | (pooled.site != "montefiore"))
    model = build(
        Study(sample, Options(quick=True), lambda _: None), load_cohort("tongji", data), simulated(), tmp_path
    )
    assert load(tmp_path).version == model.version
    assert all(title in load(tmp_path).card for title in ("| Stacked |", "## Through the stay"))
