"""Assessments are a function of the set of results."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from strategies import BASE, STAYS, results

from wardwatch.engine import Result, Ward, shipped_models
from wardwatch.engine.terminology.analytes import ANALYTES

WARDS = st.lists(st.one_of(results(), results(), results(), STAYS), max_size=30).map(lambda records: BASE + records)


def assessed(model, *batches):
    """What a caller knows who keeps only what `add` gives back."""
    ward, known = Ward(model), {}
    for batch in batches:
        known |= ward.add(batch)
    answers = [answer for patient in sorted(known) for answer in known[patient]]
    assert answers == ward.assessments()
    return answers


@pytest.mark.parametrize("model", shipped_models())
@settings(max_examples=60)
@given(records=WARDS, random=st.randoms(use_true_random=True))
def test_order_repetition_and_batching_change_nothing(model, records, random):
    mixed = records + random.choices(records, k=10)
    random.shuffle(mixed)
    cuts = sorted(random.choices(range(len(mixed)), k=4))
    batches = [mixed[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    expected = assessed(model, records)
    assert expected
    assert assessed(model, *batches) == expected


def in_any_unit(record, random):
    if not isinstance(record, Result) or not isinstance(record.value, int | float):
        return record
    unit, (factor, offset) = random.choice(list(ANALYTES[record.code].units.items()))
    return replace(record, value=record.value / factor - offset, unit=unit)


@pytest.mark.parametrize("model", shipped_models())
@settings(max_examples=60)
@given(records=WARDS, random=st.randoms(use_true_random=True))
def test_units_change_nothing_even_at_a_cut_off(model, records, random):
    assert assessed(model, [in_any_unit(record, random) for record in records]) == assessed(model, records)
