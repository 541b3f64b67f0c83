"""Observations, their specimens, and Conditions."""

import pytest

from support import LOINC, at, bundle, equation_9, fhir_panel, fhir_patient, ndjson, observation
from wardwatch.adapters import fhir
from wardwatch.engine import Site, Ward
from wardwatch.engine.records import ENDED
from wardwatch.engine.terminology.codes import ICD10, SNOMED

PANEL = fhir_panel()
HL7 = "http://terminology.hl7.org/CodeSystem"
PLEURAL = {"coding": [{"system": SNOMED, "code": "418564007"}]}
SERUM = {"coding": [{"system": f"{HL7}/v2-0487", "code": "SER"}]}
LATER = "2020-03-01T09:00:00Z"


def concept(system, code):
    return {"coding": [{"system": system, "code": code}]}


def specimen(kind=PLEURAL, **elements):
    return {"resourceType": "Specimen", "id": "s", "subject": {"reference": "Patient/p"}, "type": kind} | elements


def later_ldh(**elements):
    return observation("ldh", 1900, **{"id": "later", "effectiveDateTime": LATER} | elements)


def report(**elements):
    return {"resourceType": "DiagnosticReport", "id": "r", "status": "final"} | elements


def listing(reference, **elements):
    """Return a report that lists the later LDH, and names a specimen."""
    links = {"subject": {"reference": "Patient/p"}, "result": [{"reference": "Observation/later"}]}
    return report(specimen=[{"reference": reference}], **links | elements)


def ward_of(*sources, problems=0, **site):
    ward = Ward("lnlca", Site(**site))
    received = [fhir.read(source) for source in sources]
    assert sum(len(each.problems) for each in received) == problems
    for each in received:
        ward.add(each)
    return ward


def reading(resource, **site):
    (only,) = ward_of(resource, **site).charts.chart("p").readings
    return only


def ways_to_send(sample):
    """Return the deliveries that each say that a later LDH was measured in a specimen."""
    referring = later_ldh(specimen={"reference": "Specimen/s"})
    contained = {"specimen": [{"reference": "#s"}], "contained": [later_ldh(), sample]}
    identifier = {"system": "urn:lab", "value": "7"}
    identified = sample | {"identifier": [{"value": "tube 1"}, identifier]}
    by_urn = [{"fullUrl": "urn:uuid:1", "resource": sample | {"id": None}}]
    unnamed_result = {"fullUrl": "urn:uuid:2", "resource": later_ldh(id=None)}
    return {
        "contained": [later_ldh(specimen={"reference": "#s"}, contained=[sample])],
        "later in the bundle": [bundle([referring, sample])],
        "earlier in the bundle": [bundle([sample, referring])],
        "by urn": [bundle([later_ldh(specimen={"reference": "urn:uuid:1"}), *by_urn])],
        "by identifier": [
            bundle([later_ldh(specimen={"identifier": identifier}), sample | {"identifier": [identifier]}])
        ],
        "by identifier, later": [later_ldh(specimen={"identifier": identifier}), identified],
        "by identifier, earlier": [identified, later_ldh(specimen={"reference": "Specimen?identifier=urn:lab|7"})],
        "by identifier, without a subject": [
            later_ldh(specimen={"identifier": identifier}),
            identified | {"subject": None} if sample["subject"] == {"reference": "Patient/p"} else identified,
        ],
        "by identifier, without an id": [later_ldh(specimen={"identifier": identifier}), identified | {"id": None}],
        "by a later report": [later_ldh(), listing("Specimen/s"), sample],
        "by an earlier report": [sample, listing("Specimen/s"), later_ldh()],
        "in a later report": [later_ldh(), listing("#s", contained=[sample])],
        "by a report and an identifier": [later_ldh(), listing("Specimen?identifier=urn:lab|7"), identified],
        "by a report, beside a method": [bundle([later_ldh(method={"text": "IFCC"}), listing("Specimen/s"), sample])],
        "by a report, before a correction": [
            bundle([later_ldh(), listing("Specimen/s"), sample]),
            later_ldh(status="corrected"),
        ],
        "in a later file": [ndjson([referring]), ndjson([sample])],
        "in an earlier file": [ndjson([sample]), ndjson([referring])],
        "beside it in a report": [report(contained=[later_ldh(specimen={"reference": "#s"}), sample])],
        "by the containing report": [report(**contained)],
        "by a report in the bundle": [
            bundle(
                [
                    unnamed_result,
                    report(specimen=[{"reference": "Specimen/s"}], result=[{"reference": "urn:uuid:2"}]),
                    sample,
                ]
            )
        ],
    }


@pytest.mark.parametrize("way", ways_to_send(specimen()))
@pytest.mark.parametrize(
    ("sample", "ldh", "time"),
    [
        (specimen(SERUM), 1900, at(1)),
        (specimen(SERUM, status="unavailable", condition=[concept(f"{HL7}/v2-0493", "COOL")]), 1900, at(1)),
        (specimen(None), 1900, at(1)),
        (specimen(PLEURAL), 420, at(0)),
        (specimen({"text": "Fluid"}, collection={"bodySite": {"concept": {"text": "Pleural cavity"}}}), 420, at(0)),
        (specimen(SERUM, condition=[concept(f"{HL7}/v2-0493", "HEM")]), 420, at(1)),
        (specimen(SERUM, status="unsatisfactory"), 420, at(1)),
        (specimen(SERUM, status="entered-in-error"), 420, at(1)),
        (specimen(SERUM, subject={"reference": "Device/analyser"}), 420, at(1)),
        (specimen(SERUM, extension=[{"url": "urn:reject-reason", "valueString": "Hemolyzed"}]), 420, at(1)),
    ],
)
def test_the_specimen_decides_however_it_is_sent(way, sample, ldh, time):
    (answer,) = ward_of(PANEL, *ways_to_send(sample)[way]).assessments()
    assert (answer.probability, answer.time) == (equation_9(ldh=ldh), time)


@pytest.mark.parametrize("way", ["contained", "in a later file"])
def test_the_results_of_an_unreadable_specimen_are_refused(way):
    (answer,) = ward_of(PANEL, *ways_to_send(specimen(collection=7))[way], problems=1).assessments()
    assert answer.probability == equation_9()


@pytest.mark.parametrize(
    "elements",
    [
        {"specimen": {"display": "Pleural fluid"}},
        {"specimen": {"reference": "Specimen/never-sent", "display": "Ascites"}},
        {"bodySite": {"text": "Pleural space"}},
    ],
)
def test_words_alone_can_name_another_fluid(elements):
    assert reading(later_ldh(**elements)).look_alike


@pytest.mark.parametrize("reference", ["Specimen/never-sent", "#missing"])
def test_a_specimen_that_is_not_sent_costs_no_result(reference):
    assert reading(later_ldh(specimen={"reference": reference})).value == 1900


def test_a_report_on_two_fluids_does_not_say_which_a_result_is_from():
    samples = [specimen(PLEURAL), specimen(SERUM, id="t")]
    both = report(specimen=[{"reference": "#s"}, {"reference": "#t"}], contained=[later_ldh(), *samples])
    assert reading(both).value == 1900


def later_values(*sources):
    readings = ward_of(*sources).charts.chart("p").readings
    return [each.value for each in readings if each.result.id == "Observation/later"]


def test_an_identifier_leads_only_to_the_patients_own_specimens_and_to_what_they_share():
    numbered = {"identifier": [{"value": "1"}]}
    result = later_ldh(specimen={"identifier": {"value": "1"}})
    pleural = specimen(**numbered)
    assert later_values(result, pleural | {"subject": {"reference": "Patient/other"}}) == [1900]
    assert later_values(result, pleural, specimen(SERUM, id="t", **numbered)) == [1900]
    assert later_values(result, pleural, specimen(id="t", **numbered)) == [None]
    assert later_values(result, pleural | {"meta": {"versionId": "1"}}, specimen(meta={"versionId": "2"})) == [1900]


def test_a_report_gives_way_to_the_results_own_specimen_and_to_its_own_correction():
    first = listing("Specimen/s", meta={"versionId": "1"})
    assert later_values(later_ldh(specimen={"display": "Serum"}), first, specimen()) == [1900]
    assert later_values(later_ldh(), first | {"subject": {"reference": "Patient/other"}}, specimen()) == [1900]
    for correction in ({"specimen": [{"display": "Serum"}]}, {"result": [{"reference": "Observation/other"}]}):
        assert later_values(later_ldh(), first | correction | {"meta": {"versionId": "2"}}, first, specimen()) == [1900]


def test_a_result_without_a_time_takes_its_specimens():
    sample = specimen(SERUM, collection={"collectedDateTime": LATER})
    assert reading(later_ldh(effectiveDateTime=None, specimen={"reference": "#s"}, contained=[sample])).time == at(1)


@pytest.mark.parametrize(
    ("elements", "value"),
    [
        ({"bodySite": {"text": "Left index finger"}}, 52),
        ({"bodySite": {"coding": [{"display": "Pulmonary artery"}]}}, None),
        ({"method": {"text": "Venous blood gas"}}, None),
        ({"method": {"text": "Co-oximetry"}, "specimen": {"display": "Venous blood"}}, None),
        ({"method": {"text": "Pulse oximetry"}, "specimen": {"display": "Venous blood"}}, 52),
    ],
)
def test_a_venous_saturation_is_no_spo2(elements, value):
    saturation = observation(code=concept(LOINC, "2708-6"), valueQuantity={"value": 52, "unit": "%"}, **elements)
    assert reading(saturation).value == value


def test_a_urine_creatinine_under_the_code_for_serum_is_refused():
    urine = specimen(concept(SNOMED, "122575003") | {"text": "Urine"})
    creatinine = {"code": concept(LOINC, "2160-0"), "valueQuantity": {"value": 31, "unit": "mg/dL"}}
    assert "urine" in reading(observation(**creatinine, specimen={"reference": "#s"}, contained=[urine])).reason


@pytest.mark.parametrize(
    ("elements", "expected"),
    [
        ({"interpretation": [concept(f"{HL7}/v3-ObservationInterpretation", ">")]}, (">", 95)),
        ({"interpretation": concept(f"{HL7}/v2-0078", "<")}, ("<", 95)),
        ({"interpretation": [concept(f"{HL7}/v3-ObservationInterpretation", "HH")]}, ("", 95)),
        ({"dataAbsentReason": concept(f"{HL7}/data-absent-reason", "error")}, ("", None)),
        ({"valueQuantity": None, "valueRange": {"low": {"value": 160, "unit": "mg/L"}}}, (">=", 160)),
        ({"valueQuantity": None, "valueCodeableConcept": {"text": "GT 160"}}, (">", 160)),
        ({"valueQuantity": None, "valueCodeableConcept": {"coding": [{"display": "> 160"}]}}, (">", 160)),
    ],
)
def test_what_is_said_about_a_value(elements, expected):
    crp = reading(observation("crp", **elements), default_units={"crp": "mg/L"})
    assert (crp.comparator, crp.value) == expected


@pytest.mark.parametrize(
    ("elements", "value"),
    [
        ({"valueCodeableConcept": concept(SNOMED, "260373001")}, 1),
        ({"valueCodeableConcept": {"coding": [{"code": "17"}, {"system": SNOMED, "code": "10828004"}]}}, 1),
        ({"valueCodeableConcept": {"coding": [{"system": "urn:lab", "code": "17", "display": "Detected"}]}}, 1),
        ({"valueCodeableConcept": {"coding": [{"display": "Not detected"}]}}, 0),
        ({"valueString": "SARS-CoV-2 RNA DETECTED"}, 1),
        ({"interpretation": [concept(f"{HL7}/v3-ObservationInterpretation", "POS")]}, 1),
        ({"interpretation": [concept("", "DET")], "dataAbsentReason": concept("", "unknown")}, 1),
        ({"interpretation": [concept(f"{HL7}/v3-ObservationInterpretation", "ND")]}, 0),
        ({"dataAbsentReason": concept("", "not-performed")}, None),
    ],
)
def test_a_swabs_answer(elements, value):
    test = observation(code=concept(LOINC, "94500-6"), valueQuantity=None, specimen={"display": "Swab"}, **elements)
    assert reading(test).value == value


@pytest.mark.parametrize("code", [{"text": "Serum LDH"}, {"coding": [{"display": "Serum LDH"}]}])
def test_a_test_with_only_a_name_counts_once_the_site_maps_it(code):
    assert reading(observation(code=code)).verdict == "ignored"
    assert reading(observation(code=code), codes=[{"code": "Serum LDH", "input": "ldh"}]).value == 420


def test_values_as_text():
    resources = [
        observation(id="1", code=concept(LOINC, "777-3"), valueQuantity=None, valueString="1,050.0 10*3/uL"),
        observation(id="2", code=concept(LOINC, "8310-5"), valueQuantity={"value": 38.1, "code": "[degC]"}),
        observation(id="3", effectiveDateTime=None, issued=LATER),
    ]
    readings = ward_of(resources).charts.chart("p").readings
    assert [each.value or each.reason for each in readings] == [1050, 38.1, "no collection time"]


def condition(code=None, **elements):
    code = code or concept(ICD10, "U07.1")
    return {"resourceType": "Condition", "id": "c", "subject": {"reference": "Patient/p"}, "code": code} | elements


def test_common_codes():
    codes = ["709044004", "714152005", "413839001", "22298006"]
    resources = [
        fhir_patient(),
        *(condition(concept(SNOMED, code), id=code) for code in codes),
        observation(id="1", code=concept(LOINC, "2710-2"), valueQuantity={"value": 91, "unit": "%"}),
        observation("crp", code={"coding": [{"code": "1988-5"}]}),
    ]
    used = {each.analyte.name: each.value for each in ward_of(resources).charts.chart("p").readings if not each.reason}
    assert used == {"kidney_disease": 1, "lung_disease": 1, "heart_disease": 1, "spo2": 91}


@pytest.mark.parametrize(
    ("elements", "reason", "until"),
    [
        ({}, "", None),
        ({"verificationStatus": concept("", "refuted"), "abatementDateTime": "2020"}, "refuted", "2020"),
        ({"verificationStatus": {"text": "Ruled out"}}, "refuted", None),
        ({"verificationStatus": {"text": "Entered in Error"}}, "withdrawn (entered-in-error)", None),
        ({"verificationStatus": concept("", "provisional")}, "not confirmed", None),
        ({"clinicalStatus": concept("", "resolved")}, ENDED, None),
        ({"clinicalStatus": concept("", "resolved"), "abatementDateTime": "2020-02-01"}, "", "2020-02-01"),
        ({"abatementPeriod": {"start": "2020-01-01", "end": "2020-02-01"}}, "", "2020-02-01"),
        ({"abatementString": "2020-02-01"}, "", "2020-02-01"),
        ({"abatementString": "last spring"}, ENDED, None),
        ({"abatementAge": {"value": 69, "unit": "a"}}, ENDED, None),
        ({"abatementString": "ongoing", "clinicalStatus": concept("", "active")}, "", None),
        ({"abatementDateTime": "2019", "clinicalStatus": concept("", "recurrence")}, "", None),
    ],
)
def test_a_conditions_status_and_end(elements, reason, until):
    covid = reading(condition(**elements))
    assert (covid.reason, covid.diagnosis.until) == (reason, until)


@pytest.mark.parametrize(
    "onset", [{"onsetDateTime": "2019-02"}, {"onsetPeriod": {"start": "2019-02"}}, {"onsetString": "2019-02"}]
)
def test_a_condition_counts_from_its_recording_and_keeps_its_onset(onset):
    covid = reading(condition(recordedDate=LATER, **onset))
    assert (covid.time, covid.diagnosis.onset) == (at(1), "2019-02")


@pytest.mark.parametrize(("name", "ldh"), [("LDH pleural fluid", 420), ("LDH, serum", 1900)])
def test_a_fluid_that_only_the_name_states_is_not_used_as_blood(name, ldh):
    later = later_ldh()
    later["code"] = later["code"] | {"text": name}
    (answer,) = ward_of(PANEL, later).assessments()
    assert answer.probability == equation_9(ldh=ldh)
