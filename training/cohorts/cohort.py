"""Patients with known outcomes."""

from dataclasses import dataclass, replace
from itertools import chain

from msgspec import structs

from wardwatch.engine.records import Patient, Result, Stay
from wardwatch.engine.site import Site
from wardwatch.engine.timeline.readings import Examiner


@dataclass(frozen=True)
class Cohort:
    credit: str
    patients: list[Patient]
    # One a patient. `died` is the outcome.
    stays: list[Stay]
    results: list[Result]

    def records(self) -> list[Patient | Stay | Result]:
        return list(chain(self.patients, self.stays, self.results))

    def first_values(self) -> "Cohort":
        """Each patient's first valid value of each analyte, moved to the time of admission so that they form one panel.

        This is how papers build an admission table. It ignores when the values were drawn, even if after death.
        """
        admitted = {stay.patient: stay.start for stay in self.stays}
        firsts: dict[tuple[str, object], Result] = {}
        for reading in sorted(Examiner(Site()).read(self.results), key=lambda reading: reading.time):
            if reading.verdict == "used":
                firsts.setdefault((reading.result.patient, reading.analyte), reading.result)
        return replace(self, results=[structs.replace(r, time=admitted[r.patient]) for r in firsts.values()])
