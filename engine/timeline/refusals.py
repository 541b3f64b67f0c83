"""Why a result is not used."""

from enum import StrEnum

from msgspec import Struct


class RefusalKind(StrEnum):
    """The kinds of reason. Code goes by these, and people by a refusal's text."""

    # Its code is not known, or it has none.
    UNMAPPED = "unmapped"
    # It only resembles an input, as urine sodium does.
    LOOK_ALIKE = "look-alike"
    WITHDRAWN = "withdrawn"
    NOT_REPORTED = "not reported"
    # It is a condition that ended at an unknown time.
    ENDED = "ended"
    SUPERSEDED = "superseded"
    NO_PATIENT = "no patient"
    NO_TIME = "no time"
    IN_THE_FUTURE = "in the future"
    AFTER_DISCHARGE = "after discharge"
    AFTER_DEATH = "after death"

    # Its codes disagree, or name a method that the models were not built on.
    METHOD = "method"
    # Its sender marked it as unfit, or wrote it in a way that cannot be trusted.
    UNFIT = "unfit"
    UNIT = "unit"
    UNREADABLE = "unreadable"
    IMPOSSIBLE = "impossible"
    # Another copy has another value, and neither is marked as later.
    CONTRADICTED = "contradicted"
    # Its patient's id may be two people's.
    SHARED_ID = "shared id"


# Such a result is still this patient's latest measurement of its input, so an assessment must say that it was refused.
_ON_TIMELINE = frozenset(
    (
        RefusalKind.METHOD,
        RefusalKind.UNFIT,
        RefusalKind.UNIT,
        RefusalKind.UNREADABLE,
        RefusalKind.IMPOSSIBLE,
        RefusalKind.CONTRADICTED,
        RefusalKind.SHARED_ID,
    )
)


class Refusal(Struct, frozen=True, gc=False, cache_hash=True):
    """A reason not to use a result. Its text names no value, so that it can be counted and logged."""

    kind: RefusalKind
    text: str

    @property
    def is_on_timeline(self) -> bool:
        return self.kind in _ON_TIMELINE


SUPERSEDED = Refusal(RefusalKind.SUPERSEDED, "replaced or withdrawn by a later version")
CONTRADICTED = Refusal(RefusalKind.CONTRADICTED, "given twice with different values, and neither is marked as later")
SHARED_ID = Refusal(
    RefusalKind.SHARED_ID, "two servers or authorities use this patient id; score each one's data apart"
)
AFTER_DISCHARGE = Refusal(RefusalKind.AFTER_DISCHARGE, "collected after discharge")
AFTER_DEATH = Refusal(RefusalKind.AFTER_DEATH, "collected after death")
AFTER_SENDING = Refusal(RefusalKind.IN_THE_FUTURE, "collected after it was sent, so its date or time zone is wrong")
# A live ward gives this text as the `fault` of a result from its future.
AHEAD_OF_CLOCK = Refusal(RefusalKind.IN_THE_FUTURE, "collected over 24 hours after the ward's own clock")
