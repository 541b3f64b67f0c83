"""From the many ways to refer to a resource to its bare id."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import unquote

from msgspec import Struct

from wardwatch.adapters.fhir.shapes import Identifier, Location, Reference
from wardwatch.engine.records import Registration, Specimen

_RESTFUL = re.compile(r"(?:(.*)/)??([A-Z][A-Za-z]+)/([^/?#]+)(?:/_history/([^/]*))?/?")
_CONDITIONAL = re.compile(r"([A-Z][A-Za-z]+)\?identifier=([^&]+)")
_MOST_KNOWN = 20_000


class Address(Struct, frozen=True, gc=False):
    """The resource that a reference points at."""

    type: str
    id: str
    # The server, if the reference names one.
    base: str = ""
    version: str = ""


def address(url: str) -> Address | None:
    """Parse `Patient/1`, with or without a server before it and a version after it."""
    match = _RESTFUL.fullmatch(url) if len(url) < 4096 else None
    return match and Address(match[2], match[3], (match[1] or "").split("://")[-1].lower(), match[4] or "")


def plain_id(reference: Reference | None, kind: str) -> str:
    """Return the id in a reference like `Patient/1`, which means the same everywhere. Any other form gives none."""
    before, _, name = ((reference and reference.reference) or "").partition("/")
    return name if before == kind and not ("/" in name or "?" in name or "#" in name) else ""


def identifier_key(identifier: Identifier) -> str:
    """Return an identifier as `system|value`. It is empty if there is no value."""
    return f"{identifier.system or ''}|{identifier.value}" if identifier.value else ""


@dataclass
class Scope:
    """What a reference can point at from inside one Bundle or container: by `fullUrl`, `#id` or identifier."""

    parent: "Scope | None" = None
    targets: dict[str, Address] = field(default_factory=dict)
    # The contained resources that only describe their container, by `#id`. They make no records of their own.
    details: dict[str, Specimen | Location] = field(default_factory=dict)

    def detail(self, reference: Reference) -> Specimen | Location | None:
        """Return the contained specimen or location that a reference points at, if any."""
        return self.details.get(reference.reference or "") or (self.parent.detail(reference) if self.parent else None)

    def id_of(self, reference: Reference | None, expected: str) -> str:
        """Return the id of the resource that a reference points at, or "" if it is none of the `expected` type."""
        found = self.resolve(reference, expected) if reference else None
        return found.id if found else ""

    def find(self, key: str) -> Address | None:
        """Return the target that this scope, or one around it, has under a key."""
        return self.targets.get(key) or (self.parent.find(key) if self.parent else None)

    def resolve(self, reference: Reference, expected: str) -> Address | None:
        """Return a reference's target, or None if it is said to be of another type than `expected`."""
        text = reference.reference or ""
        if "?" in text and (conditional := _CONDITIONAL.fullmatch(text)):
            key = unquote(conditional[2])
            found = self.find(f"{conditional[1]}?{key}") or Address(conditional[1], key)
        elif text.startswith("#"):
            found = self.find(text) or Address("", "")
        elif text:
            found = (
                address(text) or self.find(text) or Address(reference.type or expected, text.removeprefix("urn:uuid:"))
            )
        elif reference.identifier and (key := identifier_key(reference.identifier)):
            kind = reference.type or expected
            found = self.find(f"{kind}?{key}") or Address(kind, key)
        else:
            return None
        return found if found.type == expected else None


class Subjects:
    """Resolves references to patients and encounters, and remembers those that mean the same everywhere."""

    def __init__(self, register: Callable[[Registration], None]) -> None:
        self._register = register
        self._patients: dict[str | None, str] = {}
        self._encounters: dict[str | None, str] = {}

    def patient(self, reference: Reference | None, scope: Scope) -> str:
        """Return the id of the patient that a reference points at, or an empty string."""
        if reference is None:
            return ""
        return self._patients.get(reference.reference) or self._resolve(reference, "Patient", self._patients, scope)

    def encounter(self, reference: Reference | None, scope: Scope) -> str:
        """Return the id of the encounter that a reference points at, or an empty string."""
        if reference is None:
            return ""
        known = self._encounters
        return known.get(reference.reference) or self._resolve(reference, "Encounter", known, scope)

    def needs_no_scope(self, reference: Reference | None) -> bool:
        """Say whether a reference means the same in any Bundle."""
        if reference is None or reference.reference in self._patients or reference.reference in self._encounters:
            return True
        return address(reference.reference or "") is not None

    def _resolve(self, reference: Reference, kind: str, known: dict[str | None, str], scope: Scope) -> str:
        if not (name := plain_id(reference, kind)):
            found = scope.resolve(reference, kind)
            if found and found.base and kind == "Patient":
                self._register(Registration(found.id, found.base))
            name = found.id if found else ""
            if not address(reference.reference or ""):
                return name
        if len(known) > _MOST_KNOWN:
            known.clear()
        known[reference.reference] = name
        return name
