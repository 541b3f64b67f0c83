"""The options and steps that every command that reads files shares."""

import codecs
import gc
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from wardwatch.adapters.cli.terminal import Progress, note
from wardwatch.adapters.report import Report
from wardwatch.adapters.sources import read_files
from wardwatch.adapters.tables.reader import TableOptions
from wardwatch.engine.errors import SettingsError
from wardwatch.engine.site import Site
from wardwatch.engine.timeline.charts import Charts

PARTLY_READ, NOTHING_DONE = 1, 2


class Order(StrEnum):
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"


Paths = Annotated[
    list[str], typer.Argument(metavar="PATH...", help="FHIR JSON or NDJSON, CSV, Excel or Parquet: files, folders or -")
]
Config = Annotated[Path | None, typer.Option(help="The site's settings (TOML): local codes, default units, windows")]
Timezone = Annotated[
    str | None, typer.Option(help="The zone of times that have none, such as Europe/Madrid", show_default="UTC")
]
Strict = Annotated[bool, typer.Option("--strict", help="Refuse resources that are not fully valid FHIR (slow)")]
Encoding = Annotated[str, typer.Option(help="The encoding of CSV files")]
DateOrder = Annotated[Order | None, typer.Option(help="How to read 03/04/2020, where a table does not show it")]


def site_from(config: Path | None, timezone: str | None) -> Site:
    site = Site.from_file(config) if config else Site()
    return Site(**{**site.model_dump(), "timezone": timezone}) if timezone else site


def read_into(charts: Charts, paths: list[str], strict: bool, encoding: str, order: Order | None) -> Report:
    """Exits if nothing at all could be read."""
    try:
        codecs.lookup(encoding)
        b"\0\0\0\0".decode(encoding, "ignore")  # turns away codecs that are not for text
    except (LookupError, ValueError):
        raise SettingsError(f"unknown encoding {encoding!r}; use one such as utf-8, cp1252 or utf-16") from None
    gc.disable()  # records hold no cycles, and the collector would walk millions of them over and over
    report, progress, count = Report(), Progress(), 0
    options = TableOptions(encoding, order and order.value)  # type: ignore[arg-type]
    for batch in read_files(paths, charts.site, report, options, strict):
        charts.add(batch)
        count += len(batch)
        progress.show(f"Reading: {count:,} records")
    progress.clear()
    gc.freeze()
    gc.enable()
    if not (count or report.other_resources or (report.documents and not report.unreadable)):
        for problem in (*report.unreadable, *report.skipped)[:50]:
            note(str(problem))
        note("wardwatch: nothing could be read")
        raise typer.Exit(NOTHING_DONE)
    return report


def finish(report: Report) -> None:
    raise typer.Exit(PARTLY_READ if report.unreadable else 0)
