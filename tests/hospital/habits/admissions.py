"""How a stay begins, and how its bed is told."""

from datetime import timedelta

from hospital import fhir
from hospital.habits.registry import habit
from hospital.hl7 import pid, pv1, segment, stamp


@habit("admission")
def ordinary_admission(story):
    story.admit()


@habit("admission", "hl7")
def class_b(story):
    story.open_visit(pv1={2: "B"})
    story.speaker.adt(story.random.choice(("A01", "A04")), story.patient)


@habit("admission", "hl7")
def class_e_throughout(story):
    """An admitted patient waits in the emergency department, and is moved within it."""
    story.admit(pv1={2: "E"})
    story.move()


@habit("admission", "hl7")
def registered_then_admitted(story):
    story.open_visit()
    story.speaker.adt("A04", story.patient, pv1_fields={2: "E", 3: "ED^1^1"})
    story.wait(2)
    story.speaker.adt(story.random.choice(("A01", "A06")), story.patient)


@habit("admission", "hl7")
def site_class_in_hl7(story):
    """The site's settings say that this class is an inpatient."""
    story.open_visit(pv1={2: "WARD"})
    story.speaker.adt("A04", story.patient)


@habit("admission", "fhir")
def site_class_in_fhir(story):
    story.admit(encounter={"class": {"system": "urn:example:class", "code": "WARD"}})


@habit("admission", "hl7")
def expected_discharge_in_pv1_45(story):
    story.admit(pv1={45: stamp(story.now + timedelta(days=60))})


@habit("admission", "fhir")
def planned_end(story):
    """The planned end may pass while the Encounter is still in progress."""
    end = story.now + timedelta(days=story.random.choice((1, 60)))
    story.admit(encounter={"period": {"start": story.now.isoformat(), "end": end.isoformat()}})


@habit("admission", "hl7")
def admission_with_a_typo_year(story):
    story.admit(pv1={44: stamp(story.now.replace(year=story.random.choice((2022, 2201))))})


@habit("admission", "fhir")
def part_of_the_emergency_visit(story):
    story.open_visit()
    emergency = story.new_number("V")
    period = {"start": (story.now - timedelta(hours=4)).isoformat(), "end": story.now.isoformat()}
    elements = {"class": fhir.encounter_class("EMER"), "status": "finished", "period": period, "location": None}
    story.speaker.move(story.patient, id=emergency, **elements)
    story.patient.visit.encounter = {"partOf": {"reference": f"Encounter/{emergency}"}}
    story.speaker.admit(story.patient)


@habit("admission", "fhir")
def part_of_an_encounter_never_sent(story):
    story.admit(encounter={"partOf": {"reference": f"Encounter/{story.new_number('V')}"}})


@habit("admission", "fhir")
def places_without_a_type(story):
    story.admit(places="untyped")


@habit("admission", "fhir")
def places_as_bare_references(story):
    story.admit(places="bare")


@habit("admission", "hl7")
def laboratory_has_its_own_visit_number(story):
    story.admit(laboratory_pv1={19: story.new_number("L")})


@habit("admission", "hl7")
def laboratory_has_an_old_bed(story):
    story.admit(laboratory_pv1={3: "Old ward^1^1"})


@habit("admission", "hl7")
def laboratory_gives_no_visit(story):
    story.admit(laboratory_pv1={2: "", 3: "", 19: ""})


@habit("stay", "hl7")
def cancelled_move(story):
    bed = story.patient.visit.bed
    story.move()
    story.patient.visit.bed = bed
    story.speaker.adt("A12", story.patient)
    story.check(delayed=story.sometimes())


@habit("stay")
def bed_moves(story):
    story.move()
    story.move()
    story.check(delayed=story.sometimes())


@habit("stay", "hl7")
def bed_swap(story):
    patient = story.patient
    other = story.new_person()
    story.admit(other)
    story.diagnose(other)
    story.wait(1)
    patient.visit.bed, other.visit.bed = other.visit.bed, patient.visit.bed
    story.speaker.event("A17", pid(patient), pv1(patient.visit), pid(other), pv1(other.visit))
    story.check(delayed=story.sometimes())


@habit("stay", "hl7")
def leave_of_absence(story):
    story.fall_ill()
    for event in ("A21", "A22"):
        story.speaker.adt(event, story.patient)
        story.check()
        story.wait(2)


@habit("stay", "hl7")
def routine_messages(story):
    """These change nothing, and a pending transfer names a bed that the patient is not in."""
    story.speaker.adt("A15", story.patient, pv1_fields={42: "^".join(story.free_bed())})
    story.speaker.adt("A16", story.patient)
    story.speaker.message("ORM^O01", pid(story.patient), segment("ORC", {1: "NW", 2: story.new_number("K")}))
    story.check()
