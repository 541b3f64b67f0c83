import numpy as np
import pytest

from support import ABOUT
from wardwatch.training.data.arrays import expit
from wardwatch.training.data.dataset import Dataset
from wardwatch.training.export.artifact import export
from wardwatch.training.learners.descent import dropout, jax, jnp
from wardwatch.training.learners.dnn import DnnSettings
from wardwatch.training.learners.gnam import Gnam, GnamSettings
from wardwatch.training.pipeline.fitting import Fitter, Method

RANGES = {"age": (20, 95), "sodium": (120, 160), "albumin": (2, 5), "mcv": (70, 110)}
SHAPES = {
    "age": lambda age: 0.04 * age,
    "sodium": lambda sodium: ((sodium - 140) / 13) ** 2,
    "albumin": lambda albumin: -1.5 * expit(6 * (albumin - 3.2)),
    "mcv": lambda mcv: 0 * mcv,
}


def test_the_gnam_recovers_known_shapes_and_folds_into_its_curves():
    random = np.random.default_rng(0)
    columns = {name: random.uniform(*ends, 12_000) for name, ends in RANGES.items()}
    data = Dataset.of(columns, random.random(12_000) < expit(sum(SHAPES[name](columns[name]) for name in SHAPES) - 3))
    fitted = Fitter(data, 0).fit(Method("", lambda seed: Gnam(seed, members=4), tuple(RANGES)))
    model = export(fitted, data, 1, ABOUT).model
    sample = data.take(np.arange(300))
    answers = [model.score(dict(zip(RANGES, row, strict=True))) for row in sample.matrix(tuple(RANGES)).tolist()]
    for name, shape in SHAPES.items():
        learnt, true = (
            np.array([answer.explain().contributions[name] for answer in answers]),
            shape(sample.column(name)),
        )
        assert np.std(learnt - true) < max(0.3 * np.std(true), 0.1), name
    assert [answer.probability for answer in answers] == pytest.approx(fitted.predict(sample), abs=0.001)


def test_dropout_drops_its_share_and_keeps_the_mean():
    thinned = np.asarray(dropout(jnp.ones(100_000), 0.6, jax.random.key(0)))
    assert ((thinned == 0).mean(), thinned.mean()) == pytest.approx((0.6, 1), abs=0.01)


def _pass(settings, weights, key=0):
    rows = np.random.default_rng(0).normal(size=(64, 2))
    log_odds, penalty = settings.forward(weights, rows, jax.random.key(key))
    return np.asarray(log_odds).tolist(), float(penalty)


def test_the_dnn_trains_with_real_dropout_and_l2():
    weights = [(np.ones((2, 8)), np.zeros(8)), (np.ones((8, 1)), np.zeros(1))]
    plain, usual = DnnSettings((8,), dropout=0, l2=0), DnnSettings((8,))
    assert _pass(plain, weights, 0) == _pass(plain, weights, 1)
    assert _pass(usual, weights, 0)[0] != _pass(usual, weights, 1)[0]
    assert _pass(usual, weights)[1] == pytest.approx(0.024)


@pytest.mark.parametrize("regulariser", ["output_penalty", "weight_decay", "dropout", "feature_dropout"])
def test_each_of_the_gnams_regularisers_acts(regulariser):
    layers = [(np.ones((2, 4, 1)), np.zeros((2, 1, 1)))]
    weights = {"onset": np.zeros((2, 1, 4)), "steepness": np.zeros((2, 1, 4)), "layers": layers, "bias": 0.0}
    none = {"output_penalty": 0, "weight_decay": 0, "dropout": 0, "feature_dropout": 0}
    assert _pass(GnamSettings((4,), **none | {regulariser: 0.3}), weights) != _pass(GnamSettings((4,), **none), weights)
