"""NEWS2 and the critical values of one patient at one time."""

from datetime import datetime

from msgspec import Struct

from wardwatch.engine.models.manifest import Band
from wardwatch.engine.timeline.inputs import Input


class News2(Struct, frozen=True, gc=False, omit_defaults=True):
    """A National Early Warning Score 2.

    Attributes:
        points: The total. It is a lower bound if any sign is missing.
        band: It is None for a lower bound that calls for no response, since the true score may.
        label: The Royal College of Physicians' word for the band, or "" if there is no band.
        response: What the ward should do, or "" if there is no band.
        signs: The points of each sign that earns any, highest first.
        missing: The signs that are not known, or whose newest value was refused.
        due: When the next observations are due, counted from the oldest of the measured signs.
    """

    points: int
    band: Band | None
    label: str = ""
    response: str = ""
    signs: dict[str, int] = {}
    missing: tuple[str, ...] = ()
    due: datetime | None = None

    @property
    def calls_for_response(self) -> bool:
        """Whether the total is 5 or more, or a single sign scores 3."""
        return self.band not in (None, "low")

    @property
    def words(self) -> str:
        """The total as people should see it, such as "6" or "at least 2"."""
        return f"at least {self.points}" if self.missing else str(self.points)


class Unconfirmed(Struct, frozen=True, gc=False):
    """What is known of a monitor's reading that nobody has validated, and that those before it do not bear out."""

    # The reading that counts in its place, or None if the sign has no other.
    steady: Input | None
    # The monitor had sent this sign shortly before, so its next reading is near.
    is_continuous: bool


class Bedside(Struct, frozen=True, gc=False, omit_defaults=True):
    """What the vital signs and the critical limits say, whichever model is in use.

    Attributes:
        news2: It is None if none of its signs is known, and for a child.
        critical: The inputs that are past a critical limit.
        inputs: The values behind those two. A ward with `every_measurement` adds the labs that are inside their limits.
        unconfirmed: The vital signs that may be artefacts. They are shown, and do not yet count for alerts.
    """

    news2: News2 | None = None
    critical: tuple[str, ...] = ()
    inputs: dict[str, Input] = {}
    unconfirmed: dict[str, Unconfirmed] = {}


NO_FINDINGS = Bedside()
