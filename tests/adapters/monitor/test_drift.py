import re
from collections import defaultdict
from copy import deepcopy
from datetime import timedelta
from itertools import groupby
from random import Random

import pytest
from live import NOW, WELL, admitted, labs
from served import configure, serving
from servers import wait_for

from support import bundle, wardwatch
from wardwatch.adapters.monitor import Monitor, Settings
from wardwatch.engine import Patient, Result, Site, Stay, load
from wardwatch.engine.drift import UnitWatch, patient_mark
from wardwatch.engine.timeline.validation import ResultValidator
from wardwatch.training.cohorts import POOLED, load_cohort


@pytest.mark.parametrize("cohort", [*POOLED, "divine-wave1"])
def test_real_results_raise_no_alarm_until_crp_shifts_tenfold(cohort, data):
    validator, streams = ResultValidator(Site()), defaultdict(list)
    for reading in sorted(validator.read(load_cohort(cohort, data).results), key=lambda each: each.time):
        if sent := validator.as_sent(reading):
            streams[sent[0]].append((patient_mark(reading.result.patient), sent[1], reading.time.timestamp()))
    waits = []
    for name in load().feeding & streams.keys():
        watch, stream = UnitWatch(name), streams[name]
        for position, result in enumerate(stream):
            watch.add(*result)
            assert not watch.alarm, (name, position)
            if name in ("crp", "hs_crp") and 80 <= position < len(stream) - 50 and not position % 20:
                for factor in (10, 0.1):
                    shifted, later = deepcopy(watch), enumerate(stream[position + 1 :], 1)
                    alarmed = (
                        n
                        for n, (who, value, at) in later
                        if shifted.add(who, value and value * factor, at) or shifted.alarm
                    )
                    waits.append(next(alarmed, len(stream)))
    print(
        cohort,
        len(waits),
        "shifts, caught after",
        sorted(waits)[len(waits) // 2],
        "results and at most",
        sorted(waits)[-4:],
    )
    assert max(waits) <= 50


def test_a_back_fill_by_patient_raises_no_alarm(data, tmp_path):
    """Tongji's file has all its survivors first."""
    cohort = load_cohort("tongji", data)
    monitor = Monitor(Settings(ward={"cohort": "all", "database": str(tmp_path / "w.db")}))
    monitor.receive([*cohort.patients, *cohort.stays])
    for _, results in groupby(cohort.results, lambda each: each.patient):
        monitor.receive(results)
        assert monitor.run("drift")
        assert not monitor.drift().alarms
    monitor.stop()


def test_the_ward_says_so_everywhere_and_the_baseline_can_be_renewed(database, tmp_path):
    chance, names = Random(0), map(str, range(10**6))

    def push(count, factor=1):
        for _, name in zip(range(count), names, strict=False):
            values = WELL | {"crp": round(factor * 80 * chance.lognormvariate(0, 0.7), 1)}
            client.post("/fhir", json=bundle([*admitted(name), *labs(values, 2, name)]))

    def faults():
        return client.get("/health").json()["faults"]

    configure(tmp_path, {"database": database, "sweep_seconds": 0.1})
    with serving(tmp_path) as (_, client, _):
        push(90)
        wait_for(lambda: 'wardwatch_drift_alarm{input="crp"} 0.0' in client.get("/metrics").text)
    with serving(tmp_path) as (_, client, _):
        push(50, factor=10)
        assert re.fullmatch("crp: .* its unit had changed", wait_for(faults)["drift"])
        assert 'wardwatch_drift_alarm{input="crp"} 1.0' in client.get("/metrics").text
        assert "RISKS MAY BE WRONG. Ask the laboratory about CRP" in client.get("/").text
        view = client.post("/cds-services/wardwatch", json={"hook": "patient-view", "context": {"patientId": "1"}})
        assert view.json()["cards"][0]["summary"].startswith("Lab units in doubt")
        assert client.get("/health?ready=true").is_success
        assert wardwatch("store", "baseline", "--input", "crp", cwd=tmp_path).status == 0
        wait_for(lambda: not faults())


def test_an_alarm_lasts_as_long_as_the_shift():
    chance, watch, states = Random(0), UnitWatch("crp"), []
    for factor, count in ((1, 100), (0.1, 60), (0.1, 2000), (1, 60), (None, 30)):
        for number in range(count):
            watch.add(number % 256, factor and factor * 60 * chance.lognormvariate(0, 0.8), 0)
        states.append(bool(watch.alarm))
    assert states == [False, True, True, False, True]


def test_missing_labs_the_risk_mix_and_deaths_are_compared_with_the_first_admissions(database):
    events, chance, numbers = [], Random(0), iter(range(10**6))
    monitor = Monitor(Settings(ward={"cohort": "all", "database": database}), events.append)

    def admit(count, usual, odds=1):
        records = []
        for _, number in zip(range(count), numbers, strict=False):
            name, time = str(number), NOW - timedelta(hours=999 - number)
            values = {lab: round(value * chance.lognormvariate(0, 0.3), 2) for lab, value in usual.items()}
            died = chance.random() < odds * load().score(values | {"age": NOW.year - 1950}).probability
            records += [Patient(name, "1950-01-01"), Stay(name, name, time, time + timedelta(hours=9), died=died)]
            records += (Result(name, time, *each) for each in values.items())
        monitor.receive(records)
        assert monitor.run()
        return " ".join(monitor.drift().notices)

    usual = {"crp": 60, "ldh": 330, "platelets": 200, "urea_nitrogen": 20}
    assert admit(320, usual) == ""
    assert monitor.drift().observed_deaths == pytest.approx(monitor.drift().expected_deaths, rel=0.3)
    said = admit(200, {"crp": 60, "ldh": 1500, "urea_nitrogen": 40}, odds=0.2)
    assert [
        each
        for each in ("100% of recent admissions lack platelets", "are high risk", "run too high")
        if each not in said
    ] == []
    assert "ldh" in [each.data["input"] for each in events if each.type == "drift.alarm"]
    monitor.stop()
