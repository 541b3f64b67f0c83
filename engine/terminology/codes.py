"""The standard codes that wardwatch knows: LOINC and IEEE 11073 (MDC) for results, and ICD-10 and SNOMED CT."""

import csv
import re
from collections.abc import Container, Iterable
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from wardwatch.engine.terminology.answers import best_answer
from wardwatch.engine.terminology.forms import Form
from wardwatch.engine.terminology.icd10 import Diagnosis, diagnoses

LOINC = "http://loinc.org"
SNOMED = "http://snomed.info/sct"
ICD10 = "http://hl7.org/fhir/sid/icd-10"
MDC = "urn:iso:std:iso:11073:10101"
INTERPRETATION = "http://terminology.hl7.org/CodeSystem/v3-ObservationInterpretation"

_HL7_OID = r"2\.16\.840\.1\.113883"
# Each system's names in HL7 v2, its URIs and its OIDs, as patterns in lower case.
_SYSTEM_NAMES = {
    LOINC: ("ln", "loinc", r"loinc\.org", rf"{_HL7_OID}\.6\.1"),
    SNOMED: ("sct", "snm3?", "snomed[-_ ]?(ct)?", r"snomed\.info/sct(/.*)?", rf"{_HL7_OID}\.6\.(96|5)"),
    MDC: ("mdc", "urn:(iso:)?std:iso:11073:10101", rf"{_HL7_OID}\.6\.24"),
    ICD10: (
        r"i10(c|cm|ca|am|gm|g\d{4})?",
        # Every country has its own URI, and French, Spanish and Portuguese their own initials. Procedures are left out.
        r"(?!.*(pcs|proced|cms\.gov))(.*[^a-z]|.*dmd)?(icd|cim|cie|cid)[-_ ]?10.*",
        r"id\.who\.int/icd/release/10(/.*)?",
        rf"{_HL7_OID}\.6\.(3(\.\d+)?|90|94|135)",
    ),
    INTERPRETATION: ("hl70078", ".*/(v2[-/]0078|v3[-/]observationinterpretation)", rf"{_HL7_OID}\.(5\.83|12\.78)"),
}
_AROUND_A_NAME = re.compile(r"^(urn:oid:|https?://(www\.)?)|/?(\|.*)?$")
# Germany and Austria give each year's ICD-10 a new OID, among those of other systems. Only a code's shape tells.
_YEARLY_OID = re.compile(r"(urn:oid:)?(1\.2\.276\.0\.76|1\.2\.40\.0\.34)\.5\.\d+")
_ICD10_SHAPE = re.compile(r"[A-Z]\d\d(?![\dA-Z])|U07\d(?!\d)")
# These two mean COVID-19 in every country's edition, so they count under a system of any name, or of none.
_COVID_CODE = re.compile(r"U07\.[12](?!\d)")
_GERMAN_ICD10 = re.compile(r"10[-_ ]?g|1\.2\.276\.", re.IGNORECASE)


class Meaning(Struct, frozen=True):
    """What a code says of the input named `analyte`."""

    analyte: str
    # `variant`: the analyte by a method that the models were not built on. `other`: a look-alike, such as urine sodium.
    relation: Literal["same", "variant", "other"] = "same"
    why: str = ""
    name: str = ""
    form: Form = ""


@lru_cache(maxsize=1024)
def code_system(name: str) -> str:
    """Return the one URI of a known code system, given any of its names. Any other name is returned as it is."""
    bare = _AROUND_A_NAME.sub("", name.strip().lower()[:200])
    known = (uri for uri, patterns in _SYSTEM_NAMES.items() if re.fullmatch("|".join(patterns), bare))
    return next(known, name)


def meaning(system: str, code: str) -> Meaning | None:
    """Return the input that a code stands for, or None. The system may be named as the sender named it."""
    uri = code_system(system)
    code = code.strip().upper()
    if uri == LOINC:
        return loinc_codes().get(code)
    has_yearly_oid = _YEARLY_OID.fullmatch(system) and _ICD10_SHAPE.match(code)
    if uri == ICD10 or has_yearly_oid or (uri not in _SYSTEM_NAMES and _COVID_CODE.match(code)):
        return _icd10_meaning(code, german=bool(_GERMAN_ICD10.search(system)))
    return _other_codes().get((uri, code))


def most_specific(meanings: list[Meaning]) -> list[Meaning]:
    """Leave out a general code, such as saturation in any blood, where another code says what it leaves open."""
    certain = {each.analyte for each in meanings if each.relation == "same"}
    return [each for each in meanings if certain.isdisjoint(_gives_way_to(each))]


def _gives_way_to(general: Meaning) -> Iterable[str]:
    # Some EHRs repeat the panel's code in each of its components.
    return ("diastolic_bp", "mean_bp") if general.form == "pair" else _general_codes().get(general, ())


def required_form(meanings: Iterable[Meaning]) -> Form:
    """Return the form that a result's value must have. One code that needs none, such as a systolic one, settles it."""
    forms = {found.form for found in meanings}
    return forms.pop() if len(forms) == 1 else ""


def coded_answer(codings: Iterable[tuple[str, str]], words: Iterable[str]) -> str | None:
    """Return a coded value as the text to read, from its (system, code) pairs and its displays and texts."""
    standard = []
    local = []
    for system, code in codings:
        if answer := _answer_codes().get((code_system(system), code.strip().upper())):
            standard.append(answer)
        # A code of digits is not a measurement.
        elif code.strip() and not code.strip().isdigit():
            local.append(code)
    return best_answer(standard=standard, words=[word for word in words if word and word.strip()], local=local)


@cache
def standard_code(name: str) -> tuple[str, str]:
    """Return the first code that is listed for an input."""
    labs = ((LOINC, code) for code, known in loinc_codes().items() if (known.analyte, known.relation) == (name, "same"))
    conditions = ((SNOMED, row["snomed"].split()[0]) for row in _table("conditions.csv") if row["name"] == name)
    return next(chain(labs, conditions))


def standard_codes(names: Container[str]) -> list[tuple[str, str]]:
    """Return every LOINC, SNOMED CT and MDC code of some inputs."""
    known = {(LOINC, code): each for code, each in loinc_codes().items()} | _other_codes()
    return [coding for coding, each in known.items() if each.analyte in names and each.relation == "same"]


@cache
def loinc_codes() -> dict[str, Meaning]:
    """Return the meaning of each LOINC code that is known."""
    return {row["code"]: msgspec.convert(row, Meaning) for row in _table("loinc.csv")}


@cache
def _general_codes() -> dict[Meaning, list[str]]:
    """Return the meaning of each general code, with the inputs that it gives way to."""
    return {loinc_codes()[row["loinc"]]: row["gives_way_to"].split() for row in _table("general_codes.csv")}


@cache
def _other_codes() -> dict[tuple[str, str], Meaning]:
    """Return the meaning of each SNOMED CT and MDC code."""
    codes = {coding: msgspec.convert(row, Meaning) for row in _table("observations.csv") for coding in _codings(row)}
    for row in _table("conditions.csv"):
        codes |= {(SNOMED, code): Meaning(row["name"]) for code in row["snomed"].split()}
    return codes


@cache
def _answer_codes() -> dict[tuple[str, str], str]:
    return {coding: row["answer"] for row in _table("answers.csv") for coding in _codings(row)}


def _codings(row: dict[str, str]) -> list[tuple[str, str]]:
    return [(code_system(row["system"]), code) for code in row["codes"].split()]


@cache
def _table(name: str) -> list[dict[str, str]]:
    with Path(__file__).with_name(name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _icd10_meaning(text: str, *, german: bool) -> Meaning | None:
    # A condition that decides who is watched comes first, although it is often the second code of a pair.
    meanings = [
        (_with_certainty(row, diagnosis), bool(row["decides_watch"]))
        for diagnosis in diagnoses(text, german=german)
        for row in _table("conditions.csv")
        if diagnosis.lies_in(row["icd10"].split()) and not diagnosis.lies_in(row["icd10_except"].split())
    ]
    certain = [pair for pair in meanings if pair[0].relation == "same"] or meanings
    return max(certain, key=lambda pair: pair[1])[0] if certain else None


def _with_certainty(row: dict[str, str], diagnosis: Diagnosis) -> Meaning:
    condition = row["name"]
    if diagnosis.excluded:
        return Meaning(condition, "other", name="an excluded diagnosis")
    if diagnosis.past:
        return Meaning(condition, "other", name="a past diagnosis")
    # A suspicion of COVID-19 counts, as U07.2 does, because the patient should be watched until it is excluded.
    if diagnosis.suspected and not row["decides_watch"]:
        return Meaning(condition, "other", name="a suspected diagnosis")
    return Meaning(condition)
