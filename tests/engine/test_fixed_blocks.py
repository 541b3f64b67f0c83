"""A scorer that is not batch invariant gives a ward the same bits in any batch, without a call for each row."""

import numpy as np
import pytest

from wardwatch.engine import Model, load
from wardwatch.engine.models.scorer import Predictions, Scorer


class SwayedByPosition(Scorer):
    """Its last digits depend on the size of the matrix and on where a row lies, as those of a real one may."""

    fills_gaps = True
    block_size = 32
    calls = 0

    def predict_many(self, rows):
        self.calls += 1
        return Predictions(rows[:, 0] / 200 + (np.arange(len(rows)) + len(rows)) * 1e-12)


def patients(model, count):
    random = np.random.default_rng(0)
    rows = np.array(model.scorer.references()) * random.uniform(0.5, 1.5, (count, len(model.inputs)))
    rows[:, 1:][random.random(rows[:, 1:].shape) < 0.1] = np.nan
    return rows


def risks(model, rows):
    return model.score_rows(rows, age=np.full(len(rows), 60.0)).probability


@pytest.fixture
def swayed():
    return Model(SwayedByPosition(load("gnam").manifest))


@pytest.mark.parametrize("name", ["gnam", "dnn", "blood5", "swayed"])
def test_a_risk_has_the_same_bits_alone_in_any_order_and_in_any_batch(name, swayed):
    model = swayed if name == "swayed" else load(name)
    rows = patients(model, 600)
    whole = risks(model, rows)
    assert len(np.unique(whole[~np.isnan(whole)])) > 200
    random = np.random.default_rng(1)
    for size in (*[1] * 50, 2, 31, 32, 33, 600, 5000):
        some = random.integers(len(rows), size=size)
        np.testing.assert_array_equal(risks(model, rows[some]), whole[some])
    plain = model.scorer.predict_many(rows).probability
    np.testing.assert_allclose(whole[~np.isnan(whole)], plain[~np.isnan(whole)], rtol=0, atol=1e-6)


def test_how_a_gap_is_written_changes_no_bit(swayed):
    rows = patients(swayed, 200)
    np.testing.assert_array_equal(risks(swayed, np.where(np.isnan(rows), -np.nan, rows)), risks(swayed, rows))


@pytest.mark.parametrize("distinct", [1, 3200])
def test_many_rows_take_few_calls(swayed, distinct):
    risks(swayed, np.resize(np.nan_to_num(patients(swayed, distinct), nan=1), (3200, len(swayed.inputs))))
    assert 0 < swayed.scorer.calls < 150
