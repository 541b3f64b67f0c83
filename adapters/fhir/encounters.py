"""From an Encounter to a stay."""

import re

from wardwatch.adapters.fhir import concepts, locations, shapes
from wardwatch.adapters.fhir.references import Scope, Subjects
from wardwatch.engine.records import Setting, Stay

_SETTINGS: dict[str, Setting] = {"EMER": "emergency"}
_SETTINGS |= dict.fromkeys(("IMP", "ACUTE", "NONAC", "OBSENC", "SS"), "inpatient")
_SETTINGS |= dict.fromkeys(("AMB", "HH", "VR", "FLD", "PRENC"), "outpatient")
_ONGOING = frozenset(("arrived", "triaged", "in-progress", "onleave", "on-hold"))
_FINISHED = frozenset(("finished", "completed", "discharged", "discontinued"))

# The discharge dispositions that mean death, each with the code systems in which it does.
_DEATH_CODES = (
    # FHIR's own, and SNOMED CT's. They mean nothing else in any system.
    (re.compile(r".*"), {"exp", "371828006", "419099009", "397709008", "183676005"}),
    # The NUBC's patient discharge status, which HL7 v2 took over as table 0112.
    (re.compile(r"|.*(nubc|0112|\.12\.112|\.6\.301\.5|discharge.?status).*", re.IGNORECASE), {"20", "40", "41", "42"}),
    # The NHS's discharge method and discharge destination.
    (re.compile(r".*discharge.?method.*", re.IGNORECASE), {"4"}),
    (re.compile(r".*discharge.?destination.*", re.IGNORECASE), {"79"}),
)
_DEATH_WORDS = re.compile(r"(patient )?(expired|died|deceased|dead|death)\b", re.IGNORECASE)


def stay(resource: shapes.Encounter, name: str, subjects: Subjects, scope: Scope) -> Stay:
    classes = tuple(dict.fromkeys(term for _, term in concepts.codes_and_words(resource.class_)))
    setting: Setting = next((_SETTINGS[term] for term in classes if term in _SETTINGS), "unknown")
    period = resource.period or resource.actual_period or shapes.Period()
    status = resource.status if resource.status in ("cancelled", "entered-in-error") else "final"
    if resource.status == "planned":
        # The patient has not come, so the class and the period are only plans.
        status = "registered"
        setting = "unknown"
        classes = ()
        period = shapes.Period()
    admission = resource.hospitalization or resource.admission or shapes.Admission()
    is_ongoing = resource.status in _ONGOING
    whereabouts = locations.whereabouts(resource, scope, is_ongoing)
    return Stay(
        id=name,
        patient=subjects.patient(resource.subject, scope),
        start=period.start or None,
        end=period.end or None,
        setting=setting,
        died=_means_death(admission.discharge_disposition),
        finished=resource.status in _FINISHED,
        part_of=subjects.encounter(resource.part_of, scope),
        status=status,
        version=resource.version,
        updated=resource.updated,
        ward=whereabouts.ward,
        bed=whereabouts.bed,
        classes=classes,
        ongoing=is_ongoing,
        places=whereabouts.places,
    )


def _means_death(disposition: shapes.Concepts) -> bool:
    for system, code in concepts.codes(disposition):
        if any(code.lower() in codes and systems.fullmatch(system) for systems, codes in _DEATH_CODES):
            return True
    return any(_DEATH_WORDS.match(word) for word in concepts.words(disposition))
