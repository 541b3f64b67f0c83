"""A manifest's population, outcome, trigger, labels and inputs of its own."""

import json
import pickle
import shutil
from base64 import b64encode
from datetime import timedelta

import pytest

from support import ROOT, SEVENTY, VALUES, at, manifest, panel, result
from wardwatch.engine import (
    InvalidValueError,
    ModelError,
    Patient,
    Result,
    SettingsError,
    Site,
    UnknownInputError,
    Ward,
    load,
    save,
    shipped_models,
)
from wardwatch.engine.models.conformance import check_model
from wardwatch.engine.models.folder import assemble
from wardwatch.engine.models.folder_files import contents

NEW_IN_FORMAT_2 = ("outcome", "trigger", "declared_inputs")


def as_format_1(fields):
    old = {key: value for key, value in fields.items() if key not in NEW_IN_FORMAT_2}
    population = {key: old["population"][key] for key in ("description", "min_age")}
    return old | {"format_version": 1, "population": population}


def edit(folder, change):
    path = folder / "manifest.json"
    path.write_text(json.dumps(change(json.loads(path.read_text()))))
    return folder


def copy_of(name, tmp_path):
    return shutil.copytree(ROOT / "artifacts" / name, tmp_path / name)


def chart_model(folder, steps, **fields):
    """Saves a chart of points that is high from 3, and gives its folder."""
    bands = [{"name": "low"}, {"name": "high", "at_least": 3}]
    described = manifest(fields.pop("names", steps), "nomogram", bands=bands, banded_by="points", **fields)
    save(folder, described, json.dumps({"form": "points", "steps": steps, "probabilities": {}}).encode(), "A card")
    return folder


def from_on(threshold, points=3):
    return [{"points": 0}, {"at_least": threshold, "points": points}]


@pytest.mark.parametrize("name", [name for name in shipped_models() if name != "news2"])
def test_a_format_1_folder_is_the_same_model(name, tmp_path):
    old = load(edit(copy_of(name, tmp_path), as_format_1))
    assert old == load(name)
    trigger = "both" if name in ("covid-pooled", "dnn", "isaric-4c") else "labs"
    assert (old.manifest.population.condition, old.manifest.trigger) == ("covid", trigger)
    assert old.manifest.risk_title == "Risk of death in hospital"


def test_a_format_1_folder_keeps_its_ids_and_is_saved_as_format_2(tmp_path):
    folder = edit(copy_of("lnlca", tmp_path), as_format_1)
    (assessment,) = Ward(folder).add([SEVENTY, *panel()])["p"]
    assert assessment.id == "e91b48c7588fd850b66b44e7bbd1820a"
    save(folder, *contents(folder))
    saved = json.loads((folder / "manifest.json").read_text())
    assert (saved["format_version"], saved["trigger"], saved["population"]["condition"]) == (2, "labs", "covid")
    assert load(folder) == load("lnlca")


def test_a_format_1_recalibration_holds_a_format_1_original():
    described, weights, _ = contents("lnlca")
    old = as_format_1(described.model_dump(mode="json"))
    line = {"intercept": 0, "slope": 1, "manifest": old, "weights": b64encode(weights).decode()}
    model = assemble(described.model_validate(old | {"scorer": "recalibrated"}), json.dumps(line).encode())
    assert model.score(VALUES).probability == pytest.approx(load("lnlca").score(VALUES).probability)


def test_the_words_come_from_the_manifest():
    bands = [{"name": "low", "label": "routine"}, {"name": "very_high", "at_least": 0.5}]
    described = manifest(["crp"], "rules", bands=bands, outcome={"what": "ICU admission", "when": "within 24 hours"})
    assert described.risk_title == "Risk of ICU admission within 24 hours"
    assert described.outcome.title == "ICU admission within 24 hours"
    assert [described.band_label(band) for band in ("low", "very_high")] == ["routine", "very high"]
    assert described.population.condition is None
    model = assemble(described, json.dumps({"rules": [{"when": [], "probability": 0.25}]}).encode())
    assert model.score({"crp": 5}).rule == "every patient: risk of ICU admission 25.0%"


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"trigger": "vitals"}, "takes no vital sign"),
        ({"trigger": "hourly"}, "trigger"),
        ({"outcome": {"what": "death"}}, "outcome.when"),
        ({"outcome": {"what": "death\rMSH|", "when": "today"}}, "outcome.what"),
        ({"population": {"description": "Nobody", "min_age": 65, "max_age": 18}}, "below min_age"),
        ({"population": {"description": "Adults", "condition": "covd"}}, "did you mean 'covid'"),
        ({"population": {"description": "Adults", "condition": "crp"}}, "crp is not"),
        ({"bands": [{"name": "low", "label": "High"}, {"name": "high", "above": 0.5}]}, "same label"),
        ({"declared_inputs": [{"name": "crp", "kind": "lab", "limits": [0, 1]}]}, "built-in"),
        ({"declared_inputs": [{"name": "supar", "kind": "lab"}]}, "limits"),
    ],
)
def test_a_contradictory_manifest_does_not_load(tmp_path, changes, fault):
    with pytest.raises(ModelError, match=fault):
        load(edit(copy_of("lnlca", tmp_path), lambda fields: fields | changes))


@pytest.mark.parametrize("steps", [{"crp": from_on(50)}, {"crp": from_on(50), "age": from_on(10, points=1)}])
def test_a_model_applies_only_to_its_ages(tmp_path, steps):
    model = load(chart_model(tmp_path, steps, population={"description": "Children", "min_age": 2, "max_age": 17}))
    check_model(model)
    ages = [1, 2, 17, 17.9, 18]
    expected = ["not_applicable", "scored", "scored", "scored", "not_applicable"]
    assert [model.score({"age": age, "crp": 80}).status for age in ages] == expected
    assert list(model.score_many({"age": ages, "crp": [80] * 5}).status) == expected
    (adult,) = Ward(model).add([SEVENTY, result("crp", 80)])["p"]
    assert adult.reason == "the model is for patients aged 2 to 17"


VITAL_SIGNS = {"heart_rate": from_on(131), "respiratory_rate": from_on(25)}


def minutes(name, value, after):
    return Result("p", at(0) + timedelta(minutes=after), name, value)


@pytest.mark.parametrize("change", [dict, as_format_1])
def test_a_model_of_vital_signs_alone_fires_for_each_set(tmp_path, change):
    ward = Ward(edit(chart_model(tmp_path, VITAL_SIGNS), change))
    signs = [minutes("heart_rate", 80, 0), minutes("respiratory_rate", 16, 15), minutes("heart_rate", 150, 16)]
    assessments = ward.add([SEVENTY, *signs, *panel(hours=1)])["p"]
    assert [(each.time, each.band) for each in assessments] == [(signs[1].time, "low"), (signs[2].time, "high")]


def test_labs_and_vital_signs_of_one_instant_have_different_ids(tmp_path):
    ward = Ward(chart_model(tmp_path, {"crp": from_on(50), "heart_rate": from_on(131)}, trigger="both"))
    records = [SEVENTY, result("crp", 5), result("crp", 6, hours=0.5), result("heart_rate", 80)]
    assert len({each.id for each in ward.add(records)["p"]}) == 2


def test_unusable_vital_signs_are_not_scored_from_age_alone(tmp_path):
    inputs = [{"name": "age", "unit": "a"}, {"name": "heart_rate", "unit": "/min", "required": False, "fill": 70}]
    steps = {"age": from_on(80, points=1), "heart_rate": from_on(131)}
    ward = Ward(chart_model(tmp_path, steps, inputs=inputs, trigger="vitals"))
    (assessment,) = ward.add([SEVENTY, result("heart_rate", 900)])["p"]
    assert (assessment.status, assessment.missing) == ("insufficient_data", ("heart_rate",))
    assert (
        assessment.reason == ward.model.score({"age": 70}).reason == "missing heart_rate; the model needs at least one"
    )


def test_a_model_that_takes_no_measurement_scores_values_but_cannot_watch_a_ward(tmp_path):
    model = load(chart_model(tmp_path, {"age": from_on(80)}))
    assert model.score({"age": 85}).band == "high"
    with pytest.raises(ModelError, match="nothing would start an assessment"):
        Ward(model)


SUPAR = {
    "name": "supar",
    "label": "suPAR",
    "kind": "lab",
    "unit": "ng/mL",
    "conversions": {"pg/mL": 0.001},
    "limits": [0.1, 100],
    "codes": [{"system": "urn:lab", "code": "SUP"}],
}
RESPONSE = {"name": "response", "kind": "vital", "choices": ["alert", "voice", "pain"], "spellings": {"pain": ["P"]}}
OWN = {
    "names": [],
    "inputs": [{"name": "supar", "unit": "ng/mL"}, {"name": "response", "unit": ""}],
    "declared_inputs": [SUPAR, RESPONSE],
}


@pytest.fixture
def own_inputs(tmp_path):
    response = [{"points": 0}, {"at_least": 1, "points": 1}, {"at_least": 2, "points": 3}]
    return load(chart_model(tmp_path, {"supar": from_on(6, points=2), "response": response}, **OWN))


def test_a_model_scores_inputs_of_its_own(own_inputs):
    check_model(own_inputs)
    answer = pickle.loads(pickle.dumps(own_inputs)).score({"supar": (7500, "pg/mL"), "response": "P"})
    assert (answer.points, answer.explain().drivers()) == (5, ["response pain", "suPAR 7.5 ng/mL"])
    many = own_inputs.score_many({"supar": [1] * 5, "response": ["alert", "voice", "pain", "p", "asleep"]})
    assert list(many.points[:4]) == [0, 1, 3, 3]
    assert list(many.refused["response"]) == [False] * 4 + [True]
    with pytest.raises(InvalidValueError, match="supar"):
        own_inputs.score({"supar": 7500})
    with pytest.raises(UnknownInputError):
        load("lnlca").score({"supar": 7.5})


def test_a_ward_needs_no_settings_for_a_models_own_inputs(own_inputs):
    records = [Patient("p"), result("response", "voice"), result((("urn:lab", "SUP"),), 7500, unit="pg/mL")]
    (assessment,) = Ward(own_inputs).add(records)["p"]
    assert (assessment.points, assessment.row) == (3, [7.5, 1])
    assert assessment.inputs["response"].value == "voice"


def test_a_site_cannot_give_a_models_input_another_meaning(own_inputs):
    with pytest.raises(SettingsError, match="response"):
        Ward(own_inputs, Site(inputs=[RESPONSE | {"choices": ["pain", "voice", "alert"]}]))


def test_a_tree_tests_a_choice_of_several_words():
    deep = {"probability": 0.4, "if": {"input": "response", "is": "pain"}}
    tree = {
        "probability": 0.2,
        "if": {"input": "response", "is": ["alert", "pain"]},
        "then": deep | {"then": {"probability": 0.7}, "else": {"probability": 0.1}},
        "else": {"probability": 0.3},
    }
    model = assemble(manifest(scorer="rules", **OWN), json.dumps({"tree": tree}).encode())
    check_model(model)
    assert [model.score({"supar": 1, "response": word}).rule for word in RESPONSE["choices"]] == [
        "response alert: risk of death 10.0%",
        "response voice: risk of death 30.0%",
        "response pain: risk of death 70.0%",
    ]
