"""Acknowledgements, in original mode."""

import re
import secrets
from contextlib import suppress
from datetime import datetime

from wardwatch.adapters.hl7v2.message import Message, MessageError

_ESCAPES = {"|": "\\F\\", "^": "\\S\\", "~": "\\R\\", "\\": "\\E\\", "&": "\\T\\"}
_SPECIAL = re.compile(r"[|^~\\&\x00-\x1f\x7f]")


def _text(text: str) -> str:
    return _SPECIAL.sub(lambda match: _ESCAPES.get(match[0]) or f"\\X{ord(match[0]):02X}\\", text[:400])


def acknowledgement(data: bytes, now: datetime, error: MessageError | None = None) -> bytes:
    """The answer to a message, however broken. What it repeats of the header keeps its bytes."""
    message = Message("MSH|^~\\&|")
    with suppress(MessageError):
        message = Message.outline(data)

    def echo(number: int) -> str:
        return "^".join(map(_text, message.components(message.header, number)[:3])).rstrip("^")

    event = _text(message.components(message.header, 9)[1])
    header = ["MSH", "^~\\&", echo(5) or "wardwatch", echo(6), echo(3), echo(4), f"{now:%Y%m%d%H%M%S%z}", ""]
    header += [f"ACK^{event}^ACK", secrets.token_hex(10), echo(11) or "P", echo(12) or "2.5.1"]
    if character_set := echo(18):
        header += ["", "", "", "", "", character_set]
    segments = [header, ["MSA", "AA", echo(10)]]
    if error:
        (code, condition, name), reason = error.fault.value, _text(str(error))
        segments[1:] = (
            ["MSA", code, echo(10), reason],
            ["ERR", "", "", f"{condition}^{name}^HL70357", "E", "", "", "", reason],
        )
    return "".join("|".join(segment) + "\r" for segment in segments).encode("latin-1", "replace")
