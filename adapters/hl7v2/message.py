"""The syntax of HL7 v2: segments, delimiters and escapes."""

import re
from enum import Enum

from wardwatch.adapters.hl7v2.character_sets import AMBIGUOUS_CODECS, decoded, named_codec
from wardwatch.engine.errors import InputError

# This is an explicit null: the sender has removed the value. An empty field only says nothing.
NULL = '""'
MAX_DELIMITERS = 2_000_000

_HEADER = re.compile(r"MSH([^\w\s])([^\w\s]{3,6}?)\1", re.ASCII)
_LINE_ENDS = re.compile(r"[\r\n]+")
_HEXADECIMAL_ESCAPE = re.compile(r"X(?:[0-9A-Fa-f]{2})+")
_MAX_HEADER_BYTES = 8192


class Fault(Enum):
    """A kind of error: its acknowledgement code, and its number and name in HL7's table 0357."""

    SEGMENT = "AE", "100", "Segment sequence error"
    MISSING = "AE", "101", "Required field missing"
    DATA = "AE", "102", "Data type error"
    IDENTITY = "AE", "204", "Unknown key identifier"
    UNSUPPORTED = "AR", "200", "Unsupported message type"
    PROCESSING = "AR", "202", "Unsupported processing id"
    INTERNAL = "AR", "207", "Application internal error"

    def __init__(self, ack_code: str, condition_code: str, condition_name: str) -> None:
        self.ack_code = ack_code
        self.condition_code = condition_code
        self.condition_name = condition_name


class MessageError(InputError):
    """A message cannot be taken. The text names fields and never their content, so that it can be logged."""

    def __init__(self, fault: Fault, reason: str) -> None:
        super().__init__(reason)
        self.fault = fault


class Segment(list[str]):
    """A segment's fields as they were sent, by HL7's numbers. Field 0 is its name."""

    def field(self, number: int) -> str:
        """Return a field as it was sent, or an empty string if the segment ends before it."""
        return self[number].strip() if number < len(self) else ""


# This stands for a segment that was not sent. All its fields are empty.
NO_SEGMENT = Segment([""])


def find_segment(segments: list[Segment], name: str) -> Segment:
    """Return the first segment of that name, or else `NO_SEGMENT`."""
    return next((segment for segment in segments if segment[0] == name), NO_SEGMENT)


def _split_segments(text: str, field_separator: str) -> list[Segment]:
    """A line that does not start as a segment does is the rest of a field that holds a line break."""
    lines_by_segment: list[list[str]] = []
    for line in _LINE_ENDS.split(text):
        line = line.strip(" \t")
        name = line[:3]
        starts_a_segment = line[3:4] in (field_separator, "") and name.isupper() and name.isalnum()
        if starts_a_segment or not lines_by_segment:
            lines_by_segment.append([line])
        elif line:
            lines_by_segment[-1].append(line)
    return [Segment(" ".join(lines).split(field_separator)) for lines in lines_by_segment]


class Message:
    """One message, split into segments and fields. Raises `MessageError` if it has no MSH segment or is too large."""

    def __init__(self, text: str) -> None:
        header = _HEADER.match(text)
        if not header:
            raise MessageError(Fault.SEGMENT, "it does not start with an MSH segment and its delimiters")
        field_separator = header[1]
        # Some senders double the backslash, as in a program's text.
        encoding_characters = "".join(dict.fromkeys(header[2]))
        # A null stands in for any that is not stated.
        padded = encoding_characters.ljust(4, "\0")
        self.component = padded[0]
        self.repeat = padded[1]
        self._escape = padded[2]
        self.subcomponent = padded[3]
        delimiters = field_separator + encoding_characters
        self._escaped_delimiters = dict(zip("FSRETP", delimiters, strict=False))
        if len(text) > MAX_DELIMITERS and sum(map(text.count, f"{delimiters}\r\n")) > MAX_DELIMITERS:
            raise MessageError(Fault.DATA, f"it is over the limit of {MAX_DELIMITERS:,} delimiters and lines")
        self.segments = _split_segments(text, field_separator)
        self.header = self.segments[0]
        # MSH-1 is the field separator itself.
        self.header.insert(1, field_separator)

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
        line = _LINE_ENDS.split(data[:_MAX_HEADER_BYTES].decode("latin-1"), 1)[0]
        outline = cls(line)
        if line.isascii() and "\x1b" not in line:
            return outline
        # A byte of the sender's name may look like a delimiter, and so move MSH-18 and the fields before it.
        for codec in (*AMBIGUOUS_CODECS, encoding):
            try:
                candidate = cls(line.encode("latin-1").decode(codec))
                named = candidate._named_codec()
                if named == codec or (named is None and codec == encoding):
                    outline.header[:] = [field.encode(codec).decode("latin-1") for field in candidate.header]
                    break
            except (LookupError, ValueError):
                continue
        return outline

    def _named_codec(self) -> str | None:
        return named_codec(self.header.field(18).split(self.repeat))

    def parts(self, text: str) -> list[str]:
        """Return the components of one value, unescaped. Empty ones are added, so that there are at least six."""
        parts = [*text.split(self.component), "", "", "", "", ""]
        if self._escape in text:
            return [self.unescaped(part).strip() for part in parts]
        return [part.strip() for part in parts] if " " in text else parts

    def components(self, segment: Segment, number: int) -> list[str]:
        """Return the components of a field's first repeat."""
        return self.parts(segment.field(number).partition(self.repeat)[0])

    def first(self, segment: Segment, number: int) -> str:
        """Return the first component of a field's first repeat."""
        text = segment.field(number)
        return text if text.isalnum() or not text else self.components(segment, number)[0]

    def unescaped(self, text: str) -> str:
        """Return the text with each escape sequence replaced by what it stands for."""
        pieces = text.split(self._escape)
        # Escape characters come in pairs, so an odd one is only text.
        if len(pieces) % 2 == 0:
            return text
        pieces[1::2] = map(self._unescaped_sequence, pieces[1::2])
        return "".join(pieces)

    def _unescaped_sequence(self, sequence: str) -> str:
        if _HEXADECIMAL_ESCAPE.fullmatch(sequence):
            return bytes.fromhex(sequence[1:]).decode(errors="replace")
        if sequence.startswith((".br", ".sp")):
            return "\n"
        # These two only turn highlighting on and off. Any other formatting command separates words.
        if sequence in ("H", "N"):
            return ""
        return self._escaped_delimiters.get(sequence, " ")
