import json

import pytest

from support import manifest
from wardwatch.engine.models.conformance import check_model
from wardwatch.engine.models.folder import assemble


def rule_model(weights):
    return assemble(manifest(["age", "sex"], "rules"), json.dumps(weights).encode())


OLD = {"probability": 0.4, "if": {"input": "age", "at_least": 80}, "then": {"probability": 0.6}}
BY_SEX = {
    "probability": 0.3,
    "if": {"input": "sex", "is": "male"},
    "then": {"probability": 0.35},
    "else": {"probability": 0.25},
}
TREE = {
    "probability": 0.2,
    "if": {"input": "age", "above": 60},
    "then": OLD | {"else": BY_SEX},
    "else": {"probability": 0.05},
}


def test_a_patient_who_lacks_a_tests_input_gets_the_risk_of_all_who_reach_that_test():
    model = assemble(manifest(["age", "sex"], "rules", optional=["sex"]), json.dumps({"tree": TREE}).encode())
    check_model(model)
    answer = model.score({"age": 70})
    assert (answer.rule, answer.imputed) == ("age above 60 and below 80, sex unknown: risk of death 30.0%", ("sex",))


def test_a_tree_answers_with_its_path_in_words_and_the_effects_along_it():
    model = rule_model({"tree": TREE})
    check_model(model)
    answer = model.score({"age": 70, "sex": "F"})
    assert answer.rule == "age above 60 and below 80, female: risk of death 25.0%"
    assert answer.explain().contributions == pytest.approx({"age": 0.1, "sex": -0.05})
    assert model.score({"age": 80, "sex": "male"}).rule == "age at least 80: risk of death 60.0%"


@pytest.mark.parametrize(
    ("weights", "fault"),
    [
        ({}, "either"),
        ({"tree": OLD}, "all of"),
        ({"rules": [{"when": [{"input": "ldh", "above": 1}], "probability": 0.1}]}, "does not list"),
        ({"rules": [{"when": [{"input": "sex", "above": 0}], "probability": 0.1}]}, "female or male"),
        ({"rules": [{"when": [{"input": "age"}], "probability": 0.1}]}, "is tested with"),
        ({"rules": [{"when": [], "probability": 42}]}, "less than or equal to 1"),
        ({"rules": [{"when": []}]}, "needs a probability"),
    ],
)
def test_a_malformed_rule_set_is_refused(weights, fault):
    with pytest.raises(ValueError, match=fault):
        rule_model(weights)
