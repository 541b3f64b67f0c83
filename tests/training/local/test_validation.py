import json

import numpy as np
import pytest
from cohort_tables import synthetic_table
from live import ILL, WELL, admitted, concept, labs, stay

from support import fhir_patient, ndjson, wardwatch
from wardwatch.adapters import fhir
from wardwatch.adapters.monitor import Monitor, Settings
from wardwatch.engine import Ward, load, shipped_models
from wardwatch.training.data.history import load_history
from wardwatch.training.local.scores import score_cohort
from wardwatch.training.local.validation_report import validation_report

EXPIRED = {"hospitalization": {"dischargeDisposition": concept("", "exp")}}


def validated(path, *models, day=None):
    return json.loads(validation_report(load_history(str(path)), list(map(load, models or ["lnlca"])), day).json())


@pytest.mark.parametrize(
    ("truth", "words"),
    [
        ({}, ["about the right number", "wardwatch replay"]),
        ({"intercept": -1.5}, ["It over-predicts", "wardwatch recalibrate"]),
        ({"intercept": 2}, ["It under-predicts"]),
        ({"slope": 0.6}, ["too extreme"]),
        ({"slope": 0}, ["poorly", "do not switch"]),
        ({"patients": 80}, ["too few", "keep running silently"]),
        ({"intercept": -30}, ["too few deaths"]),
    ],
)
def test_the_verdict_tells_the_truth(tmp_path, truth, words):
    synthetic_table(tmp_path / "ours.csv", **truth)
    said = " ".join(validated(tmp_path / "ours.csv")["verdict"])
    assert [each for each in words if each not in said] == []


def test_the_command_writes_one_page_and_json_without_identifiers(tmp_path):
    died, risk = synthetic_table(tmp_path / "private.csv")
    run = wardwatch("validate", "private.csv", "--model", "all", "--out", "out", "--format", "json", cwd=tmp_path)
    page, written = ((tmp_path / "out" / f"report.{kind}").read_text() for kind in ("html", "json"))
    assert (run.status, run.out) == (0, written)
    assert [each for each in ("private", "<b>", "<script", 'src="http') if each in page] == []
    assert "private" not in written
    figures = json.loads(written)
    assert list(figures["models"]) == shipped_models()
    assert {each["patients"] for each in figures["same_patients"].values()} == {2000}
    assert figures["models"]["cart"]["overall"]["patients"] == 0
    own = figures["models"]["lnlca"]
    assert own["overall"]["observed_over_expected"]["value"] == pytest.approx(died.sum() / risk.sum())
    assert [len(own["subgroups"][each]) for each in ("sex", "age", "site", "period")] == [2, 4, 2, 4]
    assert wardwatch("validate", "private.csv", "--out", "out", cwd=tmp_path).status == 2


def ward_history():
    def patient(name, first, later=(), **ending):
        person, _, diagnosis = admitted(name)
        return [
            person,
            stay(name, 200, **ending),
            diagnosis,
            *labs(first, 190, name),
            *(later and labs(later, 110, name)),
        ]

    earlier = [stay("readmitted", 9000, 8000, name="earlier"), *labs(WELL, 8500, "readmitted")]
    return [
        *patient("died", WELL, ILL, end=20, **EXPIRED),
        *patient("home", WELL, end=20),
        *patient("still-here", ILL),
        *patient("readmitted", ILL, end=20, **EXPIRED),
        *earlier,
        *patient("died-sometime", ILL, end=20)[1:],
        fhir_patient(id="died-sometime", deceasedBoolean=True),
        *patient("child", ILL, end=20)[1:],
        fhir_patient(id="child", birthDate="2020-01-01"),
        *patient("no-labs", ILL, end=20, **EXPIRED)[:3],
    ]


def test_outcomes_from_fhir_and_from_the_store(database, tmp_path):
    (tmp_path / "export.ndjson").write_bytes(ndjson(ward_history()))
    monitor = Monitor(Settings(ward={"database": database, "cohort": "covid"}))
    monitor.receive(
        fhir.read(
            [
                *ward_history(),
                fhir_patient(id="not-watched"),
                stay("not-watched", 50, 20),
                *labs(ILL, 30, "not-watched"),
            ]
        )
    )
    monitor.stop()
    figures = validated(tmp_path / "export.ndjson")
    assert validated(database) == validated(f"file://{tmp_path}/export.ndjson") == figures
    assert figures["left_out"] == {"still in hospital": 1, "without a known outcome": 1}
    own = figures["models"]["lnlca"]
    assert (own["eligible"], own["children"], own["deaths_among_unscored"]) == (4, 1, 1)
    assert {band: counts[:2] for band, counts in own["bands"].items()} == {
        "low": [2, 1],
        "moderate": [0, 0],
        "high": [1, 1],
    }
    assert {name: each["patients"] for name, each in own["subgroups"]["day of stay"].items()} == {
        "Day 0": 3,
        "Days 3 to 6": 1,
    }
    assert validated(database, day=3)["models"]["lnlca"]["bands"]["high"][:2] == [1, 1]


def test_a_zero_without_a_discharge_is_not_a_survivor(tmp_path):
    head = "patient,time,age,ldh,crp,admission date,discharge date,died\n"
    (tmp_path / "t.csv").write_text(
        head + "a,2021-01-13,70,300,50,2021-01-13,2021-01-20,0\nb,2021-01-13,70,300,50,2021-01-13,,0\n"
    )
    assert validated(tmp_path / "t.csv", "covid-pooled")["left_out"] == {"still in hospital": 1}


def test_it_judges_the_very_scores_that_the_ward_gives(data):
    history, models = load_history("tongji", data), list(map(load, shipped_models()))
    charts = list(history.charts.each(history.patients))
    for scores in score_cohort(history, models):
        ward = Ward(scores.model)
        given = [
            each.probability
            for chart in charts
            for each in ward.assess(chart)
            if each.band and (chart.stays.admissions[0].start - each.time).days < 3
        ]
        assert np.allclose(
            scores.probability[scores.band >= 0], np.array(given, dtype=float), atol=1e-6, equal_nan=True
        )


def test_it_judges_the_band_that_a_critical_value_has_raised(tmp_path):
    rows = ["patient,time,died,age,sex,crp,platelets,potassium", "p,2021-03-01 08:00,1,25,female,3,250,7.5"]
    (tmp_path / "t.csv").write_text("\n".join(rows))
    history = load_history(str(tmp_path / "t.csv"))
    (scores,) = score_cohort(history, [load("covid-pooled")])
    (shown,) = Ward(scores.model).assess(history.charts.chart("p"))
    assert shown.band_raised_from == "low"
    assert [scores.model.manifest.bands[position].name for position in scores.band] == [shown.band]
