"""The options and steps that every command that reads files shares."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from wardwatch.adapters.batch.sources import ReadOptions
from wardwatch.adapters.cli.summary import Summary
from wardwatch.adapters.cli.terminal import note
from wardwatch.adapters.files.report import Report, in_order
from wardwatch.adapters.settings import Settings, checked_encoding

# Exit statuses.
PARTLY_READ = 1
NOTHING_DONE = 2


class Order(StrEnum):
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"


Paths = Annotated[
    list[str],
    typer.Argument(
        metavar="PATH...", help="FHIR JSON or NDJSON, HL7 v2, CSV, Excel or Parquet: files, folders, URLs or -"
    ),
]
Config = Annotated[Path | None, typer.Option(help="The site's settings (TOML): local codes, default units, windows")]
Timezone = Annotated[
    str | None, typer.Option(help="The zone of times that have none, such as Europe/Madrid", show_default="UTC")
]
Strict = Annotated[bool, typer.Option("--strict", help="Refuse resources that are not fully valid FHIR (slow)")]
Encoding = Annotated[str | None, typer.Option(help="Of CSV files, and HL7 v2 that does not say", show_default="utf-8")]
DateOrder = Annotated[Order | None, typer.Option(help="How to read 03/04/2020, where a table does not show it")]
Jobs = Annotated[
    int | None, typer.Option(min=1, max=64, help="Processes to use, on Linux", show_default="by size and cores")
]


def site_from(config: Path | None, timezone: str | None) -> Settings:
    """Return the settings in a file, or the defaults, with any time zone that the command line gives."""
    fields = Settings.from_file(config).model_dump(exclude_unset=True) if config else {}
    if timezone:
        fields["timezone"] = timezone
    return Settings(**fields)


def options_from(site: Settings, encoding: str | None, order: Order | None, strict: bool) -> ReadOptions:
    """Return how to read files, from the settings and the command line."""
    hl7 = site.hl7.model_copy(update={"encoding": checked_encoding(encoding)}) if encoding else site.hl7
    day_first = None if order is None else order is Order.DAY_FIRST
    return ReadOptions(hl7=hl7, encoding=encoding or "utf-8", day_first=day_first, strict=strict)


def stop_if_nothing_was_read(report: Report) -> None:
    """End the command with the input's problems, if none of the input was understood."""
    if not (report.records or report.other_resources or (report.documents and not report.unreadable)):
        for problem in [*in_order(report.unreadable), *in_order(report.skipped)][:50]:
            note(str(problem))
        note("wardwatch: nothing could be read")
        raise typer.Exit(NOTHING_DONE)


def finish(summary: Summary) -> None:
    """End the command, with a status that says whether all of the input could be read."""
    raise typer.Exit(PARTLY_READ if summary.report.unreadable else 0)
