"""Stripes that agree give what the whole file gives, and those that might not are found out."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import score
from wardwatch.adapters.batch import shares
from wardwatch.adapters.batch.sources import ReadOptions, read_files
from wardwatch.adapters.files.opening import Portion
from wardwatch.adapters.files.report import Report, in_order
from wardwatch.adapters.tables import csv_rows, sheets, stripes, survey
from wardwatch.engine import Site
from wardwatch.engine.records.batches import each_record

HEADER = "patient,time,crp,lymphocytes_pct,status,note\n"
PLAIN = "p,2020-03-01 08:00,9.5,,,\n"
# Each of these bears on how some other is read.
TELLING = [
    "q,2020-03-01,1.234,,,\n",
    'q,2020-03-01,"2,5",,,\n',
    "q,01/03/2020,1,,,\n",
    "q,01/01/2020,1,,,\n",
    "q,13/03/2020,1,,,\n",
    "q,03/13/2020,1,,,\n",
    "q,2020-03-01,1,0.2,,\n",
    "q,2020-03-01,1,20,,\n",
    "q,2020-03-01,1,,x,\n",
    "q,2020-03-01,1,,final,\n",
    f'q,2020-03-01,1,,,"a note\n{PLAIN * 3}"\n',
    'q,2020-03-01,1,,,"unclosed\n',
    "q,2020-03-01,1,,,,\n",
    "q,never,1,,,\n",
    HEADER,
]


def read_in_stripes(path, count):
    reports = [Report() for _ in range(count)]
    records = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv_rows, "_CHUNK_CHARACTERS", 50)
        for stripe, report in enumerate(reports):
            for batch in read_files([Portion(str(path), stripe, count)], report, Site(), ReadOptions()):
                records += each_record(batch)
    problems = in_order(problem for report in reports for problem in report.unreadable)
    return stripes.agree(reports), (records, problems)


@given(rows=st.lists(st.just(PLAIN) | st.sampled_from(TELLING), min_size=4, max_size=16), count=st.integers(2, 4))
def test_stripes_that_agree_give_what_the_whole_file_gives(tmp_path_factory, rows, count):
    path = tmp_path_factory.getbasetemp() / "labs.csv"
    path.write_text(HEADER + "".join(rows))
    agree, found = read_in_stripes(path, count)
    assert not agree or found == read_in_stripes(path, 1)[1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (HEADER + PLAIN * 20, True),
        (HEADER + PLAIN * 19 + "q,never,1,,,\n" + "too,short\n", True),
        (HEADER + "q,01/01/2020,1,,,\n" * 20 + "q,03/13/2020,1,,,\n", False),
        (HEADER + "q,2020-03-01,1.234,,,\n" * 20 + 'q,2020-03-01,"2,5",,,\n', False),
        (HEADER + f'q,2020-03-01,1,,,"{PLAIN * 20}"\n', False),
        (HEADER + "q,2020-03-01,1,0.2,,\n" * 2 + PLAIN * 20 + "q,2020-03-01,1,0.2,,\n", False),
        ("patient,crp\n" + "p,1\n" * 100 + "p,2\n", False),
    ],
    ids=["clean", "bad rows", "date order", "decimal mark", "cut in a quote", "fractions", "no times"],
)
def test_which_stripes_agree(tmp_path, text, expected):
    (tmp_path / "labs.csv").write_text(text)
    assert read_in_stripes(tmp_path / "labs.csv", 2)[0] == expected


@pytest.mark.parametrize(
    ("module", "limit", "size"), [(sheets, "MAX_CELLS", 240), (survey, "MAX_RESULTS_PER_PATIENT", 79)]
)
def test_stripes_do_not_get_round_a_limit(tmp_path, monkeypatch, module, limit, size):
    monkeypatch.setattr(module, limit, size)
    (tmp_path / "labs.csv").write_text(HEADER + PLAIN * 40)
    assert not read_in_stripes(tmp_path / "labs.csv", 2)[0]


@pytest.mark.parametrize("last_day", ["01/01/2020", "03/13/2020"])
def test_a_shared_file_scores_as_it_does_in_one_process(tmp_path, last_day):
    rows = [f"p{n},01.02.2020,70,420,95,12,81,{'x' * 400}\n" for n in range(600)]
    path = tmp_path / "labs.csv"
    titles = "patient,time,age,ldh,crp,lymphocytes_pct,neutrophils_pct,note\n"
    path.write_text(titles + "".join(rows) + f"q,{last_day},70,420,95,12,81,\n")
    assert len(shares.share_out([(str(path), path.stat().st_size)], workers=2)) == 2
    shared = score(path, "--jobs", "2").rows
    assert len(shared) == 601
    assert shared == score(path, "--jobs", "1").rows
