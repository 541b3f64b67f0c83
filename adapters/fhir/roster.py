"""The patients whom a Group or List names at some time."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from typing import Any
from urllib.parse import quote, unquote

import msgspec
from msgspec import Struct

from wardwatch.adapters.fhir.client import FhirClient
from wardwatch.adapters.fhir.http import ServerError
from wardwatch.adapters.fhir.references import address
from wardwatch.adapters.settings import WardSettings
from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.times import span

_LISTS = ("Group", "List")
# A ward's list may name stays, and then means their patients.
_STAYS = ("Encounter", "EpisodeOfCare")
_NOT_PATIENTS = ("Practitioner", "PractitionerRole", "RelatedPerson", "CareTeam", "Organization", "Device", "Location")
_SEARCH_ESCAPES = {ord(sign): f"\\{sign}" for sign in "\\|,$"}


class _Identifier(Struct):
    system: str | None = None
    value: str | None = None

    @property
    def token(self) -> str:
        """The identifier as a search writes it."""
        parts = (self.system, self.value) if self.system else (self.value,)
        return "|".join((part or "").translate(_SEARCH_ESCAPES) for part in parts)


class _Reference(Struct):
    reference: str | None = None
    type: str | None = None
    identifier: _Identifier | None = None


class _Period(Struct):
    start: str | None = None
    end: str | None = None


class _Member(Struct):
    """A Group's member, or a List's entry."""

    entity: _Reference | None = None
    item: _Reference | None = None
    period: _Period | None = None
    # This is when it was added to a List.
    date: str | None = None
    inactive: bool | None = None
    deleted: bool | None = None


class _Contained(Struct):
    resourceType: str = ""
    id: str = ""
    identifier: list[_Identifier] | _Identifier | None = None


class _List(Struct):
    resourceType: str
    mode: str | None = None
    member: list[_Member] | None = None
    entry: list[_Member] | None = None
    contained: list[_Contained] | None = None


class _Stay(Struct):
    subject: _Reference | None = None
    patient: _Reference | None = None


@dataclass
class Members:
    """The patients on a list."""

    patients: set[str] = field(default_factory=set)
    # This many members could not be traced to one patient.
    unknown: int = 0

    def check(self) -> None:
        """Raise ServerError if somebody on the list is not watched."""
        if self.unknown:
            raise ServerError(f"{self.unknown} member(s) of ward.group cannot be traced to one patient on the server")


class Roster:
    """Reads `ward.group`. What it has had to look up about a member, it remembers while they are listed."""

    def __init__(self, client: FhirClient, ward: WardSettings, zone: tzinfo) -> None:
        self._client = client
        self._ward = ward
        self._zone = zone
        self._looked_up: dict[str, str] = {}
        self._looked_up_before: dict[str, str] = {}

    def members(self, now: datetime) -> Members:
        """Return those on the list now, with `ward.patients`. Raises ServerError if the list cannot be read."""
        found = Members(set(self._ward.patients))
        if self._ward.group:
            self._looked_up_before |= self._looked_up
            self._looked_up = {}
            self._add_members(self._ward.group, now, found, visited=set())
            self._looked_up_before = {}
        return found

    def _add_members(self, name: str, now: datetime, found: Members, visited: set[str]) -> None:
        """Add the patients of one list, and of each list that it names and that has not been visited."""
        visited.add(name)
        listed = self._read_list(name)
        patients: set[str] = set()
        for member in self._current(listed, now):
            is_removal = bool(member.inactive or member.deleted)
            # Only in a list of changes does a deleted entry undo an earlier one.
            if is_removal and listed.mode != "changes":
                continue
            reference = member.entity or member.item or _Reference()
            target = address(reference.reference or "")
            kind = target.type if target else (reference.type or "Patient").rpartition("/")[2]
            try:
                if target and kind in _LISTS:
                    if not is_removal and f"{kind}/{target.id}" not in visited:
                        self._add_members(f"{kind}/{target.id}", now, found, visited)
                elif kind not in _NOT_PATIENTS:
                    patient = self._patient(reference, listed)
                    if is_removal:
                        patients.discard(patient)
                    else:
                        patients.add(patient)
            except ServerError as error:
                if not error.is_refusal:
                    raise
                if not is_removal:
                    found.unknown += 1
        found.patients |= patients

    def _read_list(self, name: str) -> _List:
        with suppress(msgspec.ValidationError):
            listed = msgspec.convert(self._client.get(quote(name)), _List)
            if listed.resourceType in _LISTS:
                return listed
        raise ServerError("ward.group is not a valid Group or List")

    def _current(self, listed: _List, now: datetime) -> Iterator[_Member]:
        """Yield the members whose period has begun and not ended, oldest entry first."""
        members = [*(listed.member or ()), *(listed.entry or ())]
        members.sort(key=lambda member: self._span(member.date)[0])
        for member in members:
            period = member.period or _Period(start=member.date)
            start, _ = self._span(period.start)
            _, end = self._span(period.end)
            if start <= now <= end:
                yield member

    def _span(self, moment: str | None) -> tuple[datetime, datetime]:
        """Return the first and last moment that a date can mean. One that is absent or unreadable excludes nobody."""
        if moment:
            with suppress(InvalidValueError):
                return span(moment, self._zone)
        return datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)

    def _patient(self, reference: _Reference, listed: _List) -> str:
        """Return the id of the patient whom a reference means. Raises a refusal if there is not exactly one."""
        text = reference.reference or ""
        target = address(text)
        if target and target.type == "Patient":
            return target.id
        if target and target.type in _STAYS:
            return self._look_up(f"{target.type}/{target.id}")
        if text.startswith("Patient?identifier="):
            return self._look_up(f"?{unquote(text.partition('=')[2])}")
        for identifier in _identifiers(reference, listed):
            try:
                return self._look_up(f"?{identifier.token}")
            except ServerError as error:
                if not error.is_refusal:
                    raise
        bare_id = text.removeprefix("urn:uuid:")
        if bare_id and not set(bare_id) & set("/?#:"):
            return bare_id
        raise ServerError("a member names no patient", 404)

    def _look_up(self, key: str) -> str:
        """Return the patient of a stay, or the one who has the identifier that follows a question mark."""
        if key not in self._looked_up:
            self._looked_up[key] = self._looked_up_before.get(key) or self._ask(key)
        return self._looked_up[key]

    def _ask(self, key: str) -> str:
        if key.startswith("?"):
            matches = self._client.first_ids("Patient", {"identifier": key[1:]}, count=2)
        else:
            matches = _subject(self._client.get(quote(key)))
        if len(matches) != 1:
            raise ServerError("a member is not exactly one patient", 404)
        return matches[0]


def _identifiers(reference: _Reference, listed: _List) -> list[_Identifier]:
    """Return the reference's own identifier, and those of the contained Patient that it points at."""
    identifiers = [reference.identifier] if reference.identifier else []
    for contained in listed.contained or ():
        is_target = contained.resourceType == "Patient" and reference.reference == f"#{contained.id}"
        if is_target and isinstance(contained.identifier, list):
            identifiers += contained.identifier
    return [identifier for identifier in identifiers if identifier.value]


def _subject(resource: dict[str, Any]) -> list[str]:
    try:
        stay = msgspec.convert(resource, _Stay)
    except msgspec.ValidationError:
        return []
    subject = stay.subject or stay.patient or _Reference()
    target = address(subject.reference or "")
    return [target.id] if target and target.type == "Patient" else []
