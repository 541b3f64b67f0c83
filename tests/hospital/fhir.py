"""Tells a synthetic story in FHIR R4. Each method takes elements, which replace the ordinary ones. None removes one."""

from collections import Counter
from contextlib import contextmanager

from hospital.levels import TESTS

LOINC = "http://loinc.org"
SNOMED = "http://snomed.info/sct"
ICD10 = "http://hl7.org/fhir/sid/icd-10"
TERMINOLOGY = "http://terminology.hl7.org/CodeSystem"


def concept(system, code):
    return {"coding": [{"system": system, "code": code}]}


def encounter_class(code):
    return {"system": f"{TERMINOLOGY}/v3-ActCode", "code": code}


def quantity(value, unit):
    return {"value": value, "unit": unit, "system": "http://unitsofmeasure.org", "code": unit}


def patient(person):
    return {"resourceType": "Patient", "id": person.number, "birthDate": f"{person.born}", "gender": person.sex}


def about(person):
    return {
        "subject": {"reference": f"Patient/{person.number}"},
        "encounter": {"reference": f"Encounter/{person.visit.number}"},
    }


def encounter(person):
    visit = person.visit
    usual = {
        "resourceType": "Encounter",
        "id": visit.number,
        "status": "in-progress",
        "class": encounter_class("IMP"),
        "subject": about(person)["subject"],
        "period": {"start": visit.start.isoformat()},
        "location": [_place(location, visit.places) for location in _locations(visit.bed)],
    }
    if visit.end is None:
        return usual | visit.encounter
    period = usual["period"] | {"end": visit.end.isoformat()}
    return usual | visit.encounter | {"status": "finished", "period": period}


def _locations(bed):
    """Return the Location resources of a ward, a room in it, and a bed in that."""
    return [
        {
            "resourceType": "Location",
            "id": "-".join(bed[: depth + 1]).replace(" ", ""),
            "name": bed[depth],
            "physicalType": concept(f"{TERMINOLOGY}/location-physical-type", kind),
        }
        for depth, kind in enumerate(("wa", "ro", "bd"))
    ]


def _place(location, style):
    reference = {"reference": f"Location/{location['id']}"}
    if style == "bare":
        return {"location": reference}
    place = {"location": reference | {"display": location["name"]}}
    return place | {"physicalType": location["physicalType"]} if style == "typed" else place


def observation(person, sample, name, code):
    return {
        "resourceType": "Observation",
        "id": f"{sample.order}-{name.replace('_', '-')}",
        "status": "final",
        "code": concept(LOINC, code),
        "effectiveDateTime": sample.collected.isoformat(),
        **about(person),
    }


def _bundle(entries):
    return {"resourceType": "Bundle", "type": "collection", "entry": entries}


class FhirSpeaker:
    def __init__(self, story):
        self._story = story
        self._versions = Counter()
        # The entries that wait for the end of a load, or None.
        self._load = None

    @contextmanager
    def one_load(self):
        """Hold back all that is said, and send it as one Bundle, as a feed does after an outage."""
        self._load = []
        yield
        self._story.send(_bundle(self._load))
        self._load = None

    def send(self, *resources, versioned=True):
        entries = []
        for resource in resources:
            key = f"{resource['resourceType']}/{resource['id']}"
            self._versions[key] += 1
            meta = {"versionId": str(self._versions[key]), "lastUpdated": self._story.now.isoformat()}
            whole = resource | {"meta": meta if versioned else None}
            entries.append({"resource": {name: value for name, value in whole.items() if value is not None}})
        if self._load is None:
            self._story.send(_bundle(entries), repeatable=versioned)
        else:
            self._load += entries

    def admit(self, person):
        self.send(patient(person))
        self.move(person)

    def move(self, person, **elements):
        locations = _locations(person.visit.bed) if person.visit.places == "bare" else ()
        self.send(encounter(person) | elements, *locations)

    def discharge(self, person, *, died=False):
        disposition = concept(f"{TERMINOLOGY}/discharge-disposition", "exp" if died else "home")
        self.move(person, hospitalization={"dischargeDisposition": disposition})
        if died:
            self.send(patient(person) | {"deceasedDateTime": person.visit.end.isoformat()})

    def cancel_discharge(self, person):
        self.move(person)

    def cancel_admission(self, person):
        self.move(person, status="entered-in-error")

    def diagnose(self, person, **elements):
        usual = {
            "resourceType": "Condition",
            "id": f"{person.visit.number}-covid",
            "code": concept(ICD10, "U07.1"),
            "recordedDate": person.visit.start.isoformat(),
            **about(person),
        }
        self.send(usual | elements)

    def merge(self, survivor, old):
        link = {"other": {"reference": f"Patient/{survivor.number}"}, "type": "replaced-by"}
        self.send(patient(survivor), patient(old) | {"active": False, "link": [link]})

    def report(self, person, sample, *, status="final", elements=None, more=(), versioned=True):
        """Send a sample's results. `elements` is by input, and `more` are resources that go with them."""
        results = []
        for name, value in sample.values.items():
            code, unit = TESTS[name]
            stated = {"status": status, "valueQuantity": quantity(value, unit)}
            issued = {"issued": self._story.now.isoformat()} if versioned else {}
            results.append(observation(person, sample, name, code) | stated | issued | (elements or {}).get(name, {}))
        self.send(*results, *more, versioned=versioned)
