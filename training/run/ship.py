"""Rebuilds the shipped trained models, and the table that compares all shipped models. Run it with `make models`."""

import shutil
import sys
from pathlib import Path
from time import monotonic

import numpy as np

from wardwatch.engine.models.folder import CARD, MANIFEST, load
from wardwatch.training.cohorts import POOLED, load_cohort
from wardwatch.training.data.admissions import load_dataset
from wardwatch.training.data.dataset import Dataset
from wardwatch.training.evaluation.metrics import auroc
from wardwatch.training.pipeline.study import Options, Study
from wardwatch.training.pooled.recipe import build
from wardwatch.training.recipes import RECIPES
from wardwatch.training.report.blocks import Block, Section, Table, as_markdown
from wardwatch.training.run.train import train

TRAINED = ("cart", "gnam", "dnn", "blood5", "covid-pooled")


def comparison(artifacts: Path, tongji: Dataset, divine: Dataset) -> str:
    models = [load(manifest.parent) for manifest in sorted(artifacts.glob(f"*/{MANIFEST}"))]
    rows = []
    for model in models:
        cells: list[object] = [f"`{model.name}`"]
        for data in (divine, tongji):
            answers = model.score_many(data.named_columns([name for name in model.inputs if name != "comorbidities"]))
            scored = answers.status == "scored"
            died, risk = data.died[scored], answers.probability[scored]
            # A model that gives only a class is ranked by that.
            rank = (answers.band[scored] == "high").astype(float) if np.isnan(risk).all() else risk
            ratio = died.sum() / risk.sum() if scored.any() else np.nan
            age = data.column("age")[scored]
            cells += [
                f"{scored.mean():.0%}",
                auroc(died, rank),
                auroc(died, age),
                "-" if np.isnan(ratio) else f"{ratio:.2f}",
            ]
        rows.append(cells)
    measures = ("AUROC", "Age alone", "O/E")
    blocks: list[Block] = [
        f"Each shipped model on the same patients' first values: {len(divine):,} of DIVINE's first wave and "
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


def ship(checkout: Path, names: list[str]) -> None:
    pooled, divine = load_dataset(POOLED), load_dataset(["divine-wave1"])
    for name in names:
        start, work, folder = monotonic(), checkout / "build" / "models" / name, checkout / "artifacts" / name
        study = Study(pooled, Options(inputs="paper", name=name), lambda _: None)
        if name in RECIPES:
            model = train(RECIPES[name], study, work, divine).model
        else:
            model = build(study, load_cohort("tongji"), divine, work)
        folder.mkdir(exist_ok=True)
        for file in (MANIFEST, CARD, model.manifest.weights):  # the report stays behind: it has a dot per patient
            shutil.copyfile(work / file, folder / file)
        print(
            f"{name} {model.version} in {monotonic() - start:.0f} s; its report is {work / 'report.html'}", flush=True
        )
    page = comparison(checkout / "artifacts", pooled.take(pooled.site == "tongji"), divine)
    (checkout / "docs" / "comparison.md").write_text(page, encoding="utf-8")


if __name__ == "__main__":
    ship(Path.cwd(), sys.argv[1:] or list(TRAINED))
