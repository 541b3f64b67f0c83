"""Every panel of a cohort as a row, found once by the engine's own timeline, and each model's scores of them."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf, nan
from typing import Any

import numpy as np

from wardwatch.engine.models.model import Model
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.timeline.panels import Timeline
from wardwatch.engine.times import UNDATED
from wardwatch.training.data.arrays import Floats, Mask, Rows
from wardwatch.training.data.history import History
from wardwatch.training.local.episodes import Episodes


class Panels:
    """Arrays with an entry a patient, and arrays with an entry a panel, in order of patient and time."""

    def __init__(self, history: History, models: Sequence[Model]) -> None:
        site = history.charts.site
        self.names = list(dict.fromkeys(("age", "sex", *(name for model in models for name in model.inputs))))
        self.window_days = site.windows.lab_hours / 24
        timeline, episodes, zone = Timeline(self.names, site), Episodes(history), site.zone
        slots, blank = {name: slot for slot, name in enumerate(self.names)}, [nan] * len(self.names)
        values, facts, drawn, patients = array("d"), array("d"), [], list[tuple[Any, ...]]()
        for episode in episodes:
            chart, first = episode.chart, None
            for panel in timeline.panels(chart):
                if episode.covers(panel.last, panel.stay) and not chart.stays.is_outpatient(panel.stay):
                    first, row = first or panel.first, blank.copy()
                    for name, given in panel.inputs.items():
                        row[slots[name]] = given.number
                    values.extend(row)
                    days = (
                        (panel.last - start).total_seconds() / 86400 for start in (first, episode.admitted or first)
                    )
                    facts.extend((len(patients), *(days if first != UNDATED else (0, 0))))
                    drawn.append(sum(1 << slots[name] for name in panel.drawn))
            start = (episode.admitted or first) if history.is_timed else None
            month = f"{start.astimezone(zone):%Y-%m}" if start and start != UNDATED else ""
            patients.append((episode.died, history.hospitals.get(chart.patient, ""), month))
        self.died, self.site, self.month = map(np.array, zip(*patients, strict=True))
        self.values: Floats = np.frombuffer(values).reshape(-1, len(self.names))
        owner, self.since_first_lab, self.day = np.frombuffer(facts).reshape(-1, 3).T
        self.patient: Rows = owner.astype(int)
        self._drawn = np.array(drawn, dtype=object)
        self.left_out, self.notes = dict(episodes.left_out), episodes.notes

    def column(self, name: str) -> Floats:
        return self.values[:, self.names.index(name)]

    def firsts(self, among: Mask) -> Rows:
        """Each patient's first row among some."""
        rows = np.flatnonzero(among)
        return rows[np.unique(self.patient[rows], return_index=True)[1]]

    def at(self, day: float | None, until: float = inf) -> Mask:
        """The panels of admission, or those from a day of the stay on. Both last for the labs' time window at most."""
        if day is None:
            return np.asarray(self.since_first_lab <= self.window_days)
        return np.asarray(
            ((self.day >= day) | (day == 0)) & (self.day < (day + self.window_days if until == inf else until))
        )

    def scored_by(self, model: Model) -> "Scores":
        columns: dict[str, Any] = {}
        for name in ("age", *model.inputs):
            values, choices = self.column(name), ANALYTES[name].choices
            columns[name] = (
                np.array([*choices, None], dtype=object)[np.nan_to_num(values, nan=2).astype(int)]
                if choices
                else values
            )
        answers = model.score_many(columns)
        own = (self._drawn & sum(1 << self.names.index(name) for name in model.inputs)).astype(bool)
        band = np.full(len(own), -1)
        for index, each in enumerate(model.manifest.bands):
            band[own & (answers.band == each.name)] = index
        child = self.column("age") < model.manifest.population.min_age
        return Scores(self, model, answers.probability, answers.points, band, child, answers.missing)


@dataclass(frozen=True)
class Scores:
    """An entry a panel."""

    panels: Panels
    model: Model
    probability: Floats
    points: Floats
    # -1 where the ward would show no score.
    band: Rows
    child: Mask
    missing: dict[str, Mask]

    @cached_property
    def rank(self) -> Floats:
        """What it orders patients by."""
        scored = self.band >= 0
        return next(
            (each for each in (self.probability, self.points) if not np.isnan(each[scored]).any()), self.band * 1.0
        )

    def rows(self, among: Mask) -> Rows:
        """Each patient's first score among some panels."""
        return self.panels.firsts(among & (self.band >= 0))

    def died(self, rows: Rows) -> Mask:
        return np.asarray(self.panels.died[self.panels.patient[rows]])
