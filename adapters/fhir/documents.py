"""Walks one JSON document for resources: alone, in Bundles, contained, or inside a wrapper."""

import codecs
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from hashlib import blake2b

import msgspec
from msgspec import DecodeError, Raw, ValidationError
from msgspec.structs import replace

from wardwatch.adapters.fhir import conditions, encounters, locations, patients, shapes, specimens
from wardwatch.adapters.fhir.observations import Observations
from wardwatch.adapters.fhir.references import Address, Scope, Subjects, address, identifier_key
from wardwatch.adapters.fhir.withdrawals import deletion
from wardwatch.adapters.files.report import Report
from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records import WITHDRAWN, Deletion, Entry, Record, Registration, Result, Specimen, place
from wardwatch.engine.records.table import ResultRow

MAX_NESTING = 32

_decode_known = msgspec.json.Decoder(shapes.Known).decode
_OTHER = msgspec.json.Decoder(shapes.Other)
_ENTRY = msgspec.json.Decoder(shapes.Entry)
_WRAPPER = msgspec.json.Decoder(dict[str, Raw] | list[Raw] | str | float | bool | None)
_REPORT_LINKS = msgspec.json.Decoder(shapes.ReportLinks)
_ANY = msgspec.json.Decoder(Raw)
_KNOWN_TYPES = ("Observation", "Specimen", "Patient", "Encounter", "Location", "Condition", "Bundle")
_MALFORMED = (DecodeError, UnicodeError, RecursionError, InvalidValueError)
# Python's own JSON writer emits these, and one would otherwise spoil a whole Bundle.
_NOT_A_NUMBER = re.compile(rb'("value"\s*:\s*)(?:NaN|-?Infinity)')
_EVERYWHERE = Scope()


@dataclass(slots=True)
class _Found:
    """A decoded resource, with where it was read."""

    resource: shapes.Known | shapes.Other
    raw: bytes | Raw
    origin: str
    position: int
    full_url: str = ""

    @property
    def place(self) -> str:
        return place(self.origin, self.position)

    @property
    def type(self) -> str:
        resource = self.resource
        return str(resource.resource_type) if isinstance(resource, shapes.Other) else type(resource).__name__

    @property
    def id(self) -> str:
        if self.resource.id:
            return str(self.resource.id)
        restful = address(self.full_url)
        return restful.id if restful else self.full_url.removeprefix("urn:uuid:")

    @property
    def source(self) -> str:
        """How a result's provenance names it."""
        return f"{self.type}/{self.id}" if self.resource.id or address(self.full_url) else self.full_url


def is_json(data: bytes) -> bool:
    """Say whether some bytes are one whole JSON value."""
    try:
        _ANY.decode(data)
    except _MALFORMED:
        return False
    return True


def as_objects(records: Iterable[Record | ResultRow]) -> list[Record]:
    """Return some records in their order, with each row as a `Result`."""
    return [each.result() if isinstance(each, ResultRow) else each for each in records]


def _why(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "JSON nested too deeply"
    return "text that is not UTF-8" if isinstance(error, UnicodeError) else str(error)


class Documents:
    """Turns documents into `records`. `check` gives the reason to refuse a resource, if there is one."""

    def __init__(self, report: Report, check: Callable[[str, bytes], str | None] | None = None) -> None:
        # An Observation's results are rows, so that a large export makes no object for each.
        self.records: list[Record | ResultRow] = []
        self._subjects = Subjects(lambda registration: self.records.append(registration))
        self._observations = Observations(self._subjects)
        # The specimens that the reports of the Bundle in hand name, by the id of each result that they list.
        self._reported_samples: dict[str, specimens.Sample] = {}
        self._report = report
        self._check = check

    def read(self, data: bytes, origin: str, position: int = 0) -> None:
        """Translate one document."""
        self.read_lines([data], origin, position)

    def read_lines(self, lines: list[bytes], origin: str, first: int) -> None:
        """Translate a document on each line. `first` is the number of the first line."""
        add_results = self._observations.add_results
        for position, data in enumerate(lines, first):
            try:
                resource = _decode_known(data)
                # Nearly every line of an export is a plain Observation, which needs none of the walking below.
                if type(resource) is shapes.Observation and resource.id and not (resource.contained or self._check):
                    add_results(self.records, resource, "Observation/" + resource.id, _EVERYWHERE, origin, position)
                else:
                    self._take(_Found(resource, data, origin, position), _EVERYWHERE, 0)
            except _MALFORMED:
                self._read_irregular(data, origin, position)

    def _read_irregular(self, data: bytes, origin: str, position: int) -> None:
        """Read another type of resource, a wrapper, several documents in a row, or something broken."""
        try:
            documents = _ANY.decode_lines(_NOT_A_NUMBER.sub(rb"\1null", data.removeprefix(codecs.BOM_UTF8)))
        except _MALFORMED as error:
            self._report.cannot_read(place(origin, position), _why(error))
            return
        for document in documents:
            if not self._unwrap(document, origin, position, 0):
                self._report.cannot_read(place(origin, position), "JSON that holds no FHIR resource")

    def _unwrap(self, raw: Raw, origin: str, position: int, depth: int) -> bool:
        """Take a resource, or those inside a capture, prefetch or array. Say whether anything was taken or reported."""
        where = place(origin, position)
        try:
            value = _WRAPPER.decode(raw)
        except _MALFORMED as error:
            self._report.cannot_read(where, _why(error))
            return True
        if isinstance(value, dict) and "resourceType" in value:
            if found := self._decode(raw, origin, position):
                self._take(found, _EVERYWHERE, depth)
            return True
        if not isinstance(value, dict | list):
            return False
        if isinstance(value, dict) and depth == 0 and ("transactionTime" in value or "eventId" in value):
            self._report.skip(origin.partition("\0")[0].removesuffix(" line"), "a Bulk Data manifest or log")
            return True
        if self._too_deep(where, depth):
            return True
        if isinstance(value, dict):
            return any([self._unwrap(inner, origin, position, depth + 1) for inner in value.values()])  # noqa: C419
        taken = [self._unwrap(inner, f"{where} item", n, depth + 1) for n, inner in enumerate(value, 1)]
        if depth == 0 and any(taken):
            for number in (number for number, held in enumerate(taken, 1) if not held):
                self._report.cannot_read(f"{where} item {number}", "not a FHIR resource")
        return any(taken)

    def _too_deep(self, where: str, depth: int) -> bool:
        if depth >= MAX_NESTING:
            self._report.cannot_read(where, f"nested more than {MAX_NESTING} deep")
        return depth >= MAX_NESTING

    def _decode(self, raw: Raw, origin: str, position: int, full_url: str = "") -> _Found | None:
        try:
            try:
                return _Found(_decode_known(raw), raw, origin, position, full_url)
            except (ValidationError, UnicodeError) as error:
                misfit = error
            found = _Found(_OTHER.decode(raw), raw, origin, position, full_url)
        except _MALFORMED as error:
            self._report.cannot_read(place(origin, position), _why(error))
            return None
        if found.type in _KNOWN_TYPES:
            self._refuse(found, _why(misfit))
        elif found.type.title() in _KNOWN_TYPES or not (found.type.isalpha() and found.type != "None"):
            self._report.cannot_read(found.place, "no valid resourceType")
        else:
            return found
        return None

    def _refuse(self, found: _Found, reason: str) -> None:
        self._report.cannot_read(found.place, f"{found.type}: {reason}")
        # It may be a correction, and then the version that it corrects must not stand.
        if found.type in ("Observation", "Condition") and found.source:
            self.records.append(_empty_version(found))
        elif found.type == "Specimen" and found.id:
            self.records.append(specimens.unreadable(found.id, *_version(found)))

    def _take(self, found: _Found, scope: Scope, depth: int) -> None:
        resource = found.resource
        if isinstance(resource, shapes.Bundle):
            if not self._too_deep(found.place, depth):
                self._bundle(found, resource, Scope(scope), depth + 1)
            return
        if self._check and found.type in _KNOWN_TYPES and (fault := self._check(found.type, bytes(found.raw))):
            self._refuse(found, fault)
            return
        first_record = len(self.records)
        if resource.contained and not self._too_deep(found.place, depth):
            scope = self._contained(found, resource.contained, Scope(scope), depth + 1)
        try:
            if isinstance(resource, shapes.Other):
                self._other(found, resource, depth)
                if found.type == "DiagnosticReport":
                    self._note_report(found, scope, first_record)
            else:
                self._translate(found, scope)
        except _MALFORMED as error:
            self._refuse(found, _why(error))

    def _translate(self, found: _Found, scope: Scope) -> None:
        resource = found.resource
        records = self.records
        if isinstance(resource, shapes.Observation):
            self._observations.add_results(records, resource, found.source, scope, found.origin, found.position)
        elif isinstance(resource, shapes.Condition):
            patient = self._subjects.patient(resource.subject, scope)
            records.append(conditions.diagnosis(resource, found.source, patient, found.origin, found.position))
        elif isinstance(resource, shapes.Encounter):
            records.append(encounters.stay(resource, found.id or _digest(found.raw), self._subjects, scope))
        elif isinstance(resource, shapes.Specimen) and (found.id or specimens.identifiers(resource)):
            records += specimens.records(resource, found.id, self._subjects.patient(resource.subject, scope))
        elif not found.id:
            if isinstance(resource, shapes.Patient):
                self._refuse(found, "it has no id, so no result can refer to it")
            else:
                self._report.other_resources[found.type] += 1
        elif isinstance(resource, shapes.Patient):
            records.append(patients.patient(resource, found.id, scope))
        elif isinstance(resource, shapes.Location):
            records.append(locations.location(resource, found.id, scope))

    def _note_report(self, report: _Found, scope: Scope, first_record: int) -> None:
        """Give a report's specimen to the results that it contains, and note it for those that it lists."""
        links = _REPORT_LINKS.decode(report.raw)
        if not links.specimen:
            return
        sample = specimens.referred_to(links.specimen, scope)
        self.records[first_record:] = map(sample.given_to, as_objects(self.records[first_record:]))
        names = [name for reference in links.result or () if (name := scope.id_of(reference, "Observation"))]
        self._reported_samples |= dict.fromkeys(names, sample)
        # A listed result may also have come earlier, or may come again without its report.
        results = tuple(f"Observation/{name}" for name in names if "#" not in name)
        if results and (patient := self._subjects.patient(links.subject, scope)):
            version, updated = _version(report)
            specimen = Specimen(
                id=report.source or _digest(report.raw),
                patient=patient,
                kind=sample.kind,
                fault=sample.fault,
                collected=sample.collected,
                version=version,
                updated=updated,
                results=results,
                specimen_id=sample.id,
            )
            self.records.append(specimen)

    def _other(self, found: _Found, resource: shapes.Other, depth: int) -> None:
        self._report.other_resources[found.type] += 1
        if found.type == "Parameters" and resource.parameter:
            self._unwrap(resource.parameter, found.origin, found.position, depth + 1)
        elif found.type == "DiagnosticReport" and found.source and (resource.meta or _status(found) in WITHDRAWN):
            # An earlier version may have contained results that this one drops.
            self.records.append(_empty_version(found))

    def _bundle(self, bundle: _Found, resource: shapes.Bundle, scope: Scope, depth: int) -> None:
        origin = f"{bundle.place} entry"
        members = []
        first_record = len(self.records)
        self._report.documents += 1
        for number, raw in enumerate(resource.entry or (), 1):
            try:
                entry = _ENTRY.decode(raw)
            except _MALFORMED as error:
                self._report.cannot_read(place(origin, number), _why(error))
                continue
            if entry.request and (entry.request.method or "").upper() == "DELETE":
                self._deletion(entry, entry.request, place(origin, number))
            elif not entry.resource:
                if not (entry.request or entry.response):
                    self._report.cannot_read(place(origin, number), "an entry without a resource")
            elif found := self._decode(entry.resource, origin, number, entry.full_url or ""):
                self._register(found, scope)
                # Most results need not be held until the end.
                if type(found.resource) is shapes.Observation and self._observations.needs_no_scope(found.resource):
                    self._take(found, scope, depth)
                    continue
                members.append(found)
        members.reverse()
        # Each is freed as soon as it is translated.
        while members:
            self._take(members.pop(), scope, depth)
        if self._reported_samples and depth == 1:
            self._give_reported_samples(first_record)

    def _give_reported_samples(self, first_record: int) -> None:
        for index, record in enumerate(as_objects(self.records[first_record:]), first_record):
            if isinstance(record, Result):
                name = record.id.removeprefix("Observation/").removeprefix("urn:uuid:")
                if sample := self._reported_samples.get(name):
                    self.records[index] = sample.given_to(record)
        self._reported_samples.clear()

    def _register(self, found: _Found, scope: Scope) -> None:
        if found.full_url.startswith("urn:"):
            scope.targets[found.full_url] = Address(found.type, found.id)
        if not isinstance(found.resource, shapes.Patient | shapes.Specimen | shapes.Location):
            return
        keys = [key for identifier in found.resource.identifier or () if (key := identifier_key(identifier))]
        if keys and not found.id:
            found.resource.id = keys[0]
        own = Address(found.type, found.id)
        for key in keys:
            # An identifier that two resources share points at neither.
            if scope.targets.setdefault(f"{found.type}?{key}", own) != own:
                scope.targets[f"{found.type}?{key}"] = Address("", "")
        if found.type == "Patient" and (restful := address(found.full_url)) and restful.base:
            self.records.append(Registration(found.id, restful.base))

    def _deletion(self, entry: shapes.Entry, request: shapes.Request, where: str) -> None:
        target = address(request.url or "") or address(entry.full_url or "")
        if target is None:
            self._report.cannot_read(where, "a deletion that names no resource by id")
            return
        response = entry.response or shapes.Response()
        version = (response.etag or "").removeprefix("W/").strip('"') or target.version
        if record := deletion(target.type, target.id, version, response.last_modified):
            self.records.append(record)

    def _contained(self, container: _Found, contained: list[Raw], scope: Scope, depth: int) -> Scope:
        """Contained ids mean nothing outside their container, so each is renamed after it."""
        owner = container.source or _digest(container.raw)
        scope.targets["#"] = Address(container.type, container.id)
        members = []
        for number, raw in enumerate(contained, 1):
            found = self._decode_contained(raw, container, scope)
            if found is None:
                continue
            part = f"#{found.id or number}"
            if isinstance(found.resource, shapes.Specimen):
                scope.details[part] = specimens.specimen(found.resource, name=part, patient="")
            elif isinstance(found.resource, shapes.Location):
                scope.details[part] = found.resource
            else:
                identifiers = found.resource.identifier if isinstance(found.resource, shapes.Patient) else None
                key = identifier_key(identifiers[0]) if identifiers else ""
                found.resource.id = key or owner + part
                scope.targets[part] = Address(found.type, found.id)
                members.append((part, found))
        records = self.records
        version, updated = _version(container)
        for part, found in members:
            start = len(records)
            self._take(found, scope, depth)
            for index, result in enumerate(as_objects(records[start:]), start):
                if isinstance(result, Entry):
                    status = _status(container) if _status(container) in WITHDRAWN else result.status
                    records[index] = replace(
                        result, id=owner, part=part, status=status, version=version, updated=updated
                    )
        return scope

    def _decode_contained(self, raw: Raw, container: _Found, scope: Scope) -> _Found | None:
        start = len(self.records)
        found = self._decode(raw, container.origin, container.position)
        # An unreadable resource leaves a record under its local id, which must not displace a namesake outside.
        for record in self.records[start:]:
            if isinstance(record, Specimen):
                scope.details[f"#{record.id}"] = record
        del self.records[start:]
        return found


def _digest(raw: bytes | Raw) -> str:
    return blake2b(raw, digest_size=8).hexdigest()


def _empty_version(found: _Found) -> Deletion:
    version, updated = _version(found)
    return Deletion(id=found.source, status=_status(found), version=version, updated=updated)


def _status(found: _Found) -> str:
    return str(found.resource.status or "unknown")


def _version(found: _Found) -> tuple[str, str | None]:
    meta = msgspec.to_builtins(found.resource.meta)
    if not isinstance(meta, dict):
        return "", None
    return str(meta.get("versionId") or ""), str(meta["lastUpdated"]) if meta.get("lastUpdated") else None
