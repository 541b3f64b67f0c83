"""Each model's scores of a cohort, on the panels that the ward's own timeline finds for that model."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from functools import cached_property, lru_cache
from itertools import groupby
from math import inf
from typing import NamedTuple

import numpy as np

from wardwatch.engine.assessment_table import AssessmentTable
from wardwatch.engine.models.arrays import Objects
from wardwatch.engine.models.manifest import Trigger
from wardwatch.engine.models.model import Model
from wardwatch.engine.timeline.index_stay import panels_of_stay
from wardwatch.engine.timeline.panels import Timeline
from wardwatch.engine.times import UNDATED, microseconds
from wardwatch.training.data.admissions import admission_hours
from wardwatch.training.data.arrays import Floats, Mask, Rows
from wardwatch.training.data.episodes import Episode, Episodes
from wardwatch.training.data.history import History

_MICROSECONDS_IN_A_DAY = timedelta(days=1) // timedelta.resolution


@dataclass(frozen=True)
class Patients:
    """The patients of a cohort whose outcome is known. Each array has an entry for each of them."""

    died: Mask
    site: Rows
    # It has the counts of those who were left out, and the notes for a report.
    episodes: Episodes


class _Panels(NamedTuple):
    """One model's panels. Each array has a row for each panel, in order of patient and time."""

    patient: Rows
    values: Floats
    days_since_first_panel: Floats
    day_of_stay: Floats
    # The month in which the stay began, such as "2021-03". It is empty where that is not known.
    month: Rows
    # These four are as in an `AssessmentTable`.
    probability: Floats
    points: Floats
    band: Objects
    missing: Objects


def score_cohort(history: History, models: Sequence[Model], condition: str | None = None) -> list["Scores"]:
    """Return each model's scores of every panel of the patients' index stays.

    The notes count who has `condition`, which by default is the first that a model is meant for. Raises
    `TrainingError` if no patient has an outcome.
    """
    conditions = (condition, *(model.manifest.population.condition for model in models))
    episodes = Episodes(history, next(filter(None, conditions), None))
    timelines = [_timeline_for(model, history) for model in models]
    parts: list[list[_Panels]] = [[] for _ in models]
    died: list[bool] = []
    sites: list[str] = []
    for batch, group in groupby(episodes, key=lambda episode: episode.chart.batch):
        own = list(group)
        for model, timeline, panels in zip(models, timelines, parts, strict=True):
            assessed = AssessmentTable(model, timeline.table(batch), batch, bedside=timeline.site.bedside)
            panels.append(_panels_of(assessed, own, timeline, first_patient=len(died), is_timed=history.is_timed))
        died += (episode.died for episode in own)
        sites += (history.hospitals.get(episode.chart.patient, "") for episode in own)
    patients = Patients(died=np.array(died), site=np.array(sites), episodes=episodes)
    return [
        Scores(model, patients, timeline, _Panels(*map(np.concatenate, zip(*panels, strict=True))))
        for model, timeline, panels in zip(models, timelines, parts, strict=True)
    ]


def _timeline_for(model: Model, history: History) -> Timeline:
    site = history.charts.site.with_inputs(model.manifest.declared_inputs)
    # A model of labs and vital signs is judged as it was trained, at the panels of labs.
    trigger: Trigger = "vitals" if model.manifest.trigger == "vitals" else "labs"
    beside = site.bedside.names if model.manifest.bedside_floor else ()
    # Every report gives its figures by age and sex, and neither can move a panel.
    return Timeline(list(dict.fromkeys(("age", "sex", *model.inputs))), site, trigger, beside=beside)


def _panels_of(
    assessed: AssessmentTable, episodes: Sequence[Episode], timeline: Timeline, *, first_patient: int, is_timed: bool
) -> _Panels:
    batch = assessed.batch
    table = assessed.panels
    zone = timeline.site.zone
    own_rows: list[int] = []
    counts = []
    first_rows = []
    starts = []
    months = []
    for episode in episodes:
        own = panels_of_stay(table, episode.chart, episode.stay)
        counts.append(len(own))
        if own:
            own_rows += own
            first_rows.append(own[0])
            start = episode.stay.admitted or batch.table.times[table.groups.first_collection.item(own[0])]
            starts.append(microseconds(start))
            months.append(_month_of(start, zone) if is_timed and start != UNDATED else "")

    rows = np.array(own_rows, dtype=np.intp)
    repeats = np.array([count for count in counts if count], dtype=np.intp)
    time = table.groups.last[rows]
    first_time = table.groups.first[first_rows].repeat(repeats)
    start_time = np.array(starts, dtype=np.int64).repeat(repeats)
    is_dated = first_time != microseconds(UNDATED)
    return _Panels(
        patient=first_patient + np.arange(len(episodes)).repeat(counts),
        values=np.column_stack([table.column(name)[rows] for name in timeline.names]),
        days_since_first_panel=np.where(is_dated, (time - first_time) / _MICROSECONDS_IN_A_DAY, 0),
        day_of_stay=np.where(is_dated, (time - start_time) / _MICROSECONDS_IN_A_DAY, 0),
        month=np.array(months, dtype=str).repeat(repeats),
        probability=assessed.probability[rows],
        points=assessed.points[rows],
        band=assessed.band[rows],
        missing=assessed.missing[rows],
    )


# Each model asks about the same patients of a batch.
@lru_cache(maxsize=4096)
def _month_of(time: datetime, zone: tzinfo) -> str:
    return time.astimezone(zone).date().isoformat()[:7]


class Scores:
    """One model's panels and its scores of them. Each array has an entry for each panel."""

    def __init__(self, model: Model, patients: Patients, timeline: Timeline, panels: _Panels) -> None:
        self.model = model
        self.patients = patients
        self.analytes = timeline.site.analytes
        # The panels of admission, and those of a later day, last for this long.
        self.window_days = admission_hours(timeline.site, timeline.trigger) / 24
        self._names = list(timeline.names)
        self._panels = panels
        # Each panel's position in `patients`.
        self.patient = panels.patient
        self.month = panels.month

        age = self.column("age")
        self.probability = panels.probability
        self.points = panels.points
        # Each panel's tuple of the inputs whose lack stands in the way of its score.
        self.missing = panels.missing
        self.is_outside_ages: Mask = model.manifest.population.excludes_age(age)
        # It is the position among the manifest's bands, or -1 where the ward would show no band.
        self.band = np.full(len(age), -1)
        for position, band in enumerate(model.manifest.bands):
            self.band[panels.band == band.name] = position
        # The points of an incomplete set are a lower bound, and a low one has no band. It is judged all the same,
        # since the well patients would otherwise be the only ones left out.
        self.is_scored: Mask = (self.band >= 0) | ~np.isnan(self.points)
        self.is_lower_bound: Mask = np.zeros(len(age), dtype=bool)
        for name in self.counted_inputs:
            self.is_lower_bound |= self.is_scored & np.isnan(self.column(name))

    @property
    def counted_inputs(self) -> list[str]:
        """The inputs whose lack makes the model's points a lower bound."""
        specs = self.model.manifest.inputs if self.model.scorer.gives_lower_bounds else ()
        return [spec.name for spec in specs if spec.fill is None]

    def column(self, name: str) -> Floats:
        """Return the values of age, sex or one of the model's inputs."""
        return self._panels.values[:, self._names.index(name)]

    @cached_property
    def rank(self) -> Floats:
        """What the model orders patients by: its probability, or else its points, or else its band."""
        for score in (self.probability, self.points):
            if not np.isnan(score[self.is_scored]).any():
                return score
        return self.band.astype(float)

    def at(self, day: float | None, until: float = inf) -> Mask:
        """Mark the panels of admission if `day` is None, and else those from that day of the stay on.

        Unless the day `until` is given, either period lasts for `window_days`.
        """
        if day is None:
            return np.asarray(self._panels.days_since_first_panel <= self.window_days)
        end = day + self.window_days if until == inf else until
        # Day 0 takes in what was drawn on the way to the ward.
        has_begun = (self._panels.day_of_stay >= day) | (day == 0)
        return np.asarray(has_begun & (self._panels.day_of_stay < end))

    def first_panels(self, among: Mask) -> Rows:
        """Return each patient's first row among some."""
        rows = np.flatnonzero(among)
        _, first = np.unique(self.patient[rows], return_index=True)
        return rows[first]

    def first_scored(self, among: Mask) -> Rows:
        """Return each patient's first row with a score among some."""
        return self.first_panels(among & self.is_scored)

    def died(self, rows: Rows) -> Mask:
        """Return the outcome of the patient of each row."""
        return np.asarray(self.patients.died[self.patient[rows]])
