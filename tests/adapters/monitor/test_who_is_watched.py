"""Whom a live ward shows, and whose alert it is, through moves, merges and conflicts."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from live import ILL, NOW, admitted, ago, concept, diagnosis, labs, stay
from messages import adt, merge, message, oru, pid, segment, stamp

from support import at, bundle, fhir_patient
from wardwatch.adapters.fhir import read
from wardwatch.adapters.hl7v2.reader import split
from wardwatch.adapters.monitor import Monitor, Settings
from wardwatch.adapters.store import queries

COVID = "DG1|1||U07.1^COVID-19^I10"


class LiveWard:
    def __init__(self, database, now, **ward):
        self.events = []
        settings = Settings(timezone="Europe/London", ward={"database": database, **ward})
        self.monitor = Monitor(settings, self.events.append, clock=lambda: now)

    def send(self, *messages):
        for each in messages:
            assert self.monitor.receive_hl7(each.encode() if isinstance(each, str) else each).code == "AA"
        self.monitor.run()
        assert "scoring" not in self.monitor.health()["faults"]

    def push(self, *resources):
        self.monitor.receive(read(bundle(resources)))
        self.send()

    @property
    def shown(self):
        return queries.patient_summaries(self.monitor.database)

    @property
    def alerting(self):
        return [alert.patient for alert in self.monitor.alerts()]

    @property
    def pages(self):
        return [event.patient for event in self.events if event.type == "alert.raised"]


@pytest.fixture
def open_ward(database):
    wards = []

    def open_ward(now, **ward):
        wards.append(LiveWard(database, now, **ward))
        return wards[-1]

    yield open_ward
    for ward in wards:
        ward.monitor.stop()


@pytest.fixture
def after_file(open_ward):
    def after_file(name, **settings):
        ward = open_ward(datetime(2021, 3, 10, 12, tzinfo=UTC), **settings)
        ward.send(*split([Path(__file__).with_name("admissions").joinpath(f"{name}.hl7").read_bytes()]))
        return ward

    return after_file


def test_an_emergency_patient_is_still_watched_after_a_bed_move(after_file):
    ward = after_file("emergency-class-ends-watch")
    assert (ward.shown["Z100"].bed, len(ward.monitor.assessments("Z100")), ward.alerting) == ("R2 B2", 2, ["Z100"])


def test_beds_are_swapped(after_file):
    shown = after_file("bed-swap-a17", cohort="all").shown
    assert {name: each.bed for name, each in shown.items()} == {"Z100": "R2 B2", "Z200": "R1 B1"}


def test_a_moved_visit_and_its_risk_belong_to_the_other_patient(after_file):
    ward = after_file("move-visit-a45", cohort="all")
    assert (list(ward.shown), ward.monitor.assessments("Z100")) == (["Z200"], [])
    (assessment,) = ward.monitor.assessments("Z200")
    assert (assessment["status"], assessment["inputs"]["age"]["value"]) == ("scored", 60)


def test_a_positive_test_counts_under_each_code(after_file):
    assert sorted(after_file("covid-test-codes").shown) == ["Z0", "Z1", "Z2", "Z3", "Z4"]


def test_a_malformed_time_does_not_cost_an_admission(after_file):
    assert list(after_file("bad-evn6", cohort="all").shown) == ["Z100"]


def test_an_alert_goes_with_a_moved_visit_and_so_do_its_late_results(open_ward):
    ward = open_ward(at(30), model="lnlca")
    ward.send(adt("A01", 0, "p", COVID), oru(ILL, 2))
    ward.send(message("ADT^A45", stamp(20), pid("q"), "MRG|p^^^HOSP^MR||||v1", segment("PV1", f2="I", f19="v1")))
    assert (list(ward.shown), ward.alerting) == (["q"], ["q"])
    ward.send(oru(ILL, 10))
    assert [len(ward.monitor.assessments(each)) for each in "pq"] == [0, 2]
    ward.send(adt("A03", 25, "q"))
    assert (ward.shown, ward.alerting) == ({}, [])


def test_the_survivor_of_a_merge_on_a_listed_ward_is_watched(open_ward):
    ward = open_ward(at(30), model="lnlca", patients=["p"])
    ward.send(adt("A01", 0), oru(ILL, 2), merge(3, ("q", "p")), merge(4, ("r", "q")), oru(ILL, 9, "r"))
    assert (list(ward.shown), ward.alerting, len(ward.pages)) == (["r"], ["r"], 1)


@pytest.mark.parametrize("is_stated_first", [False, True])
def test_a_merge_that_only_the_survivor_states_can_be_undone(open_ward, is_stated_first):
    ward = open_ward(NOW, model="lnlca")
    survivor = fhir_patient(id="q", link=[{"type": "replaces", "other": {"reference": "Patient/p"}}])
    ill = [*admitted(), *labs(ILL, 2)]
    for resources in ([survivor], ill) if is_stated_first else (ill, [survivor]):
        ward.push(*resources)
    assert (list(ward.shown), ward.alerting) == (["q"], ["q"])
    ward.push(fhir_patient(id="q"))
    assert (list(ward.shown), ward.alerting) == (["p"], ["p"])
    assert ward.pages == (["q", "p"] if is_stated_first else ["p"])


def test_a_planned_end_passes_and_the_patient_is_still_watched(open_ward):
    planned = stay(period={"start": ago(48), "end": ago(-5)})
    open_ward(NOW, model="lnlca").push(fhir_patient(), planned, diagnosis())
    later = open_ward(NOW + timedelta(days=10), model="lnlca")
    later.push(planned, *labs(ILL, -239))
    assert (list(later.shown), later.alerting) == (["p"], ["p"])


def test_a_ward_and_bed_come_from_locations_that_are_pushed_later(open_ward):
    def place(name, kind, **elements):
        physical = concept("http://terminology.hl7.org/CodeSystem/location-physical-type", kind)
        return {"resourceType": "Location", "id": f"l-{kind}", "name": name, "physicalType": physical} | elements

    ward = open_ward(NOW)
    ward.push(fhir_patient(), diagnosis(), stay(location=[{"location": {"reference": "Location/l-bd"}}]))
    ward.push(place("East 4", "wa"), place("7", "bd", partOf={"reference": "Location/l-wa"}))
    assert (ward.shown["p"].ward, ward.shown["p"].bed) == ("East 4", "7")


def test_a_diagnosis_that_began_last_year_brings_no_risk(open_ward):
    ward = open_ward(NOW)
    ward.push(fhir_patient(), stay(), diagnosis(onsetDateTime=ago(24 * 300)), *labs(ILL, 2))
    assert (ward.shown["p"].risk, ward.shown["p"].is_outside_population) == (None, True)


def test_an_admission_that_is_sent_in_a_mistyped_year_is_watched_and_discharged(open_ward):
    ward = open_ward(at(30), model="lnlca")
    ward.send(adt("A01", 0, "p", COVID).replace("20200301", "22020301"), oru(ILL, 2))
    assert (list(ward.shown), ward.alerting) == (["p"], ["p"])
    ward.send(adt("A03", 25))
    assert (ward.shown, ward.alerting) == ({}, [])


def test_a_conflict_is_shown_until_it_is_corrected(open_ward):
    ward = open_ward(at(30))
    ward.send(adt("A01", 0, "p", COVID), adt("A08", 5, person={"f29": stamp(4), "f30": "N"}))
    assert "also says that the patient is alive" in ward.shown["p"].conflicts[0]
    ward.send(adt("A08", 6, person={"f30": "N"}))
    assert ward.shown["p"].conflicts == []
