"""Oxygen, consciousness and the other bedside inputs, as they are written on a chart."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wardwatch.engine import Result, Site
from wardwatch.engine.terminology.codes import LOINC, MDC, SNOMED, coded_answer
from wardwatch.engine.timeline.validation import ResultValidator

VALIDATOR = ResultValidator(Site(codes=[{"system": "L", "code": "SCALE", "input": "hypercapnic"}]))


def read(code, value, unit=None):
    """Return each input that a result states, with None for one that is refused."""
    code = code if isinstance(code, str) else (code,)
    readings = VALIDATOR.read([Result("p", "2021-03-10T08:00:00Z", code, value, unit)])
    return {each.analyte.name: None if each.refusal else each.analyte.written(each.value) for each in readings}


def cases(table):
    return [(text, answer) for answer, texts in table.items() for text in texts.split("|")]


OXYGEN = {
    "no": "no|N|False|RA|R/A|Room air|ROOM AIR.|None (Room air)|None|Air|A|on air|Breathing room air (finding)|0 L/min"
    "|21%|RA 21%|Self-ventilating on room air|No oxygen|Not on O2|No supplemental oxygen|CPAP on room air"
    "|Trach collar 21%|room-air|O2: None|No oxygen required",
    "yes": "yes|Y|Oxygen|O2|O₂|Nasal cannula|NC|2L NC|2LNC|2 lpm via nasal prongs|0.5 L/min|.5L|HFNC|NRB|15L NRM|V28"
    "|High flow nasal cannula|Non-rebreather mask|Non rebreather|Venturi|Venturi 28%|Simple mask|Face mask|40%|CPAP"
    "|BiPAP|Ventilator|Trach collar|Room air; Nasal cannula|Nasal cannula 0 L|2-4 L|Patient on oxygen|nasal_cannula"
    "|15L NRB, not improving",
    None: "Other (Comment)|Unknown|see note|Tracheostomy|NC removed|Refused nasal cannula|Not on room air|2|95|NA|5%"
    "|Room air trial at noon|RA?|Oxygen PRN|O2 sat 95%|NR|off",
}
CONSCIOUSNESS = {
    "alert": "A|a|Alert|ALERT.|A - Alert|AVPU: A|Alert and oriented x3|A&Ox4|A&O x 3|AAOx3|A+Ox3|Awake, alert"
    "|Mentally alert (finding)|Alert, not confused|Alert and orientated|Fully conscious"
    "|Alert and oriented to person, place, and time|Alert (A)|AxO x3",
    "confused": "C|New confusion|Confused|Acute confusion|Alert but confused|Alert;Disoriented|A&Ox2|Delirious|CVPU"
    "|Alert and oriented x1|A - confused|Alert, not oriented|Alert, oriented to self",
    "voice": "V|V (voice)|Voice|Verbal|Responds to voice|Responds to verbal stimuli|Drowsy|Lethargic|not alert"
    "|Non-alert|Not fully alert|No longer alert|Alert at times, drowsy|Sedated|Voice (V)|isn't alert|Sleepy",
    "pain": "P|Pain|Painful|Responds to pain|Responds only to painful stimuli|Obtunded|Stuporous|No response to voice"
    "|Does not respond to voice|Arouse to Stimulation|Pain (P)|Unresponsive to voice",
    "unresponsive": "U|Unresponsive|Unconscious|Comatose|No response|Not responding|Non-responsive|Not rousable"
    "|No response to pain|Unresponsive to pain|No response to voice or pain",
    None: "Asleep|Awake|0|3|1|Unable to assess|Alert?|Alert earlier|Alert, denies pain"
    "|Hardly alert|Not confused|N/A|no",
}


@pytest.mark.parametrize(("text", "answer"), cases(OXYGEN))
def test_a_device_or_an_amount_says_whether_the_patient_is_on_oxygen(text, answer):
    assert read("on_oxygen", text) == {"on_oxygen": answer}


@pytest.mark.parametrize(("text", "level"), cases(CONSCIOUSNESS))
def test_consciousness_is_read_from_its_letter_or_words(text, level):
    assert read("consciousness", text) == {"consciousness": level}


@given(
    case=st.sampled_from([("on_oxygen", "Room air", "no"), ("consciousness", "Alert", "alert")]),
    word=st.sampled_from(["not", "never", "barely", "was", "?", "nicht", "pas", "until", "不"])
    | st.text("bdgjkqwxyz", min_size=2, max_size=8),
    comes_first=st.booleans(),
)
def test_an_unknown_word_never_leaves_the_normal_answer(case, word, comes_first):
    name, text, normal = case
    assert read(name, f"{word} {text}" if comes_first else f"{text} {word}")[name] != normal


@pytest.mark.parametrize(
    ("name", "value", "unit", "expected"),
    [
        ("systolic_bp", "132 / 84", "", {"systolic_bp": 132, "diastolic_bp": 84}),
        ("systolic_bp", "132/84 (98)", "mmHg", {"systolic_bp": 132, "diastolic_bp": 84, "mean_bp": 98}),
        ("systolic_bp", "132/84 (MAP 98) mmHg", "", {"systolic_bp": 132, "diastolic_bp": 84, "mean_bp": 98}),
        ("systolic_bp", "132/84 (90-140)", "", {"systolic_bp": 132, "diastolic_bp": 84}),
        ("systolic_bp", "16/10 kPa", "", {"systolic_bp": 120.00992, "diastolic_bp": 75.0062}),
        ("systolic_bp", "16/10", "kPa", {"systolic_bp": 120.00992, "diastolic_bp": 75.0062}),
        ("systolic_bp", "(!) 82/44 mmHg (57)", "", {"systolic_bp": 82, "diastolic_bp": 44, "mean_bp": 57}),
        ("systolic_bp", "70/doppler", "", {"systolic_bp": 70}),
        ("systolic_bp", "70/--", "", {"systolic_bp": 70}),
        ("temperature", "101.3 °F (38.5 °C)", "", {"temperature": 38.5}),
        ("spo2", "95%RA", "", {"spo2": 95, "on_oxygen": "no"}),
        ("spo2", "95% 98%", "", {"spo2": None}),
        ("oxygen_flow", "1/2 L", "", {"oxygen_flow": None, "on_oxygen": "yes"}),
        ("systolic_bp", "90/P", "", {"systolic_bp": 90}),
        ("systolic_bp", "70/0", "", {"systolic_bp": 70, "diastolic_bp": None}),
        ("systolic_bp", "84/132", "", {"systolic_bp": None}),
        ("diastolic_bp", "132/84", "", {"diastolic_bp": None}),
        ("spo2", "94% on 2L NC", "", {"spo2": 94, "on_oxygen": "yes"}),
        ("spo2", "97 (RA)", "%", {"spo2": 97, "on_oxygen": "no"}),
        ("spo2", "88 A", "%", {"spo2": 88}),
        ("spo2", "88% on air yesterday", "%", {"spo2": None}),
        ("oxygen_flow", 2.0, "", {"oxygen_flow": 2}),
        ("oxygen_flow", 2.0, "MDC_DIM_X_L_PER_MIN", {"oxygen_flow": 2}),
        ("oxygen_flow", "2L NC", "L/min", {"oxygen_flow": 2}),
        ("oxygen_flow", "Room air", "L/min", {"oxygen_flow": 0}),
        ("oxygen_flow", "Nasal cannula", "", {"oxygen_flow": None, "on_oxygen": "yes"}),
        ("oxygen_flow", "2-4 L/min", "", {"oxygen_flow": None, "on_oxygen": "yes"}),
        ("oxygen_flow", "28%", "", {"oxygen_flow": None, "on_oxygen": "yes"}),
        ("fio2", 0.4, "", {"fio2": 40}),
        ("fio2", 0.21, "%", {"fio2": 21}),
        ("fio2", 1.0, None, {"fio2": 100}),
        ("fio2", 40.0, "1", {"fio2": 40}),
        ("fio2", "Venturi 28%", "%", {"fio2": 28}),
        ("fio2", "RA", "%", {"fio2": 21}),
        ("fio2", 4.0, "%", {"fio2": None}),
        ("on_oxygen", 2.0, "L/min", {"on_oxygen": "yes"}),
        ("on_oxygen", 21.0, "%", {"on_oxygen": "no"}),
        ("gcs", "14/15", "", {"gcs": 14}),
        ("gcs", "E3 V4 M6", "", {"gcs": 13}),
        ("gcs", "10T", "", {"gcs": 10}),
        ("gcs", "15 (E3V4M6)", "", {"gcs": None}),
        ("hypercapnic", "SpO2 Scale 2 (88-92%)", None, {"hypercapnic": "yes"}),
        ("hypercapnic", "Scale 1", None, {"hypercapnic": "no"}),
        ("hypercapnic", "COPD", None, {"hypercapnic": None}),
        ("hypercapnic", "not scale 2", None, {"hypercapnic": None}),
    ],
)
def test_a_charts_cell_gives_each_input_that_it_states(name, value, unit, expected):
    assert read(name, value, unit) == expected


@pytest.mark.parametrize(
    "unit", ["[degF]", "°F", "ºF", "˚F", "℉", "F", "deg F", "deg_F", "Fahrenheit", "degrees Fahrenheit", "Fahr", ""]
)
def test_fahrenheit_is_read_in_each_spelling(unit):
    assert read("temperature", 100.4, unit) == read("temperature", f"100.4 {unit}", "") == {"temperature": 38}


@pytest.mark.parametrize(
    ("name", "extreme"),
    [("respiratory_rate", 2), ("heart_rate", 20), ("spo2", 40), ("systolic_bp", 40), ("temperature", 28)],
)
def test_a_real_extreme_is_read_and_a_monitors_lack_of_signal_is_not(name, extreme):
    assert read(name, float(extreme), "") == {name: extreme}
    for no_signal in (0.0, -1.0, -100.0, 999.0, 32767.0, 8388607.0, "---", "-?-", "NaN"):
        assert read(name, no_signal, "") == {name: None}


@pytest.mark.parametrize(
    ("code", "value", "unit", "expected"),
    [
        ((SNOMED, "722742002"), None, "", {"on_oxygen": "no"}),
        ((SNOMED, "722742002"), "True", "", {"on_oxygen": "no"}),
        ((SNOMED, "722742002"), "False", "", {"on_oxygen": "yes"}),
        ((SNOMED, "722742002"), 0.0, "L/min", {"on_oxygen": "no"}),
        ((SNOMED, "722742002"), 2.0, "L/min", {"on_oxygen": "yes"}),
        ((SNOMED, "371825009"), None, "", {"on_oxygen": "yes"}),
        ((SNOMED, "371825009"), 4.0, "L/min", {"on_oxygen": "yes"}),
        ((SNOMED, "371825009"), "no", "", {"on_oxygen": "no"}),
        ((SNOMED, "1104331000000105"), 2.0, "{score}", {"on_oxygen": "yes"}),
        ((SNOMED, "1104321000000108"), 0.0, "{score}", {"hypercapnic": "yes"}),
        ((SNOMED, "1104321000000108"), None, "", {"hypercapnic": None}),
        ((SNOMED, "1104311000000102"), 1.0, "{score}", {"hypercapnic": "no"}),
        ((LOINC, "107117-4"), "N", "", {"on_oxygen": "yes"}),
        ((MDC, "150020"), "132/84", "", {"systolic_bp": 132, "diastolic_bp": 84}),
        (("L", "SCALE"), 1.0, "", {"hypercapnic": "no"}),
        (("L", "SCALE"), 2.0, "", {"hypercapnic": "yes"}),
        (("L", "SCALE"), "Yes", "", {"hypercapnic": "yes"}),
    ],
)
def test_a_code_may_say_how_its_value_is_meant(code, value, unit, expected):
    assert read(code, value, unit) == expected


@pytest.mark.parametrize(
    ("name", "coding", "display", "expected"),
    [
        ("consciousness", (LOINC, "LA17108-4"), "", "voice"),
        ("consciousness", (SNOMED, "450847001"), "reagerar på smärta", "pain"),
        ("consciousness", (SNOMED, "248234008"), "Unresponsive", None),
        ("consciousness", ("L", "3"), "Responds to voice", "voice"),
        ("on_oxygen", (SNOMED, "336623009"), "", "yes"),
        ("on_oxygen", (SNOMED, "722742002"), "Nasal cannula", None),
        ("on_oxygen", ("L", "NR"), "Non-rebreather", "yes"),
        ("on_oxygen", ("L", "N"), "Nasal cannula", "yes"),
    ],
)
def test_a_coded_answer_is_read_unless_its_words_contradict_it(name, coding, display, expected):
    assert read(name, coded_answer([coding], [display])) == {name: expected}
