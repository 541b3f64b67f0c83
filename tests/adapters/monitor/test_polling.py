"""Who is on a list, and what else the poller must read."""

from collections import Counter
from datetime import timedelta
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest
from live import ILL, NOW, admitted, ago, concept, diagnosis, labs, stay
from served import configure, serving
from sqlalchemy import select

from support import bundle, fhir_patient
from wardwatch.adapters.fhir import read
from wardwatch.adapters.monitor import Monitor, Settings
from wardwatch.adapters.store import schema

REFUSAL = {"resourceType": "OperationOutcome"}


class Polled:
    """A monitor of the test's server, with a clock that the test moves."""

    def __init__(self, ehr, database):
        self.ehr = ehr
        self.now = NOW
        self.monitor = None
        self.asked = Counter()
        self._database = database

    def start(self, fhir=(), **ward):
        ward |= {"model": "lnlca", "database": self._database}
        self.monitor = Monitor(Settings(ward=ward, fhir={"url": self.ehr.url, **dict(fhir)}), clock=lambda: self.now)

    def intercept(self, answer):
        """Let a function of the path and query answer first. It returns None for the server's usual answer."""
        usual = self.ehr.answer

        def intercepted(method, target, headers, body):
            url = urlsplit(target)
            self.asked[url.path] += 1
            return answer(url.path, dict(parse_qsl(url.query or body.decode()))) or usual(method, target, headers, body)

        self.ehr.answer = intercepted

    def stored(self):
        with self.monitor.database.reading() as connection:
            return set(connection.scalars(select(schema.records.c.name)))

    def alerted(self):
        assert self.monitor.run("poll"), self.monitor.health()
        return sorted(alert.patient for alert in self.monitor.alerts())


@pytest.fixture
def polled(ehr, tmp_path):
    polled = Polled(ehr, str(tmp_path / "ward.db"))
    yield polled
    polled.monitor.stop()


def ill(*patients):
    return [each for patient in patients for each in (*admitted(patient), *labs(ILL, 1, patient))]


def member(patient, **elements):
    return {"entity": {"reference": f"Patient/{patient}"}} | elements


def group(*members, name="g", **elements):
    return {"resourceType": "Group", "id": name, "member": list(members)} | elements


def test_a_member_is_listed_only_during_their_period(polled):
    members = group(
        member("ended", period={"end": ago(2)}),
        member("ending", period={"start": ago(40), "end": ago(-1)}),
        member("coming", period={"start": ago(-1)}),
        member("today", period={"end": str((NOW + timedelta(hours=2)).date())}),
        member("garbled", period={"end": "soon"}),
        member("inactive", inactive=True),
        member("back", period={"end": ago(100)}),
        member("back", period={"start": ago(48)}),
    )
    polled.ehr.put(members, *ill("ended", "ending", "coming", "today", "garbled", "inactive", "back"))
    polled.start(group="Group/g")
    assert polled.alerted() == ["back", "ending", "garbled", "today"]
    polled.now += timedelta(hours=2)
    assert polled.alerted() == ["back", "coming", "garbled", "today"]


def test_a_list_of_changes_is_read_in_order(polled):
    def entry(patient, hours, deleted=False):
        return {"item": {"reference": f"Patient/{patient}"}, "date": ago(hours), "deleted": deleted}

    entries = [entry("a", 2, True), entry("a", 9), entry("b", 2), entry("b", 9, True), entry("c", -5)]
    polled.ehr.put({"resourceType": "List", "id": "l", "mode": "changes", "entry": entries}, *ill(*"abc"))
    polled.start(group="List/l")
    assert polled.alerted() == ["b"]


def test_members_are_found_by_any_form_of_reference(polled):
    def by_identifier(path, query):
        if path == "/Patient" and "identifier" in query:
            return 200, bundle([fhir_patient(id=query["identifier"].removeprefix("urn:mrn|no-"))], "searchset")
        return None

    references = [
        {"reference": "https://ehr.invalid/fhir/Patient/a/_history/2"},
        {"identifier": {"system": "urn:mrn", "value": "no-b"}},
        {"reference": "Patient?identifier=urn:mrn%7Cno-c"},
        {"reference": "#inner"},
        {"reference": "Encounter/e-stay"},
        {"reference": "Group/bay"},
        {"reference": "urn:uuid:g"},
        {"reference": "Practitioner/h"},
    ]
    inner = fhir_patient(id="inner", identifier=[{"system": "urn:mrn", "value": "no-d"}])
    bay = group(member("f"), {"entity": {"reference": "Group/g"}}, name="bay")
    polled.ehr.put(group(*({"entity": each} for each in references), contained=[inner]), bay, *ill(*"abcdefgh"))
    polled.intercept(by_identifier)
    polled.start(group="Group/g", fhir={"mode": "patient"})
    assert polled.alerted() == polled.alerted() == list("abcdefg")
    assert polled.asked["/Patient"] == 3


def test_a_member_who_cannot_be_traced_shows_and_holds_up_nobody(polled):
    polled.ehr.put(group(member("a"), {"entity": {"display": "Bed 4"}}), *ill("a"))
    polled.start(group="Group/g")
    assert not polled.monitor.run("poll")
    assert "1 member(s)" in polled.monitor.health()["faults"]["charts"]
    assert [alert.patient for alert in polled.monitor.alerts()] == ["a"]


def test_the_last_members_are_polled_while_the_list_cannot_be_read(polled):
    polled.ehr.put(group(member("a")), *admitted("a"))
    polled.start(group="Group/g")
    assert polled.alerted() == []
    polled.ehr.delete("Group", "g")
    polled.ehr.put(*labs(ILL, 1, "a"))
    assert not polled.monitor.run("poll")
    assert [alert.patient for alert in polled.monitor.alerts()] == ["a"]


@pytest.mark.parametrize("status", ["in-progress", "arrived", "onleave", "on-hold"])
def test_the_first_poll_finds_a_long_stay_in_any_open_status(polled, status):
    polled.intercept(lambda _, query: (400, REFUSAL) if query.get("status") == "triaged" else None)
    polled.ehr.put(fhir_patient(), stay(start=1200, status=status), diagnosis(hours=1200), late=50 * 86400)
    polled.ehr.put(*labs(ILL, 1))
    polled.start()
    assert polled.alerted() == ["p"]


@pytest.mark.parametrize("mode", ["ward", "patient"])
def test_the_survivor_of_a_listed_patient_is_read(polled, mode):
    merged = fhir_patient(id="old", link=[{"type": "replaced-by", "other": {"reference": "Patient/new"}}])
    polled.ehr.put(merged, *ill("new"), late=1800)
    polled.start(patients=["old"], fhir={"mode": mode, "history_days": 0.001})
    assert polled.monitor.run("poll")
    assert polled.stored() >= {f"{each['resourceType']}/{each['id']}" for each in ill("new")}
    assert [alert.patient for alert in polled.monitor.alerts()] == ["new"]


def pleural_ldh():
    """An ill patient whose LDH is not from blood, so that there is no risk to give."""
    ldh, *others = labs(ILL, 1)
    fluid = concept("http://snomed.info/sct", "418564007")
    specimen = {"resourceType": "Specimen", "id": "s", "subject": {"reference": "Patient/p"}, "type": fluid}
    return specimen, [*admitted(), ldh | {"specimen": {"reference": "Specimen/s"}}, *others]


@pytest.mark.parametrize("mode", ["ward", "patient"])
@pytest.mark.parametrize("include", ["works", "is ignored", "is refused"])
def test_a_results_specimen_is_read_once(polled, mode, include):
    def answer(path, query):
        if "_include" in query and include == "is refused":
            return 400, REFUSAL
        if query.get("_include") == "Observation:specimen" and include == "works":
            return 200, bundle([*polled.ehr.all("Observation"), *polled.ehr.all("Specimen")], "searchset")
        return None

    specimen, others = pleural_ldh()
    polled.ehr.put(specimen, late=50 * 86400)
    polled.ehr.put(*others)
    polled.intercept(answer)
    polled.start(patients=["p"], fhir={"mode": mode})
    assert polled.alerted() == polled.alerted() == []
    assert [each["status"] for each in polled.monitor.assessments("p")] == ["insufficient_data"]
    assert polled.asked["/Specimen/s"] == (0 if include == "works" else 1)


def test_a_specimen_that_comes_after_a_failure_still_counts(polled):
    statuses = [500]
    specimen, others = pleural_ldh()
    polled.ehr.put(specimen, late=50 * 86400)
    polled.ehr.put(*others, late=1800)
    polled.intercept(lambda path, _: (statuses[0], REFUSAL) if path == "/Specimen/s" and statuses else None)
    polled.start()
    polled.alerted()
    statuses.clear()
    assert polled.alerted() == []
    assert [each["status"] for each in polled.monitor.assessments("p")] == ["insufficient_data"]


def test_a_client_without_the_scope_for_specimens_loses_nothing(polled, monkeypatch):
    def answer(path, query):
        if path == "/token" and "Specimen" in query["scope"]:
            return 400, {"error": "invalid_scope"}
        return (403, REFUSAL) if path.startswith("/Specimen") or "_include" in query else None

    monkeypatch.setenv("SECRET", "secret")
    polled.ehr.needs_token = True
    polled.ehr.put(*admitted(), *labs(ILL, 1, specimen={"reference": "Specimen/s"}))
    polled.intercept(answer)
    polled.start(fhir={"auth": "client_credentials", "client_id": "ward", "client_secret": "env:SECRET"})
    assert polled.alerted() == polled.alerted() == ["p"]
    assert polled.asked["/Specimen/s"] == 1


def test_a_card_from_a_prefetch_leaves_out_another_fluid(ehr, tmp_path):
    specimen, (patient, *others) = pleural_ldh()
    ehr.put(specimen)
    prefetch = {"patient": patient, "observations": bundle(others, "searchset")}
    call = {"hook": "patient-view", "context": {"patientId": "p", "userId": "Practitioner/7"}, "prefetch": prefetch}
    with serving(configure(tmp_path, fhir={"url": ehr.url}, mllp=None)) as (_, client, _):
        (card,) = client.post("/cds-services/wardwatch", json=call).json()["cards"]
    assert "(high)" not in card["summary"]
    assert "LDH" in card["summary"] + card["detail"]


def test_a_beds_ward_is_read_with_it(polled):
    def place(name, kind, **elements):
        physical = concept("http://terminology.hl7.org/CodeSystem/location-physical-type", kind)
        return {"resourceType": "Location", "id": kind, "name": name, "physicalType": physical} | elements

    polled.ehr.put(place("East 4", "wa"), place("Bed 7", "bd", partOf={"reference": "Location/wa"}), late=50 * 86400)
    polled.ehr.put(*ill("p"), stay(location=[{"location": {"reference": "Location/bd"}}]))
    polled.intercept(lambda *_: None)
    polled.start()
    assert polled.alerted() == polled.alerted() == ["p"]
    assert polled.stored() >= {"Location/bd", "Location/wa"}
    assert (polled.asked["/Location/bd"], polled.asked["/Location/wa"]) == (1, 1)


def test_a_client_that_may_not_choose_ids_writes_no_duplicates(medplum, tmp_path):
    ward = {"model": "lnlca", "database": str(tmp_path / "ward.db")}
    for resources, statuses in ((ill("member"), ["final", "active"]), ([], ["entered-in-error"] * 2)):
        monitor = Monitor(Settings(ward=ward, write_back={"url": f"{medplum}/member"}))
        monitor.receive(read(bundle(resources or labs(ILL, 1, "member", status="cancelled"))))
        monitor.run()
        assert monitor.health()["undelivered"] == 0
        monitor.stop()
        pages = (httpx.get(f"{medplum}/{kind}?subject=Patient/member").json() for kind in ("RiskAssessment", "Flag"))
        assert [entry["resource"]["status"] for page in pages for entry in page["entry"]] == statuses


def test_a_deletion_that_medplum_announces_withdraws_the_result(tmp_path):
    meta = {"versionId": "f3a1c0de-0000-4000-8000-000000000000", "lastUpdated": ago(0.5)}
    results = labs(ILL, 1, meta=meta)
    with serving(configure(tmp_path)) as (_, client, _):
        client.post("/fhir", json=bundle([*admitted(), *results])).raise_for_status()
        assert len(client.get("/alerts").json()) == 1
        names = ["nothing", *(f"Observation/{each['id']}" for each in results)]
        answers = [client.post("/fhir", json={}, headers={"X-Medplum-Deleted-Resource": name}) for name in names]
        assert [each.status_code for each in answers] == [400, 200, 200, 200, 200]
        assert (client.get("/alerts").json(), client.get("/patients/p/assessments").json()) == ([], [])


@pytest.mark.parametrize("refuses_codes", [False, True])
def test_consciousness_is_found_outside_the_vital_signs_if_the_server_searches_by_code(polled, refuses_codes):
    records = ill("p")
    level = {name: records[-1][name] for name in ("resourceType", "status", "subject", "effectiveDateTime")}
    level |= {"id": "avpu", "category": [{"text": "survey"}], "valueString": "Responds to voice"}
    level["code"] = {"coding": [{"system": "http://loinc.org", "code": "67775-7"}]}
    polled.ehr.dialect = "epic"
    polled.ehr.put(*records, level)
    polled.intercept(lambda path, query: (400, REFUSAL) if refuses_codes and "code" in query else None)
    polled.start(patients=["p"])
    assert polled.alerted() == ["p"]
    assert ("Observation/avpu" in polled.stored()) != refuses_codes
