import gzip
from datetime import date, datetime

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import at, equation_9
from wardwatch.adapters.batch.sources import ReadOptions, read_files
from wardwatch.adapters.files.opening import Portion
from wardwatch.adapters.files.report import Report
from wardwatch.adapters.tables import sheets
from wardwatch.engine import Site, Ward
from wardwatch.engine.records.batches import each_record

HEAD = "patient,time,age,ldh,CRP (mg/dL),lymphocytes_pct,neutrophils_pct\n"
FIRST, SECOND = "p,2020-03-01 08:00,70,420,9.5,12,81\n", "p,2020-03-14 08:00,70,1234,20.25,5.5,90\n"
CLEAN = HEAD + FIRST + SECOND
EXPECTED = [
    (at(0), equation_9()),
    (at(13 * 24), equation_9(ldh=1234, crp=202.5, lymphocytes_pct=5.5, neutrophils_pct=90)),
]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def per_result(head, tests):
    days = (("01", (420, 9.5, 12, 81)), ("14", (1234, 20.25, 5.5, 90)))
    rows = (
        f"p,70,2020-03-{day}T08:00Z,{test},{value},{unit}\n"
        for day, values in days
        for test, value, unit in zip(tests, values, ("U/L", "mg/dL", "%", "%"), strict=True)
    )
    return head + "".join(rows)


LONG = per_result("patient,age,time,code,value,unit\n", ("2532-0", "1988-5", "736-9", "770-8"))


@pytest.fixture
def read(tmp_path):
    def read(content, site=None, **options):
        path = content
        if isinstance(content, str | bytes):
            path = tmp_path / "labs.csv"
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        ward, report = Ward("lnlca", site), Report()
        for batch in read_files([Portion(str(path))], report, ward.charts.site, ReadOptions(**options)):
            ward.add(each_record(batch))
        return ward.assessments(), report

    return read


def scores(answers):
    return [(answer.time, answer.probability) for answer in answers]


SAME = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "thousands by dot": GERMAN.replace("1234", "1.234"),
    "thousands by comma": CLEAN.replace("1234", '"1,234"'),
    "thousands by space": GERMAN.replace("1234", "1\N{NO-BREAK SPACE}234,0"),
    "tabs": CLEAN.replace(",", "\t"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title and notes": 'sep=;\nWard 4, "March"\n\n' + GERMAN + "\nPrinted on Monday\n",
    "empty rows": HEAD + "\n,,,,,,\n" + FIRST + "  \n" + SECOND,
    "header again": HEAD + FIRST + HEAD + SECOND,
    "upper case": HEAD.upper() + FIRST + SECOND,
    "spaces": CLEAN.replace(",", " , "),
    "trailing commas": HEAD + (FIRST + SECOND).replace("\n", ",\n"),
    "labels": "Patient ID,Collected,Age (years),LDH U/L,hs-CRP [mg/dl],Lymphocytes %,Neutrophils (%)\n"
    + FIRST
    + SECOND,
    "units row": HEAD.replace(" (mg/dL)", "") + ",,years,U/L,mg/dL,%,%\n" + FIRST + SECOND,
    "units row with a label": HEAD.replace(" (mg/dL)", "") + "units,,-,U/L,(mg/dL),,\n" + FIRST + SECOND,
    "full width": "".join(chr(ord(c) + 0xFEE0) if c in "()0123456789" else c for c in CLEAN),
    "unit column": CLEAN.replace(" (mg/dL)", ",crp_unit").replace("9.5", "9.5,mg/dL").replace("20.25", "202.5,mg/L"),
    "units in cells": CLEAN.replace(" (mg/dL)", "")
    .replace("9.5", "9.5 mg/dL")
    .replace("20.25", "202.5")
    .replace("81", "81%"),
    "birth date": CLEAN.replace("age", "DOB").replace(",70,", ",1950-01-15,"),
    "date and time apart": CLEAN.replace("time", "date,time").replace(" 08:00", ",8:00 AM"),
    "day first": CLEAN.replace("2020-03-01", "01/03/2020").replace("2020-03-14", "14/03/2020"),
    "month first": CLEAN.replace("2020-03-01", "3/1/20").replace("2020-03-14", "3/14/20"),
    "month names": CLEAN.replace("2020-03-01", "1-Mar-20")
    .replace("2020-03-14", '"March 14, 2020')
    .replace("0,70,1", '0",70,1'),
    "repeated rows": CLEAN + FIRST,
    "the patient's status": CLEAN.replace("patient,", "status,patient,").replace("p,", "alive,p,"),
    "compressed": gzip.compress(CLEAN.encode()),
    "a row per result": LONG,
    "a row per named result": per_result(
        "MRN,Age,Time,Test,Result,Units\n", ("LDH", "crp", "Lymphocytes", "neutrophils_pct")
    ),
}


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, form):
    answers, report = read(SAME[form])
    assert (scores(answers), report.unreadable) == (EXPECTED, [])
    assert answers == read(CLEAN)[0] or form in ("birth date", "labels")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEAD + FIRST.replace("2020-03-01", "01/03/2020"), "01/03/2020 is ambiguous; pass --date-order"),
        (CLEAN.replace("2020-03-01", "13/03/2020").replace("2020-03-14", "03/14/2020"), "has the day first and"),
        (CLEAN.replace("time", "drawn on"), "no column says when"),
        (CLEAN.replace("patient", "who"), "needs a 'patient' column"),
        (CLEAN.replace("age", "Patient"), "two columns are named"),
        (CLEAN.replace("age", "unit"), "name it like 'crp_unit'"),
        (HEAD + FIRST.replace("12,81", "0.12,0.81"), "no value above 1"),
        (CLEAN + HEAD.replace("mg/dL", "mg/L") + FIRST, "different header"),
        (CLEAN.replace("p,", "é,").encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16"), "--encoding"),
        (b"PK\x03\x04broken", "not a readable .xlsx"),
        (b"PAR1broken", "not a readable Parquet"),
    ],
)
def test_an_ambiguous_file_gets_a_message_and_no_score(read, content, message):
    answers, report = read(content)
    assert answers == []
    assert message in report.unreadable[0].reason


def test_options_settle_ambiguities(read):
    assert read(HEAD + FIRST.replace("2020-03-01", "03/01/2020"), day_first=False)[0][0].time == at(0)
    assert scores(read(CLEAN.encode("utf-16"), encoding="utf-16")[0]) == EXPECTED
    assert scores(read(CLEAN.replace("08:00", "09:00"), Site(timezone="Europe/Madrid"))[0]) == EXPECTED
    assert scores(read(CLEAN.replace("time", "time (UTC)"), Site(timezone="Europe/Madrid"))[0]) == EXPECTED
    site = Site(codes=[{"code": "PCR", "input": "crp", "unit": "mg/dL"}])
    assert scores(read(CLEAN.replace("CRP (mg/dL)", "pcr"), site)[0]) == EXPECTED


def test_a_number_that_could_be_either_is_not_guessed(read):
    (answer,), report = read(HEAD.replace(",", ";") + "p;2020-03-01;70;1.234;9;12;81\n")
    assert answer.missing == ("ldh",)
    assert str(report.unreadable[0]).endswith("line 2: 1.234 may mean 1234 or 1.2340; write it as one of those")


@pytest.mark.parametrize(
    "row",
    [
        "q,2020-03-01,70,420,9,5,12,81\n",
        "q,2020-03-01,70,420,9,5,12,\n",
        "q,2020-03-01,70,9.5,12,81\n",
        'q,"2020-03-01,70,420,9.5,12,81\n',
        ",2020-03-01,70,420,9.5,12,81\n",
        "1.23457E+11,2020-03-01,70,420,9.5,12,81\n",
        "q,43891.33,70,420,9.5,12,81\n",
        "q,2020-02-30,70,420,9.5,12,81\n",
    ],
)
def test_a_bad_row_is_reported_and_stops_nothing(read, row):
    answers, report = read(HEAD + FIRST + row + SECOND)
    assert scores(answers) == EXPECTED
    assert [problem.place[-6:] for problem in report.unreadable] == ["line 3"]


@pytest.mark.parametrize(
    ("title", "hint"), [("lymphocytes", "percentage or a count"), ("lymphocyts_pct", "did you mean lymphocytes_pct")]
)
def test_an_unknown_column_is_named(read, title, hint):
    answers, report = read(CLEAN.replace("lymphocytes_pct", title))
    assert answers[0].missing == ("lymphocytes_pct",)
    assert hint in report.skipped[0].reason


def test_a_row_per_result_has_statuses_specimens_and_needs_units(read):
    def first(column, usual, *rows):
        return read(LONG.replace("\n", f",{usual}\n").replace(f"unit,{usual}", f"unit,{column}") + "".join(rows))[0][0]

    ldh = "p,70,2020-03-01T08:00Z,2532-0,900,U/L,"
    assert first("status", "Final", ldh + "C").probability == equation_9(ldh=900)
    assert first("status", "Final", ldh + "canceled").missing == ("ldh",)
    assert first("specimen", "Serum", ldh + "Pleural fluid").probability == equation_9()
    assert read(LONG.replace("mg/dL", ""))[0][0].missing == ("crp",)


def test_an_unknown_unit_under_a_title_is_not_taken_for_the_canonical_one(read):
    assert read(HEAD.replace(" (mg/dL)", "") + ",,,,mg/24h,,\n" + FIRST)[0][0].missing == ("crp",)


def test_a_cancelled_panel_is_not_scored_whatever_the_other_statuses(read):
    assert read("status," + HEAD + "cancelled," + FIRST + "finall," + SECOND)[0] == []


def test_a_row_per_patient_needs_no_time(read):
    (answer,), _ = read(HEAD.replace("time,", "") + "p,70,420,9.5,12,81\n")
    assert (answer.time, answer.probability) == (None, equation_9())


def test_nothing_after_a_tables_discharge_is_scored(read):
    assert (
        scores(read(CLEAN.replace("patient,", "discharge_date,patient,").replace("p,", "2020-03-13,p,"))[0])
        == EXPECTED[:1]
    )


def test_excel_with_a_cover_sheet_and_cells_formatted_as_percent(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Ward 4"])
    sheet = book.create_sheet("Labs")
    for row in (["March"], [], HEAD.strip().split(",")):
        sheet.append(row)
    sheet.append(["p", datetime(2020, 3, 1, 8), 70, 420, 9.5, 0.12, 81])
    sheet.append(["p", "2020-03-14 08:00", 70, 1234, "20,25", 5.5, 90])
    sheet.append([7.0, date(2020, 3, 1), 70, "#N/A", 9.5])
    sheet["F4"].number_format, sheet["F5"].number_format = "0%", '0.0"%"'
    book.save(tmp_path / "labs.xlsx")
    (numbered, *answers), report = read(tmp_path / "labs.xlsx")
    assert (scores(answers), report.unreadable) == (EXPECTED, [])
    assert (numbered.patient, numbered.missing) == ("7", ("ldh", "lymphocytes_pct", "neutrophils_pct"))


def test_parquet(read, tmp_path):
    columns = dict(
        zip(HEAD.strip().split(","), (["p"] * 2, None, [70, 70], [420, 1234], None, [12, 5.5], [81, 90]), strict=True)
    )
    columns["time"] = pyarrow.array([at(0), at(13 * 24)], pyarrow.timestamp("ns", "Asia/Tokyo"))
    columns["CRP (mg/dL)"] = pyarrow.array([9.5, 20.25], pyarrow.float32())
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "labs.parquet")
    assert read(tmp_path / "labs.parquet")[0] == read(CLEAN)[0]


def test_cells_have_a_limit(read, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_CELLS", 21)
    assert scores(read(CLEAN)[0]) == EXPECTED
    assert "over the limit" in read(CLEAN + FIRST)[1].unreadable[0].reason


@settings(max_examples=400)
@given(
    form=st.sampled_from([form for form in SAME.values() if isinstance(form, str)]),
    edits=st.lists(
        st.tuples(st.integers(0, 400), st.integers(0, 3), st.text('",;.\n\0 -/:%()<e019٣', max_size=3)), max_size=4
    ),
)
def test_no_damage_to_a_table_raises_or_passes_in_silence(read, form, edits):
    for position, length, text in edits:
        form = form[:position] + text + form[position + length :]
    answers, report = read(form)
    assert answers or report.unreadable or report.documents
