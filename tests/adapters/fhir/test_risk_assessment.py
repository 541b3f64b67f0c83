import json
import os
import subprocess
from pathlib import Path

import pytest
from fhir.resources.R4B.bundle import Bundle
from fhir.resources.R4B.riskassessment import RiskAssessment
from msgspec.structs import replace

from support import SEVENTY, equation_9, fhir_panel, ndjson, panel, result, skip_or_fail, wardwatch
from wardwatch.adapters import fhir
from wardwatch.engine import Ward, shipped_models
from wardwatch.engine.times import UNDATED


def written(records, model="lnlca"):
    return [fhir.risk_assessment(each) for answers in Ward(model).add(records).values() for each in answers]


@pytest.fixture(scope="module")
def bundles():
    return [json.loads(wardwatch("demo", "--model", name, "--format", "fhir").out) for name in shipped_models()]


@pytest.fixture(scope="module")
def awkward():
    names = ["bed 4/../x", "urn:mrn|7", "..", "\x1b[2J\n", "a" * 100]
    records = [each for name in names for each in panel(patient=name, encounter=name, age=70)]
    return written([*records, *(replace(each, time=UNDATED) for each in panel(patient="undated", age=70))])


def test_the_probability_is_a_percentage_for_this_stay():
    (resource,) = written(fhir.read(fhir_panel(encounter={"reference": "Encounter/e"})))
    (prediction,) = resource["prediction"]
    assert prediction["probabilityDecimal"] / 100 == equation_9()
    assert prediction["whenPeriod"] == {"start": "2020-03-01T08:00:00Z"}
    assert prediction["qualitativeRisk"]["coding"][0]["code"] == "high"
    assert (resource["subject"], resource["encounter"]) == ({"reference": "Patient/p"}, {"reference": "Encounter/e"})
    assert {"reference": "Observation/ldh"} in resource["basis"]
    assert resource["method"]["text"] == "wardwatch lnlca 1.0"


def test_one_that_is_not_scored_predicts_nothing_and_says_why():
    (resource,) = written([SEVENTY, *panel(ldh=None), result("ldh", 1, unit="<b>[x](y)")])
    assert "prediction" not in resource
    assert resource["note"][0]["text"] == "Cannot score: missing ldh"
    assert r"\<b\>\[x\](y)" in resource["note"][1]["text"]


def test_very_high_is_coded_as_high(bundles):
    resources = [entry["resource"] for each in bundles for entry in each["entry"]]
    risks = [prediction["qualitativeRisk"] for each in resources for prediction in each.get("prediction", ())]
    assert {(risk["coding"][0]["code"], risk["text"]) for risk in risks} == {
        ("low", "low"),
        ("moderate", "moderate"),
        ("high", "high"),
        ("high", "very high"),
        # These are the College's words for NEWS2.
        ("moderate", "low-medium"),
        ("high", "medium"),
    }


def test_an_id_that_is_no_fhir_id_becomes_an_identifier(awkward):
    assert [each["subject"].get("reference") for each in awkward if "identifier" not in each["subject"]] == [
        f"Patient/{'a' * 100}",
        "Patient/undated",
    ]


def test_valid_under_fhir_resources(bundles, awkward):
    for each in bundles:
        assert all(entry.request.url == f"RiskAssessment/{entry.resource.id}" for entry in Bundle(**each).entry)
    assert [RiskAssessment(**each).id for each in awkward] == [each["id"] for each in awkward]


def test_valid_under_medplum(bundles, awkward, tmp_path):
    if not os.environ.get("WARDWATCH_NODE_TOOLS"):
        skip_or_fail("set WARDWATCH_NODE_TOOLS to a folder where npm has installed @medplum/core and /definitions")

    def faults(resources):
        script = Path(__file__).with_name("validate.mjs")
        return json.loads(
            subprocess.check_output(["node", "--experimental-websocket", script], input=ndjson(resources))
        )

    wardwatch("demo", "--out", tmp_path)
    exported = [json.loads(line) for path in tmp_path.iterdir() for line in path.read_text().splitlines()[:20]]
    assert (
        faults([*(entry["resource"] for each in bundles for entry in each["entry"]), bundles[0], *awkward, *exported])
        == []
    )
    assert faults([awkward[0] | {"prediction": [{"probabilityDecimal": 420}]}])
