"""The inputs that a timeline looks up, in the order of its matrices' columns."""

from collections.abc import Sequence
from datetime import timedelta

import numpy as np

from wardwatch.engine.records.table import Mask
from wardwatch.engine.site import Site
from wardwatch.engine.terminology.derivations import DERIVATIONS

# In microseconds. It is longer than any two times lie apart.
FOR_EVER = 2**60


class Slots:
    """The wanted inputs, those that they can be derived from, and any others. An input's position is called its slot.

    The inputs `beside` are looked up too, but never move the panels of the wanted labs.
    Raises UnknownInputError if the site does not know one of the names.
    """

    def __init__(self, names: Sequence[str], site: Site, beside: Sequence[str] = ()) -> None:
        # The labs come last, so that a panel's warnings start with those about the person.
        self.wanted = sorted(dict.fromkeys(names), key=lambda name: site.analytes.named(name).kind == "lab")
        derivations = [DERIVATIONS[name] for name in dict.fromkeys((*self.wanted, *beside)) if name in DERIVATIONS]
        feeding = _with_sources(self.wanted)
        feeding_beside = _with_sources(beside)
        self.analytes = [site.analytes[name] for name in dict.fromkeys((*feeding, *feeding_beside))]
        self.of = {analyte.name: slot for slot, analyte in enumerate(self.analytes)}
        # A lab is derived within its panel, a vital sign from each reading, and the rest from what is known by then.
        self.lab_derivations = [each for each in derivations if site.analytes[each.target].kind == "lab"]
        self.reading_derivations = [each for each in derivations if each.is_by_reading]
        self.other_derivations = [each for each in derivations if not site.analytes[each.target].is_measurement]

        # The rest have an entry for each slot. A window is how long a value stays usable, in microseconds.
        hours = map(site.window_hours, self.analytes)
        self.windows = np.array([FOR_EVER if each is None else in_microseconds(each) for each in hours], dtype=np.int64)
        self.is_wanted: Mask = np.arange(len(self.analytes)) < len(self.wanted)
        self.is_beside = self._among(beside)
        self.feeds_wanted = self._among(feeding)
        self.feeds_beside = self._among(feeding_beside)
        self.is_lab = self._of_kind("lab")
        self.is_vital = self._of_kind("vital")
        self.is_measurement = self._of_kind("lab", "vital")
        self.is_condition = self._of_kind("condition")
        self.can_end = self._of_kind("condition", "symptom")

    def __len__(self) -> int:
        return len(self.analytes)

    def _among(self, names: Sequence[str]) -> Mask:
        return np.array([analyte.name in names for analyte in self.analytes], dtype=bool)

    def _of_kind(self, *kinds: str) -> Mask:
        return np.array([analyte.kind in kinds for analyte in self.analytes], dtype=bool)


def _with_sources(names: Sequence[str]) -> list[str]:
    sources = (source for name in names if name in DERIVATIONS for source in DERIVATIONS[name].sources)
    return [*names, *sources]


def in_microseconds(hours: float) -> int:
    """Return a number of hours in the unit of the timeline's times."""
    return timedelta(hours=hours) // timedelta.resolution
