"""The steps that `validate`, `recalibrate` and `replay` share."""

import gc
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from wardwatch.adapters.cli import reading, terminal
from wardwatch.adapters.cli.live_ward import saved_settings
from wardwatch.adapters.cli.options import ReportFormat
from wardwatch.adapters.files.outputs import new_folder
from wardwatch.adapters.settings import Settings
from wardwatch.engine.errors import MissingExtraError

if TYPE_CHECKING:
    from wardwatch.training.data.history import History
    from wardwatch.training.report.local_report import Report

REPORT_PAGE = "report.html"


def report_settings(config: Path | None, timezone: str | None) -> Settings:
    """Return the live ward's settings, since its database cannot be understood without its codes."""
    if not find_spec("matplotlib"):
        raise MissingExtraError("A report (no matplotlib)", "reports")
    return saved_settings(config, timezone)


def read_history(
    cohort: str, *, data: Path | None, settings: Settings, encoding: str | None, date_order: reading.Order | None
) -> "History":
    """Read the past stays that a report is about."""
    from wardwatch.adapters.batch.stages import uncollected
    from wardwatch.training.data.history import load_history

    options = reading.options_from(settings, encoding, date_order, strict=False)
    with uncollected():
        history = load_history(cohort, data, settings, options)
        # The cohort lives until the command ends, so the garbage collector need never walk it.
        gc.freeze()
    return history


def write_report(report: "Report", destination: Path, printed: ReportFormat) -> None:
    """Write the report to a .html file or a new folder, and print what it found."""
    if destination.suffix == ".html":
        page = destination
        report.write(page)
    else:
        page = destination / REPORT_PAGE
        with new_folder(destination) as folder:
            report.write(Path(folder, REPORT_PAGE))
    print_findings(report, page, printed)


def print_findings(report: "Report", page: Path, printed: ReportFormat) -> None:
    """Print the report's verdict or its figures, and say where its page is."""
    if printed is ReportFormat.JSON:
        terminal.write([report.json()])
    else:
        for line in report.verdict:
            terminal.say(line)
    terminal.note(f"Report: {page}")
