"""The assessment of one panel of one patient."""

from datetime import datetime

from msgspec import field

from wardwatch.engine.models.model import Assessment
from wardwatch.engine.timeline.inputs import Input


class PanelAssessment(Assessment, frozen=True, gc=False):
    """An `Assessment` of a patient at the time of a panel of labs or a set of vital signs, as a `Ward` gives it.

    Attributes:
        id: It stays the same while the panel fills, and when a value is corrected.
        patient: The patient's id.
        encounter: The id of the stay, if that is known.
        time: When the panel's last result was collected, in UTC. It is None only for a table without times.
        inputs: The values that stood at that time, by name, each with where it came from.
    """

    id: str = ""
    patient: str = ""
    encounter: str | None = None
    time: datetime | None = None
    inputs: dict[str, Input] = field(default_factory=dict)

    __repr__ = Assessment.__repr__

    @property
    def preliminary(self) -> bool:
        """Whether any of its inputs is not final yet."""
        return any(value.preliminary for value in self.inputs.values())

    @property
    def sources(self) -> tuple[str, ...]:
        """The ids of the results and records behind its inputs."""
        behind = (source for given in self.inputs.values() for source in given.derived_from or (given.source,))
        return tuple(dict.fromkeys(behind))
