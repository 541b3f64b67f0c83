"""Withdrawals reach a live ward's stored results, and the alert that they raised."""

from datetime import UTC, datetime, timedelta

import pytest
from live import ILL
from messages import adt, merge, message, obx, oru, pid, segment, stamp

from wardwatch.adapters.monitor import Monitor, Settings

START = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=10)
ADMISSION = adt("A01", 0, "p", "DG1|1||U07.1^^I10", start=START)
PANEL = oru(ILL, 1, order="K1", start=START)


def follow_up(*segments, **order):
    obr = segment("OBR", f3="K1", f7=stamp(1, START), **order)
    return message("ORU^R01", stamp(3, START), pid(), obr, *segments)


@pytest.fixture
def monitor(tmp_path):
    monitor = Monitor(Settings(timezone="UTC", ward={"database": str(tmp_path / "db")}))
    yield monitor
    monitor.stop()


def send(monitor, *messages):
    assert {monitor.receive_hl7(each.encode()).code for each in messages} == {"AA"}


def test_an_order_cancelled_by_its_obr_withdraws_its_assessment_and_alert(monitor):
    send(monitor, ADMISSION, PANEL)
    assert [each.state for each in monitor.alerts()] == ["open"]
    send(monitor, follow_up(f25="X"))
    assert not monitor.assessments("p")
    assert [each.state for each in monitor.alerts(closed=True)] == ["withdrawn"]


def test_a_cancellation_that_comes_first_is_kept(monitor):
    send(monitor, ADMISSION, follow_up(f25="X"), PANEL)
    assert not monitor.assessments("p")


def test_a_comment_leaves_the_assessment_and_the_alert(monitor):
    send(monitor, ADMISSION, PANEL)
    before = monitor.assessments("p")
    send(monitor, follow_up(*(obx(name, "Phoned to the ward", f2="TX") for name in ILL)))
    assert monitor.assessments("p") == before
    assert [each.state for each in monitor.alerts()] == ["open"]


def test_both_people_are_watched_when_a_temporary_number_is_used_again(monitor):
    send(monitor, ADMISSION, PANEL, merge(2, ("named", "p"), start=START))
    send(monitor, adt("A01", 5, "p", "DG1|1||U07.1^^I10", start=START, f19="v2", person={"f7": "19900101"}))
    send(monitor, adt("A02", 6, "named", start=START, f3="ICU^1"))
    assert [(each.patient, each.state) for each in monitor.alerts()] == [("named", "open")]
    assert (len(monitor.assessments("named")), len(monitor.assessments("p"))) == (1, 0)
