"""`wardwatch export`."""

from pathlib import Path
from typing import Annotated

import typer

from wardwatch.adapters.cli import terminal
from wardwatch.adapters.cli.options import Data
from wardwatch.adapters.fhir.export import resource, write_ndjson
from wardwatch.adapters.files.outputs import new_folder
from wardwatch.engine.errors import InputError


def export(
    cohort: Annotated[str, typer.Argument(help="A public cohort's name, such as tongji")],
    out: Annotated[Path, typer.Option(help="The folder to write")],
    first: Annotated[bool, typer.Option("--first", help="Only each patient's first values, as one panel")] = False,
    data: Data = None,
) -> None:
    """Write a public cohort as FHIR NDJSON."""
    from wardwatch.training.cohorts import load_cohort

    if any(out.glob("*.ndjson")):
        raise InputError(f"{out} already holds NDJSON files; choose another folder")
    loaded = load_cohort(cohort, data)
    exported = loaded.first_values() if first else loaded
    records = exported.records(absences=False)
    with new_folder(out, beside_others=True) as folder:
        counts = write_ndjson(map(resource, records), Path(folder))
    written = ", ".join(f"{count:,} {resource_type}" for resource_type, count in counts.items())
    terminal.note(f"Wrote {written} to {out}.")
    terminal.note(f"Credit: {loaded.credit}")
