"""Clinicians stop a patient's pages, and choose their SpO2 scale."""

from datetime import timedelta

import pytest
from live import NOW
from stored_ward import StoredWard, webhook

from wardwatch.adapters.monitor.patient_actions import PatientActions
from wardwatch.adapters.store import audit, queries
from wardwatch.adapters.store.erasure import erase
from wardwatch.engine import InputError, Patient, Result, Stay

WELL = {"respiratory_rate": 16, "spo2": 97, "on_oxygen": "no", "systolic_bp": 120, "heart_rate": 70}
WELL |= {"consciousness": "alert", "temperature": 37}
ILL = WELL | {"respiratory_rate": 26, "heart_rate": 120}
COLLAPSED = ILL | {"spo2": 78, "systolic_bp": 68}
ADMITTED = NOW - timedelta(days=2)
HELD = "Dr Rao stopped pages for this stay: comfort care"


@pytest.fixture
def ward(database):
    with StoredWard(database, ward={"quiet_minutes": 10**6}) as ward:
        ward.monitor.receive([Patient("p", "1950-01-15"), Stay("first", "p", ADMITTED, version="1")])
        yield ward


def observe(ward, values, patient="p"):
    ward.wait(hours=1)
    ward.monitor.receive([Result(patient, ward.now, name, value) for name, value in values.items()])


def stop(ward):
    ward.monitor.stop_pages("p", "Dr Rao", "comfort care", via="board")


def discharge(ward, time):
    ward.monitor.receive([Stay("first", "p", ADMITTED, time, version="2")])


def summary(ward, patient="p"):
    return queries.patient_summaries(ward.monitor.database)[patient]


def audited(ward):
    return [(entry.who, entry.action) for entry in audit.entries(ward.monitor.database, 0, "p")]


def test_an_alert_is_held_until_pages_resume(ward):
    stop(ward)
    ward.restart()
    observe(ward, ILL)
    observe(ward, COLLAPSED)
    assert ward.news() == []
    assert [alert.held for alert in ward.monitor.alerts()] == [HELD] == [summary(ward).pages_stopped]

    ward.monitor.resume_pages("p", "Dr Lee")
    assert ward.news() == ["alert.raised"]
    assert (ward.monitor.alerts()[0].held, summary(ward).pages_stopped) == (None, "")
    assert audited(ward) == [("Dr Rao (board)", "stopped pages: comfort care"), ("Dr Lee", "resumed pages")]


def test_a_stop_holds_late_in_a_long_stay(ward):
    for _ in range(30):
        observe(ward, WELL)
    observe(ward, ILL)
    assert ward.news() == ["alert.raised"]
    stop(ward)
    for values in (ILL, ILL, COLLAPSED, COLLAPSED):
        observe(ward, values)
    assert (ward.news(), ward.monitor.alerts()[0].held) == (["alert.superseded"], HELD)
    ward.monitor.resume_pages("p", "Dr Lee")
    observe(ward, COLLAPSED)
    assert ward.news() == ["alert.raised"]


def test_a_queued_page_waits_too_when_a_command_stops_pages(ward, tmp_path):
    with webhook(tmp_path) as server:
        ward.restart(webhook=server.settings)
        server.answer = lambda event: 503
        observe(ward, ILL)
        ward.monitor.run()
        server.answer = lambda event: 200
        PatientActions(ward.monitor.database, ward.monitor.settings, lambda: ward.now).stop_pages("p", "Dr Rao", "why")
        ward.wait(minutes=10)
        ward.monitor.run("deliver alerts to webhook")
        assert server.accepted == []

        ward.monitor.resume_pages("p", "Dr Rao")
        ward.monitor.run()
        assert [event["type"] for event in server.accepted] == ["alert.raised"]


def test_neither_a_reminder_nor_a_reopening_pages(ward):
    observe(ward, ILL)
    ward.monitor.snooze(ward.monitor.alerts()[0].id, "Dr Rao", "seen", timedelta(hours=1))
    assert ward.news() == ["alert.raised", "alert.snoozed"]
    stop(ward)
    ward.wait(hours=2)
    assert ward.news() == []
    discharge(ward, ward.now)
    assert ward.news() == ["alert.resolved"]
    ward.monitor.receive([Stay("first", "p", ADMITTED, version="3")])
    assert (ward.news(), ward.monitor.alerts()[0].held) == ([], HELD)


@pytest.mark.parametrize(
    ("left_hours", "back_hours", "pages"), [(1, 1, []), (1, 20, ["alert.raised"]), (-1, 20, ["alert.raised"])]
)
def test_a_stop_goes_along_with_a_transfer_and_ends_with_the_stay(ward, left_hours, back_hours, pages):
    stop(ward)
    ward.wait(hours=back_hours)
    discharge(ward, NOW + timedelta(hours=left_hours))
    ward.monitor.receive([Stay("second", "p", ward.now)])
    observe(ward, ILL)
    assert ward.news() == pages


def test_a_stop_survives_a_merge_and_can_be_undone_after_it(ward):
    stop(ward)
    ward.monitor.receive([Patient("q", "1950-01-15"), Patient("p", "1950-01-15", replaced_by="q", version="2")])
    observe(ward, ILL, "q")
    assert (ward.news(), summary(ward, "q").pages_stopped) == ([], HELD)
    ward.monitor.resume_pages("q", "Dr Lee")
    assert ward.news() == ["alert.raised"]


def test_a_stop_is_erased_with_the_patient(ward):
    stop(ward)
    erase(ward.monitor.database, ["p"])
    ward.monitor.receive([Patient("p", "1950-01-15"), Stay("first", "p", ADMITTED)])
    observe(ward, ILL)
    assert (ward.news(), audited(ward)) == (["alert.raised"], [])


def test_the_spo2_scale_changes_news2_at_once_and_is_no_sign_of_the_feed(ward):
    observe(ward, WELL | {"spo2": 92})
    ward.wait(hours=1)
    for scale, points in ((2, 0), (1, 2), (2, 0)):
        ward.monitor.set_spo2_scale("p", scale, "Dr Rao")
        assert (summary(ward).news2.points, summary(ward).vital_signs.is_on_scale_2) == (points, scale == 2)
    assert ward.health["feeds"]["vital_signs"]["seconds_since_last"] == 3600
    assert summary(ward).vital_signs.time == ward.now - timedelta(hours=1)
    assert audited(ward)[:2] == [("Dr Rao", "chose SpO2 scale 2"), ("Dr Rao", "chose SpO2 scale 1")]


def test_the_spo2_scale_can_be_chosen_before_any_vital_signs(ward):
    ward.monitor.set_spo2_scale("p", 2, "Dr Rao")
    assert (summary(ward).news2, summary(ward).vital_signs.is_on_scale_2) == (None, True)
    observe(ward, WELL | {"spo2": 89})
    assert (summary(ward).news2.points, ward.news()) == (0, [])


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("stop_pages", ("p", "Dr Rao", " "), "a name and a reason"),
        ("stop_pages", ("nobody", "Dr Rao", "why"), "watched"),
        ("resume_pages", ("p", ""), "a name"),
        ("resume_pages", ("\0", "Dr Rao"), "watched"),
        ("set_spo2_scale", ("p", 3, "Dr Rao"), "1 or 2"),
        ("set_spo2_scale", ("nobody", 2, "Dr Rao"), "watched"),
    ],
)
def test_a_decision_that_makes_no_sense_is_refused(ward, method, arguments, message):
    with pytest.raises(InputError, match=message):
        getattr(ward.monitor, method)(*arguments)
    assert audited(ward) == []
