"""What is true of a synthetic patient. It follows the user docs, and uses none of wardwatch's code."""

from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from hospital.levels import LIFE_HOURS, Level

ZONE = ZoneInfo("Europe/London")


class Bed(NamedTuple):
    ward: str
    room: str
    bed: str


@dataclass
class Visit:
    number: str
    account: str
    start: datetime
    bed: Bed
    end: datetime | None = None
    # How this visit is worded in every message about it: fields of PV1 by number, and elements of the Encounter.
    pv1: dict = field(default_factory=dict)
    encounter: dict = field(default_factory=dict)
    # Fields of PV1 that only the laboratory sends.
    laboratory_pv1: dict = field(default_factory=dict)
    # How FHIR names the places: "typed", "untyped" or "bare".
    places: str = "typed"


class Sample(NamedTuple):
    order: str
    collected: datetime
    level: Level
    values: dict


@dataclass
class Person:
    number: str
    born: date
    sex: str
    visit: Visit | None = None
    in_hospital: bool = False
    # On the ward's list with no stay at all. Such a person is watched on the site's word, in no bed.
    only_listed: bool = False
    covid: bool = False
    # Those of this person's own samples whose results stand, by order.
    samples: dict = field(default_factory=dict)
    # False once the record of a stay is cancelled, because its assessments may then be withdrawn.
    keeps_assessments: bool = True
    # The feed has contradicted itself about this person, and the ward must say so.
    conflict: bool = False
    # The order that raised the open alert, or None.
    alert: str | None = None
    best_since_page: Level = Level.WELL
    well_in_a_row: int = 0
    # The pages that are due since the last checkpoint, and how many more would be no fault.
    pages_due: int = 0
    pages_allowed: int = 0

    def age(self, when):
        """Return the age in years. Everyone's birthday is earlier in the year than any story."""
        return when.year - self.born.year

    def measured(self, sample):
        """Take in a new sample, by the rules for alerts."""
        self.samples[sample.order] = sample
        self.well_in_a_row = self.well_in_a_row + 1 if sample.level == Level.WELL else 0
        if sample.level >= Level.ILL and (not self.alert or sample.level > self.best_since_page):
            self.page(sample)
        elif self.well_in_a_row >= 2:
            self.alert = None
        self.best_since_page = min(self.best_since_page, sample.level)

    def page(self, sample):
        self.alert = sample.order
        self.best_since_page = sample.level
        self.pages_due += 1


class Expected(NamedTuple):
    """What a ward must show for one patient number at a checkpoint."""

    person: Person
    watched: bool
    # Whether every sample must have an assessment.
    assessed: bool


def newest_samples(samples, when):
    """Return the sample that each input should come from at a time."""
    newest = {}
    for sample in sorted(samples, key=lambda sample: sample.collected):
        for name in sample.values:
            if timedelta(0) <= when - sample.collected <= timedelta(hours=LIFE_HOURS.get(name, 72)):
                newest[name] = sample
    return newest
