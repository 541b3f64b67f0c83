"""Old monitor readings are thinned out without changing a score or an alert, and those who left can be erased."""

import random

import pytest
from long_stay import LABS, VITAL_SIGNS, FhirFeed, Hl7Feed, deliver, time_at, values_at
from sqlalchemy import func, select
from stored_ward import StoredWard

from wardwatch.adapters.store import schema

SIGNS = [name for name in VITAL_SIGNS if name != "unmapped"]
SETTINGS = {"model": "covid-pooled", "keep_monitor_days": 3}


def count(ward, table, *conditions):
    with ward.monitor.database.reading() as connection:
        return connection.scalar(select(func.count()).select_from(table).where(*conditions))


def monitor_for(ward, feed, chance, hours, ill_hours=(0, 0)):
    """Send a monitor's readings about every minute, with gaps, artefacts, a nurse's sets and labs among them."""
    deliver(ward, 0, feed.admission())
    for minute in range(10, int(60 * hours)):
        hour = minute / 60
        illness = ill_hours[0] <= hour < ill_hours[1]
        luck = chance.random()
        if luck < 0.02:
            deliver(ward, hour, feed.results(values_at(LABS, 0.1), hour - 0.1, hour))
        elif luck < 0.04:
            deliver(ward, hour, feed.results(values_at(SIGNS, illness), hour, hour))
        elif luck < 0.9:
            values = values_at([name for name in SIGNS if chance.random() < 0.97], illness + chance.uniform(0, 0.1))
            if chance.random() < 0.03:
                values[chance.choice(SIGNS)] = chance.choice((9e6, 70, ">90"))
            deliver(ward, hour, feed.results(values or values_at(SIGNS, illness), hour, hour, "preliminary"))


def shown(ward):
    return ward.monitor.assessments("p"), ward.monitor.alerts(closed=True)


@pytest.mark.parametrize("feed", [Hl7Feed(), Hl7Feed("one order"), FhirFeed()], ids=["hl7", "one order", "fhir"])
def test_a_thinned_chart_gives_the_same_scores_and_alerts(tmp_path, feed):
    with StoredWard(tmp_path / "ward.db", ward=SETTINGS) as ward:
        monitor_for(ward, feed, random.Random(type(feed).__name__), hours=5, ill_hours=(0.5, 0.9))
        records = count(ward, schema.records)
        revisions = count(ward, schema.assessments)
        ward.now = time_at(72)
        ward.news()
        assert count(ward, schema.records) == records

        ward.now = time_at(90)
        assert ward.monitor.run("sweep")
        before = shown(ward)
        assert before[1][-1].resolved_by == "recovery"
        ward.news()
        assert count(ward, schema.records) < 0.8 * records
        assert count(ward, schema.assessments) < 0.7 * revisions
        ward.monitor._intake.rescore("p", needs_whole_chart=True)
        assert (shown(ward), ward.news()) == (before, [])


def test_all_that_has_followed_an_open_alert_is_kept(database):
    feed = Hl7Feed()
    with StoredWard(database, ward=SETTINGS) as ward:
        deliver(ward, 0, feed.admission())
        for minute in (*range(60, 80), *range(310, 330)):
            hour = minute / 60
            deliver(ward, hour, feed.results(values_at(SIGNS, minute > 300), hour, hour, "preliminary"))
        since_alert = schema.records.c.collected >= time_at(5).timestamp() * 1e6
        records = count(ward, schema.records)
        kept = count(ward, schema.records, since_alert)
        ward.now = time_at(200)
        ward.news()
        assert [alert.state for alert in ward.monitor.alerts()] == ["open"]
        assert count(ward, schema.records, since_alert) == kept
        assert count(ward, schema.records) < records


@pytest.mark.parametrize(("days", "kept"), [(None, {"here", "lately", "long ago"}), (30, {"here", "lately"})])
def test_those_who_left_long_ago_are_erased_only_if_the_site_says_so(database, days, kept):
    with StoredWard(database, ward=SETTINGS | {"keep_discharged_days": days}) as ward:
        feeds = {name: Hl7Feed(patient=name) for name in ("here", "lately", "long ago")}
        for feed in feeds.values():
            deliver(ward, 0, feed.admission())
            deliver(ward, 2, feed.results(values_at(LABS, 0), 1, 2))
        deliver(ward, 24, feeds["long ago"].discharge(24))
        deliver(ward, 72, feeds["lately"].discharge(72))
        ward.news()
        ward.now = time_at(32 * 24)
        ward.news()
        assert {name for name in feeds if ward.monitor.assessments(name)} == kept


def test_nothing_is_deleted_unless_the_site_asks(tmp_path):
    with StoredWard(tmp_path / "ward.db", ward={"model": "covid-pooled"}) as ward:
        monitor_for(ward, Hl7Feed(), random.Random(0), hours=1)
        records = count(ward, schema.records)
        ward.now = time_at(24 * 400)
        ward.news()
        assert count(ward, schema.records) == records
