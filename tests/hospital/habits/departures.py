"""How a stay ends, or seems to."""

from dataclasses import replace

from hospital.habits.registry import habit
from hospital.hl7 import pid
from hospital.levels import Level


def _come_back(story, alert):
    """Undo the end of the alert. It is the same one, and those who heard that it had ended may hear that it is back."""
    story.patient.pages_allowed = 1
    story.patient.in_hospital = True
    story.patient.alert = alert


def _admit_again(story):
    story.admit()
    if story.patient.covid:
        story.diagnose()


@habit("departure")
def ordinary_discharge(story):
    story.discharge()


@habit("departure")
def still_in_hospital(story):
    story.wait(1)


@habit("departure")
def death(story):
    story.fall_ill()
    story.discharge(died=True)


@habit("departure")
def discharge_overtakes_a_move(story):
    story.move()
    story.discharge()
    story.check(delayed=True)


@habit("departure")
def result_after_discharge(story):
    """Blood from the last morning is reported when the patient has gone. It is scored, and pages nobody."""
    sample = story.take(Level.ILL)
    story.discharge()
    story.patient.samples[sample.order] = sample
    story.speaker.report(story.patient, sample)


@habit("departure")
def cancelled_discharge(story):
    story.fall_ill()
    alert = story.patient.alert
    story.discharge()
    story.check()
    story.wait(1)
    story.patient.visit.end = None
    _come_back(story, alert)
    story.speaker.cancel_discharge(story.patient)
    story.check()
    story.fall_ill()
    story.discharge()


@habit("departure")
def transfer_as_discharge_and_admission(story):
    story.fall_ill()
    alert = story.patient.alert
    story.discharge()
    story.wait(story.random.uniform(0, 5))
    story.admit()
    _come_back(story, alert)
    story.check(delayed=story.sometimes())
    story.fall_ill()
    story.discharge()


@habit("departure")
def readmission(story):
    """The new stay has an alert of its own."""
    story.fall_ill()
    story.discharge()
    story.check()
    story.wait(96)
    _admit_again(story)
    story.fall_ill()


@habit("departure", "fhir")
def two_stays_in_one_load(story):
    """The ward hears of a deterioration only when that stay is over, and the patient is back and well."""
    story.recover()
    with story.speaker.one_load():
        story.report(story.take(Level.ILL))
        story.discharge()
        story.wait(96)
        _admit_again(story)
        story.report(story.take(Level.WELL))
    story.patient.pages_due = 0


@habit("departure", "hl7")
def bed_move_after_discharge(story):
    """The discharge was a mistake that nobody cancelled, and only a later bed move shows it."""
    story.fall_ill()
    alert = story.patient.alert
    story.discharge()
    story.check()
    story.wait(2)
    story.patient.visit.end = None
    story.patient.visit.pv1 = story.patient.visit.pv1 | {45: ""}
    story.patient.conflict = True
    _come_back(story, alert)
    story.move()


@habit("departure", "hl7")
def discharge_never_sent(story):
    """Only the next admission shows that the last stay is over, and its own discharge must end the watch."""
    story.recover()
    story.leave()
    # A short visit after a shorter silence could be a procedure during the first stay, which would then go on.
    story.wait(15 * 24)
    _admit_again(story)
    story.fall_ill()
    story.discharge()


@habit("departure", "hl7")
def update_after_discharge(story):
    """Coders update the account after the patient has gone, and give no discharge time."""
    story.discharge()
    story.wait(30)
    story.speaker.adt("A08", story.patient, pv1_fields={45: ""})


@habit("departure", "hl7")
def update_of_the_last_stay_during_the_next(story):
    last = story.patient.visit
    story.discharge()
    story.wait(96)
    _admit_again(story)
    story.speaker.adt("A08", replace(story.patient, visit=last), pv1_fields={45: ""})
    story.fall_ill()
    story.discharge()


@habit("departure")
def cancelled_admission(story):
    story.leave()
    story.patient.keeps_assessments = False
    story.speaker.cancel_admission(story.patient)


@habit("departure", "hl7")
def deleted_visit(story):
    story.leave()
    story.patient.keeps_assessments = False
    story.speaker.adt("A23", story.patient, pv1_fields={45: ""})


@habit("departure", "hl7")
def deleted_person(story):
    story.leave()
    story.patient.keeps_assessments = False
    story.speaker.event("A29", pid(story.patient))
