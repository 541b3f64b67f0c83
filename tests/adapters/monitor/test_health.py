"""Health fails when something is wrong, and only then."""

import resource
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from live import ILL, NOW, WELL, admitted, ago, concept, labs
from messages import adt, oru, segment, stamp
from served import configure, serving
from servers import wait_for
from stored_ward import StoredWard

from support import bundle
from wardwatch.adapters.monitor.scoring import Scorer
from wardwatch.engine import Result, Stay


@pytest.fixture
def ward(tmp_path):
    with StoredWard(tmp_path / "ward.db") as ward:
        yield ward


def feed(ward, *kinds):
    records = {
        "laboratory": Result("p", ward.now, "crp", 5.0),
        "vital_signs": Result("p", ward.now, "spo2", 97.0),
        "admissions": Stay(ward.now.isoformat(), "q", ward.now),
    }
    ward.monitor.receive([records[kind] for kind in kinds])


def quiet(ward):
    return {kind for kind, state in ward.health["feeds"].items() if state["quiet"]}


@pytest.mark.parametrize("dead", ["laboratory", "vital_signs", "admissions"])
def test_each_kind_of_feed_is_watched_apart_and_across_restarts(ward, dead):
    kinds = {"laboratory", "vital_signs", "admissions"}
    feed(ward, *kinds)
    for _ in range(2):
        assert (ward.news(), ward.health["status"]) == ([], "ok")
        ward.wait(hours=2)
        ward.restart()
        feed(ward, *kinds - {dead})
    assert (ward.news(), ward.news(), quiet(ward)) == (["feed.quiet"], [], {dead})
    assert (ward.health["status"], ward.health["ready"]) == ("failing", dead == "admissions")
    feed(ward, dead)
    assert (ward.news(), ward.health["status"]) == (["feed.resumed"], "ok")


def test_one_feed_that_returns_does_not_end_the_others_alarm(ward):
    feed(ward, "laboratory", "vital_signs")
    ward.wait(hours=4)
    assert ward.news() == ["feed.quiet"]
    feed(ward, "vital_signs")
    assert (ward.news(), ward.health["ready"]) == ([], False)


def test_a_kind_that_never_comes_or_is_turned_off_raises_no_alarm(tmp_path):
    with StoredWard(tmp_path / "ward.db", ward={"quiet_minutes_by_feed": {"vital_signs": 0}}) as ward:
        feed(ward, "vital_signs")
        ward.wait(hours=9)
        feed(ward, "laboratory")
        assert (ward.news(), ward.health["status"]) == ([], "ok")


def test_a_ward_that_never_gets_a_result_alarms_despite_restarts(ward):
    for _ in range(2):
        assert ward.news() == []
        ward.wait(hours=2)
        ward.restart()
    assert ward.news() == ["feed.quiet"]


def test_repeats_and_unusable_results_are_no_sign_of_life(ward):
    ward.send(adt("A01", -9, start=NOW), oru(WELL, -3, start=NOW))
    ward.push(*labs(WELL, 2))
    ward.wait(hours=4)
    ward.send(adt("A01", -9, start=NOW), oru(WELL, -3, start=NOW, sent=stamp(4, NOW)))
    visit = segment("PV1", f2="I", f19="v2")
    ward.send(oru({"crp": "clotted"}, 3, start=NOW).replace("OBR|", f"{visit}\rOBR|"))
    ward.push(*labs(WELL, 2, meta={"versionId": "2", "lastUpdated": ago(-4)}))
    ward.push(*labs(WELL, -3, code=concept("urn:lab", "X")), *labs(WELL, -2, valueQuantity={"value": 1, "unit": "m"}))
    assert quiet(ward) == {"laboratory", "admissions"}


def test_a_full_disk_fails_health_with_or_without_traffic(tmp_path):
    with serving(configure(tmp_path, {"sweep_seconds": 0.2})) as (process, client, _):
        usual = resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        wait_for(lambda: "database" in client.get("/health").json()["faults"])
        assert client.post("/fhir", json=bundle(labs(ILL, 1))).status_code == 503
        assert client.get("/health").status_code == 503
        assert 'wardwatch_fault{part="database"} 1.0' in client.get("/metrics").text
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, usual)
        wait_for(lambda: client.get("/health").json()["status"] == "ok")


def test_a_locked_database_fails_health(ward, tmp_path):
    with closing(sqlite3.connect(tmp_path / "ward.db")) as other, ThreadPoolExecutor() as pool:
        other.execute("BEGIN IMMEDIATE")
        pushing = pool.submit(ward.push, *labs(ILL, 1))
        assert "locked" in wait_for(lambda: ward.faults, 10)["database"]
        other.rollback()
        assert (pushing.result(), ward.faults) == ({"p"}, {})


def test_a_read_only_database_fails_health_until_a_message_is_stored(postgres):
    url = postgres.new_database()

    def set_read_only(value):
        with psycopg.connect(url, autocommit=True, options="-c default_transaction_read_only=off") as connection:
            name = connection.info.dbname
            connection.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = {value}")
        # The setting holds for new sessions.
        ward.monitor.database.close()

    with StoredWard(url) as ward:
        set_read_only("on")
        assert ward.monitor.receive_hl7(oru(ILL, -2, start=NOW).encode()).code == "AR"
        ward.monitor.run()
        assert (ward.health["ready"], "database" in ward.faults) == (False, True)
        set_read_only("off")
        ward.send(oru(ILL, -2, start=NOW))
        assert "database" not in ward.faults


def test_one_patient_who_cannot_be_scored_holds_up_nobody(database, monkeypatch, caplog):
    usual = Scorer.score

    def score(self, connection, row, *arguments):
        scores = usual(self, connection, row, *arguments)
        if row.id == "bad":
            raise ValueError("a secret value")
        return scores

    with StoredWard(database) as ward:
        with monkeypatch.context() as patch:
            patch.setattr(Scorer, "score", score)
            ward.push(*admitted("bad"), *labs(ILL, 1, "bad"), *admitted(), *labs(ILL, 1))
            assert ward.news() == ["alert.raised"]
            ward.wait(hours=80)
            assert "risk.stale" in ward.news()
            assert ward.faults["scoring"].startswith("1 patients could not be rescored")
        ward.news()
        assert (ward.values("crp", "bad"), "scoring" in ward.faults) == ([ILL["crp"]], False)
    assert "secret" not in caplog.text
