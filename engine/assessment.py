"""The assessment of one panel of one patient."""

from datetime import datetime
from typing import Literal

from msgspec import field

from wardwatch.engine.bedside.findings import NO_FINDINGS, Bedside
from wardwatch.engine.bedside.news2 import INPUTS as NEWS2_INPUTS
from wardwatch.engine.models.manifest import Band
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
        trigger: What started it: a panel of `labs`, or a set of `vitals`.
        bedside: NEWS2 and the critical values at that time, whichever inputs the model takes.
        is_bedside_only: Nothing that the model takes was measured. Only a ward with `every_measurement` gives these.
        is_outside_population: The stay lacks the condition that the model is for, and so has no risk.
    """

    id: str = ""
    patient: str = ""
    encounter: str | None = None
    time: datetime | None = None
    inputs: dict[str, Input] = field(default_factory=dict)
    trigger: Literal["labs", "vitals"] = "labs"
    bedside: Bedside = NO_FINDINGS
    is_bedside_only: bool = False
    is_outside_population: bool = False

    __repr__ = Assessment.__repr__

    @property
    def outcome(self) -> str:
        """What the model predicts, such as "death in hospital"."""
        return self.scored_by.manifest.outcome.words

    @property
    def news2(self) -> int | None:
        """The points of NEWS2, or None if none of its signs is known. With some missing, they are a lower bound."""
        return self.bedside.news2.points if self.bedside.news2 else None

    @property
    def news2_band(self) -> Band | None:
        """The band of NEWS2. It is None for a lower bound that calls for no response."""
        return self.bedside.news2.band if self.bedside.news2 else None

    @property
    def news2_missing(self) -> tuple[str, ...]:
        """The signs whose lack makes NEWS2 a lower bound."""
        return self.bedside.news2.missing if self.bedside.news2 else ()

    @property
    def bedside_inputs(self) -> dict[str, Input]:
        """The values behind NEWS2 and the critical values, where `inputs` does not have them."""
        behind = (*NEWS2_INPUTS, *self.critical)
        known = self.bedside.inputs.items()
        return {name: given for name, given in known if name in behind and name not in self.inputs}

    @property
    def critical(self) -> tuple[str, ...]:
        """The inputs that are past a critical limit."""
        return self.bedside.critical

    @property
    def preliminary(self) -> bool:
        """Whether any of its inputs is not final yet."""
        return any(value.preliminary for value in self.inputs.values())

    @property
    def sources(self) -> tuple[str, ...]:
        """The ids of the results and records behind its inputs."""
        behind = (source for given in self.inputs.values() for source in given.sources)
        return tuple(dict.fromkeys(behind))
