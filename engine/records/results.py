"""Results, and the specimens behind them."""

from typing import TypeAlias

from msgspec import Struct

from wardwatch.engine.times import Moment

# (system, code) pairs
Codes: TypeAlias = tuple[tuple[str, str], ...]
# The fault of a remark or an attachment that came under a result's code.
COMMENT = "a comment, not a result"


class Result(Struct, frozen=True, gc=False):
    """One version of one measurement, or of one answer, such as whether a patient has a condition."""

    patient: str
    time: Moment | None
    # An input's name, or every coding that the sender gave.
    code: str | Codes
    value: float | str | None
    # None is the canonical unit of a named input. Empty means that the sender gave none.
    unit: str | None = None
    # Shared by all versions, and by the parts of one report. Without one: the patient, time and analyte.
    id: str = ""
    status: str = "final"
    encounter: str = ""
    version: str = ""
    updated: Moment | None = None
    issued: Moment | None = None
    comparator: str = ""
    # The unit again, where the sender states it twice.
    unit_text: str = ""
    # Where it was read, such as ("labs.ndjson line", 12).
    origin: str = ""
    position: int = 0
    # Why the adapter already knows that it must not be used.
    fault: str = ""
    # Tells apart results that share an id and have a status each.
    part: str = ""
    # The sender's name for the test. It is shown, and never matched.
    label: str = ""
    # Its id names an order, which may be filled again at another time. See `timeline.orders`.
    recurs: bool = False
    # The only fields that this version states; the others stay as they were. Empty for a whole version.
    states: tuple[str, ...] = ()
    # What the sender says that it was measured in. A word that is no code has an empty system.
    specimen: Codes = ()
    # The `Specimen` that says so, where that comes apart from the result.
    specimen_id: str = ""
    # When a live ward took this copy in. It orders the copies that nothing else does.
    received: Moment | None = None
    # Tells apart the results of one order that share a code and a time. Senders may renumber it in a correction.
    sub_id: str = ""
    # Its message held another result with the same id, so neither is a version of the other.
    has_siblings: bool = False
    # Its order's number at the laboratory and on the ward, and the code of what was ordered.
    filler_number: str = ""
    placer_number: str = ""
    service: str = ""
    # The time that its order gives for the draw, which `time` may refine.
    drawn: Moment | None = None
    # It was reported in the hour that repeats in autumn, so perhaps an hour later than its times say.
    in_repeated_hour: bool = False

    @property
    def source(self) -> str:
        return self.id + self.part

    @property
    def place(self) -> str:
        return place(self.origin, self.position)


class Specimen(Struct, frozen=True, gc=False):
    """One version of a sample that results refer to, or that a report names for its results."""

    id: str
    patient: str
    # As in `Result.specimen`.
    kind: Codes = ()
    # Why no result from it may be used.
    fault: str = ""
    collected: Moment | None = None
    status: str = "final"
    version: str = ""
    updated: Moment | None = None
    received: Moment | None = None
    states: tuple[str, ...] = ()
    # The other names by which its patient's results may refer to it.
    identifiers: tuple[str, ...] = ()
    # Where a report names it: the ids of that report's results, and the `Specimen` that says more.
    results: tuple[str, ...] = ()
    specimen_id: str = ""


def place(origin: str, position: int) -> str:
    return f"{origin} {position}" if position else origin
