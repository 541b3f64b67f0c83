"""The shipped models against the numbers that their papers publish."""

import pickle
from collections import Counter
from math import log

import pytest
from sklearn.metrics import roc_auc_score

from support import VALUES, score
from wardwatch.engine import load, shipped_models
from wardwatch.engine.models.conformance import CHECKS, made_up_patients
from wardwatch.training.cohorts import load_cohort

TABLE_4 = {0.001: 7.45, 0.01: 9.2, 0.05: 10.4, 0.1: 10.95, 0.2: 11.6, 0.3: 11.99, 0.4: 12.4, 0.5: 12.65}
TABLE_4 |= {0.6: 12.95, 0.7: 13.3, 0.8: 13.7, 0.9: 14.3, 0.95: 14.8, 0.99: 16.2, 0.999: 17.85}


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("name", shipped_models())
def test_conformance(name, check):
    model = load(name)
    assert model.name == name
    assert "not a certified medical device" in model.card
    check(model, made_up_patients(model))


@pytest.mark.parametrize(("probability", "points"), TABLE_4.items())
def test_lnlca_points_are_within_a_tenth_of_table_4(probability, points):
    model, patient = load("lnlca"), VALUES | {"age": 30, "lymphocytes_pct": 45, "neutrophils_pct": 50}
    ldh = 420 + (log(probability / (1 - probability)) - model.score(patient).explain().total) / 0.0070514
    answer = model.score(patient | {"ldh": ldh})
    assert answer.probability == pytest.approx(probability)
    assert answer.points == pytest.approx(points, abs=0.1)


YOUNG = {"age": 60, "sex": "male", "urea_nitrogen": 20, "ast": 45, "esr": 30, "aptt": 40}
OLD = YOUNG | {"age": 61, "urea_nitrogen": 20.1}


@pytest.mark.parametrize(
    ("values", "probability", "band"),
    [
        (YOUNG, 0.036, "low"),
        (YOUNG | {"aptt": 29}, 0.039, "low"),
        (YOUNG | {"esr": 31}, 0.039, "low"),
        (OLD | {"ast": 46}, 0.623, "high"),
        (OLD | {"sex": "female"}, 0.508, "high"),
        (OLD, None, None),
        (YOUNG | {"age": 61}, None, None),
    ],
)
def test_cart_hamadan(values, probability, band):
    answer = load("cart-hamadan").score(values)
    assert (answer.probability, answer.band) == (probability, band)
    assert (answer.status, answer.reason) == (("scored", None) if band else ("not_applicable", "no rule applies"))


@pytest.mark.parametrize(
    ("ldh", "crp", "lymphocytes", "band"),
    [(365, 1, 40, "high"), (364, 41.1, 1, "low"), (364, 41.2, 14.8, "low"), (364, 41.2, 14.7, "high")],
)
def test_yan_tree_gives_a_class_and_its_rule(ldh, crp, lymphocytes, band):
    answer = load("yan-tree").score({"ldh": ldh, "crp": crp, "lymphocytes_pct": lymphocytes})
    assert (answer.status, answer.probability, answer.band) == ("scored", None, band)
    assert answer.rule.startswith("LDH at least 365 U/L" if ldh == 365 else "LDH below 365 U/L, CRP")
    assert str(answer.explain()) == answer.rule


WELL = {"age": 49, "sex": "female", "comorbidities": 0, "respiratory_rate": 19, "spo2": 92, "gcs": 15, "crp": 49}
WELL["urea"] = (6.9, "mmol/L")
WORST = {"age": 80, "sex": "male", "comorbidities": 3, "respiratory_rate": 30, "spo2": 91, "gcs": 14, "crp": 100}


@pytest.mark.parametrize(
    ("changes", "points", "probability", "band"),
    [
        ({}, 0, None, "low"),
        ({"urea": (7, "mmol/L")}, 1, 0.003, "low"),
        ({"urea": (14, "mmol/L"), "age": 50}, 3, 0.023, "low"),
        ({"urea_nitrogen": (14, "mmol/L"), "age": 59, "crp": 50}, 4, 0.048, "moderate"),
        ({"age": 70, "respiratory_rate": 20, "comorbidities": 1}, 8, 0.144, "moderate"),
        ({"age": 60, "comorbidities": None, "hiv": True, "obesity": 1, "urea": (14.1, "mmol/L")}, 9, 0.192, "high"),
        (WORST | {"spo2": 95, "gcs": 15}, 14, 0.446, "high"),
        (WORST | {"age": 60}, 15, 0.516, "very_high"),
        (WORST | {"urea": (20, "mmol/L")}, 21, 0.875, "very_high"),
    ],
)
def test_isaric_4c(changes, points, probability, band):
    answer = load("isaric-4c").score(WELL | changes)
    assert (answer.points, answer.probability, answer.band) == (points, probability, band)


@pytest.fixture(scope="module")
def died(data):
    return {stay.patient: stay.died for stay in load_cohort("tongji", data).stays}


def test_lnlca_on_tongjis_first_values(tongji_fhir, died):
    run = score(tongji_fhir / "first")
    rows = [row for row in run.rows if row["status"] == "scored"]
    assert (run.status, len(rows)) == (0, 351)
    assert (
        round(roc_auc_score([died[row["patient"]] for row in rows], [row["probability"] for row in rows]), 3) == 0.970
    )
    assert Counter(row["band"] for row in rows) == {"low": 120, "moderate": 68, "high": 163}
    assert Counter(row["band"] for row in rows if died[row["patient"]]) == {"moderate": 14, "high": 145}


def test_yan_tree_on_tongjis_first_values(tongji_fhir, died):
    rows = [row for row in score(tongji_fhir / "first", model="yan-tree").rows if row["band"]]
    assert round(sum((row["band"] == "high") == died[row["patient"]] for row in rows) / len(rows), 2) == 0.86


def test_serial_tongji_gives_each_patient_a_trajectory(tongji_fhir, died):
    rows = score(tongji_fhir / "serial").rows
    keys = [(row["patient"], row["time"]) for row in rows]
    assert keys == sorted(set(keys))
    assert (len(rows), len({row["patient"] for row in rows})) == (1126, 356)
    scored = [row for row in rows if row["status"] == "scored"]
    ever_high = Counter(died[patient] for patient in {row["patient"] for row in scored if row["band"] == "high"})
    assert Counter(died[patient] for patient in {row["patient"] for row in scored}) == {True: 157, False: 192}
    assert (len(scored), ever_high) == (836, {True: 152, False: 18})


@pytest.mark.parametrize("name", shipped_models())
def test_a_model_can_be_sent_to_another_process(name):
    model = load(name)
    (patient,) = made_up_patients(model, 1)
    assert pickle.loads(pickle.dumps(model)).score(patient).probability == model.score(patient).probability
