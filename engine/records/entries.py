"""What a chart holds beside results: diagnoses, and the records that take earlier ones back."""

from typing import TypeAlias

from msgspec import Struct

from wardwatch.engine.records.results import Codes, Result
from wardwatch.engine.times import Moment


class _Version(Struct, frozen=True, gc=False, kw_only=True):
    """The fields by which a record is ranked among others. Each is as in `Result`."""

    patient: str = ""
    id: str = ""
    time: Moment | None = None
    status: str = "final"
    version: str = ""
    updated: Moment | None = None
    issued: Moment | None = None
    received: Moment | None = None
    part: str = ""
    recurs: bool = False
    in_repeated_hour: bool = False
    states: tuple[str, ...] = ()

    @property
    def source(self) -> str:
        return self.id + self.part


class Diagnosis(_Version, frozen=True, gc=False, kw_only=True):
    """One version of a diagnosis. Its `time` is when it was recorded, and it `recurs` if each time is a new mention."""

    # A condition's name, or every coding that the sender gave.
    code: str | Codes
    # When the condition began, and when it ended.
    onset: Moment | None = None
    until: Moment | None = None
    # The sender's own number for it, by which a `DiagnosisWithdrawal` may name it.
    identifier: str = ""
    # These are as in `Result`.
    fault: str = ""
    label: str = ""
    origin: str = ""
    position: int = 0

    def as_result(self) -> Result:
        """Return the answer yes to its codes, which is what a model takes from it."""
        return Result(
            patient=self.patient,
            time=self.time,
            code=self.code,
            value="yes",
            id=self.id,
            status=self.status,
            version=self.version,
            updated=self.updated,
            origin=self.origin,
            position=self.position,
            fault=self.fault,
            part=self.part,
            label=self.label,
            recurs=self.recurs,
            received=self.received,
        )


class Deletion(_Version, frozen=True, gc=False, kw_only=True):
    """An empty version of a result or diagnosis, which displaces the earlier ones. It names no patient.

    It has another status where it stands for a version that could not be read, or for a report that may have dropped
    the results that it contained.
    """

    status: str = "deleted"


class OrderWithdrawal(_Version, frozen=True, gc=False, kw_only=True):
    """Withdraws the results of an order, whatever their ids. Its `time` is that of the draw that it is about."""

    status: str = "cancelled"
    recurs: bool = True
    # These are as in `Result`.
    filler_number: str = ""
    placer_number: str = ""
    service: str = ""
    drawn: Moment | None = None
    has_siblings: bool = False


class DiagnosisWithdrawal(_Version, frozen=True, gc=False, kw_only=True):
    """Withdraws every earlier mention of a diagnosis, which it names by any of its codes or by its identifier.

    With the status `corrected`, it withdraws only the mentions that have its identifier and other codes.
    """

    status: str = "deleted"
    recurs: bool = True
    code: Codes = ()
    identifier: str = ""


# Each of these bears on records that have other ids.
Withdrawal: TypeAlias = OrderWithdrawal | DiagnosisWithdrawal
# All these share one set of ids, since a report may contain both results and diagnoses.
Entry: TypeAlias = Result | Diagnosis | Deletion | Withdrawal
