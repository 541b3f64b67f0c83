"""`wardwatch train`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from wardwatch.adapters.cli import reading, terminal
from wardwatch.adapters.cli.destinations import check_model_name, check_new_folder
from wardwatch.adapters.cli.options import Data
from wardwatch.adapters.files.outputs import new_folder
from wardwatch.engine.errors import InputError, MissingExtraError
from wardwatch.engine.terminology.analytes import analyte_named


class Gaps(StrEnum):
    COMPLETE = "complete"
    MEAN = "mean"
    CONSTANT = "constant"
    KNN = "knn"
    ITERATIVE = "iterative"
    DRAW = "draw"
    NATIVE = "native"


class Imbalance(StrEnum):
    NONE = "none"
    WEIGHTS = "weights"
    SMOTE = "smote"


def _names(listed: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(analyte_named(name.strip()).name for name in listed.split(",") if name.strip()))


def train(
    recipe: Annotated[str, typer.Argument(help="lnlca, cart, gnam, dnn or blood5")],
    out: Annotated[Path, typer.Option(help="A new or empty folder, for the model and its report")],
    cohort: Annotated[
        list[str] | None,
        typer.Option(
            help="A public cohort, a table or FHIR data. Repeat it to pool several", show_default="the public ones"
        ),
    ] = None,
    external: Annotated[str | None, typer.Option(help="A cohort to test on, and never to fit on")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="A trial run, with few repeats and small ensembles")] = False,
    seed: Annotated[int, typer.Option(min=0, max=2**30)] = 0,
    inputs: Annotated[
        str | None,
        typer.Option(help="selected, paper, or names split by commas", show_default="selected, with --cohort"),
    ] = None,
    exclude: Annotated[str, typer.Option(help="Inputs to leave out, split by commas")] = "",
    learner: Annotated[str | None, typer.Option(help="Write another of the recipe's learners")] = None,
    missing: Annotated[Gaps | None, typer.Option(help="The treatment of missing values")] = None,
    imbalance: Annotated[Imbalance | None, typer.Option(help="The treatment of rare deaths")] = None,
    name: Annotated[str | None, typer.Option(help="The model's name", show_default="RECIPE-local")] = None,
    data: Data = None,
    config: reading.Config = None,
    timezone: reading.Timezone = None,
    encoding: reading.Encoding = None,
    date_order: reading.DateOrder = None,
) -> None:
    """Run a paper's whole method on a cohort. Writes a model's folder, with a report."""
    check_new_folder(out)
    check_model_name(name)
    try:
        from wardwatch.training.recipes import RECIPES
        from wardwatch.training.run import train as training
    except ImportError as error:
        raise MissingExtraError(f"Training (no {error.name})", "train") from None
    from wardwatch.training.cohorts import POOLED, PUBLIC, cohort_path
    from wardwatch.training.data.admissions import load_dataset
    from wardwatch.training.evaluation.metrics import performance
    from wardwatch.training.pipeline.study import Options, Study

    if recipe not in RECIPES:
        raise InputError(f"unknown recipe {recipe!r}; choose from {', '.join(RECIPES)}")
    pooled = not cohort and recipe != "lnlca"
    cohorts = cohort or list(POOLED if pooled else ["tongji"])
    if barred := [each for each in cohorts if each == external or (each in PUBLIC and PUBLIC[each].validation_only)]:
        raise InputError(f"{barred[0]} is for validation only; pass it with --external, and fit on others")
    if pooled and not external and cohort_path("divine-wave1", data).is_file():
        external = "divine-wave1"
    inputs = inputs or ("paper" if pooled else "selected")
    chosen = inputs if inputs in ("paper", "selected") else _names(inputs)
    options = Options(seed, quick, chosen, _names(exclude), learner, cast(Any, missing), cast(Any, imbalance), name)

    progress, site = terminal.Progress(), reading.site_from(config, timezone)
    how_to_read = reading.options_from(site, encoding, date_order, False)
    patients = load_dataset(cohorts, data, site, how_to_read)
    for line in (f"{len(patients):,} patients, of whom {int(patients.died.sum()):,} died.", *patients.notes):
        terminal.note(line)
    outside = load_dataset([external], data, site, how_to_read) if external else None
    with new_folder(out) as folder:  # It is made first, so that a path that cannot be written costs no training.
        trained = training.train(RECIPES[recipe], Study(patients, options, progress.show), Path(folder), outside)
    held_out = performance(patients.died, trained.cross_validated, patients.column("age"))
    terminal.say(f"{trained.model.name} {trained.model.version}, on {', '.join(trained.model.inputs)}")
    terminal.say(
        f"Cross-validated AUROC {held_out.auroc:.3f} on {held_out.scored:,} patients; age alone "
        f"{held_out.age_alone:.3f}."
    )
    terminal.say(f"Report: {out / 'report.html'}")
