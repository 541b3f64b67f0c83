"""DG1 segments as diagnoses."""

import re

from wardwatch.adapters.hl7v2 import coding
from wardwatch.adapters.hl7v2.context import Context
from wardwatch.adapters.hl7v2.message import NULL, Segment
from wardwatch.engine.records import Codes, Diagnosis, DiagnosisWithdrawal, own_id
from wardwatch.engine.terminology.codes import meaning

# A diagnosis has the id of a result, with this in place of an order's number.
_ORDER = "diagnosis"
# DG1-6 is a table that sites extend.
_RULED_OUT_TYPES = frozenset(("RO", "R/O", "RULED OUT", "RULED-OUT", "RULEDOUT", "REFUTED", "EXCLUDED"))
_RULED_OUT = re.compile(r"\b(?:ruled[- ]out|refuted|excluded|ausgeschlossen|entered in error)\b", re.IGNORECASE)
_NOT_RULED_OUT = re.compile(r"\b(?:not|cannot|can't|nicht|to be)\b[\w ]{0,12}\b(?:ruled|excluded|ausgeschlossen)", re.I)
_TO_RULE_OUT = re.compile(r"\b(?:rule[- ]out|r/o)\b", re.IGNORECASE)
_BETWEEN_CLAUSES = re.compile(r"[,;(]|\. | - | (?:with|but|and) |(?<=\w) (?=r/o\b|rule out\b)", re.IGNORECASE)
_NAMES_COVID = re.compile(r"covid|sars|corona|ncov", re.IGNORECASE)
# Germany's ICD-10 marks an excluded diagnosis with an A after its code.
_EXCLUDED_CODE = re.compile(r"([A-Z]\d\d\.?\d*)!? A|(U07\.?\d)A")


def _about_itself(texts: list[str], codes: Codes) -> str:
    """Return the clauses of a diagnosis's texts that are about it. In "COVID-19, PE excluded", one is not."""
    is_covid = any(known.analyte == "covid" for each in codes if (known := meaning(*each)))
    own = []
    for text in texts:
        for position, clause in enumerate(_BETWEEN_CLAUSES.split(text)):
            has_subject = any(map(str.isalpha, _TO_RULE_OUT.sub("", _RULED_OUT.sub("", clause))))
            if not has_subject or (_NAMES_COVID.search(clause) if is_covid else position == 0):
                own.append(clause)
    return " ; ".join(own)


def diagnoses(
    context: Context, segments: list[Segment], patient: str, happened: str | None, version: str
) -> list[Diagnosis | DiagnosisWithdrawal]:
    """Return what a message's DG1 segments say. `happened` and `version` are those of its event."""
    records: list[Diagnosis | DiagnosisWithdrawal] = []
    added = set()
    for dg1 in segments:
        if dg1[0] == "DG1":
            said = _diagnosis(context, dg1, patient, happened, version)
            records += said
            if context.message.first(dg1, 21).upper() == "A":
                added |= {each.code for each in said if each.status == "final"}
    # A sender changes a diagnosis's type or rank by deleting it and adding it again in one message.
    return [each for each in records if each.status != "deleted" or each.code not in added]


def _diagnosis(
    context: Context, dg1: Segment, patient: str, happened: str | None, version: str
) -> list[Diagnosis | DiagnosisWithdrawal]:
    """Return a diagnosis, and its withdrawal of earlier ones."""
    message = context.message
    parts = message.components(dg1, 3)
    codes = coding.codings(parts, usual_system=message.first(dg1, 2))
    texts = coding.words(parts)
    description = _about_itself([*texts, message.first(dg1, 4)], codes)
    identifier = message.first(dg1, 20).replace(NULL, "")
    action = message.first(dg1, 21).upper()
    excluded = [(system, match[1] or match[2]) for system, code in codes if (match := _EXCLUDED_CODE.fullmatch(code))]
    is_ruled_out = (
        bool(excluded)
        or message.first(dg1, 6).upper() in _RULED_OUT_TYPES
        or bool(_RULED_OUT.search(description) and not _NOT_RULED_OUT.search(description))
    )
    is_withdrawn = action == "D" or is_ruled_out
    diagnosis = Diagnosis(
        patient=patient,
        time=context.optional_time(dg1, 5) or happened,
        code=codes,
        id=own_id(patient, f"{_ORDER}:{codes[0][1] if codes else ''}"),
        status="deleted" if is_withdrawn else "final",
        version=version,
        updated=context.sent,
        origin=context.origin,
        position=context.position,
        fault="only suspected, and still to be ruled out" if _TO_RULE_OUT.search(description) else "",
        label=next(iter(texts), ""),
        recurs=True,
        identifier=identifier,
    )
    records: list[Diagnosis | DiagnosisWithdrawal] = [diagnosis] if codes else []
    # A deletion reaches every earlier mention, whatever its date, and an update reaches what its identifier named.
    if (is_withdrawn and (codes or identifier)) or (action == "U" and codes and identifier):
        withdrawal = DiagnosisWithdrawal(
            patient=patient,
            id=own_id(patient, f"{_ORDER}:"),
            status="deleted" if is_withdrawn else "corrected",
            version=version,
            updated=context.sent,
            code=(*codes, *excluded),
            identifier=identifier,
        )
        records.append(withdrawal)
    return records
