"""ADT messages as patients, stays, merges and moves."""

from typing import Any, NamedTuple

from msgspec.structs import replace

from wardwatch.adapters.hl7v2 import identifiers, people, reports
from wardwatch.adapters.hl7v2.context import Context
from wardwatch.adapters.hl7v2.message import NO_SEGMENT, Fault, MessageError, Segment, find_segment
from wardwatch.engine.records import Patient, Stay, VisitEvent, own_id
from wardwatch.engine.timeline.periods import CLOCK_SKEW
from wardwatch.engine.timeline.visit_events import UNNUMBERED
from wardwatch.engine.times import span

# A patient on leave (A21, A22 and their cancellations) keeps their bed, and is still watched.
_VISIT_EVENTS: dict[str, VisitEvent] = {
    "A01": "admit",
    "A02": "transfer",
    "A03": "discharge",
    "A04": "register",
    "A06": "admit",
    "A07": "change to outpatient",
    "A08": "update",
    "A11": "cancel visit",
    "A12": "cancel transfer",
    "A13": "cancel discharge",
    "A17": "transfer",
    "A21": "update",
    "A22": "transfer",
    "A23": "cancel visit",
    "A52": "update",
    "A53": "update",
}
_PATIENT_MERGES = frozenset(("A18", "A30", "A34", "A36", "A39", "A40", "A47"))
# These give a visit or an account another number. Where MRG-1 names another patient, they move it from that one.
_VISIT_CHANGES = frozenset(("A35", "A41", "A42", "A44", "A45", "A49", "A50"))
EVENTS = frozenset((*_VISIT_EVENTS, *_PATIENT_MERGES, *_VISIT_CHANGES, "A05", "A28", "A29", "A31"))

_CANCELLATIONS = ("A11", "A12", "A13", "A23", "A29")
# Within one second, a registration comes first, then an admission, and a cancellation last.
_RANKS = {"A04": 0, "A01": 1, "A03": 3} | dict.fromkeys(_CANCELLATIONS, 4)
_USUAL_RANK = 2
_VISITS_BY_CLASS = {"O": "outpatient", "R": "outpatient", "OUTPATIENT": "outpatient"}
_VISITS_BY_CLASS |= {"E": "emergency", "EMERGENCY": "emergency"}


class _Event(NamedTuple):
    code: str
    recorded: str
    happened: str
    version: str


def add_event(context: Context, segments: list[Segment], code: str) -> None:
    """Add the records of one patient's part of an ADT message, which starts with their PID."""
    pid = segments[0]
    name = identifiers.patient_number(context, pid)
    event = _timed_event(context, code)
    details = people.patient(context, pid, name, event=code, version=event.version, updated=event.recorded)
    if code in _PATIENT_MERGES:
        # A record that was merged away, and is now the survivor, stands again.
        details = replace(details, states=(*details.states, "replaced_by"))
    context.records.append(details)
    encounter = ""
    if code in _PATIENT_MERGES or code in _VISIT_CHANGES:
        _add_merges(context, segments, name, event)
    elif code == "A29":
        context.records.append(_stay(name, "person", "delete person", event, {}))
    elif code in _VISIT_EVENTS:
        encounter = _add_visit_event(context, segments, name, event)
    reports.add_clinical_segments(
        context, segments, name, encounter=encounter, happened=event.happened, version=event.version
    )


def _timed_event(context: Context, code: str) -> _Event:
    message = context.message
    evn = find_segment(message.segments[:8], "EVN")
    recorded = context.optional_time(evn, 2)
    field = (evn, 2)
    # A bare date cannot order a day's events, and nothing is recorded after it is sent.
    is_date = recorded is not None and "T" not in recorded
    if context.sent and (not recorded or is_date or _is_later(context, recorded, than=context.sent)):
        recorded = context.sent
        field = (message.header, 7)
    if not recorded:
        raise MessageError(Fault.MISSING, "neither EVN-2 nor MSH-7 says when this happened")
    if code in _CANCELLATIONS:
        # In the hour that autumn repeats, a cancellation may seem to come before what it cancels.
        recorded = context.second_occurrence(*field) or recorded
    happened = context.optional_time(evn, 6)
    if not happened or _is_later(context, happened, than=recorded):
        happened = recorded
    return _Event(code, recorded, happened, context.version(recorded, _RANKS.get(code, _USUAL_RANK)))


def _is_later(context: Context, moment: str, than: str) -> bool:
    return span(moment, context.zone)[0] - span(than, context.zone)[1] > CLOCK_SKEW


def _stay(name: str, visit: str, kind: VisitEvent, event: _Event, fields: dict[str, Any]) -> Stay:
    fields.setdefault("setting", "unknown")
    return Stay(
        own_id(name, visit),
        name,
        event=kind,
        version=event.version,
        updated=event.recorded,
        states=("id", *fields),
        **fields,
    )


def _add_visit_event(context: Context, segments: list[Segment], name: str, event: _Event) -> str:
    """Return the id of the stay, if the message has one."""
    pid = segments[0]
    pv1 = find_segment(segments, "PV1")
    kind = _VISIT_EVENTS[event.code]
    if pv1 is NO_SEGMENT:
        if kind == "update":
            return ""
        raise MessageError(Fault.SEGMENT, "it has no PV1 segment")
    fields = people.visit_fields(context, pv1, event.recorded)
    account = people.number_in(context, pid, 18)
    if account:
        fields["account"] = account
    visit = people.number_in(context, pv1, 19) or account
    if not visit and kind not in ("admit", "change to outpatient"):
        visit = _VISITS_BY_CLASS.get(context.message.first(pv1, 2).upper(), "")
    if event.code in ("A01", "A04"):
        fields.setdefault("start", event.happened)
    elif event.code == "A06":
        fields["setting"] = "inpatient"
    elif kind == "discharge":
        fields["end"] = fields.get("end") or event.happened
    elif kind == "transfer" and _is_later(context, event.recorded, than=event.happened):
        # A transfer that is entered afterwards does not show that the patient is still there.
        kind = "update"
    mrg = find_segment(segments, "MRG")
    if mrg is not NO_SEGMENT:
        # A change of class may give the visit a new number or account.
        fields |= _earlier_names(context, mrg, name)
    stay = _stay(name, visit or UNNUMBERED, kind, event, fields)
    context.records.append(stay)
    return stay.id


def _earlier_names(context: Context, mrg: Segment, name: str) -> dict[str, Any]:
    visit = people.number_in(context, mrg, 5)
    account = people.number_in(context, mrg, 3)
    return ({"earlier_id": own_id(name, visit)} if visit else {}) | ({"earlier_account": account} if account else {})


def _add_merges(context: Context, segments: list[Segment], name: str, event: _Event) -> None:
    """Add what a patient's MRG segments say. Each goes with the PV1 that follows it, if there is one."""
    starts = [index for index, segment in enumerate(segments) if segment[0] == "MRG"]
    if not starts:
        raise MessageError(Fault.SEGMENT, "a merge needs an MRG segment after each PID")
    pid = segments[0]
    for start, end in zip(starts, [*starts[1:], None], strict=True):
        mrg = segments[start]
        pv1 = find_segment(segments[start:end] if len(starts) > 1 else segments, "PV1")
        others = identifiers.earlier_numbers(context, pid, mrg)
        if event.code in _PATIENT_MERGES:
            context.records += (
                Patient(other, version=event.version, updated=event.recorded, replaced_by=name, states=("replaced_by",))
                for other in others
            )
            if others:
                # The survivor's records must lead to the others, even if their numbers are later given to someone else.
                link = Patient(name, version=event.version, updated=event.recorded, states=("id",))
                context.records.append(replace(link, replaces=tuple(others)))
            others = []
        _add_visit_change(context, pid, mrg, pv1, name=name, moved_from=others[0] if others else "", event=event)


def _add_visit_change(
    context: Context, pid: Segment, mrg: Segment, pv1: Segment, *, name: str, moved_from: str, event: _Event
) -> None:
    fields = _earlier_names(context, mrg, name)
    account = people.number_in(context, pid, 18)
    visit = people.number_in(context, pv1, 19) or people.number_in(context, mrg, 5) or account
    visit = visit or fields.get("earlier_account", "")
    if not fields and not moved_from:
        return
    if not fields and account:
        fields["earlier_account"] = account
    if account:
        fields["account"] = account
    if event.code in _VISIT_CHANGES and pv1 is not NO_SEGMENT:
        fields |= people.visit_fields(context, pv1, event.recorded)
    if moved_from:
        fields["moved_from"] = moved_from
        # The first patient's own records must show that the stay has gone.
        context.records.append(_stay(moved_from, visit or UNNUMBERED, "move away", event, {"moved_to": name}))
    context.records.append(_stay(name, visit or UNNUMBERED, "renumber", event, fields))
