"""An OBX segment's value, unit and flags."""

import re
from functools import lru_cache
from typing import NamedTuple

from wardwatch.adapters.hl7v2 import coding
from wardwatch.adapters.hl7v2.message import NULL, Message, Segment
from wardwatch.engine.records import Codes
from wardwatch.engine.records.results import COMMENT
from wardwatch.engine.terminology.answers import covid_finding, names_sars_cov_2
from wardwatch.engine.terminology.codes import coded_answer, meaning
from wardwatch.engine.terminology.specimens import unfit_reason
from wardwatch.engine.terminology.units import fold
from wardwatch.engine.terminology.values import COMPARATORS, KNOWN_UNITS
from wardwatch.engine.timeline.comments import Content, content_of

NARRATIVE_TYPES = frozenset(("TX", "FT"))
_NUMERIC_TYPES = frozenset(("NM", "SN", "CQ"))
_CODED_TYPES = frozenset(("CE", "CWE", "CNE", "CF"))
_ATTACHMENT_TYPES = frozenset(("ED", "RP"))
_PLAIN_NUMBER = re.compile(r"[-+]?\d{1,15}(?:\.\d*)?", re.ASCII)
# Free text may name the patient, and a value is never this long.
_LONGEST_VALUE = 200
# What a laboratory writes in place of a value that it takes back. It must be the whole text.
_NO_RESULT = re.compile(
    r"(test |result )?(cancel+ed|not (performed|done|reported)|invalid|deleted|withdrawn|removed)"
    r"|tnp|qns|no result|disregard( (previous )?results?)?|wrong patient|entered in error",
    re.IGNORECASE,
)
# Words that take a value back wherever they stand in a correction.
_TAKEN_BACK = re.compile(
    r"\b(cancel+ed|disregard|ignore|retracted|in error|erroneous|not valid|invalid)\b", re.IGNORECASE
)

# OBX-8: HL7's table 0078, the null flavours, and what monitors send under IHE's profile for devices.
_UNUSABLE_FLAGS = {
    "QCF": "having failed quality control",
    "AC": "spoilt by an interfering substance",
    "TOX": "spoilt by an interfering substance",
    "QUES": "questionable",
    **dict.fromkeys(("INV", "INVALID", "NAN"), "invalid"),
    **dict.fromkeys(("CAL", "TEST", "DEMO"), "a calibration or a test signal"),
    **dict.fromkeys(("NI", "NAV", "NAVU", "NASK", "ASKU", "MSK", "UNK", "OTH", "NINF", "PINF"), "not available"),
}
# Laboratories also write NA where no range applies, so it counts only under the name of the null flavours.
_NULL_FLAVOUR_SYSTEMS = frozenset(("NULLFL", "NULLFLAVOR", "2.16.840.1.113883.5.1008"))
_ANSWER_FLAGS = dict.fromkeys(("POS", "DET", "RR", "WR"), "positive") | dict.fromkeys(("NEG", "ND", "NR"), "negative")


class Value(NamedTuple):
    """What OBX-5 holds."""

    value: float | str | None = None
    comparator: str = ""
    # Why it cannot be used.
    fault: str = ""

    @property
    def is_prose(self) -> bool:
        return isinstance(self.value, str) and content_of(self.value) is Content.PROSE


def value_of(message: Message, obx: Segment, codes: Codes, *, is_correction: bool) -> Value:
    """Return an OBX segment's value, with what its flags say of it."""
    kind = obx.field(2).upper()
    value = _as_sent(message, obx, kind, codes)
    # A sender that numbers the parts of a result puts the value first.
    is_later_part = obx.field(4).strip('"') not in ("", "1")
    if is_correction and _is_no_result(value, kind, is_later_part):
        value = Value(fault="corrected to text that is no result")
    elif is_later_part and kind in ("ST", *NARRATIVE_TYPES) and not value.fault:
        is_bare_number = kind != "ST" and not obx.field(6) and str(value.value).isdigit()
        is_blank = value.value is None and obx.field(11).upper() not in ("D", "W", "X", "C")
        if is_blank or is_bare_number:
            value = Value(fault=COMMENT)
    return _with_flags(value, _flags(message, obx), codes) if obx.field(8) else value


def _is_no_result(value: Value, kind: str, is_later_part: bool) -> bool:
    """Say whether the text of a correction takes the value back, and is not just a comment on it."""
    text = str(value.value)
    if _NO_RESULT.fullmatch(text) or (kind in _NUMERIC_TYPES and value.is_prose):
        return True
    return value.is_prose and not is_later_part and bool(_TAKEN_BACK.search(text) or unfit_reason((("", text),)))


def _as_sent(message: Message, obx: Segment, kind: str, codes: Codes) -> Value:
    text = obx.field(5)
    if kind == "NM" and len(obx) == 6:
        return Value(fault="its segment ends at the value, which may be cut short")
    if kind == "NM" and _PLAIN_NUMBER.fullmatch(text):
        return Value(float(text))
    if kind in _ATTACHMENT_TYPES or (not text and kind in NARRATIVE_TYPES):
        return Value(fault=COMMENT)
    repeats = [each for each in dict.fromkeys(text.split(message.repeat)) if each not in ("", NULL)]
    if not repeats:
        return Value()
    if kind in _CODED_TYPES:
        answers = {_coded(message.parts(each)) for each in repeats}
        if len(answers) > 1 and _is_flowsheet_choice(codes):
            return Value("; ".join(sorted(filter(None, answers))))
        return Value(answers.pop()) if len(answers) == 1 else Value(fault="several values in one result")
    if len(repeats) == 1 and len(text) < _LONGEST_VALUE:
        return _single(message.parts(repeats[0]), kind)
    if len(text) < _LONGEST_VALUE and _is_flowsheet_choice(codes):
        return Value("; ".join(map(message.unescaped, repeats)))
    if kind in _NUMERIC_TYPES or all(_PLAIN_NUMBER.fullmatch(each) for each in repeats):
        return Value(fault="several values in one result" if len(repeats) > 1 else "a value that is too long")
    return _from_report("\n".join(map(message.unescaped, repeats)), codes)


def _coded(parts: list[str]) -> str | None:
    codes = coding.codings(parts)
    # A code of digits is not a measurement.
    answer = coded_answer(codes, coding.words(parts)) or next((code for _, code in codes if not code.isdigit()), None)
    return answer and answer[:_LONGEST_VALUE]


def _single(parts: list[str], kind: str) -> Value:
    """Read one value, which may have components whatever its type says."""
    first, second, third, fourth = parts[:4]
    if second and (first in COMPARATORS or (kind == "SN" and not _PLAIN_NUMBER.fullmatch(first))):
        if third == "/" and fourth and not first:
            return Value(f"{second}/{fourth}")
        return Value(second, first, "a range or ratio, not one number" if third or fourth else "")
    if not any(parts[1:]):
        return Value(first or None)
    if second == "/" and third:
        return Value(f"{first}/{third}")
    if content_of(first) is Content.NUMBER and (kind in _NUMERIC_TYPES or not third or _is_unit(second)):
        if _PLAIN_NUMBER.fullmatch(second) and second != first:
            return Value(fault="several values in one result")
        # What follows the number is its unit, a flag, or the number again.
        unit = _joined_powers(parts[1:])[0].partition("&")[0]
        return Value(first if second == first else f"{first} {unit}".strip())
    return Value(_coded(parts) if third else "^".join(parts).rstrip("^"))


def _from_report(text: str, codes: Codes) -> Value:
    """Keep nothing of a long text but its finding, where it reports a test for SARS-CoV-2."""
    finding = covid_finding(text) if _is_covid_test(codes) or names_sars_cov_2(text) else None
    if finding not in ("positive", "negative"):
        return Value(fault=COMMENT)
    return Value(f"SARS-CoV-2 {finding}" if names_sars_cov_2(text) else finding)


@lru_cache(maxsize=4096)
def _is_covid_test(codes: Codes) -> bool:
    return any(known.analyte == "covid" for each in codes if (known := meaning(*each)))


@lru_cache(maxsize=4096)
def _is_flowsheet_choice(codes: Codes) -> bool:
    """Say whether a nurse may tick several answers under a code, such as `Alert` and `Confused`."""
    return any(known.analyte in ("consciousness", "on_oxygen") for each in codes if (known := meaning(*each)))


def _flags(message: Message, obx: Segment) -> set[str]:
    flags: set[str] = set()
    for repeat in obx.field(8).split(message.repeat):
        for system, code in coding.codings(message.parts(repeat)):
            flags.add("NI" if system.upper() in _NULL_FLAVOUR_SYSTEMS else code.upper())
    return flags


def _with_flags(value: Value, flags: set[str], codes: Codes) -> Value:
    if value.fault == COMMENT and value.value is None and flags.isdisjoint(_ANSWER_FLAGS):
        return value
    if unusable := sorted(flags & _UNUSABLE_FLAGS.keys()):
        return value._replace(fault=f"flagged as {_UNUSABLE_FLAGS[unusable[0]]}")
    answers = {_ANSWER_FLAGS[flag] for flag in flags if flag in _ANSWER_FLAGS}
    content = content_of(value.value) if isinstance(value.value, str) else Content.NUMBER
    # The number of a test for SARS-CoV-2 is a cycle threshold, and no answer.
    lacks_answer = value.value is None or value.is_prose or (content is Content.NUMBER and _is_covid_test(codes))
    if len(answers) == 1 and lacks_answer and value.fault in ("", COMMENT):
        return Value(answers.pop())
    off_scale = flags & {"<", ">"}
    has_comparator = value.comparator not in ("", "=") or str(value.value)[:1] in "<>≤≥"
    if len(off_scale) == 1 and not has_comparator:
        return value._replace(comparator=off_scale.pop())
    return value


def unit_of(message: Message, obx: Segment) -> tuple[str, str]:
    """Return OBX-6's unit, and a second statement of it that must not disagree."""
    text = obx.field(6)
    if message.component not in text:
        unit = message.first(obx, 6)
        return "" if unit == NULL else unit, ""
    return _chosen_unit(tuple(message.components(obx, 6)))


@lru_cache(maxsize=1024)
def _chosen_unit(components: tuple[str, ...]) -> tuple[str, str]:
    parts = _joined_powers(list(components))
    codes = [code for _, code in coding.codings(parts)]
    spellings = [*codes, *coding.words(parts)]
    known = [each for each in spellings if _is_unit(each)]
    if not known:
        return "" if parts[0] == NULL else parts[0], next(iter(spellings[1:] if parts[0] else spellings), "")
    return known[0], next((each for each in known if fold(each) != fold(known[0])), "")


def _is_unit(text: str) -> bool:
    return bool(text) and fold(text) in KNOWN_UNITS


def _joined_powers(parts: list[str]) -> list[str]:
    """Put back the caret of a unit such as 10^9/L, which was sent without its escape."""
    joined = parts[:1]
    for part in parts[1:]:
        before = joined[-1]
        is_power_of_ten = before.endswith("10") and part[:1].isdigit()
        if is_power_of_ten or (before.endswith("m") and part == "3"):
            joined[-1] = f"{before}^{part}"
        else:
            joined.append(part)
    return joined
