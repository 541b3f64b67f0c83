"""Pages go first, a refused event is set aside, and nobody is paged for an alert that is over."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from live import ILL, admitted, labs, stay
from servers import wait_for
from stored_ward import StoredWard

from support import wardwatch
from wardwatch.adapters.monitor.events import Event, enqueue
from wardwatch.adapters.store import outbox


@pytest.fixture
def ward(database, hook):
    with StoredWard(database, webhook=hook.settings) as ward:
        yield ward


def queue(ward, kind, count):
    events = [Event(f"old-{number}", kind, f"old-{number}", {}) for number in range(count)]
    with ward.monitor.database.writing() as connection:
        enqueue(connection, {"webhook": ("alert", "risk")}, events, ward.now.timestamp())


def fall_ill(ward):
    ward.push(*admitted(), *labs(ILL, 2))


def delivered(ward, hook):
    """Return the types that the webhook accepts once every retry is due."""
    hook.accepted.clear()
    ward.wait(minutes=6)
    assert ward.monitor.run()
    return [event["type"] for event in hook.accepted]


@pytest.mark.parametrize("kind", ["risk.stale", "alert.resolved", "alert.raised"])
def test_a_page_does_not_wait_behind_thousands_that_fail(ward, hook, kind):
    hook.answer = lambda event: 200 if event["patient"] == "p" else 500
    queue(ward, kind, 2000)
    fall_ill(ward)
    ward.monitor.run()
    assert "p" in [event["patient"] for event in hook.tried[:2]]


def test_a_page_does_not_wait_for_a_slow_event(ward, hook):
    arrived = threading.Event()
    released = threading.Event()

    def answer(event):
        if event["type"] == "risk.stale":
            arrived.set()
            released.wait(20)
        return 200

    hook.answer = answer
    queue(ward, "risk.stale", 1)
    with ThreadPoolExecutor() as pool:
        pool.submit(ward.monitor.start).result()
        assert arrived.wait(20)
        fall_ill(ward)
        assert wait_for(lambda: hook.accepted, 10)[0]["type"] == "alert.raised"
        released.set()


def test_a_refused_event_is_set_aside_seen_and_resent(ward, hook, database):
    hook.answer = lambda event: 422
    queue(ward, "risk.stale", 5)
    assert delivered(ward, hook) == delivered(ward, hook) == []
    assert (len(hook.tried), ward.health["undelivered"], ward.health["set_aside"]) == (5, 0, 5)
    assert "set aside" in ward.faults["delivery"]
    listed = wardwatch("store", "events", "--db", database).out.splitlines()
    assert "risk.stale  old-0    set aside  1         the webhook answered 422" in listed[1]

    hook.answer = lambda event: 200
    assert outbox.discard(ward.monitor.database, [int(listed[1].split()[0])]) == 1
    assert wardwatch("store", "resend", "--db", database).out == "Events to be sent again: 4\n"
    assert (delivered(ward, hook), ward.health["status"]) == (["risk.stale"] * 4, "ok")


def test_resending_cannot_put_a_receiver_back_in_an_older_state(ward, hook):
    hook.answer = lambda event: 400 if event["type"] == "alert.acknowledged" else 200
    fall_ill(ward)
    ward.monitor.acknowledge(ward.monitor.alerts()[0].id, "nurse")
    assert delivered(ward, hook) == ["alert.raised"]
    ward.push(stay(end=1))
    assert (delivered(ward, hook), outbox.resend(ward.monitor.database)) == (["alert.resolved"], 0)


@pytest.mark.parametrize("status", [401, 403, 404, 429, 503])
def test_an_outage_or_a_bad_credential_loses_nothing(ward, hook, status):
    hook.answer = lambda event: status
    fall_ill(ward)
    queue(ward, "risk.stale", 1)
    assert delivered(ward, hook) == delivered(ward, hook) == []
    hook.answer = lambda event: 200
    assert delivered(ward, hook) == ["alert.raised", "risk.stale"]


def test_a_refused_page_is_tried_for_as_long_as_its_alert_is_open(ward, hook):
    hook.answer = lambda event: 400
    fall_ill(ward)
    assert delivered(ward, hook) == delivered(ward, hook) == []
    assert (ward.health["refused_pages"], ward.health["status"]) == (1, "failing")
    hook.answer = lambda event: 200
    assert delivered(ward, hook) == ["alert.raised"]


@pytest.mark.parametrize(("status", "ending"), [(503, []), (400, []), (504, ["alert.resolved"])])
def test_nobody_is_paged_for_an_alert_that_is_over_until_it_is_back(ward, hook, status, ending):
    hook.answer = lambda event: status
    fall_ill(ward)
    assert delivered(ward, hook) == []
    ward.push(stay(end=1))
    hook.answer = lambda event: 200
    # After a gateway's time-out the receiver may have the page, so it must hear of the end.
    assert delivered(ward, hook) == ending
    assert (ward.health["undelivered"], ward.health["status"]) == (0, "ok")
    ward.push(stay())
    assert delivered(ward, hook) == ["alert.raised"]
    assert hook.accepted[0]["data"]["state"] == "open"


def test_an_alert_that_ends_and_is_back_within_an_outage_pages_once(ward, hook):
    fall_ill(ward)
    ward.push(stay(end=1))
    ward.push(stay())
    assert delivered(ward, hook) == ["alert.raised"]
    assert hook.accepted[0]["id"] == ward.monitor.alerts()[0].id
