"""Words a set of vital signs as flowsheets and monitors do, in HL7 v2 and in FHIR."""

from typing import NamedTuple

from hospital import fhir
from hospital.general.chart import points_of
from hospital.hl7 import STATUSES, segment


class Sign(NamedTuple):
    loinc: str
    snomed: str
    unit: str
    # Its code and unit in IEEE 11073.
    mdc: str
    mdc_unit: str


_SIGNS = {
    "respiratory_rate": Sign("9279-1", "86290005", "/min", "151562", "264928"),
    "spo2": Sign("59408-5", "431314004", "%", "150456", "262688"),
    "heart_rate": Sign("8867-4", "364075005", "/min", "147842", "264864"),
    "temperature": Sign("8310-5", "386725007", "Cel", "150344", "268192"),
    "systolic_bp": Sign("8480-6", "271649006", "mm[Hg]", "150021", "266016"),
}
_PRESSURE_PANEL = "85354-9"
_CONSCIOUSNESS = "67775-7"
_OXYGEN_FLOW = "3151-8"
_SCALE_2_POINTS = "1104321000000108"
_ANSWERS = {"alert": "248234008", "confused": "130987000", "voice": "300202002"}
_WORDS = {"alert": "Alert", "confused": "New confusion", "voice": "Responds to voice"}
_GCS = {"alert": 15, "confused": 14, "voice": 12}


def _diastolic(systolic):
    return round(0.6 * systolic)


def _american_row(name, value):
    """Return OBX-2, 3, 5 and 6 from a flowsheet with LOINC codes, text and Fahrenheit."""
    if name == "on_oxygen":
        return "ST", "107117-4^O2 Device^LN", "Nasal cannula" if value else "None (Room air)", ""
    if name == "consciousness":
        return "ST", f"{_CONSCIOUSNESS}^LOC^LN", _WORDS[value], ""
    if name == "systolic_bp":
        return "ST", f"{_PRESSURE_PANEL}^BP^LN", f"{value}/{_diastolic(value)}", "mmHg"
    if name == "temperature":
        return "NM", f"{_SIGNS[name].loinc}^Temp^LN", f"{value * 1.8 + 32:.1f}", "degF"
    return "NM", f"{_SIGNS[name].loinc}^^LN", value, ""


def _british_row(name, value):
    if name == "on_oxygen":
        return "NM", "427081008^^SCT", 2 if value else 0, "L/min"
    if name == "consciousness":
        return "NM", "248241002^GCS^SCT", _GCS[value], ""
    return "NM", f"{_SIGNS[name].snomed}^^SCT", value, _SIGNS[name].unit


def _monitor_row(name, value):
    return "NM", f"{_SIGNS[name].mdc}^^MDC", value, f"{_SIGNS[name].mdc_unit}^^MDC"


def _in_hl7(story, sample, status, states_scale_2):
    is_unvalidated = status == "preliminary"
    row_of = _monitor_row if is_unvalidated else _american_row if story.has_first_style else _british_row
    rows = [row_of(name, value) for name, value in sample.values.items()]
    if states_scale_2:
        rows.append(("NM", f"{_SCALE_2_POINTS}^^SCT", points_of("spo2", sample.values, scale_2=True), ""))
    letter = "R" if is_unvalidated else STATUSES[status]
    results = (segment("OBX", {2: kind, 3: code, 5: value, 6: unit, 11: letter}) for kind, code, value, unit in rows)
    story.speaker.order(story.patient, sample, *results)


def _measurement(code, value, unit, system=fhir.LOINC):
    return {"code": fhir.concept(system, code), "valueQuantity": fhir.quantity(value, unit)}


def _parts(name, value):
    """Return the code and value of each thing that FHIR says about a sign."""
    if name == "on_oxygen":
        return [_measurement(_OXYGEN_FLOW, 2 if value else 0, "L/min")]
    if name == "consciousness":
        answer = fhir.concept(fhir.SNOMED, _ANSWERS[value])
        return [{"code": fhir.concept(fhir.LOINC, _CONSCIOUSNESS), "valueCodeableConcept": answer}]
    own = _measurement(_SIGNS[name].loinc, value, _SIGNS[name].unit)
    return [own, _measurement("8462-4", _diastolic(value), "mm[Hg]")] if name == "systolic_bp" else [own]


def _in_fhir(story, sample, status, states_scale_2):
    def observation(name, code):
        return fhir.observation(story.patient, sample, name, code) | {"status": status}

    parts = {name: _parts(name, value) for name, value in sample.values.items()}
    if states_scale_2:
        points = points_of("spo2", sample.values, scale_2=True)
        parts["scale"] = [_measurement(_SCALE_2_POINTS, points, "{score}", fhir.SNOMED)]
    panel = observation(f"panel-{next(iter(parts))}", "85353-1")
    if story.has_first_style:
        story.speaker.send(panel | {"component": [part for own in parts.values() for part in own]})
        return
    members = [
        observation(name, _PRESSURE_PANEL) | ({"component": own} if name == "systolic_bp" else own[0])
        for name, own in parts.items()
    ]
    references = [{"reference": f"Observation/{member['id']}"} for member in members]
    story.speaker.send(panel | {"hasMember": references}, *members)


def send(story, sample, status="final", *, states_scale_2=False):
    """Send a set. One that is `preliminary` comes from a monitor, and nobody has validated it."""
    (_in_hl7 if story.dialect == "hl7" else _in_fhir)(story, sample, status, states_scale_2)
