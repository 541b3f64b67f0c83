"""Every screen shows NEWS2 and critical values, and none lets a patient who has them look well."""

import json
import re
from html import unescape

import pytest
from live import WELL, admitted, labs, measured, stay, vitals
from served import configure, serving

from support import bundle, fhir_patient, ndjson, wardwatch

COLLAPSE = {"respiratory_rate": 38, "spo2": 78, "systolic_bp": 68, "heart_rate": 148}


def inpatient(name):
    return [fhir_patient(id=name), stay(name, start=400)]


RESOURCES = [
    *(*admitted("a-well"), *labs(WELL, 5, "a-well"), *vitals(0.1, "a-well")),
    *(*admitted("collapsed"), *labs(WELL, 5, "collapsed"), *vitals(0.1, "collapsed", **COLLAPSE)),
    *(*inpatient("potassium"), *labs(WELL, 5, "potassium"), *vitals(0.1, "potassium")),
    *measured({"potassium": 8.5}, 1, "potassium"),
    *(*inpatient("single"), *vitals(2, "single", heart_rate=135)),
    *(*inpatient("partial"), *measured({"heart_rate": 115}, 0.1, "partial")),
    *(*inpatient("monitored"), *vitals(0.2, "monitored")),
    *measured({"heart_rate": 100}, 0.1, "monitored", status="preliminary"),
    *inpatient("new"),
]
# Its potassium has aged out by the time of its vital signs.
AGED = [*inpatient("aged"), *measured({"potassium": 7.1}, 300, "aged"), *vitals(0.1, "aged")]
URGENT = ["collapsed", "potassium", "single"]
MODELS = [None, "lnlca", "news2"]


@pytest.fixture(scope="module", params=MODELS)
def ward(request, tmp_path_factory):
    folder = configure(tmp_path_factory.mktemp("ward"))
    named = f', model = "{request.param}"' if request.param else ""
    (folder / "wardwatch.toml").write_text(f"ward = {{ port = 0{named} }}\nalerts = {{ page_within_hours = 400 }}\n")
    with serving(folder) as served:
        served.client.post("/fhir", json=bundle([*RESOURCES, *AGED])).raise_for_status()
        yield request.param, served.client, folder


def text_of(html):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", html)).split())


def says_low(text):
    return re.search(r"\blow\b(?!-medium)", text.replace("may be too low", ""))


def card_of(client, patient):
    call = {"hook": "patient-view", "context": {"patientId": patient}}
    (shown,) = client.post("/cds-services/wardwatch", json=call).json()["cards"]
    return shown


def test_the_board_ranks_by_urgency_and_shows_nobody_with_a_finding_as_low(ward):
    _, client, _ = ward
    table = client.get("/").text.split('id="scored"')[1].split("</table>")[0]
    rows = {text_of(row).split()[0]: row for row in table.split("<tr>")[2:]}
    assert list(rows)[:4] == ["collapsed", "potassium", "aged", "single"]
    assert list(rows) == [each["patient"] for each in client.get("/patients").json() if each["patient"] != "new"]
    for name in (*URGENT, "aged", "partial"):
        lead = client.get(f"/board/patient?id={name}").text.split('id="bedside"')[1].split('class="columns"')[0]
        assert not says_low(rows[name] + lead), name
    assert "band low" in rows["a-well"]
    for name, expected in {
        "collapsed": "12 ▲▲ high.*SpO2 78%.*emergency response",
        "potassium": "Critical potassium 8.5 mmol/L",
        "aged": "The alert is for potassium 7.1 mmol/L",
        "single": "3 ◐ low-medium.*Observations overdue",
        "partial": "at least 2.*Missing: respiratory rate, SpO2",
        "monitored": "Not confirmed yet: heart rate 100/min",
    }.items():
        assert re.search(expected, text_of(rows[name]))


def test_the_card_leads_with_the_findings(ward):
    model, client, _ = ward
    cards = {name: card_of(client, name) for name in (*URGENT, "aged", "partial")}
    assert [name for name, shown in cards.items() if says_low(shown["summary"])] == []
    assert cards["collapsed"]["summary"].startswith("NEWS2 12 (high).")
    assert "Critical potassium 8.5 mmol/L" in cards["potassium"]["summary"]
    assert "Open alert: potassium 7.1 mmol/L" in cards["aged"]["summary"]
    assert cards["partial"]["summary"].startswith("NEWS2 at least 2.")
    assert "Urgent ward-based response" in cards["single"]["detail"]
    assert ("No risk model" in cards["single"]["summary"]) == (model is None)


def test_a_patient_without_a_risk_model_is_no_trouble(ward):
    model, client, _ = ward
    counts = dict(re.findall(r'wardwatch_patients\{band="(no_model|unscored)"\} (\d+)', client.get("/metrics").text))
    assert (counts["no_model"], counts["unscored"] == "0") == (("0", False) if model else ("6", True))
    assert client.get("/health").json()["faults"] == {}


def test_named_values_give_news2_and_critical_values(ward):
    _, client, _ = ward
    values = WELL | {"age": 70, "heart_rate": 135, "oxygen_flow": 2, "potassium": 8.5, "inr": ">5"}
    answer = client.post("/score", json=values).json()
    assert (answer["news2"], answer["news2_band"], answer["critical"]) == (5, "high", ["potassium", "inr"])
    assert "spo2" in answer["news2_missing"]
    child = client.post("/score", json=values | {"age": 6}).json()
    assert (child["news2"], child["critical"]) == (None, [])


def test_decisions_by_the_api_and_by_command(ward):
    _, client, folder = ward

    def entry():
        return next(each for each in client.get("/patients").json() if each["patient"] == "single")

    for scale in (2, 1):
        assert client.post("/patients/single/spo2-scale", json={"scale": scale}).status_code == 204
        assert entry()["spo2_scale"] == scale
    assert client.post("/patients/single/spo2-scale", json={"scale": 3}).status_code == 422
    assert client.post("/patients/single/stop-pages", json={"reason": ""}).status_code == 422
    assert client.post("/patients/nobody/stop-pages", json={"reason": "why"}).status_code == 404
    client.post("/patients/single/stop-pages", json={"by": "Dr Rao", "reason": "comfort care"})
    assert entry()["pages_stopped"] == "Dr Rao stopped pages for this stay: comfort care"
    client.post("/patients/single/resume-pages")
    assert entry()["pages_stopped"] is None

    assert wardwatch("alerts", "stop-pages", "single", "--by=Dr Lee", "--reason=theatre", cwd=folder).status == 0
    lines = wardwatch("alerts", "list", cwd=folder).out.splitlines()[1:]
    assert [line.split()[1] for line in lines] == ["collapsed", "potassium", "aged", "single"]
    assert re.search(r"low-medium .*Dr Lee stopped pages.*theatre.*NEWS2 3 \(heart rate 135/min\)", lines[-1])


def test_a_long_stay_shows_its_last_days_until_the_whole_is_asked_for(tmp_path):
    sets = [each for hours in range(1, 101) for each in vitals(hours)]
    with serving(configure(tmp_path, {"model": "news2"})) as (_, client, _):
        client.post("/fhir", json=bundle([*inpatient("p"), *sets]))
        latest, whole = (client.get(f"/board/patient?id=p&whole={asked}").text for asked in ("false", "true"))
    assert [page.count('class="target') for page in (latest, whole)] == [60, 100]
    assert "Show 40 earlier assessments" in latest


@pytest.mark.parametrize("model", ["covid-pooled", "lnlca", "news2"])
def test_the_terminal_shows_the_latest_findings_under_any_model(model):
    lines = wardwatch("score", "-", "--model", model, stdin=ndjson(RESOURCES)).out.split("\n\n")[1].splitlines()[1:]
    rows = {line.split()[0]: line for line in lines}
    assert list(rows)[:3] == URGENT
    assert [name for name in (*URGENT, "partial") if says_low(rows[name])] == []
    assert "12 (high)" in rows["collapsed"]
    assert "potassium 8.5 mmol/L" in rows["potassium"]
    assert "at least 2" in rows["partial"]


def test_a_risk_assessment_notes_the_findings():
    resources = [*inpatient("p"), *vitals(2, heart_rate=135), *labs(WELL, 1), *measured({"potassium": 8.5}, 1)]
    (entry,) = json.loads(wardwatch("score", "-", "--model=lnlca", "--format=fhir", stdin=ndjson(resources)).out)[
        "entry"
    ]
    critical, news2 = (note["text"] for note in entry["resource"]["note"][1:3])
    assert critical == "Critical: potassium 8.5 mmol/L"
    assert news2.startswith("NEWS2 3 (low-medium). Heart rate 135/min. Urgent ward-based response")
