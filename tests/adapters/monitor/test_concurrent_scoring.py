"""Scoring holds no lock, and what is stored is still made from the latest records."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from live import ILL, WELL, admitted, labs
from sqlalchemy import text
from stored_ward import StoredWard

from wardwatch.adapters.monitor import batching, intake
from wardwatch.adapters.monitor.rescoring import Rescorer
from wardwatch.adapters.store import erasure


@pytest.fixture
def ward(database):
    with StoredWard(database) as ward:
        ward.push(*admitted("slow"), *admitted())
        yield ward


def interrupt_scoring(monkeypatch, interruptions):
    """Have another thread do the next of some things each time that this one has scored the patient `slow`."""
    prepare = Rescorer.prepare
    own_thread = threading.current_thread()
    waiting = list(interruptions)

    def slowly(self, connection, patients, occasion):
        rescoring = prepare(self, connection, patients, occasion)
        if "slow" in patients and waiting and threading.current_thread() is own_thread:
            with ThreadPoolExecutor() as pool:
                pool.submit(waiting.pop(0)).result(timeout=20)
        return rescoring

    monkeypatch.setattr(Rescorer, "prepare", slowly)
    monkeypatch.setattr(batching, "_LONGEST_ROUND_SECONDS", 0.05)


def test_a_slow_patient_does_not_delay_another(ward, monkeypatch):
    meanwhile = []

    def score_another():
        ward.push(*labs(ILL, 1))
        meanwhile.append(([alert.patient for alert in ward.monitor.alerts()], ward.values("crp", "slow")))

    interrupt_scoring(monkeypatch, [score_another])
    ward.push(*labs(WELL, 1, "slow"))
    assert meanwhile == [(["p"], [])]
    assert ward.values("crp", "slow") == [WELL["crp"]]


@pytest.mark.parametrize("times", [1, intake._ATTEMPTS])
def test_results_that_come_while_a_patient_is_being_scored_are_not_lost(ward, monkeypatch, times):
    pushes = [lambda hours=5 + 4 * number: ward.push(*labs(WELL, hours, "slow")) for number in range(times)]
    interrupt_scoring(monkeypatch, pushes)
    ward.push(*labs(ILL, 1, "slow"))
    assert ward.values("crp", "slow") == [WELL["crp"]] * times + [ILL["crp"]]
    assert ward.news() == ["alert.raised"]


def test_an_acknowledgement_that_comes_meanwhile_is_kept(ward, monkeypatch):
    ward.push(*labs(ILL, 9, "slow"))
    (alert,) = ward.monitor.alerts()
    interrupt_scoring(monkeypatch, [lambda: ward.monitor.acknowledge(alert.id, "nurse")])
    ward.push(*labs(WELL, 5, "slow"), *labs(WELL, 1, "slow"))
    assert [(each.state, each.acknowledged_by) for each in ward.monitor.alerts(closed=True)] == [("resolved", "nurse")]


def test_results_that_are_erased_meanwhile_are_not_scored(ward, monkeypatch):
    ward.push(*labs(ILL, 9, "slow"))
    interrupt_scoring(monkeypatch, [lambda: erasure.erase(ward.monitor.database, ["slow"])])
    ward.push(*labs(WELL, 1, "slow"))
    assert ward.values("crp", "slow") == [WELL["crp"]]


def test_scoring_leaves_no_transaction_open_for_postgresql_to_time_out(postgres, monkeypatch):
    query = text("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND state LIKE 'idle in%'")
    open_transactions = []

    def count():
        with ward.monitor.database.reading() as connection:
            open_transactions.append(connection.scalar(query))

    with StoredWard(postgres.new_database()) as ward:
        interrupt_scoring(monkeypatch, [count])
        ward.push(*admitted("slow"), *labs(WELL, 1, "slow"))
    assert open_transactions == [0]
