"""A validation in plain words."""

from math import isnan

from wardwatch.engine.bedside.news2 import NEWS2
from wardwatch.engine.models.manifest import DEATH_IN_HOSPITAL, Manifest
from wardwatch.training.data.population import ADULTS
from wardwatch.training.evaluation.estimates import Estimate
from wardwatch.training.local.validation import Figures, LowerBounds, Validation

# With fewer deaths than this, or fewer survivors, the intervals are too wide to act on.
ENOUGH_EVENTS = 100
# A calibration slope, or a ratio of observed to expected deaths, between these two is near enough to 1.
_LOWEST_TOLERABLE = 0.8
_HIGHEST_TOLERABLE = 1.25
# A median that is this many times larger or smaller than the model's suggests another unit.
_ODD_MEDIAN = 4


def is_for_all_adults(manifest: Manifest) -> bool:
    """Say whether a model's ages are those of all adults, and nobody else's."""
    return manifest.population.min_age == ADULTS.min_age and manifest.population.max_age is None


def verdict(validation: Validation, manifest: Manifest) -> list[str]:
    """Return a few sentences on how a model did, and on what to do next."""
    overall = validation.overall
    share_scored = overall.patients / max(validation.eligible, 1)
    events = min(overall.deaths, overall.patients - overall.deaths)
    odd_inputs = [manifest.analytes[name].label for name in _with_odd_medians(validation)]
    lines = [_coverage(validation, manifest, share_scored)]
    if validation.lower_bounds:
        lines.append(_about_lower_bounds(validation.lower_bounds, manifest))
    if manifest.outcome.words != DEATH_IN_HOSPITAL.words:
        lines.append(f"Warning: it predicts {manifest.outcome.words}, and is judged here on death in hospital.")
    if events < ENOUGH_EVENTS:
        which = "deaths" if events == overall.deaths else "survivors"
        lines.append(f"Warning: there are too few {which} to conclude ({events}, and {ENOUGH_EVENTS} are needed).")
    if not isnan(overall.auroc.value):
        lines.append(_ranking(overall))
    if overall.expected_deaths is None and overall.patients:
        lines.append("It gives no probability, so its calibration cannot be judged.")
    elif events:
        lines.append(_calibration(validation))
    if odd_inputs:
        lines.append(f"Warning: the median of {', '.join(odd_inputs)} is far from that of the model's own patients.")
    if share_scored < 0.5:
        advice = (
            "it cannot score most of these patients. Look for unmapped codes with `wardwatch inspect`, or try "
            "`--model all`."
        )
    elif manifest.scorer == NEWS2:
        advice = (
            "NEWS2 has no threshold to choose. See how often it would page, and how early, with `wardwatch replay`."
        )
    else:
        advice = ("check those units with the laboratory. Then " if odd_inputs else "") + _advice(validation, events)
    return [*lines, f"Next: {advice}"]


def _coverage(validation: Validation, manifest: Manifest, share_scored: float) -> str:
    overall = validation.overall
    who = "adults" if is_for_all_adults(manifest) else f"patients {manifest.population.ages_in_words}"
    line = (
        f"{validation.model} could score {overall.patients:,} of {validation.eligible:,} {who} ({share_scored:.0%}), "
        f"of whom {overall.deaths:,} died."
    )
    if share_scored >= 0.9:
        return line
    line += f" Of the rest, {validation.deaths_among_unscored:,} died"
    lacking = ", ".join(manifest.analytes[name].label for name in list(validation.most_often_missing)[:3])
    return f"{line}; they most often lack {lacking}." if lacking else f"{line}."


def _about_lower_bounds(bounds: LowerBounds, manifest: Manifest) -> str:
    lacking = ", ".join(manifest.analytes[name].label for name in list(bounds.most_often_missing)[:3])
    patients, deaths, _ = bounds.without_band
    return (
        f"Warning: {bounds.patients:,} of these scores are only lower bounds; they most often lack {lacking}. They are "
        f"ranked by the points that they have. {patients:,} are too low to have a band, and {deaths:,} of those died."
    )


def _ranking(overall: Figures) -> str:
    how = "poorly"
    if overall.auroc.value >= 0.7:
        how = "well" if overall.auroc.value >= 0.8 else "fairly well"
    line = f"It ranks patients {how}: AUROC {overall.auroc.as_text()}"
    gain = overall.gain_over_age
    if isnan(gain.value):
        return f"{line}."
    compared = "not clearly better than"
    if gain.low > 0:
        compared = "better than"
    elif gain.high < 0:
        compared = "worse than"
    return f"{line}, {compared} age alone ({overall.age_alone.value:.2f})."


def _is_too_low(estimate: Estimate) -> bool:
    return estimate.high < 1 and estimate.value < _LOWEST_TOLERABLE


def _is_too_high(estimate: Estimate) -> bool:
    return estimate.low > 1 and estimate.value > _HIGHEST_TOLERABLE


def _calibration(validation: Validation) -> str:
    ratio = validation.overall.observed_over_expected
    expected = validation.overall.expected_deaths or 0
    direction = "over" if ratio.value < 1 else "under"
    if _is_too_low(ratio) or _is_too_high(ratio):
        how = f"{direction}-predicts"
    elif _LOWEST_TOLERABLE <= ratio.value <= _HIGHEST_TOLERABLE:
        how = "predicts about the right number"
    else:
        how = f"may {direction}-predict"
    observed = ratio.value * expected
    line = f"It {how}: {observed:,.0f} deaths where it expected {expected:,.0f}, a ratio of {ratio.as_text()}."
    slope = validation.calibration["slope"]
    if _is_too_low(slope) or _is_too_high(slope):
        line += f" Its risks are too {'extreme' if slope.value < 1 else 'alike'} (slope {slope.value:.2f})."
    return line


def _with_odd_medians(validation: Validation) -> list[str]:
    return [
        name
        for name, check in validation.inputs.items()
        if check.median and check.reference and not 1 / _ODD_MEDIAN < check.median / check.reference < _ODD_MEDIAN
    ]


def _advice(validation: Validation, events: int) -> str:
    overall = validation.overall
    if events < ENOUGH_EVENTS:
        return "keep running silently, or export a longer period, and validate again."
    if overall.auroc.value < 0.7 or overall.gain_over_age.low <= 0:
        return "do not switch this model on: recalibration cannot improve its ranking. Try `--model all`."
    calibration = (overall.observed_over_expected, validation.calibration["slope"])
    if any(_is_too_low(each) or _is_too_high(each) for each in calibration):
        return "run `wardwatch recalibrate`, and then choose a threshold with `wardwatch replay`."
    return "look through the subgroups, and choose a threshold with `wardwatch replay`."
