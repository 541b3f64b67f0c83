"""When a trajectory of assessments should call someone. It keeps no state, and is told the time."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from hashlib import blake2b
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace
from pydantic import Field

from wardwatch.engine.assessment import Band, PanelAssessment
from wardwatch.engine.errors import InputError
from wardwatch.engine.schema import Schema

# `resolved`: the patient recovered or left. `superseded`: a worse one followed. `withdrawn`: its cause was retracted.
State = Literal["open", "resolved", "superseded", "withdrawn"]
_RANK: dict[str | None, int] = {band: rank for rank, band in enumerate(get_args(Band))}


class Alert(Struct, frozen=True):
    id: str
    patient: str
    # Counts a patient's alerts from 1.
    number: int
    reason: Literal["high", "rise", "worse"]
    # Of the assessment that caused it.
    assessment: str
    model: str
    time: datetime
    band: Band
    probability: float | None
    # The results behind that assessment.
    evidence: tuple[str, ...]
    raised: datetime
    state: State = "open"
    # Later assessments than this may start another episode.
    closed_after: datetime | None = None
    # When people were last told. None for an alert that is only shown.
    paged: datetime | None = None
    acknowledged_by: str | None = None
    snoozed_until: datetime | None = None
    snoozed_by: str | None = None
    snooze_reason: str | None = None

    def acknowledged(self, by: str) -> "Alert":
        if not by.strip():
            raise InputError("an acknowledgement needs a name")
        return self if self.acknowledged_by else replace(self, acknowledged_by=by)

    def snoozed(self, by: str, reason: str, duration: timedelta, now: datetime) -> "Alert":
        if not (by.strip() and reason.strip()):
            raise InputError("a snooze needs a name and a reason")
        if not timedelta(0) < duration <= timedelta(hours=24):
            raise InputError("a snooze lasts for more than 0 and at most 24 hours")
        if self.state != "open":
            raise InputError(f"this alert is {self.state}, so there is nothing to snooze")
        return replace(self, snoozed_until=now + duration, snoozed_by=by, snooze_reason=reason)


class AlertPolicy(Schema):
    # The probability that alerts. By default, the model's high band does.
    threshold: float | None = Field(default=None, gt=0, le=1)
    # After an alert, only a higher band alerts again for this long.
    mute_hours: float = Field(default=0, ge=0, le=24 * 366)
    # A rise of this much probability within `rise_hours` alerts, in any band.
    rise: float = Field(default=0.25, gt=0, le=1)
    rise_hours: float = Field(default=48, gt=0, le=24 * 30)
    # During an episode, a higher band alerts again, and so does this much more than the last alert's probability.
    worsening: float = Field(default=0.3, gt=0, le=1)
    # An episode ends after this many scored panels in a row under this share of the level that started it.
    recovery_panels: int = Field(default=2, ge=1)
    recovery_share: float = Field(default=0.75, gt=0, le=1)
    # An assessment older than this is history, and pages nobody.
    page_within_hours: float = Field(default=72, gt=0, le=24 * 366 * 100)

    def review(
        self,
        alerts: Sequence[Alert],
        trajectory: Sequence[PanelAssessment],
        now: datetime,
        *,
        retracted: Collection[str] = (),
        in_hospital: bool = True,
        quiet: bool = False,
    ) -> list[Alert]:
        """A patient's alerts, oldest first, as they should now stand. Reviewing again changes nothing.

        `retracted` are the sources of results that were just corrected or withdrawn. `quiet` is for loading history.
        """
        scored = [(each.time, each) for each in trajectory if each.time and each.band]
        result = self._withdrawing(alerts, scored, set(retracted))
        standing = [index for index, alert in enumerate(result) if alert.state != "withdrawn"]
        last, calm = standing[-1] if standing else None, 0
        mute = timedelta(hours=self.mute_hours)
        for position, (time, assessment) in enumerate(scored):
            anchor = None if last is None else result[last]
            if anchor and (time < anchor.time or (anchor.closed_after and time <= anchor.closed_after)):
                continue
            reason: Literal["high", "rise", "worse"] | None
            muted = anchor and time - anchor.time < mute and _RANK[assessment.band] <= _RANK[anchor.band]
            if last is not None and anchor and anchor.state == "open":
                if (assessment.id, assessment.band) == (anchor.assessment, anchor.band):
                    # Its own panel has filled in or been corrected, which is not news.
                    evidence = assessment.sources
                    result[last] = replace(anchor, time=time, probability=assessment.probability, evidence=evidence)
                    continue
                calm = calm + 1 if time > anchor.time and self._recovered(assessment, anchor) else 0
                if calm >= self.recovery_panels:
                    result[last] = replace(anchor, state="resolved", closed_after=time)
                if reason := "worse" if self._worse(assessment, anchor) and not muted else None:
                    result[last] = replace(anchor, state="superseded")
            else:
                reason = None if muted else self._trigger(scored, position)
            if reason:
                result.append(_alert(assessment, time, reason, len(result) + 1, now, anchor))
                last, calm = len(result) - 1, 0
        if last is not None and result[last].state == "open":
            if in_hospital:
                result[last] = self._paging(result[last], last >= len(alerts) and not quiet, now)
            else:
                result[last] = replace(
                    result[last], state="resolved", closed_after=max([result[last].time, *(t for t, _ in scored)])
                )
        return result

    def _withdrawing(
        self, alerts: Sequence[Alert], scored: list[tuple[datetime, PanelAssessment]], retracted: set[str]
    ) -> list[Alert]:
        """Only a retraction withdraws an alert. A panel that fills in and comes out lower is left to the hysteresis."""
        result, before = list(alerts), None
        for index, alert in enumerate(result):
            if alert.state != "withdrawn" and retracted.intersection(alert.evidence):
                previous = result[before] if before is not None and alert.reason == "worse" else None
                # Its panel may have a new id and time, if it lost its first or last result.
                near = [
                    n
                    for n, (time, each) in enumerate(scored)
                    if each.id == alert.assessment or abs(time - alert.time) <= timedelta(hours=2)
                ]
                if not any(self._worse(scored[n][1], previous) if previous else self._trigger(scored, n) for n in near):
                    result[index] = replace(alert, state="withdrawn")
                    if before is not None and previous and alert.state == "open":
                        result[before] = replace(previous, state="open")
            if result[index].state != "withdrawn":
                before = index
        return result

    def is_high(self, risk: PanelAssessment | Alert) -> bool:
        if self.threshold is None or risk.probability is None:
            return risk.band is not None and _RANK[risk.band] >= _RANK["high"]
        return risk.probability >= self.threshold

    def _trigger(self, scored: list[tuple[datetime, PanelAssessment]], position: int) -> Literal["high", "rise"] | None:
        time, assessment = scored[position]
        if self.is_high(assessment):
            return "high"
        recent = (each.probability for at, each in scored[:position] if time - at <= timedelta(hours=self.rise_hours))
        lowest = min((risk for risk in recent if risk is not None), default=None)
        return "rise" if lowest is not None and (assessment.probability or 0) - lowest >= self.rise else None

    def _worse(self, assessment: PanelAssessment, alert: Alert) -> bool:
        if self.is_high(assessment) and (_RANK[assessment.band] > _RANK[alert.band] or not self.is_high(alert)):
            return True
        return alert.probability is not None and (assessment.probability or 0) >= alert.probability + self.worsening

    def _recovered(self, assessment: PanelAssessment, alert: Alert) -> bool:
        if self.is_high(assessment):
            return False
        if self.threshold is not None and assessment.probability is not None:
            return assessment.probability <= self.recovery_share * min(alert.probability or 1, self.threshold)
        manifest = assessment.scored_by.manifest
        high = [band.lowest for band in manifest.bands if _RANK[band.name] >= _RANK["high"]]
        if manifest.banded_by == "points" and high and _RANK[alert.band] >= _RANK["high"]:
            return (assessment.points or 0) <= self.recovery_share * high[0]
        level = min([alert.probability or 1, *(high if manifest.banded_by == "probability" else ())])
        return (assessment.probability or 0) <= self.recovery_share * level

    def _paging(self, alert: Alert, news: bool, now: datetime) -> Alert:
        if alert.snoozed_until:
            if now < alert.snoozed_until:
                return alert
            return replace(alert, snoozed_until=None, paged=alert.paged if alert.acknowledged_by else now)
        return (
            replace(alert, paged=now) if news and now - alert.time <= timedelta(hours=self.page_within_hours) else alert
        )


def _alert(
    assessment: PanelAssessment,
    time: datetime,
    reason: Literal["high", "rise", "worse"],
    number: int,
    now: datetime,
    before: Alert | None,
) -> Alert:
    assert assessment.band
    name = blake2b(f"{assessment.id}\n{number}".encode(), digest_size=16).hexdigest()
    alert = Alert(
        name,
        assessment.patient,
        number,
        reason,
        assessment.id,
        assessment.model,
        time,
        assessment.band,
        assessment.probability,
        assessment.sources,
        now,
    )
    # A snooze covers worsening within a band. A higher band breaks through it.
    if (
        before
        and reason == "worse"
        and before.band == alert.band
        and before.snoozed_until
        and now < before.snoozed_until
    ):
        return replace(
            alert, snoozed_until=before.snoozed_until, snoozed_by=before.snoozed_by, snooze_reason=before.snooze_reason
        )
    return alert
