"""What happens to patients on a general ward, and how often it is assumed to."""

from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple

from hospital import fhir
from hospital.general import flowsheets
from hospital.general.patients import CRITICAL_COURSES, NORMAL_LABS, STEADY, within
from hospital.habits.identity import renumber


class Habit(NamedTuple):
    play: Callable
    # How a stay begins is in every 100 stays, and anything else in every 100 patient-days.
    per_100: float
    is_arrival: bool


HABITS = {}
_MONITORED = ("respiratory_rate", "spo2", "heart_rate")
_NORMAL = NORMAL_LABS | {"lactate": 1.2}


def habit(per_100, *, is_arrival=False):
    def register(play):
        HABITS[play.__name__] = Habit(play, per_100, is_arrival)
        return play

    return register


@habit(50, is_arrival=True)
def admitted_to_the_ward(story):
    story.admit()


@habit(5, is_arrival=True)
def second_spo2_scale(story):
    """A saturation of 90% is on target. Later, too much oxygen is an urgent matter."""
    story.admit()
    story.physiology.retain_carbon_dioxide()
    story.bedside.scale_2 = True
    story.observe(story.steady(spo2=(88, 91)), states_scale_2=True)
    story.observe(story.steady(spo2=(88, 92), on_oxygen=True), after_hours=4)
    if story.sometimes():
        story.observe(story.steady(spo2=(97, 100), on_oxygen=True), after_hours=4)


def _come_to_the_emergency_department(story):
    story.open_visit(pv1={2: "E"}, encounter={"class": fhir.encounter_class("EMER")})
    story.patient.visit.bed = story.free_bed()._replace(ward="ED")
    if story.dialect == "hl7":
        story.speaker.adt("A04", story.patient)
    else:
        story.speaker.admit(story.patient)
    story.check()


def _admit_from_the_emergency_department(story):
    """HL7 v2 changes the visit's class, and FHIR starts another Encounter. An open alert goes along."""
    story.wait(1)
    visit = story.patient.visit
    if story.dialect == "hl7":
        visit.pv1 = {}
        visit.bed = story.free_bed()
        story.speaker.adt(story.random.choice(("A01", "A06")), story.patient)
    else:
        visit.end = story.now
        story.speaker.move(story.patient)
        story.patient.pages_allowed = 1
        story.admit()
        story.stays -= 1
    story.check()


@habit(43, is_arrival=True)
def admitted_as_an_emergency(story):
    _come_to_the_emergency_department(story)
    story.observe_routinely()
    _admit_from_the_emergency_department(story)


@habit(2, is_arrival=True)
def collapse_in_the_emergency_department(story):
    _come_to_the_emergency_department(story)
    story.collapse(after_hours=0.25)
    _admit_from_the_emergency_department(story)


@habit(0.6)
def collapse_between_draws(story):
    signs = story.collapse(after_hours=3).values
    story.observe(signs, after_hours=0.5)
    story.settle()


@habit(0.1)
def second_collapse(story):
    """The first is over, or has been better for only one set."""
    story.collapse()
    if story.random.random() < 0.5:
        story.settle()
    story.observe(story.steady())
    story.collapse(after_hours=1.25)
    story.settle()


@habit(1)
def slow_decline(story):
    story.settle()
    ranges = {}
    for change in (
        {"heart_rate": (95, 108), "temperature": (38.1, 38.9)},
        {"respiratory_rate": (21, 24), "systolic_bp": (102, 109)},
        {"heart_rate": (112, 128)},
        {"on_oxygen": True},
        {"consciousness": "confused"},
    )[: story.random.randint(2, 5)]:
        ranges |= change
        story.observe(story.steady(**ranges), after_hours=2)


@habit(0.5)
def new_confusion(story):
    """It is not charted again for over a day, which does not show that it has passed."""
    story.settle()
    story.observe(story.steady(consciousness="confused"))
    for _ in range(4):
        signs = story.steady()
        del signs["consciousness"]
        story.observe(signs, after_hours=7)


@habit(0.1)
def collapse_a_sign_at_a_time(story):
    """Each sign comes in its own message. The total may page once more on its way to 7."""
    story.settle()
    sample = story.sample(story.collapsed_set(), after_hours=1)
    story.count(sample)
    for name, value in sample.values.items():
        flowsheets.send(story, sample._replace(values={name: value}))
    story.patient.pages_allowed = 1
    story.has_collapsed = True
    story.check()
    story.settle()


@habit(0.1)
def collapse_overtakes_a_good_set(story):
    story.settle()
    story.chart(story.steady(), after_hours=1)
    story.chart(story.collapsed_set(), after_hours=0.5)
    story.has_collapsed = True
    story.check(delayed=True)


@habit(3)
def sets_arrive_late(story):
    story.settle()
    for _ in range(3):
        story.chart(story.steady(), after_hours=4)
    story.check(delayed=True)


def _undo(story, bedside, alert):
    """Go back to the truth from before a result that was wrong."""
    story.bedside = bedside
    story.patient.alert = alert
    story.wait(0.2)


@habit(0.3)
def slip_of_the_finger(story):
    """A pulse of 78 is charted as 178, and then corrected."""
    story.settle()
    before = deepcopy(story.bedside), story.patient.alert
    wrong = story.observe(story.steady(heart_rate=178))
    _undo(story, *before)
    corrected = wrong._replace(values=wrong.values | {"heart_rate": 78})
    story.count(corrected)
    flowsheets.send(story, corrected, "corrected")
    story.check()


@habit(0.05)
def corrected_to_a_collapse(story):
    story.settle()
    first = story.observe(story.steady())
    corrected = first._replace(values=first.values | story.collapsed_set())
    story.count(corrected)
    flowsheets.send(story, corrected, "corrected")
    story.has_collapsed = True
    story.check()


@habit(0.1)
def set_of_another_patient(story):
    story.settle()
    before = deepcopy(story.bedside), story.patient.alert
    wrong = story.observe(story.collapsed_set())
    _undo(story, *before)
    flowsheets.send(story, wrong, "entered-in-error")
    story.check()


def _critical_course(story, length):
    name = story.random.choice(list(CRITICAL_COURSES))
    for value in CRITICAL_COURSES[name][:length]:
        story.report_labs({name: value})
        story.check()
        story.observe_routinely()
    # One normal result may end it already, so there is no checkpoint until the second.
    for _ in range(2):
        story.report_labs(within({name: _NORMAL[name]}, story.random))
    story.check()


@habit(1.5)
def new_critical_value(story):
    _critical_course(story, story.random.randint(1, 2))


@habit(0.3)
def worsening_critical_value(story):
    _critical_course(story, 3)


@habit(0.5)
def chronic_critical_value(story):
    """The platelets are low from now on, and page once."""
    story.has_labs = True
    story.usual_labs["platelets"] = (28, 42)
    for _ in range(2):
        story.observe_routinely()
        story.draw_daily_labs()


@habit(0.05)
def collapse_beside_a_critical_value(story):
    chronic_critical_value(story)
    second_collapse(story)


@habit(0.2)
def retracted_critical_value(story):
    before = deepcopy(story.bedside), story.patient.alert
    wrong = story.report_labs({"potassium": 8.5})
    story.check()
    _undo(story, *before)
    story.speaker.report(story.patient, wrong, status="entered-in-error")
    story.check()


def _read_monitor(story, minutes, *, counts=True, **abnormal):
    """Send a reading each minute. The others are steady, and those that `count` are believed."""
    for _ in range(minutes):
        values = within({name: STEADY[name] for name in _MONITORED} | abnormal, story.random)
        sample = story.sample(values, after_hours=0)
        story.unconfirmed = {} if counts else values
        if counts:
            story.count(sample)
        flowsheets.send(story, sample, "preliminary")


def _start_monitor(story):
    story.settle()
    story.wait(story.random.uniform(0.05, 0.5))
    _read_monitor(story, story.random.choice((0, 1, 4, 14)))


def _settle_after_monitor(story):
    """It is left open whether a monitor's good readings start the two hours, so no checkpoint lies within them."""
    for _ in range(2):
        story.chart(story.steady(), after_hours=2.5)
    story.check()


@habit(3)
def monitor_with_artefacts(story):
    """A probe slips, or the patient brushes their teeth."""
    _start_monitor(story)
    artefacts = ({"spo2": 71}, {"heart_rate": 190}, {"respiratory_rate": 4}, {"spo2": 64, "heart_rate": 31})
    for artefact in story.random.sample(artefacts, 3):
        _read_monitor(story, 1, counts=False, **artefact)
        story.check()
        _read_monitor(story, story.random.randint(2, 5))
    story.wait(0.5)
    story.check()


@habit(0.2)
def collapse_on_a_monitor(story):
    """It pages at its second reading."""
    _start_monitor(story)
    _read_monitor(story, 1)
    abnormal = {"spo2": (72, 83), "respiratory_rate": (28, 36), "heart_rate": (112, 128)}
    _read_monitor(story, 1, counts=False, **abnormal)
    story.check()
    _read_monitor(story, 1, **abnormal)
    story.has_collapsed = True
    story.check()
    _read_monitor(story, story.random.choice((1, 18)), **abnormal)
    story.check()
    _read_monitor(story, 3)
    story.check()
    _settle_after_monitor(story)


@habit(0.2)
def last_reading_of_a_monitor(story):
    """Nothing follows a low saturation, so it pages after 20 minutes."""
    _start_monitor(story)
    _read_monitor(story, 1, counts=False, spo2=(72, 83))
    sample = story.sample(story.unconfirmed, after_hours=0.2)
    story.check()
    story.wait(0.2)
    story.count(sample)
    story.unconfirmed = {}
    story.check()
    story.settle()


@habit(0.2)
def collapse_in_intensive_care(story):
    """It is shown and not paged. It pages if the patient comes back to the ward still ill."""
    story.settle()
    story.move_to("ICU")
    story.collapse()
    if story.random.random() < 0.5:
        story.settle()
    story.move_to("Ward 1")


@habit(0.1)
def unit_where_only_critical_values_page(story):
    story.settle()
    has_other_reasons = bool(story.bedside.reasons)
    story.move_to("Labour ward")
    if not has_other_reasons:
        story.observe(story.steady(heart_rate=(132, 140)))
        story.settle()
    story.report_labs({"lactate": 5.2})
    story.check()
    story.move_to("Ward 1")
    for _ in range(2):
        story.report_labs({"lactate": _NORMAL["lactate"]})
    story.check()


@habit(0.1)
def transfer_during_a_collapse(story):
    """It is sent as a discharge and an admission, and the alert goes along."""
    signs = story.collapse().values
    alert = story.patient.alert
    story.discharge()
    story.wait(story.random.uniform(0, 2))
    story.admit()
    story.stays -= 1
    story.patient.alert = alert
    story.patient.pages_allowed = 1
    story.check(delayed=story.sometimes())
    story.observe(signs)


@habit(15)
def bed_move(story):
    story.move_to(story.free_bed().ward)


@habit(0.05)
def merge_during_a_collapse(story):
    signs = story.collapse().values
    story.speaker.merge(story.patient, renumber(story))
    story.check()
    story.observe(signs)
