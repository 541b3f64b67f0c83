import pickle
from collections import defaultdict
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import LABS, VALUES, equation_9, manifest
from wardwatch.engine import (
    Attributions,
    InputError,
    InvalidValueError,
    Model,
    ModelError,
    Predictions,
    Scorer,
    UnknownInputError,
    load,
    shipped_models,
)
from wardwatch.engine.models.conformance import check_model
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.terminology.derivations import DERIVATIONS

LNLCA = load("lnlca")


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"crp": (9.5, "mg/dL")},
        {"crp": "9.5 mg/dL"},
        {"crp": Decimal(95), "ldh": np.float32(420)},
        {"crp": None, "hs_crp": 95},
        {"hs_crp": 3},
        {"sodium": -1, "sex": "whatever", "wbc": 0},
        {"lymphocytes_pct": float("nan"), "lymphocytes_abs": 1.2, "wbc": (10_000, "/uL")},
        {"lymphocytes_abs": 5, "wbc": 10},
    ],
)
def test_one_patient_however_written_gets_one_score(changes):
    answer = LNLCA.score(VALUES | changes)
    assert (answer.status, answer.probability, answer.band) == ("scored", equation_9(), "high")
    assert answer.missing == answer.imputed == answer.warnings == ()


@pytest.mark.parametrize("gap", [None, float("nan")])
def test_missing_is_never_normal(gap):
    answer = LNLCA.score(VALUES | {"ldh": gap})
    assert (answer.status, answer.probability, answer.band) == ("insufficient_data", None, None)
    assert answer.missing == ("ldh",)
    assert "missing ldh" in str(answer.explain())


def test_a_mapping_with_defaults_does_not_fill_a_gap():
    assert LNLCA.score(defaultdict(lambda: 50.0, LABS | {"sodium": 140})).missing == ("age",)


@pytest.mark.parametrize(
    ("name", "suggestion"), [("lymphocyte_pct", "lymphocytes_pct"), ("LDH", "ldh"), ("bun", "urea_nitrogen")]
)
def test_an_unknown_name_suggests_the_nearest(name, suggestion):
    with pytest.raises(UnknownInputError, match=f"did you mean '{suggestion}'"):
        LNLCA.score(LABS | {name: 1})
    with pytest.raises(UnknownInputError, match=f"did you mean '{suggestion}'"):
        LNLCA.score_many({name: [1]})


@pytest.mark.parametrize(
    "changes",
    [
        {"ldh": -5},
        {"ldh": float("inf")},
        {"age": True},
        {"crp": (950, "mg/dL")},
        {"lymphocytes_pct": None, "lymphocytes_abs": 12, "wbc": 10},
    ],
)
def test_an_impossible_value_raises_alone_and_is_reported_in_a_batch(changes):
    name = next(iter(changes))
    with pytest.raises(InvalidValueError, match=name):
        LNLCA.score(VALUES | changes)
    bad = {key: "{} {}".format(*value) if isinstance(value, tuple) else value for key, value in changes.items()}
    many = LNLCA.score_many({key: [VALUES.get(key), (VALUES | bad)[key]] for key in VALUES | bad})
    assert many.probability[0] == equation_9()
    assert np.isnan(many.probability[1])
    assert list(many.status) == ["scored", "insufficient_data"]
    assert list(many.refused[name]) == list(many.missing[name]) == [False, True]


def test_a_value_beyond_the_training_range_is_scored_and_flagged():
    answer = LNLCA.score(VALUES | {"ldh": 2500})
    assert answer.probability == equation_9(ldh=2500)
    assert answer.warnings == ("ldh 2500 U/L is outside the training range (119 to 1867 U/L)",)
    assert list(LNLCA.score_many({k: [v] for k, v in (VALUES | {"ldh": 2500}).items()}).outside_training) == ["ldh"]


@pytest.mark.parametrize("name", shipped_models())
def test_no_model_scores_a_child(name):
    model = load(name)
    child = VALUES | {"age": 15 if name == "news2" else 17}
    assert model.score(child).status == "not_applicable"
    assert model.score_many({k: [v] for k, v in child.items()}).status[0] == "not_applicable"


def test_columns_may_have_units_masks_and_no_rows():
    columns = {name: np.full(2, value) for name, value in VALUES.items()}
    columns |= {"crp": (np.array([9.5, 9.5]), "mg/dL"), "ldh": np.ma.array([420, 420], mask=[False, True])}
    many = LNLCA.score_many(columns)
    assert (many.probability[0], list(many.band), many.refused) == (equation_9(), ["high", None], {})
    assert len(LNLCA.score_many({"age": []})) == 0
    with pytest.raises(InputError, match="one length"):
        LNLCA.score_many({"age": [70, 71], "ldh": [420]})
    with pytest.raises(InvalidValueError, match="crp: unit 'kg'"):
        LNLCA.score_many({"crp": ([1], "kg")})


def test_a_model_is_immutable_and_an_assessment_can_be_pickled():
    with pytest.raises(AttributeError):
        LNLCA.name = "other"
    assert pickle.loads(pickle.dumps(LNLCA.score(VALUES))) == LNLCA.score(VALUES)


def test_drivers_are_what_raises_the_risk_and_a_normal_differential_is_not_one():
    assert LNLCA.score(VALUES | {"ldh": 900}).explain().drivers(2) == ["LDH 900 U/L", "age 70"]
    assert LNLCA.score(VALUES | {"lymphocytes_pct": 30, "neutrophils_pct": 60}).explain().drivers(9) == [
        "LDH 420 U/L",
        "age 70",
        "CRP 95 mg/L",
    ]


def _any_value(name):
    analyte = ANALYTES[name]
    if analyte.choices:
        return st.sampled_from([*analyte.choices, *analyte.choices, None])
    usual = st.floats(analyte.low, min(analyte.high, 130))
    return st.one_of(usual, usual, usual, st.integers(15, 100), st.floats(), st.none())


@pytest.mark.parametrize("name", shipped_models())
@given(data=st.data())
def test_score_and_score_many_agree(name, data):
    model = load(name)
    sources = [s for each in model.inputs if each in DERIVATIONS for s in DERIVATIONS[each].sources]
    patient = st.fixed_dictionaries({each: _any_value(each) for each in (*model.inputs, *sources)})
    patients = data.draw(st.lists(patient, min_size=1, max_size=4))
    many = model.score_many({key: [each[key] for each in patients] for key in patients[0]})
    for row, values in enumerate(patients):
        try:
            one = model.score(values)
        except InvalidValueError:
            assert any(mask[row] for mask in many.refused.values())
            continue
        assert (one.status, one.band, one.rule) == (many.status[row], many.band[row], many.rule[row])
        assert (one.next_test, one.interval is None) == (many.next_test[row], np.isnan(many.interval[row]).all())
        assert set(one.missing) == {key for key, mask in many.missing.items() if mask[row]}
        expected = np.array([one.probability, one.points], dtype=float)
        np.testing.assert_allclose([many.probability[row], many.points[row]], expected, atol=1e-6)


class Product(Scorer):
    def predict_many(self, rows):
        return Predictions(rows[:, 0] / 130 * rows[:, 1] / (rows[:, 1] + 100))


HOST = manifest(["age", "crp"], references={"age": 65, "crp": 25})


def test_a_host_adds_a_scorer_with_one_method():
    model = Model(Product(HOST))
    check_model(model)
    answer = model.score({"age": 104, "crp": (30, "mg/dL")})
    assert (answer.probability, answer.band) == (pytest.approx(0.6), "high")
    # Shapley values of a product: each factor's change times the other's mean.
    assert answer.explain().contributions == pytest.approx({"age": 0.3 * 0.475, "crp": 0.55 * 0.65})


def test_a_score_that_is_no_probability_is_not_given_out():
    class Percent(Scorer):
        def predict_many(self, rows):
            return Predictions(rows[:, 0].copy())

    model = Model(Percent(HOST))
    assert model.score({"age": 42, "crp": 1}).status == "not_applicable"
    assert np.isnan(model.score_many({"age": [42], "crp": [1]}).probability).all()
    with pytest.raises(ModelError, match="scores no complete patient"):
        check_model(model)


@pytest.mark.parametrize(
    ("method", "broken", "fault"),
    [
        ("predict", lambda self, row: (0.25, None, None), "score_many"),
        ("attribute", lambda self, row: ("probability", 0.5, [0.5, 0.5]), "adds up to"),
        ("attribute_many", lambda self, rows: Attributions.on_scale("probability", 0, rows), "attribute_many"),
        ("predict", lambda self, row: (np.random.default_rng().random(), None, None), "different answers"),
    ],
)
def test_the_conformance_suite_catches_a_broken_scorer(method, broken, fault):
    with pytest.raises(ModelError, match=fault):
        check_model(Model(type("Broken", (Product,), {method: broken})(HOST)))


def test_gaps_are_filled_only_up_to_the_manifests_limit():
    inputs = [
        {"name": name, "unit": "U/L", "required": False, "fill": 100, "reference": 100} for name in ("ldh", "ast")
    ]
    model = Model(Product(manifest([], inputs=inputs, max_missing=1)))
    answer = model.score({"ldh": 65})
    assert (answer.probability, answer.imputed, answer.missing) == (0.25, ("ast",), ())
    assert model.score({}).missing == ("ldh", "ast")
    with pytest.raises(ModelError, match="fills no gaps"):
        Model(Product(manifest(["age", "crp"], optional=["crp"])))
