"""Who is in hospital, and with COVID-19, where each stay is sent whole."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from support import SEVENTY, at, equation_9, panel, result
from wardwatch.engine import Patient, Stay, Ward
from wardwatch.engine.records import ENDED, Diagnosis, Location, Specimen
from wardwatch.engine.timeline.infection import infected_stays
from wardwatch.engine.times import UNDATED

STAY = Stay("e", "p", at(0), ongoing=True)
DAY = 24


def ward_of(*records):
    ward = Ward("lnlca")
    ward.add(records)
    return ward


def chart(*records):
    return ward_of(SEVENTY, *records).charts.chart("p")


HERE = {
    "a planned end": [replace(STAY, end=at(30), updated=at(0))],
    "a planned end, with no time of writing": [replace(STAY, end=at(3000))],
    "a planned end that has just passed": [replace(STAY, end=at(30), updated=at(31))],
    "an end in the year 9999": [Stay("e", "p", at(0), "9999-12-31")],
    "an end before the start": [Stay("e", "p", at(0), at(-9000))],
    "a start in a mistyped year": [replace(STAY, start=at(9000), updated=at(0))],
    "part of an emergency visit": [Stay("ed", "p", at(-4), at(0), "emergency"), replace(STAY, part_of="ed")],
    "part of a stay that was never sent": [replace(STAY, part_of="never")],
    "part of a stay that was never sent, after another": [
        Stay("old", "p", at(-900), at(-800)),
        replace(STAY, part_of="x"),
    ],
    "part of itself": [replace(STAY, part_of="e"), Stay("ed", "p", at(-4), at(0), "emergency")],
    "part of a stay that had ended": [Stay("old", "p", at(-900), at(-800)), replace(STAY, part_of="old")],
    "part of a cancelled stay": [Stay("x", "p", at(0), status="cancelled"), replace(STAY, part_of="x")],
    "a local class with a bed": [replace(STAY, setting="unknown", classes=("13",), bed="7")],
    "a local class with a usual name": [replace(STAY, setting="unknown", classes=("13", "Inpatient"))],
}


@pytest.mark.parametrize("stays", HERE.values(), ids=HERE)
def test_a_patient_is_still_here_with(stays):
    ward = ward_of(SEVENTY, *stays, result("covid", "yes", 1), *panel(40))
    known = ward.charts.chart("p")
    assert [stay.id for stay in known.stays.ongoing()] == [stay.id for stay in infected_stays(known)] == ["e"]
    assert [each.probability for each in ward.assessments()] == [equation_9()]


def test_a_status_that_was_never_changed_gives_way_to_a_long_past_end():
    forgotten = replace(STAY, end=at(30), updated=at(900), version="2")
    assert not chart(forgotten).stays.ongoing()
    assert "end date has passed" in chart(forgotten, *panel(40)).conflicts[0]
    assert chart(forgotten, replace(forgotten, updated=at(0), version="1")).stays.ongoing()


def test_a_leg_that_was_left_open_does_not_outlast_its_stay():
    legs = replace(STAY, id="icu", part_of="ward"), replace(STAY, id="ward", part_of="e")
    assert chart(STAY, *legs, *panel(2, encounter="icu")).labs[0].stay == "e"
    assert not chart(Stay("e", "p", at(0), at(9)), *legs).stays.ongoing()


def test_a_stay_whose_discharge_was_lost_has_no_outcome():
    stays = chart(Stay("old", "p", at(-900)), Stay("e", "p", at(0), at(9))).stays
    assert (stays.ongoing(), stays.outcome("old"), stays.departures()) == ([], "", [at(-900), at(9)])


@pytest.mark.parametrize(
    ("fields", "counts"),
    [
        ({}, True),
        ({"time": at(-20 * DAY)}, True),
        ({"time": at(-22 * DAY)}, False),
        ({"time": UNDATED}, True),
        ({"until": at(5)}, True),
        ({"until": at(-300 * DAY)}, False),
        ({"time": UNDATED, "until": at(-2 * DAY)}, False),
        ({"status": "cancelled", "fault": ENDED}, True),
        ({"time": UNDATED, "status": "cancelled", "fault": ENDED}, False),
        ({"status": "cancelled", "fault": "refuted"}, False),
        ({"status": "entered-in-error"}, False),
    ],
)
def test_which_diagnoses_make_a_stay_one_with_covid(fields, counts):
    diagnosis = Diagnosis(patient="p", time=at(1), code="covid")
    assert bool(infected_stays(chart(STAY, replace(diagnosis, **fields)))) == counts
    if "until" not in fields:
        assert bool(infected_stays(chart(STAY, replace(result("covid", "yes", 1), **fields)))) == counts


def test_a_resolved_diagnosis_that_is_then_refuted_does_not_count():
    resolved = result("covid", "yes", 1, id="c", status="cancelled", fault=ENDED, version="1")
    assert not infected_stays(chart(STAY, resolved, replace(resolved, fault="refuted", version="2")))


def test_a_merge_may_be_stated_by_the_survivor_alone():
    ward = ward_of(SEVENTY, STAY, *panel(), replace(SEVENTY, id="q", replaces=("p",)))
    assert [(each.patient, each.probability) for each in ward.assessments()] == [("q", equation_9())]


def test_a_survivor_who_has_not_been_sent_has_the_merged_records_age():
    ward = ward_of(replace(SEVENTY, replaced_by="q"), *panel())
    assert [(each.patient, each.probability) for each in ward.assessments()] == [("q", equation_9())]


def test_a_specimen_that_comes_later_refuses_its_result():
    ward = ward_of(SEVENTY, *panel(ldh=None), result("ldh", 1900, specimen_id="s"))
    assert ward.add([Specimen("s", "", (("", "Pleural fluid"),))])["p"][0].missing == ("ldh",)


@pytest.mark.parametrize(
    "locations",
    [
        [Location("b", "B", "bed", "r"), Location("r", "12", "room", "w"), Location("w", "East 4", "ward", "h")],
        [Location("b", "B", "", "r"), Location("r", "12", "", "w"), Location("w", "East 4", "", "h")],
        [Location("b", "12 B", "bed", "w"), Location("w", "East 4", "", "h")],
    ],
)
def test_the_ward_and_bed_come_from_the_locations_that_a_stay_refers_to(locations):
    stay = replace(STAY, ward="b", places=("b",))
    assert chart(stay, *locations, Location("h", "Hospital", "other")).stays.location() == ("East 4", "12 B")


hours = st.none() | st.sampled_from([-9000, -100, -5, 0, 3, 50, 9000]).map(at)
stays = st.builds(
    Stay,
    st.sampled_from("abc"),
    st.just("p"),
    hours,
    hours,
    st.sampled_from(["inpatient", "emergency", "outpatient", "unknown"]),
    died=st.booleans(),
    finished=st.booleans(),
    ongoing=st.booleans(),
    part_of=st.sampled_from(["", "", "a", "b", "x"]),
    updated=hours,
    bed=st.sampled_from(["", "1", "2"]),
    status=st.sampled_from(["final", "final", "cancelled"]),
)


@given(st.lists(stays, max_size=5), hours, st.randoms())
def test_any_stays_give_the_same_answer_in_any_order(stays, died, random):
    def answer(records):
        known = ward_of(*records).charts.chart("p")
        placed = sorted((each.time, each.stay) for each in known.labs)
        return known.stays.ongoing(), known.stays.location(), known.stays.departures(), known.conflicts, placed

    records = [Patient("p", died=died), *stays, result("crp", 5, 1), result("crp", 5, 60, encounter="a")]
    assert answer(records) == answer(random.sample(records, len(records)))


def test_a_leg_with_results_after_its_whole_has_ended_is_an_admission():
    whole, leg = Stay("whole", "p", at(-9), at(5)), replace(STAY, part_of="whole")
    found = chart(whole, leg, *panel(30, encounter="e"))
    assert [stay.id for stay in found.stays.ongoing()] == ["e"]
    assert "this one has not" in found.conflicts[0]


def test_a_death_dated_after_its_arrival_is_not_believed():
    found = ward_of(replace(SEVENTY, died=at(9000), received=at(1)), STAY).charts.chart("p")
    assert (found.stays.has_died, found.conflicts) == (False, ["the date of death is in the future"])


def test_an_admission_whose_class_goes_back_to_emergency_is_still_one():
    found = chart(replace(STAY, version="1"), replace(STAY, version="2", setting="emergency"))
    assert (len(found.stays.ongoing()), found.conflicts) == (1, ["an admission's class has gone back to emergency"])
