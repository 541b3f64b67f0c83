"""PID, PV1 and MRG as patients and stays. A message states only the fields that it fills."""

from typing import Any

from msgspec.structs import replace

from wardwatch.adapters.hl7v2.context import Context
from wardwatch.adapters.hl7v2.message import NULL, Fault, MessageError, Segment
from wardwatch.adapters.hl7v2.timestamps import iso_moment
from wardwatch.engine.records import Patient, Registration, Setting, Stay, own_id

MERGES = frozenset(("A18", "A34", "A40", "A47"))
VISIT_EVENTS = frozenset(("A01", "A02", "A03", "A04", "A06", "A07", "A08", "A11", "A12", "A13"))
EVENTS = MERGES | VISIT_EVENTS | {"A05", "A28", "A31"}
# Within one second, an admission comes first and a cancellation last.
RANKS = {"A01": 1, "A04": 0, "A03": 3, "A11": 4, "A12": 4, "A13": 4}

_RECORD_NUMBERS = ("MR", "MRN")
_STILL_HERE: dict[str, Any] = {"end": None, "finished": False, "died": False}
_SEXES = {"M": "male", "F": "female", "MALE": "male", "FEMALE": "female"}
_CLASSES: dict[str, Setting] = {"I": "inpatient", "E": "emergency", "O": "outpatient", "R": "outpatient"}
_CLASSES |= {"P": "unknown", "INPATIENT": "inpatient", "EMERGENCY": "emergency", "OUTPATIENT": "outpatient"}


def patient_number(context: Context, segment: Segment, field: int) -> str:
    """The site's own number among a field's repeats. A number without an authority is its sender's."""
    message, ours = context.message, context.settings.authority
    sender = [name for name in message.components(message.header, 4)[:2] if name]
    candidates = []
    for repeat in segment.field(field).split(message.repeat):
        number, _, _, authority, kind, *_ = message.parts(repeat)
        names = [name.strip() for name in authority.split(message.subcomponent)[:2] if name.strip()] or sender
        if number not in ("", NULL) and (not ours or not set(ours).isdisjoint(names)):
            candidates.append((number, kind, names))
    where = f"{segment[0]}-{field}"
    if not candidates:
        if ours:
            raise MessageError(Fault.IDENTITY, f"{where} holds no number from the authority in hl7.authority")
        raise MessageError(Fault.MISSING, f"{where} holds no patient number")
    number, _, names = next((each for each in candidates if each[1] in _RECORD_NUMBERS), candidates[0])
    if not ours:
        context.records.append(Registration(number, f"HL7 v2 {''.join(names[:1])}"))
    return number


def patient(context: Context, pid: Segment, name: str, event: str, version: str, updated: str | None) -> Patient:
    first, fields = context.message.first, dict[str, Any]()
    if born := first(pid, 7):
        try:  # only the day: in UTC, midnight may fall on another
            fields["birth_date"] = None if born == NULL or not born.strip("0") else iso_moment(born[:8], context.zone)
        except ValueError:
            raise MessageError(Fault.DATA, "PID-7 is not a date such as 19500115") from None
    sex = first(pid, 8).upper()
    # A laboratory's "unknown" must not undo what the registry knows.
    if sex in _SEXES or (sex and event):
        fields["sex"] = _SEXES.get(sex)
    died, deceased = context.time(pid, 29), first(pid, 30).upper()[:1]
    if died or deceased == "Y":
        fields |= {"deceased": True} | ({"died": died} if died else {})
    elif event == "A13" or (event and (deceased == "N" or first(pid, 29) == NULL)):
        fields |= {"deceased": False, "died": None}
    if event in MERGES:
        fields["replaced_by"] = ""
    return Patient(name, version=version, updated=updated, states=("id", *fields), **fields)


def merged(context: Context, mrg: Segment, survivor: str, version: str) -> list[Patient]:
    name = patient_number(context, mrg, 1)
    record = Patient(name, version=version, updated=context.sent, replaced_by=survivor, states=("replaced_by",))
    return [] if name == survivor else [record]


def stay_of_result(context: Context, pv1: Segment, name: str) -> Stay | None:
    """A laboratory's copy of the visit may be old, so any ADT message outranks it."""
    fields = _described(context, pv1)
    visit = context.message.first(pv1, 19)
    if visit in ("", NULL):
        outpatient = fields.get("setting") == "outpatient"
        return Stay(own_id(name, "outpatient"), name, setting="outpatient") if outpatient else None
    return _stay(context, name, visit, "0", fields)


def stay_of_event(
    context: Context, pid: Segment, pv1: Segment, name: str, event: str, happened: str | None, version: str
) -> Stay:
    first, fields = context.message.first, _described(context, pv1)
    visit = next((each for each in (first(pv1, 19), first(pid, 18)) if each not in ("", NULL)), "")
    if event in ("A01", "A04"):
        fields = {"start": happened, "status": "final"} | fields
    if event in ("A01", "A06"):  # it may follow the emergency department's discharge of the same visit
        fields = _STILL_HERE | fields
    if event == "A06" or (event == "A01" and fields.get("setting") != "outpatient"):
        fields["setting"] = "inpatient"
    elif event == "A07" and fields.get("setting") != "emergency":
        fields["setting"] = "outpatient"
    elif event == "A03":
        fields = {"end": happened} | fields | {"finished": True}
        fields["end"] = fields["end"] or happened
    elif event == "A11":
        fields["status"] = "cancelled"
    elif event == "A13":
        fields |= _STILL_HERE
    if not visit and event != "A01" and fields.get("setting") in ("outpatient", "emergency") and event != "A07":
        visit = fields["setting"]
    return _stay(context, name, visit or "stay", version, fields)


def _stay(context: Context, name: str, visit: str, version: str, fields: dict[str, Any]) -> Stay:
    stay = Stay(own_id(name, visit), name, setting="unknown", version=version, updated=context.sent)
    return replace(stay, states=("id", *fields), **fields)


def _described(context: Context, pv1: Segment) -> dict[str, Any]:
    message, fields = context.message, dict[str, Any]()
    if setting := _CLASSES.get(message.first(pv1, 2).upper()):
        fields["setting"] = setting
    place = [part.partition(message.subcomponent)[0] for part in message.components(pv1, 3)[:3]]
    if any(place):
        ward, *bed = ("" if part == NULL else part for part in place)
        fields |= {"ward": ward, "bed": " ".join(filter(None, bed))}
    if start := context.time(pv1, 44):
        fields["start"] = start
    if (end := context.time(pv1, 45)) or message.first(pv1, 45) == NULL:
        fields |= {"end": end, "finished": bool(end)}
    if disposition := message.first(pv1, 36).upper():
        fields["died"] = disposition in map(str.upper, context.settings.death_dispositions)
    return fields
