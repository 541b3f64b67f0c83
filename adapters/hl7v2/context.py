"""What the segments of one message share: its times, and its order among other messages."""

from datetime import tzinfo

from wardwatch.adapters.hl7v2.message import NULL, Fault, Message, MessageError, Segment
from wardwatch.adapters.hl7v2.timestamps import iso_moment, second_occurrence, stated_instant
from wardwatch.adapters.settings import Hl7
from wardwatch.engine.records import Record
from wardwatch.engine.times import span


class Context:
    """One message while it is translated, and the records that it has given so far."""

    def __init__(self, message: Message, zone: tzinfo, settings: Hl7, origin: str, position: int) -> None:
        self.message = message
        # The site's zone.
        self.zone = zone
        self.settings = settings
        self.origin = origin
        self.position = position
        self.records: list[Record] = []
        self._stated_sent = stated_instant(self._time_text(message.header, 7)) if settings.zone_from_msh7 else None
        self._default_zone = self._zone_of_other_times()
        # MSH-7, or None if it is empty or malformed.
        self.sent = self.optional_time(message.header, 7)

    def time(self, segment: Segment, number: int) -> str | None:
        """Return a field's time in UTC, or its date, or None if it is empty. Raise MessageError if it is malformed."""
        text = self._time_text(segment, number)
        if not text:
            return None
        try:
            return iso_moment(text, self._default_zone, self._stated_sent)
        except ValueError:
            raise MessageError(Fault.DATA, f"{segment[0]}-{number} is not a time such as 20200301080000") from None

    def optional_time(self, segment: Segment, number: int) -> str | None:
        """Return a time that the message can do without. A malformed one counts as empty."""
        try:
            return self.time(segment, number)
        except MessageError:
            return None

    def second_occurrence(self, segment: Segment, number: int) -> str | None:
        """Return the later instant that a field may mean in the repeated autumn hour, where no zone says which."""
        if self._stated_sent or not self.optional_time(segment, number):
            return None
        return second_occurrence(self._time_text(segment, number), self.zone)

    def version(self, moment: str | None, rank: int) -> str:
        """Return a record's version, which orders by time and, within one second, by `rank` (0 to 9)."""
        return str(max(int(span(moment, self.zone)[0].timestamp()), 0) * 10 + rank) if moment else ""

    def _time_text(self, segment: Segment, number: int) -> str:
        text = self.message.first(segment, number).partition(self.message.subcomponent)[0]
        # Zeros are how some systems write "none".
        return "" if text == NULL or not text.strip("0") else text

    def _zone_of_other_times(self) -> tzinfo:
        """Return MSH-7's zone. If that is the site's own offset, use the site's zone, which knows its clock changes."""
        sent = self._stated_sent
        if sent is None or sent.tzinfo is None or sent.utcoffset() == sent.astimezone(self.zone).utcoffset():
            return self.zone
        return sent.tzinfo
