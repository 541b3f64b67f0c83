"""From the many ways to refer to a resource to its bare id."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import unquote

from msgspec import Struct

from wardwatch.adapters.fhir.shapes import Identifier, Reference

_RESTFUL = re.compile(r"(?:(.*)/)??([A-Z][A-Za-z]+)/([^/?#]+)(?:/_history/([^/]*))?/?")
_CONDITIONAL = re.compile(r"([A-Z][A-Za-z]+)\?identifier=([^&]+)")


class Address(Struct, frozen=True, gc=False):
    type: str
    id: str
    # The server, if the reference names one.
    base: str = ""
    version: str = ""


@lru_cache(maxsize=2**15)
def address(url: str) -> Address | None:
    """Parses `Patient/1`, with or without a server before it and a version after it."""
    match = _RESTFUL.fullmatch(url) if len(url) < 4096 else None
    return match and Address(match[2], match[3], (match[1] or "").split("://")[-1].lower(), match[4] or "")


def identifier_key(identifier: Identifier) -> str:
    return f"{identifier.system or ''}|{identifier.value}" if identifier.value else ""


@dataclass
class Scope:
    """What a reference can point at from inside one Bundle or container: by `fullUrl`, `#id` or identifier."""

    parent: "Scope | None" = None
    targets: dict[str, Address] = field(default_factory=dict)

    def find(self, key: str) -> Address | None:
        return self.targets.get(key) or (self.parent.find(key) if self.parent else None)

    def resolve(self, reference: Reference, expected: str) -> Address | None:
        """None unless the reference is to the `expected` type, or does not say."""
        text = reference.reference or ""
        if conditional := _CONDITIONAL.fullmatch(text):
            key = unquote(conditional[2])
            found = self.find(f"{conditional[1]}?{key}") or Address(conditional[1], key)
        elif text.startswith("#"):
            found = self.find(text) or Address("", "")
        elif text:
            bare = Address(reference.type or expected, text.removeprefix("urn:uuid:"))
            found = address(text) or self.find(text) or bare
        elif reference.identifier and (key := identifier_key(reference.identifier)):
            kind = reference.type or expected
            found = self.find(f"{kind}?{key}") or Address(kind, key)
        else:
            return None
        return found if found.type == expected else None
