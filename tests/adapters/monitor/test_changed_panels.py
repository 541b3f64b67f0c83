"""What becomes of an alert when a panel changes after it was judged."""

from datetime import timedelta

import pytest
from live import NOW
from stored_ward import StoredWard

from wardwatch.engine import Patient, Result, Stay

NAMES = ("crp", "ldh", "lymphocytes_abs", "platelets")
NORMAL = (4, 180, 2, 260)
RAISED = (120, 520, 0.7, 170)
HIGH = (210, 900, 0.4, 110)
HIGHEST = (400, 2500, 0.15, 30)


@pytest.fixture
def ward(tmp_path):
    with StoredWard(tmp_path / "ward.db", ward={"model": "covid-pooled"}) as ward:
        ward.monitor.receive([Patient("p", "1955-01-01", "male"), Stay("stay", "p", at(0))])
        yield ward


def at(hour):
    return NOW + timedelta(hours=hour - 70)


def panel(hour, values):
    return [Result("p", at(hour), name, value, id=f"{hour}-{name}") for name, value in zip(NAMES, values, strict=True)]


def states(ward):
    return [(alert.reason, alert.state) for alert in ward.monitor.alerts(closed=True)]


def test_a_worsening_that_a_new_map_reveals_is_paged(ward):
    ward.monitor.receive([*panel(1, NORMAL), *panel(6, RAISED)])
    ward.monitor.acknowledge(ward.monitor.alerts()[0].id, "nurse")
    renamed = Result("p", at(13), (("urn:lab", "X1"),), 2500, "U/L", id="renamed")
    crp, _, *others = panel(13, (130, 0, 0.7, 170))
    ward.monitor.receive([crp, renamed, *others, Result("p", at(13), (("urn:lab", "X2"),), 70, "%", id="oxygen")])
    ward.news()
    codes = {"X1": "ldh", "X2": "spo2"}
    ward.restart(codes=[{"system": "urn:lab", "code": code, "input": name} for code, name in codes.items()])
    assert ward.news() == ["alert.superseded", "alert.raised"]


def test_an_alert_resolves_after_a_repeat_draw_within_its_own_panel(ward):
    ward.monitor.receive(panel(1, HIGH))
    ward.monitor.receive(panel(2.5, (20, 260, 1, 200)))
    for hour in (13, 25):
        assert states(ward) == [("high", "open")]
        ward.monitor.receive(panel(hour, (25, 270, 1, 200)))
    assert states(ward) == [("high", "resolved")]


def test_correcting_a_repeat_draw_that_raised_nothing_pages_nobody(ward):
    for hour, values in ((1, HIGH), (13, HIGHEST), (14.5, NORMAL)):
        ward.monitor.receive(panel(hour, values))
    ward.news()
    ward.monitor.receive([Result("p", at(14.5), "platelets", 259, id="14.5-platelets", status="corrected")])
    assert ward.news() == []
    assert states(ward) == [("high", "superseded"), ("worse", "open")]
