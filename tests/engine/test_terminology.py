import csv

import pytest

from wardwatch.engine import InvalidValueError
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.terminology.codes import LOINC, SNOMED, loinc_codes, meaning
from wardwatch.engine.terminology.values import measure


@pytest.mark.parametrize(
    ("name", "value", "unit", "expected"),
    [
        ("crp", 9.5, "mg/dL", 95),
        ("crp", 9.5, " MG/DL ", 95),
        ("ldh", 7, "µkat/L", 420),
        ("wbc", 7.5, "K/uL", 7.5),
        ("wbc", 7.5, "G/L", 7.5),
        ("wbc", 7.5, "10³/µL", 7.5),
        ("wbc", 7.5, "x10\\S\\9/L", 7.5),
        ("wbc", 7500, "/cumm", 7.5),
        ("hemoglobin", 125, "g/L", 12.5),
        ("creatinine", 88.4, "\N{GREEK SMALL LETTER MU}mol/L", 1),
        ("calcium_total", 5, "mEq/L", 10.02),
        ("lymphocytes_pct", 0.12, "1", 12),
        ("temperature", 98.6, "[degF]", 37),
        ("d_dimer_feu", 0.5, "mg/L FEU", 500),
        ("inr", 1.1, "", 1.1),
    ],
)
def test_a_value_is_converted_by_its_unit(name, value, unit, expected):
    assert measure(ANALYTES[name], value, unit) == (pytest.approx(expected, rel=1e-4), "")


@pytest.mark.parametrize(
    ("name", "value", "unit", "why"),
    [
        ("crp", 9.5, "", "no unit"),
        ("hematocrit", 0.4, "", "no unit"),
        ("wbc", 7.5, "g/L", "not a unit"),
        ("hemoglobin", 125, "G/L", "not a unit"),
        ("wbc", 7.5, "10*3/mL", "not a unit"),
        ("potassium", 4, "g/dL", "not a unit"),
        ("rdw_cv", 42, "fL", "not a unit"),
        ("d_dimer_feu", 500, "ng/mL{DDU}", "not a unit"),
        ("wbc", 7500, "10*3/uL", "possible"),
        ("ldh", 0, "U/L", "possible"),
        ("ldh", float("inf"), "ukat/L", "possible"),
        ("ldh", 10**400, "U/L", "not a number"),
        ("ldh", True, "U/L", "not a number"),
        ("ldh", "haemolysed", "U/L", "not a number"),
        ("ldh", "1,234", "U/L", "ambiguous"),
        ("ldh", "1.234.5", "U/L", "not a number"),
        ("ldh", "200-300", "U/L", "not a unit"),
        ("crp", "9.5 mg/dL", "mg/L", "disagree"),
        ("sex", 1, None, "neither"),
    ],
)
def test_a_doubtful_value_is_refused(name, value, unit, why):
    with pytest.raises(InvalidValueError, match=why):
        measure(ANALYTES[name], value, unit)


@pytest.mark.parametrize(
    ("text", "unit", "expected"),
    [
        ("<5", "mg/L", (5, "<")),
        ("> 160 mg/L", "", (160, ">")),
        ("≥16 mg/dL", None, (160, ">=")),
        ("9,5", "mg/dL", (95, "")),
    ],
)
def test_text_counts_as_its_number_and_keeps_its_comparator(text, unit, expected):
    assert measure(ANALYTES["crp"], text, unit) == expected


def test_each_loinc_code_has_its_name_and_a_right_check_digit():
    for code, known in loinc_codes().items():
        digits = [int(digit) for digit in reversed(code.replace("-", ""))]
        assert sum(sum(divmod(digit * (1 + i % 2), 10)) for i, digit in enumerate(digits)) % 10 == 0, code
        assert known.name
        assert known.analyte in ANALYTES
    assert {known.analyte for known in loinc_codes().values() if known.relation == "same"} == {
        name for name, analyte in ANALYTES.items() if analyte.kind in ("lab", "vital") or name == "covid"
    } - {"hypercapnic"}  # LOINC has no code for NEWS2's choice of scale.


@pytest.mark.parametrize(
    ("system", "code", "expected"),
    [
        (LOINC, "2532-0", "ldh"),
        (LOINC, "2532", None),
        ("urn:local", "2532-0", None),
        (SNOMED, "44054006", "diabetes"),
        ("http://hl7.org/fhir/sid/icd-10-cm", "E11.65", "diabetes"),
        ("http://hl7.org/fhir/sid/icd-10-cm", "C44.9", None),
        ("http://hl7.org/fhir/sid/icd-10", "N18.5", "kidney_disease"),
        ("http://hl7.org/fhir/sid/icd-10", "N18.2", None),
    ],
)
def test_a_code_means_something_only_in_its_system(system, code, expected):
    found = meaning(system, code)
    assert (found and found.analyte) == expected


def test_every_spelling_in_the_reference_table_converts_as_it_says(data):
    from wardwatch.engine.terminology.values import scale

    with (data / "terminology" / "units.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if ":" not in row["from_unit"] and "AFFINE" not in row["note"]]
    assert len(rows) > 500
    for row in rows:
        analyte, unit = ANALYTES[row["analyte"]], row["from_unit"].replace("(empty)", "")
        assert analyte.unit == row["canonical_unit"]
        if row["factor"] and "APPROXIMATE" not in row["note"]:
            assert scale(analyte, unit).factor == float(row["factor"]), row
        else:
            with pytest.raises(InvalidValueError):
                scale(analyte, unit)
