"""What SPM, OBR-15, SAC-6 and the OBX segments about a specimen say of it."""

import re
from dataclasses import dataclass, field

from wardwatch.adapters.hl7v2 import coding
from wardwatch.adapters.hl7v2.context import Context
from wardwatch.adapters.hl7v2.message import NULL, Message, Segment
from wardwatch.engine.records import Codes
from wardwatch.engine.terminology.codes import LOINC, SNOMED
from wardwatch.engine.terminology.specimens import unfit_reason

# HL7's table 0369.
_ROLES = dict.fromkeys("BCEQRV", "a control or calibrator, not the patient's specimen")
_ROLES |= dict.fromkeys("FO", "a proficiency sample, not the patient's specimen")
_ROLES["L"] = "a pool of several specimens, not the patient's alone"
_ROLE_WORDS = {"CONTROL": "Q", "QC": "Q", "CALIBRATOR": "C", "PROFICIENCY": "F"}
_NOT_REJECTED = frozenset(("0", "N", "NO", "NA", "N/A", "NONE", "OK", "ACCEPTED", "ACCEPTABLE", "NOT REJECTED"))
_REJECTED = "the specimen was rejected by the laboratory"
# Longer text is a remark, which may name a person.
_LONGEST_NAME = 80

# The OBX segments that ask what a specimen is, and what state it is in, by LOINC code or by name.
_TYPE_CODES = frozenset((LOINC, code) for code in ("31208-2", "66746-9", "14725-6"))
_CONDITION_CODES = frozenset((LOINC, code) for code in ("93047-9", "93048-7"))
_TYPE_NAME = re.compile(r"((specimen|spec|sample|(body )?fluid|blood)[ _]?(type|source)|specimen|source):?", re.I)
_CONDITION_NAME = re.compile(r"(specimen|sample)[ _]?(condition|quality|integrity|rejection):?", re.I)


@dataclass
class Specimen:
    """One specimen, as far as its message describes it."""

    # As in `Result.specimen`.
    kind: Codes = ()
    # Why no result from it may be used.
    fault: str = ""
    collected: str | None = None
    # The set id and the identifiers by which an OBX segment may refer to it.
    names: set[str] = field(default_factory=set)

    def with_details(self, other: "Specimen") -> "Specimen":
        """Return this specimen with what another part of the message says of it."""
        return Specimen(
            kind=tuple(dict.fromkeys((*self.kind, *other.kind))),
            fault=self.fault or other.fault,
            collected=self.collected or other.collected,
            names=self.names | other.names,
        )


def from_spm(context: Context, spm: Segment) -> Specimen:
    """Read an SPM segment. SPM-20 rules out nothing, because a specimen that was used up is unavailable too."""
    message = context.message
    kind = _all_repeats(message, spm, 4) or _as_words(message.components(spm, 14)[:1])
    for number in (5, 7, 8):  # the type's modifier, the method of collection and the site
        kind += _site(message.components(spm, number))
    reasons = _all_repeats(message, spm, 21)
    if any(code.upper() in _NOT_REJECTED for _, code in reasons):
        reasons = ()
    rejection = (unfit_reason(reasons) or _REJECTED) if reasons else ""
    role = _role_fault(_all_repeats(message, spm, 11))
    identifiers = (each.partition(message.subcomponent)[0] for each in message.components(spm, 2)[:2])
    return Specimen(
        kind=_short(kind),
        fault=role or rejection or unfit_reason(_all_repeats(message, spm, 24), kind),
        collected=context.optional_time(spm, 17),
        names={spm.field(1), *identifiers} - {""},
    )


def from_source(message: Message, segment: Segment, number: int) -> Specimen:
    """Read a specimen source, as in OBR-15. Some senders fill it as one coded value, with its text second."""
    if not segment.field(number):
        return Specimen()
    components = [each.split(message.subcomponent) for each in (*message.components(segment, number), "")[:7]]
    source, additive, method, site, _, _, role = components
    kind = (*coding.codes_and_words(source), *_as_words(additive[:2]), *_as_words(method[:1]), *_site(site))
    return Specimen(kind=_short(kind), fault=_role_fault(coding.codes_and_words(role)))


def from_observation(message: Message, obx: Segment, codes: Codes, label: str) -> Specimen | None:
    """Read an OBX segment that says what the specimen is, or what state it is in. Return None for any other."""
    if obx.field(2) == "NM":
        return None
    if not _TYPE_CODES.isdisjoint(codes) or _TYPE_NAME.fullmatch(label):
        return Specimen(kind=_short(_all_repeats(message, obx, 5)))
    if not _CONDITION_CODES.isdisjoint(codes) or _CONDITION_NAME.fullmatch(label):
        return Specimen(fault=unfit_reason(_all_repeats(message, obx, 5)))
    return None


def _all_repeats(message: Message, segment: Segment, number: int) -> Codes:
    repeats = segment.field(number).split(message.repeat)
    return tuple(each for repeat in repeats if repeat for each in coding.codes_and_words(message.parts(repeat)))


def _site(parts: list[str]) -> Codes:
    """Return a site's words and SNOMED CT codes. Its other codes could be mistaken for types of specimen."""
    texts = coding.words(parts)
    codes = coding.codings(parts)
    is_word = not texts and len(parts[0]) > len("BLDV")
    return (*(each for each in codes if each[0] == SNOMED), *_as_words(parts[:1] if is_word else texts))


def _as_words(texts: list[str]) -> Codes:
    return tuple(("", text.strip()) for text in texts if text.strip() not in ("", NULL))


def _short(kind: Codes) -> Codes:
    return tuple(dict.fromkeys((system, code[:_LONGEST_NAME]) for system, code in kind))


def _role_fault(role: Codes) -> str:
    letters = (_ROLE_WORDS.get(code.upper(), code.upper()) for _, code in role)
    return next((_ROLES[letter] for letter in letters if letter in _ROLES), "")
