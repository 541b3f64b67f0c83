from collections import Counter
from statistics import median

import pytest

from support import wardwatch
from wardwatch.engine import Site, Ward
from wardwatch.engine.timeline.validation import ResultValidator
from wardwatch.training.cohorts import load_cohort


@pytest.fixture(scope="module")
def cohort(data):
    return load_cohort("tongji", data)


@pytest.fixture(scope="module")
def readings(cohort):
    return ResultValidator(Site()).read(cohort.results)


def test_patients_and_outcomes_match_the_paper(cohort, data):
    assert (len(cohort.stays), sum(stay.died for stay in cohort.stays)) == (375, 174)
    assert Counter(patient.sex for patient in cohort.patients) == {"male": 224, "female": 151}
    assert len(load_cohort("tongji-test", data).stays) == 110


def test_the_stand_in_birth_date_keeps_the_age_all_stay(cohort):
    ages = [
        {each.inputs["age"].value for each in stay} for stay in Ward("lnlca").add(cohort.records()).values() if stay
    ]
    assert {len(each) for each in ages} == {1}
    assert (min(map(min, ages)), median(map(min, ages)), max(map(min, ages))) == (18, 62, 95)


def test_urine_is_not_taken_for_blood(readings):
    counts = Counter(reading.analyte.name for reading in readings)
    assert counts["wbc"] == counts["mcv"] == 957
    assert not any(name.startswith("ph_") for name in counts)


def test_with_the_right_units_only_negative_platelet_counts_are_impossible(readings):
    assert Counter((each.analyte.name, each.result.value) for each in readings if each.reason) == {("platelets", -1): 4}


def test_assay_limits_are_bounds(readings):
    bounds = {(reading.analyte.name, reading.value) for reading in readings if reading.comparator}
    assert bounds == {("ldh", 1867), ("hs_crp", 320), ("d_dimer_feu", 21_000)}


def test_export_overwrites_nothing(tongji_fhir, data):
    run = wardwatch("export", "tongji", "--data", data, "--out", tongji_fhir / "first")
    assert run.status == 2
    assert "already holds" in run.err


def test_an_absent_cohort_gets_a_message(tmp_path):
    run = wardwatch("export", "tongji", "--data", tmp_path, "--out", tmp_path / "out")
    assert run.status == 2
    assert "time_series_375" in run.err
