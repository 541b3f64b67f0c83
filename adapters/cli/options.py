"""The options that several commands share. Those of the commands that read files are in `reading`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class ReportFormat(StrEnum):
    """What a command prints beside the report that it writes."""

    TEXT = "text"
    JSON = "json"


# The options of the live ward's commands.
Config = Annotated[Path | None, typer.Option(help="The settings", show_default="wardwatch.toml, if it is there")]
Db = Annotated[str | None, typer.Option(metavar="PATH_OR_URL", help="SQLite's file, or a PostgreSQL URL")]
Fhir = Annotated[str | None, typer.Option(metavar="URL", help="The FHIR server to watch")]

# The options of the commands that read a cohort.
Data = Annotated[
    Path | None,
    typer.Option(envvar="WARDWATCH_DATA", help="The folder that holds cohorts/", show_default="~/.cache/wardwatch"),
]
Cohort = Annotated[
    str, typer.Argument(help="A table, FHIR or HL7 v2 data, the live ward's database, or a public cohort")
]
OneModel = Annotated[
    str | None, typer.Option(help="A shipped model's name, or a model's folder", show_default="the ward's")
]
ReportPath = Annotated[
    Path | None,
    typer.Option(help="A new folder or .html file, for the report and its JSON", show_default="by the time"),
]
Printed = Annotated[ReportFormat, typer.Option("--format", help="What is printed: the verdict, or every figure")]
