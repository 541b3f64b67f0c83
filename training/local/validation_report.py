"""`wardwatch validate`, as a page and as JSON."""

from collections.abc import Mapping, Sequence
from math import isnan

import numpy as np

from wardwatch.engine.models.model import Model
from wardwatch.engine.terminology.analytes import short
from wardwatch.training.data.arrays import Rows, smaller_class
from wardwatch.training.data.history import History
from wardwatch.training.local.scores import Scores, score_cohort
from wardwatch.training.local.validation import Figures, Validation, figures, on_the_same_patients, validate
from wardwatch.training.local.verdict import ENOUGH_EVENTS, is_for_all_adults, verdict
from wardwatch.training.report.blocks import Block, Picture, Section, Table
from wardwatch.training.report.canvas import canvas
from wardwatch.training.report.local_report import Report, left_out
from wardwatch.training.report.performance_pictures import draw_calibration, draw_decision, draw_roc

_HOW_TO_READ = (
    "AUROC is the chance that a patient who died scored higher than one who did not. A ratio of observed to "
    "expected deaths under 1 means that the risks are too high. A slope under 1 means that they are too extreme.",
    "Net benefit is deaths found per patient, less false alarms weighed by the odds of the risk at which one acts.",
    "A model flatters itself on the patients whom it was fitted or recalibrated on.",
)


def validation_report(history: History, models: Sequence[Model], day: float | None = None) -> Report:
    """Judge some models at admission, or on a day of the stay. Raises `TrainingError` if nobody has an outcome."""
    scores = {each.model.name: each for each in score_cohort(history, models)}
    validations = {name: validate(each, day) for name, each in scores.items()}
    verdicts = {name: verdict(each, scores[name].model.manifest) for name, each in validations.items()}
    shared = on_the_same_patients(list(scores.values()), day) if len(models) > 1 else {}
    compared = {name: figures(scores[name], rows) for name, rows in shared.items()}
    best = max(compared, key=lambda name: _auroc_or_zero(compared[name]), default=models[0].name)

    episodes = scores[best].patients.episodes
    outside_ages = "children" if is_for_all_adults(scores[best].model.manifest) else "outside the model's ages"
    opening = verdicts[best] + left_out({**episodes.left_out, outside_ages: validations[best].children})
    opening += filter(None, [history.caution])
    if len(compared) > 1:
        patients = f"the {compared[best].patients:,} patients whom {len(compared)} models can all score"
        opening.insert(0, f"On {patients}, {best} ranks best.")
    sections = [Section("Verdict", opening)]
    if len(models) > 1:
        sections.append(Section("The models on the same patients", _comparison(scores, shared, compared, validations)))
    for name in sorted(validations, key=lambda name: name != best):
        blocks: list[Block] = [] if name == best else [*verdicts[name]]
        if validations[name].overall.patients:
            blocks += _details(scores[name], validations[name], day)
        sections.append(Section(f"{name} {validations[name].version}", blocks))
    sections.append(Section("Method", [(_who_counts(list(scores.values()), day), *_HOW_TO_READ, *episodes.notes)]))
    all_figures = {
        "day": day,
        "left_out": episodes.left_out,
        "notes": episodes.notes,
        "models": validations,
        "verdicts": verdicts,
        "same_patients": compared,
    }
    return Report("Validation on our patients", opening, sections, all_figures)


def _auroc_or_zero(group: Figures) -> float:
    return float(np.nan_to_num(group.auroc.value))


def _who_counts(scores: Sequence[Scores], day: float | None) -> str:
    hours = " or ".join(dict.fromkeys(f"{each.window_days * 24:g}" for each in scores))
    start = "their first result that the model takes" if day is None else f"the start of day {day:g}"
    return (
        f"Each patient counts once, with the first score that the ward would have shown within {hours} hours of "
        f"{start}. The outcome is death before they left hospital. Brackets are 95% intervals."
    )


def _figures_table(title: str, groups: Mapping[str, Figures]) -> Table:
    rows = []
    for name, group in groups.items():
        has_enough = min(group.deaths, group.patients - group.deaths) >= ENOUGH_EVENTS
        counts = (name if has_enough else f"{name} *", group.patients, group.deaths)
        ranking = (group.auroc.as_text(".3f"), group.age_alone.value)
        rows.append((*counts, *ranking, group.observed_over_expected.as_text(), group.brier.value))
    return Table((title, "Patients", "Deaths", "AUROC", "Age alone", "Observed / expected", "Brier"), rows)


def _picture(models: Mapping[Scores, Rows]) -> list[Block]:
    """Return a picture of how some models did on some of their rows, if any has both deaths and survivors."""
    drawable = [each for each, rows in models.items() if smaller_class(each.died(rows))]
    if not drawable:
        return []
    with_risks = [each for each in drawable if not np.isnan(each.probability[models[each]]).any()]
    # Those with probabilities come first, so that a model has one colour throughout.
    drawable.sort(key=lambda each: each not in with_risks)
    ranks = {each.model.name: (each.died(models[each]), each.rank[models[each]]) for each in drawable}
    first = drawable[0]
    ranks["age alone"] = (first.died(models[first]), first.column("age")[models[first]])
    figure, panels = canvas(3 if with_risks else 1)
    draw_roc(panels[0], ranks)
    if not with_risks:
        return [Picture(figure, "How well it ranks.")]
    risks = {each.model.name: (each.died(models[each]), each.probability[models[each]]) for each in with_risks}
    draw_calibration(panels[1], risks)
    draw_decision(panels[2], risks)
    return [Picture(figure, "How well it ranks, whether its risks are right, and what acting on them gains.")]


def _comparison(
    scores: dict[str, Scores], shared: dict[str, Rows], compared: dict[str, Figures], validations: dict[str, Validation]
) -> list[Block]:
    best_first = sorted(compared, key=lambda name: -_auroc_or_zero(compared[name]))
    blocks: list[Block] = [_figures_table("Model", {name: compared[name] for name in best_first})]
    if apart := [f"{name} ({each.overall.patients:,})" for name, each in validations.items() if name not in shared]:
        blocks.append(f"These score too few of the same patients to be compared: {', '.join(apart)}.")
    return blocks + _picture({scores[name]: rows for name, rows in shared.items()})


def _details(scores: Scores, validation: Validation, day: float | None) -> list[Block]:
    blocks = _picture({scores: scores.first_scored(scores.at(day))})
    blocks.append(_measures_table(validation))
    by_label = [(scores.model.manifest.band_label(name), counts) for name, counts in validation.bands.items()]
    if validation.lower_bounds:
        by_label.insert(0, ("none, from an incomplete set", validation.lower_bounds.without_band))
    bands = [(label, patients, deaths, mortality.as_text(".1%")) for label, (patients, deaths, mortality) in by_label]
    blocks.append(Table(("Band", "Patients", "Deaths", "Mortality"), bands))
    if validation.net_benefit:
        benefits = [
            (f"{float(threshold):.0%}", benefit["model"].as_text(".3f"), benefit["all"].value)
            for threshold, benefit in validation.net_benefit.items()
        ]
        blocks.append(Table(("Acting at a risk of", "Net benefit", "Acting on everyone"), benefits))
    blocks += (_figures_table(f"By {title}", groups) for title, groups in validation.subgroups.items() if groups)
    blocks.append(f"* Under {ENOUGH_EVENTS} deaths or survivors: too few to conclude.")
    return blocks + _inputs(scores, validation)


def _measures_table(validation: Validation) -> Table:
    overall = validation.overall
    measures = {
        "AUROC": overall.auroc,
        "AUROC of age alone": overall.age_alone,
        "Gain over age": overall.gain_over_age,
        f"AUPRC (chance gives {overall.deaths / overall.patients:.3f})": validation.auprc,
        "Brier score": overall.brier,
        "Observed / expected deaths": overall.observed_over_expected,
        "Calibration slope": validation.calibration["slope"],
        "Calibration intercept, with the slope held at 1": validation.calibration["in_the_large"],
    }
    rows = [(title, estimate.as_text(".3f")) for title, estimate in measures.items() if not isnan(estimate.value)]
    return Table(("Measure", "Estimate"), rows)


def _inputs(scores: Scores, validation: Validation) -> list[Block]:
    rows = []
    absent = []
    for name, check in validation.inputs.items():
        analyte = scores.analytes[name]
        if not check.measured:
            absent.append(analyte.label)
            continue
        median = "-" if check.median is None else analyte.show(check.median)
        typical = "-" if check.median is None or check.reference is None else short(check.reference)
        rows.append((analyte.label, f"{check.measured:.0%}", median, typical))
    blocks: list[Block] = [Table(("Input", "Measured in", "Our median", "The model's typical patient"), rows)]
    if absent:
        blocks.append(f"Never measured here: {', '.join(absent)}.")
    return blocks
