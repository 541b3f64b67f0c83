"""From one message to the engine's records, whole or not at all."""

from collections.abc import Iterator
from datetime import tzinfo

from wardwatch.adapters.hl7v2 import people, results
from wardwatch.adapters.hl7v2.context import Context
from wardwatch.adapters.hl7v2.message import Fault, Message, MessageError, Segment
from wardwatch.adapters.settings import Hl7
from wardwatch.engine.records import Record

_RESULTS = (("ORU", "R01"), ("ORU", "R30"), ("ORU", ""), ("OUL", "R22"))
_NONE = Segment([""])


def translate(message: Message, zone: tzinfo, settings: Hl7, origin: str = "", position: int = 0) -> list[Record]:
    kind, event = message.components(message.header, 9)[:2]
    if kind == "ADT":  # before version 2.2, only EVN names the event
        event = event or message.first(_find(message.segments, "EVN"), 1)
    if (kind, event) not in _RESULTS and not (kind == "ADT" and event in people.EVENTS):
        named = f"{kind}^{event}" if len(kind + event) <= 6 and (kind + event).isalnum() else "this type of message"
        raise MessageError(Fault.UNSUPPORTED, f"{named} is not read")
    context = Context(message, zone, settings, origin, position)
    groups = list(_by_patient(message.segments))
    if not groups:
        raise MessageError(Fault.SEGMENT, "it has no PID segment")
    for group in groups:
        if kind == "ADT":
            _admission(context, group, event)
        else:
            _report(context, group, specimen_first=kind == "OUL")
    return context.records


def _find(segments: list[Segment], name: str) -> Segment:
    return next((segment for segment in segments if segment[0] == name), _NONE)


def _by_patient(segments: list[Segment]) -> Iterator[list[Segment]]:
    starts = [index for index, segment in enumerate(segments) if segment[0] == "PID"]
    if any(segment[0] == "MSH" for segment in segments[1:]):
        raise MessageError(Fault.SEGMENT, "it holds a second MSH segment")
    if starts and any(segment[0] == "OBX" for segment in segments[: starts[0]]):
        raise MessageError(Fault.SEGMENT, "an OBX segment comes before any PID")
    return (segments[start:end] for start, end in zip(starts, [*starts[1:], None], strict=False))


def _report(context: Context, segments: list[Segment], specimen_first: bool) -> None:
    pid, pv1 = segments[0], _find(segments, "PV1")
    name = context.patient_number(pid, 3)
    stay = None if pv1 is _NONE else people.stay_of_result(context, pv1, name)
    order, specimen, ordered = results.Order(), _NONE, []
    for segment in segments:
        if segment[0] == "OBX":
            ordered.append((segment, order))
        elif segment[0] == "OBR":
            order = results.order(context, segment)
            results.add_specimen(context, specimen, order)
        elif segment[0] == "SPM":
            if specimen_first:
                order, specimen = results.Order(), segment
            results.add_specimen(context, segment, order)
    reported = max((each.reported for _, each in ordered if each.reported), default=None)
    context.records.append(people.patient(context, pid, name, "", context.version(context.sent, 0), reported))
    context.records += [stay] if stay else []
    context.records += (results.observation(context, obx, of, name, stay.id if stay else "") for obx, of in ordered)


def _admission(context: Context, segments: list[Segment], event: str) -> None:
    pid, pv1, evn = segments[0], _find(segments, "PV1"), _find(context.message.segments[:8], "EVN")
    name = context.patient_number(pid, 3)
    recorded = context.time(evn, 2)
    if not recorded or (len(recorded) <= 10 and context.sent):  # a bare date cannot order a day's events
        recorded = context.sent
    if not recorded:
        raise MessageError(Fault.MISSING, "neither EVN-2 nor MSH-7 says when this happened")
    happened, version = context.time(evn, 6) or recorded, context.version(recorded, people.RANKS.get(event, 2))
    context.records.append(people.patient(context, pid, name, event, version, context.sent))
    encounter = ""
    if event in people.MERGES:
        if (mrg := _find(segments, "MRG")) is _NONE:
            raise MessageError(Fault.SEGMENT, "a merge needs an MRG segment after each PID")
        context.records += people.merged(context, mrg, name, version)
    elif event in people.VISIT_EVENTS and (pv1 is not _NONE or event != "A08"):
        if pv1 is _NONE:
            raise MessageError(Fault.SEGMENT, "it has no PV1 segment")
        stay = people.stay_of_event(context, pid, pv1, name, event, happened, version)
        context.records.append(stay)
        encounter = stay.id
    for segment in segments:
        if segment[0] == "DG1":
            context.records.append(results.diagnosis(context, segment, name, happened, version))
        elif segment[0] == "OBX":
            context.records.append(results.observation(context, segment, results.Order(), name, encounter))
