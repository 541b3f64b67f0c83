"""Critical values, and the floor that they and NEWS2 set under the default model's band."""

from datetime import UTC, datetime, timedelta

import pytest

from support import score
from wardwatch.adapters.presentation.jsonl import as_json
from wardwatch.engine import Patient, Result, SettingsError, Site, Ward, load

START = datetime(2024, 3, 1, 8, tzinfo=UTC)
NORMAL_LABS = {"crp": 3, "ldh": 170, "wbc": 7, "lymphocytes_pct": 30, "neutrophils_pct": 60, "creatinine": 0.9}


def results(values, hours=0):
    time = START + timedelta(hours=hours)
    return [Result("p", time, name, *(v if isinstance(v, tuple) else (v,))) for name, v in values.items()]


def assessed(*records, model="covid-pooled", site=None, **options):
    return Ward(model, site, **options).add([Patient("p", "1989-01-01", "female"), *records])["p"]


@pytest.mark.parametrize(
    ("name", "unit", "critical", "not_critical"),
    [
        ("potassium", "mmol/L", [2.5, 6.5, ">6.5"], [2.6, 6.4, "<7"]),
        ("sodium", "mmol/L", [120, 160], [121, 159]),
        ("glucose", "mmol/L", [2.5, 25], [2.6, 24.9]),
        ("glucose", "mg/dL", [45, 451], [46, 450]),
        ("calcium_total", "mmol/L", [3.5], [3.49, 1.5]),
        ("hemoglobin", "g/L", [69], [70]),
        ("neutrophils_abs", "10*9/L", [0.49, "<0.5"], [0.5]),
        ("platelets", "10*9/L", [49, "<50"], [50, ">20"]),
        ("inr", None, [5.1, ">5"], [5]),
        ("lactate", "mmol/L", [4], [3.9]),
    ],
)
def test_each_default_limit_through_each_path(name, unit, critical, not_critical):
    model = load()
    for value in (*critical, *not_critical):
        values = NORMAL_LABS | {name: (value, unit)}
        [on_ward] = assessed(*results(values))
        assert on_ward.critical == ((name,) if value in critical else ())
        one = model.score(values | {"age": 35})
        many = model.score_many({k: [v] for k, v in (NORMAL_LABS | {"age": 35}).items()} | {name: ([value], unit)})
        assert on_ward.band == one.band == many.band[0] == ("moderate" if value in critical else "low")


def test_a_collapse_between_draws_is_assessed_and_never_low():
    collapse = {"spo2": 78, "systolic_bp": 68, "heart_rate": 148, "respiratory_rate": 38}
    morning, noon = assessed(*results(NORMAL_LABS), *results(collapse, hours=4))
    assert (morning.trigger, morning.band, morning.news2) == ("labs", "low", None)
    assert (noon.trigger, noon.band, noon.news2, noon.band_raised_from) == ("vitals", "high", 12, "low")
    assert "raised from low to high by a NEWS2 of 12" in noon.warnings[0]
    assert load().score(NORMAL_LABS | collapse | {"age": 35}).band == "high"


def test_what_the_default_model_does_not_take_still_lifts_its_band():
    for finding in ({"consciousness": "pain"}, {"calcium_total": 15}):
        assert [each.band for each in assessed(*results(NORMAL_LABS), *results(finding, 5))] == ["low", "moderate"]


def test_a_published_formula_keeps_its_panels_and_its_band():
    findings = [*results({"potassium": 8.5, "heart_rate": 150}, -1), *results({"sodium": 110, "spo2": 80}, 1.5)]
    [alone] = assessed(*results(NORMAL_LABS), model="lnlca")
    [beside] = assessed(*results(NORMAL_LABS), *findings, model="lnlca")
    assert (beside.id, beside.time, beside.probability, beside.band) == (alone.id, alone.time, alone.probability, "low")
    assert (beside.critical, beside.news2, beside.outcome) == (("potassium",), 3, "death in hospital")

    every = assessed(*results(NORMAL_LABS), *findings, model="lnlca", every_measurement=True)
    assert [as_json(each) for each in every if not each.is_bedside_only] == [as_json(beside)]
    assert (every[-1].critical, every[-1].news2, every[-1].band) == (("potassium", "sodium"), 6, None)
    assert len({each.id for each in every}) == len(every)


def test_a_neutrophil_count_is_worked_out_for_its_limit():
    [only] = assessed(*results({"wbc": 1.0, "neutrophils_pct": 20, "ldh": 200}), model="yan-tree")
    assert only.critical == ("neutrophils_abs",)


def test_a_site_changes_one_side_and_keeps_the_other():
    site = Site(
        critical={
            "potassium": {"high": {"at_least": 6.0}},
            "platelets": {"low": False},
            "magnesium": {"unit": "mmol/L", "low": {"below": 0.4}},
        }
    )
    for values, expected in (
        ({"potassium": 6.1, "platelets": 10}, ("potassium",)),
        ({"potassium": 2.2}, ("potassium",)),
        ({"magnesium": (0.3, "mmol/L")}, ("magnesium",)),
    ):
        assert assessed(*results(NORMAL_LABS | values), site=site)[-1].critical == expected


@pytest.mark.parametrize(
    ("entry", "fault"),
    [
        ({"potasium": {"high": {"above": 6}}}, "did you mean 'potassium'"),
        ({"glucose": {"high": {"at_least": 25}}}, "a normal value would be critical"),
        ({"glucose": {"low": {"at_most": 2.5}}}, "outside what is possible"),
        ({"glucose": {"unit": "kg", "low": {"at_most": 2.5}}}, "not a unit of glucose"),
        ({"potassium": {"high": {"at_least": 6, "above": 6}}}, "either at_least or above"),
        ({"potassium": {"high": {"below": 6}}}, "below"),
        ({"sex": {"high": {"above": 0}}}, "only a lab"),
    ],
)
def test_a_limit_that_makes_no_sense_is_refused(entry, fault):
    with pytest.raises(SettingsError, match=fault):
        Site(critical=entry)


def test_a_table_with_labs_in_the_morning_and_a_collapse_by_night():
    table = b"""patient,time,age,crp,creatinine,platelets,spo2,respiratory_rate,heart_rate,systolic_bp
p1,2020-03-01 06:00,68,40,0.9,240,96,18,84,130
p1,2020-03-01 14:00,68,,,,88,28,115,100
p1,2020-03-01 20:00,68,,,,70,42,145,65
"""
    rows = score("-", stdin=table, model="covid-pooled").rows
    assert [(row["trigger"], row["news2"]) for row in rows] == [("labs", 0), ("vitals", 10), ("vitals", 12)]
    assert (rows[-1]["band"], rows[-1]["news2_band"]) == ("high", "very_high")


def test_vital_signs_without_labs_say_briefly_why_there_is_no_risk():
    [only] = assessed(*results({"heart_rate": 140, "potassium": 4}))
    assert (only.news2, only.reason) == (3, "too few labs: it has 1 of the model's 28, and needs 2")
    assert len(only.missing) == 27
