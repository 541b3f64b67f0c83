import json
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from live import ILL, WELL, admitted, labs
from prometheus_client.parser import text_string_to_metric_families
from served import configure, connect, is_closed, serving
from servers import wait_for

from support import VALUES, bundle, equation_9, fhir_panel, fhir_patient, ndjson, observation, score, wardwatch
from wardwatch.adapters.monitor import Monitor, Settings
from wardwatch.adapters.web.app import create_app
from wardwatch.adapters.web.metrics import Metrics
from wardwatch.engine import SettingsError


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("http")
    for right in ("read", "write"):
        (folder / right).write_text(right)
    tokens = [{"name": f"{right}er", "secret": f"file:{right}", "may": [right]} for right in ("read", "write")]
    return configure(folder, http={"tokens": tokens, "max_megabytes": 1, "other_names": ["Ward.example.org"]})


@pytest.fixture(scope="module")
def client(folder):
    with serving(folder) as served:
        yield served.client


def risks(client, patient):
    return [each["probability"] for each in client.get(f"/patients/{patient}/assessments").json()]


def test_score_takes_named_values_or_a_bundle_and_stores_nothing(client):
    assert client.post("/score", json=VALUES | {"crp": [9.5, "mg/dL"]}).json()["probability"] == equation_9()
    assert client.post("/score", json={"age": 70}).json()["status"] == "insufficient_data"
    assert client.post("/score?model=covid-pooled", json=VALUES).json()["model"] == "covid-pooled"
    assert client.post("/score", json=bundle(fhir_panel())).json() == score("-", stdin=ndjson(fhir_panel())).rows[0]
    assert client.get("/patients/p/assessments").status_code == 404
    two = bundle([*fhir_panel(), *labs(WELL, 1, "q")])
    assert len(client.post("/score?all=true", json=two).json()) == 2
    broken = bundle([*fhir_panel(), observation(id="newer", valueQuantity=[])])
    for body in (two, broken, VALUES | {"crp": -1}, {"ldhh": 1}, VALUES | {"model": "/etc"}, [], bundle([])):
        assert client.post("/score", json=body).status_code == 422


def test_a_push_is_scored_before_it_is_answered_and_alerts_can_be_answered(client, folder):
    pushed = bundle([*admitted("a"), *labs(WELL, 9, "a"), *labs(ILL, 3, "a")], "transaction")
    for _ in range(2):
        assert client.post("/fhir", json=pushed).status_code == 200
        assert risks(client, "a") == [row["probability"] for row in score("-", stdin=ndjson([pushed])).rows]
        (alert,) = client.get("/alerts?patient=a").json()
    assert client.post(f"/alerts/{alert['id']}/snooze", json={"reason": "seen", "hours": 25}).status_code == 422
    assert client.post(f"/alerts/{alert['id']}/snooze", json={"reason": "seen"}).json()["snoozed_by"] == "main token"
    assert client.post(f"/alerts/{alert['id']}/acknowledge", json={"by": "nurse"}).json()["acknowledged_by"] == "nurse"
    assert client.post("/alerts/none/acknowledge").status_code == 404
    record = wardwatch("store", "audit", "--patient", "a", cwd=folder).out
    assert re.search(r"main token +viewed assessments.*snoozed.*nurse \(main token\) +acknowledged", record, re.DOTALL)
    families = {each.name: each.samples for each in text_string_to_metric_families(client.get("/metrics").text)}
    assert next(each.value for each in families["wardwatch_patients"] if each.labels["band"] == "high") >= 1
    assert "/patients/{id:path}/assessments" in {each.labels["route"] for each in families["wardwatch_request_seconds"]}


def test_r4_rest_hooks_put_and_delete(client):
    resources = [*admitted("b"), *labs(WELL, 2, "b")]
    for each in resources:
        assert client.put(f"/fhir/{each['resourceType']}/{each['id']}", json=each).status_code == 200
    assert risks(client, "b")[0]
    assert client.put("/fhir/Patient/other", json=resources[0]).status_code == 400
    assert client.delete(f"/fhir/Observation/{resources[-1]['id']}").status_code == 200
    assert risks(client, "b") == [None]


def notification(release, kind, *entries):
    status = {"resourceType": "SubscriptionStatus", "type": kind, "subscription": {"reference": "Subscription/1"}}
    if release == "R4":
        status = {"resourceType": "Parameters", "parameter": [{"name": "type", "valueCode": kind}]}
    return bundle([status, *entries], "subscription-notification" if release == "R5" else "history")


@pytest.mark.parametrize("release", ["R4", "R4B", "R5"])
def test_notification_bundles(client, release):
    assert client.post("/fhir", json=notification(release, "handshake")).status_code == 200
    full = notification(release, "event-notification", *admitted(release), *labs(WELL, 2, release))
    assert client.post("/fhir", json=full).status_code == 200
    assert risks(client, release)[0]
    # With no server to ask, to accept these would be to lose them.
    for entries in ([], [{"fullUrl": "https://ehr.example.org/Observation/1"}]):
        assert client.post("/fhir", json=notification(release, "event-notification", *entries)).status_code == 409


def test_a_notice_without_content_starts_a_poll(ehr, tmp_path):
    with serving(configure(tmp_path, fhir={"url": ehr.url, "poll_seconds": 3600}, mllp=None)) as (_, client, _):
        wait_for(lambda: client.get("/health?ready=true").is_success)
        id_only = notification("R5", "event-notification", {"fullUrl": f"{ehr.url}/Observation/1"})
        for patient, body in (("p", b""), ("q", json.dumps(id_only))):
            ehr.put(*admitted(patient), *labs(WELL, 2, patient))
            assert client.post("/fhir", content=body).status_code == 202
            wait_for(lambda name=patient: client.get(f"/patients/{name}/assessments").is_success, 10)
        assert "numbers_are_fhir_ids" in client.post("/hl7v2", content="MSH|^~\\&|").text


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"{", 400),
        (b"[1]", 400),
        (b"<Bundle/>", 415),
        (b"\xff", 400),
        (b" " * 2**21, 413),
        (b"[" * 10**5, 400),
        (b"", 409),
    ],
    ids=range(7),
)
def test_fhir_errors_are_operation_outcomes(client, body, status):
    answer = client.post("/fhir", content=body)
    assert (answer.status_code, answer.json()["resourceType"]) == (status, "OperationOutcome")


def test_a_bad_entry_is_reported_and_the_rest_is_stored(client):
    answer = client.post("/fhir", json=bundle([*admitted("c"), *labs(WELL, 2, "c"), observation(valueQuantity=[])]))
    assert [each["severity"] for each in answer.json()["issue"]] == ["error", "information"]
    assert risks(client, "c")[0]
    warning = client.post("/fhir", json=observation(id="nobodys", subject=None)).json()["issue"][0]
    assert (warning["severity"], warning["diagnostics"]) == ("warning", "1 not used: ldh: no patient")


def test_one_id_from_two_servers_is_refused(client):
    def push(server):
        return client.post(
            "/fhir", json=bundle([{"fullUrl": f"https://{server}/Patient/d", "resource": fhir_patient(id="d")}])
        )

    assert [push(each).status_code for each in ("a.example.org", "a.example.org", "b.example.org")] == [200, 200, 409]


def every_route(tmp_path):
    def walk(routes):
        for each in routes:
            inner = getattr(each, "original_router", None)
            yield from walk(inner.routes) if inner else ((method, each.path) for method in each.methods)

    monitor = Monitor(Settings(ward={"database": str(tmp_path / "routes.db")}))
    routes = set(walk(create_app(monitor, "token", Metrics(monitor), None).routes))
    monitor.stop()
    return routes


def test_every_route_but_health_needs_credentials(client, tmp_path):
    routes = every_route(tmp_path)
    assert len(routes) > 20
    with httpx.Client(base_url=client.base_url) as stranger:
        for method, path in routes - {("GET", "/health")}:
            for headers in (
                {},
                {"Authorization": "Bearer no"},
                {"Authorization": "Bearer "[:-1]},
                {"Cookie": "wardwatch=a.b.c"},
            ):
                assert stranger.request(method, re.sub("{.*?}", "a", path), headers=headers).status_code == 401, path
        assert stranger.get("/health").status_code == 200


def test_read_and_write_tokens_are_apart(client, tmp_path):
    def allowed(token):
        headers = {"Authorization": f"Bearer {token}"}
        asked = {(m, p): client.request(m, re.sub("{.*?}", "z", p), headers=headers) for m, p in every_route(tmp_path)}
        return {route for route, answer in asked.items() if answer.status_code not in (401, 403)}

    reading, writing = allowed("read"), allowed("write")
    assert {path for _, path in reading & writing} == {"/health", "/metrics", "/openapi.json"}
    assert {path for method, path in reading if method != "GET"} == {"/score", "/cds-services/wardwatch"}
    assert all(path.startswith(("/fhir", "/hl7v2")) for _, path in writing - reading)


def test_host_and_form_checks(client):
    hosts = ("evil.example.org", "127.0.0.1.evil.example.org", "[", "ward.example.org:8080", "localhost", "[::1]:80")
    assert [client.get("/alerts", headers={"Host": host}).status_code for host in hosts] == [400] * 3 + [200] * 3
    client.post("/fhir", json=bundle([*admitted("e"), *labs(ILL, 3, "e")]))
    alert = client.get("/alerts?patient=e").json()[0]["id"]
    with httpx.Client(base_url=client.base_url) as browser:
        signing = {"name": "nurse", "token": "token", "then": "//evil.example.org"}
        assert browser.post("/board/sign-in", data=signing | {"token": "write"}).status_code == 401
        assert (
            browser.post("/board/sign-in", data=signing, headers={"Origin": "https://evil.example.org"}).status_code
            == 403
        )
        assert browser.post("/board/sign-in", data=signing).headers["location"] == "/"
        form = {"alert": alert, "key": re.search('name="key" value="(.*?)"', browser.get("/").text)[1]}
        assert browser.post(f"/alerts/{alert}/acknowledge").status_code == browser.post("/fhir").status_code == 401
        assert browser.post("/board/alert", data=form | {"key": "guess"}).status_code == 403
        assert browser.post("/board/alert", data=form, headers={"Origin": "null"}).status_code == 403
        assert not client.get("/alerts?patient=e").json()[0]["acknowledged_by"]
        assert browser.post("/board/alert", data=form).status_code == 303
        assert browser.post("/board/sign-out", data=form, follow_redirects=True).status_code == 401
    assert client.get("/alerts?patient=e").json()[0]["acknowledged_by"] == "nurse"


@pytest.mark.parametrize(
    "settings",
    [
        {"http": {"host": "0.0.0.0"}},
        {"mllp": {"host": "0.0.0.0", "peers": ["10.0.0.0/8"]}},
        {"mllp": {"host": "0.0.0.0", "certificate": "a.pem"}},
        {"mllp": {"client_ca": "a.pem"}},
    ],
)
def test_an_unprotected_listener_is_refused(settings):
    with pytest.raises(SettingsError):
        Settings(**settings)


def test_slow_and_oversized_callers_hold_up_nobody(tmp_path):
    with serving(configure(tmp_path, http={"max_connections": 10, "message_seconds": 1})) as (_, client, _):
        stalled = [connect(client.base_url.port) for _ in range(30)]
        stalled[-1].sendall(
            b"POST /fhir HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer token\r\nContent-Length: 9\r\n\r\n{"
        )
        stalled[-2].sendall(b"GET /health HTTP/1.1\r\nHo")
        assert client.post("/score", json=VALUES).status_code == 200
        assert client.post("/fhir", content=(b" " * 2**20 for _ in range(17))).status_code == 413
        with connect(client.base_url.port) as long_winded:
            long_winded.sendall(b"GET /health HTTP/1.1\r\nX: " + b"x" * 70_000)
            assert long_winded.recv(12) == b"HTTP/1.1 400"
        for each in stalled:
            with each:
                assert is_closed(each)


def test_readiness_follows_the_feed(tmp_path):
    with serving(configure(tmp_path, {"quiet_minutes": 0.02})) as (_, client, _):
        wait_for(lambda: client.get("/health?ready=true").status_code == 503)
        assert client.get("/health").status_code == 200
        client.post("/fhir", json=bundle(labs(WELL, 1)))
        assert client.get("/health?ready=true").status_code == 200


def test_schemathesis_finds_no_server_error(database, tmp_path):
    with serving(configure(tmp_path, {"database": database})) as (process, client, _):
        command = [Path(sys.executable).with_name("schemathesis"), "run", str(client.base_url.join("/openapi.json"))]
        command += [
            "--header=Authorization: Bearer token",
            "--checks=not_a_server_error",
            "--seed=0",
            "--max-examples=40",
        ]
        done = subprocess.run(
            [*command, "--phases=examples,coverage,fuzzing"], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[-4000:]
        assert int(re.search(r"Tested: (\d+)", done.stdout)[1]) >= 14
        assert client.get("/").status_code == 200
        process.terminate()
        assert "ERROR" not in process.stderr.read()


def test_a_real_servers_subscription(sekmet, tmp_path):
    with serving(configure(tmp_path)) as (_, client, _), httpx.Client(base_url=sekmet) as server:
        channel = {
            "type": "rest-hook",
            "endpoint": str(client.base_url.join("/fhir")),
            "payload": "application/fhir+json",
        }
        for kind in ("Patient", "Encounter", "Observation"):
            asked = {"resourceType": "Subscription", "status": "requested", "reason": "test", "criteria": f"{kind}?"}
            server.post(
                "/Subscription", json=asked | {"channel": channel | {"header": ["Authorization: Bearer token"]}}
            ).raise_for_status()
        resources = [*admitted()[:2], *labs(ILL, 2)]
        for each in resources:
            server.put(f"/{each['resourceType']}/{each['id']}", json=each).raise_for_status()
        assert (
            wait_for(lambda: client.get("/alerts").json(), 20)[0]["probability"]
            == score("-", stdin=ndjson(resources)).rows[0]["probability"]
        )


def test_closed_alerts_come_in_pages(database, tmp_path):
    patients = [f"p{number}" for number in range(5)]
    with serving(configure(tmp_path, {"database": database})) as (_, client, _):
        client.post("/fhir", json=bundle(each for name in patients for each in (*admitted(name), *labs(ILL, 1, name))))
        pages = [client.get("/alerts?closed=true&limit=2")]
        while "next" in pages[-1].links:
            pages.append(client.get(pages[-1].links["next"]["url"]))
        assert [[alert["patient"] for alert in page.json()] for page in pages] == [patients[:2], patients[2:4], ["p4"]]
        assert len(client.get("/alerts?limit=2").json()) == 5
        assert client.get("/alerts?closed=true&after=unknown").status_code == 422
