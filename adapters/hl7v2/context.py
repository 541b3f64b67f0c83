"""What the segments of one message share: its times, its order among others, and whose numbers it uses."""

from datetime import tzinfo

from wardwatch.adapters.hl7v2.message import NULL, Fault, Message, MessageError, Segment, iso_moment
from wardwatch.adapters.settings import Hl7
from wardwatch.engine.records import Record, Registration
from wardwatch.engine.times import span

_RECORD_NUMBERS = ("MR", "MRN")


class Context:
    def __init__(self, message: Message, zone: tzinfo, settings: Hl7, origin: str, position: int) -> None:
        self.message, self.zone, self.settings = message, zone, settings
        self.origin, self.position = origin, position
        self.records: list[Record] = []
        self.sent = self.time(message.header, 7)

    def time(self, segment: Segment, number: int) -> str | None:
        text = self.message.first(segment, number).partition(self.message.subcomponent)[0]
        # Zeros are how some systems write "none".
        if text == NULL or not text.strip("0"):
            return None
        try:
            return iso_moment(text, self.zone)
        except ValueError:
            raise MessageError(Fault.DATA, f"{segment[0]}-{number} is not a time such as 20200301080000") from None

    def version(self, moment: str | None, rank: int) -> str:
        """Orders by time and, within one second, by `rank`."""
        return str(max(int(span(moment, self.zone)[0].timestamp()), 0) * 10 + rank) if moment else ""

    def patient_number(self, segment: Segment, field: int) -> str:
        """The site's own number among a field's repeats. A number without an authority is its sender's."""
        message, ours = self.message, self.settings.authority
        sender = [name for name in message.components(message.header, 4)[:2] if name]
        candidates = []
        for repeat in segment.field(field).split(message.repeat):
            number, _, _, authority, kind, *_ = message.parts(repeat)
            names = [name.strip() for name in authority.split(message.subcomponent)[:2] if name.strip()] or sender
            if number not in ("", NULL) and (not ours or not set(ours).isdisjoint(names)):
                candidates.append((number, kind, names))
        where = f"{segment[0]}-{field}"
        if not candidates:
            if ours:
                raise MessageError(Fault.IDENTITY, f"{where} holds no number from the authority in hl7.authority")
            raise MessageError(Fault.MISSING, f"{where} holds no patient number")
        number, _, names = next((each for each in candidates if each[1] in _RECORD_NUMBERS), candidates[0])
        if not ours:
            self.records.append(Registration(number, f"HL7 v2 {''.join(names[:1])}"))
        return number
