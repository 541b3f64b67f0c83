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

_BLOCK = 2**20
_FIRST = re.compile(rb"(?:MSH|FHS|BHS)[^\w\s]{4}")
# At the start of a line or frame. Files that were joined without a line break leave the usual header in mid-line.
_START = re.compile(rb"MSH(?:\|\^~\\&|(?<![^\r\n\x0b\xbf]MSH)([^\w\s])[^\w\s]{3,6}?\1)")
_PADDING = b" \t\r\n\x0b\x1c\x1a"
_WRAPPING = re.compile(rb"(?:^|[\r\n\x0b\x1c])(?:\xef\xbb\xbf)?[FB][HT]S[^\w\s][^\r\n]*")
_UTF16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def looks_like_hl7(head: bytes) -> bool:
    return bool(_FIRST.match(head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe" + _PADDING)))


def split(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Each message, without MLLP's frame or a batch's segments. Anything else that comes first is given too."""
    held = bytearray()
    for block in blocks:
        searched = max(len(held) - 16, 1)
        held += block
        start = 0
        for end in [match.start() for match in _START.finditer(held, searched)]:
            yield from _bare(held[start:end])
            start = end
        del held[:start]
        if len(held) > MAX_MESSAGE_BYTES:
            raise UnreadableError(f"a message is over {MAX_MESSAGE_BYTES // 2**20} MiB; what follows it was not read")
    yield from _bare(held)


def _bare(piece: bytearray) -> list[bytes]:
    data = bytes(_WRAPPING.sub(b"", piece) if b"HS" in piece or b"TS" in piece else piece)
    data = data.rstrip(_PADDING).removesuffix(codecs.BOM_UTF8).strip(_PADDING)
    return [data] if data else []


def read_messages(source: Source, zone: tzinfo, settings: Hl7, report: Report) -> Iterator[list[Record]]:
    if source.head.startswith(_UTF16):
        raise UnreadableError("it is UTF-16, which HL7 v2 files cannot be; save it as UTF-8")
    origin, number = f"{source.name} message", 0
    for number, data in enumerate(split(iter(partial(source.stream.read, _BLOCK), b"")), 1):
        if not source.portion.holds(number):
            continue
        try:
            records = translate(Message.decode(data, settings.encoding), zone, settings, origin, number)
        except MessageError as error:
            (report.skip if error.fault is Fault.UNSUPPORTED else report.cannot_read)(f"{origin} {number}", str(error))
        else:
            report.documents += 1
            yield records
    if not number:
        report.skip(source.name, "it holds no message")


def read(source: bytes | PathLike[str], settings: Settings) -> Received:
    """Reads messages as bytes, or a `Path` to a file or folder of them. `settings` gives the time zone and `hl7`."""
    report = Report()
    messages = partial(read_messages, zone=settings.zone, settings=settings.hl7, report=report)
    if isinstance(source, bytes):
        batches = opening.read_bytes(source, "HL7 v2", messages, report)
    elif isinstance(source, PathLike):
        batches = opening.read_portions(map(opening.Portion, opening.find_files([source], report)), messages, report)
    else:
        raise UnreadableError(f"HL7 v2 is read from bytes or a Path, not from a {type(source).__name__}")
    return Received(list(chain.from_iterable(batches)), report.unreadable + report.skipped)
