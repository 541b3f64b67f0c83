import pytest
from hypothesis import given
from hypothesis import strategies as st

from wardwatch.engine import InvalidValueError
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.terminology.units import fold
from wardwatch.engine.terminology.values import KNOWN_UNITS, measure

# An input, a number as sent, its canonical value, and units that all mean the same, between bars.
SPELLINGS = [
    ("wbc", 7.5, 7.5, "x10(3)/mcL|Thous/uL|K/cumm|K/CU MM|TH/MM3|10**9/L|X10E+09/L|x 10^9 / l|×10⁹/L|10³/mm³|109/L"),
    ("wbc", 7.5, 7.5, "x1000/uL|10*6/mL|10*3{cells}/uL|10*3/uL{WBC}|10^3 cells/µL|thousand per microliter|/nanoLiters"),
    ("wbc", 7.5, 7.5, "G/L|G / l|G{cells}/L|giga.l-1|10*9.L-1|1/nL|bil/L|10\\S\\3/ÂµL"),
    ("wbc", 7.5, 7.5, "E9/L|1E9/L|x10.e3/uL|10*3/mm*3|10*3.mm-3|10X3/uL|x10-3/uL|X10-9/L|10x9/L"),
    ("wbc", 75, 7.5, "10*2/uL|x100/mm3|10*8/L"),
    ("wbc", 7500, 7.5, "cells per microliter|{#}/uL|1/uL|cells/cmm|M/L|10*3/mL|K/mL"),
    ("wbc", 7.5e9, 7.5, "/L|{cells}/L"),
    ("platelets", 25, 250, "10*4/uL|x10^4/mm3"),
    ("platelets", 2.5, 250, "lakh/cumm|Lakhs/cu.mm"),
    ("platelets", 0.25, 250, "10*12/L|M/uL|/pL"),
    ("heart_rate", 104, 104, "1/min|bpm|BPM|min-1|{H.B.}/min|{beat}/min|beats per minute|/min{beats}|264864|264672"),
    ("respiratory_rate", 26, 26, "1/min|bpm|breaths per minute|{Breaths}/min|{resp}/min|264928|MDC_DIM_RESP_PER_MIN"),
    ("spo2", 93, 93, "262688|MDC_DIM_PERCENT|%O2|%{saturation}|percent"),
    ("systolic_bp", 101, 101, "266016|mm Hg|millimeter of mercury|mm[Hg]{sys}"),
    ("temperature", 38.1, 38.1, "[degC]|268192|℃|ºC|deg C|degrees Celsius|Celsius|Cel{oral}|Â°C"),
    ("temperature", 100.4, 38, "266560|MDC_DIM_FAHR|degrees Fahrenheit|℉|[degF]"),
    ("d_dimer_feu", 0.5, 500, "ug FEU/mL|FEU ug/mL|mg/L (FEU)|mgFEU/L|{FEU}mg/L|ug/mL-FEU|mcg{FEU}/mL|mg/L[FEU]"),
    ("d_dimer_ddu", 250, 250, "ng DDU/mL|DDU ng/mL|ng/mL D-DU|ng/mL{DDU}"),
    ("hemoglobin", 12.5, 12.5, "gram per deciliter|g%|gm%|g/100 mL|g{Hb}/dL"),
    ("hemoglobin", 125, 12.5, "g.L-1|g/l-1|grams per litre"),
    ("glucose", 90, 90, "milligram per deciliter|mg%|264274"),
    ("sodium", 140, 140, "millimole per liter|mmol.L-1|milliequivalents per liter"),
    ("ldh", 400, 400, "unit per liter|international units per liter|Intl Units/L|U/L{37Cel}|[IU]/L"),
    ("ferritin", 300, 300, "nanogram per milliliter|MCG/L|\N{GREEK CAPITAL LETTER MU}G/L"),
    ("urea_nitrogen", 20, 20, "mg/dL{BUN}|mg{urea nitrogen}/dL|mg{N}/dL"),
    ("esr", 30, 30, "millimeter per hour|mm/1st hr"),
    ("gcs", 15, 15, "{score}|points"),
]


@pytest.mark.parametrize(
    ("name", "number", "expected", "unit"),
    [(name, number, expected, unit) for name, number, expected, units in SPELLINGS for unit in units.split("|")],
)
def test_each_spelling_of_a_unit_converts_alike(name, number, expected, unit):
    assert measure(ANALYTES[name], number, unit) == (pytest.approx(expected), "")
    assert measure(ANALYTES[name], f"{number} {unit}".replace(" 109", " x109"), "") == (pytest.approx(expected), "")


@given(
    power=st.integers(0, 12),
    template=st.sampled_from(["10*{}", "10^{}", "x10E{}", "x10({})", "X 10**{}"]),
    volume=st.sampled_from([("L", 0), ("dL", 1), ("mL", 3), ("uL", 6), ("mcL", 6), ("mm3", 6), ("cumm", 6)]),
)
def test_any_power_of_ten_per_any_volume_is_worked_out(power, template, volume):
    name, in_a_litre = volume
    power = min(power, 15 - in_a_litre)
    number = 250e9 / 10**power / 10**in_a_litre
    assert measure(ANALYTES["platelets"], number, f"{template.format(power)}/{name}")[0] == pytest.approx(250)


@pytest.mark.parametrize(
    ("name", "number", "unit"),
    [
        ("wbc", 25, "10*3/mL"),
        ("lymphocytes_abs", 1.2, "K/mL"),
        ("lymphocytes_abs", 1200, "/mL"),
        ("lymphocytes_abs", 1.2, "/L"),
        ("lymphocytes_abs", 1.2, "10*3/L"),
        ("wbc", 7.5, "g.L-1"),
        ("wbc", 7.5, "/[HPF]"),
        ("platelets", 250, "mil/mm3"),
        ("d_dimer_feu", 500, "DDU ng/mL"),
        ("d_dimer_feu", 500, "ng{FEU}/mL{DDU}"),
        ("urea_nitrogen", 40, "mg{urea}/dL"),
        ("urea", 20, "mg/dL{BUN}"),
        ("heart_rate", 26, "{breaths}/min"),
        ("heart_rate", 26, "264928"),
        ("lymphocytes_pct", 0.5, "{score}"),
        ("inr", 1.1, "{percent}"),
    ],
)
def test_a_unit_that_may_mean_something_else_is_refused(name, number, unit):
    with pytest.raises(InvalidValueError, match="not a unit"):
        measure(ANALYTES[name], number, unit)


def test_a_local_code_for_a_unit_is_explained_by_its_text():
    assert measure(ANALYTES["crp"], 9.5, "U17", "mg/dL") == (95, "")
    with pytest.raises(InvalidValueError, match="not a unit"):
        measure(ANALYTES["crp"], 9.5, "mg/24h", "mg/dL")


def test_a_folded_unit_folds_to_itself():
    assert {unit for unit in KNOWN_UNITS if fold(unit) != unit} == set()
