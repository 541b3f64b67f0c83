import json
import time
from uuid import uuid4

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from live import ILL, NOW, WELL, admitted, labs
from messages import oru
from served import configure, serving
from servers import wait_for

from support import bundle, fhir_patient

SERVICE, ISSUER = "/cds-services/wardwatch", "https://ehr.example.org"
KEYS = {"ES384": ec.generate_private_key(ec.SECP384R1()), "RS384": rsa.generate_private_key(65537, 2048)}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cds")
    keys = [
        jwt.get_algorithm_by_name(name).to_jwk(key.public_key(), as_dict=True) | {"kid": name}
        for name, key in KEYS.items()
    ]
    (folder / "keys.json").write_text(json.dumps({"keys": keys}))
    with serving(configure(folder, cds={"clients": [{"issuer": ISSUER, "keys": "keys.json"}]})) as served:
        yield served.client


def view(client, patient, /, **prefetch):
    context = {"patientId": patient, "userId": "Practitioner/7"}
    call = {
        "hook": "patient-view",
        "hookInstance": str(uuid4()),
        "context": context,
        "fhirServer": "https://unused.invalid",
    }
    return client.post(SERVICE, json=call | ({"prefetch": prefetch} if prefetch else {}))


def has_nothing_empty(value):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return bool(value) and all(map(has_nothing_empty, inner))


def test_a_card_and_its_feedback(client):
    assert [(each["id"], each["hook"]) for each in client.get("/cds-services").json()["services"]] == [
        ("wardwatch", "patient-view")
    ]
    odd = labs(ILL, 2, "a")[0] | {"valueQuantity": {"value": 1, "unit": "[x](http://a.example) <b>\n# y"}}
    client.post("/fhir", json=bundle([*admitted("a"), *labs(WELL, 30, "a"), *labs(ILL, 3, "a"), odd]))
    (card,) = view(client, "a").json()["cards"]
    assert has_nothing_empty(card)
    assert (card["indicator"], len(card["summary"]) < 140) == ("critical", True)
    assert "(high), up from 3%" in card["summary"]
    for words in ("LDH 800 U/L", "Oldest lab used:** 3 h ago", "lnlca", "\\[x\\](http\\://a.example) \\<b\\>"):
        assert words in card["detail"]
    assert all(line.startswith("- **") for line in card["detail"].split("\n"))
    assert client.post(
        f"{SERVICE}/feedback", json={"feedback": [{"card": card["uuid"], "outcome": "overridden"}]}
    ).is_success
    assert client.get("/alerts?patient=a").json()[0]["acknowledged_by"] == "Practitioner/7 (main token)"
    assert view(client, "a").json()["cards"][0]["indicator"] == "warning"
    assert (
        client.post(f"{SERVICE}/feedback", json={"feedback": [{"card": "x", "outcome": "accepted"}]}).status_code == 404
    )


def test_an_old_or_impossible_score_is_not_shown_as_current(client):
    client.post(
        "/fhir",
        json=bundle([fhir_patient(id="old"), *labs(WELL, 200, "old"), fhir_patient(id="few"), labs(WELL, 1, "few")[0]]),
    )
    assert "out of date. Last scored 3% (low), 8 days ago" in view(client, "old").json()["cards"][0]["summary"]
    (card,) = view(client, "few").json()["cards"]
    assert "cannot score" in card["summary"]
    assert "Missing:** CRP" in card["detail"]


def test_prefetch_serves_for_a_patient_who_is_not_held(client):
    person, results = fhir_patient(id="b"), bundle(labs(ILL, 3, "b"), "searchset")
    assert "(high)" in view(client, "b", patient=person, observations=results).json()["cards"][0]["summary"]
    assert client.get("/patients/b/assessments").status_code == 404
    assert view(client, "b", patient=person, observations=None).json() == {"cards": []}
    assert view(client, "c", patient=person, observations=results).json() == {"cards": []}
    paged = results | {"link": [{"relation": "next", "url": "https://unused.invalid/2"}]}
    for lacking in ({}, {"observations": paged}, {"observations": {"resourceType": "OperationOutcome"}}):
        assert view(client, "b", patient=person, **lacking).status_code == 412


def test_what_is_not_prefetched_is_fetched_from_the_configured_server(ehr, tmp_path):
    with serving(configure(tmp_path, {"cohort": "covid"}, fhir={"url": ehr.url, "poll_seconds": 3600}, mllp=None)) as (
        _,
        client,
        _,
    ):
        wait_for(lambda: client.get("/health?ready=true").is_success)
        category = [{"coding": [{"code": "laboratory"}]}]
        ehr.put(
            *admitted("p"), *labs(ILL, 3, category=category), *admitted("q")[:2], *labs(ILL, 3, "q", category=category)
        )
        assert [len(view(client, each).json()["cards"]) for each in "pq"] == [1, 0]


def test_a_fhir_id_is_not_taken_for_an_hl7_number(client, tmp_path):
    client.post("/hl7v2", content=oru(ILL, -3, "123", start=NOW))
    assert view(client, "123").status_code == 412
    with serving(configure(tmp_path, cds={"identifier_system": "urn:mrn"})) as (_, mapped, _):
        mapped.post("/hl7v2", content=oru(ILL, -3, "123", start=NOW))
        for name, number, cards in (("e1", "123", 1), ("123", "999", 0)):
            person = fhir_patient(id=name, identifier=[{"system": "urn:mrn", "value": number}])
            assert len(view(mapped, name, patient=person, observations=None).json()["cards"]) == cards


def test_signed_tokens(client):
    def signed(algorithm="ES384", key=None, kid=None, **claims):
        now = int(time.time())
        usual = {
            "iss": ISSUER,
            "aud": str(client.base_url.join("/cds-services")),
            "iat": now,
            "exp": now + 300,
            "jti": str(uuid4()),
        }
        claims = {name: value for name, value in (usual | claims).items() if value is not None}
        return jwt.encode(claims, key or KEYS.get(algorithm), algorithm, {"kid": kid or algorithm})

    def status(token, path="/cds-services"):
        return client.get(path, headers={"Authorization": f"Bearer {token}"}).status_code

    once = signed()
    assert [status(once), status(once), status(signed("RS384"))] == [200, 401, 200]
    assert status(signed(aud=str(client.base_url.join("/alerts"))), "/alerts") == 401
    for token in (
        signed(iss="https://other.example.org"),
        signed(aud=str(client.base_url.join(SERVICE))),
        signed(exp=int(time.time()) - 600),
        signed(exp=int(time.time()) + 10**6),
        signed(jti=None),
        signed(key=ec.generate_private_key(ec.SECP384R1())),
        signed("RS384", kid="ES384"),
        signed("none", kid="ES384"),
        signed("HS256", "k" * 32, "RS384"),
        "a.b.c",
    ):
        assert status(token) == 401
