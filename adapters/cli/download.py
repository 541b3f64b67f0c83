"""`wardwatch download`."""

from typing import Annotated

import typer

from wardwatch.adapters.cli import options, terminal


def download(
    cohorts: Annotated[
        list[str] | None, typer.Argument(metavar="[COHORT]...", help="By default, all that can be fetched")
    ] = None,
    data: options.Data = None,
    mirror: Annotated[str | None, typer.Option(help="A server with the same paths as GitHub's raw files")] = None,
) -> None:
    """Fetch public cohorts, by pinned address and checksum."""
    from wardwatch.training.cohorts import PUBLIC
    from wardwatch.training.cohorts.download import GITHUB
    from wardwatch.training.cohorts.download import download as fetch

    names = cohorts or [name for name, cohort in PUBLIC.items() if cohort.copy]
    for name in names:
        terminal.say(f"{name}: {fetch(name, data, mirror or GITHUB)}")
