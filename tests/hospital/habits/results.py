"""How laboratories word results, and what they send that is no result of this patient's blood."""

from datetime import UTC, datetime, timedelta

from hospital import fhir
from hospital.fhir import LOINC, SNOMED, concept
from hospital.habits.registry import habit
from hospital.hl7 import obx, segment, stamp
from hospital.levels import TESTS, Level

# British clocks went back from 02:00 to 01:00 at this moment.
_CLOCKS_GO_BACK = datetime(2021, 10, 31, 1, tzinfo=UTC)


def _only(sample, **values):
    return sample._replace(values=values)


def _report_from(story, sample, *, hl7_kind, snomed_kind, loinc=None):
    """Report a sample, and say what it is in one of the places where that can be said. `loinc` replaces its codes."""
    if story.dialect == "hl7":
        places = ({"obr_fields": {15: hl7_kind}}, {"more": [segment("SPM", {1: 1, 4: f"{hl7_kind}^^HL70487"})]})
        obx_fields = dict.fromkeys(sample.values, {3: f"{loinc}^^LN"} if loinc else {})
        story.speaker.report(story.patient, sample, obx_fields=obx_fields, **story.random.choice(places))
        return
    specimen = {"resourceType": "Specimen", "id": sample.order, "type": concept(SNOMED, snomed_kind)}
    if story.random.random() < 0.5:
        elements = {"specimen": {"reference": f"#{sample.order}"}, "contained": [specimen]}
        more = []
    else:
        elements = {"specimen": {"reference": f"Specimen/{sample.order}"}}
        more = [specimen | {"subject": fhir.about(story.patient)["subject"]}]
    if loinc:
        elements["code"] = concept(LOINC, loinc)
    story.speaker.report(story.patient, sample, elements=dict.fromkeys(sample.values, elements), more=more)


@habit("stay")
def pleural_ldh(story):
    story.recover()
    _report_from(story, _only(story.take(Level.WELL), ldh=1900), hl7_kind="PLR", snomed_kind="418564007")
    story.check()


@habit("stay")
def blood_is_named(story):
    sample = story.take(Level.ILL)
    story.patient.measured(sample)
    _report_from(story, sample, hl7_kind="BLD", snomed_kind="119297000")
    story.check()


@habit("stay", model="covid-pooled")
def venous_saturation(story):
    story.draw(Level.WELL)
    gas = _only(story.take(Level.WELL), spo2=52)
    _report_from(story, gas, hl7_kind="BLDV", snomed_kind="122555007", loinc="2708-6")
    story.draw(Level.WELL)


@habit("stay", "hl7")
def control_sample(story):
    story.fall_ill()
    for _ in range(2):
        story.speaker.report(story.patient, story.take(Level.WELL), more=[segment("SPM", {4: "SER", 11: "Q"})])
    story.check()


@habit("stay")
def unfit_sample(story):
    story.recover()
    sample = story.take(Level.ILL)
    if story.dialect == "hl7":
        rejected = segment("SPM", {4: "BLD", 20: "N", 21: "RH^Hemolysis^HL70490"})
        story.speaker.report(story.patient, sample, more=[rejected])
    else:
        specimen = {"resourceType": "Specimen", "id": "s", "status": "unsatisfactory"}
        elements = {"specimen": {"reference": "#s"}, "contained": [specimen]}
        story.speaker.report(story.patient, sample, elements=dict.fromkeys(sample.values, elements))
    story.check()


@habit("stay", "hl7")
def comment_under_a_results_code(story):
    comment = obx("crp", "Telephoned to the ward", {2: "TX", 4: 2, 6: ""})
    story.draw(Level.ILL, obx_fields={"crp": {4: 1}}, more=[comment])


@habit("stay", "hl7")
def cancelled_by_obr_alone(story):
    story.recover()
    sample = story.fall_ill()
    del story.patient.samples[sample.order]
    story.patient.alert = None
    story.speaker.order(story.patient, sample, obr_fields={25: "X"})
    story.check()


@habit("stay")
def retracted_panel(story):
    story.recover()
    sample = story.fall_ill()
    del story.patient.samples[sample.order]
    story.patient.alert = None
    story.speaker.report(story.patient, sample, status="entered-in-error")
    story.check()


@habit("stay")
def preliminary_then_final(story):
    sample = story.take(Level.ILL)
    story.speaker.report(story.patient, sample, status="preliminary")
    story.report(sample)
    story.check(delayed=story.sometimes())


@habit("stay", "fhir")
def result_without_an_encounter(story):
    sample = story.take(Level.ILL)
    story.report(sample, elements={name: {"encounter": None} for name in sample.values})
    story.check()


@habit("stay")
def panel_in_parts(story):
    """Each result of a panel comes in its own message."""
    story.fall_ill()
    sample = story.take(Level.ILL)
    story.patient.measured(sample)
    for name, value in sample.values.items():
        story.speaker.report(story.patient, _only(sample, **{name: value}))
    story.check(delayed=story.sometimes())


@habit("stay")
def panels_dated_a_year_ahead(story):
    """Two good panels have the wrong year. They neither end the alert, nor silence the next."""
    story.fall_ill()
    samples = [story.take(Level.WELL), story.take(Level.WELL)]
    for sample in samples:
        story.speaker.report(story.patient, sample._replace(collected=sample.collected + timedelta(days=365)))
    story.check()
    for sample in samples:
        story.report(sample, status="corrected")
    story.check()
    story.fall_ill()


@habit("stay", "hl7")
def zone_only_in_msh_7(story):
    sample = story.take(Level.ILL)
    times = {7: stamp(sample.collected, UTC), 22: stamp(story.now, UTC)}
    story.report(sample, obr_fields=times, sent=f"{stamp(story.now, UTC)}+0000")
    story.check()


@habit("departure", "hl7")
def correction_in_the_repeated_hour(story):
    """A result at 01:50 is corrected twenty minutes later, at 01:10. Then the patient goes home."""
    story.recover()
    story.now = _CLOCKS_GO_BACK - timedelta(hours=3)
    first = story.take(Level.WELL, after_hours=1)
    story.now = _CLOCKS_GO_BACK - timedelta(minutes=10)
    story.speaker.report(story.patient, first)
    story.now = _CLOCKS_GO_BACK + timedelta(minutes=10)
    story.report(story.correct(first, Level.ILL), status="corrected")
    story.check()
    story.discharge()


@habit("stay", "fhir")
def update_without_a_version(story):
    story.recover()
    first = story.take(Level.WELL)
    story.speaker.report(story.patient, first, versioned=False)
    story.report(story.correct(first, Level.ILL), versioned=False)
    story.check()


@habit("stay")
def bound_that_agrees(story):
    """An hs-CRP that is over its assay's limit follows a high CRP, which it must not displace."""
    story.fall_ill()
    sample = _only(story.take(Level.ILL), crp=10)
    if story.dialect == "hl7":
        story.speaker.report(story.patient, sample, obx_fields={"crp": {2: "SN", 3: "30522-7^^LN", 5: ">^10"}})
    else:
        elements = {"code": concept(LOINC, "30522-7"), "valueQuantity": fhir.quantity(10, "mg/L") | {"comparator": ">"}}
        story.speaker.report(story.patient, sample, elements={"crp": elements})
    story.check()


@habit("stay", "hl7")
def bound_in_obx_8(story):
    """The number is the assay's limit, and only the flag says that the value is above it."""
    story.fall_ill()
    story.speaker.report(story.patient, _only(story.take(Level.ILL), crp=10), obx_fields={"crp": {8: ">"}})
    story.check()


@habit("stay", "hl7")
def other_value_forms(story):
    sample = story.take(Level.ILL)
    values = sample.values
    forms = {
        "crp": {5: f"{values['crp'] / 10:.2f}", 6: "u7^^L^mg/dL^^UCUM"},
        "ldh": {5: f"{values['ldh']}^^", 3: f"LD^LDH^L^{TESTS['ldh'][0]}^^LN"},
        "lymphocytes_pct": {2: "SN", 5: f"^{values['lymphocytes_pct']}"},
    }
    story.report(sample, obx_fields=forms)
    story.check()


@habit("stay", model="covid-pooled")
def other_spellings_of_units(story):
    sample = story.take(Level.ILL)
    units = {
        "platelets": story.random.choice(("x10(3)/mcL", "Thous/uL", "K/cumm")),
        "heart_rate": story.random.choice(("1/min", "bpm")),
    }
    if story.dialect == "hl7":
        story.report(sample, obx_fields={name: {6: unit} for name, unit in units.items()})
    else:
        spelt = {name: {"valueQuantity": {"value": sample.values[name], "unit": unit}} for name, unit in units.items()}
        story.report(sample, elements=spelt)
    story.check()
