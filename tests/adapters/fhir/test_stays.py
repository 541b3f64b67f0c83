"""Encounters, Locations and Patients."""

import pytest

from support import bundle, fhir_patient
from wardwatch.adapters import fhir
from wardwatch.engine.records import Location, Patient, Stay
from wardwatch.engine.terminology.codes import SNOMED
from wardwatch.engine.timeline.filing import Charts


def records(source, kind):
    received = fhir.read(source)
    assert not received.problems
    return [record for record in received if isinstance(record, kind)]


def encounter(**elements):
    usual = {"status": "in-progress", "class": {"code": "IMP"}, "subject": {"reference": "Patient/p"}}
    return {"resourceType": "Encounter", "id": "e", **usual, **elements}


def stay(**elements):
    return records(encounter(**elements), Stay)[0]


def concept(code, system=""):
    return {"coding": [{"system": system, "code": code}]}


def place(display=None, kind=None, start=None, end=None, reference=None, **elements):
    period = {"start": start and f"2020-03-0{start}", "end": end and f"2020-03-0{end}"}
    location = {"display": display, "reference": reference}
    return {"location": location, "physicalType": kind and concept(kind), "period": period, **elements}


@pytest.mark.parametrize(
    ("status", "ongoing", "finished"),
    [
        *((status, True, False) for status in ("in-progress", "arrived", "triaged", "onleave", "on-hold")),
        *((status, False, True) for status in ("finished", "completed", "discharged")),
        ("unknown", False, False),
    ],
)
def test_status(status, ongoing, finished):
    found = stay(status=status, period={"end": "2020-03-09"}, partOf={"reference": "Encounter/ed"})
    assert (found.ongoing, found.finished, found.end, found.part_of) == (ongoing, finished, "2020-03-09", "ed")


@pytest.mark.parametrize(
    ("sent", "classes", "setting"),
    [
        ({"code": "IMP", "display": "inpatient encounter"}, ("IMP", "inpatient encounter"), "inpatient"),
        ({"system": "urn:ehr", "code": "13", "display": "Surgery Admit"}, ("13", "Surgery Admit"), "unknown"),
        ([concept("7"), concept("EMER") | {"text": "ED"}], ("7", "EMER", "ED"), "emergency"),
        (None, (), "unknown"),
    ],
)
def test_classes_are_passed_as_sent(sent, classes, setting):
    found = stay(**{"class": sent})
    assert (found.classes, found.setting) == (classes, setting)


def test_a_planned_encounter_has_no_class_yet():
    found = stay(status="planned")
    assert (found.classes, found.setting, found.ongoing) == ((), "unknown", False)


@pytest.mark.parametrize(
    ("disposition", "died"),
    [
        (concept("exp"), True),
        (concept("20", "https://www.nubc.org/CodeSystem/PatDischargeStatus"), True),
        (concept("41", "http://terminology.hl7.org/CodeSystem/v2-0112"), True),
        (concept("371828006", SNOMED), True),
        ({"coding": [{"system": "urn:ehr", "code": "8", "display": "Expired"}]}, True),
        (concept("20", "urn:ehr"), False),
        (concept("home") | {"text": "Not deceased"}, False),
    ],
)
@pytest.mark.parametrize("element", ["hospitalization", "admission"])
def test_dispositions_that_mean_death(element, disposition, died):
    assert stay(**{element: {"dischargeDisposition": disposition}}).died is died


@pytest.mark.parametrize(
    ("entries", "ward", "bed"),
    [
        ([place("B", "bd"), place("12", "ro"), place("4E", "wa"), place("North", "bu")], "4E", "12 B"),
        ([place("4 East"), place("Room 12"), place("Bed B")], "4 East", "Room 12 Bed B"),
        ([place("Bed B"), place("Room 12"), place("4 East")], "4 East", "Room 12 Bed B"),
        ([place("City Hospital"), place("4 East", start=1), place("Bed 2", start=2)], "4 East", "Bed 2"),
        ([place("4 East, Room 12, Bed B")], "4 East", "Room 12, Bed B"),
        ([place("4E"), place("4E-12")], "4E", "4E-12"),
        ([place("412"), place("B"), place("4E")], "4E", "412 B"),
        ([place("Medicine"), place("Ward 7")], "Ward 7", ""),
        ([place("Emergency Room")], "Emergency Room", ""),
        ([place("City Hospital")], "City Hospital", ""),
        ([place("Bed 2")], "", "Bed 2"),
        ([place("ICU", start=3), place("4 East", start=1)], "ICU", ""),
        ([place("4 East", start=3), place("ICU", start=1)], "4 East", ""),
        ([place("ICU", "wa", 3), place("4E", "wa", 1), place("B", "bd", 1)], "ICU", ""),
        ([place("4E"), *(place("ICU", status=each) for each in ("planned", "reserved", "completed"))], "4E", ""),
        ([place("ED", start=1, end=2), place("4E", start=2)], "4E", ""),
        ([place("4E"), place("ED", end=2)], "4E", ""),
        ([place("4E", start=1, end=9, status="active")], "4E", ""),
        ([place("4E", start=2, end=9), place("ED", start=1, end=2)], "4E", ""),
        ([place(reference="Location/4e"), place(reference="Location/bed-2")], "4e", "bed-2"),
        ([place(reference="https://ehr.example/Location/7/_history/2"), place(reference="Location/8")], "7", ""),
    ],
)
def test_ward_and_bed(entries, ward, bed):
    found = stay(location=entries)
    assert (found.ward, found.bed) == (ward, bed)


def location(name, label, kind=None, part_of=None):
    parent = part_of and {"reference": part_of}
    return {"resourceType": "Location", "id": name, "name": label, "form": kind and concept(kind), "partOf": parent}


def test_contained_locations_are_followed_outwards_even_in_a_circle():
    contained = [location("b", "B", "bd", "#r"), location("r", "12", "ro", "#w"), location("w", "4 East", None, "#b")]
    found = stay(location=[place(reference="#b")], contained=contained)
    assert (found.ward, found.bed, found.places) == ("4 East", "12 B", ())


def test_locations_become_records_that_the_current_places_refer_to():
    entries = [place(reference="urn:uuid:1"), place(reference="Location/ed", status="completed")]
    bed = {"fullUrl": "urn:uuid:1", "resource": location("b", "Bed B", None, "Location/w")}
    source = bundle([encounter(location=entries), bed, location("w", "4 East", "wa")])
    assert records(source, Stay)[0].places == ("b",)
    assert records(source, Location) == [Location("b", "Bed B", "bed", "w"), Location("w", "4 East", "ward")]


@pytest.mark.parametrize(
    "other",
    [
        {"reference": "Patient/q"},
        {"reference": "https://ehr.example/fhir/Patient/q/_history/3"},
        {"reference": "urn:uuid:1"},
        {"reference": "Patient?identifier=urn:mrn|7"},
        {"identifier": {"system": "urn:mrn", "value": "7"}},
    ],
)
def test_merges_in_every_form_of_reference(other):
    def linked(kind):
        second = fhir_patient(id="q", identifier=[{"system": "urn:mrn", "value": "7"}])
        first = fhir_patient(link=[{"type": kind, "other": other}])
        patient = records(bundle([first, {"fullUrl": "urn:uuid:1", "resource": second}]), Patient)[0]
        return patient.replaced_by, patient.replaces

    assert linked("replaced-by") == ("q", ())
    assert linked("replaces") == ("", ("q",))
    assert linked("seealso") == ("", ())


@pytest.mark.parametrize(
    ("stated", "alive", "deceased"), [(False, True, False), (True, False, True), (None, False, False)]
)
def test_deceased_boolean(stated, alive, deceased):
    (patient,) = records(fhir_patient(deceasedBoolean=stated), Patient)
    assert (patient.alive, patient.deceased) == (alive, deceased)


BUILDING = [
    location("1", "4 East", "wa"),
    location("2", "12", "ro", "Location/1"),
    location("3", "B", "bd", "Location/2"),
    location("4", "ICU"),
    location("5", "Bed 7", None, "Location/4"),
]


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([place(reference="Location/3")], ("4 East", "12 B")),
        ([place(reference=f"Location/{name}") for name in "321"], ("4 East", "12 B")),
        ([place(reference="Location/5")], ("ICU", "Bed 7")),
        ([place(reference="Location/3", start=1), place(reference="Location/5", start=2)], ("ICU", "Bed 7")),
        ([place(reference="Location/1", start=1), place(reference="Location/3", start=2)], ("4 East", "12 B")),
        ([place(reference="Location/4", start=1), place(reference="Location/5", start=2)], ("ICU", "Bed 7")),
    ],
)
def test_bare_references_are_resolved_through_locations_from_another_file(entries, expected):
    charts = Charts()
    charts.add(fhir.read(encounter(location=entries, period={"start": "2020-03-01"})))
    charts.add(fhir.read(BUILDING))
    assert charts.chart("p").stays.location() == expected
