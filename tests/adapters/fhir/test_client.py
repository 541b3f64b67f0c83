import json
import subprocess
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from faulty_server import FaultyServer

from support import bundle, fhir_patient
from wardwatch.adapters.fhir.client import FhirClient
from wardwatch.adapters.fhir.http import ServerError
from wardwatch.adapters.fhir.servers import polling_mode
from wardwatch.adapters.settings import Server, Settings
from wardwatch.engine.errors import SettingsError


def patients(server, size=1, **settings):
    client = FhirClient(Server(url=server.url, **settings), "")
    with client.http:
        return sorted(record.id for page in client.search("Patient", {}, size) for record in page.records)


def page(*resources, following=None):
    return bundle(resources, "searchset") | {"link": [{"relation": "next", "url": following}] if following else []}


def answering(server, *pages):
    """Gives the list of what it was asked, and answers with the pages in turn."""
    asked = []

    def answer(method, target, headers, body):
        asked.append(target)
        return 200, pages[min(len(asked), len(pages)) - 1]

    server.answer = answer
    return asked


def test_a_next_link_is_followed_only_on_the_configured_server(ehr):
    with FaultyServer() as internal:
        leaked = answering(internal, page())
        one, two, three = (fhir_patient(id=name) for name in "abc")
        asked = answering(ehr, page(one, following=f"{internal.url}/two"), page(two, following="three"), page(three))
        assert patients(ehr) == ["a", "b", "c"]
    assert (asked[1:], leaked) == (["/two", "/three"], [])


def test_a_server_without_links_is_paged_by_offset(ehr):
    asked = answering(ehr, page(fhir_patient(id="a")), page(fhir_patient(id="b")), page())
    assert patients(ehr) == ["a", "b"]
    assert asked[-1].endswith("_offset=2")


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (page(following="/again"), "loop"),
        (page(fhir_patient(), following="/again"), "repeats"),
        (page({"resourceType": "OperationOutcome", "issue": [{"severity": "error"}]}), "incomplete"),
        (fhir_patient(), "not a Bundle"),
        ("<html>", "broken"),
    ],
)
def test_a_partial_answer_is_never_taken_for_a_whole_one(ehr, answer, message):
    answering(ehr, answer)
    with pytest.raises(ServerError, match=message):
        patients(ehr)


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_obeyed(ehr, as_date):
    ehr.fault_rate = 1
    ehr.retry_after = format_datetime(datetime.now(UTC) + timedelta(seconds=600), usegmt=True) if as_date else "600"
    with pytest.raises(ServerError) as caught:
        patients(ehr)
    assert (caught.value.retry_after, ehr.injected.total()) == (pytest.approx(600, abs=30), 1)


def test_a_bearer_token_is_read_from_its_file(ehr, tmp_path):
    ehr.needs_token = True
    ehr.put(fhir_patient())
    (tmp_path / "token").write_text("t0\n")
    assert patients(ehr, 9, auth="bearer", token=f"file:{tmp_path / 'token'}") == ["p"]
    with pytest.raises(ServerError, match="401"):
        patients(ehr)


def test_certificates_are_verified(tmp_path):
    pem, server = tmp_path / "both.pem", FaultyServer()
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout -"
    pem.write_bytes(subprocess.run(make.split(), check=True, capture_output=True).stdout)
    server.use_tls(pem)
    with server:
        server.put(fhir_patient())
        assert patients(server, 9, ca_file=str(pem)) == ["p"]
        with pytest.raises(ServerError, match="not trusted"):
            patients(server)


@pytest.mark.parametrize("vendor", ["epic", "cerner", "meditech"])
def test_the_vendors_are_polled_patient_by_patient(ehr, samples, vendor):
    statement = json.loads((samples / f"{vendor}-sandbox" / "CapabilityStatement.json").read_bytes())
    # Cerner lists `_lastUpdated`, and refuses it without a patient.
    ehr.answer = lambda _, target, *__: (
        (200, statement.get("body", statement))
        if target == "/metadata"
        else (400 if vendor == "cerner" else 200, page())
    )
    settings = Settings(fhir={"url": ehr.url}, ward={"patients": ["p"]})
    assert polling_mode(FhirClient(settings.fhir, ""), settings) == "patient"
    with pytest.raises(SettingsError, match=r"ward\.group"):
        polling_mode(FhirClient(settings.fhir, ""), Settings(fhir={"url": ehr.url}))


def test_a_broken_page_is_asked_for_again_and_a_short_one_is_not_taken_for_the_last(ehr):
    one, two = (page(fhir_patient(id=name)) | {"total": 2} for name in "ab")
    answering(ehr, one, one, two)
    ehr.next_fault = iter(["broken page", None, None]).__next__
    assert patients(ehr, 200) == ["a", "b"]


@pytest.mark.parametrize("refuses", [False, True])
def test_an_exactly_full_page_ends_on_a_server_without_offsets(ehr, refuses):
    ehr.put(*(fhir_patient(id=name) for name in "abc"))
    usual = ehr.answer
    ehr.answer = lambda method, target, *rest: (
        (400, {"resourceType": "OperationOutcome"}) if refuses and "_offset" in target else usual(method, target, *rest)
    )
    assert set(patients(ehr, 3)) == {"a", "b", "c"}
