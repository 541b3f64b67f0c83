"""`wardwatch replay` of one long stay with vital signs every five minutes, and of many short stays."""

import random
from datetime import UTC, datetime, timedelta

from harness import per_call, show

from wardwatch.engine import load
from wardwatch.engine.alerts import AlertPolicy
from wardwatch.engine.records import Patient, Result, Stay
from wardwatch.engine.timeline.filing import Charts
from wardwatch.training.data.history import History
from wardwatch.training.replay.burden import Replay

ADMISSION = datetime(2021, 3, 1, 6, tzinfo=UTC)
VITAL_SIGNS = {"heart_rate": 95, "respiratory_rate": 22, "systolic_bp": 115, "spo2": 93, "temperature": 37.6}
SETTLED = {"heart_rate": 75, "respiratory_rate": 16, "systolic_bp": 125, "spo2": 97, "temperature": 37.0}
LABS = {"crp": 90, "ldh": 380, "lymphocytes_abs": 0.8, "urea_nitrogen": 28, "creatinine": 1.2, "platelets": 190}


def stay(patient, days, between_vital_signs):
    """Yield one stay whose NEWS2 calls for a response for six hours in twelve.

    Its daily labs are reported an hour late, and are bad for two days in six.
    """
    generator = random.Random(patient)
    end = ADMISSION + timedelta(days=days)
    yield Patient(patient, "1948-05-01", "male")
    yield Stay(f"{patient}-stay", patient, ADMISSION, end, finished=True)
    for step in range((end - ADMISSION) // between_vital_signs):
        time = ADMISSION + step * between_vital_signs
        is_settled = (time - ADMISSION) // timedelta(hours=6) % 2
        for name, usual in (SETTLED if is_settled else VITAL_SIGNS).items():
            yield Result(
                patient, time, name, round(usual * generator.uniform(0.98, 1.02), 1), id=f"{patient}{step}{name}"
            )
    for day in range(days):
        time = ADMISSION + timedelta(days=day, minutes=32)
        for name, usual in LABS.items():
            factor = 3 if day % 6 in (2, 3) and name in ("crp", "ldh", "urea_nitrogen") else generator.uniform(0.3, 0.6)
            issued = time + timedelta(hours=1)
            yield Result(patient, time, name, round(usual * factor, 2), id=f"{patient}-{day}{name}", issued=issued)


def seconds_to_replay(patients, days, between_vital_signs, model="covid-pooled"):
    names = [f"p{number}-" for number in range(patients)]
    charts = Charts()
    charts.add(record for name in names for record in stay(name, days, between_vital_signs))
    model = load(model)
    return per_call(lambda: Replay(History(charts, names), model).burden(AlertPolicy()), repeat=2)


def run():
    week = seconds_to_replay(1, 7, timedelta(minutes=5))
    show("Replay of 7 days with 5-minute vital signs", week)
    for days in (14, 28):
        seconds = seconds_to_replay(1, days, timedelta(minutes=5))
        show(f"Replay of {days} days", seconds, f"{days // 7} times the 7 days", week * days / 7)
    show("Replay of 1,000 stays of 3 days", seconds_to_replay(1000, 3, timedelta(hours=8)))
