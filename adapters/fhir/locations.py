"""Where a patient is: Location resources, and the ward and bed that an Encounter itself gives."""

import re
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

from wardwatch.adapters.fhir import concepts, shapes
from wardwatch.adapters.fhir.references import Scope
from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records import Location
from wardwatch.engine.times import UNDATED, span

Kind = Literal["", "ward", "room", "bed", "other"]

# FHIR's physical types by code and by name, and SNOMED CT's code for a ward.
_KINDS: dict[str, Kind] = {"wa": "ward", "ward": "ward", "225746001": "ward"}
_KINDS |= {"ro": "room", "room": "room", "bd": "bed", "bed": "bed"}
_KINDS |= dict.fromkeys(("si", "bu", "wi", "lvl", "co", "ve", "ho", "ca", "rd", "jdn", "vi"), "other")

# A room or bed is followed by its number or letter, which "Emergency Room" and "Bed Management" are not.
_NUMBER = r"(?:[\s#:.-]*\d|[\s#:.-]+[a-z]{1,2}(?:\b|\d))"
_BED = re.compile(rf"\b(?:bed|bett|cot|lit|cama){_NUMBER}", re.IGNORECASE)
_ROOM = re.compile(rf"\b(?:side room|room|rm|bay|cubicle|zimmer|chambre){_NUMBER}", re.IGNORECASE)
_WARD = re.compile(r"\b(?:ward|unit|station|[a-z]?icu|itu|hdu|ccu)\b", re.IGNORECASE)
_SITE = re.compile(r"\b(?:hospital|infirmary|medical cent(?:er|re)|campus|building|klinikum)\b", re.IGNORECASE)
_BARE_NUMBER = re.compile(r"\d+(?:[-/ ]?[a-z\d])?|[a-z]", re.IGNORECASE)
_MOST_LEVELS = 8


class Whereabouts(Struct):
    """The ward and bed as far as an Encounter tells, and the ids of the Locations that may tell more."""

    ward: str
    bed: str
    # The ward comes first, and then the others from the latest to the earliest.
    places: tuple[str, ...]


class _Place(Struct):
    # Empty where only the id is known.
    name: str
    # The Location resource, unless it is contained.
    id: str
    # As the sender states it.
    kind: Kind
    since: datetime


def location(resource: shapes.Location, name: str, scope: Scope) -> Location:
    label = resource.name or ""
    return Location(
        id=name,
        name=label,
        kind=_stated_kind(resource) or _kind_by_name(label),
        part_of=scope.id_of(resource.part_of, "Location"),
        version=resource.version,
        updated=resource.updated,
    )


def whereabouts(encounter: shapes.Encounter, scope: Scope, is_ongoing: bool) -> Whereabouts:
    places = [place for entry in _current_entries(encounter, is_ongoing) for place in _places(entry, scope)]
    places.sort(key=lambda place: place.since)
    parts = [part for place in places for part in _split(place)]
    wards = [part for part in parts if part.kind == "ward"] or _likely_wards(parts)
    # Senders forget to close entries. A move to another ward ends all that began before it.
    moved = wards[-1].since if wards and wards[0].since < wards[-1].since else UNDATED
    parts = [part for part in parts if part.since >= moved]
    ward = wards[-1] if wards else None
    latest = {part.kind: part.name or part.id for part in parts}
    bed = " ".join(latest[kind] for kind in ("room", "bed") if kind in latest)
    if ward and not bed:
        bed = " ".join(part.name for part in parts if not part.kind and _lies_in(part, ward))
    ids = [part.id for part in (*wards[-1:], *sorted(parts, key=lambda part: part.since, reverse=True))]
    return Whereabouts(
        ward=(ward.name or ward.id) if ward else "",
        bed=bed,
        places=tuple(dict.fromkeys(filter(None, ids))),
    )


def _current_entries(encounter: shapes.Encounter, is_ongoing: bool) -> list[shapes.EncounterLocation]:
    """Return the entries that are active, and those without a status whose period has not ended."""
    entries = [entry for entry in encounter.location or () if entry.status in (None, "active")]
    # There is no clock here, so an end is still ahead if it lies after all that the Encounter says has happened.
    happened = max([_instant(encounter.updated), *(_start(entry) for entry in entries)])
    current = []
    for entry in entries:
        end = entry.period.end if entry.period else None
        is_end_ahead = is_ongoing and UNDATED < happened < _instant(end, last=True)
        if entry.status == "active" or not end or is_end_ahead:
            current.append(entry)
    return current


def _places(entry: shapes.EncounterLocation, scope: Scope) -> list[_Place]:
    """Return an entry's place. Where that is a contained Location, the places that it is part of come before it."""
    places: list[_Place] = []
    reference = entry.location
    kind = _stated_kind(entry)
    while reference and len(places) < _MOST_LEVELS:
        contained = scope.detail(reference)
        if isinstance(contained, shapes.Location):
            name = contained.name or reference.display or ""
            places.append(_Place(name=name, id="", kind=kind or _stated_kind(contained), since=_start(entry)))
            reference = contained.part_of
            kind = ""
        else:
            name = reference.display or (reference.identifier and reference.identifier.value) or ""
            places.append(_Place(name=name, id=scope.id_of(reference, "Location"), kind=kind, since=_start(entry)))
            break
    return [place for place in reversed(places) if place.name or place.id]


def _split(place: _Place) -> list[_Place]:
    """Return the parts of a place of no stated kind: "4 East, Room 12" is a ward and a room."""
    if place.kind:
        return [place]
    name = place.name or place.id
    kind = _kind_by_name(name)
    if kind not in ("room", "bed"):
        return [place]
    start = min(match.start() for match in (_ROOM.search(name), _BED.search(name)) if match)
    parts = [_Place(name=name[start:], id=place.id, kind=kind, since=place.since)]
    if place.name and (before := name[:start].strip(" ,;/-")):
        parts.insert(0, _Place(name=before, id="", kind="", since=place.since))
    return parts


def _likely_wards(parts: list[_Place]) -> list[_Place]:
    """Return the place that is most like a ward for each time of arrival, oldest first, among those of no kind."""
    unknown = [part for part in parts if not part.kind]
    outermost = [part for part in unknown if not any(_lies_in(part, other) for other in unknown)]
    # A hospital's name stands for the ward only where nothing else is given.
    candidates = [part for part in outermost if not _SITE.search(part.name)] or outermost
    named = [part for part in candidates if part.name] or candidates
    # Senders list places from the largest to the smallest, so the first is taken unless another is called a ward.
    named.sort(key=lambda part: not _WARD.search(part.name or part.id))
    firsts = {part.since: part for part in reversed(named)}
    return [firsts[since] for since in sorted(firsts)]


def _lies_in(part: _Place, other: _Place) -> bool:
    """Return whether a name reads as a room or bed of another: "12" or "4E-12" beside "4E"."""
    if not other.name or part.name == other.name or _SITE.search(other.name):
        return False
    if part.name.startswith(other.name) and not part.name[len(other.name)].isalnum():
        return True
    is_number = _BARE_NUMBER.fullmatch(part.name) and not re.fullmatch(r"\d{1,2} ?[a-z]", part.name, re.IGNORECASE)
    return bool(is_number and not (other.name.isdigit() or len(other.name) == 1))


def _stated_kind(resource: shapes.Location | shapes.EncounterLocation) -> Kind:
    terms = concepts.terms(resource.physical_type or resource.form)
    return next((kind for term, kind in _KINDS.items() if term in terms), "")


def _kind_by_name(name: str) -> Kind:
    if _BED.search(name):
        return "bed"
    if _ROOM.search(name):
        return "room"
    if _WARD.search(name):
        return "ward"
    return "other" if _SITE.search(name) else ""


def _start(entry: shapes.EncounterLocation) -> datetime:
    return _instant(entry.period.start if entry.period else None)


def _instant(moment: str | None, last: bool = False) -> datetime:
    """Return a time to order places by. One that is missing or malformed comes before all others."""
    try:
        return span(moment, UTC)[last] if moment else UNDATED
    except InvalidValueError:
        return UNDATED
