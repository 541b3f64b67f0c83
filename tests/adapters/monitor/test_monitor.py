import asyncio
import hmac
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from live import ILL, NOW, WELL, admitted, concept, diagnosis, labs, stay
from servers import wait_for
from sqlalchemy import select

from support import LOINC, bundle, fhir_patient
from wardwatch.adapters.fhir import read
from wardwatch.adapters.monitor import Monitor, Settings
from wardwatch.adapters.store import erasure, schema
from wardwatch.engine.errors import SettingsError


class Watch:
    """A monitor of the test's server, run by hand."""

    def __init__(self, ehr, database):
        self.ehr, self.events, self.now = ehr, [], NOW
        ward = {"model": "lnlca", "cohort": "covid", "silent_models": ["yan-tree"], "database": database}
        self.monitor = Monitor(Settings(ward=ward, fhir={"url": ehr.url}), self.events.append, clock=lambda: self.now)

    def after(self, *resources, jobs=()):
        """The news, other than assessments, that follows from some resources."""
        self.events.clear()
        self.ehr.put(*resources)
        assert self.monitor.run(*jobs), self.monitor.health()
        assert self.monitor.run(), self.monitor.health()
        return [event.type for event in self.events if not event.type.startswith("assessment")]

    def bands(self, patient="p"):
        return [each["band"] for each in self.monitor.assessments(patient) or ()]


@pytest.fixture
def watch(ehr, database):
    watch = Watch(ehr, database)
    yield watch
    watch.monitor.stop()


@pytest.fixture
def alerted(watch):
    watch.after(*admitted(), *labs(WELL, 30))
    assert watch.after(*labs(ILL, 20)) == ["alert.raised"]
    return watch


def test_history_is_shown_and_pages_nobody(watch):
    assert watch.after(*admitted(), *labs(ILL, 2)) == []
    assert [(alert.band, alert.paged) for alert in watch.monitor.alerts()] == [("high", None)]


def test_one_alert_an_episode_and_another_after_recovery(alerted):
    assert alerted.after(*labs(ILL, 17)) == alerted.after(*labs(ILL, 14)) == alerted.after(*labs(ILL, 11)) == []
    assert alerted.after(*labs(WELL, 8), *labs(WELL, 5)) == ["alert.resolved"]
    assert alerted.after(*labs(ILL, 2)) == ["alert.raised"]
    assert len(alerted.monitor.assessments("p", "yan-tree")) == len(alerted.bands()) == 8


@pytest.mark.parametrize("how", ["retracted", "corrected", "deleted", "another patient's"])
def test_an_alert_is_withdrawn_with_its_cause(alerted, how):
    changes = {
        "retracted": labs(ILL, 20, status="entered-in-error"),
        "corrected": labs(WELL, 20, status="corrected"),
        "another patient's": labs(ILL, 20, subject={"reference": "Patient/q"}),
    }
    if how == "deleted":
        alerted.now += timedelta(hours=1)
        for each in labs(ILL, 20):
            alerted.ehr.delete("Observation", each["id"])
    assert alerted.after(*changes.get(how, ()), jobs=["reconcile"] * (how == "deleted")) == ["alert.withdrawn"]
    assert set(alerted.bands()) == {"low"}
    assert [each["band"] for each in alerted.monitor.assessments("p", superseded=True) if each["superseded"]] == [
        "high"
    ]


@pytest.mark.parametrize(
    "news",
    [
        stay(end=1),
        fhir_patient(deceasedDateTime=NOW.isoformat()),
        fhir_patient(deceasedBoolean=True),
        stay(status="cancelled"),
    ],
    ids=["discharge", "death", "undated death", "cancelled"],
)
def test_leaving_ends_an_alert(alerted, news):
    assert alerted.after(news) == ["alert.resolved"]


def test_a_resolved_diagnosis_does_not_end_the_watch(alerted):
    assert alerted.after(diagnosis(clinicalStatus=concept("", "resolved"))) == []
    assert alerted.bands() == ["low", "high"]


def test_readmission_starts_afresh(alerted):
    alerted.after(stay(end=15))
    assert alerted.after(stay(start=5, name="again"), *labs(ILL, 4)) == ["alert.raised"]


def test_a_positive_test_brings_in_the_stays_earlier_results(watch):
    def test(finding):
        value = concept("http://snomed.info/sct", finding)
        return labs(WELL, 1, code=concept(LOINC, "94500-6"), valueQuantity=None, valueCodeableConcept=value)[0]

    watch.after()
    watch.ehr.put(*labs(ILL, 50), late=86400)  # in the emergency department, and older than any poll
    assert watch.after(fhir_patient(), stay(), test("260415000")) == watch.bands() == []
    assert watch.after(test("260373001")) == ["alert.raised"]
    assert watch.bands() == ["high"]


def test_a_merged_record_moves_to_its_survivor(alerted):
    merged = fhir_patient(link=[{"type": "replaced-by", "other": {"reference": "Patient/q"}}])
    alerted.after(fhir_patient(id="q"), merged)
    assert (alerted.bands("p"), alerted.bands("q")) == ([], ["low", "high"])
    assert [alert.patient for alert in alerted.monitor.alerts()] == ["q"]


def test_a_snooze_ends_in_a_reminder_unless_acknowledged(alerted):
    (alert,) = alerted.monitor.alerts()
    alerted.monitor.snooze(alert.id, "nurse", "in theatre", timedelta(minutes=2))
    assert alerted.after() == ["alert.snoozed"]
    alerted.now += timedelta(minutes=3)
    assert alerted.after() == ["alert.reminder"]
    alerted.monitor.snooze(alert.id, "nurse", "in theatre", timedelta(minutes=2))
    alerted.monitor.acknowledge(alert.id, "doctor")
    alerted.now += timedelta(minutes=3)
    assert alerted.after() == ["alert.snoozed", "alert.acknowledged"]


def test_old_labs_and_a_quiet_feed_are_each_reported_once(alerted):
    alerted.now += timedelta(hours=53)
    assert sorted(alerted.after()) == ["feed.quiet", "risk.stale"]
    assert alerted.after() == []
    assert alerted.monitor.assessments("p")[-1]["stale"]
    alerted.ehr.put(*labs(ILL, -52), late=-53 * 3600)  # the server's clock has moved on too
    assert alerted.after() == ["feed.resumed"]
    assert not alerted.monitor.assessments("p")[-1]["stale"]


def test_the_migrations_give_todays_schema(watch):
    with watch.monitor.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_only_those_who_left_are_pruned(alerted):
    later = NOW.timestamp() + 1
    assert erasure.prune(alerted.monitor.database, later) == 0
    alerted.after(stay(end=1))
    assert erasure.prune(alerted.monitor.database, later) == 1
    assert alerted.monitor.assessments("p") is None


def test_a_webhook_is_signed_and_repeated_until_accepted(ehr, tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "key")
    hook = {"url": f"{ehr.url}/hook", "secret": "env:KEY"}
    ehr.fault_rate = 1
    with Monitor(Settings(ward={"model": "lnlca", "database": str(tmp_path / "db")}, webhook=hook)) as monitor:
        monitor.receive(read(bundle([*admitted(), *labs(ILL, 1)])))
        wait_for(lambda: "delivery" in monitor.health()["faults"])
        ehr.fault_rate = 0
        ((headers, body),) = wait_for(lambda: ehr.hooks)
    signed = hmac.new(b"key", f"{headers['Wardwatch-Timestamp']}.".encode() + body, "sha256").hexdigest()
    assert (headers["Wardwatch-Signature"], json.loads(body)["type"]) == (f"sha256={signed}", "alert.raised")


def test_alerts_are_valid_flags(medplum, tmp_path):
    monitor = Monitor(Settings(ward={"model": "lnlca", "database": str(tmp_path / "db")}, write_back={"url": medplum}))
    for resources, status in (
        ([*admitted(), *labs(ILL, 1)], "active"),
        (labs(ILL, 1, status="cancelled"), "entered-in-error"),
    ):
        monitor.receive(read(bundle(resources)))
        monitor.run()
        assert monitor.health()["undelivered"] == 0
        assert [entry["resource"]["status"] for entry in httpx.get(f"{medplum}/Flag").json()["entry"]] == [status]
    monitor.stop()


def test_asyncio_hosts_get_events_on_their_loop_and_no_thread_is_left(tmp_path):
    async def host():
        events = asyncio.Queue()
        async with Monitor(Settings(ward={"model": "lnlca", "database": str(tmp_path / "db")}), events.put) as monitor:
            monitor.receive(read(bundle([*admitted(), *labs(ILL, 1)])))
            return [(await asyncio.wait_for(events.get(), 30)).type for _ in range(2)]

    before = set(threading.enumerate())
    assert set(asyncio.run(host())) == {"assessment.changed", "alert.raised"}
    assert set(threading.enumerate()) <= before


def test_replicas_share_a_ward_without_double_alerts(ehr, postgres):
    settings = Settings(
        ward={"model": "lnlca", "database": postgres.new_database()}, fhir={"url": ehr.url, "poll_seconds": 0.05}
    )
    events, patients = [], [f"p{n}" for n in range(30)]
    with Monitor(settings, events.append) as one, Monitor(settings, events.append) as two, ThreadPoolExecutor() as pool:
        wait_for(lambda: one.health()["status"] == "ok")
        for patient in patients:
            resources = [*admitted(patient), *labs(ILL, 1, patient)]
            ehr.put(*resources)
            list(pool.map(Monitor.receive, (one, two), [read(bundle(resources))] * 2))
        wait_for(lambda: not one.health()["undelivered"])
        assert len(two.alerts(closed=True)) == len(patients)
    assert sorted(event.patient for event in events if event.type == "alert.raised") == sorted(patients)


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({"url": "http://ehr.invalid"}, "plain http"),
        ({"url": "https://a:b@ehr.invalid"}, "no user name"),
        ({"url": "https://ehr.invalid", "auth": "bearer", "token": "abc"}, "named, not written"),
        ({"url": "https://ehr.invalid", "auth": "smart"}, "needs client_id"),
    ],
)
def test_unsafe_settings_are_refused(feed, message):
    with pytest.raises(SettingsError, match=message):
        Settings(fhir=feed)


def test_a_panel_that_fills_in_pages_once(watch):
    watch.after(*admitted(), *labs(WELL, 30))
    ldh, crp, *rest = labs(ILL, 20)
    assert watch.after(ldh, crp) == ["alert.raised"]
    (early,) = watch.monitor.alerts()
    assert watch.after(*rest) == []
    assert (
        watch.monitor.alerts()[0].probability == watch.monitor.assessments("p")[-1]["probability"] > early.probability
    )


def test_a_job_has_one_holder_at_a_time(watch):
    turn = watch.monitor.database.try_lock
    with turn("a") as first, turn("a") as second, turn("b") as other:
        assert (first, second, other) == (True, False, True)
    with turn("a") as later:
        assert later


def test_a_long_stay_is_found_at_first_start(watch):
    watch.ehr.put(fhir_patient(), stay(start=24 * 50), diagnosis(hours=24 * 50), late=50 * 86400)
    watch.after(*labs(ILL, 2))
    assert watch.bands() == ["high"]


def test_reconciliation_finds_a_diagnosis_that_came_later_than_the_overlap(watch):
    watch.after(fhir_patient(), stay(), *labs(ILL, 2))
    watch.ehr.put(diagnosis(), late=1800)
    assert watch.after() == []
    assert watch.after(jobs=["reconcile"]) == ["alert.raised"]


def test_a_new_model_rescores_the_ward_and_a_restart_does_not(database):
    revisions = []
    for model in ("lnlca", "lnlca", "covid-pooled"):
        monitor = Monitor(Settings(ward={"model": model, "database": database}))
        if not revisions:
            monitor.receive(read(bundle([*admitted(), *labs(ILL, 1)])))
        assert monitor.run("sweep")
        with monitor.database.reading() as connection:
            revisions.append(
                (connection.scalar(select(schema.patients.c.settings_digest)), monitor.assessments("p")[0]["model"])
            )
        bands = [alert.band for alert in monitor.alerts(closed=True)]
        assert bands == (["high"] if model == "lnlca" else ["high", "very_high"])
        monitor.stop()
    assert revisions[0] == revisions[1] != revisions[2]
    assert revisions[2][1] == "covid-pooled"


@pytest.mark.parametrize("status", [403, 500])
def test_a_chart_that_always_fails_does_not_silence_the_ward(ehr, tmp_path, status):
    usual = ehr.answer
    ehr.answer = lambda method, target, *rest: (status, {}) if target == "/Patient/q" else usual(method, target, *rest)
    watch = Watch(ehr, str(tmp_path / "db"))
    for resources in ([*admitted("p"), *admitted("q")], labs(ILL, 1)):
        ehr.put(*resources)
        assert not watch.monitor.run()
    assert "alert.raised" in [event.type for event in watch.events]
    health = watch.monitor.health()
    assert ("could not be read" in health["faults"]["charts"], health["ready"]) == (True, True)
    assert "seconds_since_last_poll" in health
    watch.monitor.stop()


def test_an_inpatient_without_a_diagnosis_is_not_pruned(watch):
    watch.after(fhir_patient(), stay(), *labs(ILL, 2))
    assert erasure.prune(watch.monitor.database, NOW.timestamp() + 1) == 0
