"""NEWS2 in the local reports. All these patients are synthetic."""

import json

import pytest
from sklearn.metrics import roc_auc_score

from support import wardwatch
from wardwatch.engine import shipped_models

TITLES = "patient,time,age,died,respiratory_rate,spo2,on_oxygen,systolic_bp,heart_rate,consciousness,temperature"
# Each kind of patient has a set of vital signs, its points by the chart, and numbers of deaths and survivors.
KINDS = [
    ("16,98,no,120,70,alert,37", 0, 1, 29),
    ("26,90,yes,120,70,alert,37", 8, 8, 2),
    ("16,98,,120,95,,37", 1, 2, 48),
    ("26,90,,120,70,,37", 6, 6, 4),
]


@pytest.fixture
def run(tmp_path):
    rows = [TITLES]
    for kind, (signs, _, deaths, survivors) in enumerate(KINDS):
        for number, died in enumerate([1] * deaths + [0] * survivors):
            rows.append(f"p{kind}-{number},2021-03-01T08:00,70,{died},{signs}")
            # Taking each patient's first score that has a band would find this one for those who are well.
            rows.append(f"p{kind}-{number},2021-03-01T20:00,70,{died},30,80,,80,140,,37")
    rows += ["child,2021-03-01T08:00,9,0,16,98,,120,95,,37", "unmeasured,2021-03-01T08:00,70,1,,,,,-5,,"]
    (tmp_path / "ours.csv").write_text("\n".join(rows))
    return lambda command, *options: wardwatch(command, "ours.csv", "--out", "out", *options, cwd=tmp_path)


def test_a_lower_bound_is_judged_by_its_points_and_is_said_to_be_one(run, tmp_path):
    figures = json.loads(run("validate", "--model", "news2", "--format", "json").out)
    own = figures["models"]["news2"]
    assert (own["overall"]["patients"], own["eligible"], own["children"]) == (100, 101, 1)
    judged = [(died, points) for _, points, deaths, lived in KINDS for died in [1] * deaths + [0] * lived]
    assert own["overall"]["auroc"]["value"] == pytest.approx(roc_auc_score(*zip(*judged, strict=True)))
    by_band = {name: counts[:2] for name, counts in own["bands"].items()}
    assert by_band == {"low": [30, 1], "moderate": [0, 0], "high": [10, 6], "very_high": [10, 8]}
    assert own["lower_bounds"]["without_band"][:2] == [50, 2]
    assert own["lower_bounds"]["most_often_missing"] == {"on_oxygen": 60, "consciousness": 60}
    assert own["subgroups"]["completeness"]["Complete sets"]["patients"] == 40
    said = " ".join(figures["verdict"])
    assert "60 of these scores are only lower bounds" in said
    assert "no threshold to choose" in said
    assert "from an incomplete set" in (tmp_path / "out" / "report.html").read_text()


def test_all_models_can_be_asked_about_a_cohort_of_vital_signs_alone(run):
    figures = json.loads(run("validate", "--model", "all", "--format", "json").out)
    assert list(figures["models"]) == shipped_models()
    assert figures["same_patients"]["news2"]["patients"] == 100


def test_recalibration_is_refused_with_what_to_do_instead(run, tmp_path):
    refused = run("recalibrate", "--model", "news2")
    assert (refused.status, (tmp_path / "out").exists()) == (2, False)
    assert "nothing to recalibrate; `wardwatch validate` gives" in " ".join(refused.err.split())
