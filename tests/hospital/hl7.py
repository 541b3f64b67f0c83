"""Tells a synthetic story in HL7 v2. Each method takes fields by number, which replace the ordinary ones."""

from hospital.levels import TESTS
from hospital.truth import ZONE

STATUSES = {"preliminary": "P", "final": "F", "corrected": "C", "entered-in-error": "W"}


def segment(name, fields):
    return "|".join([name, *(str(fields.get(number, "")) for number in range(1, max(fields) + 1))])


def stamp(moment, zone=ZONE):
    """Return a time as most senders write it, with no zone."""
    return f"{moment.astimezone(zone):%Y%m%d%H%M%S}"


def identifier(number, kind="MR"):
    return f"{number}^^^HOSP^{kind}"


def pid(person, fields=None):
    usual = {
        3: identifier(person.number),
        5: "Synthetic^Patient",
        7: f"{person.born:%Y%m%d}",
        8: person.sex[0].upper(),
        18: person.visit.account if person.visit else "",
    }
    return segment("PID", usual | (fields or {}))


def pv1(visit, fields=None):
    usual = {2: "I", 3: "^".join(visit.bed), 19: visit.number, 44: stamp(visit.start)}
    ended = {45: stamp(visit.end)} if visit.end else {}
    return segment("PV1", usual | visit.pv1 | ended | (fields or {}))


def obx(name, value, fields=None):
    code, unit = TESTS[name]
    return segment("OBX", {2: "NM", 3: f"{code}^{name}^LN", 5: value, 6: unit, 11: "F"} | (fields or {}))


class Hl7Speaker:
    def __init__(self, story):
        self._story = story

    def message(self, kind, *segments, sent=None):
        sent = sent or stamp(self._story.now)
        header = f"MSH|^~\\&|SYNTHETIC|HOSP|||{sent}||{kind}|{self._story.new_number('M')}|P|2.5.1"
        self._story.send("\r".join((header, *segments, "")).encode())

    def event(self, event, *segments):
        self.message(f"ADT^{event}", segment("EVN", {1: event, 2: stamp(self._story.now)}), *segments)

    def adt(self, event, person, *more, pid_fields=None, pv1_fields=None):
        self.event(event, pid(person, pid_fields), pv1(person.visit, pv1_fields), *more)

    def admit(self, person):
        self.adt("A01", person)

    def move(self, person):
        self.adt("A02", person)

    def discharge(self, person, *, died=False):
        death = {29: stamp(person.visit.end), 30: "Y"} if died else {}
        self.adt("A03", person, pid_fields=death, pv1_fields={36: "20" if died else "01"})

    def cancel_discharge(self, person):
        self.adt("A13", person)

    def cancel_admission(self, person):
        self.adt("A11", person, pv1_fields={45: ""})

    def diagnose(self, person, *, code="U07.1^COVID-19^I10"):
        self.adt("A08", person, segment("DG1", {1: 1, 3: code, 6: "W"}))

    def merge(self, survivor, old, *, event="A40"):
        self.event(event, pid(survivor), segment("MRG", {1: identifier(old.number)}))

    def report(self, person, sample, *, status="final", obx_fields=None, more=(), **wording):
        """Send a sample's results. `obx_fields` is by input, and `more` are segments that follow them."""
        results = [
            obx(name, value, {11: STATUSES[status]} | (obx_fields or {}).get(name, {}))
            for name, value in sample.values.items()
        ]
        self.order(person, sample, *results, *more, **wording)

    def order(self, person, sample, *segments, obr_fields=None, pid_fields=None, sent=None):
        usual = {3: sample.order, 4: "PANEL^Panel^L", 7: stamp(sample.collected), 22: stamp(self._story.now)}
        visit = pv1(person.visit, {44: "", 45: ""} | person.visit.laboratory_pv1)
        obr = segment("OBR", usual | (obr_fields or {}))
        self.message("ORU^R01", pid(person, pid_fields), visit, obr, *segments, sent=sent)
