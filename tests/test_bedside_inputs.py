"""Bedside inputs, from what hospitals send to the values that stand at each assessment."""

import itertools
import random
from datetime import timedelta

import pytest

from support import LOINC, at, ndjson
from wardwatch.adapters import fhir, hl7v2
from wardwatch.adapters.batch.sources import ReadOptions, read_files
from wardwatch.adapters.files.opening import Portion
from wardwatch.adapters.files.report import Report
from wardwatch.adapters.settings import Settings
from wardwatch.engine import Result, Site, Stay, load
from wardwatch.engine.records.batches import each_record
from wardwatch.engine.terminology.codes import MDC, SNOMED
from wardwatch.engine.timeline.filing import Charts
from wardwatch.engine.timeline.panels import Timeline

NAMES = (
    *("respiratory_rate", "spo2", "on_oxygen", "hypercapnic", "systolic_bp", "diastolic_bp", "mean_bp"),
    *("heart_rate", "consciousness", "temperature"),
)


def panels(records):
    charts = Charts()
    charts.add(records)
    (patient,) = charts.patients()
    return list(Timeline(NAMES, Site(), trigger="vitals").panels(charts.chart(patient)))


def values(records):
    return [{name: given.value for name, given in panel.inputs.items()} for panel in panels(records)]


def course(records, name):
    return [each.get(name) for each in values(records)]


def result(hour, name, value, **fields):
    return Result("p", at(0) + timedelta(hours=hour), name, value, **fields)


EVIDENCE = {
    "on_oxygen": {"Room air": "no", "Nasal cannula": "yes"},
    "oxygen_flow": {0: "no", 0.5: "yes", ">0": "yes"},
    "fio2": {21: "no", 0.21: "no", 24: "yes", 0.6: "yes"},
}


@pytest.mark.parametrize("seed", range(10))
def test_the_newest_evidence_of_oxygen_stands_and_at_one_time_yes_does(seed):
    chance = random.Random(seed)
    records = []
    expected = []
    for hour in range(12):
        answers = set()
        for name in chance.sample(sorted(EVIDENCE), chance.randint(1, 3)):
            value, answer = chance.choice(list(EVIDENCE[name].items()))
            records.append(result(hour, name, value, status=chance.choice(["final", "preliminary"])))
            answers.add(answer)
        expected.append("yes" if "yes" in answers else "no")
    chance.shuffle(records)
    assert course(records, "on_oxygen") == expected


def test_a_refused_flow_is_told_of_and_a_withdrawn_one_leaves_no_trace():
    air = result(0, "on_oxygen", "RA")
    assert "a newer on_oxygen was refused" in panels([air, result(4, "oxygen_flow", 400)])[1].warnings[0]
    flow = result(4, "oxygen_flow", 4, id="f", version="1")
    withdrawal = result(4, "oxygen_flow", 4, id="f", version="2", status="entered-in-error")
    assert course([air, flow], "on_oxygen") == ["no", "yes"]
    assert course([air, flow, withdrawal], "on_oxygen") == ["no"]


def test_consciousness_follows_from_each_coma_score():
    records = [result(hour, "gcs", score) for hour, score in enumerate([15, 14, 13, 9, 8, 4, 3, "<15"])]
    expected = ["alert", "confused", "voice", "voice", "pain", "pain", "unresponsive", "confused"]
    assert course(records, "consciousness") == expected
    normal, lowered = panels(records)[:2]
    assert normal.inputs["consciousness"].derived_from
    assert (normal.warnings, lowered.warnings) == ([], ["consciousness is estimated from a GCS under 15"])
    assert lowered.inputs["consciousness"].number == 1


def test_the_newer_level_of_consciousness_stands_and_at_one_time_the_graver():
    sent = [(0, "gcs", 12), (1, "consciousness", "A"), (2, "consciousness", "A"), (2, "gcs", 12)]
    sent += [(3, "consciousness", "P"), (3, "gcs", 15), (4, "gcs", 15)]
    assert course([result(*each) for each in sent], "consciousness") == ["voice", "alert", "voice", "pain", "alert"]


def test_a_model_takes_the_graver_of_what_it_is_given_for_one_time():
    news2 = load("news2")
    well = {"respiratory_rate": 16, "spo2": 97, "systolic_bp": 120, "heart_rate": 70, "temperature": 37}
    points_of = {
        "on_oxygen": {None: 0, "RA": 0, "2L NC": 2},
        "oxygen_flow": {None: 0, 0: 0, 4: 2},
        "fio2": {0.21: 0, 0.4: 2},
        "consciousness": {None: 0, "A": 0, "Drowsy": 3},
        "gcs": {15: 0, 14: 3},
    }
    rows = [dict(zip(points_of, each, strict=True)) for each in itertools.product(*points_of.values())]
    points = [[points_of[name][value] for name, value in row.items()] for row in rows]
    expected = [max(each[:3]) + max(each[3:]) for each in points]
    assert [news2.score(well | row).points for row in rows] == expected
    columns = {name: [(well | row)[name] for row in rows] for name in (*well, *points_of)}
    assert list(news2.score_many(columns).points) == expected


def stay(name, first_hour, last_hour=None, setting="inpatient"):
    start, end = (None if hour is None else at(0) + timedelta(hours=hour) for hour in (first_hour, last_hour))
    return Stay(name, "p", setting=setting, start=start, end=end, status="finished" if end else "in-progress")


@pytest.mark.parametrize(
    ("stays", "named", "is_kept"),
    [
        ([], ("", ""), True),
        ([], ("a", "a"), True),
        ([], ("a", "b"), False),
        ([stay("a", 0)], ("", ""), True),
        ([stay("a", 0, 10), stay("b", 10)], ("a", "b"), True),
        ([stay("a", 0, 10, "emergency"), stay("b", 10)], ("a", "b"), True),
        ([stay("a", 0, None, "emergency"), stay("b", 10)], ("a", "b"), True),
        ([stay("a", 0, 10), stay("b", 990)], ("a", "b"), False),
        ([stay("a", 0, 10), stay("b", 990)], ("", ""), False),
        ([stay("a", 0), stay("b", 990)], ("a", "b"), False),
        ([stay("a", 0, 10, "emergency"), stay("b", 990)], ("a", "b"), False),
        ([stay("a", 0, None, "emergency"), stay("b", 990)], ("a", "b"), False),
        ([stay("a", 0, 10, "emergency"), stay("b", 990, None, "emergency")], ("", ""), False),
        ([stay("b", 990)], ("", "b"), False),
    ],
)
def test_the_second_scale_lasts_for_the_time_in_hospital_and_no_longer(stays, named, is_kept):
    chosen = result(1, "hypercapnic", "yes", encounter=named[0])
    last = panels([*stays, chosen, result(1000, "spo2", 89, encounter=named[1])])[-1]
    assert ("hypercapnic" in last.inputs) == is_kept
    assert "hypercapnic" not in last.stale


def observation(name, *codings, **elements):
    subject = {"reference": "Patient/p"}
    common = {"resourceType": "Observation", "id": name, "status": "final", "subject": subject}
    return common | {"effectiveDateTime": "2021-03-10T08:00:00Z"} | component(*codings) | elements


def concept(*codings):
    return {"coding": [{"system": system, "code": code} for system, code in codings]}


def component(*codings, **elements):
    return {"code": concept(*codings)} | elements


def quantity(value, code, system="http://unitsofmeasure.org"):
    return {"value": value, "system": system, "code": code}


def from_fhir(*resources):
    return list(fhir.read(ndjson(resources)))


ABSENT = concept(("http://terminology.hl7.org/CodeSystem/data-absent-reason", "not-performed"))


def test_a_panel_keeps_its_other_components_when_one_is_absent_or_refused():
    panel = (LOINC, "85354-9")
    pressures = [
        component((LOINC, "8480-6"), panel, valueQuantity=quantity(84, "mm[Hg]")),
        component((LOINC, "8462-4"), panel, dataAbsentReason=ABSENT),
        component((LOINC, "8478-0"), panel, valueQuantity=quantity(55, "266016", MDC)),
    ]
    oxygen = [
        component((LOINC, "3151-8"), valueQuantity=quantity(6, "L/min")),
        component((LOINC, "3150-0"), valueQuantity=quantity(400, "%")),
    ]
    records = from_fhir(
        observation("bp", panel, component=pressures),
        observation("sat", (LOINC, "59408-5"), (MDC, "150456"), valueQuantity=quantity(91, "%"), component=oxygen),
    )
    assert values(records) == [{"systolic_bp": 84, "mean_bp": 55, "spo2": 91, "on_oxygen": "yes"}]


def test_a_panels_members_are_read_also_when_it_contains_them():
    pulse = observation("hr", (LOINC, "8867-4"), valueQuantity=quantity(120, "/min"))
    rate = observation("rr", (LOINC, "9279-1"), valueQuantity=quantity(26, "/min"))
    members = [{"reference": "#hr"}, {"reference": "Observation/rr"}]
    records = from_fhir(observation("all", (LOINC, "85353-1"), contained=[pulse], hasMember=members), rate)
    assert values(records) == [{"heart_rate": 120, "respiratory_rate": 26}]


def test_the_uk_core_profiles_give_air_consciousness_and_the_scale():
    sub_scores = [
        component((SNOMED, "1104311000000102"), dataAbsentReason=ABSENT),
        component((SNOMED, "1104321000000108"), valueQuantity=quantity(0, "{ScoreOf}")),
    ]
    records = from_fhir(
        observation("air", (SNOMED, "722742002")),
        observation("acvpu", (SNOMED, "1104441000000107"), valueCodeableConcept=concept((SNOMED, "130987000"))),
        observation("total", (SNOMED, "1104051000000101"), valueInteger=3, component=sub_scores),
    )
    assert values(records) == [{"on_oxygen": "no", "consciousness": "confused", "hypercapnic": "yes"}]


def test_of_two_components_for_one_sign_the_graver_stands():
    pulses = [
        component((MDC, "147842"), valueQuantity=quantity(135, "/min")),
        component((MDC, "149530"), valueQuantity=quantity(88, "/min")),
    ]
    (panel,) = panels(from_fhir(observation("hr", (LOINC, "85353-1"), component=pulses, status="preliminary")))
    assert (panel.inputs["heart_rate"].value, panel.inputs["heart_rate"].preliminary) == (135, True)


def message(minute, *segments, order="K1", sent_second=30):
    header = f"MSH|^~\\&|MON|HOSP|||2021031008{minute:02}{sent_second}||ORU^R01|M{minute}{sent_second}|P|2.6"
    rows = [header, "PID|1||Z1^^^HOSP^MR", f"OBR|1||{order}||||2021031008{minute:02}00", *segments]
    return list(hl7v2.read("\r".join(rows).encode(), Settings()).records)


def obx(code, value, *, kind="NM", channel="", unit="", status="R"):
    return f"OBX|1|{kind}|{code}|{channel}|{value}|{unit}|||||{status}"


ECG = "147842^MDC_ECG_HEART_RATE^MDC"
OXIMETER = "149530^MDC_PULS_OXIM_PULS_RATE^MDC"


def used(records):
    charts = Charts()
    charts.add(records)
    return sorted(each.value for each in charts.chart(*charts.patients()).readings if each.verdict == "used")


@pytest.mark.parametrize("order", ["K1", ""])
@pytest.mark.parametrize("is_one_message", [True, False])
@pytest.mark.parametrize(
    ("one", "other"), [((ECG, "1.7.4.1"), (ECG, "1.7.4.2")), ((ECG, "1"), (ECG, "2")), ((ECG, ""), (OXIMETER, ""))]
)
def test_two_channels_of_one_sign_neither_displace_nor_withdraw_each_other(order, is_one_message, one, other):
    first = obx(one[0], 140, channel=one[1])
    second = obx(other[0], 90, channel=other[1])
    if is_one_message:
        records = message(0, first, second, order=order)
    else:
        records = message(0, first, order=order) + message(0, second, order=order, sent_second=31)
    assert used(records) == [90, 140]
    (panel,) = panels(records)
    assert (panel.inputs["heart_rate"].value, panel.inputs["heart_rate"].preliminary) == (140, True)
    for status in "XWD":
        lost = obx(other[0], "", channel=other[1], status=status)
        assert used(records + message(0, lost, order=order, sent_second=40)) == [140]
        assert used(message(0, first, order=order) + message(0, lost, order=order, sent_second=40)) == [140]
    validated = obx(other[0], 92, channel=other[1], status="F")
    assert used(records + message(0, validated, order=order, sent_second=40)) == [92, 140]


@pytest.mark.parametrize(("value", "status", "expected"), [(80, "F", [80, 131, 132]), ("", "X", [131, 132])])
def test_a_reading_of_one_minute_takes_nothing_from_another(value, status, expected):
    def at_minute(minute, value, status):
        return obx(ECG, value, status=status) + f"|||2021031008{minute:02}00"

    records = message(5, at_minute(1, 131, "R"), at_minute(2, 132, "R"))
    records += message(5, at_minute(3, value, status), sent_second=40)
    assert used(records) == expected


def test_a_flowsheets_rows_are_read_from_hl7():
    records = message(
        0,
        obx("85354-9^BP^LN", "^132^/^84", kind="SN", status="F"),
        obx("107117-4^O2 device^LN", "None (Room air)", kind="ST", status="F"),
        obx("80288-4^LOC^LN", "1^Alert^L~4^Confused^L", kind="CWE", status="F"),
        obx("8310-5^Temp^LN", 102.2, unit="266560^MDC_DIM_FAHR^MDC", status="F"),
    )
    expected = {"systolic_bp": 132, "diastolic_bp": 84, "on_oxygen": "no", "consciousness": "confused"}
    assert values(records) == [expected | {"temperature": 39}]


def test_words_may_correct_an_amount_of_oxygen():
    device = "107117-4^O2 device^LN"
    records = message(0, obx(device, "2 L/min", kind="ST", status="F"))
    records += message(0, obx(device, "Room air", kind="ST", status="C"), sent_second=50)
    assert course(records, "on_oxygen") == ["no"]


CHART = {"RR": "24", "SpO₂": "89", "SpO2 scale": "2", "O2 device": "N", "BP": "98/60 (72)", "Pulse": "112"}
CHART |= {"AVPU": "V", "Temp °F": "100.4"}
WIDE = f"patient,time,{','.join(CHART)}\np,2021-03-10 08:00,{','.join(CHART.values())}\n"
LONG = "patient,time,test,value\n" + "".join(f"p,2021-03-10 08:00,{title},{cell}\n" for title, cell in CHART.items())


@pytest.mark.parametrize("text", [WIDE, LONG])
def test_a_charts_titles_are_known_in_both_layouts(tmp_path, text):
    (tmp_path / "chart.csv").write_text(text, encoding="utf-8")
    expected = dict(zip(NAMES, (24, 89, "yes", "yes", 98, 60, 72, 112, "voice", 38), strict=True))
    batches = read_files([Portion(str(tmp_path / "chart.csv"))], Report(), Site(), ReadOptions())
    assert values([record for batch in batches for record in each_record(batch)]) == [expected]
