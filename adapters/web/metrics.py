"""The metrics for Prometheus. No label names a patient."""

from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from wardwatch.adapters.hl7v2.ack import Answer
from wardwatch.adapters.monitor import Monitor
from wardwatch.adapters.monitor.drift import Findings
from wardwatch.adapters.presentation.bedside import is_overdue
from wardwatch.adapters.presentation.urgency import ranked
from wardwatch.adapters.store import queries
from wardwatch.engine.models.manifest import BANDS

# Each of these figures in /health is also a gauge, with this help text.
_HEALTH_FIGURES = {
    "undelivered": "Events that wait for a sink",
    "set_aside": "Events that a sink refused, and that wait to be resent",
    "refused_pages": "Pages that a sink refused, and that are being tried again",
    "failed_rescorings": "Patients whose last rescoring failed",
    "unheard_refusals": "HL7 v2 messages refused since the start, whose senders asked not to be told",
    "lag_seconds": "From the last result's issue to its arrival",
    "seconds_since_last_result": "Since a new result arrived",
    "seconds_since_last_poll": "Since the last whole poll",
}


class Metrics(Collector):
    """Counts requests and messages as they come, and reads the ward's state whenever it is scraped."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._registry = CollectorRegistry()
        self._requests = Histogram(
            "wardwatch_request_seconds", "HTTP requests", ["route", "status"], registry=self._registry
        )
        self._hl7_messages = Counter(
            "wardwatch_hl7_messages", "HL7 v2 messages, by their answer", ["ack"], registry=self._registry
        )
        self._unreadable_resources = Counter(
            "wardwatch_unreadable_resources", "Pushed FHIR resources that were left out", registry=self._registry
        )
        ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def count_request(self, route: str, status: int, seconds: float) -> None:
        """Count an HTTP request, and the time that it took."""
        self._requests.labels(route, status).observe(seconds)

    def count_hl7_answer(self, answer: Answer) -> None:
        """Count an HL7 v2 message by its answer."""
        self._hl7_messages.labels(answer.code).inc()

    def count_unreadable(self, resources: int) -> None:
        """Count pushed FHIR resources that could not be read."""
        self._unreadable_resources.inc(resources)

    def text(self) -> bytes:
        """Return all the metrics in Prometheus's text format."""
        return generate_latest(self._registry)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Yield the gauges. The registry calls this at each scrape."""
        health = self._monitor.health()
        yield _gauge("ready", "1 if the feed and the database work", health["ready"])
        yield _gauge_by("part", "fault", "1 for each part that is failing", dict.fromkeys(health["faults"], 1.0))
        is_database_readable = "feeds" in health
        if not is_database_readable:
            return
        for name, help_text in _HEALTH_FIGURES.items():
            if health.get(name) is not None:
                yield _gauge(name, help_text, health[name])
        yield from _feed_gauges(health)
        yield from _patient_gauges(self._monitor)
        yield _alert_gauge(self._monitor)
        yield from _drift_gauges(self._monitor.drift())


def _gauge(name: str, help_text: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"wardwatch_{name}", help_text, value)


def _gauge_by(label: str, name: str, help_text: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    """Return a gauge that has a value for each value of one label."""
    family = GaugeMetricFamily(f"wardwatch_{name}", help_text, labels=[label])
    for label_value, value in values.items():
        family.add_metric([label_value], value)
    return family


def _feed_gauges(health: dict[str, Any]) -> Iterator[GaugeMetricFamily]:
    feeds = health["feeds"]
    ages = {name: feed["seconds_since_last"] for name, feed in feeds.items()}
    yield _gauge_by("feed", "feed_seconds_since_last", "Since this kind of feed brought something new", ages)
    silences = {name: float(feed["quiet"]) for name, feed in feeds.items()}
    yield _gauge_by("feed", "feed_quiet", "1 if this kind of feed has been silent for too long", silences)
    yield _gauge_by("code", "unmapped_results", "Kept results whose code is not mapped", health["unmapped"])
    yield _gauge_by("code", "refused_results", "Kept results that were refused", health["refused"])


def _patient_gauges(monitor: Monitor) -> Iterator[GaugeMetricFamily]:
    watched = ranked(queries.patient_summaries(monitor.database), monitor.alerts())
    summaries = [patient.summary for patient in watched]
    conflicts = sum(bool(summary.conflicts) for summary in summaries)
    yield _gauge("conflicts", "Watched patients about whom the feed conflicts", conflicts)

    now = monitor.clock()
    bands = [band.name for band in monitor.model.manifest.bands]
    counts: dict[str, int] = dict.fromkeys((*bands, "stale", "unscored", "no_model"), 0)
    for summary in summaries:
        if summary.is_outside_population:
            counts["no_model"] += 1
        elif summary.why_unscored or not summary.risk:
            counts["unscored"] += 1
        elif summary.is_stale(now):
            counts["stale"] += 1
        else:
            # Until a patient is rescored, their band may be one that only an earlier model has.
            counts[summary.risk.band] = counts.get(summary.risk.band, 0) + 1
    yield _gauge_by("band", "patients", "Watched patients in hospital", counts)

    by_urgency = dict.fromkeys((*BANDS, "unknown"), 0)
    for patient in watched:
        by_urgency[patient.urgency.band or "unknown"] += 1
    yield _gauge_by("band", "patients_by_urgency", "The same, by risk, NEWS2 and critical values together", by_urgency)
    overdue = sum(is_overdue(summary.news2, now) for summary in summaries)
    yield _gauge("overdue_observations", "Watched patients whose vital signs are overdue for their NEWS2", overdue)


def _alert_gauge(monitor: Monitor) -> GaugeMetricFamily:
    alerts = monitor.alerts()
    acknowledged = sum(bool(alert.acknowledged_by) for alert in alerts)
    counts = {"true": acknowledged, "false": len(alerts) - acknowledged}
    return _gauge_by("acknowledged", "open_alerts", "Open alerts", counts)


def _drift_gauges(drift: Findings) -> Iterator[GaugeMetricFamily]:
    alarms = {name: float(name in drift.alarms) for name in (*drift.median_ratios, *drift.alarms)}
    yield _gauge_by("input", "drift_alarm", "1 if the input's unit may have changed", alarms)
    yield _gauge_by("input", "drift_median_ratio", "The recent median over the baseline's", drift.median_ratios)
    about_shares = "Of admissions: high risk, unscored, or lacking an input"
    baseline_shares = {name: baseline for name, (baseline, _) in drift.shares.items()}
    yield _gauge_by("of", "drift_baseline_share", about_shares, baseline_shares)
    recent_shares = {name: recent for name, (_, recent) in drift.shares.items()}
    yield _gauge_by("of", "drift_recent_share", about_shares, recent_shares)
    yield _gauge("drift_notices", "Shares and deaths that have moved", len(drift.notices))
    deaths = {"observed": drift.observed_deaths, "expected": drift.expected_deaths}
    yield _gauge_by("kind", "recent_deaths", "Among recent admissions whose stay has ended", deaths)
