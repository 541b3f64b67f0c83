"""What every model must do, whatever its scorer. Run `check_model` on your own."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from math import isclose, isnan, log
from random import Random
from typing import Any, TypeAlias

from wardwatch.engine.errors import ModelError
from wardwatch.engine.models.batch import Assessments
from wardwatch.engine.models.manifest import InputSpec
from wardwatch.engine.models.model import Model
from wardwatch.engine.terminology.derivations import DERIVATIONS

Patients: TypeAlias = list[dict[str, Any]]


def made_up_patients(model: Model, count: int = 300, seed: int = 0) -> Patients:
    """Return patients of the model's ages with every input. Most values are in the training range, and some extreme."""
    random = Random(seed)
    population = model.manifest.population

    def value_of(spec: InputSpec) -> float | str:
        analyte = model.analytes[spec.name]
        if analyte.choices:
            return random.choice(analyte.choices)
        lowest = analyte.low
        highest = analyte.high
        if spec.name == "age":
            lowest = max(lowest, population.min_age)
            highest = highest if population.max_age is None else min(highest, population.max_age)
        if random.random() < 0.05:
            return random.choice((lowest, highest))
        low, high = spec.training_range or (lowest, highest)
        # Half the values crowd at the low end, as most labs do.
        value = low + (high - low) * random.random() ** random.choice((1, 8))
        return float(min(max(lowest, value), highest))

    return [{spec.name: value_of(spec) for spec in model.manifest.inputs} for _ in range(count)]


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise ModelError(fault)


def _with_gaps(patients: Patients) -> Patients:
    random = Random(1)
    thinned = [{name: None if random.random() < 0.1 else value for name, value in each.items()} for each in patients]
    for patient in thinned:
        # Made-up counts do not add up, so a gap in the differential must not be worked out from them.
        if "wbc" in patient and any(value is None and name in DERIVATIONS for name, value in patient.items()):
            patient["wbc"] = None
    return thinned


def _score_together(model: Model, patients: Patients) -> Assessments:
    return model.score_many({name: [patient[name] for patient in patients] for name in model.inputs})


def _agree(single: float | None, batch: float) -> bool:
    return isnan(batch) if single is None else isclose(single, batch, abs_tol=1e-6)


def check_answers(model: Model, patients: Patients) -> None:
    """A complete patient is scored, unless no rule applies."""
    answers = [model.score(patient) for patient in patients]
    _require(any(answer.status == "scored" for answer in answers), "it scores no complete patient")
    for answer in answers:
        _require(answer.status == "scored" or model.scorer.rules, f"a complete patient is not scored: {answer.reason}")
        _require(answer.status != "scored" or answer.rule or not model.scorer.rules, "an answer names no rule")


def check_single_and_many_agree(model: Model, patients: Patients) -> None:
    """`score` and `score_many` give the same answers."""
    patients = patients + _with_gaps(patients)
    many = _score_together(model, patients)
    for row, patient in enumerate(patients):
        one = model.score(patient)
        _require((one.status, one.band) == (many.status[row], many.band[row]), "score and score_many band differently")
        for single, batch in ((one.probability, many.probability[row]), (one.points, many.points[row])):
            _require(_agree(single, batch), f"score gives {single} where score_many gives {batch}")


def check_missing_is_never_normal(model: Model, patients: Patients) -> None:
    """Each gap is named, whether it stops the score or is filled."""
    _require(model.score({}).status == "insufficient_data", "it scores a patient with no data")
    for patient in _with_gaps(patients):
        answer = model.score(patient)
        gaps = {name for name, value in patient.items() if value is None}
        _require(answer.status != "scored" or set(answer.imputed) == gaps, "a gap is filled without being listed")
        _require(answer.status != "insufficient_data" or set() < set(answer.missing) <= gaps, "no gap is named")


def check_explanations_add_up(model: Model, patients: Patients) -> None:
    """The baseline and the contributions add up to the score."""
    for answer in map(model.score, patients[:50] + _with_gaps(patients[:50])):
        explanation = answer.explain()
        _require(str(explanation), "an explanation is empty")
        score = answer.points if explanation.scale == "points" else answer.probability
        if explanation.scale == "log-odds" and score is not None:
            if not 1e-3 < score < 1 - 1e-3:
                # Single precision cannot hold the odds out here.
                continue
            score = log(score / (1 - score))
        if explanation.scale:
            adds_up = score is not None and isclose(explanation.total, score, abs_tol=1e-3)
            _require(adds_up, f"an explanation adds up to {explanation.total}, not to {score}")


def check_single_and_many_explain_alike(model: Model, patients: Patients) -> None:
    """One patient and an array of them get the same contributions, interval and next test."""
    patients = patients[:10] + _with_gaps(patients[:10])
    many = _score_together(model, patients)
    for row, patient in enumerate(patients):
        one = model.score(patient)
        explanation = one.explain()
        effects = (explanation.contributions.get(name) for name in model.inputs)
        is_alike = explanation.scale == many.scale[row] and all(map(_agree, effects, many.contributions[row]))
        _require(is_alike, "attribute and attribute_many disagree")
        ends = one.interval or (None, None)
        is_alike = one.next_test == many.next_test[row] and all(map(_agree, ends, many.interval[row]))
        _require(is_alike, "spread and spread_many disagree")


def check_repeats_across_threads(model: Model, patients: Patients) -> None:
    """A patient gets the same answer in any order and on any thread."""
    expected = [model.score(patient) for patient in patients]
    with ThreadPoolExecutor(4) as pool:
        again = list(pool.map(model.score, reversed(patients)))
    _require(again[::-1] == expected, "the same patient gets different answers")


CHECKS: tuple[Callable[[Model, Patients], None], ...] = (
    check_answers,
    check_repeats_across_threads,
    check_single_and_many_agree,
    check_missing_is_never_normal,
    check_explanations_add_up,
    check_single_and_many_explain_alike,
)


def check_model(model: Model) -> None:
    """Run every check on made-up patients. Raises ModelError at the first that the model fails."""
    patients = made_up_patients(model)
    for check in CHECKS:
        check(model, patients)
