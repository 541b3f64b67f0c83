"""A validation in plain words."""

from math import isnan

from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.training.local.validation import Validation

# Of deaths, and of survivors. With fewer, the intervals are too wide to act on.
ENOUGH = 100
_TOLERABLE = (0.8, 1.25)
_ODD_MEDIAN = 4


def verdict(found: Validation) -> list[str]:
    overall, name = found.overall, found.model
    share, fewest = overall.patients / max(found.eligible, 1), min(overall.deaths, overall.patients - overall.deaths)
    lines = [
        f"{name} could score {overall.patients:,} of {found.eligible:,} adults ({share:.0%}), of whom "
        f"{overall.deaths:,} died."
    ]
    if share < 0.9:
        lacking = ", ".join(ANALYTES[each].label for each in list(found.most_often_missing)[:3])
        lines[0] += f" Of the rest, {found.deaths_among_unscored:,} died" + (
            f"; they most often lack {lacking}." if lacking else "."
        )
    if fewest < ENOUGH:
        which = "deaths" if fewest == overall.deaths else "survivors"
        lines.append(f"Warning: there are too few {which} to conclude ({fewest}, and {ENOUGH} are needed).")
    if not isnan(overall.auroc.value):
        lines.append(_ranking(found))
    if overall.expected_deaths is None:
        lines += ["It gives no probability, so its calibration cannot be judged."] if overall.patients else []
    elif fewest:
        lines.append(_calibration(found))
    if odd := _odd_inputs(found):
        lines.append(f"Warning: the median of {', '.join(odd)} is far from that of the model's own patients.")
    return [*lines, f"Next: {_advice(found, share, fewest)}"]


def _ranking(found: Validation) -> str:
    area, age, gain = found.overall.auroc, found.overall.age_alone, found.overall.gain_over_age
    how = "well" if area.value >= 0.8 else "fairly well" if area.value >= 0.7 else "poorly"
    beside = "better than" if gain.low > 0 else "worse than" if gain.high < 0 else "not clearly better than"
    return f"It ranks patients {how}: AUROC {area.words()}" + (
        "." if isnan(gain.value) else f", {beside} age alone ({age.value:.2f})."
    )


def _level(found: Validation) -> str:
    ratio = found.overall.observed_over_expected
    if ratio.high < 1 and ratio.value < _TOLERABLE[0]:
        return "over-predicts"
    return "under-predicts" if ratio.low > 1 and ratio.value > _TOLERABLE[1] else ""


def _spread(found: Validation) -> str:
    slope = found.calibration["slope"]
    if slope.high < 1 and slope.value < _TOLERABLE[0]:
        return "too extreme"
    return "too alike" if slope.low > 1 and slope.value > _TOLERABLE[1] else ""


def _calibration(found: Validation) -> str:
    ratio, expected = found.overall.observed_over_expected, found.overall.expected_deaths or 0
    is_near = _TOLERABLE[0] <= ratio.value <= _TOLERABLE[1]
    how = _level(found) or (
        "predicts about the right number" if is_near else f"may {'over' if ratio.value < 1 else 'under'}-predict"
    )
    spread = (
        f" Its risks are {_spread(found)} (slope {found.calibration['slope'].value:.2f})." if _spread(found) else ""
    )
    return (
        f"It {how}: {ratio.value * expected:,.0f} deaths where it expected {expected:,.0f}, a ratio of "
        f"{ratio.words()}.{spread}"
    )


def _odd_inputs(found: Validation) -> list[str]:
    return [
        ANALYTES[name].label
        for name, each in found.inputs.items()
        if each.median and each.reference and not 1 / _ODD_MEDIAN < each.median / each.reference < _ODD_MEDIAN
    ]


def _advice(found: Validation, share: float, fewest: int) -> str:
    overall = found.overall
    first = "check those units with the laboratory. Then " if _odd_inputs(found) else ""
    if share < 0.5:
        return (
            "it cannot score most of these patients. Look for unmapped codes with `wardwatch inspect`, or "
            "try `--model all`."
        )
    if fewest < ENOUGH:
        return f"{first}keep running silently, or export a longer period, and validate again."
    if overall.auroc.value < 0.7 or overall.gain_over_age.low <= 0:
        return f"{first}do not switch this model on: recalibration cannot improve its ranking. Try `--model all`."
    if _level(found) or _spread(found):
        return f"{first}run `wardwatch recalibrate`, and then choose a threshold with `wardwatch replay`."
    return f"{first}look through the subgroups, and choose a threshold with `wardwatch replay`."
