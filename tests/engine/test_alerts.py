"""The alert rules, on a patient whose records arrive one delivery at a time."""

from datetime import timedelta

import pytest
from bed import ILL, MODELS, UNRELATED, WELL, Bed, risk
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from msgspec.structs import replace

from support import at, result
from wardwatch.engine import Patient, Stay
from wardwatch.engine.alerts.state import AlertState, Context
from wardwatch.engine.alerts.step import step
from wardwatch.engine.terminology.analytes import ANALYTES

NORMAL_RANGES = {name: analyte.normal for name, analyte in ANALYTES.items() if analyte.normal}
YEAR = 24 * 365


@pytest.mark.parametrize(
    ("percents", "policy", "expected"),
    [
        ([20, 30, 40], {}, []),
        ([60, 65, 70], {}, ["high open"]),
        ([5, 35], {}, ["rise open"]),
        ([5, 35, 52], {}, ["rise superseded", "worse open"]),
        ([75, 98], {}, ["high superseded", "worse open"]),
        ([95, 99.5], {}, ["high superseded", "worse open"]),
        ([80, 35, 85], {}, ["high superseded", "worse open"]),
        ([55, 65, 75, 85], {}, ["high superseded", "worse open"]),
        ([52, 48, 48] * 4, {}, ["high open"]),
        ([70, 80, 62, 79, 60, 80], {}, ["high open"]),
        ([99.8, 99, 99.8, 99, 99.9], {}, ["high open"]),
        ([60, 2, 9], {"recovery_panels": 3}, ["high open"]),
        ([60, 30], {}, ["high open"]),
        ([60, 30, 30], {}, ["high resolved"]),
        ([60, 30, 45, 30], {}, ["high open"]),
        ([60, 30, 30, 60], {}, ["high resolved", "high open"]),
        ([60, 30], {"recovery_panels": 1}, ["high resolved"]),
        ([25, 32], {"threshold": 0.3}, ["high open"]),
        ([5, 45], {"rise": 1}, []),
        ([55, 99], {"worsening": 1}, ["high open"]),
        ([55, 70], {"worsening": 0.1}, ["high superseded", "worse open"]),
        ([80, 35, 85], {"mute_hours": 24}, ["high open"]),
        ([80, 35, 85, 85, 85], {"mute_hours": 24}, ["high superseded", "worse open"]),
        ([60, 30, 30, 60], {"mute_hours": 24}, ["high resolved"]),
        ([75, 98], {"mute_hours": 24}, ["high superseded", "worse open"]),
    ],
)
def test_a_course_of_risks(percents, policy, expected):
    bed = Bed(**policy)
    bed.risks(*percents)
    assert [f"{alert.reason} {alert.state}" for alert in bed.alerts] == expected
    assert bed.pages == len(expected)


def test_a_step_leaves_its_state_alone_and_gives_the_same_again():
    bed = Bed()
    bed.risks(75, 98)
    first, second = bed.course().scored
    context = Context(policy=bed.policy, now=at(6), bedside=bed.ward.site.bedside)
    raised = step(context, AlertState(), first)
    worse = step(context, raised, second)
    assert (raised.alert.state, raised.alert.reasons, raised.alert.drivers) == ("open", ("high",), ("ldh",))
    assert (worse.alert.reasons, worse.replaced[0].state) == (("worse", "high"), "superseded")
    assert step(context, raised, second) == worse


@pytest.mark.parametrize("answer", ["acknowledged", "snoozed", "never paged"])
def test_a_real_worsening_pages_whatever_became_of_the_last_alert(answer):
    bed = Bed()
    bed.risks(75)
    (alert,) = bed.alerts
    bed.alerts = [
        {
            "acknowledged": alert.acknowledged("nurse", at(1)),
            "snoozed": alert.snoozed("nurse", "in theatre", timedelta(hours=24), at(1)),
            "never paged": replace(alert, paged=None),
        }[answer]
    ]
    assert bed.labs(3, risk(77)) == ["open"]
    assert bed.labs(6, risk(98)) == ["superseded", "open"]
    assert (bed.alerts[1].paged, bed.alerts[1].acknowledged_by, bed.alerts[1].snoozed_until) == (at(6), None, None)


@pytest.mark.parametrize("hours", [7.5, 12], ids=["in the same panel", "in the next"])
def test_worsening_counts_from_a_panel_that_filled_in_lower(hours):
    bed = Bed()
    bed.labs(0, risk(35) | {"ldh": 300, "lymphocytes_pct": 15})
    assert bed.labs(6, {"ldh": risk(35)["ldh"]}) == ["open"]
    assert bed.labs(6.5, {"lymphocytes_pct": 28}) == ["open"]
    assert bed.ward.assessments("p")[-1].probability == pytest.approx(0.35, abs=0.001)
    assert bed.labs(hours, risk(92)) == ["superseded", "open"]


@pytest.mark.parametrize(("first", "then", "pages"), [(60, 70, 1), (95, 99.8, 1), (60, 95, 2), (75, 98, 2)])
def test_a_panel_that_fills_in_pages_again_only_for_a_real_worsening(first, then, pages):
    bed = Bed()
    bed.risks(first)
    bed.labs(1, risk(then))
    bed.labs(6, risk(then))
    assert (bed.pages, bed.alerts[-1].probability) == (pages, pytest.approx(then / 100, abs=0.001))


@pytest.mark.parametrize(
    ("first", "corrected", "states"),
    [(60, 62, ["open"]), (90, 55, ["open"]), (60, 20, ["withdrawn"]), (95, 99.8, ["superseded", "open"])],
)
def test_a_correction_of_the_cause(first, corrected, states):
    bed = Bed()
    bed.risks(first)
    assert bed.labs(0, risk(corrected), status="corrected") == states


def test_a_worse_alert_goes_with_its_cause_and_the_one_before_comes_back():
    bed = Bed()
    bed.risks(60)
    bed.acknowledge()
    bed.labs(6, risk(95))
    assert bed.labs(6, risk(94)) == ["superseded", "open"]
    assert bed.retract(6) == ["open", "withdrawn"]
    assert bed.alerts[0].acknowledged_by == "nurse"
    assert bed.labs(6, risk(95)) == ["superseded", "open"]


@pytest.mark.parametrize(("hours", "percent"), [(0, 30), (6, 10)], ids=["its start", "its end"])
def test_a_rise_goes_when_either_end_is_corrected(hours, percent):
    bed = Bed()
    bed.risks(5, 35)
    assert bed.labs(hours, risk(percent), status="corrected") == ["withdrawn"]


def test_a_retraction_that_is_reversed_brings_back_the_same_alert():
    bed = Bed()
    bed.risks(80)
    bed.acknowledge()
    assert bed.retract(0) == ["withdrawn"]
    assert bed.labs(0, risk(80)) == ["open"]
    assert (bed.alerts[0].acknowledged_by, bed.alerts[0].reopened) == ("nurse", 1)


@pytest.mark.parametrize("how", ["retracted", "corrected", "filled in"])
def test_a_recovery_that_is_undone_brings_back_the_same_alert(how):
    bed = Bed()
    assert bed.risks(80, 20, 20) == ["resolved"]
    undo = {
        "retracted": lambda: bed.retract(12),
        "corrected": lambda: bed.labs(12, risk(80)),
        "filled in": lambda: bed.labs(13, risk(80)),
    }
    assert undo[how]() == ["open"]
    assert bed.labs(18, risk(20)) == (["resolved"] if how == "retracted" else ["open"])


@pytest.fixture
def inflamed():
    """A patient whose CRP and LDH have raised an alert, under a model that can do without them."""
    bed = Bed("covid-pooled", Patient("p", "1938-01-01", "male"))
    assert bed.labs(0, UNRELATED | {"crp": 320, "ldh": 1500}) == ["open"]
    return bed


def test_labs_that_age_out_end_nothing_and_are_not_the_best(inflamed):
    for hours in (80, 90, 100):
        assert inflamed.labs(hours, UNRELATED) == ["open"]
    latest = inflamed.ward.assessments("p")[-1]
    assert latest.probability < 0.3
    assert [each.split()[2] for each in latest.warnings if "too old" in each] == ["crp", "ldh"]
    assert inflamed.labs(110, UNRELATED | {"crp": 320, "ldh": 1500}) == ["open"]


def test_an_alert_ends_when_all_that_raised_it_is_measured_again(inflamed):
    assert inflamed.labs(80, UNRELATED | {"crp": 3}) == inflamed.labs(90, UNRELATED | {"crp": 3}) == ["open"]
    inflamed.labs(100, UNRELATED | {"crp": 3, "ldh": 180})
    assert inflamed.labs(110, UNRELATED | {"crp": 3, "ldh": 180}) == ["resolved"]


def test_a_bound_that_agrees_with_the_last_value_is_not_better(inflamed):
    for hours in (80, 90, 100):
        assert inflamed.labs(hours, UNRELATED | {"crp": ">10", "ldh": 180}) == ["open"]
    inflamed.labs(110, {"crp": "<5"})
    assert inflamed.labs(120, {"crp": "<5"}) == ["resolved"]


def test_unrelated_labs_do_not_count_towards_recovery(inflamed):
    inflamed.labs(6, {"crp": 3, "ldh": 180})
    assert inflamed.labs(12, UNRELATED) == inflamed.labs(18, UNRELATED) == ["open"]


def test_refused_values_end_nothing():
    bed = Bed()
    bed.risks(5, 80)
    impossible = risk(80) | {"ldh": 9e9}
    assert bed.labs(12, impossible) == bed.labs(18, impossible) == ["open"]
    assert bed.labs(6, impossible, status="corrected") == ["open"]
    assert bed.labs(24, risk(80)) == ["open"]


def test_a_correction_that_is_refused_for_its_date_ends_nothing():
    bed = Bed()
    bed.risks(80)
    assert bed.labs(YEAR, risk(80), name=0, arrives=1, issued=at(1)) == ["open"]


def test_a_vital_sign_that_raised_an_alert_must_be_measured_again():
    bed = Bed("covid-pooled")
    assert bed.labs(0, UNRELATED | ILL | {"spo2": 70, "respiratory_rate": 40}) == ["open"]
    assert bed.labs(30, UNRELATED | WELL) == bed.labs(36, UNRELATED | WELL) == ["open"]
    better = UNRELATED | WELL | {"spo2": 97, "respiratory_rate": 16}
    assert (bed.labs(42, better), bed.labs(48, better)) == (["open"], ["resolved"])


@pytest.mark.parametrize(("lost", "state"), [("neutrophils_pct", "open"), ("ldh", "withdrawn")])
def test_a_retraction_that_leaves_no_score_withdraws_only_if_it_takes_the_cause(lost, state):
    bed = Bed()
    bed.risks(80)
    assert bed.retract(0, [lost]) == [state]


@pytest.mark.parametrize("change", [{"threshold": 0.99}, {"model": "covid-pooled"}, {"model": "isaric-4c"}])
def test_a_change_of_rules_ends_nothing(change):
    bed = Bed()
    bed.risks(80, 52, 52)
    assert bed.change_rules(**change) == ["open"]


def test_a_change_of_rules_does_not_bring_back_an_alert():
    bed = Bed()
    bed.risks(80, 30, 30)
    assert bed.change_rules(recovery_panels=5) == ["resolved"]


def test_well_panels_that_are_dated_ahead_silence_nobody():
    bed = Bed()
    bed.risks(60)
    bed.labs(YEAR, WELL, arrives=1)
    assert bed.labs(YEAR + 6, WELL, arrives=2) == ["open"]
    assert bed.labs(6, risk(95)) == ["superseded", "open"]


@pytest.mark.parametrize(("ahead", "percent"), [(YEAR, 60), (YEAR, 95), (15, 60)])
def test_an_alert_that_is_dated_ahead_silences_nobody(ahead, percent):
    bed = Bed()
    assert bed.labs(ahead, risk(percent), arrives=10) == ["open"]
    bed.acknowledge()
    assert bed.labs(9, risk(95)) == ["superseded", "open"]
    assert bed.pages == 2


def test_an_alert_follows_its_panel_to_a_corrected_time():
    bed = Bed()
    bed.labs(YEAR, risk(60), arrives=10)
    assert bed.labs(5, risk(60), name=YEAR) == ["open"]
    assert bed.alerts[0].time == at(5)
    assert bed.risks(20, 20, start=12) == ["resolved"]


def test_late_panels_count_where_they_belong():
    bed = Bed()
    bed.risks(10, 10, start=20)
    assert bed.labs(0, risk(90)) == ["resolved"]
    assert bed.pages == 0
    assert bed.labs(40, risk(70)) == ["resolved", "open"]
    assert bed.labs(32, WELL) == bed.labs(36, WELL) == ["resolved", "open"]


def test_an_old_panel_pages_only_if_a_recent_one_bears_it_out():
    for hours, pages in (([0], 0), ([0, 99], 1)):
        bed = Bed()
        bed.now = at(100)
        bed.ward.add(result(lab, value, each) for each in hours for lab, value in ILL.items())
        assert (bed.review(), bed.pages) == (["open"], pages)


@pytest.mark.parametrize("model", MODELS)
def test_age_alone_pages_nobody(model):
    bed = Bed(model, Patient("p", "1920-01-01", "male"), threshold=0.001)
    normal = {name: NORMAL_RANGES[name].typical for name in MODELS[model].inputs if name in NORMAL_RANGES}
    assert bed.labs(0, normal | {"comorbidities": 3}) == []
    # One rule set has no rule for this patient. The other models all give a risk above the threshold, or a band.
    assert (bed.ward.assessments("p")[-1].status == "scored") == (model not in ("cart-hamadan", "news2"))
    sick = ILL | {"urea_nitrogen": 90, "ast": 300, "spo2": 80, "respiratory_rate": 36, "esr": 110, "aptt": 70}
    assert bed.labs(6, normal | sick) == ["open"]
    assert set(bed.alerts[0].drivers) <= set(sick)


def test_each_measurement_of_a_shipped_model_has_a_normal_range():
    measured = {name for model in MODELS.values() for name in model.inputs if ANALYTES[name].kind in ("lab", "vital")}
    assert measured <= set(NORMAL_RANGES) <= set(ANALYTES)
    assert not any(each.excludes(each.typical) for each in NORMAL_RANGES.values())


def test_a_rule_set_does_not_flap_at_its_cut_off_but_pages_for_a_relapse():
    bed = Bed("yan-tree")
    for n, ldh in enumerate([370, 360] * 4):
        assert bed.labs(6 * n, WELL | {"ldh": ldh}) == ["open"]
    assert bed.labs(60, ILL) == ["superseded", "open"]


def test_a_score_in_points_worsens_by_points():
    bed = Bed("isaric-4c")
    signs = {"comorbidities": 0, "respiratory_rate": 22, "spo2": 97, "gcs": 15, "urea_nitrogen": 14, "crp": 60}
    assert bed.labs(0, signs) == bed.labs(6, signs | {"crp": 120}) == ["open"]
    assert bed.labs(12, signs | {"crp": 120, "spo2": 88}) == ["superseded", "open"]
    assert [alert.band for alert in bed.alerts] == ["high", "high"]


@pytest.mark.parametrize(("back", "states"), [(12, ["open"]), (30, ["resolved", "open"])], ids=["transfer", "new stay"])
def test_an_alert_belongs_to_a_stay(back, states):
    bed = Bed()
    bed.stay("first", -1)
    bed.risks(80)
    bed.acknowledge()
    assert bed.stay("first", -1, 10) == ["resolved"]
    bed.stay("second", back)
    assert bed.labs(back + 1, risk(80)) == states
    assert bed.alerts[-1].acknowledged_by == ("nurse" if back == 12 else None)


@pytest.mark.parametrize(("percents", "states"), [((80, 10), ["resolved"]), ((5, 35), [])])
def test_two_stays_in_one_load_are_kept_apart(percents, states):
    bed = Bed()
    bed.now = at(31)
    bed.ward.add([Stay("first", "p", at(-1), at(10)), Stay("second", "p", at(29))])
    for hours, percent in zip((0, 30), percents, strict=True):
        bed.ward.add(result(lab, value, hours) for lab, value in risk(percent).items())
    assert bed.review() == states


PERCENTS = st.sampled_from([3, 10, 30, 40, 55, 75, 90, 98])


class AnyFeed(RuleBasedStateMachine):
    """Whatever arrives, in whatever order. `Bed.review` also checks that reviewing again changes nothing."""

    def __init__(self):
        super().__init__()
        self.bed = Bed()
        self.hours = 0
        self.sent = []
        self.ids = set()
        self.bed.stay("stay", -1)

    @rule(percent=PERCENTS, gap=st.sampled_from([1, 6, 30]))
    def a_panel_comes(self, percent, gap):
        self.hours += gap
        self.sent.append(self.hours)
        self.bed.labs(self.hours, risk(percent))

    @precondition(lambda self: self.sent)
    @rule(data=st.data(), percent=st.none() | PERCENTS, moved=st.sampled_from([0, 0, -0.5, YEAR]))
    def a_panel_is_corrected_or_retracted(self, data, percent, moved):
        hours = data.draw(st.sampled_from(self.sent))
        if percent is None:
            self.bed.retract(hours)
        else:
            self.bed.labs(hours + moved, risk(percent), name=hours, arrives=self.hours)

    @rule()
    def the_alert_is_acknowledged(self):
        self.bed.acknowledge()

    @rule()
    def a_discharge_is_cancelled(self):
        before = [(alert.id, alert.acknowledged_by) for alert in self.bed.alerts if alert.state == "open"]
        assert "open" not in self.bed.stay("stay", -1, self.hours + 0.1)
        self.bed.stay("stay", -1)
        assert [(alert.id, alert.acknowledged_by) for alert in self.bed.alerts if alert.state == "open"] == before

    @invariant()
    def a_patient_at_high_risk_has_one_open_alert(self):
        open_alerts = sum(alert.state == "open" for alert in self.bed.alerts)
        present = [each for each in self.bed.ward.assessments("p") if each.time <= self.bed.now]
        assert open_alerts in ((1,) if present and present[-1].band == "high" else (0, 1))

    @invariant()
    def no_alert_is_lost(self):
        ids = {alert.id for alert in self.bed.alerts}
        assert self.ids <= ids
        self.ids = ids


TestAnyFeed = AnyFeed.TestCase
TestAnyFeed.settings = settings(max_examples=60, stateful_step_count=15, deadline=None, derandomize=True)
