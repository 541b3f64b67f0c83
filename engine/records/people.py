"""Patients and their stays."""

from datetime import UTC
from typing import Literal

from msgspec import Struct

from wardwatch.engine.times import Moment, span

Setting = Literal["inpatient", "emergency", "outpatient", "unknown"]


class Patient(Struct, frozen=True, gc=False):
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

    def __post_init__(self) -> None:
        _check_times(self.birth_date, self.died)

    @property
    def patient(self) -> str:
        return self.id


class Stay(Struct, frozen=True, gc=False):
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

    def __post_init__(self) -> None:
        _check_times(self.start, self.end)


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


def _check_times(*moments: Moment | None) -> None:
    for moment in moments:
        if moment is not None:
            span(moment, UTC)
