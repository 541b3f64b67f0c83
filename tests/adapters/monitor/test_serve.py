"""`wardwatch serve` as a process, through crashes. WARDWATCH_FULL=1 kills it 100 times on each database."""

import json
import os
import random
import re
import resource
import time

from live import ILL, WELL, admitted, concept, labs
from served import serving
from servers import wait_for

from support import ndjson, score, wardwatch
from wardwatch.adapters.monitor import Settings

KILLS = 100 if os.environ.get("WARDWATCH_FULL") else 4


def configure(folder, ehr, database):
    (folder / "key").write_text("key")
    (folder / "wardwatch.toml").write_text(f"""
        ward = {{ model = "lnlca", port = 0, database = "{database}" }}
        fhir = {{ url = "{ehr.url}", poll_seconds = 0.05, overlap_seconds = 2, page_size = 20 }}
        write_back = {{ url = "{ehr.url}" }}
        webhook = {{ url = "{ehr.url}/hook", secret = "file:key" }}
    """)


def faults(client):
    return client.get("/health").json()["faults"]


def wait_until_loaded(client):
    wait_for(lambda: client.get("/health").json()["status"] == "ok")


def admit(ehr, patient):
    ehr.put(*admitted(patient), *labs(WELL, 9, patient), *labs(ILL, 6, patient), *labs(ILL, 3, patient))


def assert_nothing_lost(ehr, client):
    everything = ndjson(each for kind in ("Patient", "Encounter", "Observation") for each in ehr.all(kind))
    expected = {row["id"]: row for row in score("-", stdin=everything).rows}
    patients = sorted(each["id"] for each in ehr.all("Patient"))

    def stored():
        answers = (client.get(f"/patients/{patient}/assessments") for patient in patients)
        return {each["id"]: each for answer in answers if answer.is_success for each in answer.json()}

    wait_for(lambda: stored() == {name: row | {"stale": False} for name, row in expected.items()}, 180)
    wait_for(lambda: not client.get("/health").json()["undelivered"], 180)
    assert {each["id"] for each in ehr.all("RiskAssessment") if each["status"] == "final"} == set(expected)
    events = {event["id"]: event for event in (json.loads(body) for _, body in ehr.hooks)}
    assert sorted(event["patient"] for event in events.values() if event["type"] == "alert.raised") == patients


def test_killing_it_loses_nothing_and_repeats_no_alert(ehr, database, tmp_path):
    configure(tmp_path, ehr, database)
    with serving(tmp_path) as (_, client, _):
        wait_until_loaded(client)
    chance, with_work_left = random.Random(0), 0
    for kill in range(KILLS):
        for number in range(3):
            admit(ehr, f"p{kill}-{number}")
        with serving(tmp_path):
            time.sleep(0.8 * chance.random() ** 2)  # most of the work is early
        with_work_left += len(ehr.all("RiskAssessment")) < 9 * (kill + 1)
    print(f"{with_work_left} of {KILLS} kills left work undone")
    assert with_work_left
    with serving(tmp_path) as (_, client, _):
        assert_nothing_lost(ehr, client)


def test_it_resumes_after_a_full_disk(ehr, tmp_path):
    configure(tmp_path, ehr, "ward.db")
    with serving(tmp_path) as (process, client, _):
        wait_until_loaded(client)
        # Every write to a file now fails, as on a full disk.
        usual = resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        admit(ehr, "p")
        wait_for(lambda: "database cannot be used" in faults(client).get("poll", ""))
        assert not ehr.hooks
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, usual)
        assert_nothing_lost(ehr, client)


def test_it_resumes_after_losing_its_database(ehr, postgres, tmp_path):
    configure(tmp_path, ehr, postgres.new_database())
    with serving(tmp_path) as (_, client, _):
        wait_until_loaded(client)
        postgres.crash()
        try:
            admit(ehr, "p")
            wait_for(lambda: "poll" in faults(client))
            assert client.get("/health").status_code == 503
        finally:
            postgres.start()
        assert_nothing_lost(ehr, client)


def test_a_day_of_operations(ehr, tmp_path):
    def run(*arguments):
        done = wardwatch(*arguments, cwd=tmp_path)
        assert done.status == 0, done.err + done.out
        return done.out

    run("init")
    assert Settings.from_file(tmp_path / "wardwatch.toml") == Settings()
    assert wardwatch("init", cwd=tmp_path).status == 2
    configure(tmp_path, ehr, "ward.db")
    with serving(tmp_path) as (process, client, _):
        wait_until_loaded(client)
        admit(ehr, "private")
        alert = json.loads(wait_for(lambda: ehr.hooks)[0][1])["id"]
        assert client.get("/patients/private/assessments", headers={"Authorization": "Bearer no"}).status_code == 401
        assert client.get("/patients/nobody/assessments").status_code == 404
        run("alerts", "acknowledge", alert, "--by", "nurse")
        assert alert in run("alerts", "list")
        wait_for(lambda: any(b"alert.acknowledged" in body for _, body in ehr.hooks))
        run("store", "backup", "copy.db")
        process.terminate()
        assert (process.wait(30), "private" in process.stderr.read()) == (0, False)
    ehr.put(labs(WELL, 1, code=concept("urn:lab", "XYZ"))[0])
    assert "urn:lab|XYZ unmapped code" in run("check")
    assert re.search(r"nurse +acknowledged +private", run("store", "audit"))
    run("store", "erase", "private")
    assert [path.name for path in tmp_path.glob("*.db*") if b"private" in path.read_bytes()] == ["copy.db"]
    assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("*.db*")} == {0o600}
    assert alert in run("alerts", "list", "--db", "copy.db")
