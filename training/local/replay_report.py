"""`wardwatch replay`, as a page and as JSON."""

from collections.abc import Mapping
from datetime import timedelta

import numpy as np
from matplotlib.figure import Figure

from wardwatch.engine.alerts import AlertPolicy
from wardwatch.engine.models.model import Model
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.training.data.dataset import TrainingError
from wardwatch.training.data.history import History
from wardwatch.training.local.replay import Burden, Replay, first_warning
from wardwatch.training.local.report import Report, left_out
from wardwatch.training.local.verdict import ENOUGH
from wardwatch.training.report.blocks import Block, Picture, Section, Table
from wardwatch.training.report.canvas import BLUE, GREY, RED, canvas, legend, name

_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_MUTINGS: dict[str, dict[str, float]] = {
    "No alerts for a rise": {"rise": 1},
    "No alerts for a rise, or for worsening within a band": {"rise": 1, "worsening": 1},
    "Muted for 24 hours after an alert": {"mute_hours": 24},
    "Muted for 72 hours": {"mute_hours": 72},
    "Muted for the rest of the stay": {"mute_hours": 24 * 366},
}
_BREAKS_THROUGH = "A higher band, or a worsening beyond the paged risk, always breaks through muting."
_MOST_LINES = 300
_DAY = timedelta(days=1)


def replay_report(
    history: History, model: Model, policy: AlertPolicy, budget: float | None = None, delay: timedelta = timedelta(0)
) -> Report:
    replay = Replay(history, model, delay)
    priced = any(each.probability is not None for course in replay.courses for each in course.shown)
    if (budget or policy.threshold) and not priced:
        raise TrainingError(f"{model.name} gives no probability, so it has no threshold to choose")
    own = replay.burden(policy)
    by_threshold = {
        at: replay.burden(policy.model_copy(update={"threshold": at})) for at in (_THRESHOLDS if priced else ())
    }
    by_muting = {"Every high result": replay.burden_of_every_high_result(policy), "These settings": own}
    by_muting |= {title: replay.burden(policy.model_copy(update=change)) for title, change in _MUTINGS.items()}
    verdict, affordable, alarms = _verdict(replay, model, own), None, replay.unit_alarms()
    if budget:
        within = f"Within {budget:g} alerts per 100 patient-days"
        if chosen := replay.within_budget(policy, budget):
            burden = by_threshold[chosen.threshold or 0] = replay.burden(chosen)
            affordable = {"settings": chosen.model_dump(exclude_defaults=True), "burden": burden}
            settings = ", ".join(
                f"{key} = {value:g}" for key, value in chosen.model_dump(exclude_defaults=True).items()
            )
            verdict.append(
                f"{within}, set {settings} under [alerts]: {burden.alerts_per_100_patient_days:.1f} alerts per 100 "
                f"patient-days, and {burden.deaths_missed:,} of {len(replay.deaths):,} deaths missed."
            )
        else:
            verdict.append(f"{within}, there is no threshold: even 0.99 sends more.")
    verdict += (
        f"Warning: from {time:%Y-%m-%d}, {ANALYTES[each].label} looks as if its unit had changed."
        for each, time in alarms.items()
    )
    verdict += left_out(replay.episodes.left_out)
    thresholds: list[Block] = [_table("Threshold", {f"{at:.0%}": by_threshold[at] for at in sorted(by_threshold)})]
    caption = "A line for each patient who died, from admission to death. It turns solid at the first alert."
    sections = [
        Section("Verdict", verdict),
        *([Section("Lead time", [Picture(_lead_picture(replay, policy), caption)])] if replay.deaths else []),
        *(
            [
                Section(
                    "Thresholds",
                    [Picture(_trade_off(by_threshold, own), "What each threshold costs and finds."), *thresholds],
                )
            ]
            if priced
            else []
        ),
        Section(
            "Muting",
            [
                _table("Rule", by_muting),
                _BREAKS_THROUGH,
            ],
        ),
        Section("Method", [(*_method(replay, delay), *replay.episodes.notes)]),
    ]
    facts = {
        "model": model.name,
        "version": model.version,
        "policy": policy.model_dump(),
        "patients": len(replay.courses),
        "patient_days": replay.patient_days,
        "deaths": len(replay.deaths),
        "scorable_deaths": own.deaths_alerted + own.scorable_deaths_missed,
        "left_out": replay.episodes.left_out,
        "burden": own,
        "by_threshold": {str(at): by_threshold[at] for at in sorted(by_threshold)},
        "by_muting": by_muting,
        "within_budget": affordable,
        "unit_alarms": {each: time.date() for each, time in alarms.items()},
    }
    return Report(f"Replay of {model.name} on our patients", verdict, sections, facts)


def _verdict(replay: Replay, model: Model, own: Burden) -> list[str]:
    scorable = own.deaths_alerted + own.scorable_deaths_missed
    lines = [
        f"{model.name} would have sent {own.alerts:,} alerts for {own.patients_alerted:,} of {len(replay.courses):,} "
        f"patients: {own.alerts_per_100_patient_days:.1f} per 100 patient-days.",
        f"It would have warned of {own.deaths_alerted:,} of the {scorable:,} deaths that it could score, and missed "
        f"{own.deaths_missed:,} of all {len(replay.deaths):,}.",
    ]
    if own.deaths_alerted:
        lines.append(
            f"The median warning came {own.median_lead_days:.1f} days before death. Patients alerted for each such "
            f"death: {own.patients_alerted_per_death:.2f}. Alerts for each alerted patient: "
            f"{own.alerts_per_alerted_patient:.2f}."
        )
    if replay.without_end:
        lines.append(
            f"Warning: {replay.without_end:,} stays have no time of discharge or death, and end at their last result. "
            "So the true lead times are longer, and the true alert rate is lower."
        )
    return lines + [f"Warning: with under {ENOUGH} deaths, these figures are rough."] * (scorable < ENOUGH)


def _method(replay: Replay, delay: timedelta) -> list[str]:
    lines = [
        "Each patient's first stay is played through the ward's own timeline and alert policy. A result counts from "
        "when it was issued. Nobody acknowledges or snoozes, and a withdrawn alert is counted as sent but "
        "warns of nothing.",
        "A threshold that is chosen here will do a little worse on new patients.",
    ]
    if replay.without_issue_time:
        when = (
            f"{delay / timedelta(minutes=1):g} minutes after collection"
            if delay
            else "collection, which is too soon: see --delay"
        )
        lines.append(
            f"{replay.without_issue_time:,} of {replay.results:,} results have no time of issue, and count from {when}."
        )
    return lines


def _table(title: str, burdens: Mapping[str, Burden]) -> Table:
    def shown(value: float | None, decimals: int) -> str:
        return "-" if value is None else f"{value:.{decimals}f}"

    rows = [
        (
            label,
            b.alerts,
            shown(b.alerts_per_100_patient_days, 1),
            shown(b.alerts_per_alerted_patient, 2),
            shown(b.patients_alerted_per_death, 2),
            b.deaths_alerted,
            b.deaths_missed,
            shown(b.median_lead_days, 1),
        )
        for label, b in burdens.items()
    ]
    heads = ("Alerts", "Per 100 patient-days", "Per alerted patient", "Patients alerted per death", "Deaths alerted")
    return Table((title, *heads, "Deaths missed", "Median lead, days"), rows)


def _lead_picture(replay: Replay, policy: AlertPolicy) -> Figure:
    deaths = sorted(replay.deaths, key=lambda course: course.start - course.end)
    deaths = deaths[:: -(-len(deaths) // _MOST_LINES)]
    firsts = (first_warning(course.paged(policy)) for course in deaths)
    alerted = np.array([(first - c.end) / _DAY if first else np.nan for first, c in zip(firsts, deaths, strict=True)])
    admitted, row = np.array([(c.start - c.end) / _DAY for c in deaths]), np.arange(len(deaths))
    missed, (figure, (axes,)) = np.isnan(alerted), canvas(width=9, height=min(2.5 + len(deaths) / 30, 8))
    width = min(2.5, 250 / len(deaths))
    axes.hlines(
        row[~missed],
        admitted[~missed],
        alerted[~missed],
        GREY,
        ":",
        label="Before the first alert",
        linewidth=width * 0.7,
    )
    axes.hlines(row[~missed], alerted[~missed], 0, RED, "solid", label="After it", linewidth=width)
    axes.hlines(row[missed], admitted[missed], 0, BLUE, "dashed", label="Never alerted", linewidth=width * 0.7)
    axes.plot(admitted, row, "|", color="black", markersize=3, label="Admission")
    axes.set(yticks=[], xlim=(None, 0))
    name(axes, "Warning before each death", "Days before death", "Patients")
    legend(axes, "upper left")
    return figure


def _trade_off(burdens: Mapping[float, Burden], own: Burden) -> Figure:
    figure, panels = canvas(2, width=4.6, height=3.4)
    order = sorted(burdens)
    for axes, (title, field) in zip(
        panels, (("Deaths alerted", "deaths_alerted"), ("Median lead, days", "median_lead_days")), strict=True
    ):
        points = [
            (b.alerts_per_100_patient_days, getattr(b, field) or 0) for b in (*map(burdens.__getitem__, order), own)
        ]
        axes.plot(*zip(*points[:-1], strict=True), "o-", color=BLUE, markersize=4, linewidth=1)
        axes.plot(*points[-1], "s", color=RED, markerfacecolor="none", markersize=9, label="These settings")
        for at, point in zip(order, points, strict=False):
            axes.annotate(f"{at:.0%}", point, (5, -9), textcoords="offset points", fontsize=7)
        name(axes, title, "Alerts per 100 patient-days")
    legend(panels[0], "lower right")
    return figure
