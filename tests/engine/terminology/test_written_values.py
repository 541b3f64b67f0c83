import pytest
from hypothesis import given
from hypothesis import strategies as st

from wardwatch.engine import InvalidValueError
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.terminology.values import measure


@pytest.mark.parametrize(
    ("name", "text", "unit", "expected"),
    [
        ("crp", "GT 160", "mg/L", (160, ">")),
        ("crp", "GT160", "mg/L", (160, ">")),
        ("crp", "lt 5", "mg/L", (5, "<")),
        ("crp", "Less than 0.5 mg/dL", "", (5, "<")),
        ("crp", "greater than or equal to 160", "mg/L", (160, ">=")),
        ("crp", "=<5", "mg/L", (5, "<=")),
        ("crp", "> 160 HH", "mg/L", (160, ">")),
        ("crp", "95 H", "mg/L", (95, "")),
        ("crp", "95H", "mg/L", (95, "")),
        ("crp", "95*", "mg/L", (95, "")),
        ("crp", "95 (H)", "mg/L", (95, "")),
        ("crp", "95 mg/L L", "", (95, "")),
        ("crp", "9.5 H mg/dL", "", (95, "")),
        ("crp", "9.5 (mg/dL)", "", (95, "")),
        ("crp", "95 mg/L (0-5) High", "", (95, "")),
        ("crp", "95 (ref <5)", "mg/L", (95, "")),
        ("crp", "95, see note.", "mg/L", (95, "")),
        ("crp", "95 - verified by repeat analysis", "mg/L", (95, "")),
        ("potassium", "6.8 C", "mmol/L", (6.8, "")),
        ("temperature", "38.1 C (oral)", "", (38.1, "")),
        ("spo2", "92% on 2L NC", "", (92, "")),
        ("platelets", "1,050.0 10*3/uL", "", (1050, "")),
        ("platelets", "1.050,0", "G/L", (1050, "")),
        ("platelets", "1,050,000", "/uL", (1050, "")),
        ("platelets", "2,50,000 /cumm", "", (250, "")),
        ("platelets", "1 050", "10*9/L", (1050, "")),
        ("platelets", "1\N{NO-BREAK SPACE}150", "10*9/L", (1150, "")),
        ("platelets", "1'150", "10*9/L", (1150, "")),
        ("wbc", "7.5x10^9/L", "", (7.5, "")),
        ("wbc", "7.5*10^9/L", "", (7.5, "")),
        ("systolic_bp", "132/84", "", (132, "")),
        ("systolic_bp", "132/84", "mm[Hg]", (132, "")),
        ("systolic_bp", "132 / 84 mmHg", "", (132, "")),
        ("systolic_bp", "132/84 (100) sitting", "", (132, "")),
        ("systolic_bp", "132/84/100", "", (132, "")),
        ("systolic_bp", "80/P", "", (80, "")),
        ("systolic_bp", "16/10 kPa", "", (120.01, "")),
    ],
)
def test_text_is_read_as_its_number(name, text, unit, expected):
    number, comparator = expected
    assert measure(ANALYTES[name], text, unit) == (pytest.approx(number, rel=1e-4), comparator)


@pytest.mark.parametrize(
    ("name", "text", "unit", "why"),
    [
        ("platelets", "1,050", "10*9/L", "ambiguous"),
        ("platelets", "1,050 H", "10*9/L", "ambiguous"),
        ("wbc", "5 100/uL", "", "ambiguous"),
        ("ck", "95 120", "U/L", "ambiguous"),
        ("ck", "1,05,0", "U/L", "not a number"),
        ("crp", "5 to 10", "mg/L", "not a unit"),
        ("crp", "5 - 10", "mg/L", "not a unit"),
        ("crp", "5 or above", "mg/L", "not a unit"),
        ("crp", "5 and below", "mg/L", "not a unit"),
        ("crp", "3+", "mg/L", "not a unit"),
        ("crp", "3 days ago", "mg/L", "not a unit"),
        ("crp", "2 samples received", "mg/L", "not a unit"),
        ("crp", "5 g/L H", "mg/L", "disagree"),
        ("crp", "95 H", "", "no unit"),
        ("potassium", "5.9 (hemolyzed)", "mmol/L", "not a unit"),
        ("wbc", "7.5 (x1000)", "/uL", "not a unit"),
        ("temperature", "101 F", "Cel", "disagree"),
        ("crp", "132/84", "mg/L", "ratio"),
        ("crp", "1:80", "mg/L", "not a unit"),
        ("lymphocytes_pct", "5/100", "%", "ratio"),
        ("systolic_bp", "84/132", "", "not the higher"),
        ("systolic_bp", "13/8", "", "possible"),
        ("systolic_bp", "132/84", "mg/L", "not a unit"),
        ("systolic_bp", "132/84-140/90", "", "not a unit"),
        ("systolic_bp", "17.6", "", "possible"),
    ],
)
def test_doubtful_text_is_refused(name, text, unit, why):
    with pytest.raises(InvalidValueError, match=why):
        measure(ANALYTES[name], text, unit)


def test_a_refusal_does_not_quote_a_comment():
    with pytest.raises(InvalidValueError) as refusal:
        measure(ANALYTES["crp"], "95 told Mrs Example", "mg/L")
    assert "Example" not in str(refusal.value)


@given(st.text("0123456789.,/ <>=eEHLGT*()-+x^'%gmlu٣", max_size=14), st.sampled_from(["crp", "wbc", "systolic_bp"]))
def test_any_text_gives_a_possible_value_or_a_clear_refusal(text, name):
    analyte = ANALYTES[name]
    try:
        measured = measure(analyte, text, analyte.unit)
    except InvalidValueError:
        return
    assert measured is None or analyte.low <= measured[0] <= analyte.high
