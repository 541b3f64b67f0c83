"""The watch on units, where a few very sick patients have many draws."""

import tarfile
from collections import defaultdict
from copy import deepcopy
from random import Random

import msgspec
import pytest

from wardwatch.engine.drift import UnitWatch, patient_mark

PHYSIONET_LABS = {
    "Lactate": "lactate",
    "AST": "ast",
    "ALT": "alt",
    "Bilirubin": "bilirubin_total",
    "BUN": "urea_nitrogen",
    "Creatinine": "creatinine",
    "Platelets": "platelets",
    "WBC": "wbc",
    "TroponinT": "troponin_t",
}


@pytest.fixture(scope="module")
def physionet(data):
    """Each patient of set A, with their results' inputs, values and seconds since admission."""
    patients = {}
    with tarfile.open(data / "cohorts" / "physionet2012" / "set-a.tar.gz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            rows = (line.split(",") for line in archive.extractfile(member).read().decode().splitlines())
            patients[member.name[-10:-4]] = [
                (PHYSIONET_LABS[name], float(value), 3600 * int(time[:2]) + 60 * int(time[3:]))
                for time, name, value in rows
                if name in PHYSIONET_LABS and float(value) >= 0
            ]
    return sorted(patients.items())


def results_until_alarm(watch, later, factor):
    watch = deepcopy(watch)
    for count, (time, mark, value) in enumerate(later, 1):
        watch.add(mark, value * factor, time)
        if watch.alarm:
            return count
    return None


@pytest.mark.parametrize("admissions_a_day", [1, 10])
def test_intensive_care_raises_no_alarm_until_a_unit_shifts_tenfold(physionet, admissions_a_day):
    streams = defaultdict(list)
    for number, (patient, results) in enumerate(physionet):
        for name, value, seconds in results:
            streams[name].append((seconds + number * 86400 / admissions_a_day, patient_mark(patient), value))
    for name, stream in streams.items():
        stream.sort()
        watch = UnitWatch(name)
        for position, (time, mark, value) in enumerate(stream, 1):
            watch.add(mark, value, time)
            assert not watch.alarm, (name, position)
            if name in ("lactate", "ast") and position % 1000 == 0:
                later = stream[position : position + 300]
                assert len(later) < 300 or all(results_until_alarm(watch, later, factor) for factor in (10, 0.1))


def test_one_patients_many_draws_raise_no_alarm():
    chance = Random(0)
    watch = UnitWatch("lactate")
    for patient in range(200):
        watch.add(patient, 1.5 * chance.lognormvariate(0, 0.3), 0)
    for draw in range(500):
        watch.add(250 + draw % 3, 14.0, 0)
        assert not watch.alarm


def test_a_stored_window_that_one_patient_fills_is_read_and_recovers():
    stored = {
        "input": "lactate",
        "baseline": [1.5] * 300,
        "levels": [0.405] * 3,
        "recent": [[mark, 1.5] for mark in range(8)] + [[99, 14.0]] * 32,
        "ratio": 9.3,
        "alarm": "recent results run higher than before, as if its unit had changed",
        "newest": 0.0,
        "late_share": 0.0,
    }
    watch = msgspec.convert(stored, UnitWatch)
    for mark in range(99, 130):
        watch.add(mark, 1.5, 0)
    assert not watch.alarm
