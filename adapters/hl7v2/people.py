"""PID and PV1 as patients and stays. A message states only the fields that it fills."""

from contextlib import suppress
from typing import Any

from wardwatch.adapters.hl7v2.context import Context
from wardwatch.adapters.hl7v2.message import NULL, Segment
from wardwatch.adapters.hl7v2.timestamps import iso_moment
from wardwatch.engine.records import Patient, Stay, own_id
from wardwatch.engine.times import span

_SEXES = {"M": "male", "F": "female", "MALE": "male", "FEMALE": "female"}
_OUTPATIENT_CLASSES = ("O", "R", "OUTPATIENT")
_LIVING: dict[str, Any] = {"deceased": False, "died": None, "alive": False}


def patient(context: Context, pid: Segment, name: str, event: str, version: str, updated: str | None) -> Patient:
    """Return what a PID says of its patient. `event` is the ADT event, and is empty for a result message."""
    fields = _birth(context, pid) | _death(context, pid, event)
    sex = context.message.first(pid, 8).upper()
    # A laboratory's "unknown" says nothing.
    if sex in _SEXES or (sex and event):
        fields["sex"] = _SEXES.get(sex)
    return Patient(name, version=version, updated=updated, from_result=not event, states=("id", *fields), **fields)


def _birth(context: Context, pid: Segment) -> dict[str, Any]:
    born = context.message.first(pid, 7)
    if born == NULL or (born and not born.strip("0")):
        return {"birth_date": None}
    # A malformed date leaves the age unknown, which is said. Refusing the message would lose the patient.
    with suppress(ValueError):
        # Only the day is read, since in UTC midnight may fall on another.
        return {"birth_date": iso_moment(born[:8], context.zone)}
    return {}


def _death(context: Context, pid: Segment, event: str) -> dict[str, Any]:
    died = context.optional_time(pid, 29)
    if died and not "1901" <= died < "9999":
        died = None
    indicator = context.message.first(pid, 30).upper()[:1]
    if event == "A13" and not (died and indicator == "Y"):
        return dict(_LIVING)
    if died:
        return {"deceased": True, "died": died, "alive": indicator == "N"}
    if indicator == "Y":
        return {"deceased": True, "alive": False}
    if event and (indicator == "N" or context.message.first(pid, 29) == NULL):
        return dict(_LIVING)
    return {}


def number_in(context: Context, segment: Segment, field: int) -> str:
    number = context.message.first(segment, field)
    return "" if number == NULL else number


def stay_of_result(context: Context, pv1: Segment, name: str) -> Stay | None:
    """Return a laboratory's copy of the visit. It may be old, so it is played before every ADT event."""
    fields = visit_fields(context, pv1, context.sent)
    if visit := number_in(context, pv1, 19):
        states = ("id", *fields)
        return Stay(
            own_id(name, visit), name, version="0", updated=context.sent, event="result", states=states, **fields
        )
    if context.message.first(pv1, 2).upper() in _OUTPATIENT_CLASSES:
        return Stay(own_id(name, "outpatient"), name, setting="outpatient", classes=fields["classes"])
    return None


def visit_fields(context: Context, pv1: Segment, recorded: str | None) -> dict[str, Any]:
    """Return the fields of a `Stay` that a PV1 states, in a message that was recorded at some time."""
    message = context.message
    fields: dict[str, Any] = {"setting": "unknown"}
    if classes := tuple(part for part in message.components(pv1, 2)[:2] if part not in ("", NULL)):
        fields["classes"] = classes
    place = [part.partition(message.subcomponent)[0] for part in message.components(pv1, 3)[:3]]
    if any(place):
        ward, *bed = ("" if part == NULL else part for part in place)
        fields |= {"ward": ward, "bed": " ".join(filter(None, bed))}
    if start := _real_time(context, pv1, 44):
        fields["start"] = start
    end = _real_time(context, pv1, 45)
    if end or message.first(pv1, 45) == NULL:
        fields["end"] = end
    if end and recorded and span(end, context.zone)[1] > span(recorded, context.zone)[1]:
        fields["ongoing"] = True
    if disposition := message.first(pv1, 36).upper():
        fields["died"] = disposition in map(str.upper, context.settings.death_dispositions)
    return fields


def _real_time(context: Context, segment: Segment, field: int) -> str | None:
    """Systems write the years 1900 and 9999 for "none"."""
    time = context.optional_time(segment, field)
    return time if time and "1901" <= time < "9999" else None
