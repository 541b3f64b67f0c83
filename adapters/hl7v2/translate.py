"""From one message to the engine's records, whole or not at all."""

import re
from collections.abc import Iterator
from datetime import tzinfo

from wardwatch.adapters.hl7v2 import admissions, reports
from wardwatch.adapters.hl7v2.context import Context
from wardwatch.adapters.hl7v2.message import Fault, Message, MessageError, Segment, find_segment
from wardwatch.adapters.settings import Hl7
from wardwatch.engine.records import Record

# Orders, pharmacy, scheduling, billing, documents, referrals and master files report no result and move no patient.
_ROUTINE_TYPES = frozenset(
    (
        "ORM",
        "OML",
        "OMG",
        "OMI",
        "OMD",
        "OMP",
        "OMB",
        "OMS",
        "OMN",
        "ORR",
        "ORL",
        "ORG",
        "RDE",
        "RDS",
        "RAS",
        "RGV",
        "SIU",
        "BAR",
        "DFT",
        "MDM",
        "VXU",
        "MFN",
        "PPR",
        "REF",
        "PMU",
        "NMD",
    )
)
_STANDARD_ADT_EVENT = re.compile(r"A(0[1-9]|[1-5]\d|6[0-2])")


def translate(message: Message, zone: tzinfo, settings: Hl7, origin: str = "", position: int = 0) -> list[Record]:
    """Return a message's records. Raise MessageError if it is malformed, or of a type that is not read."""
    kind, event = _type_of(message)
    if (kind, event) not in reports.MESSAGE_TYPES and not (kind == "ADT" and event in admissions.EVENTS):
        named = f"{kind}^{event}" if len(kind + event) <= 6 and (kind + event).isalnum() else "this type of message"
        raise MessageError(Fault.UNSUPPORTED, f"{named} is not read")
    context = Context(message, zone, settings, origin, position)
    groups = list(_by_patient(message.segments))
    if not groups:
        raise MessageError(Fault.SEGMENT, "it has no PID segment")
    for group in groups:
        if kind == "ADT":
            admissions.add_event(context, group, event)
        else:
            reports.add_report(context, group)
    return context.records


def is_routine(message: Message) -> bool:
    """Say whether a message is of a type that is not read because it changes nothing that the ward needs."""
    kind, event = _type_of(message)
    if kind == "ADT":
        return event not in admissions.EVENTS and bool(_STANDARD_ADT_EVENT.fullmatch(event))
    return kind in _ROUTINE_TYPES


def _type_of(message: Message) -> tuple[str, str]:
    kind, event = message.components(message.header, 9)[:2]
    if kind == "ADT" and not event:
        # Before version 2.2, only EVN names the event.
        event = message.first(find_segment(message.segments, "EVN"), 1)
    return kind, event


def _by_patient(segments: list[Segment]) -> Iterator[list[Segment]]:
    starts = [index for index, segment in enumerate(segments) if segment[0] == "PID"]
    if any(segment[0] == "MSH" for segment in segments[1:]):
        raise MessageError(Fault.SEGMENT, "it holds a second MSH segment")
    if starts and any(segment[0] == "OBX" for segment in segments[: starts[0]]):
        raise MessageError(Fault.SEGMENT, "an OBX segment comes before any PID")
    return (segments[start:end] for start, end in zip(starts, [*starts[1:], None], strict=False))
