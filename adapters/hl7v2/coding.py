"""Coded fields (CE, CWE and CNE) as codes and words."""

from functools import lru_cache

from wardwatch.adapters.hl7v2.message import NULL
from wardwatch.engine.records import Codes
from wardwatch.engine.terminology.codes import ICD10, LOINC, MDC, SNOMED

# A site's `[[codes]]` names these systems by their URIs, and any other as it is sent.
_SYSTEMS = dict.fromkeys(("LN", "LOINC", "2.16.840.1.113883.6.1"), LOINC)
_SYSTEMS |= dict.fromkeys(("SCT", "SNOMED", "SNOMEDCT", "SNOMED-CT"), SNOMED)
_SYSTEMS |= dict.fromkeys(("I10", "I10C", "I10CM", "ICD10", "ICD-10", "ICD10CM", "ICD-10-CM"), ICD10)
# Where each triplet of code, text and system starts.
_TRIPLETS = (0, 3, 9)
_ORIGINAL_TEXT = 8


def codings(parts: list[str], usual_system: str = "") -> Codes:
    """Return the system and code of each triplet. `usual_system` is for a first triplet that names none."""
    found = []
    for start in _TRIPLETS:
        code, _, system = (*parts[start : start + 3], "", "", "")[:3]
        if code and code != NULL:
            system = system or (usual_system if start == 0 else "")
            found.append((_SYSTEMS.get(system.upper(), system), code))
    return tuple(found)


def words(parts: list[str]) -> list[str]:
    """Return the text of each triplet, and then the original text."""
    places = (*(start + 1 for start in _TRIPLETS), _ORIGINAL_TEXT)
    return [parts[place] for place in places if place < len(parts) and parts[place] not in ("", NULL)]


def codes_and_words(parts: list[str]) -> Codes:
    """Return the codes, and then each text as a code with no system."""
    return (*codings(parts), *(("", word) for word in words(parts)))


@lru_cache(maxsize=8192)
def identifier(components: tuple[str, ...], subcomponent: str) -> tuple[Codes, str]:
    """Return the codes of OBX-3, and the test's name. Where there is no code, the name serves as one."""
    parts = list(components)
    codes = codings(parts)
    label = next(iter(words(parts)), "")
    if not codes and label:
        return (("", label), *codings([label, "", parts[2]] if parts[2] else [])), label
    # Blood gas analysers write a name and its method as subcomponents, as in ^^^pH&M.
    names = tuple(("", code.partition(subcomponent)[0]) for _, code in codes if subcomponent in code)
    # A monitor may send its own code with the standard name.
    standard = ((MDC, label),) if label.startswith("MDC_") and not parts[0].isdigit() else ()
    return (*codes, *names, *standard), label
