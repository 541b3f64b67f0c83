"""`score_many` reports what it refuses, and lets numpy warn of nothing."""

import warnings
from random import Random

import numpy as np
import pytest

from wardwatch.engine import load
from wardwatch.engine.models.folder import shipped_models
from wardwatch.engine.terminology.analytes import ANALYTES

NUMBERS = [0, np.inf, -np.inf, np.nan, 1e308, -1e308, 5e-324]
OTHERS = [None, "", "haemolysed", "<5", 10**400, np.complex128(1j), np.longdouble("1e400")]


def dirty_column(analyte, chance):
    usual = list(analyte.choices or (analyte.low, analyte.high, (analyte.low + analyte.high) / 2)) * 10
    if analyte.choices or chance.random() < 0.3:
        return chance.choices(usual + NUMBERS + OTHERS, k=40)
    column = np.array(chance.choices(usual + NUMBERS, k=40), dtype=np.longdouble)
    column[0] = np.finfo(np.longdouble).max
    return (column, chance.choice(sorted(analyte.units))) if chance.random() < 0.3 else column


@pytest.mark.parametrize("name", shipped_models())
def test_dirty_columns_raise_no_warning(name):
    model = load(name)
    chance = Random(0)
    for _ in range(10):
        columns = {each: dirty_column(ANALYTES[each], chance) for each in sorted(model.feeding)}
        with warnings.catch_warnings(action="error"):
            answers = model.score_many(columns)
            assert len(answers.interval) == len(answers.next_test) == 40
        assert answers.refused
        assert not np.isinf(answers.probability).any()
