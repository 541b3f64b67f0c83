"""`wardwatch validate`, `recalibrate` and `replay`."""

from datetime import datetime, timedelta
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wardwatch.adapters.cli import reading, terminal
from wardwatch.adapters.cli.serve import Config, saved_settings
from wardwatch.adapters.cli.train import Data, check_destination
from wardwatch.adapters.files.outputs import new_folder
from wardwatch.adapters.settings import Settings
from wardwatch.engine.errors import InputError, MissingExtraError
from wardwatch.engine.models.folder import load, save, shipped_models

if TYPE_CHECKING:
    from wardwatch.training.data.history import History
    from wardwatch.training.local.report import Report

_PAGE = "report.html"


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


Cohort = Annotated[
    str, typer.Argument(help="A table, FHIR or HL7 v2 data, the live ward's database, or a public cohort")
]
OneModel = Annotated[
    str | None, typer.Option(help="A shipped model's name, or a model's folder", show_default="the ward's")
]
Out = Annotated[
    Path | None,
    typer.Option(help="A new folder or .html file, for the report and its JSON", show_default="by the time"),
]
Printed = Annotated[Format, typer.Option("--format", help="What is printed: the verdict, or every figure")]


def _settings(config: Path | None, timezone: str | None) -> Settings:
    """The live ward's, since its store cannot be understood without its codes."""
    if not find_spec("matplotlib"):
        raise MissingExtraError("A report (no matplotlib)", "reports")
    return saved_settings(config, timezone)


def _history(
    cohort: str, data: Path | None, site: Settings, encoding: str | None, order: reading.Order | None
) -> "History":
    from wardwatch.training.data.history import load_history

    return load_history(cohort, data, site, reading.options_from(site, encoding, order, False))


def _destination(out: Path | None, kind: str) -> Path:
    """Return the new folder or .html file that a report goes to."""
    out = out or Path(f"{kind}-{datetime.now():%Y%m%d-%H%M%S-%f}"[:-4])
    if out.suffix != ".html":
        check_destination(out)
    elif out.exists() or out.with_suffix(".json").exists():
        raise InputError(f"{out} or its JSON is already there; choose a new name, so that nothing is overwritten")
    return out


def _deliver(report: "Report", destination: Path, printed: Format) -> None:
    if destination.suffix == ".html":
        report.write(destination)
        _announce(report, destination, printed)
        return
    with new_folder(destination) as folder:
        report.write(Path(folder, _PAGE))
    _announce(report, destination / _PAGE, printed)


def _announce(report: "Report", page: Path, printed: Format) -> None:
    if printed is Format.JSON:
        terminal.write([report.json()])
    else:
        for line in report.verdict:
            terminal.say(line)
    terminal.note(f"Report: {page}")


def validate(
    cohort: Cohort,
    model: Annotated[
        list[str] | None, typer.Option(help="A name, a folder, or all. Repeat it to compare", show_default="the ward's")
    ] = None,
    day: Annotated[
        int | None, typer.Option(min=0, max=365, help="Score on this day of the stay", show_default="admission")
    ] = None,
    out: Out = None,
    printed: Printed = Format.TEXT,
    data: Data = None,
    config: Config = None,
    timezone: reading.Timezone = None,
    encoding: reading.Encoding = None,
    date_order: reading.DateOrder = None,
) -> None:
    """Report how well a model does on your own patients."""
    site = _settings(config, timezone)
    destination = _destination(out, "validation")
    from wardwatch.training.local.validation_report import validation_report

    names = [name for each in model or [site.ward.model] for name in (shipped_models() if each == "all" else [each])]
    models = list(dict.fromkeys(map(load, names)))
    if len({each.name for each in models}) < len(models):
        raise InputError("two of these models have the same name")
    history = _history(cohort, data, site, encoding, date_order)
    _deliver(validation_report(history, models, day), destination, printed)


def recalibrate(
    cohort: Cohort,
    out: Annotated[Path, typer.Option(help="A new or empty folder, for the model and its report")],
    model: OneModel = None,
    name: Annotated[str | None, typer.Option(help="The new model's name", show_default="MODEL-local")] = None,
    printed: Printed = Format.TEXT,
    data: Data = None,
    config: Config = None,
    timezone: reading.Timezone = None,
    encoding: reading.Encoding = None,
    date_order: reading.DateOrder = None,
) -> None:
    """Fit a model's risks to your own patients. Writes a new model's folder."""
    site = _settings(config, timezone)
    check_destination(out, name)
    from wardwatch.training.local.recalibration import recalibrated

    new, weights, report = recalibrated(
        _history(cohort, data, site, encoding, date_order), model or site.ward.model, name
    )
    with new_folder(out) as folder:
        save(folder, new.manifest, weights, new.card)
        report.write(Path(folder, _PAGE))
    _announce(report, out / _PAGE, printed)


def replay(
    cohort: Cohort,
    model: OneModel = None,
    threshold: Annotated[float | None, typer.Option(min=0.001, max=1, help="In place of the settings' own")] = None,
    budget: Annotated[
        float | None, typer.Option(min=0.001, help="Find the threshold for so many alerts per 100 patient-days")
    ] = None,
    delay: Annotated[
        int, typer.Option(min=0, max=10_000, help="Minutes until a result is known, where its issue time is not")
    ] = 0,
    out: Out = None,
    printed: Printed = Format.TEXT,
    data: Data = None,
    config: Config = None,
    timezone: reading.Timezone = None,
    encoding: reading.Encoding = None,
    date_order: reading.DateOrder = None,
) -> None:
    """Play past stays through the alert policy: how many alerts, how early, and which deaths are missed."""
    site = _settings(config, timezone)
    destination = _destination(out, "replay")
    from wardwatch.training.local.replay_report import replay_report

    chosen, policy = (
        load(model or site.ward.model),
        site.alerts.model_copy(update={"threshold": threshold} if threshold else {}),
    )
    history = _history(cohort, data, site, encoding, date_order)
    _deliver(replay_report(history, chosen, policy, budget, timedelta(minutes=delay)), destination, printed)
