"""A batch's table of assessments says what single calls do, and no row depends on its neighbours."""

from base64 import b64encode
from functools import cache
from random import Random

import numpy as np
import pytest

from support import SEVENTY, equation_9, manifest, panel, result
from wardwatch.engine import Model, Patient, Predictions, Result, Scorer, Stay, Ward, load, shipped_models
from wardwatch.engine.models.conformance import made_up_patients
from wardwatch.engine.models.folder import assemble
from wardwatch.engine.models.folder_files import contents
from wardwatch.engine.models.recalibrated import Recalibration
from wardwatch.engine.times import UNDATED

MODELS = [
    *shipped_models(),
    *(f"recalibrated {name}" for name in ("lnlca", "covid-pooled", "cart", "isaric-4c", "gnam")),
]
NUMBERS = ("probability", "points", "interval", "baseline", "contributions", "values")
WORDS = ("id", "status", "reason", "band", "rule", "missing", "imputed", "warnings", "next_test", "scale")


def model_named(name):
    if not name.startswith("recalibrated"):
        return load(name)
    original, weights, _ = contents(name.split()[1])
    line = Recalibration(intercept=-0.7, slope=1.3, manifest=original, weights=b64encode(weights))
    return assemble(original.model_copy(update={"scorer": "recalibrated"}), line.model_dump_json().encode())


@cache
def busy_ward(name):
    """Its patients have gaps, old values, bounds and refused values. One is a child."""
    model = model_named(name)
    random = Random(0)
    count = 4 if name == "dnn" else 30
    draws = iter(made_up_patients(model, 3 * count))
    ward = Ward(model)
    for number in range(count):
        patient = f"p{number:02}"
        records = [
            Patient(patient, f"{2012 - 25 * bool(number) - 2 * number}-01-15", random.choice(["male", "female"]))
        ]
        for hours in (0, 20, 120):
            kept = random.choice([1, 1, 0.6])
            for input_name, value in next(draws).items():
                if input_name not in ("age", "sex") and random.random() < kept:
                    sent = value if random.random() < 0.97 else random.choice([-5, ">20"])
                    records.append(result(input_name, sent, hours, patient))
        ward.charts.add(records)
    return ward


def table_of(ward, patients=None):
    return ward.table(ward.charts.batch(ward.charts.patients() if patients is None else patients))


@pytest.mark.parametrize("name", MODELS)
def test_each_row_is_what_a_single_call_gives(name):
    table = table_of(busy_ward(name))
    drivers = table.drivers()
    # ONNX models work in single precision, whose last digit depends on the size of the matrix.
    tolerance = 1e-12 if table.model.scorer.is_batch_invariant else 1e-6
    assert {"scored", "not_applicable"} <= set(table.status)
    for row in range(len(table)):
        listed = table.assessment(row)
        one = table.model.score_inputs({key: given.value for key, given in listed.inputs.items()})
        explanation = one.explain()
        for field in ("row", "status", "reason", "rule", "missing", "imputed"):
            assert getattr(listed, field) == getattr(one, field)
        assert (listed.band_raised_from or listed.band) == one.band
        assert listed.warnings[len(listed.warnings) - len(one.warnings) :] == one.warnings
        assert (table.next_test[row], table.scale[row]) == (one.next_test, explanation.scale)
        assert list(drivers[row]) == explanation.drivers()
        single = [one.probability, one.points, *(one.interval or (None, None))]
        single += [explanation.scale and explanation.baseline, *map(explanation.contributions.get, table.model.inputs)]
        batch = [
            listed.probability,
            listed.points,
            *table.interval[row],
            table.baseline[row],
            *table.contributions[row],
        ]
        np.testing.assert_allclose(np.array(batch, dtype=float), np.array(single, dtype=float), rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", MODELS)
def test_no_bit_of_a_row_depends_on_its_batch(name):
    ward = busy_ward(name)
    whole = table_of(ward)
    parts = [table_of(ward, [patient]) for patient in ward.charts.patients()]
    for column in NUMBERS:
        np.testing.assert_array_equal(np.concatenate([getattr(part, column) for part in parts]), getattr(whole, column))
    for column in WORDS:
        assert [cell for part in parts for cell in getattr(part, column)] == list(getattr(whole, column))


def test_many_patterns_of_gaps_give_the_same_bits_as_few():
    model = load("covid-pooled")
    random = np.random.default_rng(0)
    rows = np.array(model.scorer.references()) * random.uniform(0.9, 1, (200, len(model.inputs)))
    rows[:, 1:][random.random(rows[:, 1:].shape) < 0.3] = np.nan
    whole = model.score_rows(rows, age=rows[:, 0])
    singles = [model.score_rows(rows[[row]], age=rows[[row], 0]) for row in range(len(rows))]
    assert set(whole.status) == {"scored"}
    for column in ("probability", "contributions"):
        np.testing.assert_array_equal(np.concatenate([getattr(one, column) for one in singles]), getattr(whole, column))


def test_the_columns_say_who_when_and_why():
    ward = Ward("lnlca")
    clinic = [Patient("q", "1950-01-15"), Stay("visit", "q", setting="outpatient"), *panel(0, "q", "visit")]
    undated = [Result("r", UNDATED, "crp", 95)]
    ward.add([SEVENTY, *panel(), *panel(100, ldh=None, crp=400), *clinic, *undated])
    table = table_of(ward)
    assert list(table.patient) == ["p", "p", "q", "r"]
    assert list(table.encounter) == [None, None, "visit", None]
    assert list(table.time.astype("datetime64[h]").astype(str)) == [
        "2020-03-01T08",
        "2020-03-05T12",
        "2020-03-01T08",
        "NaT",
    ]
    assert list(table.reason[:3]) == [None, "missing ldh", "collected at an outpatient visit"]
    assert table.probability[0] == equation_9()
    assert np.isnan(table.probability[1:]).all()
    assert table.warnings[1] == (
        "the last ldh is too old to use",
        "crp 400 mg/L is outside the training range (0 to 320 mg/L)",
    )
    assert list(table.drivers(2)) == [("LDH 420 U/L", "age 70"), (), (), ()]


@pytest.mark.parametrize("name", shipped_models())
@pytest.mark.parametrize("records", [[], [SEVENTY]])
def test_a_batch_without_panels_has_empty_columns(name, records):
    ward = Ward(name)
    ward.add(records)
    table = table_of(ward)
    columns = [getattr(table, column) for column in (*NUMBERS, *WORDS, "patient", "encounter", "time")]
    assert {len(column) for column in (*columns, table.drivers())} == {0}


def test_a_hosts_scorer_that_works_row_by_row_fills_the_table():
    class Careless(Scorer):
        def predict_many(self, rows):
            rows /= 1000
            return Predictions(rows[:, 0].astype(np.float32))

        def attribute(self, row):
            return ("probability", 0.0, [row[0] / 1000]) if row[0] > 200 else None

        def spread(self, row):
            return (0.0, row[0] / 500), "ldh"

    ward = Ward(Model(Careless(manifest(["crp"]))))
    ward.add([SEVENTY, result("crp", 125), result("crp", 250, hours=9)])
    table = table_of(ward)
    assert (table.values.tolist(), table.probability.tolist()) == ([[125], [250]], [0.125, 0.25])
    assert (table.interval.tolist(), list(table.next_test)) == ([[0, 0.25], [0, 0.5]], ["ldh", "ldh"])
    assert (list(table.scale), list(table.drivers())) == ([None, "probability"], [(), ("CRP 250 mg/L",)])
