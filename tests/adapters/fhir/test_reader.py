import bz2
import codecs
import gzip
import json
import lzma
import zipfile
from copy import deepcopy
from importlib import import_module

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import LABS, LOINC, at, bundle, equation_9, fhir_panel, fhir_patient, ndjson, observation
from wardwatch.adapters import fhir
from wardwatch.adapters.fhir import risk_assessment
from wardwatch.adapters.files import opening
from wardwatch.engine import Ward

PANEL = fhir_panel()
WITHOUT_LDH = [each for each in PANEL if each["id"] != "ldh"]


def assess(source, problems=0, model="lnlca", **options):
    received, ward = fhir.read(source, **options), Ward(model)
    assert len(received.problems) == problems, received.problems
    ward.add(received)
    return ward.assessments()


def only(source, problems=0, **options):
    (assessment,) = assess(source, problems, **options)
    return assessment


def dumped(value, **options):
    return json.dumps(value, **options).encode()


FORMS = {
    "dicts": PANEL,
    "generator": (each for each in PANEL),
    **{
        kind: bundle(PANEL, kind)
        for kind in ("document", "message", "transaction", "batch-response", "history", "searchset")
    },
    "nested": bundle([bundle(PANEL[:2]), bundle([bundle(PANEL[2:])])]),
    "with an outcome": bundle([{"resourceType": "OperationOutcome", "issue": []}, *PANEL]),
    "capture": {"_request": {"status": 200}, "body": bundle(PANEL)},
    "parameters": {"resourceType": "Parameters", "parameter": [{"name": "x", "resource": bundle(PANEL)}]},
    "array": dumped(PANEL, indent=1),
    "text": json.dumps(bundle(PANEL)),
    "indented": dumped(bundle(PANEL), indent=2),
    "entry a line": b'{"resourceType":"Bundle","entry":[\n' + dumped({"resource": bundle(PANEL)}) + b"\n]}",
    "concatenated": b"\n".join(dumped(each, indent=2) for each in PANEL),
    "sorted keys": dumped(bundle(PANEL), sort_keys=True),
    "escaped": ndjson(PANEL).replace(b"2532-0", b"\\u0032532-0").replace(b"/", b"\\/"),
    "ndjson": ndjson(PANEL),
    "windows": codecs.BOM_UTF8 + b"\r\n" + ndjson(PANEL).replace(b"\n", b"\r\n\r\n"),
    "joined files": b"".join(codecs.BOM_UTF8 + ndjson([each]) for each in PANEL),
    "old mac": ndjson(PANEL).replace(b"\n", b"\r"),
    **{module.__name__: module.compress(ndjson(PANEL)) for module in (gzip, bz2, lzma)},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_assessment(form):
    answer = only(FORMS[form])
    assert (answer.probability, answer.inputs["ldh"].source) == (equation_9(), "Observation/ldh")
    assert answer == only(PANEL)


@pytest.mark.parametrize("release", ["fhir.resources", "fhir.resources.R4B"])
def test_fhir_resources_objects(release):
    assert only(import_module(f"{release}.bundle").Bundle.model_validate(bundle(PANEL))) == only(PANEL)


def test_a_bulk_folder_and_its_zip(tmp_path):
    contents = {
        "Observation.000.ndjson.gz": gzip.compress(ndjson(PANEL[1:])),
        "more/Patient.NDJSON": ndjson(PANEL[:1]),
        "Condition.ndjson": b"",
        "manifest.json": dumped({"transactionTime": "2020", "output": []}),
        "notes.md": b"# Notes",
    }
    (tmp_path / "bulk" / "more").mkdir(parents=True)
    (tmp_path / "bulk" / "more" / "loop").symlink_to(tmp_path / "bulk")
    with zipfile.ZipFile(tmp_path / "bulk.zip", "w") as archive:
        for name, data in contents.items():
            (tmp_path / "bulk" / name).write_bytes(data)
            archive.writestr(name, data)
    assert only(tmp_path / "bulk") == only(tmp_path / "bulk.zip") == only(PANEL)
    assert assess(str(tmp_path / "bulk.zip"), problems=1) == []


@pytest.mark.parametrize(
    "subject",
    [
        {"reference": "https://example.org/fhir/Patient/p"},
        {"reference": "Patient/p/_history/2"},
        {"reference": "urn:uuid:1234"},
        {"reference": "Patient?identifier=urn:mrn%7C77"},
        {"identifier": {"system": "urn:mrn", "value": "77"}},
    ],
)
def test_references(subject):
    patient = {"fullUrl": "urn:uuid:1234", "resource": fhir_patient(identifier=[{"system": "urn:mrn", "value": "77"}])}
    answer = only(bundle([*fhir_panel(subject=subject)[1:], patient]))
    assert (answer.patient, answer.probability) == ("p", equation_9())


def test_contained_patients_with_one_local_id_are_not_one_person():
    def report(name, born):
        contained = [fhir_patient(birthDate=born), *fhir_panel(subject={"reference": "#p"})[1:]]
        return {"resourceType": "DiagnosticReport", "id": name, "contained": contained}

    answers = assess([report("a", "1950-01-15"), report("b", "1990-01-15")])
    assert [answer.probability for answer in answers] == [equation_9(), equation_9(age=30)]


def test_a_reports_later_version_replaces_its_contained_results():
    first = {"resourceType": "DiagnosticReport", "id": "r", "meta": {"versionId": "1"}, "contained": PANEL[1:]}
    later = first | {"meta": {"versionId": "2"}}
    assert only([PANEL[0], first]).inputs["ldh"].source == "DiagnosticReport/r#ldh"
    assert only([PANEL[0], later | {"contained": WITHOUT_LDH[1:]}, first]).missing == ("ldh",)
    assert assess([PANEL[0], first, later | {"contained": None}]) == []
    assert assess([PANEL[0], first, first | {"status": "entered-in-error"}]) == []


def test_one_id_at_two_servers_is_not_one_patient():
    here, there = ({"reference": f"https://{host}.example/Patient/p"} for host in "ab")
    answer = only([*fhir_panel(subject=here)[:3], *fhir_panel(subject=there)[3:]])
    assert answer.status == "insufficient_data"
    assert "two servers" in answer.warnings[0]


def quantity(**fields):
    return {"valueQuantity": {"value": 420, **fields}}


@pytest.mark.parametrize(
    "elements",
    [
        quantity(unit="U/L"),
        quantity(code="U/L"),
        quantity(code="U/L", system="http://unitsofmeasure.org", unit="units per litre"),
        quantity(code="258997004", system="http://snomed.info/sct", unit="IU/L"),
        quantity(value="420", unit="U/L"),
        {"valueQuantity": None, "valueString": "420 U/L"},
        {"effectiveDateTime": None, "effectiveInstant": "2020-03-01T09:00:00.000+01:00"},
        {"effectiveDateTime": None, "effectivePeriod": {"start": "2020-03-01T08:00:00Z"}},
        {"id": None},
        {"code": {"text": "Panel"}, "valueQuantity": None, "component": [observation()]},
    ],
)
def test_ways_to_write_a_result(elements):
    answer = only([*WITHOUT_LDH, observation(**elements)])
    assert (answer.probability, answer.time, answer.warnings) == (equation_9(), at(0), ())


@pytest.mark.parametrize(
    "elements",
    [
        quantity(),
        quantity(code="U/L", system="http://unitsofmeasure.org", unit="ukat/L"),
        quantity(code="kU/L", system="http://unitsofmeasure.org", unit="U/L"),
        quantity(unit="U/L", comparator="ad"),
        {"valueQuantity": None, "dataAbsentReason": {"text": "haemolysed"}},
        {"code": {"text": "LDH", "coding": [{"system": LOINC, "display": "LDH"}]}},
        {"effectiveDateTime": None, "issued": "2020-03-01T08:00:00Z"},
        {"subject": {"reference": "Group/p"}},
        {"focus": [{"reference": "Patient/fetus"}]},
        {"modifierExtension": [{"url": "urn:negated", "valueBoolean": True}]},
        {"status": "registered"},
        {"status": "bogus"},
    ],
)
def test_results_that_must_not_be_used(elements):
    assert only([*WITHOUT_LDH, observation(**elements)]).missing == ("ldh",)


def test_a_deletion_in_a_history_withdraws_only_older_versions():
    deletion = {"request": {"method": "DELETE", "url": "Observation/ldh"}, "response": {"etag": 'W/"2"'}}
    history = [deletion, *fhir_panel(meta={"versionId": "1"})]
    assert only(bundle(history, "history")).missing == ("ldh",)
    assert only(bundle([observation(meta={"versionId": "3"}), *history], "history")).probability == equation_9()


def test_an_unreadable_correction_does_not_leave_the_old_value_standing():
    broken = observation(meta={"versionId": "2"}, valueQuantity=[1])
    assert only([*fhir_panel(meta={"versionId": "1"}), broken], problems=1).missing == ("ldh",)


@pytest.mark.parametrize(
    "elements",
    [
        {"status": "finished", "class": {"code": "IMP"}, "period": {"end": "2020-03-01T07:00:00Z"}},
        {"status": "unknown", "class": {"code": "IMP"}, "period": {"end": "2020-02-29"}},
        {"status": "completed", "class": [{"coding": [{"code": "IMP"}]}], "actualPeriod": {"end": "2020-02-29"}},
    ],
)
def test_discharge_in_r4_and_r5(elements):
    encounter = {"resourceType": "Encounter", "id": "e", "subject": {"reference": "Patient/p"}, **elements}
    assert assess([*PANEL, encounter]) == []
    assert only([*PANEL, encounter | {"status": "entered-in-error"}]).status == "scored"


def test_conditions_count_unless_refuted_or_over():
    def condition(code, **elements):
        coding = {"coding": [{"system": "http://hl7.org/fhir/sid/icd-10-cm", "code": code}]}
        return {
            "resourceType": "Condition",
            "id": code,
            "subject": {"reference": "Patient/p"},
            "code": coding,
        } | elements

    def counted(**elements):
        return (
            "comorbidities"
            in only([*PANEL, condition("E11.9"), condition("I50.9", **elements)], model="isaric-4c").inputs
        )

    assert counted()
    assert counted(onsetDateTime="2011")
    assert not counted(recordedDate="2020-03-02", onsetDateTime="2011")
    assert not counted(abatementDateTime="2019")
    assert not counted(clinicalStatus={"coding": [{"code": "resolved"}]})
    assert not counted(verificationStatus={"coding": [{"code": "refuted"}]})


@pytest.mark.parametrize(
    "line",
    [
        b'{"resourceType": "Observation", "id": "x",',
        b"garbage",
        b"42",
        b"{}",
        b"[]",
        b'{"resourceType": "observation"}',
        b'{"resourceType": "Observation", "code": {"coding": 5}, "id": "x"}',
        b'{"resourceType": "Observation", "id": "\xff"}',
        b'{"resourceType": "Patient", "id": "q", "birthDate": "15/01/1950"}',
        b'{"resourceType": "Basic", "x": ' + b"[" * 100_000 + b"]" * 100_000 + b"}",
    ],
    ids=lambda line: repr(line[:50]),
)
@pytest.mark.parametrize("position", [0, 3])
def test_a_bad_line_is_reported_with_its_place_and_stops_nothing(line, position, tmp_path):
    path = tmp_path / "all.ndjson"
    path.write_bytes(ndjson(PANEL[:position]) + line + b"\n" + ndjson(PANEL[position:]))
    assert only(path, problems=1).probability == equation_9()
    assert fhir.read(path).problems[0].place == f"{path} line {position + 1}"


def test_a_bad_entry_stops_nothing():
    whole = bundle([observation(id="x", subject="Patient/p"), observation(id="y", value=float("nan")), *PANEL])
    whole["entry"][1:1] = [None, {"resource": 5}, {"fullUrl": "urn:uuid:1"}]
    assert only(dumped(whole), problems=4).probability == equation_9()
    assert str(fhir.read(whole).problems[0]).startswith("resource entry 1: Observation: Expected `object")


def test_what_precedes_a_cut_in_a_compressed_file_is_kept():
    filler = [observation(id=f"x{n}", code={"text": str(n)}) for n in range(3000)]
    assert only(gzip.compress(ndjson(PANEL + filler))[:-100], problems=1).probability == equation_9()


@pytest.mark.parametrize(
    ("data", "advice"), [(b'<?xml version="1.0"?><Bundle/>', "_format=json"), ("{}".encode("utf-16"), "UTF-8")]
)
def test_other_encodings_get_advice(data, advice):
    assert advice in fhir.read(data).problems[0].reason


def test_nesting_has_a_limit():
    def nested(depth):
        return bundle([nested(depth - 1)]) if depth else PANEL[0]

    assert only([nested(32), PANEL[1:]]).probability == equation_9()
    assert "more than 32 deep" in fhir.read(nested(33)).problems[0].reason


@pytest.mark.parametrize("indent", [None, 1])
def test_size_has_a_limit_after_decompression(monkeypatch, indent):
    data = dumped(bundle(PANEL) | {"language": "x" * 2**17}, indent=indent)
    monkeypatch.setattr(opening, "MAX_BYTES", len(data))
    assert only(gzip.compress(data)).probability == equation_9()
    monkeypatch.setattr(opening, "MAX_BYTES", len(data) - 1)
    assert "over the limit" in fhir.read(gzip.compress(data)).problems[0].reason


def test_strict_refuses_what_is_not_valid_fhir():
    sloppy = [*WITHOUT_LDH, observation(colour="red")]
    assert only(sloppy).status == "scored"
    assert only(sloppy, problems=1, strict=True).missing == ("ldh",)


def _slots(value):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield value, key
        yield from _slots(child)


JUNK = st.recursive(
    st.one_of(st.none(), st.booleans(), st.floats(), st.integers(), st.text(max_size=8))
    | st.sampled_from(
        ["0001-01-01", "9999-12-31T23:59:59-12:00", "2020", "#", "#p", "Bundle", "Encounter", "Condition"]
    ),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["id", "resourceType", "value"]), inner)
    ),
    max_leaves=4,
)
RICH = bundle(
    [
        *fhir_panel(
            meta={"versionId": "1", "lastUpdated": "2020-03-01T09:00:00Z"}, encounter={"reference": "Encounter/e"}
        ),
        fhir_patient(id="q", deceasedDateTime="2020-03-01"),
        {
            "resourceType": "Encounter",
            "id": "e",
            "subject": {"reference": "Patient/p"},
            "class": {"code": "IMP"},
            "period": {"start": "2020", "end": "2021"},
            "contained": [{"resourceType": "Location", "id": "w", "name": "4 East", "partOf": {"reference": "#w"}}],
            "location": [{"location": {"reference": "#w", "display": "Bed 2"}, "period": {"end": "2021"}}],
        },
        {"resourceType": "Specimen", "id": "s", "type": {"text": "Serum"}, "collection": {"collectedDateTime": "2020"}},
        {"resourceType": "Condition", "id": "c", "code": {"text": "Gout"}, "abatementString": "2020"},
        {
            "resourceType": "DiagnosticReport",
            "id": "r",
            "meta": {"versionId": "1"},
            "specimen": [{"reference": "Specimen/s"}],
            "contained": [observation(component=[observation()], interpretation=[{"text": ">"}])],
        },
        {"request": {"method": "DELETE", "url": "Observation/x"}, "response": {"etag": "2"}},
    ]
)


@settings(max_examples=600)
@given(data=st.data())
def test_no_damage_to_a_bundle_raises(data):
    damaged = deepcopy(RICH)
    for _ in range(3):
        parent, key = data.draw(st.sampled_from(range(1000)).map(lambda n: (s := list(_slots(damaged)))[n % len(s)]))
        parent[key] = data.draw(JUNK)
    for answers in Ward("lnlca").add(fhir.read(dumped(damaged))).values():
        for answer in answers:
            assert set(answer.inputs) <= {"age", *LABS}
            assert risk_assessment(answer)["id"] == answer.id
