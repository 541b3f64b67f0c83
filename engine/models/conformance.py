"""What every model must do, whatever its scorer. Run `check_model` on your own."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from math import isclose, isnan, log
from random import Random
from typing import Any, TypeAlias

from wardwatch.engine.errors import ModelError
from wardwatch.engine.models.model import Model
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.terminology.derivations import DERIVATIONS

Patients: TypeAlias = list[dict[str, Any]]


def made_up_patients(model: Model, count: int = 300, seed: int = 0) -> Patients:
    """Adults with every input, mostly within the training range, and some at the limits of the possible."""
    random = Random(seed)

    def value(name: str, usual: tuple[float, float] | None) -> float | str:
        analyte = ANALYTES[name]
        if analyte.choices:
            return random.choice(analyte.choices)
        floor = max(analyte.low, model.manifest.population.min_age if name == "age" else 0)
        if random.random() < 0.05:
            return random.choice((floor, analyte.high))
        low, high = usual or (floor, analyte.high)
        return max(floor, low + (high - low) * random.random() ** random.choice((1, 8)))

    return [{s.name: value(s.name, s.training_range) for s in model.manifest.inputs} for _ in range(count)]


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


def check_answers(model: Model, patients: Patients) -> None:
    answers = [model.score(patient) for patient in patients]
    _require(any(answer.status == "scored" for answer in answers), "it scores no complete patient")
    for answer in answers:
        _require(answer.status == "scored" or model.scorer.rules, f"a complete patient is not scored: {answer.reason}")
        _require(answer.status != "scored" or answer.rule or not model.scorer.rules, "an answer names no rule")


def check_single_and_many_agree(model: Model, patients: Patients) -> None:
    patients = patients + _with_gaps(patients)
    many = model.score_many({name: [patient[name] for patient in patients] for name in model.inputs})
    for row, patient in enumerate(patients):
        one = model.score(patient)
        _require((one.status, one.band) == (many.status[row], many.band[row]), "score and score_many band differently")
        for single, batch in ((one.probability, many.probability[row]), (one.points, many.points[row])):
            same = isnan(batch) if single is None else isclose(single, batch, abs_tol=1e-6)
            _require(same, f"score gives {single} where score_many gives {batch}")


def check_missing_is_never_normal(model: Model, patients: Patients) -> None:
    _require(model.score({}).status == "insufficient_data", "it scores a patient with no data")
    for patient in _with_gaps(patients):
        answer, gaps = model.score(patient), {name for name, value in patient.items() if value is None}
        _require(answer.status != "scored" or set(answer.imputed) == gaps, "a gap is filled without being listed")
        _require(answer.status != "insufficient_data" or set() < set(answer.missing) <= gaps, "no gap is named")


def check_explanations_add_up(model: Model, patients: Patients) -> None:
    for answer in map(model.score, patients[:50] + _with_gaps(patients[:50])):
        explanation = answer.explain()
        _require(str(explanation), "an explanation is empty")
        score = answer.points if explanation.scale == "points" else answer.probability
        if explanation.scale == "log-odds" and score is not None:
            if not 1e-3 < score < 1 - 1e-3:
                continue  # single precision cannot hold the odds out here
            score = log(score / (1 - score))
        if explanation.scale:
            adds_up = score is not None and isclose(explanation.total, score, abs_tol=1e-3)
            _require(adds_up, f"an explanation adds up to {explanation.total}, not to {score}")


def check_repeats_across_threads(model: Model, patients: Patients) -> None:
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
)


def check_model(model: Model) -> None:
    """Raises `ModelError` at the first check that the model fails."""
    patients = made_up_patients(model)
    for check in CHECKS:
        check(model, patients)
