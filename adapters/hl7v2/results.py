"""OBX and DG1 as results."""

import re
from dataclasses import dataclass

from wardwatch.adapters.hl7v2.context import Context
from wardwatch.adapters.hl7v2.message import NULL, Message, MessageError, Segment
from wardwatch.engine.records import STAGES, Codes, Result, own_id
from wardwatch.engine.terminology.codes import FINDINGS, ICD10, LOINC, SNOMED

_SYSTEMS = dict.fromkeys(("LN", "LOINC", "2.16.840.1.113883.6.1"), LOINC)
_SYSTEMS |= dict.fromkeys(("SCT", "SNOMED", "SNOMEDCT", "SNOMED-CT"), SNOMED)
_SYSTEMS |= dict.fromkeys(("I10", "I10C", "I10CM", "ICD10", "ICD-10", "ICD10CM", "ICD-10-CM"), ICD10)
# HL7's table 0085.
_STATUSES = dict.fromkeys("FUV", "final") | dict.fromkeys("PRS", "preliminary") | dict.fromkeys("INO", "registered")
_STATUSES |= {"A": "amended", "B": "amended", "C": "corrected"}
_STATUSES |= {"D": "deleted", "W": "entered-in-error", "X": "cancelled", "": "unknown"}
_PLAIN_NUMBER = re.compile(r"[-+]?\d{1,15}(?:\.\d*)?", re.ASCII)


@dataclass
class Order:
    """What an OBR, and the specimen that goes with it, say of their results."""

    number: str = ""
    collected: str | None = None
    reported: str | None = None
    status: str = ""
    fault: str = ""


def order(context: Context, obr: Segment) -> Order:
    message = context.message
    number = next((each for each in (message.first(obr, 3), message.first(obr, 2)) if each not in ("", NULL)), "")
    return Order(number, context.time(obr, 7), context.time(obr, 22), message.first(obr, 25).upper())


def add_specimen(context: Context, spm: Segment, to: Order) -> None:
    to.collected = to.collected or context.time(spm, 17)
    if context.message.first(spm, 11).upper() in ("Q", "C", "V"):
        to.fault = "a control or calibrator, not the patient's specimen"


def observation(context: Context, obx: Segment, of: Order, patient: str, encounter: str) -> Result:
    message = context.message
    codes, label = _coded(message.components(obx, 3))
    letter = "X" if of.status == "X" else message.first(obx, 11).upper() or of.status.replace("A", "P")
    status = _STATUSES.get(letter, letter)
    value, comparator, fault = _value(message, obx)
    unit, unit_text, *_ = message.components(obx, 6)
    if unit.endswith("10") and unit_text[:1].isdigit():  # 10^9/L, sent without its escape
        unit, unit_text = f"{unit}^{unit_text}", ""
    try:
        time = context.time(obx, 14) or of.collected
    except MessageError as error:  # one bad time spoils no other result
        time, fault = of.collected, str(error)
    return Result(
        patient,
        time,
        codes,
        value,
        "" if unit == NULL else unit,
        own_id(patient, f"{of.number}:{codes[0][1]}") if of.number and codes else "",
        status,
        encounter,
        # An engine that sends an old report again may give it a new MSH-7, but not a new OBR-22.
        context.version(of.reported, STAGES.get(status, 0)),
        context.sent,
        of.reported,
        comparator,
        unit_text,
        context.origin,
        context.position,
        of.fault or fault,
        label=label,
        recurs=True,
        states=("status",) if letter == "U" and value is None else (),
    )


def diagnosis(context: Context, dg1: Segment, patient: str, happened: str | None, version: str) -> Result:
    message = context.message
    codes, label = _coded(message.components(dg1, 3), message.first(dg1, 2))
    status = "deleted" if message.first(dg1, 21).upper() == "D" else "final"
    return Result(
        patient,
        context.time(dg1, 5) or happened,
        codes,
        "yes",
        id=own_id(patient, f"diagnosis:{codes[0][1] if codes else ''}"),
        status=status,
        version=version,
        updated=context.sent,
        origin=context.origin,
        position=context.position,
        label=label,
        recurs=True,
    )


def _coded(parts: list[str], usual_system: str = "") -> tuple[Codes, str]:
    """Both triplets, and the test's name."""
    named = ((parts[2] or usual_system, parts[0]), (parts[5], parts[3]))
    return tuple((_SYSTEMS.get(system.upper(), system), code) for system, code in named if code), parts[1] or parts[4]


def _value(message: Message, obx: Segment) -> tuple[float | str | None, str, str]:
    """The value, its comparator, and why it cannot be used."""
    kind, text = obx.field(2).upper(), obx.field(5)
    if len(obx) == 6 and kind == "NM":
        return None, "", "its segment ends at the value, which may be cut short"
    if kind == "NM" and _PLAIN_NUMBER.fullmatch(text):
        return float(text), "", ""
    repeats = set(text.split(message.repeat)) - {"", NULL}
    if len(repeats) != 1 or kind in ("ED", "RP"):
        return None, "", "several values in one result" if len(repeats) > 1 else ""
    parts = message.parts(repeats.pop())
    if kind in ("CE", "CWE", "CNE"):
        finding = next((FINDINGS.get(code) for system, code in _coded(parts)[0] if system == SNOMED), None)
        # A code of digits is not a measurement.
        return finding or parts[1] or (None if parts[0].isdigit() else parts[0]), "", ""
    if kind == "SN" and parts[1]:
        return parts[1], parts[0], "a range or ratio, not one number" if parts[2] or parts[3] else ""
    # Free text may name the patient, and a value is never this long.
    return "^".join(parts).rstrip("^") if len(text) < 200 else None, "", ""
