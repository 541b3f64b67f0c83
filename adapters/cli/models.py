"""`wardwatch models`."""

from typing import Annotated

import typer

from wardwatch.adapters.cli import terminal
from wardwatch.engine.models.folder import DEFAULT_MODEL, load, shipped_models


def models(
    name: Annotated[str | None, typer.Argument(help="A shipped model's name, or a model's folder")] = None,
) -> None:
    """List the shipped models, or show one's card."""
    if name:
        for line in load(name).card.splitlines():
            terminal.say(line, bold=line.startswith("#"))
        return
    rows = []
    for model in map(load, shipped_models()):
        label = f"{model.name} (default)" if model.name == DEFAULT_MODEL else model.name
        rows.append((label, model.version, model.manifest.title, ", ".join(model.inputs)))
    terminal.table(("Model", "Version", "What it is", "Inputs"), rows)
