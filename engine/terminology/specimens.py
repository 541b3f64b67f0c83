"""Whether a specimen can give an analyte, and whether it was fit to be measured.

Both tables list codes of HL7 v2 (tables 0070 and 0487, or 0490 and 0493), codes of SNOMED CT, and words.
The table of specimens also has the usual local abbreviations. One that may mean several things is `vague`.
A word that ends in `*` stands for every word that starts with it.
"""

import csv
import re
import unicodedata
from functools import cache, lru_cache
from pathlib import Path

from msgspec import Struct

from wardwatch.engine.records import Codes
from wardwatch.engine.terminology.analytes import Analyte

_BLOOD_KINDS = frozenset(("blood", "arterial", "venous"))

# As in CSF4, U24H and 24HRURINE.
_TUBE_OR_HOURS = re.compile(r"^\d\d?(?:HR?)?(?=[A-Z])|(?<=[A-Z])\d\d?(?:HR?)?$")
_SERUM = re.compile(r"^(?:ser|serum(?: specimen| sample)?|119364003)$")
_BLOOD_IN_NAME = re.compile(r"\b(?:serum|ser|plasma|plas|bloods?|bld)\b")
_FLUID_IN_NAME = re.compile(r"\b(?:pleural|(?:peritoneal|ascitic|pericardial|synovial|spinal|body) fluid|csf|urine)\b")

# The codes of LOINC, IEEE 11073 and SNOMED CT for a saturation by pulse oximetry, and for that method.
_OXIMETER_CODES = frozenset(
    ("59408-5", "59410-1", "59417-6", "150456", "431314004", "866661000000106", "866701000000100", "252465000")
)
_OXIMETER = re.compile(r"\b(?:spo2\b|pulse? ?ox)")

_LONGEST_TEXT = 500
_SLIGHT = r"slight|slightly|sl|mild|mildly|minimal|minimally|trace|leicht|1\+"
_ABSENT = r"no|not|non|none|nil|without|free|negative|neg|absent|nicht|keine"
_FILLER = r"of|for|from|any|visible|visibly|gross|grossly|significant|significantly|evidence|signs?|degree|\w+ n?or"
# These match the text before and after the name of a fault, as in "no visible hemolysis" and "hemolysis: slight".
_DENIED_BEFORE = re.compile(rf"\b(?:(?P<slight>{_SLIGHT})|{_ABSENT}) (?:(?:{_FILLER}) )*$")
_DENIED_AFTER = re.compile(
    rf" (?:, |index |is )?(?:(?P<slight>{_SLIGHT})|{_ABSENT}|0|normal)(?: detected| present| seen| observed)?(?: ,|$)"
)


class _Entry(Struct, frozen=True):
    """One row of a table."""

    name: str
    # For a specimen: `blood`, `arterial` or `venous`; `foreign` for blood that is not from the patient's circulation;
    # `control`; `other` for another fluid; and `vague` for one that counts only where nothing says blood.
    kind: str
    hl7: frozenset[str]
    snomed: frozenset[str]
    words: re.Pattern[str]


@cache
def _entries(table: str) -> list[_Entry]:
    with Path(__file__).with_name(table).open(encoding="utf-8", newline="") as file:
        return [
            _Entry(
                name=row["name"],
                kind=row.get("kind", ""),
                hl7=frozenset(row["hl7"].split()),
                snomed=frozenset(row["snomed"].split()),
                words=re.compile(r"\b(?:" + row["words"].replace(";", "|").replace("*", r"\w*") + r")\b"),
            )
            for row in csv.DictReader(file)
        ]


def _plain(text: str) -> str:
    """Return text in lower case and without accents, with single spaces, and a comma between its clauses."""
    decomposed = unicodedata.normalize("NFKD", text[:_LONGEST_TEXT].lower())
    unaccented = "".join(letter for letter in decomposed if not unicodedata.combining(letter))
    return " ".join(re.findall(r"[a-z0-9+]+|,", re.sub(r"[;.]", ",", unaccented)))


def _spellings(code: str) -> tuple[str, str]:
    """Return a code without its punctuation, and also without a tube's number or a collection's hours."""
    compact = re.sub(r"[\W_]", "", code[:_LONGEST_TEXT].upper())
    return compact, _TUBE_OR_HOURS.sub("", compact)


@lru_cache(maxsize=4096)
def _kinds(specimen: Codes) -> dict[str, str]:
    """Return each kind of specimen that the codes and words speak of, with its name."""
    # Laboratories often send the standard codes under their own system's name, so the system is not looked at.
    codes = {spelling for _, code in specimen for spelling in _spellings(code)}
    words = " , ".join(_plain(code) for _, code in specimen)
    kinds: dict[str, str] = {}
    for entry in _entries("specimens.csv"):
        if codes & entry.hl7 or codes & entry.snomed or entry.words.search(words):
            kinds.setdefault(entry.kind, entry.name)
    return kinds


def is_known_specimen(specimen: Codes) -> bool:
    """Say whether some codes and words name any kind of specimen."""
    return bool(specimen and _kinds(specimen))


def _is_from_oximeter(code: str | Codes, specimen: Codes) -> bool:
    """Say whether a saturation's code or method names a pulse oximeter, which needs no specimen."""
    # The input's own name stands for any saturation.
    said = (*specimen, *(() if isinstance(code, str) else code))
    return any(text.strip() in _OXIMETER_CODES or _OXIMETER.search(_plain(text)) for _, text in said)


def wrong_specimen(analyte: Analyte, specimen: Codes, code: str | Codes = ()) -> str:
    """Return why a result from this specimen is not this analyte, or "" if it may be. An unknown specimen may be."""
    if not specimen:
        return ""
    kinds = _kinds(specimen)
    wrong = ["control"]
    if analyte.kind == "lab" and analyte.specimen != "any":
        wrong += ("foreign", "other")
        if _BLOOD_KINDS.isdisjoint(kinds):
            wrong.append("vague")
    # A blood gas is often reported with the oximeter's reading at the time of the draw.
    if analyte.specimen == "arterial" and not (analyte.name == "spo2" and _is_from_oximeter(code, specimen)):
        wrong += ("foreign", "venous")
    # Blood from the pulmonary artery is venous, although its name says artery.
    if analyte.specimen == "venous" and "venous" not in kinds:
        wrong.append("arterial")
    name = next((kinds[kind] for kind in wrong if kind in kinds), "")
    return name and f"measured in {name}, so it is not the patient's {analyte.label}"


@lru_cache(maxsize=4096)
def fluid_named_in(*names: str) -> Codes:
    """Return the fluid that a test's name, or else its order's, plainly states. A name that says blood settles it."""
    for name in map(_plain, names):
        if _BLOOD_IN_NAME.search(name):
            break
        if fluid := _FLUID_IN_NAME.search(name):
            return (("", fluid[0]),)
    return ()


@lru_cache(maxsize=4096)
def unfit_reason(codes: Codes, specimen: Codes = ()) -> str:
    """Return why a specimen's condition or reject reason rules out its results, or "" if it does not.

    Give all the codes and words of one specimen together: "slightly hemolyzed" qualifies the code for hemolysis.
    `specimen` is its type, if known. Serum is made by letting blood clot, so a clot is no fault in it.
    """
    # A local code such as RM may mean anything, so it is read only as a word.
    standard = {code.strip().upper() for system, code in codes if not system or system.endswith(("490", "493"))}
    every_code = {code.strip() for _, code in codes}
    texts = [_plain(code) for _, code in codes]
    is_serum = any(_SERUM.search(_plain(code)) for _, code in specimen)
    for entry in _entries("specimen_conditions.csv"):
        if is_serum and entry.name == "clotted":
            continue
        degrees = {_degree(mention) for text in texts for mention in entry.words.finditer(text)}
        is_stated = "present" in degrees or standard & entry.hl7 or every_code & entry.snomed
        if is_stated and "slight" not in degrees:
            return f"the specimen was {entry.name}"
    return ""


def _degree(mention: re.Match[str]) -> str:
    """Return whether the words around the name of a fault make it `present`, `slight` or `absent`."""
    text = mention.string
    denial = _DENIED_BEFORE.search(text, 0, mention.start()) or _DENIED_AFTER.match(text, mention.end())
    if denial is None:
        return "present"
    return "slight" if denial["slight"] else "absent"
