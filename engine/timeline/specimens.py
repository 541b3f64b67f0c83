"""Joins results to their specimens: by id, by identifier, or through a report that lists them."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from msgspec.structs import replace

from wardwatch.engine.records import Result, Specimen
from wardwatch.engine.terminology.specimens import is_known_specimen
from wardwatch.engine.timeline.versions import Versions, latest

_ANOTHER_PATIENTS = "its specimen is another patient's"


class Specimens:
    """Every version of every specimen."""

    def __init__(self) -> None:
        self.versions = Versions[Specimen]()
        # The ids of the specimens of which any version has an identifier, or lists a result.
        self._by_identifier: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        self._by_result: defaultdict[str, set[str]] = defaultdict(set)

    def add(self, specimen: Specimen) -> None:
        self.versions.add((specimen,))
        for identifier in specimen.identifiers:
            self._by_identifier[specimen.patient, identifier].add(specimen.id)
        for result in specimen.results:
            self._by_result[result].add(specimen.id)

    @property
    def listed_results(self) -> Collection[str]:
        """The ids of the results that a report has named a specimen for."""
        return self._by_result.keys()

    def knows(self, reference: str, patient: str) -> bool:
        """Say whether a patient's reference to a specimen may lead to one."""
        return bool(self.versions.versions_of(reference)) or (patient, reference) in self._by_identifier

    def joined(self, result: Result, patients: Collection[str]) -> Result:
        """Return a result with what is said of its specimen. `patients` are its own, and those linked to them."""
        if result.id in self._by_result and not names_its_specimen(result):
            reports = [each for each in self._latest(self._by_result[result.id]) if result.id in each.results]
            for report in (each for each in reports if each.patient in patients):
                result = self._through(report.specimen_id, _measured_in(report, result), patients)
            return result
        return self._through(result.specimen_id, result, patients)

    def _through(self, reference: str, result: Result, patients: Collection[str]) -> Result:
        if not reference:
            return result
        for specimen in self._latest([reference]) or self._identified(reference, patients):
            result = _measured_in(specimen, result)
            if specimen.patient and specimen.patient not in patients:
                result = replace(result, fault=result.fault or _ANOTHER_PATIENTS)
        return result

    def _identified(self, identifier: str, patients: Collection[str]) -> list[Specimen]:
        """An identifier need not be unique. Of several specimens that have it, only what they share is known."""
        names = {name for patient in patients for name in self._by_identifier.get((patient, identifier), ())}
        found = [each for each in self._latest(names) if identifier in each.identifiers and each.patient in patients]
        if len({each.id for each in found}) < 2:
            return found
        first = found[0]
        kind = tuple(coding for coding in first.kind if all(coding in each.kind for each in found))
        return [Specimen(identifier, first.patient, kind, first.fault if all(each.fault for each in found) else "")]

    def _latest(self, names: Iterable[str]) -> list[Specimen]:
        return [each for name in sorted(names) for each in latest(list(self.versions.versions_of(name)))]


def names_its_specimen(result: Result) -> bool:
    """Say whether a result needs no report to name its specimen. Words about a method or a site may name none."""
    return bool(result.specimen_id) or is_known_specimen(result.specimen)


def _measured_in(specimen: Specimen, result: Result) -> Result:
    return replace(
        result,
        specimen=result.specimen + specimen.kind,
        fault=result.fault or specimen.fault,
        time=result.time or specimen.collected,
    )
