"""For Prometheus. No label names a patient."""

from collections import Counter as Tally
from collections.abc import Iterator
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from wardwatch.adapters.monitor import Monitor
from wardwatch.adapters.monitor.drift import Findings
from wardwatch.adapters.store import queries

_FROM_HEALTH = {
    "undelivered": "Events that wait for a sink",
    "set_aside": "Events that a sink refused, and that wait to be resent",
    "refused_pages": "Pages that a sink refused, and that are being tried again",
    "failed_rescorings": "Patients whose last rescoring failed",
    "unheard_refusals": "HL7 v2 messages refused since the start, whose senders asked not to be told",
    "lag_seconds": "From the last result's issue to its arrival",
    "seconds_since_last_result": "Since a new result arrived",
    "seconds_since_last_poll": "Since the last whole poll",
}


def _labelled(name: str, words: str, label: str, values: dict[str, float] | Tally[str]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"wardwatch_{name}", words, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


class Metrics(Collector):
    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self._registry = monitor, CollectorRegistry()
        own = {"namespace": "wardwatch", "registry": self._registry}
        self._requests = Histogram("request_seconds", "HTTP requests", ["route", "status"], **own)  # type: ignore[arg-type]
        self.acks = Counter("hl7_messages", "HL7 v2 messages, by their answer", ["ack"], **own)  # type: ignore[arg-type]
        self.unreadable = Counter("unreadable_resources", "Pushed FHIR resources that were left out", **own)  # type: ignore[arg-type]
        ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).observe(seconds)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        monitor = self._monitor
        health, now = monitor.health(), monitor.clock()
        yield GaugeMetricFamily("wardwatch_ready", "1 if the feed and the database work", health["ready"])
        yield _labelled("fault", "1 for each part that is failing", "part", dict.fromkeys(health["faults"], 1.0))
        is_readable = "feeds" in health
        if not is_readable:
            return
        for name, words in _FROM_HEALTH.items():
            if health.get(name) is not None:
                yield GaugeMetricFamily(f"wardwatch_{name}", words, health[name])
        yield from _of_feeds(health)
        patient_summaries = queries.patient_summaries(monitor.database).values()
        conflicts = sum(bool(each.conflicts) for each in patient_summaries)
        yield GaugeMetricFamily("wardwatch_conflicts", "Watched patients about whom the feed conflicts", conflicts)
        states = (
            "unscored" if each.obstacle or not each.risk else "stale" if each.is_stale(now) else each.risk.band
            for each in patient_summaries
        )
        census = dict.fromkeys((*(band.name for band in monitor.model.manifest.bands), "stale", "unscored"), 0.0)
        yield _labelled("patients", "Watched patients in hospital", "band", census | Tally(states))
        heard = Tally({"true": 0, "false": 0})
        heard.update("true" if alert.acknowledged_by else "false" for alert in monitor.alerts())
        yield _labelled("open_alerts", "Open alerts", "acknowledged", heard)
        yield from _of_drift(monitor.drift())


def _of_feeds(health: dict[str, Any]) -> Iterator[GaugeMetricFamily]:
    feeds = health["feeds"]
    ages = {name: feed["seconds_since_last"] for name, feed in feeds.items()}
    yield _labelled("feed_seconds_since_last", "Since this kind of feed brought something new", "feed", ages)
    silences = {name: float(feed["quiet"]) for name, feed in feeds.items()}
    yield _labelled("feed_quiet", "1 if this kind of feed has been silent for too long", "feed", silences)
    yield _labelled("unmapped_results", "Kept results whose code is not mapped", "code", health["unmapped"])
    yield _labelled("refused_results", "Kept results that were refused", "code", health["refused"])


def _of_drift(drift: Findings) -> Iterator[GaugeMetricFamily]:
    alarms = {name: float(name in drift.alarms) for name in (*drift.median_ratios, *drift.alarms)}
    yield _labelled("drift_alarm", "1 if the input's unit may have changed", "input", alarms)
    yield _labelled("drift_median_ratio", "The recent median over the baseline's", "input", drift.median_ratios)
    for index, period in enumerate(("baseline", "recent")):
        shares = {name: both[index] for name, both in drift.shares.items()}
        yield _labelled(
            f"drift_{period}_share", "Of admissions: high risk, unscored, or lacking an input", "of", shares
        )
    yield GaugeMetricFamily("wardwatch_drift_notices", "Shares and deaths that have moved", len(drift.notices))
    deaths = {"observed": drift.observed_deaths, "expected": drift.expected_deaths}
    yield _labelled("recent_deaths", "Among recent admissions whose stay has ended", "kind", deaths)
