"""Turns every version of a patient's stays, whether sent whole or as events, into the periods that stand."""

from datetime import tzinfo

from wardwatch.engine.records import WITHDRAWN, Stay
from wardwatch.engine.terminology.patient_classes import PatientClasses
from wardwatch.engine.timeline.overlaps import reconciled
from wardwatch.engine.timeline.periods import CLASS_IS_OUTPATIENT, Draws, Period, period_of, written_at
from wardwatch.engine.timeline.versions import Versions, latest
from wardwatch.engine.timeline.visit_events import VisitEvents
from wardwatch.engine.times import span

# The conflict that is shown, by the class that an admission in progress has changed to.
_RECLASSIFIED = {
    "emergency": "an admission's class has gone back to emergency",
    "outpatient": CLASS_IS_OUTPATIENT,
    "unknown": "an admission's class is no longer known",
}


def periods_of(
    patient: str, stays: Versions[Stay], zone: tzinfo, classes: PatientClasses, draws: Draws
) -> list[Period]:
    """Return a patient's stays, with their times checked and their overlaps settled."""
    own = stays.by_patient.get(patient)
    if not own:
        return []
    events = [each for each in own if each.event]
    periods = VisitEvents(patient, zone, classes).play(events, draws) if events else []
    for name in dict.fromkeys(each.id for each in own if not each.event):
        versions = [each for each in stays.versions_of(name) if not each.event]
        if period := _whole_period(patient, versions, zone, classes, draws):
            periods.append(period)
    return reconciled(periods, draws) if periods else []


def _whole_period(
    patient: str, versions: list[Stay], zone: tzinfo, classes: PatientClasses, draws: Draws
) -> Period | None:
    """Return the period of a stay that is sent whole, unless it is now another patient's."""
    planned_ends = {each.end for each in versions if _is_planned(each, zone)} if len(versions) > 1 else set()
    copies = [
        period_of(each, zone, classes, draws, was_planned=each.end in planned_ends)
        for each in latest(versions)
        if each.patient == patient or each.status in WITHDRAWN
    ]
    if not copies:
        return None
    if len(copies) > 1:
        # Between copies that nothing orders, the one that has ended is the later.
        copies.sort(key=lambda each: (each.end, not each.finished, not each.died, repr(each)))
    period = copies[0]
    is_reclassified = period.is_open and not period.is_planned and period.setting != "inpatient"
    if is_reclassified and any(classes.setting(each) == "inpatient" for each in versions):
        period.conflict = _RECLASSIFIED[period.setting]
        period.setting = "inpatient"
    return period


def _is_planned(stay: Stay, zone: tzinfo) -> bool:
    """Say whether a stay's end was still to come when it was written."""
    written = written_at(stay, zone)
    return bool(stay.end and written and span(stay.end, zone)[1] > written)
