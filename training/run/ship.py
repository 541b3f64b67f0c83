"""Rebuilds the shipped trained models, and the table that compares all shipped models. Run it with `make models`."""

import shutil
import sys
from pathlib import Path
from time import monotonic

import numpy as np

from wardwatch.engine.models.folder import load
from wardwatch.engine.models.folder_files import CARD, MANIFEST
from wardwatch.engine.models.model import Model
from wardwatch.training.cohorts import POOLED, load_cohort
from wardwatch.training.data.admissions import load_dataset
from wardwatch.training.data.dataset import Dataset
from wardwatch.training.evaluation.metrics import auroc
from wardwatch.training.pipeline.study import Options, Study
from wardwatch.training.pooled.recipe import build
from wardwatch.training.recipes import RECIPES
from wardwatch.training.report.blocks import Block, Section, Table, as_markdown, number
from wardwatch.training.run.train import train

TRAINED = ("cart", "gnam", "dnn", "blood5", "covid-pooled")


def comparison(artifacts: Path, tongji: Dataset, divine: Dataset) -> str:
    """Return the page that compares the COVID-19 models in a folder on two cohorts."""
    shipped = (load(manifest.parent) for manifest in sorted(artifacts.glob(f"*/{MANIFEST}")))
    models = [model for model in shipped if model.manifest.population.condition == "covid"]
    rows = [(f"`{model.name}`", *_figures(model, divine), *_figures(model, tongji)) for model in models]
    measures = ("AUROC", "Age alone", "O/E")
    blocks: list[Block] = [
        f"Each COVID-19 model on the same patients' first values: {len(divine):,} of DIVINE's first wave and "
        f"{len(tongji):,} of "
        "Tongji, which are all the adults with a lab. `make models` writes this page.",
        Table(("Model", "DIVINE: scored", *measures, "Tongji: scored", *measures), rows),
        (
            "No model was fitted or chosen on DIVINE. It has only four labs, so many models cannot score it.",
            "Tongji has nearly every lab, but all models except `cart-hamadan` and `isaric-4c` were fitted "
            "on it, alone or "
            "pooled. Its figures flatter them; their cards have held-out ones.",
            "AUROC, age alone and observed over expected deaths (O/E) are among the patients whom that model scores.",
            "Neither cohort has a coma scale, so `isaric-4c` scores nobody.",
        ),
    ]
    return as_markdown("The models compared", [Section("", blocks)])


def _figures(model: Model, data: Dataset) -> tuple[object, ...]:
    """Return the share that a model scores, and among those its AUROC, that of age, and observed over expected."""
    answers = model.score_many(data.named_columns([name for name in model.inputs if name in data.inputs]))
    is_scored = answers.status == "scored"
    died = data.died[is_scored]
    risk = answers.probability[is_scored]
    # A model that gives only a class is ranked by that.
    rank = (answers.band[is_scored] == "high").astype(float) if np.isnan(risk).all() else risk
    ratio = died.sum() / risk.sum() if is_scored.any() else np.nan
    age = data.column("age")[is_scored]
    return f"{is_scored.mean():.0%}", auroc(died, rank), auroc(died, age), number(ratio, ".2f")


def ship(checkout: Path, names: list[str]) -> None:
    """Train some of the shipped models again into a checkout's `artifacts/`, and rewrite the comparison."""
    pooled = load_dataset(POOLED)
    divine = load_dataset(["divine-wave1"])
    for name in names:
        start = monotonic()
        built = checkout / "build" / "models" / name
        study = Study(pooled, Options(inputs="paper", name=name), progress=lambda _: None)
        if name in RECIPES:
            model = train(RECIPES[name], study, built, divine).model
        else:
            model = build(study, load_cohort("tongji"), divine, built)
        shipped = checkout / "artifacts" / name
        shipped.mkdir(exist_ok=True)
        # The report is not shipped, because it has a dot for each patient.
        for file in (MANIFEST, CARD, model.manifest.weights):
            shutil.copyfile(built / file, shipped / file)
        seconds = monotonic() - start
        print(f"{name} {model.version} in {seconds:.0f} s; its report is {built / 'report.html'}", flush=True)
    page = comparison(checkout / "artifacts", pooled.take(pooled.site == "tongji"), divine)
    (checkout / "docs" / "comparison.md").write_text(page, encoding="utf-8")


if __name__ == "__main__":
    ship(Path.cwd(), sys.argv[1:] or list(TRAINED))
