"""The pictures of a replay's report."""

from collections.abc import Mapping
from datetime import datetime
from math import ceil

import numpy as np
from matplotlib.figure import Figure

from wardwatch.training.replay.burden import DAY, Burden
from wardwatch.training.replay.stay import ReplayedStay
from wardwatch.training.report.canvas import BLUE, GREY, RED, canvas, legend, set_titles

_MOST_LINES = 300


def lead_time_picture(deaths: Mapping[ReplayedStay, datetime | None]) -> Figure:
    """Draw a line for each death, from admission on, which turns solid at the time of its first warning."""
    longest_first = sorted(deaths, key=lambda stay: stay.start - stay.end)
    stays = longest_first[:: ceil(len(deaths) / _MOST_LINES)]
    admitted = np.array([(stay.start - stay.end) / DAY for stay in stays])
    alerted = np.full(len(stays), np.nan)
    for row, stay in enumerate(stays):
        if warned := deaths[stay]:
            alerted[row] = (warned - stay.end) / DAY
    missed = np.flatnonzero(np.isnan(alerted))
    found = np.flatnonzero(~np.isnan(alerted))

    figure, (axes,) = canvas(width=9, height=min(2.5 + len(stays) / 30, 8))
    thick = min(2.5, 250 / len(stays))
    thin = thick * 0.7
    axes.hlines(found, admitted[found], alerted[found], GREY, ":", label="Before the first alert", linewidth=thin)
    axes.hlines(found, alerted[found], 0, RED, "solid", label="After it", linewidth=thick)
    axes.hlines(missed, admitted[missed], 0, BLUE, "dashed", label="Never alerted", linewidth=thin)
    axes.plot(admitted, np.arange(len(stays)), "|", color="black", markersize=3, label="Admission")
    axes.set(yticks=[], xlim=(None, 0))
    set_titles(axes, "Warning before each death", x="Days before death", y="Patients")
    legend(axes, "upper left")
    return figure


def trade_off_picture(by_threshold: Mapping[float, Burden], own: Burden) -> Figure:
    """Draw the deaths alerted and the lead time against the rate of alerts, for each threshold."""
    figure, panels = canvas(2, width=4.6, height=3.4)
    measures = {"Deaths alerted": "deaths_alerted", "Median lead, days": "median_lead_days"}
    for axes, (title, measure) in zip(panels, measures.items(), strict=True):
        points = {threshold: _point(burden, measure) for threshold, burden in by_threshold.items()}
        axes.plot(*zip(*points.values(), strict=True), "o-", color=BLUE, markersize=4, linewidth=1)
        axes.plot(*_point(own, measure), "s", color=RED, markerfacecolor="none", markersize=9, label="These settings")
        for threshold, point in points.items():
            axes.annotate(f"{threshold:.0%}", point, (5, -9), textcoords="offset points", fontsize=7)
        set_titles(axes, title, x="Alerts per 100 patient-days")
    legend(panels[0], "lower right")
    return figure


def _point(burden: Burden, measure: str) -> tuple[float, float]:
    return burden.alerts_per_100_patient_days, getattr(burden, measure) or 0
