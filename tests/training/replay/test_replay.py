import json
from datetime import timedelta
from itertools import islice

import pytest
from live import ILL, WELL, ago, concept, labs, stay

from support import fhir_patient, ndjson, wardwatch
from wardwatch.adapters.monitor import Monitor, Settings
from wardwatch.engine import load
from wardwatch.engine.alerts import AlertPolicy
from wardwatch.engine.records import Result
from wardwatch.engine.site import Site
from wardwatch.training.cohorts import cohort_path, physionet
from wardwatch.training.data.dataset import TrainingError
from wardwatch.training.data.history import history_of, load_history
from wardwatch.training.replay.burden import Replay
from wardwatch.training.replay.report import replay_report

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
        "replay", "tongji", "--data", data, "--model", "lnlca", "--budget", 6, "--format", "json", cwd=tmp_path
    )
    figures = json.loads(run.out)
    by_source = figures["by_source"]
    risk = by_source["risk"]
    assert risk["deaths_alerted"] >= 0.95 * (risk["deaths_alerted"] + risk["scorable_deaths_missed"])
    assert 4 <= risk["median_lead_days"] <= 5
    assert risk["alerts_per_alerted_patient"] <= 1.5
    assert by_source["news2"]["alerts"] == 0 < by_source["critical"]["alerts"]
    assert by_source["all"] == figures["burden"]
    assert by_source["all"]["deaths_alerted"] > risk["deaths_alerted"]
    assert "there are no vital signs here" in " ".join(figures["verdict"])
    assert figures["by_muting"]["Every high result"]["alerts_per_alerted_patient"] == pytest.approx(3.6, abs=0.2)
    assert figures["unit_alarms"] == {}
    replay, chosen = Replay(load_history("tongji", data), load("lnlca")), figures["within_budget"]["settings"]
    rates = [replay.burden(AlertPolicy(**chosen | {"threshold": chosen["threshold"] - step})) for step in (0, 0.01)]
    assert rates[0].alerts_per_100_patient_days <= 6 < rates[1].alerts_per_100_patient_days
    assert "tongji-" not in next(tmp_path.glob("*/report.html")).read_text()


def test_a_part_of_physionet_with_news2(data):
    archive = cohort_path("physionet-a", data)
    records = dict(islice(physionet.records_in(archive).items(), 40))
    history = history_of(physionet.cohort_of(records, archive.with_name("Outcomes-a.txt")), Site())
    figures = json.loads(replay_report(history, load("news2"), AlertPolicy()).json())
    assert (figures["patients"], figures["patient_days"]) == (40, 80)
    assert "These are ICU patients" in " ".join(figures["verdict"])
    assert (figures["by_threshold"], figures["by_muting"]) == ({}, {})
    news2, critical, both = (figures["by_source"].pop(each) for each in ("news2", "critical", "news2_and_critical"))
    assert (figures["by_source"], figures["burden"]) == ({}, both)
    assert news2["deaths_alerted"] == figures["deaths"] > 0
    assert 0 < critical["survivors_alerted"] < news2["survivors_alerted"] <= both["survivors_alerted"]
    # A coma scores 3 by itself, and so does a systolic pressure of 90.
    grave = {"gcs": 14, "systolic_bp": 90}
    results = (each.result for chart in history.charts.each(history.patients) for each in chart.others)
    must_alert = {each.patient for each in results if each.code in grave and each.value <= grave[each.code]}
    assert 20 < len(must_alert) <= news2["patients_alerted"]


@pytest.fixture
def replayed(tmp_path):
    """Ten days of one synthetic patient, whose risk is middling, and who has two collapses."""

    def of(model="lnlca", budget=None, **policy):
        (tmp_path / "a.ndjson").write_bytes(ndjson([*DEATH, *labs(MIDDLING, 200)]))
        history = load_history(str(tmp_path / "a.ndjson"))
        for hours, spo2 in {150: 80, 140: 98, 130: 98, 48: 80}.items():
            history.charts.add([Result("p", ago(hours), "spo2", spo2)])
        return json.loads(replay_report(history, load(model), AlertPolicy(**policy), budget).json())

    return of


def test_a_model_of_labs_is_replayed_beside_news2(replayed):
    figures = replayed(threshold=0.2)
    alerts = {name: each["alerts"] for name, each in figures["by_source"].items()}
    assert alerts == {"risk": 1, "news2": 2, "critical": 0, "news2_and_critical": 2, "all": 3}
    assert [figures["by_threshold"][each]["alerts"] for each in ("0.2", "0.9")] == [3, 2]
    assert replayed(threshold=0.2, raised_by=["risk"])["burden"] == figures["by_source"]["risk"]


def test_a_budget_counts_every_alert_and_says_when_news2_alone_overspends_it(replayed):
    assert replayed(budget=25)["within_budget"]["burden"]["alerts"] == 2
    figures = replayed(budget=5)
    assert figures["within_budget"] is None
    assert "only for the risk, and NEWS2 alone would send 20.0" in " ".join(figures["verdict"])
    assert figures["risk_alone_within_budget"]["burden"]["alerts"] == 0


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"model": "news2", "budget": 5}, "no threshold to choose"),
        ({"model": "news2", "threshold": 0.5}, "no threshold to choose"),
        ({"budget": 5, "raised_by": ["news2"]}, 'leaves out "risk"'),
    ],
)
def test_a_threshold_is_only_for_a_risk(replayed, asked, words):
    with pytest.raises(TrainingError, match=words):
        replayed(**asked)


def test_it_says_when_a_model_scores_nobody_or_no_stay_has_a_ward(replayed):
    said = " ".join(replayed("cart", units={"ICU": []})["verdict"])
    assert "cart could score nobody" in said
    assert "1 stays name no ward" in said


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
