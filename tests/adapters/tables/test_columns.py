"""Reading by columns gives what reading each cell by itself would, wherever a file happens to be cut into blocks."""

import csv
import io
import subprocess
import sys
import tracemalloc
from datetime import datetime
from math import isnan

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wardwatch.adapters.batch.sources import ReadOptions, read_files
from wardwatch.adapters.files.opening import Portion
from wardwatch.adapters.files.report import Report, in_order
from wardwatch.adapters.tables import csv_rows, sheets, spooling
from wardwatch.adapters.tables.columns import Column, combine
from wardwatch.adapters.tables.numbers import Numbers, mark_shown
from wardwatch.adapters.tables.values import ValueCells
from wardwatch.engine import Site
from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records import Patient, Result
from wardwatch.engine.records.batches import count_records, each_record
from wardwatch.engine.records.table import ResultTable
from wardwatch.engine.timeline.filing import Charts

WHEN = "2020-03-01 08:00"


def batches_of(path, report, site=None):
    return read_files([Portion(str(path))], report, site or Site(), ReadOptions())


def read(path, site=None):
    report = Report()
    records = [record for batch in batches_of(path, report, site) for record in each_record(batch)]
    return [record for record in records if isinstance(record, Result)], in_order(report.unreadable)


def saved(folder, text):
    path = folder / "labs.csv"
    path.write_bytes(text.encode())
    return path


@pytest.fixture
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(csv_rows, "_CHUNK_CHARACTERS", 1)
    monkeypatch.setattr(sheets, "_BLOCK_CELLS", 1)
    monkeypatch.setattr(sheets, "_FEWEST_BLOCK_ROWS", 1)


def read_alone(text, numbers):
    try:
        return numbers.read(text.strip()) if text.strip() else None
    except InvalidValueError:
        return text.strip()


NUMBERS = st.from_regex(r"[<+-]?[0-9]{0,4}([.,][0-9]{0,4}){0,2}(e-?[0-9]{1,3})?", fullmatch=True)
CELLS = NUMBERS | st.text("0019.,-+e< _\0\n\N{FULLWIDTH DIGIT ONE}", max_size=7) | st.sampled_from(["NA", "inf"])


@given(texts=st.lists(CELLS, min_size=1, max_size=12), mark=st.sampled_from([".", ",", None]))
def test_a_column_of_numbers_reads_as_its_cells_do(texts, mark):
    cells = ValueCells.of(Column.of(texts))
    assert cells.marks == {mark_shown(text.strip()) for text in texts}
    numbers = Numbers((), mark)
    values = cells.read(numbers)
    pairs = zip(values.number.tolist(), values.text.cells(), strict=True)
    assert [value.text if isnan(number) else number for number, value in pairs] == [
        read_alone(text, numbers) for text in texts
    ]


def test_combinations_of_many_varied_columns_stay_apart():
    cells = [0] * 300
    columns = [Column.of([*range(256), *cells[:place], 1, *cells[place:]]) for place in range(12)]
    rows = list(zip(*(column.cells() for column in columns), strict=True))
    assert combine(lambda *values: values, *columns).cells() == rows


@given(
    notes=st.lists(st.text('a,"\r\n', max_size=6), min_size=1, max_size=8),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    characters=st.integers(1, 120),
)
def test_quoted_line_breaks_keep_rows_whole_and_lines_numbered(tmp_path_factory, notes, ending, characters):
    text = io.StringIO(f"patient,time,note,crp{ending}", newline="")
    text.seek(0, io.SEEK_END)
    expected = []
    for value, note in enumerate(notes):
        expected.append((len(text.getvalue().splitlines()) + 1, value))
        csv.writer(text, lineterminator=ending, quoting=csv.QUOTE_ALL).writerow(["p", WHEN, note, value])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv_rows, "_CHUNK_CHARACTERS", characters)
        results, problems = read(saved(tmp_path_factory.getbasetemp(), text.getvalue()))
    assert [(result.position, result.value) for result in results] == expected
    assert problems == []


@pytest.mark.usefixtures("tiny_blocks")
def test_an_unclosed_quote_costs_only_its_own_line(tmp_path):
    results, problems = read(saved(tmp_path, f'patient,time,crp\np,{WHEN},"1\n' + f"q,{WHEN},2\n" * 9))
    assert [result.position for result in results] == list(range(3, 12))
    assert [problem.place[-6:] for problem in problems] == ["line 2"]


@pytest.mark.usefixtures("tiny_blocks")
def test_the_last_row_shows_how_to_read_the_first(tmp_path):
    text = "patient;time;crp;status\np;01/03/2020;1.234;x\n" + "q;01/01/2020;5;\n" * 5 + "r;01/13/2020;2,5;final\n"
    first = read(saved(tmp_path, text))[0][0]
    assert (first.time, first.value, first.status) == ("2020-01-03", 1234, "cancelled")


@pytest.mark.usefixtures("tiny_blocks")
def test_a_doubt_in_the_last_row_keeps_back_all_the_others(tmp_path):
    results, problems = read(saved(tmp_path, "patient,time,crp\np,13/03/2020,1\nq,03/14/2020,2\n"))
    assert results == []
    assert "has the day first" in problems[0].reason


def test_what_rows_repeat_is_given_once(tmp_path):
    rows = (f"p,1950-01-15,F,{WHEN},{code},{value},U/L,r{value}\n" for value, code in enumerate(["ldh", "ast"] * 3))
    path = saved(tmp_path, "patient,dob,sex,time,code,value,unit,id\n" + "".join(rows))
    ((patient, table),) = batches_of(path, Report())
    assert patient == Patient("p", "1950-01-15")
    assert isinstance(table, ResultTable)
    assert [test.code for test in table.tests] == ["sex", "ldh", "ast"]
    assert len(table.collections) == 1
    assert list(table.ids) == ["", *(f"p:r{value}" for value in range(6))]


def test_two_ages_beside_one_panel_are_both_kept(tmp_path):
    text = f"patient,age,time,code,value,unit\np,70,{WHEN},ldh,1,U/L\np,17,{WHEN},ast,2,U/L\np,70,{WHEN},alt,3,U/L\n"
    assert [result.value for result in read(saved(tmp_path, text))[0] if result.code == "age"] == [70, 17]


def test_the_stays_of_a_patient_whose_id_became_a_number_are_told_apart(tmp_path):
    results, _ = read(saved(tmp_path, "patient,admission_date,crp\n12.0,2020-03-01,5\n12.0,2020-06-01,9\n"))
    assert [(result.patient, result.time) for result in results] == [("12", "2020-03-01"), ("12", "2020-06-01")]


def test_true_in_a_workbook_is_not_the_number_one(tmp_path):
    book = openpyxl.Workbook()
    for row in (["patient", "crp"], ["p", 1], ["q", True]):
        book.active.append(row)
    book.save(tmp_path / "labs.xlsx")
    assert [result.value for result in read(tmp_path / "labs.xlsx")[0]] == [1, "True"]


def test_parquet_with_empty_rows_gaps_and_an_unused_category(tmp_path):
    columns = {
        "patient": [7, None, 8, 9],
        "time": [datetime(2020, 3, 1, 8), None, None, datetime(2020, 3, 2)],
        "crp": pyarrow.DictionaryArray.from_arrays([0, None, 0, None], ["1.234", "2,5"]),
        "ldh": pyarrow.nulls(4),
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "labs.parquet")
    results, problems = read(tmp_path / "labs.parquet")
    found = [(result.position, result.patient, result.time, result.value) for result in results]
    assert found == [(1, "7", "2020-03-01T08:00:00", 1.234), (3, "8", None, 1.234)]
    assert problems == []


def test_parquet_whose_metadata_contradicts_itself_is_reported(tmp_path):
    path = tmp_path / "labs.parquet"
    pyarrow.parquet.write_table(pyarrow.table({"patient": ["p"], "crp": ["95"]}), path)
    # The schema now says that the column has no gaps, and its statistics still count them.
    path.write_bytes(path.read_bytes().replace(b"%\x02\x18\x03crp", b"%\x00\x18\x03crp"))
    results, problems = read(path)
    assert results == []
    assert "not a readable Parquet file" in problems[0].reason


DECLARED = Site(
    inputs=[
        {"name": "il6", "label": "Interleukin 6", "kind": "lab", "unit": "pg/mL", "limits": [0, 1e5]},
        {"name": "flow", "label": "Flow (at rest)", "kind": "vital", "unit": "drops", "limits": [0, 99]},
        {"name": "pallor", "kind": "vital", "choices": ["mild", "sec", "severe"]},
    ]
)


@pytest.mark.parametrize(
    "text",
    [
        f"patient,time,pallor,Interleukin-6 (pg/mL),Flow (at rest)\np,{WHEN},severe,40,3\n",
        f"patient,time,PALLOR,IL_6,flow\nunits,,,,drops\np,{WHEN},Severe,40,3\n",
        f"patient,time,test,value,unit\np,{WHEN},pallor,severe,\np,{WHEN},il6,40,pg/mL\np,{WHEN},Flow,3,drops\n",
    ],
)
def test_declared_inputs_are_known_by_name_and_label(tmp_path, text):
    results, problems = read(saved(tmp_path, text), DECLARED)
    charts = Charts(DECLARED)
    charts.add(results)
    assert problems == []
    assert {each.analyte.name: each.value for each in charts.chart("p").readings} == {"pallor": 2, "il6": 40, "flow": 3}


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (f"patient,time,mottling,MOT,crp\np,{WHEN},None,none,none\nq,{WHEN},NA,,5\n", ["None", "none", 5]),
        (
            f"patient,time,test,value\np,{WHEN},mottling,none\np,{WHEN},MOT,none\np,{WHEN},crp,none\n",
            ["none", "none", None],
        ),
    ],
)
def test_a_choice_named_none_is_not_a_missing_value(tmp_path, text, values):
    mottling = {"name": "mottling", "kind": "vital", "choices": ["none", "knees", "thighs"]}
    site = Site(inputs=[mottling], codes=[{"code": "MOT", "input": "mottling"}])
    assert [result.value for result in read(saved(tmp_path, text), site)[0]] == values


def test_a_choice_that_looks_like_a_unit_does_not_make_a_row_of_units(tmp_path):
    assert [result.value for result in read(saved(tmp_path, "patient,pallor\np,sec\n"), DECLARED)[0]] == ["sec"]


def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(spooling, "_BYTES_IN_MEMORY", 2**16)
    monkeypatch.setattr(sheets, "_BLOCK_CELLS", 2**12)
    peaks = []
    for count in (20_000, 60_000):
        rows = (f"p{n % 50},{WHEN},crp,{n / 7:.4f},mg/L,r{n}\n" for n in range(count))
        path = saved(tmp_path, "patient,time,code,value,unit,id\n" + "".join(rows))
        tracemalloc.start()
        found = sum(map(count_records, batches_of(path, Report())))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert found == count
    assert peaks[1] < peaks[0] + 2**20


def test_text_is_read_without_pyarrow(tmp_path):
    program = "import sys; sys.modules['pyarrow'] = None; from wardwatch.adapters.cli.app import main; main()"
    path = saved(tmp_path, f"patient,time,crp\np,{WHEN},95\n")
    done = subprocess.run([sys.executable, "-c", program, "inspect", path], capture_output=True, text=True, check=True)
    assert "95" in done.stdout
