"""Playing a window at each arrival gives what rebuilding the whole chart gives, at a cost that is linear."""

import json
import random
from datetime import UTC, datetime, timedelta
from itertools import groupby

import pytest
from msgspec.structs import replace

from wardwatch.engine import Ward, load
from wardwatch.engine.alerts import AlertPolicy, Course, review
from wardwatch.engine.models.folder import assemble
from wardwatch.engine.models.manifest import Manifest
from wardwatch.engine.records import Patient, Result, Stay
from wardwatch.engine.site import Site
from wardwatch.engine.timeline.filing import Charts
from wardwatch.training.data.history import History, load_history
from wardwatch.training.replay.alerting import ObservedStay
from wardwatch.training.replay.burden import Replay
from wardwatch.training.replay.window import Arrived

ADMISSION = datetime(2021, 3, 1, tzinfo=UTC)
SHORT_WINDOWS = Site(windows={"lab_hours": 10, "vital_hours": 4})
USUAL = {"crp": 40, "ldh": 260, "heart_rate": 80, "respiratory_rate": 16}
POLICIES = [AlertPolicy(), AlertPolicy(threshold=0.3, mute_hours=12, rise_hours=6)]


def model_of(names, trigger):
    analytes = SHORT_WINDOWS.analytes
    coefficients = {name: 9 / USUAL[name] / len(names) for name in names}
    weights = {"form": "logistic", "intercept": -12, "coefficients": coefficients}
    fields = load("lnlca").manifest.model_dump(include={"name", "version", "title", "bands", "population", "source"})
    inputs = [{"name": name, "unit": analytes[name].unit, "reference": USUAL[name]} for name in names]
    manifest = Manifest(**fields, scorer="nomogram", inputs=inputs, trigger=trigger)
    return assemble(manifest, json.dumps(weights | {"points": {"at_even_odds": 10, "per_logit": 1}}).encode())


MODELS = {
    "labs": model_of(list(USUAL), "labs"),
    "vitals": model_of(["heart_rate", "respiratory_rate"], "vitals"),
    "both": model_of(list(USUAL), "both"),
}


def stay(patient, days):
    end = ADMISSION + timedelta(days=days)
    return [Patient(patient, "1950-01-01", "male"), Stay(f"{patient}-1", patient, ADMISSION, end, finished=True)]


def eventful_results(patient, generator):
    """Results that come late, and are corrected, moved in time or withdrawn, as the patient worsens and recovers."""
    time = ADMISSION
    severity = 1
    for step in range(45):
        time += timedelta(minutes=generator.choice([10, 50, 110, 200]))
        if generator.random() < 0.2:
            severity = generator.choice([0.9, 1, 1.3, 1.7])
        for name in generator.sample(list(USUAL), 3):
            issued = time + timedelta(minutes=generator.choice([0, 0, 0, 0, 30, 900]))
            result = Result(patient, time, name, USUAL[name] * severity, id=f"{patient}{step}{name}", issued=issued)
            yield result
            change = generator.choice(
                [
                    {"value": USUAL[name] * 1.0, "status": "corrected"},
                    {"time": time - timedelta(hours=generator.choice([1, 20])), "status": "corrected"},
                    {"status": "entered-in-error"},
                    {"value": -5.0, "status": "corrected"},
                ]
            )
            if generator.random() < 0.1:
                yield replace(result, issued=issued + timedelta(hours=generator.choice([1, 30])), **change)


def paged_by_rebuilding(model, patient, background, results, end, policy):
    ward = Ward(model, SHORT_WINDOWS, every_measurement=True)
    ward.add(background)
    alerts = []
    for now, arriving in groupby(sorted(results, key=lambda each: each.issued), key=lambda each: each.issued):
        if now <= end:
            ward.charts.add(arriving)
            chart = ward.charts.chart(patient)
            alerts = review(policy, alerts, Course(chart, ward.assess(chart), ward.site), now)
    return [alert for alert in alerts if alert.paged]


def told(alerts):
    return [(each.id, each.paged, each.time, each.reasons, each.state, each.probability) for each in alerts]


@pytest.mark.parametrize("trigger", MODELS)
def test_a_window_pages_as_the_whole_chart_does(trigger):
    model = MODELS[trigger]
    results = {f"p{seed}": list(eventful_results(f"p{seed}", random.Random(seed))) for seed in range(4)}
    charts = Charts(SHORT_WINDOWS)
    for patient, own in results.items():
        charts.add([*stay(patient, 6), *own])
    replay = Replay(History(charts, list(results)), model)
    pages = 0
    for number, (replayed, (patient, own)) in enumerate(zip(replay.stays, results.items(), strict=True)):
        policy = POLICIES[number % 2]
        expected = paged_by_rebuilding(model, patient, stay(patient, 6), own, replayed.end, policy)
        assert told(ObservedStay(replayed, policy.rise_hours).paged(policy)) == told(expected)
        pages += len(expected)
    assert pages >= 4


@pytest.mark.parametrize("trigger", MODELS)
def test_the_results_that_are_read_grow_as_the_stay_does(trigger, monkeypatch):
    sizes = []
    within = Arrived.within

    def counted(arrived, window):
        sizes.append(len(list(within(arrived, window))))
        return within(arrived, window)

    monkeypatch.setattr(Arrived, "within", counted)
    totals = []
    for days in (4, 8):
        charts = Charts(SHORT_WINDOWS)
        charts.add(stay("p", days))
        for hour in range(days * 24):
            names = USUAL if hour % 6 == 0 else ["heart_rate", "respiratory_rate"]
            time = ADMISSION + timedelta(hours=hour)
            # The pulse comes late, so that the ward never has just the start of the final chart.
            issued = {"heart_rate": time + timedelta(minutes=90)}
            charts.add(Result("p", time, name, USUAL[name], issued=issued.get(name)) for name in names)
        sizes.clear()
        Replay(History(charts, ["p"]), MODELS[trigger])
        totals.append(sum(sizes))
    assert 0 < totals[1] < 2.3 * totals[0]


def hl7(event, sent, *segments):
    header = f"MSH|^~\\&|LAB|H|WW|H|{sent}||{event}|{sent}|P|2.5"
    return "\r".join([header, "PID|1||p||||19500101|M", *segments]) + "\r"


def test_an_order_that_is_cancelled_by_its_obr_alone_warns_of_nothing(tmp_path):
    def order(reported, status):
        return "OBR|1||F1|PANEL|||202103020800" + "|" * 15 + f"{reported}|||{status}"

    def visit(disposition="", left=""):
        return "PV1|1|I" + "|" * 17 + "V1" + "|" * 17 + disposition + "|" * 8 + f"202103010800|{left}"

    values = {"2532-0": (900, "U/L"), "1988-5": (200, "mg/L"), "736-9": (3, "%"), "770-8": (93, "%")}
    results = [f"OBX|1|NM|{code}^^LN||{value}|{unit}|||||F" for code, (value, unit) in values.items()]
    messages = [
        hl7("ADT^A01", "202103010800", visit()),
        hl7("ORU^R01", "202103020900", order("202103020900", "F"), *results),
        hl7("ADT^A03", "202103100800", visit("20", "202103100800")),
    ]

    def burden(*more):
        (tmp_path / "feed.hl7").write_text("".join([*messages, *more]))
        found = Replay(load_history(str(tmp_path / "feed.hl7")), load("lnlca")).burden(AlertPolicy())
        return found.alerts, found.deaths_alerted

    assert burden() == (1, 1)
    assert burden(hl7("ORU^R01", "202103081000", order("202103081000", "X"))) == (1, 0)
