"""Which of a patient's numbers is the site's own, and which earlier numbers a merge may join to it."""

from typing import NamedTuple

from wardwatch.adapters.hl7v2.context import Context
from wardwatch.adapters.hl7v2.message import NULL, Fault, MessageError, Segment
from wardwatch.engine.records import Registration

_RECORD_NUMBER = "MR"


class Identifier(NamedTuple):
    number: str
    # HL7's table 0203, or empty.
    type_code: str
    # The names of the authority that issued it.
    authority: list[str]


def patient_number(context: Context, pid: Segment) -> str:
    """Return the site's own number among the repeats of PID-3."""
    return _registered(context, _own_identifier(context, pid))


def earlier_numbers(context: Context, pid: Segment, mrg: Segment) -> list[str]:
    """Return the numbers in MRG-1 that are of the same kind as the patient's own, and differ from it.

    A number of another type, such as an account or a national number, may equal a stranger's record number.
    """
    own = _own_identifier(context, pid)
    earlier = _identifiers(context, mrg, 1)
    same_type = [each for each in earlier if each.type_code == own.type_code]
    # Many senders give the type on one side only. It is then taken from the number's place in its list.
    if not same_type and not own.type_code:
        same_type = [each for each in earlier if each.type_code == _RECORD_NUMBER]
    elif not same_type and earlier and not earlier[0].type_code and len(_repeats(context, pid, 3)) in (1, len(earlier)):
        position = _identifiers(context, pid, 3).index(own)
        same_type = [each for each in earlier[position : position + 1] if not each.type_code]
    elif not same_type:
        same_type = [each for each in earlier if not each.type_code and each.authority == own.authority][:1]
    same_authority = [each for each in same_type if each.authority[:1] == own.authority[:1]]
    chosen = same_authority or same_type[:1]
    if not own.type_code:
        chosen = chosen[:1]
    return [_registered(context, each) for each in chosen if each.number != own.number]


def _own_identifier(context: Context, pid: Segment) -> Identifier:
    candidates = _identifiers(context, pid, 3)
    if candidates:
        return next((each for each in candidates if each.type_code == _RECORD_NUMBER), candidates[0])
    if context.settings.authority:
        raise MessageError(Fault.IDENTITY, "PID-3 holds no number from the authority in hl7.authority")
    raise MessageError(Fault.MISSING, "PID-3 holds no patient number")


def _repeats(context: Context, segment: Segment, field: int) -> list[str]:
    return segment.field(field).split(context.message.repeat)


def _identifiers(context: Context, segment: Segment, field: int) -> list[Identifier]:
    """Return a field's numbers that the site's authority may have issued. One that names none is its sender's."""
    message = context.message
    ours = set(context.settings.authority)
    sender = [name for name in message.components(message.header, 4)[:2] if name]
    found = []
    for repeat in _repeats(context, segment, field):
        number, _, _, authority, type_code, *_ = message.parts(repeat)
        names = [name.strip() for name in authority.split(message.subcomponent)[:2] if name.strip()] or sender
        if number not in ("", NULL) and (not ours or not ours.isdisjoint(names)):
            type_code = type_code.upper()
            found.append(Identifier(number, _RECORD_NUMBER if type_code == "MRN" else type_code, names))
    return found


def _registered(context: Context, identifier: Identifier) -> str:
    """Note who issued a number, so that the same number from another authority is not taken for this patient's."""
    if not context.settings.authority:
        context.records.append(Registration(identifier.number, f"HL7 v2 {''.join(identifier.authority[:1])}"))
    return identifier.number
