"""Faults that the ward once had or easily could, and ways to put each back, to show that the hospital catches it.

A fault of the engine is put back by replacing the function that mended it. A fault of a reader is put back by rewriting
each message as that reader understood it.
"""

import re
from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple

from hospital.check import Ward
from wardwatch.adapters.monitor import arrival
from wardwatch.engine.alerts import AlertPolicy, concerns, course, judged, step, worsening
from wardwatch.engine.alerts.policy import EVERYTHING_PAGES
from wardwatch.engine.bedside import rules
from wardwatch.engine.eligibility import Cohort
from wardwatch.engine.timeline import overlaps, sending, triggers
from wardwatch.engine.timeline.series import Series


class Fault(NamedTuple):
    # The habit that brings it out, and the kind of disagreement that follows.
    habit: str
    symptom: str
    # Takes pytest's `monkeypatch`.
    put_back: Callable
    model: str = "lnlca"


def _replacing(owner, **functions):
    def put_back(monkeypatch):
        for name, function in functions.items():
            monkeypatch.setattr(owner, name, function)

    return put_back


def _misreading(kind, rewrite):
    receive = Ward.receive
    return _replacing(Ward, receive=lambda ward, body: receive(ward, rewrite(body) if isinstance(body, kind) else body))


def _misreading_hl7(pattern, replacement):
    return _misreading(bytes, lambda body: re.sub(pattern, replacement, body))


def _misreading_fhir(rewrite):
    def rewritten(bundle):
        return bundle | {"entry": [{"resource": rewrite(entry["resource"])} for entry in bundle["entry"]]}

    return _misreading(dict, rewritten)


def _finished_by_any_end(resource):
    return resource | {"status": "finished"} if "end" in resource.get("period", {}) else resource


def _without_specimen(resource):
    return {name: value for name, value in resource.items() if name != "specimen"}


def _believe_any_date(monkeypatch):
    monkeypatch.setattr(sending, "_CLOCK_ERROR", timedelta(days=1000) // timedelta.resolution)
    monkeypatch.setattr(arrival, "_FURTHEST_AHEAD", timedelta(days=1000))


def _gains_three_tenths(context, state, seen):
    return seen.assessment.probability >= state.alert.probability + 0.3


def _recovering_on_any_low_risk(policy, state, seen):
    if not policy.is_recovered(seen.assessment, state.alert):
        return state
    return step.depart(state, seen.time)


def _start_nothing_on_vital_signs(monkeypatch):
    holding = triggers._holding

    def only_labs(groups, series, counts, starting, *, is_of_vitals):
        return holding(groups, series, counts & (not is_of_vitals), starting, is_of_vitals=is_of_vitals)

    monkeypatch.setattr(triggers, "_holding", only_labs)


def _trusting_monitors(trusts):
    def as_judged(assessment, rules, **_):
        return judged.as_judged(assessment, rules, trusts_monitor=trusts)

    return _replacing(course, as_judged=as_judged)


def _without_panels(resource):
    return {name: value for name, value in resource.items() if name != "component"}


FAULTS = {
    "a planned end discharges": Fault("planned_end", "watched", _misreading_fhir(_finished_by_any_end)),
    "an admission that is part of an emergency visit is only a leg": Fault(
        "part_of_the_emergency_visit", "watched", _replacing(overlaps, _settle_legs=lambda *_: None)
    ),
    "a visit that a laboratory names is a stay of its own": Fault(
        "laboratory_has_its_own_visit_number", "watched", _replacing(overlaps, _real_stay=lambda *_: None)
    ),
    "A17 is not read": Fault("bed_swap", "bed", _misreading_hl7(rb"ADT\^A17", b"ADT^A31")),
    "a merge ignores the identifier's type": Fault(
        "change_of_another_identifier", "watched", _misreading_hl7(rb"(MRG\|[^\r]*)\^MB", rb"\1^MR")
    ),
    "a death date counts whatever PID-30 says": Fault(
        "death_fields_that_disagree", "watched", _misreading_hl7(rb"(\|\d{14})\|N\r", rb"\1|Y\r")
    ),
    "the specimen is not read": Fault("pleural_ldh", "inputs", _misreading_fhir(_without_specimen)),
    "an OBR alone cancels nothing": Fault("cancelled_by_obr_alone", "inputs", _misreading_hl7(rb"\|X\r", b"|\r")),
    "the zone in MSH-7 is ignored": Fault("zone_only_in_msh_7", "inputs", _misreading_hl7(rb"\+0000", b"")),
    "a result may be collected after it was sent": Fault("panels_dated_a_year_ahead", "inputs", _believe_any_date),
    "a bound displaces a value that agrees with it": Fault(
        "bound_that_agrees", "inputs", _replacing(Series, most_telling=lambda series, row, oldest: row)
    ),
    "worsening is a gain in probability, which has no room at the top": Fault(
        "ill_then_worse", "pages", _replacing(worsening, has_worsened=_gains_three_tenths)
    ),
    "worsening is judged against the page, and not the best since": Fault(
        "relapse_after_one_good_panel", "pages", _replacing(step, with_best=lambda state, seen: state)
    ),
    "an alert ends when its labs age out": Fault(
        "crp_and_ldh_age_out", "alert", _replacing(step, recovering=_recovering_on_any_low_risk), "covid-pooled"
    ),
}

# These show on the general ward.
GENERAL_FAULTS = {
    "vital signs start no assessment": Fault("collapse_between_draws", "news2", _start_nothing_on_vital_signs),
    "NEWS2 raises no alert": Fault("collapse_between_draws", "missed", _replacing(concerns, calls_of=lambda *_: ())),
    "only those with COVID-19 are watched": Fault(
        "admitted_to_the_ward", "watched", _replacing(Cohort, of=lambda _: Cohort("covid"))
    ),
    "everyone gets the risk of COVID-19": Fault(
        "admitted_to_the_ward", "risk", _replacing(Cohort, of=lambda _: Cohort())
    ),
    "an emergency patient is an outpatient": Fault(
        "collapse_in_the_emergency_department", "watched", _misreading_hl7(rb"PV1\|\|E", b"PV1||O")
    ),
    "a risk stays low beside a high NEWS2": Fault(
        "slow_decline", "low", _replacing(rules, _FLOORS=dict.fromkeys(rules._FLOORS, "low"))
    ),
    "a risk stays low beside a critical value": Fault(
        "new_critical_value", "low", _replacing(rules, _CRITICAL_FLOOR="low")
    ),
    "a panel's components are not read": Fault("collapse_between_draws", "news2", _misreading_fhir(_without_panels)),
    "the second scale for SpO2 is not read": Fault(
        "second_spo2_scale", "pages", _misreading_hl7(rb"1104321000000108", b"0")
    ),
    "an open alert hides a second collapse": Fault(
        "second_collapse", "missed", _replacing(concerns, has_worsened=lambda *_: False)
    ),
    "a critical value pages at every repeat": Fault(
        "chronic_critical_value", "pages", _replacing(concerns, has_worsened=lambda *_: True)
    ),
    "one good set ends an alert": Fault(
        "collapse_between_draws", "alert", _replacing(AlertPolicy, is_lasting_recovery=lambda *_: True)
    ),
    "an artefact pages": Fault("monitor_with_artefacts", "alert", _trusting_monitors(True)),
    "a monitor's last reading waits for ever": Fault("last_reading_of_a_monitor", "alert", _trusting_monitors(False)),
    "every unit pages": Fault(
        "collapse_in_intensive_care", "pages", _replacing(AlertPolicy, paging_on=lambda *_: EVERYTHING_PAGES)
    ),
}
