"""Replay pages when the live ward does, and for the same reasons. All these patients are synthetic."""

import random
from datetime import UTC, datetime, timedelta
from itertools import groupby

import pytest
from msgspec.structs import replace

from wardwatch.adapters.monitor import Monitor, Settings
from wardwatch.engine import load
from wardwatch.engine.records import Patient, Result, Stay
from wardwatch.engine.timeline.artefacts import CONFIRMED_AFTER
from wardwatch.engine.timeline.filing import Charts
from wardwatch.training.data.history import History
from wardwatch.training.replay.burden import Replay

ADMISSION = datetime(2021, 3, 1, tzinfo=UTC)
# Each input's value when the patient is well, ill and gravely ill.
SIGNS = {
    "respiratory_rate": (16, 23, 32),
    "spo2": (97, 93, 84),
    "heart_rate": (75, 115, 140),
    "systolic_bp": (125, 98, 80),
    "gcs": (15, 15, 12),
    # It lasts for the whole stay.
    "hypercapnic": ("no", "yes", "no"),
    # NEWS2 does not take it, so it must not keep another reading waiting.
    "diastolic_bp": (80, 60, 40),
}
OF_THE_MODEL = {
    "ldh": (180, 420, 800),
    "crp": (5, 60, 200),
    "lymphocytes_pct": (30, 12, 3),
    "neutrophils_pct": (60, 80, 92),
}
BESIDE = {"potassium": (4.1, 6.6, 7.4), "lactate": (1, 2.5, 6), "wbc": (7, 3, 0.4)}
POLICIES = [{}, {"threshold": 0.3, "mute_hours": 12, "rise_hours": 6}, {"units": {"ICU": ["critical"], "Theatre": []}}]


def feed(patient, generator, *, steps=30):
    """Return what is sent about one patient, each record with its time. Some feeds are orderly, and some are not."""
    sent = [(ADMISSION, Patient(patient, "1950-01-01", "male"))]
    stay = Stay(f"{patient}-1", patient, ADMISSION, ward="East", version="1", updated=ADMISSION)
    sent.append((ADMISSION, stay))
    disorder = generator.choice([0, 0.03, 0.15])
    time = ADMISSION
    severity = 0
    for step in range(steps):
        time += timedelta(minutes=generator.choice([5, 13, 45, 170, 400]))
        if generator.random() < 0.3:
            severity = generator.choice([0, 0, 1, 2])
        if generator.random() < 0.1:
            moved = time - timedelta(seconds=90)
            ward = generator.choice(["East", "ICU", "Theatre"])
            sent.append((moved, replace(stay, ward=ward, version=str(step + 2), updated=moved)))
        inputs = generator.choice([SIGNS, SIGNS, SIGNS, OF_THE_MODEL, OF_THE_MODEL, BESIDE])
        status = "preliminary" if inputs is SIGNS and generator.random() < 0.5 else "final"
        for name in generator.sample(list(inputs), generator.choice([1, len(inputs), len(inputs)])):
            value = inputs[name][2 if generator.random() < 0.05 else severity]
            issued = time + timedelta(minutes=generator.choice([30, 600]) if generator.random() < disorder else 0)
            result = Result(patient, time, name, value, id=f"{patient}-{step}{name}", issued=issued, status=status)
            sent.append((issued, result))
            if generator.random() < disorder:
                corrected = issued + timedelta(hours=generator.choice([1, 9]))
                change = generator.choice([{"value": inputs[name][0]}, {"value": -5}, {"status": "entered-in-error"}])
                sent.append((corrected, replace(result, **{"status": "corrected", "issued": corrected, **change})))
    end = max(time for time, _ in sent) + timedelta(hours=1)
    sent.append((end, replace(stay, end=end, finished=True, version=str(steps + 2), updated=end)))
    return sorted(sent, key=lambda each: each[0])


def paged_live(settings, feeds):
    now = ADMISSION
    monitor = Monitor(settings, clock=lambda: now)
    try:
        for sent in feeds.values():
            now = ADMISSION
            # The sweep runs whenever a reading may have waited long enough.
            sweeps = sorted(
                {time + CONFIRMED_AFTER for time, each in sent if getattr(each, "status", "") == "preliminary"}
            )
            for time, arriving in groupby(sent, key=lambda each: each[0]):
                while sweeps and sweeps[0] < time:
                    now = sweeps.pop(0)
                    assert monitor.run("sweep")
                now = time
                monitor.receive(record for _, record in arriving)
        return [alert for alert in monitor.alerts(closed=True) if alert.paged]
    finally:
        monitor.stop()


def told(alerts):
    return sorted(
        (each.patient, each.paged, each.time, each.reasons, each.findings, each.probability, each.state == "withdrawn")
        for each in alerts
    )


def paged_both_ways(model, policy, seeds, database):
    settings = Settings(
        ward={"model": model, "database": str(database)}, alerts=policy, windows={"lab_hours": 20, "vital_hours": 6}
    )
    feeds = {f"p{seed}": feed(f"p{seed}", random.Random(seed)) for seed in seeds}
    charts = Charts(settings)
    charts.add(record for sent in feeds.values() for _, record in sent)
    stays = Replay(History(charts, list(feeds)), load(model)).observed(settings.alerts)
    return [alert for stay in stays for alert in stay.paged(settings.alerts)], paged_live(settings, feeds)


@pytest.mark.parametrize("policy", POLICIES, ids=["default", "muted", "units"])
@pytest.mark.parametrize("model", ["lnlca", "covid-pooled", "news2"])
def test_replay_pages_as_the_live_ward_does(model, policy, tmp_path):
    first = 4 * POLICIES.index(policy)
    replayed, live = paged_both_ways(model, policy, range(first, first + 4), tmp_path / "ward.db")
    assert told(replayed) == told(live)
    reasons = {reason for alert in live for reason in alert.reasons}
    assert reasons >= ({"news2", "critical"} if model == "news2" else {"news2", "critical", "high"})


@pytest.mark.parametrize(("later", "minutes"), [([], [20]), ([("spo2", 97)], []), ([("diastolic_bp", 70)], [20])])
def test_an_unvalidated_reading_pages_once_the_monitor_has_been_silent(later, minutes):
    time = ADMISSION + timedelta(hours=1)
    charts = Charts()
    charts.add([Patient("p", "1950-01-01"), Stay("s", "p", ADMISSION, ADMISSION + timedelta(days=1), finished=True)])
    charts.add(
        [Result("p", time - timedelta(minutes=5), "spo2", 97), Result("p", time, "spo2", 70, status="preliminary")]
    )
    charts.add(Result("p", time + timedelta(minutes=5), name, value, status="preliminary") for name, value in later)
    policy = Settings().alerts
    (stay,) = Replay(History(charts, ["p"]), load("lnlca")).observed(policy)
    assert [(alert.paged - time) / timedelta(minutes=1) for alert in stay.paged(policy)] == minutes
