import json
from datetime import timedelta

import pytest
from live import ILL, WELL, ago, concept, labs, stay

from support import fhir_patient, ndjson, wardwatch
from wardwatch.adapters.monitor import Monitor, Settings
from wardwatch.engine import load
from wardwatch.engine.alerts import AlertPolicy
from wardwatch.training.data.history import load_history
from wardwatch.training.replay.burden import Replay

DEATH = [fhir_patient(), stay("p", 240, 0, hospitalization={"dischargeDisposition": concept("", "exp")})]
MIDDLING = {"ldh": 330, "crp": 50, "lymphocytes_pct": 15, "neutrophils_pct": 78}


@pytest.fixture
def burden(tmp_path):
    def of(*resources, delay=0, **policy):
        (tmp_path / "a.ndjson").write_bytes(ndjson([*DEATH, *resources]))
        replay = Replay(load_history(str(tmp_path / "a.ndjson")), load("lnlca"), timedelta(hours=delay))
        return replay.burden(AlertPolicy(**policy))

    return of


def test_a_result_counts_from_when_it_was_available(burden):
    assert burden(*labs(ILL, 72)).median_lead_days == 3
    assert burden(*labs(ILL, 72)).alerts_per_100_patient_days == 10
    assert burden(*labs(ILL, 72), delay=12).median_lead_days == 2.5
    assert burden(*labs(ILL, 72)[:3], labs(ILL, 72, issued=ago(48))[3]).median_lead_days == 2
    assert burden(*labs(ILL, 72, meta={"lastUpdated": ago(-5000)})).median_lead_days == 3
    assert burden(*labs(WELL, 99), *labs(ILL, 2, issued=ago(-1))).deaths_missed == 1


def test_an_alert_on_a_value_that_was_later_corrected_was_still_sent(burden):
    found = burden(*labs(ILL, 72, issued=ago(71)), *labs(WELL, 72, status="corrected", issued=ago(60)))
    assert (found.alerts, found.deaths_alerted) == (1, 0)


def test_thresholds_and_muting(burden):
    assert [burden(*labs(MIDDLING, 72), threshold=each).alerts for each in (None, 0.2, 0.6)] == [0, 1, 0]
    swings = [
        each
        for values, hours in zip([ILL, WELL, WELL] * 2, range(100, 0, -10), strict=False)
        for each in labs(values, hours)
    ]
    assert [burden(*swings, mute_hours=each).alerts for each in (0, 24, 48)] == [2, 2, 1]
    assert burden(*labs(MIDDLING, 72), *labs(ILL, 60), threshold=0.2, mute_hours=48).alerts == 2


def test_tongji_with_lnlca(data, tmp_path):
    run = wardwatch(
        "replay", "tongji", "--data", data, "--model", "lnlca", "--budget", 3, "--format", "json", cwd=tmp_path
    )
    figures = json.loads(run.out)
    own = figures["burden"]
    assert own["deaths_alerted"] >= 0.95 * figures["scorable_deaths"]
    assert 4 <= own["median_lead_days"] <= 5
    assert own["alerts_per_alerted_patient"] <= 1.5
    assert figures["by_muting"]["Every high result"]["alerts_per_alerted_patient"] == pytest.approx(3.6, abs=0.2)
    assert figures["unit_alarms"] == {}
    replay, chosen = Replay(load_history("tongji", data), load("lnlca")), figures["within_budget"]["settings"]
    rates = [replay.burden(AlertPolicy(**chosen | {"threshold": chosen["threshold"] - step})) for step in (0, 0.01)]
    assert rates[0].alerts_per_100_patient_days <= 3 < rates[1].alerts_per_100_patient_days
    assert "tongji-" not in next(tmp_path.glob("*/report.html")).read_text()


def test_it_sends_what_the_live_ward_sends(data, tmp_path):
    history, policy = load_history("tongji", data), {"threshold": 0.3, "mute_hours": 24}
    history = type(history)(history.charts, history.patients[::6])
    settings, now = Settings(ward={"cohort": "all", "database": str(tmp_path / "w.db")}, alerts=policy), None
    monitor = Monitor(settings, clock=lambda: now or history.charts.chart("tongji-001").labs[0].time)
    for chart in map(history.charts.chart, history.patients):
        monitor.receive(type(each)(each.id, each.birth_date, each.sex) for each in chart.details)
        for now in sorted({each.time for each in chart.labs}):
            monitor.receive(each.result for each in chart.labs if each.time == now)
    paged = sum(bool(alert.paged) for alert in monitor.alerts(closed=True))
    monitor.stop()
    assert Replay(history, load()).burden(AlertPolicy(**policy)).alerts == paged > 20


def test_a_cohort_without_real_times_is_refused(data, tmp_path):
    run = wardwatch("replay", "mangalore", "--data", data, cwd=tmp_path)
    assert (run.status, "real times" in run.err) == (2, True)
