"""Whether a patient died in the stay that counts, from their stays and from a table's column `died`."""

from collections.abc import Collection
from datetime import timedelta

from wardwatch.engine.records import Outcome
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.index_stay import IndexStay, StayOutcome
from wardwatch.training.data.dataset import TrainingError

# A stay that starts this soon after another is the same time in hospital, and may repeat its outcome.
_TRANSFER = timedelta(days=1)
_ANSWERS = {"1": True, "0": False, "": None}


def died_in(stay: IndexStay, chart: Chart, stated: Collection[Outcome], *, gives_discharges: bool) -> bool | None:
    """Return whether a stay ended in death. It is None if the stay goes on, or its outcome is not known.

    `stated` is all that tables say of the patient. `gives_discharges` is whether any stay of the cohort has an end.
    """
    _check_no_stay_after_death(chart, stated)
    by_stay = chart.stays.died(stay.id)
    if by_stay is False and _was_readmitted(stay, chart):
        return False
    answers = _answers_for(stay, chart, stated)
    if True in answers or (by_stay and (False not in answers or len(chart.stays.admissions) > 1)):
        return True
    if False in answers:
        # Where a table gives discharges, a 0 without one only says that the patient has not died yet.
        return None if by_stay is None and chart.stays.ongoing() and gives_discharges else False
    # A blank cell does not say that the patient survived, and neither does a death without a date.
    has_undated_death = any(details.deceased and not details.died for details in chart.details)
    return None if answers or has_undated_death else by_stay


def _was_readmitted(stay: IndexStay, chart: Chart) -> bool:
    return stay.left is not None and any(admission.start > stay.left for admission in chart.stays.admissions)


def _answers_for(stay: IndexStay, chart: Chart, stated: Collection[Outcome]) -> set[bool | None]:
    """Return what the rows about this stay say, along with the rows that name no stay."""
    if not stated:
        return set()
    if not stay.id and not chart.stays.admissions and all(isinstance(row, StayOutcome) for row in stated):
        # The labs name no encounter, so the outcome is known only if all encounters ended alike.
        answers = {_ANSWERS[row.died] for row in stated} - {None}
        encounters = {row.encounter for row in stated if isinstance(row, StayOutcome)}
        return answers if len(answers) == 1 or len(encounters) == 1 else {None}
    if not any(isinstance(row, StayOutcome) and row.encounter != stay.id for row in stated):
        return {_ANSWERS[row.died] for row in stated}
    own = {stay.id}
    own.update(lab.result.encounter for lab in chart.labs if stay.covers(lab.time, lab.stay))
    own.update(later.id for later in chart.stays.admissions if stay.admitted and stay.covers(later.start))
    return {_ANSWERS[row.died] for row in stated if not isinstance(row, StayOutcome) or row.encounter in own}


def _check_no_stay_after_death(chart: Chart, stated: Collection[Outcome]) -> None:
    """Raise `TrainingError` if a table repeats a patient's death on their earlier stays, which would count as fatal."""
    fatal = {row.encounter for row in stated if isinstance(row, StayOutcome) and row.died == "1"}
    for admission in chart.stays.admissions:
        later = [other for other in chart.stays.admissions if other.start > admission.end]
        if admission.id in fatal and later and min(other.start for other in later) - admission.end > _TRANSFER:
            raise TrainingError(
                f"patient {chart.patient[:40]!r} has a stay after the one in which they died; "
                "the column 'died' must say how each stay ended"
            )
