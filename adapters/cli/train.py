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
from wardwatch.engine.terminology.catalog import Catalog

_USUAL_EXTERNAL_COHORT = "divine-wave1"


class Missing(StrEnum):
    """The ways to treat missing values."""

    COMPLETE = "complete"
    MEAN = "mean"
    CONSTANT = "constant"
    KNN = "knn"
    ITERATIVE = "iterative"
    DRAW = "draw"
    NATIVE = "native"


class Imbalance(StrEnum):
    """The ways to treat an outcome that is rare."""

    NONE = "none"
    WEIGHTS = "weights"
    SMOTE = "smote"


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
    missing: Annotated[Missing | None, typer.Option(help="The treatment of missing values")] = None,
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
        from wardwatch.training.run.train import train as run_recipe
    except ImportError as error:
        raise MissingExtraError(f"Training (no {error.name})", "train") from None
    from wardwatch.training.cohorts import POOLED, PUBLIC, cohort_path
    from wardwatch.training.data.admissions import load_dataset
    from wardwatch.training.evaluation.metrics import performance
    from wardwatch.training.pipeline.study import Options, Study

    if recipe not in RECIPES:
        raise InputError(f"unknown recipe {recipe!r}; choose from {', '.join(RECIPES)}")
    uses_public_pool = not cohort and recipe != "lnlca"
    cohorts = cohort or (list(POOLED) if uses_public_pool else ["tongji"])
    for fitted_on in cohorts:
        if fitted_on == external or (fitted_on in PUBLIC and PUBLIC[fitted_on].validation_only):
            raise InputError(f"{fitted_on} is for validation only; pass it with --external, and fit on others")
    if uses_public_pool and not external and cohort_path(_USUAL_EXTERNAL_COHORT, data).is_file():
        external = _USUAL_EXTERNAL_COHORT
    site = reading.site_from(config, timezone)
    inputs = inputs or ("paper" if uses_public_pool else "selected")
    options = Options(
        seed=seed,
        quick=quick,
        inputs=inputs if inputs in ("paper", "selected") else _input_names(inputs, site.analytes),
        exclude=_input_names(exclude, site.analytes),
        learner=learner,
        missing=cast(Any, missing),
        imbalance=cast(Any, imbalance),
        name=name,
    )

    progress = terminal.Progress()
    read_options = reading.options_from(site, encoding, date_order, strict=False)
    named_inputs = options.inputs if isinstance(options.inputs, tuple) else ()
    patients = load_dataset(cohorts, data, site, read_options, named_inputs)
    terminal.note(f"{len(patients):,} patients, of whom {int(patients.died.sum()):,} died.")
    for note in patients.notes:
        terminal.note(note)
    external_patients = load_dataset([external], data, site, read_options, named_inputs) if external else None
    study = Study(patients, options, progress.show)
    # The folder is made first, so that a path that cannot be written costs no training.
    with new_folder(out) as folder:
        trained = run_recipe(RECIPES[recipe], study, Path(folder), external_patients)

    held_out = performance(patients.died, trained.cross_validated, patients.column("age"))
    terminal.say(f"{trained.model.name} {trained.model.version}, on {', '.join(trained.model.inputs)}")
    terminal.say(
        f"Cross-validated AUROC {held_out.auroc:.3f} on {held_out.scored:,} patients; age alone "
        f"{held_out.age_alone:.3f}."
    )
    terminal.say(f"Report: {out / 'report.html'}")


def _input_names(listed: str, analytes: Catalog) -> tuple[str, ...]:
    """Return each of the names in a list that is split by commas, once. Raises `UnknownInputError` for a wrong one."""
    names = filter(None, map(str.strip, listed.split(",")))
    return tuple(dict.fromkeys(analytes.named(name).name for name in names))
