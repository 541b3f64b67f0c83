"""The syntax of HL7 v2: segments, delimiters and escapes."""

import re
from enum import Enum

from wardwatch.adapters.hl7v2.character_sets import AMBIGUOUS_CODECS, decoded, named_codec
from wardwatch.engine.errors import InputError

# An explicit null: the sender has removed the value. An empty field only says nothing.
NULL = '""'
MAX_DELIMITERS = 2_000_000

_HEADER = re.compile(r"MSH([^\w\s])([^\w\s]{3,6}?)\1", re.ASCII)
_LINE_ENDS = re.compile(r"[\r\n]+")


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
        """Read a message in the character set that its MSH-18 names, or else in `encoding`."""
        named = cls.outline(data, encoding)._named_codec()
        try:
            text = decoded(data, named, encoding)
        except (LookupError, ValueError):
            reason = "its bytes are not in the encoding that MSH-18, or else hl7.encoding or --encoding, names"
            raise MessageError(Fault.DATA, reason) from None
        return cls(text)

    @classmethod
    def outline(cls, data: bytes, encoding: str = "utf-8") -> "Message":
        """Read only the MSH segment, with a character for each byte, so that a reply can repeat its fields."""
        line = _LINE_ENDS.split(data[:8192].decode("latin-1"), 1)[0]
        outline = cls(line)
        if line.isascii() and "\x1b" not in line:
            return outline
        # A byte of the sender's name may look like a delimiter, and so move MSH-18 and the fields before it.
        for codec in (*AMBIGUOUS_CODECS, encoding):
            try:
                read = cls(line.encode("latin-1").decode(codec))
                if read._named_codec() == codec or (codec == encoding and read._named_codec() is None):
                    outline.header[:] = [field.encode(codec).decode("latin-1") for field in read.header]
                    break
            except (LookupError, ValueError):
                continue
        return outline

    def _named_codec(self) -> str | None:
        return named_codec(self.header.field(18).split(self.repeat))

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
        if sequence.startswith((".br", ".sp")):
            return "\n"
        return self._plain.get(sequence, "" if sequence in ("H", "N") else " ")
