"""How many alerts a policy would have sent for a cohort, and how many deaths it would have warned of."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import groupby
from math import nan
from statistics import median
from typing import NamedTuple

from msgspec import Struct

from wardwatch.adapters.batch.stages import uncollected
from wardwatch.engine.alerts import AlertPolicy
from wardwatch.engine.drift import UnitWatch, patient_mark
from wardwatch.engine.models.model import Model
from wardwatch.engine.times import UNDATED
from wardwatch.engine.ward import Ward
from wardwatch.training.data.dataset import TrainingError
from wardwatch.training.data.episodes import Episode, Episodes
from wardwatch.training.data.history import History
from wardwatch.training.replay.arrivals import Feed, FeedReader
from wardwatch.training.replay.playback import Playback, play
from wardwatch.training.replay.stay import ReplayedStay, first_warning

DAY = timedelta(days=1)
# The search for a threshold first goes down in steps of this many hundredths.
_COARSE_STEP = 7


class Burden(Struct):
    """What one alert policy costs and finds. A ratio is None where there is nothing to divide by."""

    alerts: int
    alerts_per_100_patient_days: float
    patients_alerted: int
    alerts_per_alerted_patient: float | None
    # For each death that it warned of.
    patients_alerted_per_death: float | None
    deaths_alerted: int
    # Of those whom the model could score, and of all.
    scorable_deaths_missed: int
    deaths_missed: int
    median_lead_days: float | None


class _LabAsSent(NamedTuple):
    """What the watch on units is told of one result."""

    arrived: datetime
    patient: int
    name: str
    value: float | None
    collected: float


class Replay:
    """A cohort's stays as the live ward would have seen them."""

    def __init__(self, history: History, model: Model, delay: timedelta = timedelta(0)) -> None:
        """Play each patient's index stay. A result without a time of issue arrives `delay` after its collection.

        Raises `TrainingError` if the cohort has no real times, or the model can score none of it.
        """
        self._ward = Ward(model, history.charts.site)
        self.site = self._ward.site
        self._reader = FeedReader(history.charts, model.feeding | {"age", "sex"}, delay)
        self._labs: list[_LabAsSent] = []
        self.episodes = Episodes(history, model.manifest.population.condition)
        self.stays: list[ReplayedStay] = []
        self.results = 0
        self.results_without_issue_time = 0
        self.stays_without_end = 0
        if history.is_timed:
            for _, episodes in groupby(self.episodes, key=lambda episode: episode.chart.batch):
                with uncollected():
                    playbacks = list(filter(None, map(self._playback, episodes)))
                play(self._ward, playbacks)
                self.stays += (playback.stay for playback in playbacks)
        if not any(stay.shown for stay in self.stays):
            raise TrainingError(
                "there is nothing to replay: it needs results with their real times, and a model that can score them"
            )
        self.patient_days = sum((stay.end - stay.start) / DAY for stay in self.stays)
        self.deaths = [stay for stay in self.stays if stay.died]

    def _playback(self, episode: Episode) -> Playback | None:
        chart = episode.chart
        feed = self._reader.feed(chart)
        self._note_results(chart.patient, feed)
        start = episode.stay.admitted
        end = episode.stay.left
        if start is None or end is None:
            measurements = (
                each for each in (*chart.labs, *chart.others) if each.analyte and each.analyte.is_measurement
            )
            collected = [
                each.time for each in measurements if each.time != UNDATED and episode.stay.covers(each.time, each.stay)
            ]
            start = start or min(collected, default=None)
            end = end or max([*collected, *(arrival.time for arrival in feed.arrivals)], default=None)
        if start is None or end is None or end < start:
            self.episodes.left_out["without times"] += 1
            return None
        self.stays_without_end += episode.stay.left is None
        stay = ReplayedStay(chart=chart, start=start, end=end, died=episode.died, site=self.site)
        return Playback(self._ward, episode, feed, stay)

    def _note_results(self, patient: str, feed: Feed) -> None:
        self.results += len(feed.arrivals)
        self.results_without_issue_time += sum(not arrival.has_issue_time for arrival in feed.arrivals)
        mark = patient_mark(patient)
        for arrival in feed.arrivals:
            reading = arrival.reading
            if reading and reading.time != UNDATED and (sent := self._reader.validator.as_sent(reading)):
                name, value = sent
                self._labs.append(_LabAsSent(arrival.time, mark, name, value, reading.time.timestamp()))

    def burden(self, policy: AlertPolicy) -> Burden:
        """Return what a policy would have done."""
        paged = [stay.paged(policy) for stay in self.stays]
        return self._burden([len(alerts) for alerts in paged], [first_warning(alerts) for alerts in paged])

    def burden_of_every_high_result(self, policy: AlertPolicy) -> Burden:
        """Return what sending an alert for each distinct high score would have done."""
        high = [stay.high_scores(policy) for stay in self.stays]
        return self._burden([len(times) for times in high], [min(times, default=None) for times in high])

    def _burden(self, counts: Sequence[int], first_warnings: Sequence[datetime | None]) -> Burden:
        pairs = zip(self.stays, first_warnings, strict=True)
        lead_days = [(stay.end - warned) / DAY for stay, warned in pairs if stay.died and warned]
        alerts = sum(counts)
        patients = sum(map(bool, counts))
        return Burden(
            alerts=alerts,
            alerts_per_100_patient_days=100 * alerts / self.patient_days if self.patient_days else nan,
            patients_alerted=patients,
            alerts_per_alerted_patient=alerts / patients if patients else None,
            patients_alerted_per_death=patients / len(lead_days) if lead_days else None,
            deaths_alerted=len(lead_days),
            scorable_deaths_missed=sum(bool(stay.shown) for stay in self.deaths) - len(lead_days),
            deaths_missed=len(self.deaths) - len(lead_days),
            median_lead_days=median(lead_days) if lead_days else None,
        )

    def within_budget(self, policy: AlertPolicy, budget: float) -> AlertPolicy | None:
        """Return the policy with the lowest threshold that sends at most `budget` alerts per 100 patient-days.

        The search comes down from 0.99 and stops at the first that sends more, because a very low threshold can send
        fewer alerts than a higher one: its alerts never end. It returns None if even 0.99 sends more.
        """
        # The alerts for a rise may exceed the budget by themselves.
        without_rises = policy.model_copy(update={"rise": 1.0})
        for rules in (policy, without_rises):
            if coarse := self._lowest_threshold(rules, budget, hundredths=range(99, 0, -_COARSE_STEP)):
                start = round(100 * (coarse.threshold or 0))
                return self._lowest_threshold(rules, budget, hundredths=range(start, max(start - _COARSE_STEP, 0), -1))
        return None

    def _lowest_threshold(self, policy: AlertPolicy, budget: float, hundredths: range) -> AlertPolicy | None:
        lowest = None
        for threshold in hundredths:
            trial = policy.model_copy(update={"threshold": threshold / 100})
            if not self.burden(trial).alerts_per_100_patient_days <= budget:
                break
            lowest = trial
        return lowest

    def unit_alarms(self) -> dict[str, datetime]:
        """Return when the live ward's watch on units would first have gone off, by input."""
        watches: dict[str, UnitWatch] = {}
        alarms: dict[str, datetime] = {}
        for lab in sorted(self._labs, key=lambda lab: lab.arrived):
            if lab.name not in alarms:
                watch = watches.setdefault(lab.name, UnitWatch(lab.name))
                watch.add(lab.patient, lab.value, lab.collected)
                if watch.alarm:
                    alarms[lab.name] = lab.arrived
        return alarms
