"""Reads HL7 v2 from files and from Python."""

import codecs
import re
from collections.abc import Iterable, Iterator
from datetime import tzinfo
from functools import partial
from itertools import chain
from os import PathLike

from wardwatch.adapters.files import opening
from wardwatch.adapters.files.opening import Source
from wardwatch.adapters.files.report import Received, Report, UnreadableError
from wardwatch.adapters.hl7v2.message import Fault, Message, MessageError
from wardwatch.adapters.hl7v2.translate import translate
from wardwatch.adapters.settings import Hl7, Settings
from wardwatch.engine.records import Record

MAX_MESSAGE_BYTES = 64 * 2**20

_READ_BYTES = 2**20
# A header may be cut in two by the end of a block, so the search for one goes back this far.
_OVERLAP_BYTES = 16
_FIRST_SEGMENT = re.compile(rb"(?:MSH|FHS|BHS)[^\w\s]{4}")
# A message starts at the start of a line or frame. With the usual delimiters it may also start in mid-line,
# as it does where files were joined without a line break.
_MESSAGE_START = re.compile(rb"MSH(?:\|\^~\\&|(?<![^\r\n\x0b\xbf]MSH)([^\w\s])[^\w\s]{3,6}?\1)")
_PADDING = b" \t\r\n\x0b\x1c\x1a"
_BATCH_SEGMENT = re.compile(rb"(?:^|[\r\n\x0b\x1c])(?:\xef\xbb\xbf)?[FB][HT]S[^\w\s][^\r\n]*")
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def looks_like_hl7(head: bytes) -> bool:
    """Say whether a file that starts with these bytes holds HL7 v2."""
    # Nulls and byte order marks are dropped, so that a file in UTF-16 is recognised and gets a clear error.
    start = head.replace(b"\0", b"").lstrip(codecs.BOM_UTF8 + codecs.BOM_UTF16_LE + _PADDING)
    return bool(_FIRST_SEGMENT.match(start))


def split(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield each message, without MLLP's frame or a batch's segments. Any text before the first is yielded too."""
    held = bytearray()
    for block in blocks:
        search_from = max(len(held) - _OVERLAP_BYTES, 1)
        held += block
        start = 0
        for end in [match.start() for match in _MESSAGE_START.finditer(held, search_from)]:
            yield from _unwrapped(held[start:end])
            start = end
        del held[:start]
        if len(held) > MAX_MESSAGE_BYTES:
            raise UnreadableError(f"a message is over {MAX_MESSAGE_BYTES // 2**20} MiB; what follows it was not read")
    yield from _unwrapped(held)


def _unwrapped(piece: bytearray) -> list[bytes]:
    """Return the message in a piece of the stream, or nothing if the piece is only wrapping."""
    data = bytes(piece)
    # This quick test spares most messages the search for FHS, BHS, BTS and FTS.
    if b"HS" in data or b"TS" in data:
        data = _BATCH_SEGMENT.sub(b"", data)
    data = data.rstrip(_PADDING).removesuffix(codecs.BOM_UTF8).strip(_PADDING)
    return [data] if data else []


def read_messages(source: Source, zone: tzinfo, settings: Hl7, report: Report) -> Iterator[list[Record]]:
    """Yield the records of each message in a file. One that cannot be read is noted in the report."""
    if source.head.startswith(_UTF16_MARKS):
        raise UnreadableError("it is UTF-16, which HL7 v2 files cannot be; save it as UTF-8")
    origin = f"{source.name} message"
    blocks = iter(partial(source.stream.read, _READ_BYTES), b"")
    number = 0
    for number, data in enumerate(split(blocks), start=1):
        if not source.portion.holds(number):
            continue
        try:
            message = Message.decode(data, settings.encoding)
            records = translate(message, zone, settings, origin, number)
        except MessageError as error:
            if error.fault is Fault.UNSUPPORTED:
                report.skip(f"{origin} {number}", str(error))
            else:
                report.cannot_read(f"{origin} {number}", str(error))
        else:
            report.documents += 1
            yield records
    if not number:
        report.skip(source.name, "it holds no message")


def read(source: bytes | PathLike[str], settings: Settings) -> Received:
    """Read HL7 v2 messages into records.

    It takes the messages as bytes, or a `Path` to a file or folder of them, and the site's settings for the time
    zone and the `hl7` section. It gives the records, and the problems of the messages that were left out. It raises
    `UnreadableError` for any other kind of source.
    """
    report = Report()
    messages = partial(read_messages, zone=settings.zone, settings=settings.hl7, report=report)
    if isinstance(source, bytes):
        batches = opening.read_bytes(source, "HL7 v2", messages, report)
    elif isinstance(source, PathLike):
        portions = map(opening.Portion, opening.find_files([source], report))
        batches = opening.read_portions(portions, messages, report)
    else:
        raise UnreadableError(f"HL7 v2 is read from bytes or a Path, not from a {type(source).__name__}")
    return Received(list(chain.from_iterable(batches)), report.unreadable + report.skipped)
