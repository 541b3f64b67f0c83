"""A bound does not displace a value that agrees with it."""

from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import SEVENTY, at, equation_9, panel, result
from wardwatch.engine import Ward


def last(*records, model="lnlca"):
    return Ward(model).add([SEVENTY, *records])["p"][-1]


def standing(name, *results, model="lnlca"):
    """Return an input as it stands at the last of some (name, value, hours) results."""
    records = [result(*each, id=str(number)) for number, each in enumerate(results)]
    trigger = result("crp" if name == "spo2" else "ldh", 400, max(hours for _, _, hours in results))
    value = last(*records, trigger, model=model).inputs[name]
    return value.comparator, value.value, (value.time - at(0)).total_seconds() / 3600


@pytest.mark.parametrize("hours", [0, 1, 24, 72])
@pytest.mark.parametrize("first", ["crp", "hs_crp"])
@pytest.mark.parametrize("second", ["crp", "hs_crp"])
@pytest.mark.parametrize(
    ("value", "bound", "expected"),
    [(200, ">10", ("", 200)), (2, "<5", ("", 2)), (">160", ">10", (">", 160)), ("<1", "<=5", ("<", 1))],
)
def test_a_value_that_agrees_with_a_later_bound_is_kept_with_its_own_time(hours, first, second, value, bound, expected):
    assert standing("crp", (first, value, 0), (second, bound, hours)) == (*expected, 0)


@pytest.mark.parametrize("hours", [1, 24])
@pytest.mark.parametrize("second", ["crp", "hs_crp"])
@pytest.mark.parametrize(
    ("value", "bound", "expected"),
    [(5, ">10", (">", 10)), (200, "<5", ("<", 5)), (">10", ">160", (">", 160)), ("<50", ">10", (">", 10))],
)
def test_a_bound_that_disagrees_or_says_more_wins(hours, second, value, bound, expected):
    assert standing("crp", ("crp", value, 0), (second, bound, hours)) == (*expected, hours)


def test_the_risk_stays_and_the_assessment_says_why():
    answer = last(*panel(crp=200), result("hs_crp", ">10", 6))
    assert (answer.time, answer.probability) == (at(6), equation_9(crp=200))
    assert "crp is kept, because a bound (>10 mg/L) agrees with it" in answer.warnings


def test_the_bound_takes_over_when_the_kept_value_is_too_old():
    results = [("crp", 200, 0), ("crp", ">160", 24), ("hs_crp", ">10", 48)]
    assert standing("crp", *results, ("wbc", 9, 73)) == (">", 160, 24)
    assert standing("crp", *results, ("wbc", 9, 97)) == (">", 10, 48)


def test_a_bound_does_not_bring_back_a_value_that_was_displaced():
    assert standing("crp", ("crp", 200, 0), ("crp", 100, 24), ("crp", ">160", 25)) == (">", 160, 25)


def test_a_bound_on_the_white_count_makes_a_bound_of_a_percentage():
    later = [("lymphocytes_abs", 5, 24), ("wbc", ">100", 24)]
    assert standing("lymphocytes_pct", ("lymphocytes_pct", 2, 0), *later) == ("", 2, 0)
    assert standing("lymphocytes_pct", ("lymphocytes_pct", 12, 0), *later) == ("<", 5, 24)


def test_a_vital_sign_is_kept_for_its_own_window():
    assert standing("spo2", ("spo2", 62, 0), ("spo2", "<80", 3), model="isaric-4c") == ("", 62, 0)
    assert standing("spo2", ("spo2", 62, 0), ("spo2", "<80", 25), model="isaric-4c") == ("<", 80, 25)


def test_results_of_one_instant_give_one_answer_in_any_order():
    results = [result("crp", value, id=value) for value in (">10", ">160", ">50")]
    assert {last(*order).inputs["crp"].value for order in permutations(results)} == {160}


@settings(max_examples=100)
@given(st.lists(st.tuples(st.sampled_from(["", "<", ">"]), st.integers(1, 9)), min_size=1, max_size=6), st.data())
def test_how_results_fall_into_panels_changes_nothing(values, data):
    gaps = [data.draw(st.sampled_from([0.25, 5])) for _ in values]
    texts = [f"{comparator}{number}" for comparator, number in values]
    grouped = standing("crp", *(("crp", text, sum(gaps[:n])) for n, text in enumerate(texts)))
    apart = standing("crp", *(("crp", text, 5 * n) for n, text in enumerate(texts)))
    assert grouped[:2] == apart[:2]
