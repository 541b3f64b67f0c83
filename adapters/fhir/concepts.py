"""Reads coded elements: their codes, and the words that come with them."""

from functools import lru_cache

import msgspec

from wardwatch.adapters.fhir import shapes
from wardwatch.engine.records import Codes

_decode = msgspec.json.Decoder(shapes.Concepts).decode


def _parts(element: shapes.Concepts) -> tuple[list[shapes.Coding], list[str]]:
    """Return an element's codings and its texts."""
    codings: list[shapes.Coding] = []
    texts: list[str | None] = []
    for each in element if isinstance(element, list) else [element]:
        if isinstance(each, shapes.LooseConcept):
            concept = each.concept or each
            codings += concept.coding or [each]
            texts.append(concept.text)
        else:
            texts.append(each)
    return codings, [text for text in texts if text]


def codes(element: shapes.Concepts) -> Codes:
    """Return an element's (system, code) pairs."""
    codings = _parts(element)[0]
    return tuple(((each.system or "").strip(), str(each.code).strip()) for each in codings if each.code is not None)


def words(element: shapes.Concepts) -> list[str]:
    """Return an element's texts, and then its displays."""
    codings, texts = _parts(element)
    displays = [str(each.display) for each in codings if each.display]
    return [word.strip() for word in (*texts, *displays) if word.strip()]


def codes_and_words(*elements: shapes.Concepts) -> Codes:
    """Return all that some elements say, once each. A word has an empty system."""
    said: list[tuple[str, str]] = []
    for element in filter(None, elements):
        said += codes(element)
        said += (("", word) for word in words(element))
    return tuple(dict.fromkeys(said))


def terms(element: shapes.Concepts) -> frozenset[str]:
    """Return an element's codes and words, spelt as FHIR's own codes are, such as `entered-in-error`."""
    return frozenset("-".join(term.lower().split()) for _, term in codes_and_words(element))


def decode(raw: bytes) -> shapes.Concepts:
    """Decode a coded element that was left as JSON. One that is absent gives None."""
    element: shapes.Concepts = _decode(raw) if raw else None
    return element


@lru_cache(maxsize=20_000)
def code_and_label(raw: bytes) -> tuple[Codes, str]:
    """Return the codes and the name of a test or diagnosis. Without codes, its name is the code for a site to map."""
    # A `code` that is not a CodeableConcept is an error to report, and not something to guess at.
    concept = msgspec.json.decode(raw, type=shapes.LooseConcept | None) if raw else None
    label = next(iter(words(concept)), "")
    return codes(concept) or ((("", label),) if label else ()), label
