"""How a model that was fitted on admission values does on later days."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict

from wardwatch.engine.models.model import Model
from wardwatch.engine.ward import Ward
from wardwatch.training.cohorts.cohort import Cohort
from wardwatch.training.data.arrays import Floats, Mask, Rows, logit
from wardwatch.training.evaluation.metrics import auroc

DAYS = (1, 3, 5, 7, 10, 14)


@dataclass(frozen=True)
class Landmarks:
    """A row for each patient and day on which they were still in hospital and had a score."""

    patient: Rows
    day: Rows
    died: Mask
    age: Floats
    first: Floats
    latest: Floats


def landmarks(model: Model, cohort: Cohort) -> Landmarks:
    trajectories, rows = Ward(model).add(cohort.records()), []
    for number, stay in enumerate(cohort.stays):
        assert isinstance(stay.start, datetime)
        assert isinstance(stay.end, datetime)
        for day in DAYS:
            moment = stay.start + timedelta(days=day)
            so_far = [each for each in trajectories.get(stay.patient, ()) if each.time and each.time <= moment]
            scored = [each for each in so_far if each.probability is not None]
            if scored and moment < stay.end:
                rows.append(
                    (
                        number,
                        day,
                        stay.died,
                        scored[0].inputs["age"].number,
                        scored[0].probability,
                        scored[-1].probability,
                    )
                )
    return Landmarks(*map(np.array, zip(*rows, strict=True)))


@dataclass(frozen=True)
class WorthOfChange:
    """Cross-validated AUROCs, and the 95% interval of their difference."""

    without: float
    with_change: float
    interval: tuple[float, float]


def worth_of_change(marks: Landmarks, seed: int) -> WorthOfChange:
    """Whether the change since admission adds to the latest score. Folds and resamples keep patients whole."""
    later = marks.day > DAYS[0]
    latest, died, patient = logit(marks.latest[later]), marks.died[later], marks.patient[later]
    columns, folds = np.column_stack([latest, latest - logit(marks.first[later])]), GroupKFold(5)
    plain, richer = (
        cross_val_predict(
            LogisticRegression(), columns[:, :width], died, groups=patient, cv=folds, method="decision_function"
        )
        for width in (1, 2)
    )
    random, gains = np.random.default_rng(seed), []
    for _ in range(500):
        rows = np.repeat(np.arange(len(died)), random.poisson(size=patient.max() + 1)[patient])
        gains.append(auroc(died[rows], richer[rows]) - auroc(died[rows], plain[rows]))
    low, high = np.percentile(gains, (2.5, 97.5))
    return WorthOfChange(auroc(died, plain), auroc(died, richer), (float(low), float(high)))
