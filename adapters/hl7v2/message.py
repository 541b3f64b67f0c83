"""The syntax of HL7 v2: delimiters, escapes and character sets."""

import re
from enum import Enum

from wardwatch.engine.errors import InputError

# An explicit null: the sender has removed the value. An empty field only says nothing.
NULL = '""'
MAX_DELIMITERS = 2_000_000

_HEADER = re.compile(r"MSH([^\w\s])([^\w\s]{3,6}?)\1", re.ASCII)
_LINE_ENDS = re.compile(r"[\r\n]+")
# HL7's table 0211. ASCII is left out: senders that claim it use the site's own encoding for the odd name.
_CHARACTER_SETS = {f"8859/{n}": f"iso8859-{n}" for n in (*range(1, 10), 15)} | {
    "UNICODE UTF-8": "utf-8",
    "GB 18030-2000": "gb18030",
    "KS X 1001": "euc-kr",
    "BIG-5": "big5",
}
_COMMON_NAME = re.compile(r"UTF-?8|ISO-?8859-\d+|(WINDOWS-|CP)125\d")


class Fault(Enum):
    """An acknowledgement's code, and the condition from HL7's table 0357."""

    SEGMENT = "AE", "100", "Segment sequence error"
    MISSING = "AE", "101", "Required field missing"
    DATA = "AE", "102", "Data type error"
    IDENTITY = "AE", "204", "Unknown key identifier"
    UNSUPPORTED = "AR", "200", "Unsupported message type"
    PROCESSING = "AR", "202", "Unsupported processing id"
    INTERNAL = "AR", "207", "Application internal error"


class MessageError(InputError):
    """Its text names fields and never their content, so that it can be logged."""

    def __init__(self, fault: Fault, reason: str) -> None:
        super().__init__(reason)
        self.fault = fault


class Segment(list[str]):
    """Its fields as sent, by HL7's numbers."""

    def field(self, number: int) -> str:
        return self[number].strip() if number < len(self) else ""


# Stands for a segment that was not sent. All its fields are empty.
NO_SEGMENT = Segment([""])


def find_segment(segments: list[Segment], name: str) -> Segment:
    """Return the first segment of that name, or else `NO_SEGMENT`."""
    return next((segment for segment in segments if segment[0] == name), NO_SEGMENT)


class Message:
    def __init__(self, text: str) -> None:
        header = _HEADER.match(text)
        if not header:
            raise MessageError(Fault.SEGMENT, "it does not start with an MSH segment and its delimiters")
        # Some senders double the backslash, as in a program's text.
        bar, marks = header[1], "".join(dict.fromkeys(header[2]))
        self.component, self.repeat, self._escape, self.subcomponent = list(marks.ljust(4, "\0"))[:4]
        self._plain = dict(zip("FSRETP", bar + marks, strict=False))
        if len(text) > MAX_DELIMITERS and sum(map(text.count, f"{bar}{marks}\r\n")) > MAX_DELIMITERS:
            raise MessageError(Fault.DATA, f"it is over the limit of {MAX_DELIMITERS:,} delimiters and lines")
        wrapped: list[list[str]] = []
        for line in _LINE_ENDS.split(text):
            line = line.strip(" \t")
            if not wrapped or (line[3:4] in (bar, "") and line[:3].isupper() and line[:3].isalnum()):
                wrapped.append([line])
            elif line:  # a line break inside a field
                wrapped[-1].append(line)
        self.segments = [Segment(" ".join(lines).split(bar)) for lines in wrapped]
        self.header = self.segments[0]
        self.header.insert(1, bar)

    @classmethod
    def decode(cls, data: bytes, encoding: str) -> "Message":
        """By MSH-18, or else in `encoding`."""
        header = cls.outline(data)
        named = header.first(header.header, 18).upper()
        if named not in ("", "ASCII", "UNICODE"):
            encoding = _CHARACTER_SETS.get(named) or (named if _COMMON_NAME.fullmatch(named) else "unknown")
        try:
            return cls(data.decode(encoding))
        except (LookupError, ValueError) as error:
            if isinstance(error, MessageError):
                raise
            reason = "its bytes are not in the encoding that MSH-18, or else hl7.encoding or --encoding, names"
            raise MessageError(Fault.DATA, reason) from None

    @classmethod
    def outline(cls, data: bytes) -> "Message":
        """Only its MSH, a character a byte."""
        return cls(_LINE_ENDS.split(data[:8192].decode("latin-1"), 1)[0])

    def parts(self, text: str) -> list[str]:
        """The components of one value. There are always at least six."""
        parts = [*text.split(self.component), "", "", "", "", ""]
        if self._escape in text:
            return [self.unescaped(part).strip() for part in parts]
        return [part.strip() for part in parts] if " " in text else parts

    def components(self, segment: Segment, number: int) -> list[str]:
        """Of a field's first repeat."""
        return self.parts(segment.field(number).partition(self.repeat)[0])

    def first(self, segment: Segment, number: int) -> str:
        text = segment.field(number)
        return text if text.isalnum() or not text else self.components(segment, number)[0]

    def unescaped(self, text: str) -> str:
        pieces = text.split(self._escape)
        if len(pieces) % 2 == 0:  # a stray escape character
            return text
        pieces[1::2] = map(self._meaning, pieces[1::2])
        return "".join(pieces)

    def _meaning(self, sequence: str) -> str:
        if re.fullmatch(r"X(?:[0-9A-Fa-f]{2})+", sequence):
            return bytes.fromhex(sequence[1:]).decode(errors="replace")
        return self._plain.get(sequence, "" if sequence in ("H", "N") else " ")
