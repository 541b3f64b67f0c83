"""Every output shows a model that predicts something else, for other patients, from inputs of its own."""

import json
import re
from html import unescape

import pytest
from live import admitted, ago
from served import configure, serving

from support import bundle, ndjson, wardwatch
from wardwatch.adapters.fhir.risk_assessment import alert_flag
from wardwatch.adapters.presentation.patient_summary import PatientSummary, Risk
from wardwatch.adapters.web.cds.card import card
from wardwatch.engine.models.folder import save
from wardwatch.engine.models.manifest import Manifest

SYSTEM = "https://lab.example.org"
MANIFEST = Manifest(
    name="transfer",
    version="1",
    title="A made-up model",
    scorer="nomogram",
    inputs=[
        {"name": "supar", "unit": "ng/mL", "reference": 3, "training_range": [1, 20]},
        {"name": "effort", "unit": "", "reference": 0},
    ],
    declared_inputs=[
        {
            "name": "supar",
            "label": "suPAR",
            "kind": "lab",
            "unit": "ng/mL",
            "limits": [0.1, 100],
            "codes": [{"system": SYSTEM, "code": "SUPAR"}],
        },
        {
            "name": "effort",
            "label": "breathing effort",
            "kind": "vital",
            "choices": ["easy", "laboured", "exhausted"],
            "codes": [{"system": SYSTEM, "code": "WOB"}],
        },
    ],
    bands=[{"name": "low", "label": "routine"}, {"name": "high", "label": "review <now>", "at_least": 0.5}],
    population={"description": "Adults on surgical wards"},
    outcome={"what": "transfer to intensive care", "when": "within 48 hours"},
    source={"citation": "None", "patients": "Synthetic"},
)
WEIGHTS = {
    "form": "logistic",
    "intercept": -4,
    "coefficients": {"supar": 0.2, "effort": 1.5},
    "points": {"at_even_odds": 10, "per_logit": 1},
}
TITLE = "Risk of transfer to intensive care within 48 hours"


def measured(code, **value):
    return {
        "resourceType": "Observation",
        "id": code,
        "status": "final",
        "code": {"coding": [{"system": SYSTEM, "code": code}]},
        "subject": {"reference": "Patient/p"},
        "effectiveDateTime": ago(1),
    } | value


# The log-odds are -4 + 0.2 * 15 + 1.5 * 2 = 2, which is a risk of 88%.
RESOURCES = [
    *admitted(),
    measured("SUPAR", valueQuantity={"value": 15, "unit": "ng/mL"}),
    measured("WOB", valueString="exhausted"),
]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    save(folder, MANIFEST, json.dumps(WEIGHTS).encode(), "# A made-up model\n")
    return str(folder)


@pytest.fixture(scope="module")
def ward(tmp_path_factory, model):
    return configure(tmp_path_factory.mktemp("ward"), ward={"model": model})


@pytest.fixture(scope="module")
def client(ward):
    with serving(ward) as served:
        issues = served.client.post("/fhir", json=bundle(RESOURCES)).json()["issue"]
        assert [issue["severity"] for issue in issues] == ["information"]
        yield served.client


def text_of(response):
    assert response.status_code == 200
    assert "<now>" not in response.text
    body = re.sub(r"<(style|script)>.*?</\1>", "", response.text, flags=re.DOTALL)
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", body)).split())


@pytest.mark.parametrize("address", ["/", "/board/patient?id=p", "/board/what-if?supar=15&effort=exhausted"])
def test_each_page_uses_the_models_words(client, address):
    text = text_of(client.get(address))
    for expected in (
        TITLE,
        "Adults on surgical wards",
        "88%",
        "review <now>",
        "suPAR",
        "breathing effort",
        "exhausted",
    ):
        assert expected in text
    assert "death" not in text.lower()


def test_the_what_if_page_offers_and_draws_every_choice(client):
    page = client.get("/board/what-if?supar=15&effort=laboured").text
    assert re.findall(r'<option value="(\w*)"( selected)?', page) == [
        ("", ""),
        ("easy", ""),
        ("laboured", " selected"),
        ("exhausted", ""),
    ]
    assert re.findall(r'text-anchor="middle">([a-z]+)<', page) == ["easy", "laboured", "exhausted"]


def test_the_card_uses_the_models_words(client):
    assert client.get("/cds-services").json()["services"][0]["title"] == TITLE
    call = {"hook": "patient-view", "context": {"patientId": "p"}}
    (shown,) = client.post("/cds-services/wardwatch", json=call).json()["cards"]
    assert shown["summary"].startswith(f"{TITLE}: 88% (review <now>), first score.")
    for expected in ("suPAR 15 ng/mL", "exhausted", "Adults on surgical wards"):
        assert expected in shown["detail"]


def test_named_values_may_be_declared_inputs(client):
    answer = client.post("/score", json={"supar": 15, "effort": "exhausted"}).json()
    assert (answer["band"], answer["inputs"]["effort"]["value"]) == ("high", "exhausted")


def test_a_long_outcome_never_pushes_the_risk_off_the_card():
    outcome = {"what": "a long outcome " * 5, "when": "in a long time " * 5}
    manifest = Manifest(**MANIFEST.model_dump() | {"outcome": outcome})
    summary = PatientSummary([Risk(time=None, band="high", probability=0.88, points=None, label="review")])
    shown = card(summary, card_id="1", manifest=manifest, now=None, alert=None, health={"ready": False}, link=None)
    assert len(shown["summary"]) < 140
    assert re.match(r"Feed lost\. Risk of a long outcome.*…: 88% \(review\)", shown["summary"])


def test_fhir_uses_the_models_words(model):
    run = wardwatch("score", "-", "--format=fhir", "--model", model, stdin=ndjson(RESOURCES))
    (entry,) = json.loads(run.out)["entry"]
    (prediction,) = entry["resource"]["prediction"]
    assert prediction["outcome"]["text"] == "Transfer to intensive care within 48 hours"
    assert prediction["qualitativeRisk"]["text"] == "review <now>"
    assert prediction["qualitativeRisk"]["coding"][0]["code"] == "high"
    alert = {"id": "1", "state": "open", "reason": "high", "model": "transfer", "patient": "p", "time": ago(1)}
    flag = alert_flag(alert, MANIFEST.outcome)
    assert flag["code"]["text"] == "wardwatch transfer: the risk of transfer to intensive care within 48 hours is high"


def test_the_commands_use_the_models_words(client, ward, model):
    described = wardwatch("models", model).out
    for expected in ("transfer to intensive care within 48 hours", "Adults on surgical wards", "routine, review <now>"):
        assert expected in described
    assert "review <now>" in wardwatch("alerts", "list", cwd=ward).out
    assert wardwatch("store", "baseline", "--input", "supar", cwd=ward).status == 0
