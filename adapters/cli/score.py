"""`wardwatch score`."""

import io
from collections.abc import Iterable
from contextlib import ExitStack, closing, redirect_stdout
from importlib.util import find_spec
from typing import Annotated, Any

import typer

from wardwatch.adapters.batch.run import Run
from wardwatch.adapters.batch.workers import LocalWorkers, Workers
from wardwatch.adapters.cli import reading, terminal
from wardwatch.adapters.cli.formats import Format, Output, output_for
from wardwatch.adapters.cli.score_job import ScoreJob
from wardwatch.adapters.cli.summary import Summary
from wardwatch.adapters.files import urls
from wardwatch.adapters.files.opening import find_files
from wardwatch.adapters.files.outputs import new_file, new_folder
from wardwatch.engine.errors import InputError, MissingExtraError
from wardwatch.engine.models.folder import DEFAULT_MODEL, load

ModelOption = Annotated[str, typer.Option(help="A shipped model's name, or a model's folder")]
FormatOption = Annotated[Format, typer.Option("--format", help="table: each patient's latest; the others: every panel")]


def score(
    paths: reading.Paths,
    model: ModelOption = DEFAULT_MODEL,
    chosen: Annotated[
        Format | None,
        typer.Option("--format", help="table: each patient's latest; the others: every panel", show_default="table"),
    ] = None,
    out: Annotated[str | None, typer.Option(help="A new file, or for Parquet a folder. It may be a URL")] = None,
    config: reading.Config = None,
    timezone: reading.Timezone = None,
    encoding: reading.Encoding = None,
    date_order: reading.DateOrder = None,
    strict: reading.Strict = False,
    jobs: reading.Jobs = None,
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on")] = None,
) -> None:
    """Give one assessment per blood panel or set of vital signs, by patient and time."""
    site = reading.site_from(config, timezone)
    options = reading.options_from(site, encoding, date_order, strict)
    scored_by = load(model)
    chosen = chosen or (Format.PARQUET if cluster else Format.TABLE)
    out = out and urls.absolute(out)
    _check_output(chosen, out, bool(cluster), paths)
    summary = Summary()
    files = list(find_files(map(urls.absolute, paths) if cluster else paths, summary.report))
    with ExitStack() as stack:
        folder = stack.enter_context(new_folder(out)) if out and chosen is Format.PARQUET else None
        workers = stack.enter_context(closing(_dask(cluster, out) if cluster and out else LocalWorkers(jobs)))
        job = ScoreJob(model=scored_by, site=site, options=options, chosen=chosen, folder=folder)
        # It is made before any worker is forked, so that they all share it.
        ward = job.ward
        run = Run(job, files, workers, terminal.Progress().show, eager=bool(jobs))
        run.read(summary.report)
        reading.stop_if_nothing_was_read(summary.report)
        for tally in run.work():
            summary.tally.add(tally)
        if folder:
            # An empty file marks a folder of Parquet as whole.
            stack.enter_context(new_file(f"{folder}/_SUCCESS"))
        else:
            _print(output_for(chosen, ward), run.pieces(), out)
    summary.print_scored(job.model.name)
    summary.print_unused()
    reading.finish(summary)


def _print(output: Output, pieces: Iterable[Any], target: str | None) -> None:
    if not target:
        output.print(pieces)
        return
    with new_file(target) as file:
        text = io.TextIOWrapper(file, "utf-8")
        with redirect_stdout(text):
            output.print(pieces)
        text.detach()  # This flushes the text, and leaves the file open.


def _check_output(chosen: Format, out: str | None, on_cluster: bool, paths: list[str]) -> None:
    if not out and (on_cluster or chosen is Format.PARQUET):
        raise InputError("Parquet and --cluster need --out, which every worker must be able to reach")
    if out and urls.is_taken(out):
        raise InputError("--out is already there; choose a new name, so that nothing is overwritten")
    file = urls.local_path(out) if out and chosen is not Format.PARQUET else None
    if file and (file.is_dir() or not file.parent.is_dir()):
        raise InputError("--out must name a file in a folder that is there")
    if on_cluster and "-" in paths:
        raise InputError("a cluster cannot read standard input")
    if chosen is Format.PARQUET and not find_spec("pyarrow"):
        raise MissingExtraError("Writing Parquet", "tables")


def _dask(address: str, out: str) -> Workers:
    if not find_spec("distributed"):
        raise MissingExtraError("--cluster", "cluster")
    from wardwatch.adapters.batch.cluster import DaskWorkers

    return DaskWorkers(address, out)
