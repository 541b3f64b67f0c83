"""The standard codes that wardwatch knows: LOINC for results, ICD-10 and SNOMED CT for conditions."""

import csv
from collections.abc import Iterable
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Literal

from msgspec import Struct

LOINC = "http://loinc.org"
SNOMED = "http://snomed.info/sct"
ICD10 = "http://hl7.org/fhir/sid/icd-10"
# SNOMED CT's answers to a test for an infection.
FINDINGS = {"260373001": "detected", "10828004": "positive", "260415000": "not detected", "260385009": "negative"}

_LOINC_SYSTEMS = frozenset((LOINC, "https://loinc.org", "http://loinc.org/", "urn:oid:2.16.840.1.113883.6.1"))
_ICD10_SYSTEMS = frozenset(
    (
        ICD10,
        "http://hl7.org/fhir/sid/icd-10-cm",
        "http://fhir.de/CodeSystem/bfarm/icd-10-gm",
    )
)


class Meaning(Struct, frozen=True):
    analyte: str
    # `variant`: the analyte by a method that the models were not built on. `other`: a look-alike, such as urine sodium.
    relation: Literal["same", "variant", "other"] = "same"
    why: str = ""
    name: str = ""


def _table(name: str) -> list[list[str]]:
    with Path(__file__).with_name(name).open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))[1:]


@cache
def loinc_codes() -> dict[str, Meaning]:
    return {code: Meaning(*fields) for code, *fields in _table("loinc.csv")}  # type: ignore[arg-type]


@cache
def _conditions() -> list[tuple[str, list[str], list[str]]]:
    return [(name, icd10.replace(".", "").split(), snomed.split()) for name, icd10, snomed in _table("conditions.csv")]


def meaning(system: str, code: str) -> Meaning | None:
    if system in _LOINC_SYSTEMS:
        return loinc_codes().get(code)
    for name, icd10, snomed in _conditions():
        if (system == SNOMED and code in snomed) or (system in _ICD10_SYSTEMS and _within(code, icd10)):
            return Meaning(name)
    return None


def coded_answer(codings: Iterable[tuple[str, str]], words: Iterable[str]) -> str | None:
    """Return a coded value as the text to read: the meaning of a known code, or else the first of its `words`."""
    known = (FINDINGS.get(code) for system, code in codings if system == SNOMED)
    return next(filter(None, chain(known, words)), None)


@cache
def standard_code(name: str) -> tuple[str, str]:
    """The first code that is listed for an input."""
    labs = ((LOINC, code) for code, known in loinc_codes().items() if (known.analyte, known.relation) == (name, "same"))
    return next(chain(labs, ((SNOMED, snomed[0]) for condition, _, snomed in _conditions() if condition == name)))


def _within(code: str, blocks: list[str]) -> bool:
    """ICD-10 is a hierarchy: E11.9 is a kind of E11, which lies in the block E10-E14."""
    digits = code.replace(".", "").upper()
    ranges = (block.split("-") for block in blocks)
    return any(ends[0] <= digits[: len(ends[0])] <= ends[-1] for ends in ranges)
