"""Acknowledgements: which ones a message asks for, and their layout in each version of HL7 v2."""

import re
import secrets
from datetime import datetime
from typing import NamedTuple

from wardwatch.adapters.hl7v2.message import Fault, Message, MessageError

_ESCAPES = {"|": "\\F\\", "^": "\\S\\", "~": "\\R\\", "\\": "\\E\\", "&": "\\T\\"}
_SPECIAL = re.compile(r"[|^~\\&\x00-\x1f\x7f]")
_VERSION = re.compile(r"2(?:\.\d){1,2}", re.ASCII)
_ACCEPT_CODE = re.compile(rb"[\r\n]MSA\WC[AER]\W")
_DEFAULT_VERSION = "2.5.1"
_LONGEST_TEXT = 400

# These are HL7's table 0155: always, never, on error, and on success.
_CONDITIONS = ("AL", "NE", "ER", "SU")
_ON_SUCCESS = ("AL", "SU")
_ON_ERROR = ("AL", "ER")
# The standard keeps CR for a header that is not acceptable. Every other failure to commit is CE.
_COMMIT_REJECTS = (Fault.UNSUPPORTED, Fault.PROCESSING)


class Answer(NamedTuple):
    """What became of a message, and what its sender is told."""

    # A link such as HTTP has exactly one reply. It is the first of `acks`, or else that of original mode.
    ack: bytes
    # This is None if the message was accepted.
    error: MessageError | None
    # These are the acknowledgements that the sender asked for, in order. There may be none, one or two.
    acks: tuple[bytes, ...] = ()
    # The message is sound, and only the database kept it from being stored.
    store_failed: bool = False

    @property
    def code(self) -> str:
        """The code of original mode (AA, AE or AR), whatever the sender asked for."""
        return application_code(self.error)

    @property
    def is_silent_refusal(self) -> bool:
        """Whether it was refused, and its sender asked not to be told."""
        return bool(self.error) and not self.acks


def header_of(data: bytes) -> Message:
    """Return a message's MSH segment, or an empty one if it has none."""
    try:
        return Message.outline(data)
    except MessageError:
        return Message("MSH|^~\\&|")


def is_accept_acknowledgement(data: bytes) -> bool:
    """Say whether this is a sender's CA, CE or CR for an application acknowledgement. Nothing answers one of those."""
    if not _ACCEPT_CODE.search(data):
        return False
    message = header_of(data)
    return message.first(message.header, 9) == "ACK"


def application_code(error: MessageError | None) -> str:
    """Return AA, AE or AR."""
    return error.fault.ack_code if error else "AA"


def codes_asked_for(message: Message, error: MessageError | None) -> list[str]:
    """Return the MSA-1 of each acknowledgement that MSH-15 and MSH-16 ask for, in the order of sending."""
    accept, application = _conditions(message)
    if error is None:
        return [code for code, condition in (("CA", accept), ("AA", application)) if condition in _ON_SUCCESS]
    # Nothing of a refused message is stored, so it never gets CA, and nothing follows its CE or CR.
    if accept in _ON_ERROR:
        return ["CR" if error.fault in _COMMIT_REJECTS else "CE"]
    return [application_code(error)] if application in _ON_ERROR else []


def _stated_condition(message: Message, field: int) -> str:
    condition = message.first(message.header, field).upper()
    return condition if condition in _CONDITIONS else ""


def _conditions(message: Message) -> tuple[str, str]:
    """Return MSH-15 and MSH-16, with an empty one filled in.

    A sender that fills in only one may wait for exactly one answer. So the other is AL beside NE, and else NE.
    """
    accept = _stated_condition(message, 15)
    application = _stated_condition(message, 16)
    if not accept:
        accept = "AL" if application == "NE" else "NE"
    if not application:
        application = "AL" if accept == "NE" else "NE"
    return accept, application


def acknowledgement(data: bytes, now: datetime, error: MessageError | None = None, code: str = "") -> bytes:
    """Return the answer to a message, however broken, in the layout of the message's version.

    `code` is its MSA-1, by default that of original mode. What it repeats of the header keeps its bytes.
    """
    message = header_of(data)
    version = _version(message)
    msa = ["MSA", code or application_code(error), _echo(message, 10)]
    segments = [_header(message, version, now), msa]
    if error:
        # Version 2.7 withdrew MSA-3.
        if version < (2, 7):
            msa.append(_escaped(str(error)))
        segments.append(_error_segment(error, version))
    return "".join("|".join(segment) + "\r" for segment in segments).encode("latin-1", "replace")


def _version(message: Message) -> tuple[int, ...]:
    stated = _VERSION.match(message.first(message.header, 12))
    return tuple(int(part) for part in (stated[0] if stated else _DEFAULT_VERSION).split("."))


def _header(message: Message, version: tuple[int, ...], now: datetime) -> list[str]:
    fields = {
        2: "^~\\&",
        3: _echo(message, 5) or "wardwatch",
        4: _echo(message, 6),
        5: _echo(message, 3),
        6: _echo(message, 4),
        7: f"{now:%Y%m%d%H%M%S%z}",
        9: _message_type(message, version),
        10: secrets.token_hex(10),
        11: _echo(message, 11) or "P",
        12: _echo(message, 12) or _DEFAULT_VERSION,
        18: _echo(message, 18),
    }
    if _stated_condition(message, 15) or _stated_condition(message, 16):
        # In enhanced mode, an acknowledgement says that it needs none itself.
        fields |= {15: "NE", 16: "NE"}
    last = max(number for number, text in fields.items() if text)
    return ["MSH", *(fields.get(number, "") for number in range(2, last + 1))]


def _message_type(message: Message, version: tuple[int, ...]) -> str:
    """MSH-9 gained the trigger event in 2.2, and the message structure in 2.3.1."""
    event = _escaped(message.components(message.header, 9)[1])
    if version >= (2, 3, 1):
        return f"ACK^{event}^ACK"
    return f"ACK^{event}" if event and version >= (2, 2) else "ACK"


def _error_segment(error: MessageError, version: tuple[int, ...]) -> list[str]:
    condition = error.fault.condition_code
    name = error.fault.condition_name
    reason = _escaped(str(error))
    if version >= (2, 5):
        return ["ERR", "", "", f"{condition}^{name}^HL70357", "E", "", "", "", reason]
    if version >= (2, 2):
        # ERR-1 is the only field. Its fourth component is the code, whose alternate text has room for the reason.
        return ["ERR", f"^^^{condition}&{name}&HL70357&&{reason}"]
    return ["ERR", f"^^^{condition}"]


def _echo(message: Message, field: int) -> str:
    """Return a field of the message's header, written with our own delimiters."""
    return "^".join(map(_escaped, message.components(message.header, field)[:3])).rstrip("^")


def _escaped(text: str) -> str:
    return _SPECIAL.sub(_escape_sequence, text[:_LONGEST_TEXT])


def _escape_sequence(match: re.Match[str]) -> str:
    character = match[0]
    return _ESCAPES.get(character) or f"\\X{ord(character):02X}\\"
