"""How a feed says that someone has COVID-19, or seems to."""

from datetime import timedelta

from hospital import fhir
from hospital.fhir import LOINC, SNOMED, TERMINOLOGY, concept
from hospital.habits.registry import habit
from hospital.hl7 import segment
from hospital.levels import Level
from hospital.truth import Sample

_TEST_CODES = ("94500-6", "94534-5", "94759-8", "95409-9", "95406-5")
_DETECTED = "260373001"


def _swab(story):
    return Sample(story.new_number("K"), story.now, Level.WELL, {})


def _report_in_hl7(story, swab, kind, answer, *, code="94500-6", status="F"):
    result = segment("OBX", {2: kind, 3: f"{code}^SARS-CoV-2^LN", 5: answer, 11: status})
    story.speaker.order(story.patient, swab, result)


def _report_in_fhir(story, swab, answer, *, code="94500-6", **elements):
    result = fhir.observation(story.patient, swab, "swab", code)
    story.speaker.send(result | {"valueCodeableConcept": answer} | elements)


def _report_positive(story, swab, *, code="94500-6", retracted=False):
    if story.dialect == "hl7":
        _report_in_hl7(story, swab, "CWE", f"{_DETECTED}^Detected^SCT", code=code, status="W" if retracted else "F")
    else:
        status = "entered-in-error" if retracted else "final"
        _report_in_fhir(story, swab, concept(SNOMED, _DETECTED), code=code, status=status)


@habit("infection")
def ordinary_diagnosis(story):
    story.diagnose()


@habit("infection")
def other_test_codes(story):
    story.patient.covid = True
    _report_positive(story, _swab(story), code=story.random.choice(_TEST_CODES[1:]))


@habit("infection", "hl7")
def positive_in_words(story):
    story.patient.covid = True
    answers = (("ST", "POS"), ("ST", "SARS-CoV-2 RNA DETECTED"), ("CWE", "^Detected"), ("CE", "LA6576-8^^LN"))
    _report_in_hl7(story, _swab(story), *story.random.choice(answers))


@habit("infection", "fhir")
def positive_by_display_alone(story):
    story.patient.covid = True
    answers = ({"text": "SARS-CoV-2 RNA DETECTED"}, {"coding": [{"display": "Positive"}]}, concept(LOINC, "LA6576-8"))
    _report_in_fhir(story, _swab(story), story.random.choice(answers))


@habit("infection", "hl7")
def diagnosis_in_other_forms_in_hl7(story):
    codes = ("U071^^ICD10", "U07.1^^2.16.840.1.113883.6.90", "C19^COVID^L^U07.1^^I10", "840539006^^SCT")
    story.diagnose(code=story.random.choice(codes))


@habit("infection", "fhir")
def diagnosis_in_other_forms_in_fhir(story):
    systems = ("urn:oid:2.16.840.1.113883.6.90", "urn:oid:2.16.840.1.113883.6.3")
    system = story.random.choice((*systems, "http://fhir.de/CodeSystem/bfarm/icd-10-gm"))
    story.diagnose(code={"coding": [{"system": "urn:example:dx", "code": "17"}, {"system": system, "code": "U07.1"}]})


@habit("infection")
def negative_test(story):
    if story.dialect == "hl7":
        _report_in_hl7(story, _swab(story), "ST", "SARS-CoV-2 RNA NOT DETECTED")
    else:
        _report_in_fhir(story, _swab(story), {"text": "SARS-CoV-2 RNA NOT DETECTED"})


@habit("infection")
def retracted_test(story):
    swab = _swab(story)
    _report_positive(story, swab)
    _report_positive(story, swab, retracted=True)
    story.check(delayed=story.sometimes())


@habit("infection", "fhir")
def refuted_diagnosis(story):
    story.diagnose()
    story.check()
    story.patient.covid = False
    story.speaker.diagnose(story.patient, verificationStatus=concept(f"{TERMINOLOGY}/condition-ver-status", "refuted"))
    story.check()


@habit("infection", "fhir")
def long_resolved_diagnosis(story):
    """Last year's infection is entered in the history at admission."""
    story.speaker.diagnose(
        story.patient,
        clinicalStatus=concept(f"{TERMINOLOGY}/condition-clinical", "resolved"),
        onsetDateTime=(story.now - timedelta(days=330)).isoformat(),
        abatementDateTime=(story.now - timedelta(days=300)).isoformat(),
    )
