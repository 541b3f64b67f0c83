"""Training and the reports take the same stay of each patient, with that stay's outcome."""

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from support import wardwatch
from wardwatch.engine import Ward, load
from wardwatch.engine.eligibility import Cohort, eligibility
from wardwatch.training.data.admissions import admissions
from wardwatch.training.data.dataset import TrainingError
from wardwatch.training.data.history import load_history
from wardwatch.training.local.scores import score_cohort

STAYS = """patient,encounter,admission_time,discharge_time,died
p1,e1,2020-03-01 08:00,2020-03-05 08:00,0
p1,e2,2020-06-01 08:00,2020-06-05 08:00,1
"""
LABS = """patient,encounter,time,age,crp,platelets
p1,e1,2020-03-01 09:00,70,95,160
p1,e2,2020-06-01 09:00,70,195,100
"""
SECOND_LABS = LABS.replace("p1,e1,2020-03-01 09:00,70,95,160\n", "")
COVID = "patient,time,covid\np1,2020-06-01 09:00,yes\n"
FIRST = [(95, False)]
SECOND = [(195, True)]


def without(column, table):
    rows = [line.split(",") for line in table.splitlines()]
    index = rows[0].index(column)
    return "".join(",".join(row[:index] + row[index + 1 :]) + "\n" for row in rows)


def counted(folder, *tables):
    """Each patient's CRP and outcome, on which training and validation must agree."""
    for number, table in enumerate(tables):
        (folder / f"{number}.csv").write_text(table)
    history = load_history(str(folder))
    dataset = admissions(history, "local")
    trained_on = list(zip(dataset.column("crp"), dataset.died, strict=True))
    (scores,) = score_cohort(history, [load()])
    assert (
        list(zip(scores.column("crp")[scores.first_panels(scores.at(None))], scores.patients.died, strict=True))
        == trained_on
    )
    return trained_on


UNDATED_STAYS = without("admission_time", without("discharge_time", STAYS))
CASES = {
    "the first stay": ([STAYS, LABS], FIRST),
    "the first with labs": ([STAYS, SECOND_LABS], SECOND),
    "the first with COVID-19": ([STAYS, LABS, COVID], SECOND),
    "stays without encounters": ([without("encounter", STAYS), LABS, COVID], SECOND),
    "no encounters at all": ([without("encounter", STAYS), without("encounter", LABS)], FIRST),
    "stays without dates": ([UNDATED_STAYS, LABS], FIRST),
    "the second of stays without dates": ([UNDATED_STAYS, SECOND_LABS], SECOND),
    "one outcome for the patient": ([without("died", STAYS), "patient,died\np1,1\n", LABS], FIRST),
    "that outcome in the last stay": ([without("died", STAYS), "patient,died\np1,1\n", SECOND_LABS], SECOND),
    "a blank before a readmission": ([STAYS.replace(",0\n", ",\n"), LABS], FIRST),
    "a transfer": ([STAYS.replace("06-01 08", "03-05 09"), LABS], [(95, True)]),
    "a readmission after two days": (
        [table.replace("06-01", "03-07") for table in (STAYS, LABS.replace("03-01 09", "03-05 07"), COVID)],
        SECOND,
    ),
    "outpatient labs long before": ([STAYS, LABS + "p1,,2019-01-01 09:00,69,5,300\n"], FIRST),
    "labs in the table of stays": (
        [
            "patient,admission_date,discharge_date,age,crp,died\np1,2020-06-01,2020-06-05,70,195,1\n"
            "p1,2020-03-01,2020-03-05,70,95,0\n"
        ],
        FIRST,
    ),
}


@pytest.mark.parametrize(("tables", "expected"), CASES.values(), ids=CASES)
def test_which_stay_counts(tmp_path, tables, expected):
    assert counted(tmp_path, *tables) == expected


@pytest.mark.parametrize(("recorded", "counts"), [("2020-03-02 09:00", True), ("2020-06-02 09:00", False)])
def test_a_condition_counts_only_if_a_ward_would_have_known_it_in_the_stay_that_counts(tmp_path, recorded, counts):
    assert counted(tmp_path, STAYS, LABS, f"patient,time,diabetes\np1,{recorded},yes\n") == FIRST
    history = load_history(str(tmp_path))
    (scores,) = score_cohort(history, [load()], "diabetes")
    assert scores.patients.episodes.all_have_condition == counts
    chart = history.charts.chart("p1")
    on_the_ward = eligibility(Cohort("diabetes"), chart, Ward().assess(chart)).assessments
    assert ("e1" in {assessment.encounter for assessment in on_the_ward}) == counts


def test_both_stays_are_scored_with_their_own_age(tmp_path):
    (tmp_path / "stays.csv").write_text(STAYS.replace("died", "age").replace(",0\n", ",70\n").replace(",1\n", ",71\n"))
    (tmp_path / "labs.csv").write_text(without("age", LABS).replace("09:00", "06:00"))
    run = wardwatch("score", tmp_path, "--format", "jsonl")
    assert [(row["encounter"], row["inputs"]["age"]["value"]) for row in run.rows] == [("e1", 70), ("e2", 71)]
    assert run.status == 0


def test_a_readmission_is_two_stays_and_only_the_second_ended_in_death(tmp_path):
    (tmp_path / "admissions.csv").write_text(STAYS)
    (tmp_path / "labs.csv").write_text(LABS)
    stays = load_history(str(tmp_path)).charts.chart("p1").stays
    assert [(each.id, stays.outcome(each.id)) for each in stays.admissions] == [("e1", "discharged"), ("e2", "died")]
    rows = wardwatch("score", tmp_path, "--format", "jsonl").rows
    used = [(row["encounter"], row["inputs"]["crp"]["value"], row["inputs"]["platelets"]["value"]) for row in rows]
    assert used == [("e1", 95, 160), ("e2", 195, 100)]


def test_a_death_in_every_stay_is_an_error(tmp_path):
    with pytest.raises(TrainingError, match="a stay after the one in which they died"):
        counted(tmp_path, STAYS.replace(",0\n", ",1\n"), SECOND_LABS)


@pytest.mark.parametrize(
    ("no", "yes"), [("0.0", "1.0"), ("FALSE", "TRUE"), ("No", "Yes"), ('"0,0"', '"1,0"'), ("0.00", "1.00"), ("f", "t")]
)
def test_ways_to_write_died(tmp_path, no, yes):
    stays = STAYS.replace(",0\n", f",{no}\n").replace(",1\n", f",{yes}\n")
    assert counted(tmp_path, stays, LABS) == FIRST
    assert counted(tmp_path, stays, SECOND_LABS) == SECOND


@pytest.mark.parametrize("kind", [float, bool, int])
@pytest.mark.parametrize("name", ["stays.parquet", "stays.xlsx"])
def test_typed_cells(tmp_path, name, kind):
    titles, *rows = (line.split(",") for line in STAYS.splitlines())
    rows = [[*row[:-1], kind(int(row[-1]))] for row in rows]
    if name.endswith("xlsx"):
        book = openpyxl.Workbook()
        for row in (titles, *rows):
            book.active.append(row)
        book.save(tmp_path / name)
    else:
        pyarrow.parquet.write_table(pyarrow.table(list(zip(*rows, strict=True)), names=titles), tmp_path / name)
    assert counted(tmp_path, SECOND_LABS) == SECOND


@pytest.mark.parametrize("unclear", ["2", "0.5", "-1", "unknown", "maybe", "2020-06-05", "inf"])
def test_an_unclear_outcome_is_an_error(tmp_path, unclear):
    with pytest.raises(TrainingError, match="line 3: the column 'died' must hold"):
        counted(tmp_path, STAYS.replace(",1\n", f",{unclear}\n"), SECOND_LABS)


@pytest.mark.parametrize("blank", ["", "NA", "?"])
def test_a_blank_outcome_is_not_survival(tmp_path, blank):
    with pytest.raises(TrainingError, match="without an outcome: 1"):
        counted(tmp_path, STAYS.replace(",1\n", f",{blank}\n"), SECOND_LABS)
