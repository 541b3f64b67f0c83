"""Changes to whom a record belongs, and messages that only seem to make one."""

from dataclasses import replace
from datetime import timedelta

from hospital.habits.registry import habit
from hospital.hl7 import identifier, pid, pv1, segment, stamp
from hospital.levels import Level
from hospital.truth import Person, Visit


def renumber(story):
    """Give the patient another number, and return what is left under the old one: nothing."""
    patient = story.patient
    old = Person(patient.number, patient.born, patient.sex)
    patient.number = story.new_number("P")
    story.people.append(old)
    return old


def _past_visit(story):
    return Visit(story.new_number("V"), story.new_number("A"), story.now - timedelta(days=200), story.free_bed())


@habit("stay")
def merge(story):
    """A ward with a list has only the old number on it."""
    story.fall_ill()
    old = renumber(story)
    wording = {"event": story.random.choice(("A40", "A34", "A36", "A18", "A47"))} if story.dialect == "hl7" else {}
    story.speaker.merge(story.patient, old, **wording)
    story.check()


@habit("stay")
def result_under_the_number_that_was_merged_away(story):
    """The laboratory has not heard of the merge."""
    story.recover()
    unmerged = replace(story.patient)
    story.speaker.merge(story.patient, renumber(story))
    sample = story.take(Level.ILL)
    story.patient.measured(sample)
    story.speaker.report(unmerged, sample)
    story.check()


@habit("stay")
def merge_into_a_record_with_a_past_stay(story):
    story.fall_ill()
    old = renumber(story)
    past = _past_visit(story)
    past.end = past.start + timedelta(days=5)
    story.speaker.discharge(replace(story.patient, visit=past))
    story.speaker.merge(story.patient, old)
    story.check(delayed=story.sometimes())


@habit("stay", "hl7")
def change_of_another_identifier(story):
    """The patient's old insurance number happens to be a stranger's record number."""
    story.fall_ill()
    other = story.new_person()
    story.admit(other)
    story.diagnose(other)
    numbers = f"{identifier(other.number)}~{identifier(story.new_number('N'), 'MB')}"
    story.speaker.event("A47", pid(other, {3: numbers}), segment("MRG", {1: identifier(story.patient.number, "MB")}))
    story.check()


@habit("stay", "hl7")
def visit_moved_to_the_right_patient(story):
    """The stay was booked under a namesake of the same age. A page under the right number is no fault."""
    story.fall_ill()
    patient = story.patient
    namesake = renumber(story)
    namesake.only_listed = story.cohort == "listed"
    story.listed.append(patient.number)
    patient.pages_allowed = 1
    if story.random.random() < 0.5:
        moved = segment("MRG", {1: identifier(namesake.number), 5: patient.visit.number})
        story.speaker.event("A45", pid(patient), moved, pv1(patient.visit))
    else:
        moved = segment("MRG", {1: identifier(namesake.number), 3: patient.visit.account})
        story.speaker.event("A44", pid(patient), moved)
    story.check()


@habit("stay", "hl7")
def visit_renumbered(story):
    story.fall_ill()
    patient = story.patient
    old = segment("MRG", {1: identifier(patient.number), 5: patient.visit.number})
    patient.visit.number = story.new_number("V")
    story.speaker.event("A50", pid(patient), old, pv1(patient.visit))
    story.move()
    story.check(delayed=story.sometimes())


@habit("stay", "hl7")
def update_of_an_old_account(story):
    """Billing touches a stay from before the feed began, and gives no discharge time."""
    story.speaker.adt("A08", replace(story.patient, visit=_past_visit(story)))
    story.check()


@habit("stay", "hl7")
def laboratory_has_another_birth_date(story):
    sex = "F" if story.patient.sex == "male" else "M"
    story.draw(Level.ILL, pid_fields={7: "19950101", 8: sex})


@habit("stay", "hl7")
def death_fields_that_disagree(story):
    story.fall_ill()
    story.patient.conflict = True
    story.speaker.adt("A08", story.patient, pid_fields={29: stamp(story.now), 30: "N"})
    story.check()
    story.patient.conflict = False
    story.speaker.adt("A08", story.patient, pid_fields={29: '""', 30: "N"})
    story.check()
