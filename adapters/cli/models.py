"""`wardwatch models`."""

from typing import Annotated

import typer

from wardwatch.adapters.cli import terminal
from wardwatch.adapters.presentation.wording import TRIGGER_WORDS
from wardwatch.engine.models.folder import DEFAULT_MODEL, load, shipped_models
from wardwatch.engine.models.model import Model


def models(
    name: Annotated[str | None, typer.Argument(help="A shipped model's name, or a model's folder")] = None,
) -> None:
    """List the shipped models, or show one's card."""
    if name:
        _describe(load(name))
        return
    rows = [_row(load(shipped)) for shipped in shipped_models()]
    terminal.table(("Model", "Version", "Predicts", "Meant for", "What it is", "Inputs"), rows)


def _row(model: Model) -> tuple[str, ...]:
    manifest = model.manifest
    return (
        f"{model.name} (default)" if model.name == DEFAULT_MODEL else model.name,
        model.version,
        manifest.outcome.title,
        manifest.population.description,
        manifest.title,
        ", ".join(model.inputs),
    )


def _describe(model: Model) -> None:
    """Print the model's card, and then what its manifest says, which is what wardwatch goes by."""
    for line in model.card.splitlines():
        terminal.say(line, bold=line.startswith("#"))
    manifest = model.manifest
    terminal.say()
    terminal.say("## From its manifest", bold=True)
    terminal.say()
    terminal.say(f"- Predicts: {manifest.outcome.words}")
    terminal.say(f"- Meant for: {manifest.population.description} ({manifest.population.ages_in_words})")
    terminal.say(f"- Scores on new: {TRIGGER_WORDS[manifest.trigger]}")
    terminal.say(f"- Bands: {', '.join(manifest.band_label(band.name) for band in manifest.bands)}")
