"""How many alerts a policy would have sent for a cohort, and how many deaths it would have warned of."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import combinations, groupby
from math import nan
from statistics import median
from typing import NamedTuple, get_args

from msgspec import Struct

from wardwatch.adapters.batch.stages import uncollected
from wardwatch.engine.alerts import AlertPolicy
from wardwatch.engine.alerts.alert import Source
from wardwatch.engine.drift import UnitWatch, patient_mark
from wardwatch.engine.models.model import Model
from wardwatch.engine.times import UNDATED
from wardwatch.engine.ward import Ward
from wardwatch.training.data.dataset import TrainingError
from wardwatch.training.data.episodes import Episode, Episodes
from wardwatch.training.data.history import History
from wardwatch.training.replay.alerting import ObservedStay, first_warning
from wardwatch.training.replay.arrivals import Feed, FeedReader
from wardwatch.training.replay.playback import Playback, play
from wardwatch.training.replay.stay import ReplayedStay

DAY = timedelta(days=1)
# The settings that bear on neither NEWS2 nor critical values.
_OF_THE_RISK = {"threshold", "mute_hours", "rise", "recovery_share"}
_SOURCES: tuple[Source, ...] = get_args(Source)
_COMBINATIONS = [frozenset(some) for count in range(len(_SOURCES) + 1) for some in combinations(_SOURCES, count)]


class Burden(Struct):
    """What one alert policy costs and finds. A ratio is None where there is nothing to divide by."""

    alerts: int
    alerts_per_100_patient_days: float
    patients_alerted: int
    alerts_per_alerted_patient: float | None
    # For each death that it warned of.
    patients_alerted_per_death: float | None
    deaths_alerted: int
    # Of those with anything that the policy's sources could judge, and of all.
    scorable_deaths_missed: int
    deaths_missed: int
    median_lead_days: float | None
    survivors_alerted: int
    share_of_survivors_alerted: float | None

    @property
    def scorable_deaths(self) -> int:
        return self.deaths_alerted + self.scorable_deaths_missed


class Pages(NamedTuple):
    """What one policy sent in one stay."""

    alerts: int
    first_warning: datetime | None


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

        Raises `TrainingError` if the cohort has no real times, or no results that could raise an alert.
        """
        self._ward = Ward(model, history.charts.site, every_measurement=True)
        self.site = self._ward.site
        self._reader = FeedReader(history.charts, {*self._ward.timeline.slots.of, "sex"}, delay)
        self._labs: list[_LabAsSent] = []
        self.episodes = Episodes(history, model.manifest.population.condition)
        self.stays: list[ReplayedStay] = []
        self._observed: dict[float, list[ObservedStay]] = {}
        self._pages: defaultdict[str, dict[ObservedStay, Pages]] = defaultdict(dict)
        self.results = 0
        self.results_without_issue_time = 0
        self.stays_without_end = 0
        if history.is_timed:
            for _, episodes in groupby(self.episodes, key=lambda episode: episode.chart.batch):
                with uncollected():
                    playbacks = list(filter(None, map(self._playback, episodes)))
                play(self._ward, playbacks)
                self.stays += (playback.stay for playback in playbacks)
        if not any(view.assessments for stay in self.stays for view in stay.views):
            raise TrainingError(
                "there is nothing to replay: it needs the model's inputs, vital signs or labs that can be critical, "
                "with their real times"
            )
        observed_for = history.observed_for or timedelta.max
        self.patient_days = sum(min(stay.end - stay.start, observed_for) / DAY for stay in self.stays)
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
        stay = ReplayedStay(
            chart=chart, start=start, end=end, died=episode.died, site=self.site, background=feed.background
        )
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

    def observed(self, policy: AlertPolicy) -> list[ObservedStay]:
        """Return the stays as a policy sees them."""
        if policy.rise_hours not in self._observed:
            with uncollected():
                self._observed[policy.rise_hours] = [ObservedStay(stay, policy.rise_hours) for stay in self.stays]
        return self._observed[policy.rise_hours]

    def pages(self, policy: AlertPolicy) -> list[Pages]:
        """Return what a policy would have sent in each stay."""
        settings = {sources: _settings_for(sources, policy) for sources in _COMBINATIONS}
        pages = []
        with uncollected():
            for observed in self.observed(policy):
                sources = observed.raised_by(policy)
                # Policies that differ only in what never calls for an alert in a stay page alike in it.
                known = self._pages[settings[sources]]
                if observed not in known:
                    paged = observed.paged(policy) if sources else []
                    known[observed] = Pages(len(paged), first_warning(paged))
                pages.append(known[observed])
        return pages

    def burden(self, policy: AlertPolicy) -> Burden:
        """Return what a policy would have done."""
        return self._burden(policy, self.pages(policy))

    def burden_of_every_high_risk(self, policy: AlertPolicy) -> Burden:
        """Return what sending an alert for each distinct high risk would have done."""
        high = (observed.high_risks(policy) for observed in self.observed(policy))
        return self._burden(policy, [Pages(len(times), min(times, default=None)) for times in high])

    def _burden(self, policy: AlertPolicy, pages: Sequence[Pages]) -> Burden:
        pairs = list(zip(self.stays, pages, strict=True))
        lead_days = [(stay.end - own.first_warning) / DAY for stay, own in pairs if stay.died and own.first_warning]
        alerts = sum(own.alerts for own in pages)
        patients = sum(own.alerts > 0 for own in pages)
        survivors = len(self.stays) - len(self.deaths)
        survivors_alerted = sum(own.alerts > 0 and not stay.died for stay, own in pairs)
        scorable = (each for each in self.observed(policy) if not each.judged_by.isdisjoint(policy.raised_by))
        return Burden(
            alerts=alerts,
            alerts_per_100_patient_days=100 * alerts / self.patient_days if self.patient_days else nan,
            patients_alerted=patients,
            alerts_per_alerted_patient=alerts / patients if patients else None,
            patients_alerted_per_death=patients / len(lead_days) if lead_days else None,
            deaths_alerted=len(lead_days),
            scorable_deaths_missed=sum(each.stay.died for each in scorable) - len(lead_days),
            deaths_missed=len(self.deaths) - len(lead_days),
            median_lead_days=median(lead_days) if lead_days else None,
            survivors_alerted=survivors_alerted,
            share_of_survivors_alerted=survivors_alerted / survivors if survivors else None,
        )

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


def raised_only_by(sources: Sequence[Source], policy: AlertPolicy) -> AlertPolicy:
    """Return a policy with other sources of alerts."""
    return policy.model_copy(update={"raised_by": tuple(sources)})


def _settings_for(sources: frozenset[Source], policy: AlertPolicy) -> str:
    """Return those of a policy's settings that bear on a stay in which only some sources call for an alert."""
    unused = set() if "risk" in sources else _OF_THE_RISK
    return repr((sorted(sources), policy.model_dump(exclude={"raised_by", *unused})))
