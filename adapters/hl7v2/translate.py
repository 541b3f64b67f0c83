"""From one message to the engine's records, whole or not at all."""

from collections.abc import Iterator
from datetime import tzinfo

from wardwatch.adapters.hl7v2 import people, reports
from wardwatch.adapters.hl7v2.context import Context
from wardwatch.adapters.hl7v2.message import NO_SEGMENT, Fault, Message, MessageError, Segment, find_segment
from wardwatch.adapters.settings import Hl7
from wardwatch.engine.records import Record


def translate(message: Message, zone: tzinfo, settings: Hl7, origin: str = "", position: int = 0) -> list[Record]:
    kind, event = message.components(message.header, 9)[:2]
    if kind == "ADT":  # before version 2.2, only EVN names the event
        event = event or message.first(find_segment(message.segments, "EVN"), 1)
    if (kind, event) not in reports.MESSAGE_TYPES and not (kind == "ADT" and event in people.EVENTS):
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
            reports.add_report(context, group)
    return context.records


def _by_patient(segments: list[Segment]) -> Iterator[list[Segment]]:
    starts = [index for index, segment in enumerate(segments) if segment[0] == "PID"]
    if any(segment[0] == "MSH" for segment in segments[1:]):
        raise MessageError(Fault.SEGMENT, "it holds a second MSH segment")
    if starts and any(segment[0] == "OBX" for segment in segments[: starts[0]]):
        raise MessageError(Fault.SEGMENT, "an OBX segment comes before any PID")
    return (segments[start:end] for start, end in zip(starts, [*starts[1:], None], strict=False))


def _admission(context: Context, segments: list[Segment], event: str) -> None:
    pid, pv1, evn = segments[0], find_segment(segments, "PV1"), find_segment(context.message.segments[:8], "EVN")
    name = people.patient_number(context, pid, 3)
    recorded = context.time(evn, 2)
    if not recorded or (len(recorded) <= 10 and context.sent):  # a bare date cannot order a day's events
        recorded = context.sent
    if not recorded:
        raise MessageError(Fault.MISSING, "neither EVN-2 nor MSH-7 says when this happened")
    happened, version = context.time(evn, 6) or recorded, context.version(recorded, people.RANKS.get(event, 2))
    context.records.append(people.patient(context, pid, name, event, version, context.sent))
    encounter = ""
    if event in people.MERGES:
        if (mrg := find_segment(segments, "MRG")) is NO_SEGMENT:
            raise MessageError(Fault.SEGMENT, "a merge needs an MRG segment after each PID")
        context.records += people.merged(context, mrg, name, version)
    elif event in people.VISIT_EVENTS and (pv1 is not NO_SEGMENT or event != "A08"):
        if pv1 is NO_SEGMENT:
            raise MessageError(Fault.SEGMENT, "it has no PV1 segment")
        stay = people.stay_of_event(context, pid, pv1, name, event, happened, version)
        context.records.append(stay)
        encounter = stay.id
    reports.add_clinical_segments(context, segments, name, encounter=encounter, happened=happened, version=version)
