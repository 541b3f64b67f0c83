"""`wardwatch validate`, as a page and as JSON."""

from collections.abc import Iterable, Sequence
from math import isnan

import numpy as np

from wardwatch.adapters.presentation.wording import band_label
from wardwatch.engine.models.model import Model
from wardwatch.engine.terminology.analytes import ANALYTES, short
from wardwatch.training.data.arrays import Rows
from wardwatch.training.data.history import History
from wardwatch.training.local.panels import Panels, Scores
from wardwatch.training.local.report import Report, left_out
from wardwatch.training.local.validation import Figures, Validation, figures, on_the_same_patients, validate
from wardwatch.training.local.verdict import ENOUGH, verdict
from wardwatch.training.report.blocks import Block, Picture, Section, Table
from wardwatch.training.report.canvas import canvas
from wardwatch.training.report.performance_pictures import Curves, draw_calibration, draw_decision, draw_roc


def validation_report(history: History, models: Sequence[Model], day: float | None = None) -> Report:
    panels = Panels(history, models)
    scores = {model.name: panels.scored_by(model) for model in models}
    found = {name: validate(each, day) for name, each in scores.items()}
    verdicts = {name: verdict(each) for name, each in found.items()}
    shared = on_the_same_patients(list(scores.values()), day) if len(models) > 1 else {}
    compared = {name: figures(scores[name], rows) for name, rows in shared.items()}
    best = max(compared, key=lambda name: np.nan_to_num(compared[name].auroc.value), default=models[0].name)
    opening = verdicts[best] + left_out(panels.left_out | {"children": found[best].children})
    if len(compared) > 1:
        opening.insert(
            0,
            f"On the {compared[best].patients:,} patients whom {len(compared)} models can all score, "
            f"{best} ranks best.",
        )
    sections = [Section("Verdict", opening)]
    if len(models) > 1:
        sections.append(Section("The models on the same patients", _comparison(scores, shared, compared, found)))
    for name in sorted(found, key=lambda name: name != best):
        details = _details(scores[name], found[name], day) if found[name].overall.patients else []
        sections.append(Section(f"{name} {found[name].version}", [*(verdicts[name] if name != best else ()), *details]))
    when = f"within {panels.window_days * 24:g} hours of " + (
        "their first lab" if day is None else f"the start of day {day:g}"
    )
    method = (
        f"Each patient counts once, with the first score that the ward would have shown {when}. The outcome is death "
        "before they left hospital. Brackets are 95% intervals.",
        "AUROC is the chance that a patient who died scored higher than one who did not. A ratio of observed to "
        "expected deaths under 1 means that the risks are too high. A slope under 1 means that they are too extreme.",
        "Net benefit is deaths found per patient, less false alarms weighed by the odds of the risk at which one acts.",
        "A model flatters itself on the patients whom it was fitted or recalibrated on.",
    )
    sections.append(Section("Method", [(*method, *panels.notes)]))
    facts = {"day": day, "left_out": panels.left_out, "notes": panels.notes, "models": found, "verdicts": verdicts}
    return Report("Validation on our patients", opening, sections, facts | {"same_patients": compared})


def _figures_table(title: str, groups: Iterable[tuple[str, Figures]]) -> Table:
    rows = [
        (
            name + " *" * (min(each.deaths, each.patients - each.deaths) < ENOUGH),
            each.patients,
            each.deaths,
            each.auroc.words(".3f"),
            each.age_alone.value,
            each.observed_over_expected.words(),
            each.brier.value,
        )
        for name, each in groups
    ]
    return Table((title, "Patients", "Deaths", "AUROC", "Age alone", "Observed / expected", "Brier"), rows)


def _picture(scores: Iterable[tuple[Scores, Rows]]) -> list[Block]:
    own = [(each, rows) for each, rows in scores if 0 < each.died(rows).sum() < len(rows)]
    if not own:
        return []
    # Those with probabilities come first, so that a model has one colour throughout.
    own.sort(key=lambda pair: bool(np.isnan(pair[0].probability[pair[1]]).any()))
    risks: Curves = {
        e.model.name: (e.died(r), e.probability[r]) for e, r in own if not np.isnan(e.probability[r]).any()
    }
    (first, rows), (figure, panels) = own[0], canvas(3 if risks else 1)
    ranks = {each.model.name: (each.died(rows), each.rank[rows]) for each, rows in own}
    draw_roc(panels[0], ranks | {"age alone": (first.died(rows), first.panels.column("age")[rows])})
    if risks:
        draw_calibration(panels[1], risks)
        draw_decision(panels[2], risks)
    return [
        Picture(
            figure,
            "How well it ranks" + ", whether its risks are right, and what acting on them gains" * bool(risks) + ".",
        )
    ]


def _comparison(
    scores: dict[str, Scores], shared: dict[str, Rows], compared: dict[str, Figures], found: dict[str, Validation]
) -> list[Block]:
    apart = [f"{name} ({each.overall.patients:,})" for name, each in found.items() if name not in shared]
    return [
        _figures_table("Model", sorted(compared.items(), key=lambda pair: -np.nan_to_num(pair[1].auroc.value))),
        *([f"These score too few of the same patients to be compared: {', '.join(apart)}."] if apart else []),
        *_picture((scores[name], rows) for name, rows in shared.items()),
    ]


def _details(scores: Scores, found: Validation, day: float | None) -> list[Block]:
    overall, calibration = found.overall, found.calibration
    measures = {
        "AUROC": overall.auroc,
        "AUROC of age alone": overall.age_alone,
        "Gain over age": overall.gain_over_age,
        f"AUPRC (chance gives {overall.deaths / overall.patients:.3f})": found.auprc,
        "Brier score": overall.brier,
        "Observed / expected deaths": overall.observed_over_expected,
        "Calibration slope": calibration["slope"],
        "Calibration intercept, with the slope held at 1": calibration["in_the_large"],
    }
    benefits = [
        (f"{float(at):.0%}", each["model"].words(".3f"), each["all"].value) for at, each in found.net_benefit.items()
    ]
    inputs = [
        (
            ANALYTES[name].label,
            f"{each.measured:.0%}",
            "-" if each.median is None else ANALYTES[name].show(each.median),
            "-" if each.median is None or each.reference is None else short(each.reference),
        )
        for name, each in found.inputs.items()
        if each.measured
    ]
    absent = ", ".join(ANALYTES[name].label for name, each in found.inputs.items() if not each.measured)
    return [
        *_picture([(scores, scores.rows(scores.panels.at(day)))]),
        Table(("Measure", "Estimate"), [(k, v.words(".3f")) for k, v in measures.items() if not isnan(v.value)]),
        Table(
            ("Band", "Patients", "Deaths", "Mortality"),
            [
                (band_label(name), count, deaths, share.words(".1%"))
                for name, (count, deaths, share) in found.bands.items()
            ],
        ),
        *([Table(("Acting at a risk of", "Net benefit", "Acting on everyone"), benefits)] if benefits else []),
        *(_figures_table(f"By {title}", groups.items()) for title, groups in found.subgroups.items() if groups),
        f"* Under {ENOUGH} deaths or survivors: too few to conclude.",
        Table(("Input", "Measured in", "Our median", "The model's typical patient"), inputs),
        *([f"Never measured here: {absent}."] if absent else []),
    ]
