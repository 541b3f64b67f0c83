"""Who is eligible for a model's scores, for which of their stays, and whether they are in hospital now."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple, Protocol

from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.index_stay import IndexStay
from wardwatch.engine.timeline.infection import LEAD_IN, infected_stays
from wardwatch.engine.timeline.periods import Period
from wardwatch.engine.times import microseconds


class CohortChoice(Protocol):
    """Settings that choose a cohort: by a condition's name, as `adults` or `all`, or by a list."""

    @property
    def cohort(self) -> str: ...

    @property
    def by_list(self) -> bool: ...

    @property
    def names_model(self) -> bool: ...


@dataclass(frozen=True)
class Cohort:
    """The patients who are scored. Each model applies its own limits of age, by answering `not_applicable`."""

    # The input that they must have during a stay, as in a manifest's `population.condition`. None is for everyone.
    condition: str | None = None
    # A list says who they are, in place of the condition.
    by_list: bool = False
    # Only those of them who have the condition that the model is for get its risk.
    within_population: bool = False

    @classmethod
    def of(cls, choice: CohortChoice) -> "Cohort":
        """Return the cohort that a ward's settings choose. A model, list or cohort that a site names is its choice."""
        return cls(
            condition=None if choice.cohort in ("adults", "all") else choice.cohort,
            by_list=choice.by_list,
            within_population=choice.cohort == "adults" and not (choice.by_list or choice.names_model),
        )


class Eligibility(NamedTuple):
    """One patient's place in a cohort."""

    # They belong to it, or once did.
    is_member: bool
    # Those of their assessments that count.
    assessments: list[PanelAssessment]
    # They are a member, and are in hospital for a stay that counts.
    in_hospital: bool


def eligibility(
    cohort: Cohort, chart: Chart, assessments: Sequence[PanelAssessment] = (), *, is_listed: bool = False
) -> Eligibility:
    """Decide whether a patient belongs to a cohort.

    It takes the patient's chart, their assessments from oldest to newest, and whether the cohort's list names them.
    """
    stays = chart.stays
    if cohort.condition and not cohort.by_list:
        eligible = _stays_with(cohort.condition, chart)
        periods = list(map(_with_lead_in, eligible))
        timed = ((each, microseconds(each.time)) for each in assessments if each.time)
        own = [each for each, time in timed if any(first <= time <= last for first, last in periods)]
        return Eligibility(bool(eligible), own, in_hospital=any(stay in eligible for stay in stays.ongoing()))
    if not (is_listed if cohort.by_list else assessments or stays.admissions or stays.emergency_visits):
        return Eligibility(is_member=False, assessments=[], in_hospital=False)
    # The site has chosen these patients, so only news of their leaving ends it.
    last_time = assessments[-1].time if assessments else None
    last_stay = assessments[-1].encounter if assessments else None
    has_left = stays.has_left(last_time, last_stay or "")
    return Eligibility(is_member=True, assessments=list(assessments), in_hospital=not has_left)


def has_condition(condition: str, chart: Chart, stay: IndexStay) -> bool:
    """Say whether a patient had a condition in their index stay, so that a ward of that cohort would score it."""
    if stay.admission:
        return stay.admission in _stays_with(condition, chart)
    # A table of admissions may describe no stays, and then all that it says is about the one that counts.
    return any(reading.value == 1 for reading in chart.readings_of(condition))


def periods_with(condition: str, chart: Chart) -> list[tuple[int, int]]:
    """Return the first and last time, in microseconds, of the results that belong to each stay with a condition."""
    return list(map(_with_lead_in, _stays_with(condition, chart)))


def _with_lead_in(stay: Period) -> tuple[int, int]:
    return microseconds(stay.start) - LEAD_IN // timedelta.resolution, microseconds(stay.end)


def _stays_with(condition: str, chart: Chart) -> list[Period]:
    """Return the admissions with a condition. An infection passes, and any other holds until it is said to end."""
    if condition == "covid":
        return infected_stays(chart)
    recorded = [reading.time for reading in chart.readings_of(condition) if reading.value == 1]
    return [stay for stay in chart.stays.admissions if any(time <= stay.end for time in recorded)]
