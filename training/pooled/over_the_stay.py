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
_RESAMPLES = 500


@dataclass(frozen=True)
class Landmarks:
    """A row for each patient and day on which they were still in hospital and had a score."""

    patient: Rows
    day: Rows
    died: Mask
    age: Floats
    # The risks of their first score, and of their latest by that day.
    first: Floats
    latest: Floats


def landmarks(model: Model, cohort: Cohort) -> Landmarks:
    """Return each patient's first and latest risk at the end of each of `DAYS`."""
    trajectories = Ward(model).add(cohort.records())
    rows = []
    for patient, stay in enumerate(cohort.stays):
        assert isinstance(stay.start, datetime)
        assert isinstance(stay.end, datetime)
        scored = [each for each in trajectories.get(stay.patient, ()) if each.probability is not None]
        for day in DAYS:
            moment = stay.start + timedelta(days=day)
            so_far = [each for each in scored if each.time and each.time <= moment]
            if so_far and moment < stay.end:
                age = so_far[0].inputs["age"].number
                rows.append((patient, day, stay.died, age, so_far[0].probability, so_far[-1].probability))
    return Landmarks(*map(np.array, zip(*rows, strict=True)))


@dataclass(frozen=True)
class WorthOfChange:
    """Cross-validated AUROCs, and the 95% interval of their difference."""

    without: float
    with_change: float
    interval: tuple[float, float]


def worth_of_change(rows: Landmarks, seed: int) -> WorthOfChange:
    """Find whether the change since admission adds to the latest score. Folds and resamples keep patients whole."""
    is_later = rows.day > DAYS[0]
    died = rows.died[is_later]
    patient = rows.patient[is_later]
    latest = logit(rows.latest[is_later])
    change = latest - logit(rows.first[is_later])

    def held_out(*columns: Floats) -> Floats:
        design = np.column_stack(columns)
        learner = LogisticRegression()
        log_odds = cross_val_predict(
            learner, design, died, groups=patient, cv=GroupKFold(5), method="decision_function"
        )
        return np.asarray(log_odds)

    without = held_out(latest)
    with_change = held_out(latest, change)
    random = np.random.default_rng(seed)
    gains = []
    for _ in range(_RESAMPLES):
        drawn = np.repeat(np.arange(len(died)), random.poisson(size=patient.max() + 1)[patient])
        gains.append(auroc(died[drawn], with_change[drawn]) - auroc(died[drawn], without[drawn]))
    low, high = np.percentile(gains, (2.5, 97.5))
    return WorthOfChange(auroc(died, without), auroc(died, with_change), interval=(float(low), float(high)))
