"""The Tongji patients, replayed in time order, against `wardwatch score`. WARDWATCH_FULL=1 replays them all."""

import json
import os
from collections import defaultdict

import httpx
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from faulty_server import FAULTS
from servers import sekmet_server, wait_for

from support import bundle, ndjson, wardwatch
from wardwatch.adapters.monitor import Monitor, Settings

FULL = bool(os.environ.get("WARDWATCH_FULL"))


@pytest.fixture(scope="module")
def tongji(tongji_fhir):
    """The steps of the replay, the assessments that they must give, and those as RiskAssessments."""
    kinds = {
        path.stem: list(map(json.loads, path.read_text().splitlines())) for path in (tongji_fhir / "serial").iterdir()
    }
    patients = {f"Patient/{each['id']}": each for each in kinds["Patient"][:: 1 if FULL else 25]}
    stays, results = (
        [r for r in kinds[kind] if r["subject"]["reference"] in patients] for kind in ("Encounter", "Observation")
    )
    events = [(each["effectiveDateTime"], 1, each) for each in results]
    for each in stays:
        patient, period = patients[each["subject"]["reference"]], each["period"]
        alive = {key: value for key, value in patient.items() if key != "deceasedDateTime"}
        begun = {key: value for key, value in each.items() if key != "hospitalization"}
        begun |= {"status": "in-progress", "period": {"start": period["start"]}}
        start = min([period["start"], *(time for time, _, r in events if r.get("subject") == each["subject"])])
        events += [(start, 0, alive), (start, 0, begun), (period["end"], 2, patient), (period["end"], 2, each)]
    steps = defaultdict(dict)
    for time, _, each in sorted(events, key=lambda event: event[:2]):
        steps[time[:10]][each["resourceType"], each["id"]] = each
    everything = ndjson([*patients.values(), *stays, *results])
    rows = wardwatch("score", "-", "--format", "jsonl", stdin=everything).rows
    written = json.loads(wardwatch("score", "-", "--format", "fhir", stdin=everything).out)["entry"]
    assert sum(row["status"] == "scored" for row in rows) > 20
    return [list(step.values()) for step in steps.values()], rows, [entry["resource"] for entry in written]


def settle(monitor):
    wait_for(lambda: monitor.run() and not monitor.health()["undelivered"], 600)


def assert_same(monitor, rows, expected, written):
    stored = [
        each for patient in dict.fromkeys(row["patient"] for row in rows) for each in monitor.assessments(patient)
    ]
    assert [{key: value for key, value in each.items() if key != "stale"} for each in stored] == rows
    current = [
        {k: v for k, v in each.items() if k != "meta"} for each in written if each["status"] != "entered-in-error"
    ]
    assert sorted(current, key=lambda each: each["id"]) == sorted(expected, key=lambda each: each["id"])


def test_through_other_peoples_servers(tongji, sekmet, medplum, tmp_path):
    steps, rows, expected = tongji
    ward, feed = {"cohort": "all", "database": str(tmp_path / "ward.db")}, {"url": sekmet, "overlap_seconds": 2}
    monitor = Monitor(Settings(ward=ward, fhir=feed, write_back={"url": medplum}))
    with httpx.Client(timeout=120) as client:
        for step in steps:
            entries = [
                {"resource": r, "request": {"method": "PUT", "url": f"{r['resourceType']}/{r['id']}"}} for r in step
            ]
            client.post(sekmet, json=bundle(entries, "transaction")).raise_for_status()
            assert monitor.run(), monitor.health()
        settle(monitor)
        pages = (client.get(f"{medplum}/RiskAssessment?_count=1000&_offset={start}").json() for start in (0, 1000))
        assert_same(monitor, rows, expected, [entry["resource"] for page in pages for entry in page.get("entry", ())])
    monitor.stop()


@pytest.mark.parametrize("dialect", ["store", "epic", "cerner"])
def test_through_a_server_that_misbehaves(tongji, ehr, dialect, tmp_path, monkeypatch, caplog):
    steps, rows, expected = tongji
    monkeypatch.setenv("SECRET", "secret")
    ehr.dialect, ehr.needs_token, ehr.fault_rate = dialect, True, 0.002 if FULL else 0.01
    server = {
        "url": ehr.url,
        "timeout_seconds": 0.5,
        "auth": "client_credentials",
        "client_id": "ward",
        "client_secret": "env:SECRET",
    }
    ward = {"database": str(tmp_path / "ward.db")} | ({"cohort": "all"} if dialect == "store" else {"group": "Group/g"})
    monitor = Monitor(Settings(ward=ward, fhir=server | {"page_size": 25, "history_days": 36500}, write_back=server))
    stride, late = 1 if dialect == "store" else 5, []
    for start in range(0, len(steps), stride):
        due = [each for step in steps[start : start + stride] for each in step]
        ehr.put(*late, late=60)
        late = [each for each in due[::7] if each["resourceType"] == "Observation"]
        ehr.put(*(each for each in due if each not in late))
        members = [{"entity": {"reference": f"Patient/{each['id']}"}} for each in ehr.all("Patient")]
        ehr.put({"resourceType": "Group", "id": "g", "member": members})
        monitor.run()
    ehr.put(*late, late=60)
    if dialect != "store":  # a poll asks only for recent dates, and these are from 2020
        wait_for(lambda: monitor.run("poll", "reconcile"), 600)
    settle(monitor)
    assert_same(monitor, rows, expected, ehr.all("RiskAssessment"))
    assert set(ehr.injected) == set(FAULTS)
    assert [row["patient"] for row in rows if row["patient"] in caplog.text] == []
    monitor.stop()


def test_smart_backend_services(tmp_path):
    key, pem = ec.generate_private_key(ec.SECP384R1()), serialization.Encoding.PEM
    (tmp_path / "key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    (tmp_path / "public").write_bytes(
        key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    )
    client = {"client_id": "ward", "public_key_path": str(tmp_path / "public"), "scopes": "system/*.read"}
    with sekmet_server(tmp_path, server_auth={"types": ["smart"], "smart_clients": [client]}) as url:
        smart = {"auth": "smart", "client_id": "ward", "private_key": f"file:{tmp_path / 'key'}"}
        for credentials, allowed in (({}, False), (smart, True)):
            monitor = Monitor(Settings(ward={"database": str(tmp_path / "ward.db")}, fhir={"url": url} | credentials))
            assert monitor.run("poll") is allowed, monitor.health()
            monitor.stop()
