"""Patients and their stays."""

from datetime import UTC
from typing import Literal

from msgspec import Struct

from wardwatch.engine.times import Moment, span

Setting = Literal["inpatient", "emergency", "outpatient", "unknown"]
# What an admissions feed says has happened. `result` is the copy of a visit that comes with a laboratory's results.
VisitEvent = Literal[
    "",
    "result",
    "update",
    "register",
    "admit",
    "transfer",
    "cancel transfer",
    "change to outpatient",
    "discharge",
    "cancel discharge",
    "cancel visit",
    "renumber",
    "move away",
    "delete person",
]


class Patient(Struct, frozen=True, gc=False):
    """One version of who a patient is. `sex` is `male` or `female`, and `died` is when they died.

    Raises `InvalidValueError` if a time is not a date, a datetime or text in ISO 8601.
    """

    id: str
    birth_date: Moment | None = None
    sex: str | None = None
    died: Moment | None = None
    status: str = "final"
    version: str = ""
    updated: Moment | None = None
    # The patient whose record this one was merged into.
    replaced_by: str = ""
    # Known to have died, whether or not `died` says when.
    deceased: bool = False
    states: tuple[str, ...] = ()
    # When a live ward took this copy in. It orders the copies that nothing else does.
    received: Moment | None = None
    # Stated to be alive.
    alive: bool = False
    # The patients whose records were merged into this one.
    replaces: tuple[str, ...] = ()
    # These details came with a laboratory's results, and not from the registry.
    from_result: bool = False

    def __post_init__(self) -> None:
        _check_times(self.birth_date, self.died)

    @property
    def patient(self) -> str:
        return self.id


class Stay(Struct, frozen=True, gc=False):
    """One version of a patient's time in hospital, or of a visit. Results name it by its `id`, as their `encounter`.

    Raises `InvalidValueError` if a time is not a date, a datetime or text in ISO 8601.
    """

    id: str
    patient: str
    start: Moment | None = None
    end: Moment | None = None
    setting: Setting = "inpatient"
    # It ended in death.
    died: bool = False
    # It is over, whether or not `end` says when.
    finished: bool = False
    # The stay that this is a leg of, such as the days on one ward.
    part_of: str = ""
    status: str = "final"
    version: str = ""
    updated: Moment | None = None
    ward: str = ""
    bed: str = ""
    states: tuple[str, ...] = ()
    # When a live ward took this copy in. It orders the copies that nothing else does.
    received: Moment | None = None
    # The codes and names of its class, as sent. A site's `patient_classes` overrules `setting`.
    classes: tuple[str, ...] = ()
    # The sender says that it is still going on, so `end` is only a plan.
    ongoing: bool = False
    # The ids of the `Location` records that say where the patient is.
    places: tuple[str, ...] = ()
    # Set where this is one event of the stay, and not all that is known of it. `states` then names what it says.
    event: VisitEvent = ""
    account: str = ""
    # The id or the account that the stay had before it was renumbered or moved.
    earlier_id: str = ""
    earlier_account: str = ""
    # The other patient, where a stay was filed under the wrong one.
    moved_from: str = ""
    moved_to: str = ""

    def __post_init__(self) -> None:
        _check_times(self.start, self.end)


class Location(Struct, frozen=True, gc=False):
    """One version of a ward, room or bed that stays refer to by id."""

    id: str
    name: str = ""
    # Empty where the sender does not say. `other` is a building, a floor or the like.
    kind: Literal["", "ward", "room", "bed", "other"] = ""
    part_of: str = ""
    status: str = "final"
    version: str = ""
    updated: Moment | None = None
    received: Moment | None = None
    states: tuple[str, ...] = ()

    @property
    def patient(self) -> str:
        """A location belongs to nobody."""
        return ""


class Registration(Struct, frozen=True, gc=False):
    """Says who issued a patient's id. Equal ids from two issuers may be two people."""

    patient: str
    issuer: str


class Outcome(Struct, frozen=True, gc=False):
    """What a table of past patients says became of one. It plays no part in scoring."""

    patient: str
    # As written, such as "1" or "no".
    died: str
    hospital: str = ""


def own_id(patient: str, name: str) -> str:
    """An id that means something only within one patient's record, and so follows it through a merge."""
    return f"{patient}:{name}"


def linked_patients(record: object) -> tuple[str, ...]:
    """Return the other patients whose charts a merge or a moved stay ties to this record's."""
    if isinstance(record, Patient):
        return tuple(filter(None, (record.replaced_by, *record.replaces)))
    if isinstance(record, Stay):
        return tuple(filter(None, (record.moved_from, record.moved_to)))
    return ()


def _check_times(*moments: Moment | None) -> None:
    for moment in moments:
        if moment is not None:
            span(moment, UTC)
