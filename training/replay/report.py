"""`wardwatch replay`, as a page and as JSON."""

from collections.abc import Mapping
from datetime import timedelta
from typing import NamedTuple

from wardwatch.engine.alerts import AlertPolicy
from wardwatch.engine.alerts.alert import Source
from wardwatch.engine.bedside.news2 import News2Scorer
from wardwatch.engine.models.model import Model
from wardwatch.training.data.dataset import TrainingError
from wardwatch.training.data.history import History
from wardwatch.training.local.verdict import ENOUGH_EVENTS
from wardwatch.training.replay.budget import Advice, budget_advice
from wardwatch.training.replay.burden import Burden, Replay, raised_only_by
from wardwatch.training.replay.pictures import lead_time_picture, trade_off_picture
from wardwatch.training.report.blocks import Picture, Section, Table, number
from wardwatch.training.report.local_report import Report, left_out


class _Comparison(NamedTuple):
    title: str
    sources: tuple[Source, ...]


_COMPARED = {
    "risk": _Comparison("The risk alone", ("risk",)),
    "news2": _Comparison("NEWS2 alone", ("news2",)),
    "critical": _Comparison("Critical values alone", ("critical",)),
    "news2_and_critical": _Comparison("NEWS2 and critical values", ("news2", "critical")),
    "all": _Comparison("All three", ("risk", "news2", "critical")),
}
_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_MUTINGS: dict[str, dict[str, float]] = {
    "No alerts for a rise": {"rise": 1},
    "No alerts for a rise, or for worsening within a band": {"rise": 1, "worsening": 1},
    "Muted for 24 hours after an alert": {"mute_hours": 24},
    "Muted for 72 hours": {"mute_hours": 72},
    "Muted for the rest of the stay": {"mute_hours": 24 * 366},
}
_SOURCES_OVERLAP = "A patient has one alert at a time, whatever raised it, so the rows do not add up."
_THRESHOLD_IS_FOR_RISK = "A threshold is for the risk. Each row includes any alerts for NEWS2 and critical values."
_BREAKS_THROUGH = (
    "These are the alerts of the risk alone, since NEWS2 and critical values are never muted. A higher band, or a "
    "worsening beyond the paged risk, always breaks through muting."
)


def replay_report(
    history: History, model: Model, policy: AlertPolicy, budget: float | None = None, delay: timedelta = timedelta(0)
) -> Report:
    """Replay a cohort under a policy and its variations. `budget` is in alerts per 100 patient-days.

    Raises `TrainingError` if nothing can be replayed, or a threshold is asked for where no probability raises alerts.
    """
    if budget and "risk" not in policy.raised_by:
        raise TrainingError('a budget chooses a threshold of risk, and raised_by under [alerts] leaves out "risk"')
    replay = Replay(history, model, delay)
    risks = [seen.assessment for observed in replay.observed(policy) for _, seen in observed.scored]
    has_probabilities = any(each.probability is not None for each in risks)
    if (budget or policy.threshold) and not has_probabilities:
        raise TrainingError(f"{model.name} gives no probability for these patients, so it has no threshold to choose")
    own = replay.burden(policy)
    by_source = {
        name: replay.burden(raised_only_by(each.sources, policy))
        for name, each in _COMPARED.items()
        if risks or "risk" not in each.sources
    }
    by_muting = _by_muting(replay, raised_only_by(["risk"], policy)) if risks and "risk" in policy.raised_by else {}
    by_threshold = {}
    for threshold in _THRESHOLDS if has_probabilities and "risk" in policy.raised_by else ():
        by_threshold[threshold] = replay.burden(policy.model_copy(update={"threshold": threshold}))

    verdict = _verdict(replay, model, own) + _by_source_in_words(by_source)
    advice = budget_advice(replay, policy, budget) if budget else Advice([])
    if advice.within_budget:
        chosen = advice.within_budget
        by_threshold = dict(sorted({**by_threshold, chosen.settings["threshold"]: chosen.burden}.items()))
    verdict += advice.lines
    verdict += _warnings(replay, model, policy, own)
    unit_alarms = replay.unit_alarms()
    for name, time in unit_alarms.items():
        label = replay.site.analytes[name].label
        verdict.append(f"Warning: from {time:%Y-%m-%d}, {label} looks as if its unit had changed.")
    verdict += filter(None, [history.caution])
    verdict += left_out(replay.episodes.left_out)

    sources = _table("Raised by", {_COMPARED[name].title: each for name, each in by_source.items()})
    sections = [Section("Verdict", verdict), Section("What raises the alerts", [sources, _SOURCES_OVERLAP])]
    if replay.deaths:
        pairs = zip(replay.stays, replay.pages(policy), strict=True)
        warned = {stay: pages.first_warning for stay, pages in pairs if stay.died}
        caption = "A line for each patient who died, from admission to death. It turns solid at the first alert."
        sections.append(Section("Lead time", [Picture(lead_time_picture(warned), caption)]))
    if by_threshold:
        picture = Picture(trade_off_picture(by_threshold, own), "What each threshold costs and finds.")
        table = _table("Threshold", {f"{threshold:.0%}": each for threshold, each in by_threshold.items()})
        sections.append(Section("Thresholds", [picture, table, _THRESHOLD_IS_FOR_RISK]))
    if by_muting:
        sections.append(Section("Muting", [_table("Rule", by_muting), _BREAKS_THROUGH]))
    sections.append(Section("Method", [(*_method(replay, delay, history.observed_for), *replay.episodes.notes)]))
    figures = {
        "model": model.name,
        "version": model.version,
        "policy": policy.model_dump(),
        "patients": len(replay.stays),
        "patient_days": replay.patient_days,
        "deaths": len(replay.deaths),
        "scorable_deaths": own.scorable_deaths,
        "left_out": replay.episodes.left_out,
        "burden": own,
        "by_source": by_source,
        "by_threshold": {str(threshold): each for threshold, each in by_threshold.items()},
        "by_muting": by_muting,
        "within_budget": advice.within_budget,
        "risk_alone_within_budget": advice.for_risk_alone,
        "unit_alarms": {name: time.date() for name, time in unit_alarms.items()},
    }
    return Report(f"Replay of {model.name} on our patients", verdict, sections, figures)


def _by_muting(replay: Replay, policy: AlertPolicy) -> dict[str, Burden]:
    burdens = {"Every high result": replay.burden_of_every_high_risk(policy), "These settings": replay.burden(policy)}
    return burdens | {title: replay.burden(policy.model_copy(update=change)) for title, change in _MUTINGS.items()}


def _verdict(replay: Replay, model: Model, own: Burden) -> list[str]:
    lines = [
        f"With {model.name}, the ward would have sent {own.alerts:,} alerts for {own.patients_alerted:,} of "
        f"{len(replay.stays):,} patients: {own.alerts_per_100_patient_days:.1f} per 100 patient-days.",
        f"It would have warned of {own.deaths_alerted:,} of the {own.scorable_deaths:,} deaths that it could score, "
        f"and missed {own.deaths_missed:,} of all {len(replay.deaths):,}.",
    ]
    if own.deaths_alerted:
        lines.append(
            f"The median warning came {own.median_lead_days:.1f} days before death. Patients alerted for each such "
            f"death: {own.patients_alerted_per_death:.2f}. Alerts for each alerted patient: "
            f"{own.alerts_per_alerted_patient:.2f}."
        )
    return lines


def _by_source_in_words(by_source: Mapping[str, Burden]) -> list[str]:
    """Return a line for each single source, unless the risk sent all the alerts."""
    alone = {name: each for name, each in by_source.items() if len(_COMPARED[name].sources) == 1 and each.alerts}
    return [
        f"{_COMPARED[name].title}: {each.alerts_per_100_patient_days:.1f} alerts per 100 patient-days, for "
        f"{each.deaths_alerted:,} who died and {each.survivors_alerted:,} who lived."
        for name, each in alone.items()
        if list(alone) != ["risk"]
    ]


def _warnings(replay: Replay, model: Model, policy: AlertPolicy, own: Burden) -> list[str]:
    judged_by = {source for observed in replay.observed(policy) for source in observed.judged_by}
    has_risk = not isinstance(model.scorer, News2Scorer)
    lines = []
    if has_risk and "risk" not in judged_by:
        lines.append(f"Warning: {model.name} could score nobody. Look for unmapped codes with `wardwatch inspect`.")
    elif model.manifest.population.condition and not replay.episodes.all_have_condition:
        lines.append(
            f'Warning: {model.name} is for "{model.manifest.population.description}", and the data do not show that '
            "all these patients are. It has scored them all, as on a ward whose settings name it."
        )
    if "news2" in policy.raised_by and "news2" not in judged_by:
        lines.append("Warning: there are no vital signs here, so a ward that has them will send more alerts.")
    if policy.units and (unplaced := sum(not stay.moves for stay in replay.stays)):
        lines.append(f"Warning: {unplaced:,} stays name no ward, so everything pages for them whatever `units` says.")
    if replay.stays_without_end:
        lines.append(
            f"Warning: {replay.stays_without_end:,} stays have no time of discharge or death, and end at their last "
            "result. So the true lead times are longer, and the true alert rate is lower."
        )
    if own.scorable_deaths < ENOUGH_EVENTS:
        lines.append(f"Warning: with under {ENOUGH_EVENTS} deaths, these figures are rough.")
    return lines


def _method(replay: Replay, delay: timedelta, observed_for: timedelta | None) -> list[str]:
    lines = [
        "Each patient's first stay is played through the ward's own timeline and alert policy. A result counts from "
        "when it was issued. Nobody acknowledges or snoozes, and a withdrawn alert is counted as sent but "
        "warns of nothing.",
        "A threshold that is chosen here will do a little worse on new patients.",
    ]
    if observed_for:
        hours = observed_for / timedelta(hours=1)
        lines.append(f"Only the first {hours:g} hours of a stay have results, and only those count as patient-days.")
    if replay.results_without_issue_time:
        minutes = delay / timedelta(minutes=1)
        when = f"{minutes:g} minutes after collection" if delay else "collection, which is too soon: see --delay"
        lines.append(
            f"{replay.results_without_issue_time:,} of {replay.results:,} results have no time of issue, and count "
            f"from {when}."
        )
    return lines


def _table(title: str, burdens: Mapping[str, Burden]) -> Table:
    records = [
        {
            title: label,
            "Alerts": burden.alerts,
            "Per 100 patient-days": number(burden.alerts_per_100_patient_days, ".1f"),
            "Per alerted patient": number(burden.alerts_per_alerted_patient, ".2f"),
            "Patients alerted per death": number(burden.patients_alerted_per_death, ".2f"),
            "Deaths alerted": burden.deaths_alerted,
            "Deaths missed": burden.deaths_missed,
            "Survivors alerted": number(burden.share_of_survivors_alerted, ".0%"),
            "Median lead, days": number(burden.median_lead_days, ".1f"),
        }
        for label, burden in burdens.items()
    ]
    return Table.of(records)
