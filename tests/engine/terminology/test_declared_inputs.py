import pickle
import re
import tomllib
from pathlib import Path

import msgspec
import pytest

from support import at
from wardwatch.engine import InvalidValueError, Result, SettingsError, Site, UnknownInputError
from wardwatch.engine.terminology.catalog import BUILT_IN
from wardwatch.engine.terminology.codes import ICD10, LOINC
from wardwatch.engine.terminology.declarations import InputDeclaration
from wardwatch.engine.terminology.values import measure
from wardwatch.engine.timeline.filing import Charts
from wardwatch.engine.timeline.inputs import stated
from wardwatch.engine.timeline.panels import Timeline
from wardwatch.engine.timeline.validation import ResultValidator

PAGE = (Path(__file__).parents[3] / "docs" / "inputs.md").read_text(encoding="utf-8")
SUPAR, EFFORT = tomllib.loads(re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])["inputs"]
SITE = Site(inputs=[SUPAR, EFFORT])


def read(site, code, value, unit=None, **details):
    return ResultValidator(site).read([Result("p", at(0), code, value, unit, **details)])


@pytest.mark.parametrize(
    ("value", "unit", "expected"),
    [(6.5, "ng/mL", 6.5), (6500, "PG/ML", 6.5), ("6.5 mcg/L H", "", 6.5), (6.5, "nanogram per milliliter", 6.5)],
)
def test_a_declared_quantity_is_converted(value, unit, expected):
    (reading,) = read(SITE, (("L", "SUPAR"),), value, unit)
    assert (reading.analyte.name, reading.value) == ("supar", expected)


@pytest.mark.parametrize(
    ("value", "unit", "why"), [(6500, "ng/mL", "possible"), (6, "mg/L", "unit"), (6, "", "no unit")]
)
def test_a_declared_quantity_is_checked(value, unit, why):
    assert why in read(SITE, (("L", "SUPAR"),), value, unit)[0].reason


@pytest.mark.parametrize(("value", "unit"), [(310.15, "K"), ("310.15", "K"), ("310.15 K", "")])
def test_a_unit_that_no_built_in_input_has_may_differ_by_an_offset_alone(value, unit):
    skin = {
        "name": "skin",
        "kind": "vital",
        "unit": "Cel",
        "limits": [0, 50],
        "conversions": {"K": {"offset": -273.15}},
    }
    assert read(Site(inputs=[skin]), "skin", value, unit)[0].value == 37


@pytest.mark.parametrize(("word", "position"), [("Easy", 0), (" LABORED ", 1), ("l", 1), ("exhausted", 2), ("X", 2)])
def test_a_choice_is_read_in_any_of_its_spellings(word, position):
    assert measure(SITE.analytes["breathing_effort"], word, None) == (position, "")


@pytest.mark.parametrize("value", ["gasping", "yes", 1, 2.0])
def test_any_other_answer_is_refused(value):
    with pytest.raises(InvalidValueError, match="not one of 'easy', 'laboured', 'exhausted'"):
        measure(SITE.analytes["breathing_effort"], value, None)


def test_a_choice_may_be_a_number_or_a_word_that_elsewhere_means_no_value():
    site = Site(inputs=[{"name": "grade", "kind": "trait", "choices": ["1", "2", "other"]}])
    assert [read(site, "grade", value)[0].value for value in (1, 2.0, "Other", "unknown")] == [0, 1, 2, None]


def test_a_choice_keeps_its_number_and_is_written_as_its_word():
    given = stated(SITE.analytes["breathing_effort"], 2.0, None, "chart")
    assert [each.number for each in (given, given.with_note("a note"), pickle.loads(pickle.dumps(given)))] == [2, 2, 2]
    assert msgspec.to_builtins(given) == {"value": "exhausted", "unit": "", "time": None, "source": "chart"}


def test_a_normal_value_is_written_as_a_model_takes_it():
    analytes = (SITE.analytes["supar"], SITE.analytes["breathing_effort"])
    assert [each.written(each.normal.typical) for each in analytes] == [2.5, "easy"]


def test_what_is_abnormal():
    supar = SITE.analytes["supar"]
    effort = SITE.analytes["breathing_effort"]
    assert [supar.is_abnormal(value) for value in (0.2, 4, 4.1)] == [False, False, True]
    assert [effort.is_abnormal(value) for value in (0, 1, 2)] == [False, True, True]


def test_each_input_has_its_own_window():
    charts = Charts(SITE)
    charts.add([Result("p", at(0), "supar", 5), Result("p", at(0), "ldh", 300)])
    charts.add(Result("p", at(hours), "crp", 40) for hours in (48, 51))
    panels = list(Timeline(["supar", "ldh", "crp"], SITE).panels(charts.chart("p")))
    assert [set(panel.inputs) for panel in panels] == [{"supar", "ldh"}, {"supar", "ldh", "crp"}, {"ldh", "crp"}]
    assert panels[-1].stale["supar"].value == 5


def test_the_sites_map_and_default_units_may_name_a_declared_input():
    site = Site(inputs=[SUPAR], codes=[{"code": "suPAR neu", "input": "supar"}], default_units={"supar": "pg/mL"})
    assert read(site, "suPAR neu", 6500)[0].value == 6.5


def test_a_declared_test_of_urine_takes_the_code_of_a_look_alike():
    declared = {"name": "urine_sodium", "kind": "lab", "unit": "mmol/L", "limits": [1, 400], "specimen": "any"}
    site = Site(inputs=[declared | {"codes": [{"system": "LN", "code": "2955-3"}]}])
    (reading,) = read(site, ((LOINC, "2955-3"),), 30, "mmol/L", specimen=(("", "urine"),))
    assert (reading.analyte.name, reading.value) == ("urine_sodium", 30)


def test_a_declared_condition_takes_no_diagnosis_from_a_built_in_one():
    site = Site(inputs=[{"name": "old_infarct", "kind": "condition", "codes": [{"system": "I10", "code": "I25.2"}]}])
    readings = read(site, ((ICD10, "I25.2"),), "yes")
    assert {each.analyte.name: each.value for each in readings} == {"heart_disease": 1, "old_infarct": 1}


def test_a_declaration_reaches_no_other_site_and_survives_pickling():
    assert pickle.loads(pickle.dumps(SITE)).analytes["supar"].high == 100
    assert "supar" not in Site().analytes
    with pytest.raises(UnknownInputError):
        BUILT_IN.named("supar")


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([SUPAR | {"name": "crp"}], "'crp' is a built-in input"),
        ([SUPAR | {"name": "probability"}], "tables have a column"),
        ([SUPAR | {"name": "su PAR"}], "inputs.0.name"),
        ([SUPAR | {"label": "White cells"}], "could be taken for wbc"),
        ([SUPAR, SUPAR], "declared twice"),
        ([SUPAR, SUPAR | {"name": "second", "label": "two"}], "already stands for supar"),
        ([SUPAR | {"codes": [{"system": "LN", "code": "1988-5"}]}], "already stands for crp"),
        ([SUPAR | {"codes": [{"code": "S", "unit": "mg/L"}]}], "not a unit of supar"),
        ([SUPAR | {"limits": None}], "needs either limits"),
        ([SUPAR | {"limits": [100, 1]}], "lowest, highest"),
        ([SUPAR | {"conversions": {"NG/ML": 10}}], "in two ways"),
        ([SUPAR | {"conversions": {"pg/mL": 0}}], "greater than 0"),
        ([SUPAR | {"normal": {"typical": 9, "high": 4}}], "typical value"),
        ([SUPAR | {"window": 4}], "inputs.0.window"),
        ([EFFORT | {"choices": ["easy"], "spellings": {}}], "at least two"),
        ([EFFORT | {"choices": ["easy", "Easy"], "spellings": {}}], "two choices"),
        ([EFFORT | {"spellings": {"hard": ["h"]}}], "not one of its choices"),
        ([EFFORT | {"normal": "fine"}], "one of its choices"),
        ([EFFORT | {"unit": "%"}], "has no unit"),
        ([EFFORT | {"kind": "condition", "spellings": {}}], "'no' and 'yes'"),
    ],
)
def test_a_wrong_declaration_is_refused_with_its_reason(inputs, message):
    with pytest.raises(SettingsError, match=message):
        Site(inputs=inputs)


class TestWithAModelsInputs:
    def test_they_are_added_to_a_copy(self):
        site = Site(timezone="Asia/Tokyo", inputs=[EFFORT])
        extended = site.with_inputs([InputDeclaration(**SUPAR)])
        assert (extended.timezone, list(extended.analytes)[-2:]) == ("Asia/Tokyo", ["breathing_effort", "supar"])
        assert "supar" not in site.analytes

    def test_the_same_declarations_change_nothing(self):
        assert SITE.with_inputs(SITE.inputs) is SITE

    def test_both_sides_codes_and_units_apply_with_the_sites_window(self):
        ours = {"codes": [{"code": "ours"}], "conversions": {"mg/L": 1000}, "window_hours": 6}
        site = Site(inputs=[SUPAR | ours]).with_inputs(SITE.inputs)
        assert read(site, "ours", 6500, "pg/mL")[0].value == 6.5
        assert read(site, (("L", "SUPAR"),), 0.0065, "mg/L")[0].value == 6.5
        assert site.window_hours(site.analytes["supar"]) == 6

    @pytest.mark.parametrize(
        ("ours", "message"),
        [
            (SUPAR | {"unit": "ug/mL", "conversions": {}}, "unit is 'ng/mL', not 'ug/mL'"),
            (SUPAR | {"limits": [0, 50]}, "limits"),
            (SUPAR | {"conversions": {"PG/ML": 1000}}, "convert 'pg/ml' in different ways"),
            (EFFORT | {"choices": ["exhausted", "laboured", "easy"]}, "choices"),
            (EFFORT | {"spellings": {"easy": ["x"]}}, "'x' stands for different choices"),
        ],
    )
    def test_a_disagreement_is_an_error(self, ours, message):
        with pytest.raises(SettingsError, match=message):
            Site(inputs=[ours]).with_inputs(SITE.inputs)


@pytest.mark.parametrize(
    ("name", "first", "second", "expected"),
    [
        ("protein", "negative", "large", "large"),
        ("protein", "large", "negative", "negative"),
        ("protein", "large", "ward informed", "large"),
        ("osmolality", 280.0, "310 mosm/kg", 310),
    ],
)
def test_a_correction_in_an_inputs_own_words_is_no_comment(name, first, second, expected):
    protein = {"name": "protein", "kind": "lab", "choices": ["negative", "trace", "large"]}
    osmolality = {"name": "osmolality", "kind": "lab", "unit": "mosm/kg", "limits": [150, 500]}
    charts = Charts(Site(inputs=[protein, osmolality]))
    charts.add([Result("p", at(0), name, first, id="order", recurs=True, version="1")])
    charts.add([Result("p", at(0), name, second, id="order", recurs=True, version="2", status="corrected")])
    (panel,) = Timeline([name], charts.site).panels(charts.chart("p"))
    assert panel.inputs[name].value == expected
