from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import at
from wardwatch.engine import Result, Site, Stay, UnknownInputError
from wardwatch.engine.timeline.filing import Charts
from wardwatch.engine.timeline.panels import Timeline

NAMES = ("heart_rate", "spo2", "crp", "lymphocytes_pct")
USUAL = {"heart_rate": 80, "spo2": 95, "temperature": 37, "crp": 40, "wbc": 8, "lymphocytes_abs": 1, "magnesium": 2}


def minute(count):
    return at(0) + timedelta(minutes=count)


def result(name, minutes, value=None, patient="p"):
    return Result(patient, minute(minutes), name, USUAL[name] if value is None else value)


def panels(records, trigger, patient="p"):
    charts = Charts()
    charts.add(records)
    chart = {chart.patient: chart for chart in charts.batch(["o", "p", "q"])}[patient]
    return list(Timeline(NAMES, charts.site, trigger=trigger).panels(chart))


def outline(records, trigger):
    return [(panel.trigger, panel.first, panel.last, panel.drawn) for panel in panels(records, trigger)]


def test_a_set_is_the_vital_signs_within_15_minutes_of_its_first():
    records = [result("heart_rate", 0), result("spo2", 15), result("spo2", 16), result("heart_rate", 31)]
    assert outline(records, "vitals") == [
        ("vitals", minute(0), minute(15), ["heart_rate", "spo2"]),
        ("vitals", minute(16), minute(31), ["heart_rate", "spo2"]),
    ]


def test_each_trigger_starts_only_its_own_kind():
    records = [result("crp", 0), result("spo2", 5)]
    by_labs = ("labs", minute(0), minute(0), ["crp"])
    by_vitals = ("vitals", minute(5), minute(5), ["spo2"])
    assert outline(records, "labs") == [by_labs]
    assert outline(records, "vitals") == [by_vitals]
    assert outline(records, "both") == [by_labs, by_vitals]


def test_a_vital_sign_that_is_not_taken_starts_and_moves_nothing():
    records = [result("temperature", 0), result("heart_rate", 10), result("spo2", 20), result("temperature", 90)]
    assert outline(records, "vitals") == [("vitals", minute(10), minute(20), ["heart_rate", "spo2"])]


def test_a_refused_vital_sign_starts_an_assessment_that_tells_of_it():
    earlier, later = panels([result("spo2", 0), result("spo2", 60, value=0)], "vitals")
    assert later.inputs == earlier.inputs
    assert later.warnings == ["a newer spo2 was refused: outside what is possible (20 to 100%)"]


def test_a_set_uses_the_labs_known_by_then_and_those_derived_from_them():
    records = [result("wbc", 0), result("lymphocytes_abs", 0), result("spo2", 30), result("crp", 60)]
    (panel,) = panels(records, "vitals")
    assert {name: given.value for name, given in panel.inputs.items()} == {"spo2": 95, "lymphocytes_pct": 12.5}


def test_labs_and_vital_signs_of_one_instant_are_one_panel():
    (panel,) = panels([result("spo2", 0), result("crp", 0)], "both")
    assert (panel.trigger, panel.drawn, list(panel.inputs)) == ("labs", ["spo2", "crp"], ["spo2", "crp"])


def test_a_set_belongs_to_its_stay():
    assert [panel.stay for panel in panels([Stay("visit", "p", at(-1)), result("spo2", 0)], "vitals")] == ["visit"]


@pytest.mark.parametrize("trigger", ["labs", "vitals", "both"])
def test_a_patient_without_results_has_no_panels(trigger):
    assert panels([], trigger) == []


def test_an_unknown_name_is_refused():
    with pytest.raises(UnknownInputError, match="did you mean 'spo2'"):
        Timeline(["spo3"], Site())


RESULTS = st.builds(
    result,
    name=st.sampled_from(list(USUAL)),
    minutes=st.sampled_from([0, 5, 15, 16, 30, 120, 121, 1500, 5000]),
    value=st.sampled_from([None, None, None, -1]),
    patient=st.sampled_from("oppq"),
)


@given(st.lists(RESULTS, max_size=30))
@settings(max_examples=60, deadline=None, derandomize=True)
def test_both_is_the_two_triggers_in_order_of_time_whoever_else_is_in_the_batch(records):
    own = [record for record in records if record.patient == "p"]
    by_time = {panel.last: panel for panel in panels(own, "vitals")}
    for panel in panels(own, "labs"):
        if panel.last in by_time:
            panel.drawn = by_time[panel.last].drawn + panel.drawn
        by_time[panel.last] = panel
    apart = [by_time[time] for time in sorted(by_time)]
    together = panels(records, "both")
    for panel in apart + together:
        # The value that was last used depends on which panels there are.
        panel.stale = dict.fromkeys(panel.stale)
    assert together == apart
    assert len({(panel.trigger, panel.first) for panel in together}) == len(together)
