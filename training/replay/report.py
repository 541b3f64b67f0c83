"""`wardwatch replay`, as a page and as JSON."""

from collections.abc import Mapping
from datetime import timedelta

from wardwatch.engine.alerts import AlertPolicy
from wardwatch.engine.models.model import Model
from wardwatch.training.data.dataset import TrainingError
from wardwatch.training.data.history import History
from wardwatch.training.local.verdict import ENOUGH_EVENTS
from wardwatch.training.replay.burden import Burden, Replay
from wardwatch.training.replay.pictures import lead_time_picture, trade_off_picture
from wardwatch.training.report.blocks import Picture, Section, Table, number
from wardwatch.training.report.local_report import Report, left_out

_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_MUTINGS: dict[str, dict[str, float]] = {
    "No alerts for a rise": {"rise": 1},
    "No alerts for a rise, or for worsening within a band": {"rise": 1, "worsening": 1},
    "Muted for 24 hours after an alert": {"mute_hours": 24},
    "Muted for 72 hours": {"mute_hours": 72},
    "Muted for the rest of the stay": {"mute_hours": 24 * 366},
}
_BREAKS_THROUGH = "A higher band, or a worsening beyond the paged risk, always breaks through muting."


def replay_report(
    history: History, model: Model, policy: AlertPolicy, budget: float | None = None, delay: timedelta = timedelta(0)
) -> Report:
    """Replay a cohort under a policy and its variations. `budget` is in alerts per 100 patient-days.

    Raises `TrainingError` if nothing can be replayed, or a threshold is asked of a model without probabilities.
    """
    replay = Replay(history, model, delay)
    has_probabilities = any(each.probability is not None for stay in replay.stays for _, each in stay.shown)
    if (budget or policy.threshold) and not has_probabilities:
        raise TrainingError(f"{model.name} gives no probability, so it has no threshold to choose")
    own = replay.burden(policy)
    by_threshold = {}
    for threshold in _THRESHOLDS if has_probabilities else ():
        by_threshold[threshold] = replay.burden(policy.model_copy(update={"threshold": threshold}))
    by_muting = {"Every high result": replay.burden_of_every_high_result(policy), "These settings": own}
    for title, change in _MUTINGS.items():
        by_muting[title] = replay.burden(policy.model_copy(update=change))

    verdict = _verdict(replay, model, own)
    within_budget = None
    if budget and (chosen := replay.within_budget(policy, budget)):
        burden = replay.burden(chosen)
        settings = chosen.model_dump(exclude_defaults=True)
        by_threshold = dict(sorted({**by_threshold, chosen.threshold or 0: burden}.items()))
        within_budget = {"settings": settings, "burden": burden}
        verdict.append(_budget_advice(budget, settings, burden, deaths=len(replay.deaths)))
    elif budget:
        verdict.append(f"Within {budget:g} alerts per 100 patient-days, there is no threshold: even 0.99 sends more.")
    unit_alarms = replay.unit_alarms()
    for name, time in unit_alarms.items():
        label = replay.site.analytes[name].label
        verdict.append(f"Warning: from {time:%Y-%m-%d}, {label} looks as if its unit had changed.")
    verdict += left_out(replay.episodes.left_out)

    sections = [Section("Verdict", verdict)]
    if replay.deaths:
        caption = "A line for each patient who died, from admission to death. It turns solid at the first alert."
        sections.append(Section("Lead time", [Picture(lead_time_picture(replay.deaths, policy), caption)]))
    if has_probabilities:
        picture = Picture(trade_off_picture(by_threshold, own), "What each threshold costs and finds.")
        table = _table("Threshold", {f"{threshold:.0%}": each for threshold, each in by_threshold.items()})
        sections.append(Section("Thresholds", [picture, table]))
    sections.append(Section("Muting", [_table("Rule", by_muting), _BREAKS_THROUGH]))
    sections.append(Section("Method", [(*_method(replay, delay), *replay.episodes.notes)]))
    figures = {
        "model": model.name,
        "version": model.version,
        "policy": policy.model_dump(),
        "patients": len(replay.stays),
        "patient_days": replay.patient_days,
        "deaths": len(replay.deaths),
        "scorable_deaths": own.deaths_alerted + own.scorable_deaths_missed,
        "left_out": replay.episodes.left_out,
        "burden": own,
        "by_threshold": {str(threshold): each for threshold, each in by_threshold.items()},
        "by_muting": by_muting,
        "within_budget": within_budget,
        "unit_alarms": {name: time.date() for name, time in unit_alarms.items()},
    }
    return Report(f"Replay of {model.name} on our patients", verdict, sections, figures)


def _verdict(replay: Replay, model: Model, own: Burden) -> list[str]:
    scorable = own.deaths_alerted + own.scorable_deaths_missed
    lines = [
        f"{model.name} would have sent {own.alerts:,} alerts for {own.patients_alerted:,} of {len(replay.stays):,} "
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
    if replay.stays_without_end:
        lines.append(
            f"Warning: {replay.stays_without_end:,} stays have no time of discharge or death, and end at their last "
            "result. So the true lead times are longer, and the true alert rate is lower."
        )
    if scorable < ENOUGH_EVENTS:
        lines.append(f"Warning: with under {ENOUGH_EVENTS} deaths, these figures are rough.")
    return lines


def _budget_advice(budget: float, settings: Mapping[str, float], burden: Burden, deaths: int) -> str:
    listed = ", ".join(f"{key} = {value:g}" for key, value in settings.items())
    return (
        f"Within {budget:g} alerts per 100 patient-days, set {listed} under [alerts]: "
        f"{burden.alerts_per_100_patient_days:.1f} alerts per 100 patient-days, and {burden.deaths_missed:,} of "
        f"{deaths:,} deaths missed."
    )


def _method(replay: Replay, delay: timedelta) -> list[str]:
    lines = [
        "Each patient's first stay is played through the ward's own timeline and alert policy. A result counts from "
        "when it was issued. Nobody acknowledges or snoozes, and a withdrawn alert is counted as sent but "
        "warns of nothing.",
        "A threshold that is chosen here will do a little worse on new patients.",
    ]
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
            "Median lead, days": number(burden.median_lead_days, ".1f"),
        }
        for label, burden in burdens.items()
    ]
    return Table.of(records)
