"""Whether people are told of an open alert, and when they are reminded."""

from datetime import datetime

from msgspec.structs import replace

from wardwatch.engine.alerts.alert import Alert, Source
from wardwatch.engine.alerts.policy import Paging


def with_page(alert: Alert, paging: Paging, now: datetime, *, is_due: bool, replaces_page: bool = False) -> Alert:
    """Return an open alert with the page or reminder that it should now get.

    `is_due` says that it is news. `replaces_page` says that it takes the place of a page that nobody has answered.
    """
    may_page = _may_page(alert, paging, replaces_page=replaces_page)
    if alert.snoozed_until:
        if now < alert.snoozed_until:
            return alert
        if alert.acknowledged_by:
            return replace(alert, snoozed_until=None)
        return _paged_or_held(replace(alert, snoozed_until=None), paging, now, may_page=may_page)
    if alert.acknowledged_by or not (alert.held or (is_due and alert.paged is None)):
        return alert
    return _paged_or_held(alert, paging, now, may_page=may_page)


def _paged_or_held(alert: Alert, paging: Paging, now: datetime, *, may_page: bool) -> Alert:
    return replace(alert, paged=now, held=None) if may_page else replace(alert, held=paging.why_not)


def _may_page(alert: Alert, paging: Paging, *, replaces_page: bool) -> bool:
    baseline = alert.baseline
    sources: set[Source] = set(baseline.news) if baseline else {"risk"}
    if baseline and replaces_page:
        sources.update(concern.source for concern in baseline.concerns)
        sources.update(("risk",) if baseline.has_risk else ())
    return not sources.isdisjoint(paging.sources)


def as_untold(alert: Alert, until: datetime) -> Alert:
    """Return an alert whose concerns were only loaded. Each pages if a measurement after `until` still shows it."""
    if alert.baseline is None:
        return alert
    concerns = tuple(replace(concern, untold_until=until) for concern in alert.baseline.concerns)
    return replace(alert, baseline=replace(alert.baseline, concerns=concerns))
