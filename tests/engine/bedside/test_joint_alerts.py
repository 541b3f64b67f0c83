"""One alert for each patient, from the risk, NEWS2 and critical values together."""

import pytest
from bed import ILL, UNRELATED, WELL, Bed, risk
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from support import at
from wardwatch.engine.alerts import AlertPolicy
from wardwatch.engine.alerts.policy import EVERYTHING_PAGES

NORMAL = {
    "respiratory_rate": 16,
    "spo2": 98,
    "on_oxygen": "no",
    "systolic_bp": 125,
    "heart_rate": 70,
    "consciousness": "alert",
    "temperature": 37.0,
}
COLLAPSE = NORMAL | {"spo2": 78, "systolic_bp": 68, "heart_rate": 148, "respiratory_rate": 38}
# The changes that give each total, with no sign at 3.
_RUNGS = [
    {"heart_rate": 95},
    {"heart_rate": 115},
    {"spo2": 95},
    {"spo2": 93},
    {"systolic_bp": 105},
    {"systolic_bp": 95},
    {"temperature": 38.5},
    {"temperature": 39.5},
]
MINUTE = 1 / 60


def news2(points):
    signs = dict(NORMAL)
    for rung in _RUNGS[: points if points <= 8 else points - 2]:
        signs |= rung
    return signs | ({"on_oxygen": "yes"} if points > 8 else {})


def sets(bed, *totals, start=0, every=1):
    for position, total in enumerate(totals):
        states = bed.labs(start + every * position, news2(total))
    return states


def outline(bed):
    return [f"{'+'.join(alert.reasons)} {alert.state}" for alert in bed.alerts]


@pytest.mark.parametrize("model", ["lnlca", "covid-pooled", "news2"])
@pytest.mark.parametrize(
    ("totals", "expected"),
    [
        ([0, 4, 4], []),
        ([2, 5, 6, 5, 6], ["news2 open"]),
        ([5, 7], ["news2 superseded", "worse+news2 open"]),
        ([7, 6, 7, 9], ["news2 superseded", "worse+news2 open"]),
        ([7, 9], ["news2 open"]),
        ([6, 2, 5], ["news2 superseded", "worse+news2 open"]),
        ([6, 2, 5, 2], ["news2 superseded", "worse+news2 open"]),
        ([5, 4, 5, 4, 4, 5], ["news2 open"]),
        ([5, 4, 4], ["news2 open"]),
        ([5, 4, 4, 4], ["news2 resolved"]),
        ([5, 1, 1, 1, 5], ["news2 resolved", "news2 open"]),
    ],
)
def test_news2_alerts_at_5_again_at_7_and_on_a_real_worsening(model, totals, expected):
    bed = Bed(model)
    sets(bed, *totals)
    assert (outline(bed), bed.pages) == (expected, len(expected))


def test_a_single_3_alerts_and_then_a_5_does():
    bed = Bed()
    bed.labs(0, {"heart_rate": 140})
    (alert,) = bed.alerts
    assert (alert.band, alert.news2, alert.probability) == ("moderate", 3, None)
    assert (alert.drivers, alert.findings) == (("heart_rate",), ("NEWS2 at least 3 (heart rate 140/min)",))
    assert bed.labs(1, {"on_oxygen": "yes"}) == ["superseded", "open"]


def test_recovery_is_counted_in_time_and_not_in_sets():
    bed = Bed()
    assert sets(bed, 8, *[0] * 6, every=20 * MINUTE) == ["open"]
    assert bed.labs(2.5, NORMAL) == ["resolved"]


def test_a_sign_that_is_not_measured_again_ends_nothing():
    bed = Bed()
    bed.labs(0, NORMAL | {"consciousness": "voice"})
    others = {name: value for name, value in NORMAL.items() if name != "consciousness"}
    assert [bed.labs(hours, others) for hours in (30, 40, 50)] == [["open"]] * 3
    assert (bed.labs(52, NORMAL), bed.labs(56, others)) == (["open"], ["resolved"])


def test_signs_that_come_in_a_message_each_page_at_most_twice():
    bed = Bed()
    for position, (name, value) in enumerate(COLLAPSE.items()):
        bed.labs(position * MINUTE, {name: value})
    assert (bed.pages, bed.alerts[-1].news2, bed.alerts[-1].band) == (2, 12, "very_high")
    assert bed.labs(1, COLLAPSE) == ["superseded", "open"]


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("potassium", [6.6, 6.7, 6.5, 6.9], ["open"]),
        ("potassium", [6.6, 7.1], ["superseded", "open"]),
        ("potassium", [8.5, 6.6, 7.2], ["superseded", "open"]),
        ("potassium", [6.6, 6.4, 6.6], ["open"]),
        ("potassium", [6.6, 6.4, 6.3], ["resolved"]),
        ("potassium", [8.5, 4.5], ["resolved"]),
        ("potassium", [8.5, 4.5, 6.6], ["resolved", "open"]),
        ("potassium", [7, 2.2], ["superseded", "open"]),
        ("platelets", [40, 35, 42, 30], ["open"]),
        ("platelets", [45, 20], ["superseded", "open"]),
    ],
)
def test_a_critical_value_alerts_when_it_is_new_or_clearly_worse(name, values, expected):
    bed = Bed()
    states = [bed.labs(6 * position, {name: value}) for position, value in enumerate(values)]
    assert (states[-1], bed.pages, bed.alerts[0].critical) == (expected, len(expected), (name,))


def test_a_critical_value_does_not_end_by_ageing_or_refusal():
    bed = Bed()
    bed.labs(0, {"potassium": 8.5})
    assert bed.labs(100, risk(5)) == bed.labs(106, {"potassium": "haemolysed"}) == bed.labs(110, NORMAL) == ["open"]


def test_a_chronic_critical_value_hides_no_collapse_and_no_second_one():
    bed = Bed()
    bed.labs(0, {"platelets": 30})
    bed.acknowledge()
    sets(bed, 6, 0, 0, 0, 5, start=1)
    assert outline(bed) == ["critical superseded", "worse+critical+news2 superseded", "worse+critical+news2 open"]
    assert bed.pages == 3


def test_the_alert_ends_with_the_last_of_its_reasons():
    bed = Bed()
    bed.risks(70)
    bed.labs(3, COLLAPSE)
    bed.labs(6, {"lactate": 9})
    assert outline(bed)[-1] == "worse+high+news2+critical open"
    assert bed.alerts[-1].probability == pytest.approx(0.7, abs=0.001)
    assert sets(bed, 0, 0, 0, start=7)[-1] == bed.labs(12, {"lactate": 1})[-1] == "open"
    assert bed.risks(5, 5, start=20) == ["superseded", "superseded", "resolved"]


def test_a_risk_joins_an_alert_and_pages():
    bed = Bed()
    bed.labs(0, news2(5))
    bed.risks(70, start=3)
    assert (outline(bed), bed.pages) == (["news2 superseded", "worse+high+news2 open"], 2)


def test_all_that_one_panel_shows_is_one_page():
    bed = Bed("covid-pooled")
    bed.labs(0, UNRELATED | ILL | COLLAPSE | {"potassium": 7})
    assert outline(bed) == ["high+news2+critical open"]


def test_a_band_that_news2_raised_is_no_high_risk():
    bed = Bed("covid-pooled")
    bed.labs(0, UNRELATED | WELL | news2(7))
    assert (bed.course().observations[0].shown.band, outline(bed)) == ("high", ["news2 open"])


def test_a_retraction_withdraws_only_its_own_part():
    bed = Bed()
    bed.labs(0, {"potassium": 8.5})
    assert bed.retract(0, ["potassium"]) == ["withdrawn"]
    assert bed.labs(0, {"potassium": 8.5}) == ["open"]
    bed.labs(3, COLLAPSE)
    assert bed.labs(0, {"potassium": 4.5}) == ["withdrawn", "open"]
    assert (bed.alerts[-1].critical, bed.alerts[-1].news2) == ((), 12)
    assert bed.retract(3, COLLAPSE) == ["withdrawn", "withdrawn"]


@pytest.mark.parametrize(
    "deliveries",
    [
        [(0, news2(10)), (90, {"potassium": 6.6}), (90.3, {"potassium": 6.6})],
        [(0, NORMAL), (0.05, {"potassium": 6.6}), (1, risk(70))],
        [(0, WELL), (34, risk(30)), (34.3, {"potassium": 8})],
        [(1, {"potassium": 6.6}), (0.3, {"potassium": 2})],
        [(0, {"potassium": 8}), (0.3, {"potassium": 8}), (3, news2(5))],
    ],
    ids=["repeated in its panel", "absorbed by a later panel", "beside a rise", "on both sides", "superseded"],
)
def test_no_alert_outlives_the_retraction_of_all_its_results(deliveries):
    bed = Bed()
    for hours, values in deliveries:
        bed.labs(hours, values)
    for hours, values in deliveries:
        bed.retract(hours, values)
    assert {alert.state for alert in bed.alerts} == {"withdrawn"}


def test_a_corrected_recovery_brings_the_same_alert_back():
    bed = Bed()
    assert sets(bed, 6, 0, 0, 0) == ["resolved"]
    assert bed.labs(3, news2(6)) == bed.labs(4, news2(6)) == ["open"]
    assert bed.alerts[0].reopened == 1


def test_a_critical_value_that_comes_late_alerts():
    bed = Bed()
    assert sets(bed, 6, 0, 0, 0, start=1) == ["resolved"]
    assert bed.labs(0, {"potassium": 7}, arrives=5) == ["resolved", "open"]


def test_what_was_only_loaded_pages_when_it_is_measured_again():
    bed = Bed()
    bed.ward.add(bed.results(0, COLLAPSE) + bed.results(1, COLLAPSE))
    bed.now = at(1)
    assert (bed.review(quiet=True), bed.labs(2, risk(5)), bed.pages) == (["open"], ["open"], 0)
    assert (bed.labs(3, COLLAPSE), bed.pages) == (["superseded", "open"], 1)


def test_an_alert_from_before_an_upgrade_stays_as_it_is():
    bed = Bed(raised_by=["risk"])
    bed.risks(70)
    sets(bed, 9, 0, 0, 0, 6, start=1)
    bed.acknowledge()
    bed.policy = AlertPolicy()
    assert bed.review(stored_until=at(5)) == ["open"]
    assert (bed.alerts[0].acknowledged_by, bed.alerts[0].news2, bed.pages) == ("nurse", 6, 1)
    assert (bed.labs(6, news2(6)), bed.pages) == (["superseded", "open"], 2)


def test_a_unit_holds_back_what_does_not_page_there_until_the_patient_leaves_it():
    bed = Bed(units={"*icu*": ["critical"]})
    bed.paging = bed.policy.paging_on("MICU 2")
    bed.labs(0, COLLAPSE)
    assert (bed.pages, bed.alerts[0].held) == (0, "it does not page on MICU 2")
    bed.labs(3, {"potassium": 7})
    bed.acknowledge()
    bed.labs(4, {"consciousness": "unresponsive"})
    assert [alert.paged is not None for alert in bed.alerts] == [False, True, False]
    bed.paging = bed.policy.paging_on("4 East")
    bed.review()
    assert (bed.paging, bed.pages, bed.alerts[-1].held) == (EVERYTHING_PAGES, 2, None)


class TestMonitors:
    SIGNS = {name: NORMAL[name] for name in ("spo2", "heart_rate", "respiratory_rate", "systolic_bp")}  # noqa: RUF012

    def stream(self, bed, *minutes, start=0):
        for position, changes in enumerate(minutes):
            states = bed.labs((start + position) * MINUTE, self.SIGNS | changes, status="preliminary")
        return states

    @pytest.mark.parametrize("before", [0, 1, 15, 16])
    @pytest.mark.parametrize("artefact", [{"spo2": 55}, {"spo2": 60, "heart_rate": 220}, {"systolic_bp": 50}])
    def test_one_artefact_pages_nobody(self, artefact, before):
        bed = Bed("covid-pooled")
        bed.labs(-1, UNRELATED | WELL | {"ldh": 400, "crp": 80})
        assert self.stream(bed, *[{}] * before, artefact, *[{}] * 3) == []

    def test_a_reading_that_persists_does(self):
        bed = Bed()
        assert self.stream(bed, {}, {}, {"spo2": 80}) == []
        assert self.stream(bed, {"spo2": 81}, start=3) == ["open"]

    @pytest.mark.parametrize(("better_sets", "pages"), [(2, 1), (5, 2)])
    def test_a_relapse_pages_only_if_the_patient_had_been_better_for_an_hour(self, better_sets, pages):
        bed = Bed()
        for position, total in enumerate([6, *[2] * better_sets, 6]):
            for minute in (0, 1):
                bed.labs((16 * position + minute) * MINUTE, news2(total), status="preliminary")
        assert bed.pages == pages

    def test_one_good_reading_is_no_recovery(self):
        bed = Bed()
        low = {"spo2": 80}
        assert self.stream(bed, *[low] * 31, {}, *[low] * 20) == ["open"]

    def test_a_reading_that_nothing_contradicts_pages_in_the_end(self):
        bed = Bed()
        assert self.stream(bed, {}, {"systolic_bp": 60}) == []
        assert bed.labs(10 * MINUTE, {"heart_rate": 70}, status="preliminary") == []
        assert bed.labs(21 * MINUTE, {"heart_rate": 70}, status="preliminary") == ["open"]

        bed = Bed()
        assert self.stream(bed, {}, {"spo2": 70}) == []
        bed.is_monitor_silent = True
        assert bed.review() == ["open"]

    def test_a_spot_check_of_a_collapse_does_not_wait(self):
        assert Bed().labs(0, COLLAPSE, status="preliminary") == ["open"]


def test_a_critical_value_pages_when_it_joins_the_panel_of_an_alert_that_has_been_superseded():
    bed = Bed()
    bed.labs(0, ILL)
    bed.labs(0.5, COLLAPSE)
    assert bed.labs(1, {"potassium": 7.4, "wbc": 7}) == ["superseded", "superseded", "open"]
    assert (bed.pages, bed.alerts[-1].critical) == (3, ("potassium",))


class AnyCourse(RuleBasedStateMachine):
    """Whatever comes, and is corrected or retracted: one alert at most, and one whenever the patient is unwell."""

    VALUES = st.one_of(
        st.sampled_from([0, 0, 4, 5, 7, 10]).map(news2),
        st.sampled_from([4.2, 6.4, 6.6, 8]).map(lambda value: {"potassium": value}),
        st.sampled_from([5, 30, 70, 95]).map(risk),
    )

    def __init__(self):
        super().__init__()
        self.bed = Bed()
        self.hours = 0
        self.sent = []

    @rule(values=VALUES, later=st.sampled_from([0.1, 1, 3, 30]), delay=st.sampled_from([0, 0, 0, 2.05]))
    def measure(self, values, later, delay):
        self.hours = round(self.hours + later, 2)
        collected = round(self.hours - delay, 2)
        self.sent.append((collected, values))
        self.bed.labs(collected, values, arrives=self.hours)

    @precondition(lambda self: self.sent)
    @rule(data=st.data(), values=st.none() | VALUES)
    def correct(self, data, values):
        hours, earlier = data.draw(st.sampled_from(self.sent))
        if values and values.keys() == earlier.keys():
            self.bed.labs(hours, values)
        else:
            self.bed.retract(hours, earlier)

    @rule()
    def acknowledge(self):
        self.bed.acknowledge()

    @invariant()
    def an_unwell_patient_has_one_paged_alert(self):
        open_alerts = [alert for alert in self.bed.alerts if alert.state == "open"]
        assert len(open_alerts) <= 1
        assessments = self.bed.ward.assessments("p")
        bedside = assessments[-1].bedside if assessments else None
        if bedside and (bedside.critical or (bedside.news2 and bedside.news2.calls_for_response)):
            assert [alert.paged is not None for alert in open_alerts] == [True]
        if not assessments:
            assert not open_alerts


TestAnyCourse = AnyCourse.TestCase
TestAnyCourse.settings = settings(max_examples=60, stateful_step_count=14, deadline=None, derandomize=True)
