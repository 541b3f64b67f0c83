"""A new result is scored on a window of the stay, and the outcome is that of rebuilding the whole chart."""

import json
import shutil
from pathlib import Path

import pytest
from long_stay import (
    LABS,
    VITAL_SIGNS,
    FhirFeed,
    Hl7Feed,
    bedside_stay,
    deliver,
    eventful_stay,
    monitored_stay,
    values_at,
)
from sqlalchemy import select
from stored_ward import StoredWard

from wardwatch.adapters.monitor import new_checkpoints
from wardwatch.adapters.store import codec, queries, schema

FEEDS = {
    "hl7": Hl7Feed(),
    "hl7, one order": Hl7Feed("one order"),
    "hl7, own visit": Hl7Feed("own visit"),
    "fhir": FhirFeed(),
}
COMPARED = (schema.assessments, schema.alerts, schema.model_states, schema.unused_results, schema.records)


@pytest.fixture(scope="module")
def on_vital_signs(tmp_path_factory):
    """The default model, changed so that vital signs start assessments too."""
    folder = tmp_path_factory.mktemp("models") / "on-vital-signs"
    shutil.copytree(Path(__file__).parents[3] / "artifacts" / "covid-pooled", folder)
    manifest = json.loads((folder / "manifest.json").read_text()) | {"name": folder.name, "trigger": "both"}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return str(folder)


def stored(ward):
    """Return all that the ward has made of its records."""
    patients = schema.patients.c
    names = ("scored", "in_hospital", "admitted", "review_at", "unconfirmed_since", "failure")
    flags = select(*(patients[name] for name in names))
    with ward.monitor.database.reading() as connection:
        rows = {table.name: set(connection.execute(select(table))) for table in COMPARED}
        events = connection.scalars(select(schema.outbox.c.body).order_by(schema.outbox.c.position)).all()
        return rows | {"patients": connection.execute(flags).all(), "events": events}


def check_against_whole_rebuilds(database, folder, monkeypatch, feed, seed, models, stay=eventful_stay, cohort="covid"):
    """Play a stay to a ward that uses windows and to one that cannot. Return the share that a window served.

    A model of None is the default, which is only for those with COVID-19. Only critical values page on some wards.
    """
    settings = {
        "ward": {"cohort": cohort, "model": models[0], "silent_models": models[1:]},
        "alerts": {"units": {"West*[13579]": ["critical"]}},
    }
    served = []

    def noting(connection, rows, occasion):
        scores = on_windows(connection, rows, occasion)
        served.extend([bool(scores)] * len(rows))
        return scores

    with StoredWard(database, **settings) as ward, StoredWard(folder / "whole.db", **settings) as oracle:
        monkeypatch.setattr(new_checkpoints, "RESULTS_PER_CHECKPOINT", 1)
        on_windows = ward.monitor._intake._rescorer._window_scorer.score
        monkeypatch.setattr(ward.monitor._intake._rescorer._window_scorer, "score", noting)
        monkeypatch.setattr(oracle.monitor._scorer, "add_checkpoints", lambda *_: None)
        for step, (hour, sent) in enumerate(stay(feed, seed, steps=70)):
            for each in (ward, oracle):
                deliver(each, hour, sent)
                if step % 17 == 16 and (alerts := each.monitor.alerts()):
                    each.monitor.acknowledge(alerts[0].id, "nurse")
            assert stored(ward) == stored(oracle), f"after step {step}"
        assert ward.health["failed_rescorings"] == 0
    return sum(served) / len(served)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("feed", FEEDS)
def test_a_window_gives_what_a_whole_rebuild_does(tmp_path, monkeypatch, on_vital_signs, feed, seed):
    models = (on_vital_signs, "lnlca") if seed % 2 else ("covid-pooled",)
    seed = f"{feed} {seed}"
    assert check_against_whole_rebuilds(tmp_path / "ward.db", tmp_path, monkeypatch, FEEDS[feed], seed, models) > 0.15


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("feed", ["hl7", "hl7, one order", "fhir"])
def test_so_it_does_for_a_monitor_whose_alerts_come_and_go(tmp_path, monkeypatch, feed, seed):
    seed = f"{feed} {seed}"
    served = check_against_whole_rebuilds(
        tmp_path / "ward.db", tmp_path, monkeypatch, FEEDS[feed], seed, ["covid-pooled"], monitored_stay
    )
    assert served > 0.7


@pytest.mark.parametrize("feed_class", [Hl7Feed, FhirFeed])
@pytest.mark.parametrize(
    ("model", "covid"),
    [(None, False), (None, True), ("lnlca", False)],
    ids=["without COVID-19", "with COVID-19", "a model of labs alone"],
)
def test_so_it_does_for_news2_and_critical_values(tmp_path, monkeypatch, feed_class, model, covid):
    database = tmp_path / "ward.db"
    seed = f"{feed_class.__name__} {model} {covid}"
    feed = feed_class(covid=covid)
    served = check_against_whole_rebuilds(database, tmp_path, monkeypatch, feed, seed, [model], bedside_stay, "adults")
    assert served > 0.5
    with StoredWard(database) as ward, ward.monitor.database.reading() as connection:
        alerts = map(queries.decode_alert, connection.scalars(select(schema.alerts.c.body)))
        reasons = {reason for alert in alerts for reason in alert.reasons}
    assert reasons >= {"news2", "critical", "worse"}
    assert ("high" in reasons) == bool(model or covid)


def test_so_it_does_on_postgresql(postgres, tmp_path, monkeypatch):
    feed = FEEDS["hl7, one order"]
    assert (
        check_against_whole_rebuilds(postgres.new_database(), tmp_path, monkeypatch, feed, 0, ["covid-pooled"]) > 0.15
    )


@pytest.mark.parametrize(
    ("feed", "illness", "is_on_vital_signs"),
    [("hl7", 0, False), ("hl7, one order", 1, True), ("hl7, own visit", 1, False), ("fhir", 0, True)],
)
def test_a_message_reads_no_more_late_in_a_stay_than_early(
    tmp_path, monkeypatch, on_vital_signs, feed, illness, is_on_vital_signs
):
    feed = FEEDS[feed]
    decode = codec.decode
    read_by_day = [0] * 8

    def counting(bodies):
        read_by_day[hour // 24] += len(bodies)
        return decode(bodies)

    model = on_vital_signs if is_on_vital_signs else "covid-pooled"
    with StoredWard(tmp_path / "ward.db", ward={"model": model}) as ward:
        deliver(ward, 0, feed.admission())
        monkeypatch.setattr(codec, "decode", counting)
        for hour in range(2, 24 * len(read_by_day), 2):
            deliver(ward, hour, feed.results(values_at(VITAL_SIGNS, illness), hour, hour))
            if hour % 24 == 4:
                deliver(ward, hour, feed.results(values_at(LABS, illness), hour - 3, hour))
        assert len(ward.monitor.alerts()) == illness
    assert sum(read_by_day[-2:]) < 1.2 * sum(read_by_day[2:4])


def test_a_new_time_zone_moves_the_results_that_a_window_finds(tmp_path, monkeypatch):
    monkeypatch.setattr(new_checkpoints, "RESULTS_PER_CHECKPOINT", 1)
    feed = FhirFeed()
    with StoredWard(tmp_path / "ward.db", ward={"model": "covid-pooled"}) as ward:
        deliver(ward, 0, feed.admission())
        for hour in (20, 44, 68, 92):
            if hour == 68:
                ward.restart(timezone="Asia/Tokyo")
            observations = feed.results(values_at(LABS if hour == 20 else ["platelets"], 0.5), hour, hour)
            for each in observations:
                each["effectiveDateTime"] = each["effectiveDateTime"][:10]
            deliver(ward, hour, observations)
        assert ward.values("crp") == [133] * 4


def test_each_model_has_its_own_summary_and_staleness(database):
    feed = FhirFeed()
    with StoredWard(database, ward={"model": "covid-pooled", "silent_models": ["lnlca"]}) as ward:
        deliver(ward, 0, feed.admission())
        deliver(ward, 80, feed.results(values_at(LABS, 0.5), 1, 80))
        shown = [queries.patient_summaries(ward.monitor.database, model=name)["p"] for name in (None, "lnlca")]
        assert [each.model.split()[0] for each in shown] == ["covid-pooled", "lnlca"]
        # The silent model lacks an input, so it has no risk that could go stale.
        assert [ward.monitor.assessments("p", name)[-1]["stale"] for name in (None, "lnlca")] == [True, False]
