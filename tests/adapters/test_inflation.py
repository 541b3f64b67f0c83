"""Small files that unpack into huge ones are refused by name, in little memory."""

import bz2
import gzip
import io
import lzma
import os
import subprocess
import zipfile
from itertools import repeat

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from support import COMMAND, fhir_panel, ndjson, score

MIB = 2**20
HEADER = b"patient,time,age,crp\n"
ROW = b"p,2020-03-01 08:00,70,95\n"
BUNDLE = b'{"resourceType":"Bundle","entry":['


def packed(start, piece, pack=gzip.compress):
    """500 MiB. Packed streams may be joined, so one MiB is packed only once."""
    return lambda path: path.write_bytes(pack(start) + pack(piece * (MIB // len(piece))) * 500)


def zipped(method):
    def write(path):
        with zipfile.ZipFile(path, "w", method, compresslevel=9) as archive, archive.open("a.csv", "w") as member:
            member.writelines(repeat(b"," * MIB, 60))

    return write


def parquet(rows, cell, **options):
    def write(path):
        first = pyarrow.repeat(0, rows)
        columns = {"patient": ["p"], "time": ["2020-03-01 08:00"], "crp": [cell]}
        table = pyarrow.table(
            {name: pyarrow.DictionaryArray.from_arrays(first, each) for name, each in columns.items()}
        )
        pyarrow.parquet.write_table(table, path, compression="zstd", store_schema=False, **options)

    return write


def parquet_list(path):
    zeros = pyarrow.ListArray.from_arrays([0, 20_000_000], pyarrow.repeat(pyarrow.scalar(0, "int8"), 20_000_000))
    pyarrow.parquet.write_table(pyarrow.table({"patient": ["p"], "crp": zeros}), path)


def workbook(rows, strings=b"<si><t>a</t></si>"):
    def write(path):
        namespace = b'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
        book = openpyxl.Workbook()
        book.active.append(["patient"])
        book.save(blank := io.BytesIO())
        with zipfile.ZipFile(blank) as parts, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            contents = {name: parts.read(name) for name in parts.namelist()}
            contents["xl/worksheets/sheet1.xml"] = b"<worksheet %b><sheetData>%b</sheetData></worksheet>" % (
                namespace,
                rows[0] * rows[1],
            )
            contents["xl/sharedStrings.xml"] = b"<sst %b>%b</sst>" % (namespace, strings)
            kind = b"application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
            listed = b'<Override PartName="/xl/sharedStrings.xml" ContentType="%b"/></Types>' % kind
            contents["[Content_Types].xml"] = contents["[Content_Types].xml"].replace(b"</Types>", listed)
            for name, content in contents.items():
                archive.writestr(name, content)

    return write


SHARED = b'<row><c t="s"><v>0</v></c></row>'
FILES = {
    "commas.csv.gz": packed(HEADER, b","),
    "commas.csv.bz2": packed(HEADER, b",", bz2.compress),
    "commas.csv.xz": packed(HEADER, b",", lzma.compress),
    "bzip2.zip": zipped(zipfile.ZIP_BZIP2),
    "lzma.zip": zipped(zipfile.ZIP_LZMA),
    "wide.csv.gz": packed(HEADER, b"," * 500_000 + b"\n"),
    "blank.csv.gz": packed(HEADER, b"\n"),
    "bad.csv.gz": packed(HEADER, b"x,y\n"),
    "one-patient.csv.gz": lambda path: path.write_bytes(gzip.compress(HEADER + ROW * 2_000_000)),
    "zeros.json.gz": packed(b"[", b"0,"),
    "indented.json.gz": packed(b"[\n", b"0,\n"),
    "objects.json.gz": packed(b"[", b"{},"),
    "entries.json.gz": packed(BUNDLE, b'{"resource":{}},'),
    "resources.json.gz": packed(BUNDLE, b'{"resource":{"resourceType":"Observation"}},'),
    "blank.ndjson.gz": packed(ndjson(fhir_panel()), b"\n"),
    "only-blank.ndjson.gz": packed(b"", b"\n"),
    "bad.ndjson.gz": packed(b"", b"this line is long enough, and it is no JSON\n"),
    "bad.hl7.gz": packed(b"", b"MSH|^~\\&|\r"),
    "cell.parquet": parquet(4000, "x" * MIB, dictionary_pagesize_limit=4 * MIB),
    "rows.parquet": parquet(5_000_000, "95"),
    "list.parquet": parquet_list,
    "cell.xlsx": workbook((SHARED, 50_000), b"<si><t>%b</t></si>" % (b"x" * MIB)),
    "strings.xlsx": workbook((SHARED, 1), b"<si/>" * 2_000_000),
    "rows.xlsx": workbook((SHARED, 1_000_000)),
    "wide.xlsx": workbook((b'<row><c r="XFD1"><v>0</v></c></row>', 50_000)),
}


@pytest.mark.parametrize("name", FILES)
def test_it_is_refused_in_little_memory(tmp_path, name):
    FILES[name](tmp_path / name)
    # The kernel's count of a child's peak memory would start from this process's own.
    report_peak = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"
    program = f"{report_peak}; from wardwatch.adapters.cli.app import main; main()"
    done = subprocess.run(
        [COMMAND.with_name("python"), "-c", program, "score", name, "--model", "lnlca", "--jobs", "1"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=60,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )
    assert done.returncode in (1, 2)
    assert "over the limit" in done.stderr
    assert int(done.stdout.partition("VmHWM:")[2].split()[0]) < 300 * 1024


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_other_methods_of_zip_are_read(tmp_path, method):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as archive:
        archive.writestr("a.ndjson", ndjson(fhir_panel()))
    assert [row["status"] for row in score(tmp_path / "a.zip").rows] == ["scored"]


@pytest.mark.parametrize("options", [{}, {"use_dictionary": False, "column_encoding": {"note": "DELTA_BYTE_ARRAY"}}])
def test_parquet_with_long_notes_and_nested_columns_is_read(tmp_path, options):
    rows = [
        {"patient": f"p{n}", "crp": 95, "note": "x" * 200_000, "tags": ["a"], "more": {"b": [{"c": "d"}], "e": None}}
        for n in range(20)
    ]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet", **options)
    assert len(score(tmp_path / "a.parquet").rows) == 20
