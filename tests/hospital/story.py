"""One synthetic patient's time in hospital: each thing that happens changes the truth, and is put into messages."""

from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from itertools import count

from hospital.fhir import FhirSpeaker
from hospital.hl7 import Hl7Speaker
from hospital.levels import Level
from hospital.truth import Bed, Expected, Person, Sample, Visit

SPEAKERS = {"hl7": Hl7Speaker, "fhir": FhirSpeaker}
_OPENING = datetime(2021, 10, 1, tzinfo=UTC)


@dataclass
class Message:
    story: "Story"
    arrives: datetime
    # HL7 v2 is bytes, and FHIR is a dict.
    body: bytes | dict
    # False where only the order of arrival tells which copy is the later, so that a repeat would be news.
    repeatable: bool


@dataclass
class Checkpoint:
    """A moment when all that was sent has arrived, so the ward should know the truth."""

    story: "Story"
    arrives: datetime
    expected: list[Expected]
    # The habit that was being played.
    habit: str


class Story:
    def __init__(self, name, random, *, dialect, scale, cohort):
        self.name = name
        self.random = random
        self.dialect = dialect
        self.scale = scale
        self.cohort = cohort
        self.now = _OPENING + timedelta(minutes=random.randrange(5 * 24 * 60))
        self.speaker = SPEAKERS[dialect](self)
        # The messages and checkpoints so far, and the habits that were played.
        self.steps = []
        self.habits = []
        self.stays = 0
        self.people = []
        # The patient numbers that a ward with a list has on it.
        self.listed = []
        self._unchecked = []
        self._serial = count(1)
        self.patient = self.new_person()

    def new_number(self, letter):
        return f"{letter}{self.name}n{next(self._serial):03}"

    def new_person(self, *, year=None, listed=True):
        year = year or _OPENING.year - self.random.choice(self.scale.ages)
        born = date(year, self.random.randint(1, 8), self.random.randint(1, 28))
        person = Person(self.new_number("P"), born, self.random.choice(("male", "female")))
        self.people.append(person)
        if listed:
            self.listed.append(person.number)
        return person

    def free_bed(self):
        room = f"Room {self.name}{next(self._serial):03}"
        return Bed(f"Ward {self.random.randint(1, 9)}", room, f"Bed {self.random.choice('ABCD')}")

    def wait(self, hours):
        self.now += timedelta(minutes=round(60 * hours))

    def send(self, body, *, repeatable=True):
        message = Message(self, self.now + timedelta(seconds=self.random.randint(1, 30)), body, repeatable)
        self.steps.append(message)
        self._unchecked.append(message)
        self.now += timedelta(minutes=1)

    def check(self, *, delayed=False):
        """Set a checkpoint. With `delayed`, the messages since the last one arrive late and in any order."""
        if delayed and len(self._unchecked) > 1:
            self.habits.append("out_of_order")
            self.random.shuffle(self._unchecked)
            for message in self._unchecked:
                message.arrives = self.now
                self.now += timedelta(minutes=1)
        self._unchecked = []
        habit = next(name for name in reversed(self.habits) if name != "out_of_order")
        self.steps.append(Checkpoint(self, self.now, [self._expected(each) for each in self.people], habit))
        for person in self.people:
            person.pages_due = 0
            person.pages_allowed = 0
        self.now += timedelta(minutes=1)

    def sometimes(self):
        return self.random.random() < 0.3

    def _expected(self, person):
        in_cohort = person.covid or self.cohort != "covid"
        copy = replace(person, visit=person.visit and replace(person.visit), samples=dict(person.samples))
        watched = (in_cohort and person.in_hospital) or person.only_listed
        return Expected(copy, watched=watched, assessed=in_cohort and person.keeps_assessments)

    def open_visit(self, person=None, **wording):
        """Put someone in a bed, and tell nobody yet."""
        person = person or self.patient
        person.visit = Visit(self.new_number("V"), self.new_number("A"), self.now, self.free_bed(), **wording)
        person.in_hospital = True
        self.stays += 1

    def admit(self, person=None, **wording):
        self.open_visit(person, **wording)
        self.speaker.admit(person or self.patient)

    def diagnose(self, person=None, **wording):
        person = person or self.patient
        person.covid = True
        self.speaker.diagnose(person, **wording)

    def move(self):
        self.wait(0.5)
        self.patient.visit.bed = self.free_bed()
        self.speaker.move(self.patient)

    def leave(self, person=None):
        """End someone's stay and alert, and tell nobody yet."""
        person = person or self.patient
        self.wait(3)
        person.visit.end = self.now
        person.in_hospital = False
        person.alert = None

    def discharge(self, person=None, **wording):
        self.leave(person)
        self.speaker.discharge(person or self.patient, **wording)

    def take(self, level, *, after_hours=None):
        """Return a new sample, once its results are ready. It counts for nothing until it is reported."""
        self.wait(after_hours or self.random.uniform(3, 9))
        values = self.scale.results(level, self.patient.age(self.now), self.random)
        sample = Sample(self.new_number("K"), self.now, level, values)
        self.wait(0.25)
        return sample

    def report(self, sample, **wording):
        self.patient.measured(sample)
        self.speaker.report(self.patient, sample, **wording)

    def draw(self, level, **wording):
        """Take blood, report it, and set a checkpoint."""
        sample = self.take(level)
        self.report(sample, **wording)
        self.check()
        return sample

    def correct(self, sample, level):
        """Replace a sample's results with those of another level. The caller says what becomes of the alert."""
        values = self.scale.results(level, self.patient.age(self.now), self.random)
        corrected = sample._replace(level=level, values=values)
        self.patient.samples[sample.order] = corrected
        return corrected

    def fall_ill(self):
        """Make sure that the patient's latest blood is ill, and that there is an alert to lose."""
        return self.draw(Level.ILL)

    def recover(self):
        """Make sure that the patient's latest blood is well, with no alert."""
        sample = self.draw(Level.WELL)
        return self.draw(Level.WELL) if self.patient.alert else sample
