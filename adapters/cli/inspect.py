"""`wardwatch inspect`."""

from enum import StrEnum
from typing import Annotated, Any

import msgspec
import typer

from wardwatch.adapters.batch.sources import read_files
from wardwatch.adapters.batch.stages import uncollected
from wardwatch.adapters.cli import reading, terminal
from wardwatch.adapters.cli.site_map import draft_map
from wardwatch.adapters.cli.summary import Summary
from wardwatch.adapters.files.opening import Portion, find_files
from wardwatch.adapters.presentation.wording import iso_time
from wardwatch.engine.records.batches import count_records
from wardwatch.engine.timeline.filing import Charts
from wardwatch.engine.timeline.readings import Reading, show_code
from wardwatch.engine.times import dated


class Format(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    MAP = "map"


def inspect(
    paths: reading.Paths,
    output: Annotated[
        Format, typer.Option("--format", help="map: a draft of settings for the unmapped codes")
    ] = Format.TABLE,
    config: reading.Config = None,
    timezone: reading.Timezone = None,
    encoding: reading.Encoding = None,
    date_order: reading.DateOrder = None,
    strict: reading.Strict = False,
) -> None:
    """Show how each result is understood, and why any is not. Scores nothing."""
    site = reading.site_from(config, timezone)
    charts = Charts(site)
    summary = Summary()
    options = reading.options_from(site, encoding, date_order, strict)
    report = summary.report
    with uncollected():
        for batch in read_files(map(Portion, find_files(paths, report)), report, site, options):
            report.records += count_records(batch)
            charts.add(batch)
    reading.stop_if_nothing_was_read(report)
    table = charts.batch(charts.patients()).table
    summary.tally.count_readings(table)
    readings = table.readings()
    readings.sort(key=lambda each: (each.result.origin, each.result.position))
    if output is Format.JSONL:
        terminal.write(msgspec.json.encode(_fields(each)) + b"\n" for each in readings)
    elif output is Format.MAP:
        terminal.write(f"{line}\n".encode() for line in draft_map(readings, site))
    else:
        titles = ("Source", "Patient", "Time (UTC)", "Code", "Analyte", "Value", "Verdict", "Reason")
        colours = ["red" if each.verdict == "refused" else None for each in readings]
        terminal.table(titles, list(map(_row, readings)), colours)
    summary.print_unused(in_full=True)
    reading.finish(summary)


def _fields(reading: Reading) -> dict[str, Any]:
    result = reading.result
    analyte = reading.analyte
    value = reading.value
    return {
        "source": result.source,
        "place": result.place.encode(errors="replace").decode(),
        "patient": result.patient or None,
        "time": dated(reading.time),
        "code": show_code(result.code),
        "analyte": analyte.name if analyte else None,
        "value": analyte.show(value) if analyte and analyte.choices and value is not None else value,
        "unit": analyte.unit if analyte else None,
        "comparator": reading.comparator or None,
        "verdict": reading.verdict,
        "reason": reading.reason or None,
        "as_sent": {"value": result.value, "unit": result.unit or result.unit_text or None, "status": result.status},
    }


def _row(reading: Reading) -> tuple[str, ...]:
    result = reading.result
    analyte = reading.analyte
    value = reading.comparator + analyte.show(reading.value) if analyte and reading.value is not None else ""
    code = show_code(result.code).replace("http://loinc.org|", "")
    when = iso_time(dated(reading.time))
    return (
        result.source,
        result.patient,
        when,
        code,
        analyte.name if analyte else "",
        value,
        reading.verdict,
        reading.reason,
    )
