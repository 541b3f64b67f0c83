"""Inputs that the code has never heard of go from a settings file through HL7 v2, training and the live ward."""

import json
import random
from datetime import timedelta
from math import exp
from uuid import uuid4

import pytest
from live import NOW
from messages import adt, oru, segment
from served import configure, connect, exchange, serving

from support import T0, manifest, score, wardwatch
from wardwatch.adapters import hl7v2
from wardwatch.adapters.monitor import Settings
from wardwatch.engine import Result, Ward, load, save

GALANIN = {
    "name": "galanin",
    "label": "Galanin",
    "kind": "lab",
    "unit": "pmol/L",
    "conversions": {"nmol/L": 1000},
    "limits": [1, 5000],
    "normal": {"typical": 40, "high": 80},
    "codes": [{"system": "L", "code": "GAL"}],
}
MOTTLING = {
    "name": "mottling",
    "label": "Mottling",
    "kind": "vital",
    "choices": ["none", "patchy", "extensive"],
    "spellings": {"extensive": ["widespread"]},
    "normal": "none",
    "codes": [{"system": "L", "code": "MOT"}],
}
INPUTS = [GALANIN, MOTTLING]
ANSWERS = ("0^None^L", "1^Patchy^L", "2^Widespread^L")
TEN_HOURS_AGO = NOW - timedelta(hours=10)
SAME_IDS = {"numbers_are_fhir_ids": True}


def report(patient, hours, nanomoles, mottling, start=T0, status="F", **details):
    results = (
        segment("OBX", f2="NM", f3="GAL^Galanin^L", f5=f"{nanomoles:.4f}", f6="nmol/L", f11=status),
        segment("OBX", f2="CWE", f3="MOT^Skin^L", f5=ANSWERS[mottling], f11=status),
    )
    return oru({}, hours, patient, start=start, more=results, **details)


def past_stays(count):
    """Yield the messages of synthetic patients whose risk rises with both inputs."""
    chance = random.Random(0)
    for number in range(count):
        patient = f"past{number}"
        person = {"f7": f"{chance.randint(1935, 1985)}0115"}
        picomoles = chance.uniform(20, 300)
        mottling = chance.randrange(3)
        died = chance.random() < 1 / (1 + exp(4.5 - 0.014 * picomoles - 1.2 * mottling))
        yield adt("A01", 0, patient, person=person, f19=patient)
        yield report(patient, 1, picomoles / 1000, mottling).replace("19500115", person["f7"])
        yield adt("A03", 96, patient, person=person, f19=patient, f36="20" if died else "01")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The folder of a model that is trained on HL7 v2 messages, under settings that declare its inputs."""
    folder = configure(tmp_path_factory.mktemp("site"), inputs=INPUTS)
    (folder / "past.hl7").write_text("".join(past_stays(300)), newline="")
    options = ["--cohort", "past.hl7", "--config", "wardwatch.toml", "--inputs", "age,galanin,mottling", "--quick"]
    run = wardwatch("train", "lnlca", *options, "--name", "ours", "--out", "ours", cwd=folder)
    assert run.status == 0, run.err
    return folder / "ours"


def test_the_trained_folder_scores_named_values(trained):
    model = load(trained)
    risks = [model.score({"age": 70, "galanin": 150, "mottling": word}).probability for word in MOTTLING["choices"]]
    assert risks[0] < risks[1] < risks[2]
    as_sent = model.score({"age": 70, "galanin": (0.15, "nmol/L"), "mottling": "Widespread"})
    assert as_sent.probability == risks[2]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("ward.hl7", report("p", 0, 0.28, 2)),
        ("ward.csv", "patient,age,Galanin (nmol/L),mottling\np,70,0.28,widespread\n"),
    ],
    ids=["HL7 v2", "table"],
)
def test_the_trained_folder_scores_a_file_with_no_settings(trained, tmp_path, name, text):
    (tmp_path / name).write_text(text, newline="")
    row = score(name, model=trained, cwd=tmp_path).rows[-1]
    assert {name: given["value"] for name, given in row["inputs"].items()} == {
        "age": 70,
        "galanin": 280,
        "mottling": "extensive",
    }
    assert row["probability"] == pytest.approx(
        load(trained).score({"age": 70, "galanin": 280, "mottling": "extensive"}).probability
    )
    for form, words in (("table", "Galanin"), ("csv", "extensive"), ("fhir", "RiskAssessment")):
        assert words in wardwatch("score", name, "--model", trained, "--format", form, cwd=tmp_path).out


def test_settings_that_contradict_the_model_are_refused(trained, tmp_path):
    configure(tmp_path, inputs=[MOTTLING | {"choices": ["extensive", "patchy", "none"]}])
    (tmp_path / "ward.hl7").write_text(report("p", 0, 0.28, 2), newline="")
    run = score("ward.hl7", "--config", "wardwatch.toml", model=trained, cwd=tmp_path)
    assert (run.status != 0, run.out) == (True, "")
    assert "'mottling' differently" in run.err


def test_a_correction_from_one_choice_to_another_stands(trained):
    site = Settings(timezone="UTC", inputs=INPUTS)
    messages = report("p", 0, 0.04, 0) + report("p", 0, 0.04, 2, status="C", reported=3)
    assessment = Ward(trained, site).add(hl7v2.read(messages.encode(), site))["p"][-1]
    assert assessment.inputs["mottling"].value == "extensive"


def send(port, *messages):
    with connect(port) as line:
        assert [exchange(line, message)[0] for message in messages] == ["AA"] * len(messages)


def card(client, patient):
    context = {"patientId": patient, "userId": "Practitioner/7"}
    call = {"hook": "patient-view", "hookInstance": str(uuid4()), "context": context}
    response = client.post("/cds-services/wardwatch", json=call)
    assert response.status_code == 200, response.text
    return response.json()["cards"][0]


def page(client, path, **query):
    response = client.get(path, params=query)
    assert response.status_code == 200
    return response.text


@pytest.mark.parametrize("declared", [INPUTS, None], ids=["in the settings too", "by the model alone"])
def test_the_live_ward_assesses_alerts_and_shows_them(trained, tmp_path, declared):
    with serving(configure(tmp_path, ward={"model": str(trained)}, hl7=SAME_IDS, inputs=declared)) as (_, client, port):
        send(port, adt("A01", 0, start=TEN_HOURS_AGO), report("p", 1, 0.04, 0, TEN_HOURS_AGO))
        assert client.get("/alerts").json() == []
        send(port, report("p", 8, 0.29, 2, TEN_HOURS_AGO))

        latest = client.get("/patients/p/assessments").json()[-1]
        assert (latest["inputs"]["galanin"]["value"], latest["inputs"]["mottling"]["value"]) == (290, "extensive")
        (alert,) = client.get("/alerts").json()
        assert (alert["state"], set(alert["drivers"])) == ("open", {"galanin", "mottling"})
        for shown in (page(client, "/"), page(client, "/board/patient", id="p"), card(client, "p")["detail"]):
            assert [words for words in ("Galanin", "290 pmol/L", "Mottling", "extensive") if words not in shown] == []
        what_if = page(client, "/board/what-if", model="ours", age=70, galanin=290, mottling="patchy")
        assert '<option value="patchy" selected>' in what_if
        assert "Cannot score" not in what_if


class TestAModelOfVitalSignsAlone:
    @pytest.fixture
    def folder(self, tmp_path):
        weights = {"form": "logistic", "intercept": -12, "coefficients": {"heart_rate": 0.1}}
        weights["points"] = {"at_even_odds": 10, "per_logit": 1}
        described = manifest(["heart_rate"], scorer="nomogram", references={"heart_rate": 80})
        save(tmp_path / "pulse", described, json.dumps(weights).encode(), card="Made-up weights.")
        return tmp_path / "pulse"

    def pulse(self, hours, rate, start=T0):
        result = segment("OBX", f2="NM", f3="8867-4^Pulse^LN", f5=rate, f6="/min", f11="F")
        return oru({}, hours, start=start, more=[result])

    def test_fires_in_a_ward(self, folder):
        results = [
            Result("p", T0 + timedelta(minutes=at), "heart_rate", rate) for at, rate in ((0, 70), (15, 80), (16, 150))
        ]
        assessments = Ward(folder).add(results)["p"]
        assert [(each.inputs["heart_rate"].value, each.band) for each in assessments] == [(80, "low"), (150, "high")]

    def test_fires_in_a_file(self, folder):
        run = score("-", model=folder, stdin=(self.pulse(0, 80) + self.pulse(1, 150)).encode())
        assert [row["band"] for row in run.rows] == ["low", "high"]

    def test_fires_and_alerts_on_the_live_ward(self, folder, tmp_path):
        with serving(configure(tmp_path, ward={"model": str(folder)}, hl7=SAME_IDS)) as (_, client, port):
            send(
                port,
                adt("A01", 0, start=TEN_HOURS_AGO),
                *(self.pulse(*each, TEN_HOURS_AGO) for each in ((7, 80), (8, 150))),
            )
            assert [each["band"] for each in client.get("/patients/p/assessments").json()] == ["low", "high"]
            assert [each["drivers"] for each in client.get("/alerts").json()] == [["heart_rate"]]
            assert "heart rate 150/min" in page(client, "/")
            assert "Stale" not in page(client, "/")
            assert card(client, "p")["indicator"] == "critical"
