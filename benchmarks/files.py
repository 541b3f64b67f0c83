"""The commands that read files, each as a whole process."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import inputs
import numpy
import pandas
from harness import PEERS, WARDWATCH, command, show

SCORE = (WARDWATCH, "score", "--format", "jsonl")
LNLCA = (*SCORE, "--model", "lnlca")


def risks(*arguments):
    lines = subprocess.run(arguments, check=True, capture_output=True).stdout.splitlines()
    return [round(row.get("probability") or row["risk"], 9) for row in map(json.loads, lines)]


def scoring(folder, panels):
    export = inputs.write_export(folder / "export", panels)
    assert risks(*LNLCA, export) == risks(*PEERS, "query", export)
    parsing = "`fhir.resources`, parsing alone", command(*PEERS, "parse_fhir", export / "Observation.ndjson", repeat=1)
    ours = command(*LNLCA, export)
    show(f"`score`, {10 * panels:,} results as NDJSON", ours, *parsing)
    show("The same", ours, "A DuckDB query", command(*PEERS, "query", export))
    show("The same with `covid-pooled`", command(*SCORE, export), *parsing)
    show(
        "The same in scattered order",
        command(*LNLCA, inputs.write_export(folder / "scattered", panels, scattered=True)),
        *parsing,
    )
    show("The same as one Bundle", command(*LNLCA, inputs.write_bundle(folder / "bundle.json", export)), *parsing)
    messages = inputs.write_messages(folder / "lab.hl7", panels)
    show(
        "The same as HL7 v2",
        command(*LNLCA, messages),
        "`hl7`, parsing alone",
        command(*PEERS, "parse_hl7", messages, repeat=1),
    )
    table = inputs.write_table(folder / "panels.csv", panels)
    pandas.read_csv(table).to_parquet(table.with_suffix(".parquet"))
    for form, path in (("CSV", table), ("Parquet", table.with_suffix(".parquet"))):
        show(f"The same as {form}", command(*LNLCA, path), "A formula in pandas", command(*PEERS, "score_table", path))


def row_per_result(folder, panels):
    table = inputs.write_results(folder / "results.csv", panels)
    scores = folder / "scores"
    pivoted = folder / "pivoted.parquet"
    arguments = (WARDWATCH, "score", table, "--model", "lnlca", "--format", "parquet", "--out", scores)
    ours = command(*arguments, before=lambda: shutil.rmtree(scores, ignore_errors=True))
    theirs = command(*PEERS, "pivot", table, pivoted)
    scored = pandas.read_parquet(scores).sort_values(["patient", "time"])
    assert len(scored) == panels
    assert numpy.allclose(scored.probability, pandas.read_parquet(pivoted).risk, rtol=0, atol=1e-9)
    show(f"`score`, {10 * panels:,} results as CSV, a row each, to Parquet", ours, "A pivot in pandas", theirs)


def reports(folder, patients):
    table = inputs.write_table(folder / "admissions.csv", patients, days=1)
    peer = "scikit-learn, three measures resampled", command(*PEERS, "validate", table, repeat=1)
    for model in ("lnlca", "all"):
        ours = command(WARDWATCH, "validate", table, "--model", model, "--out", folder / model, repeat=1)
        show(f"`validate --model {model}`, {patients:,} patients", ours, *peer)
    show(
        "`recalibrate`, the same",
        command(WARDWATCH, "recalibrate", table, "--model", "lnlca", "--out", folder / "new", repeat=1),
    )
    stays = inputs.write_table(folder / "stays.csv", patients // 2)
    ours = command(WARDWATCH, "replay", stays, "--model", "lnlca", "--out", folder / "replay", repeat=1)
    show(f"`replay` of 17 policies, {patients // 2:,} panels", ours)


def run():
    measures = ((scoring, 1000), (scoring, 60_000), (row_per_result, 60_000), (reports, 2000), (reports, 100_000))
    for measure, size in measures:
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), size)
