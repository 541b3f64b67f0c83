"""What should be shown and should alert at one bedside. It follows the user docs, and uses none of wardwatch's code."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from hospital.general.chart import LIMITS, SIGNS, Response, news2

_RECOVERY = timedelta(hours=2)
_WORSE_POINTS = 3


@dataclass
class Reason:
    """NEWS2 or one critical value, while it keeps an alert open."""

    # The response that the last page called for, and the lowest points or steps past the limit since.
    told: Response
    best: float
    # When it was measured and called for nothing, without a break until now.
    better: list[datetime] = field(default_factory=list)


@dataclass
class Bedside:
    scale_2: bool = False
    # The last time and value of each thing that was measured.
    latest: dict = field(default_factory=dict)
    # By `news2`, or by the lab's name.
    reasons: dict = field(default_factory=dict)

    def values(self, *, fresh=True):
        """Return the latest values. A vital sign is fresh for 24 hours, and a lab for 72."""
        newest = max((time for time, _ in self.latest.values()), default=None)
        return {
            name: value
            for name, (time, value) in self.latest.items()
            if not fresh or newest - time <= timedelta(hours=24 if name in SIGNS else 72)
        }

    def news2(self):
        return news2(self.values(), scale_2=self.scale_2)

    def critical(self):
        return [name for name in LIMITS if self._state(name, self.values())[1]]

    def _state(self, name, values):
        """Return how bad a reason is, and the response that it calls for."""
        if name == "news2":
            return news2(values, scale_2=self.scale_2) or (0, Response.ROUTINE)
        steps = LIMITS[name].steps_past(values[name]) if name in values else -1
        return steps, Response.URGENT if steps > 0 else Response.ROUTINE

    def measured(self, time, values):
        """Take in a set of vital signs or a panel of labs, and return the reasons that are new or worse."""
        self.latest |= {name: (time, value) for name, value in values.items()}
        names = ["news2"] if values.keys() & SIGNS else [name for name in LIMITS if name in values]
        news = [name for name in names if self._follow(name, time)]
        if news:
            for name, reason in self.reasons.items():
                reason.best, reason.told = self._state(name, self.values(fresh=False))
        return news

    def _follow(self, name, time):
        """Bring one reason up to date, and say whether it is new or worse."""
        _, calls = self._state(name, self.values())
        # Old data ends nothing, so an open reason counts each value as it last was.
        level, response = self._state(name, self.values(fresh=False))
        reason = self.reasons.get(name)
        if reason is None:
            if calls:
                self.reasons[name] = Reason(response, level)
            return bool(calls)
        step = _WORSE_POINTS if name == "news2" else 1
        is_worse = response > reason.told or level >= reason.best + step
        reason.best = min(reason.best, level)
        reason.better = [] if response else [*reason.better, time]
        if reason.better and time - reason.better[0] >= _RECOVERY:
            del self.reasons[name]
        return bool(calls) and is_worse
