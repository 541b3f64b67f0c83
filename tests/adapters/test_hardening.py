"""Every reader on damaged files, and the stated limits under caps on memory and time."""

import gzip
import io
import os
import resource
import subprocess
import tomllib
import zipfile
from contextlib import suppress

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from live import admitted
from messages import adt, obx, oru, stamp

from support import COMMAND, ROOT, VALUES, bundle, fhir_panel, ndjson
from wardwatch.adapters.batch.sources import ReadOptions, read_files
from wardwatch.adapters.cli.formats import Format, output_for
from wardwatch.adapters.files.opening import Portion
from wardwatch.adapters.files.report import Report
from wardwatch.adapters.settings import Settings
from wardwatch.adapters.tables.writer import as_arrow
from wardwatch.engine import SettingsError, Ward

ROW = {"patient": "p", "time": "2020-03-01 08:00", "birth date": "15/01/1950", **VALUES}
JUNK = [
    b"",
    b"\0",
    b"\xff",
    b'"',
    b",",
    b"\n",
    b"\r",
    b"{",
    b"]",
    b"\\ud800",
    b"null",
    b"-",
    b"9" * 400,
    b"1e999",
    b"0001",
    b"\\u0000",
]
MIB = 2**20


def saved(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def workbook(file):
    book = openpyxl.Workbook()
    for row in (ROW, ROW.values()):
        book.active.append(list(row))
    book.save(file)


def archive(file):
    with zipfile.ZipFile(file, "w") as packed:
        packed.writestr("a.ndjson", ndjson(fhir_panel()))


FILES = {
    "a.ndjson": ndjson([*admitted(), *fhir_panel()]),
    "a.json": ndjson([bundle([*admitted(), *fhir_panel()])]),
    "a.csv": "\n".join(
        ",".join(map(str, row)) for row in (ROW, ROW.values(), (ROW | {"patient": "q"}).values())
    ).encode(),
    "a.hl7": (adt("A01", 0) + oru()).encode(),
    "a.xlsx": saved(workbook),
    "a.parquet": saved(lambda file: pyarrow.parquet.write_table(pyarrow.Table.from_pylist([ROW]), file)),
    "a.ndjson.gz": gzip.compress(ndjson(fhir_panel()), mtime=0),
    "a.zip": saved(archive),
}
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.sampled_from([0, 1, 1, 2, 7, 10**6]), st.sampled_from(JUNK)), min_size=1, max_size=3
)


def damaged(data, edits):
    for share, length, junk in edits:
        position = int(share * len(data))
        data = data[:position] + junk + data[position + length :]
    return data


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=250)
@given(EDITS)
def test_a_damaged_file_is_scored_or_reported(tmp_path_factory, name, edits):
    (path := tmp_path_factory.getbasetemp() / name).write_bytes(damaged(FILES[name], edits))
    ward, report = Ward("lnlca"), Report()
    records = [
        each for batch in read_files([Portion(str(path))], report, ward.charts.site, ReadOptions()) for each in batch
    ]
    assert (
        records
        or report.unreadable
        or report.skipped
        or report.documents
        or report.other_resources
        or not path.read_bytes().strip()
    )
    ward.charts.add(records)
    for chart in map(ward.charts.chart, ward.charts.patients()):
        assessments = ward.assess(chart)
        assert all(each.probability is None or 0 <= each.probability <= 1 for each in assessments)
        table = ward.table(chart.batch)
        assert as_arrow(table).num_rows == len(assessments)
        for chosen in set(Format) - {Format.PARQUET}:
            list(output_for(chosen, ward).pieces(table))


@settings(max_examples=200)
@given(EDITS)
def test_damaged_settings_are_used_or_refused(tmp_path_factory, edits):
    example = (ROOT / "adapters" / "cli" / "wardwatch.toml").read_bytes()
    lines = (
        line.removeprefix(b"# ")
        for line in example.splitlines(True)
        if b" = " in line[:30] or line.lstrip(b"# ").startswith(b"[")
    )
    whole = b"".join(line for line in lines if b"client_ca =" not in line)
    assert Settings(**tomllib.loads(whole.decode())).mllp
    (path := tmp_path_factory.getbasetemp() / "a.toml").write_bytes(damaged(whole, edits))
    with suppress(SettingsError):
        assert Settings.from_file(path).zone


def capped(name, chunks, tmp_path, megabytes=1000):
    """It may use this much for its data, and a minute."""
    with gzip.open(tmp_path / f"{name}.gz", "wb", compresslevel=1) as file:
        file.writelines(chunks)
    done = subprocess.run(
        [COMMAND, "score", f"{name}.gz", "--model", "lnlca", "--format", "jsonl"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=60,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # or numpy reserves memory for every core
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (megabytes * MIB,) * 2),
    )
    assert "Traceback" not in done.stderr
    return done.stdout.count('"status":"scored"'), done.stderr


@pytest.mark.parametrize(("size", "scored"), [(511, 1), (513, 0)])
@pytest.mark.parametrize("gap", [b" ", b"\n"], ids=["one line", "indented"])
def test_the_size_of_a_document(tmp_path, size, scored, gap):
    padding = (b" " * (MIB - 1) + gap for _ in range(size))
    found, said = capped(
        "a.json", [b"{", gap, ndjson([bundle(fhir_panel())])[1:-2], gap, *padding, b"}"], tmp_path, 1500
    )
    assert (found, "over the limit of 512 MiB" in said) == (scored, not scored)


@pytest.mark.parametrize(
    ("filler", "count", "refusal"),
    [
        (b"x", 63 * MIB, ""),
        (b"x", 66 * MIB, "64 MiB"),
        (b"\rZ", 1_990_000, ""),
        (b"\rZ", 2_000_000, "delimiters"),
        (b"|", 63 * MIB, "delimiters"),
    ],
)
def test_the_size_of_a_message(tmp_path, filler, count, refusal):
    found, said = capped("a.hl7", [oru().encode(), oru(hours=9).encode(), b"NTE|", filler * count], tmp_path)
    assert (found, refusal in said) == (1 if refusal else 2, True)


@pytest.mark.parametrize(("depth", "scored"), [(32, 1), (33, 0)])
def test_nesting(tmp_path, depth, scored):
    nested = fhir_panel()
    for _ in range(depth):
        nested = [bundle(nested)]
    found, said = capped("a.json", [ndjson(nested)], tmp_path)
    assert (found, "32 deep" in said) == (scored, not scored)


@pytest.mark.parametrize(("rows", "scored"), [(49_998, 1), (50_001, 0)])
def test_the_cells_of_a_table(tmp_path, rows, scored):
    head, row = (line + b"," * (1000 - len(ROW)) + b"\n" for line in FILES["a.csv"].splitlines()[:2])
    found, said = capped("a.csv", [head, row, *[b"," * 999 + b"\n"] * rows], tmp_path)
    assert (found, "50,000,000 cells" in said) == (scored, not scored)


def test_a_long_series_under_one_order_and_a_file_of_nothing_but_faults(tmp_path):
    series = [obx("crp", 95, "FPUC"[n % 4], f14=stamp(n / 600)) for n in range(60_000)]
    assert capped("a.hl7", [oru(more=series, reported=101).encode()], tmp_path)[0] > 30
    found, said = capped("a.ndjson", [ndjson(fhir_panel()), b"{x\n" * 10**6], tmp_path, 400)
    assert (found, "Unreadable (at least" in said) == (1, True)
