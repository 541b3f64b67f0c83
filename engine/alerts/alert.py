"""An alert, as it is stored and shown."""

from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from wardwatch.engine.errors import InputError
from wardwatch.engine.models.manifest import Band
from wardwatch.engine.timeline.inputs import Input

# `resolved`: the patient recovered or left. `superseded`: a worse one followed. `withdrawn`: its cause was retracted.
State = Literal["open", "resolved", "superseded", "withdrawn"]
Reason = Literal["high", "rise", "worse", "news2", "critical"]
# What can raise an alert.
Source = Literal["risk", "news2", "critical"]


class Concern(Struct, frozen=True, omit_defaults=True):
    """A NEWS2 that calls for a response, or one critical value, from when it alerts until it is better."""

    # `news2`, or the input's name.
    name: str
    # The last value of each input behind it, however old.
    values: dict[str, Input]
    # For a critical value, this is 1 if it is too high and -1 if it is too low.
    direction: int = 0
    # The band and the level that people were told of, and the lowest level since.
    band: Band = "low"
    told: float = 0.0
    best: float = 0.0
    # On a monitor, the highest level since a time. It becomes the best once an hour has passed.
    recent_worst: tuple[float, datetime] | None = None
    # Since when, and in how many measurements in a row, it has not called for an alert.
    better_since: datetime | None = None
    times_better: int = 0
    # Nobody was paged for it in this visit. It pages if a measurement after this time still shows it.
    untold_until: datetime | None = None

    @property
    def key(self) -> tuple[str, int]:
        return self.name, self.direction

    @property
    def source(self) -> Literal["news2", "critical"]:
        return "critical" if self.direction else "news2"


class Baseline(Struct, frozen=True, omit_defaults=True):
    """What later assessments are compared with. Levels are on the model's scale: log-odds, points or bands."""

    # The model and version that the levels belong to. Empty when they must be worked out afresh.
    model: str
    # The band and the level that people were told of.
    band: Band
    told: float
    # The lowest level of the alert's own panel, or of its history.
    best: float
    # Its own panel, or one in its history, alerts again only by worsening from this level.
    known: float
    # Panels up to this time are its history. They were judged under other rules, and neither end it nor alert again.
    history_until: datetime | None = None
    # The results of its own panel, by which that is found again when its time is corrected.
    panel: tuple[str, ...] = ()
    # Digests of the values that raised it and of those that ended it. They change when a value is corrected.
    cause: str = ""
    recovery: str = ""
    # Whether the alert holds a risk. If not, the model, band and levels above mean nothing.
    has_risk: bool = True
    concerns: tuple[Concern, ...] = ()
    # The concerns are as they stood at this time, if that is later than the alert's own.
    concerns_from: datetime | None = None
    # What was new or worse when it was raised.
    news: tuple[Source, ...] = ("risk",)


class Alert(Struct, frozen=True):
    """A call to see a patient, from the assessment that raised it until it ends.

    A live ward gives these through `Monitor.alerts` and in its `alert.*` events. A patient has at most one whose
    `state` is `open`. It cannot be changed: `acknowledged` and `snoozed` return a copy.
    """

    id: str
    patient: str
    # Orders a patient's alerts, from 1.
    number: int
    # The first of `reasons`.
    reason: Reason
    # Of the assessment that caused it.
    assessment: str
    model: str
    time: datetime
    band: Band
    probability: float | None
    # The results behind that assessment, and behind the one that it rose from.
    evidence: tuple[str, ...]
    raised: datetime
    state: State = "open"
    # The time of the panel or the departure that resolved it.
    closed_after: datetime | None = None
    # When people were last told. None for an alert that is only shown.
    paged: datetime | None = None
    acknowledged_by: str | None = None
    snoozed_until: datetime | None = None
    snoozed_by: str | None = None
    snooze_reason: str | None = None
    acknowledged_at: datetime | None = None
    reasons: tuple[Reason, ...] = ()
    # The abnormal inputs that did most to raise it, strongest first.
    drivers: tuple[str, ...] = ()
    resolved_by: Literal["recovery", "departure"] | None = None
    # How many times its ending was undone.
    reopened: int = 0
    # The patient whom it was raised for, while their record is merged into this one.
    merged_from: str | None = None
    # The points of NEWS2 if that is a reason, the inputs that are critical, and both in words.
    news2: int | None = None
    critical: tuple[str, ...] = ()
    findings: tuple[str, ...] = ()
    # Why its page is held back, as on a unit that does not page. It is sent once that no longer applies.
    held: str | None = None
    # Only for the policy. None in an alert that was stored before there were baselines.
    baseline: Baseline | None = None

    def __post_init__(self) -> None:
        # An alert that was stored with one reason has no list of them.
        if not self.reasons:
            force_setattr(self, "reasons", (self.reason,))

    @property
    def start(self) -> datetime:
        """The time from which it holds. A panel that is dated in the future counts from when it came."""
        return min(self.time, self.raised)

    def acknowledged(self, by: str, now: datetime) -> "Alert":
        """Return the alert as someone has seen it. The first name stays. Raises `InputError` for an empty name."""
        if not by.strip():
            raise InputError("an acknowledgement needs a name")
        if self.acknowledged_by:
            return self
        baseline = self.baseline
        if baseline:
            seen = tuple(replace(concern, untold_until=None) for concern in baseline.concerns)
            baseline = replace(baseline, concerns=seen)
        return replace(self, acknowledged_by=by, acknowledged_at=now, baseline=baseline)

    def snoozed(self, by: str, reason: str, duration: timedelta, now: datetime) -> "Alert":
        """Return the alert with a reminder due after `duration`.

        Raises `InputError` without a name and a reason, for more than 24 hours, or if the alert is not open.
        """
        if not (by.strip() and reason.strip()):
            raise InputError("a snooze needs a name and a reason")
        if not timedelta(0) < duration <= timedelta(hours=24):
            raise InputError("a snooze lasts for more than 0 and at most 24 hours")
        if self.state != "open":
            raise InputError(f"this alert is {self.state}, so there is nothing to snooze")
        return replace(self, snoozed_until=now + duration, snoozed_by=by, snooze_reason=reason)
