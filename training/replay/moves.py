"""Which ward a patient was on at each time, as far as the live ward would have known."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, tzinfo
from typing import NamedTuple

from msgspec.structs import replace

from wardwatch.engine.records import Record, Stay
from wardwatch.engine.site import Site
from wardwatch.engine.timeline.filing import Charts
from wardwatch.engine.times import UNDATED
from wardwatch.training.replay.arrivals import instant


class Move(NamedTuple):
    """From this time on, the patient is on this ward. Its name is empty where that is not known."""

    time: datetime
    ward: str


def moves_in(records: Sequence[Record], patient: str, site: Site) -> list[Move]:
    """Return each change of ward that a patient's records tell of, oldest first."""
    arriving = defaultdict(list)
    for time, stay in _as_sent([each for each in records if isinstance(each, Stay)], site.zone):
        arriving[time].append(stay)
    charts = Charts(site)
    moves: list[Move] = []
    for time in sorted(arriving):
        charts.add(arriving[time])
        ward, _ = charts.chart(patient).stays.location()
        if ward != (moves[-1].ward if moves else ""):
            moves.append(Move(time, ward))
    return moves


def _as_sent(stays: Sequence[Stay], zone: tzinfo) -> Iterator[tuple[datetime, Stay]]:
    """Yield the versions of some stays, each with when it was sent."""
    versions = Counter(stay.id for stay in stays)
    for stay in stays:
        start = instant(stay.start, zone) or UNDATED
        if versions[stay.id] > 1 or stay.event:
            yield instant(stay.updated or stay.received or stay.end, zone) or start, stay
            continue
        # An export has only the last version, which stands for the stay from its start.
        yield start, replace(stay, end=None, finished=False, died=False, version="1")
        if end := instant(stay.end, zone):
            yield end, replace(stay, version="2")
