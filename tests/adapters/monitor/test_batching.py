"""Messages that come together share a transaction, and none is held up or spoilt by another."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from long_stay import LABS, Hl7Feed, deliver, eventful_stay, time_at, values_at
from servers import wait_for
from sqlalchemy import select
from stored_ward import StoredWard

from wardwatch.adapters.monitor import batching, rescoring
from wardwatch.adapters.monitor.batching import Batcher
from wardwatch.adapters.store import schema

PATIENTS = [f"p{number}" for number in range(5)]


def send_together(ward, messages):
    """Return the answers to some messages that all arrive while another round is under way."""
    batcher = ward.monitor._intake._batcher
    batcher._is_busy = True
    with ThreadPoolExecutor(len(messages)) as senders:
        answers = [senders.submit(ward.monitor.receive_hl7, each.encode()) for each in messages]
        wait_for(lambda: len(batcher._waiting) == len(messages))
        with batcher._changing:
            batcher._start_round()
        return [answer.result().code for answer in answers]


@pytest.fixture(autouse=True)
def _patience(monkeypatch):
    monkeypatch.setattr(batching, "_LONGEST_ROUND_SECONDS", 60)


def stored(ward):
    tables = (schema.records, schema.assessments, schema.alerts, schema.model_states, schema.unused_results)
    with ward.monitor.database.reading() as connection:
        events = set(connection.scalars(select(schema.outbox.c.body)))
        return events, [set(connection.execute(select(table))) for table in tables]


def test_together_they_give_what_they_give_one_by_one(database, tmp_path, monkeypatch):
    # Some charts then count as too long to rebuild in a shared round.
    monkeypatch.setattr(rescoring, "_QUICK_CHART", 40)
    stays = [eventful_stay(Hl7Feed(patient=patient), patient, steps=30) for patient in PATIENTS]
    settings = {"model": "covid-pooled", "silent_models": ["lnlca"]}
    with StoredWard(database, ward=settings) as ward, StoredWard(tmp_path / "alone.db", ward=settings) as alone:
        for sent in zip(*stays, strict=False):
            ward.now = alone.now = time_at(max(hour for hour, _ in sent))
            messages = [message for _, message in sent]
            assert send_together(ward, messages) == ["AA"] * len(PATIENTS)
            alone.send(*messages)
            assert stored(ward) == stored(alone)
        assert ward.monitor.alerts(closed=True)


def test_a_refused_message_costs_the_others_nothing(database):
    with StoredWard(database, ward={"model": "covid-pooled"}) as ward:
        feeds = [Hl7Feed(patient=patient) for patient in PATIENTS]
        for feed in feeds:
            deliver(ward, 2, feed.admission())
        messages = [feed.results(values_at(LABS, 1), 1, 2) for feed in feeds]
        # Another authority has given out the same number.
        messages[2] = messages[2].replace("p2^^^HOSP", "p2^^^ELSEWHERE")
        assert send_together(ward, messages) == ["AA", "AA", "AE", "AA", "AA"]
        assert [alert.patient for alert in ward.monitor.alerts()] == ["p0", "p1", "p3", "p4"]
        assert ward.monitor.assessments("p2") == []


def test_what_another_replica_has_stored_is_not_missed(postgres, tmp_path):
    url = postgres.new_database()
    settings = {"model": "covid-pooled"}
    with (
        StoredWard(url, ward=settings) as one,
        StoredWard(url, ward=settings) as other,
        StoredWard(tmp_path / "alone.db", ward=settings) as alone,
    ):
        for step, (hour, message) in enumerate(eventful_stay(Hl7Feed(), 0, steps=40)):
            deliver(other if step % 3 == 2 else one, hour, message)
            deliver(alone, hour, message)
        assert stored(one) == stored(alone)


def test_a_round_holds_no_key_twice_and_keeps_the_order_of_each():
    rounds = []
    may_end = threading.Event()

    def work(items):
        rounds.append(items)
        may_end.wait(60)
        return items

    batcher = Batcher(work, most=3)
    items = ["first", "a", "ab", "b", "c", "d", "e"]
    with ThreadPoolExecutor(len(items)) as callers:
        outcomes = []
        for number, item in enumerate(items):
            outcomes.append(callers.submit(batcher.submit, item, set(item)))
            wait_for(lambda number=number: rounds and len(batcher._waiting) == number)
        may_end.set()
        assert [each.result() for each in outcomes] == items
    assert rounds == [["first"], ["a", "c", "d"], ["ab", "e"], ["b"]]


def test_a_caller_leaves_a_round_that_is_stuck_and_not_a_queue_that_is_moving(monkeypatch):
    now = [0]
    monkeypatch.setattr(batching, "monotonic", lambda: now[0])
    monkeypatch.setattr(batching, "_LONGEST_ROUND_SECONDS", 0.01)
    may_end = threading.Event()
    batcher = Batcher(lambda items: may_end.wait(60) and items, most=1)
    with ThreadPoolExecutor(2) as callers:
        first = callers.submit(batcher.submit, "first", "a")
        wait_for(lambda: batcher._is_busy)
        second = callers.submit(batcher.submit, "second", "b")
        assert not wait([second], timeout=0.2).done
        now[0] = 1
        assert second.result(timeout=60) is None
        may_end.set()
        assert first.result() == "first"
