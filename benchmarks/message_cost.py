"""What one message costs the live ward on day 2 and on day 20 of a stay with 15-minute vital signs and daily labs."""

import json
import time
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from statistics import fmean

from wardwatch.adapters import fhir
from wardwatch.adapters.monitor import Monitor, Settings

INTERFACES = ("FHIR", "HL7 v2", "HL7 v2 with one order number", "HL7 v2 with a laboratory's visit number")
ADMITTED = datetime(2026, 3, 1, tzinfo=UTC)
SETS_A_DAY = 96
# Each is a LOINC code, a unit, a normal value and a very abnormal one.
VITAL_SIGNS = (
    ("59408-5", "%", 97, 85),
    ("9279-1", "/min", 15, 32),
    ("8867-4", "/min", 75, 125),
    ("8480-6", "mm[Hg]", 125, 90),
    ("8310-5", "Cel", 37, 39),
)
LABS = (
    ("1988-5", "mg/L", 6, 260),
    ("2532-0", "U/L", 190, 1100),
    ("731-0", "10*3/uL", 2, 0.3),
    ("6690-2", "10*3/uL", 6, 14),
    ("777-3", "10*3/uL", 260, 90),
    ("2160-0", "mg/dL", 0.9, 2.5),
    ("1920-8", "U/L", 25, 90),
    ("3094-0", "mg/dL", 14, 50),
)


def as_hl7(event, patient, sent, visit, *segments):
    stamp = f"{sent:%Y%m%d%H%M%S}"
    header = f"MSH|^~\\&|LAB|HOSP|||{stamp}||{event}|{stamp}|P|2.5.1"
    person = f"PID|||{patient}^^^HOSP^MR||Synthetic||19500101|F"
    return "\r".join((header, person, f"PV1||I|East 4{'|' * 16}{visit}", *segments)).encode()


def as_fhir(patient, *resources):
    entries = [{"resource": each | {"subject": {"reference": f"Patient/{patient}"}}} for each in resources]
    return json.dumps({"resourceType": "Bundle", "type": "collection", "entry": entries}).encode()


def admission(interface, patient, now):
    if interface != "FHIR":
        return as_hl7("ADT^A01", patient, now, "1")
    stay = {"id": patient, "status": "in-progress", "class": {"code": "IMP"}, "period": {"start": now.isoformat()}}
    person = {"resourceType": "Patient", "id": patient, "birthDate": "1950-01-01", "gender": "female"}
    return as_fhir(patient, person, {"resourceType": "Encounter"} | stay)


def results(interface, patient, tests, is_ill, now):
    """Labs are reported two hours after they are drawn, and vital signs at once."""
    is_lab = tests is LABS
    drawn = now - timedelta(hours=2 * is_lab)
    stamp = f"{drawn:%Y%m%d%H%M%S}"
    values = [(code, unit, abnormal if is_ill else normal) for code, unit, normal, abnormal in tests]
    if interface == "FHIR":
        observations = (
            {
                "resourceType": "Observation",
                "id": f"{patient}-{stamp}-{code}",
                "status": "final",
                "code": {"coding": [{"system": "http://loinc.org", "code": code}]},
                "effectiveDateTime": drawn.isoformat(),
                "valueQuantity": {"value": value, "unit": unit},
            }
            for code, unit, value in values
        )
        return as_fhir(patient, *observations)
    order = "monitor" if "one order" in interface and not is_lab else stamp
    visit = "lab" if "visit number" in interface and is_lab else "1"
    segments = (f"OBX||NM|{code}^^LN||{value}|{unit}|||||F" for code, unit, value in values)
    return as_hl7("ORU^R01", patient, now, visit, f"OBR|1||{order}||||{stamp}", *segments)


def seconds_per_message(folder, interface, is_ill, days=20):
    """Return the mean processor time by kind of message and day of the stay.

    A second patient comes in so as to be on day 2 while the first is on the last day, in the same store.
    """
    now = ADMITTED
    settings = Settings(timezone="UTC", ward={"cohort": "all", "database": f"{folder}/ward.db"})
    monitor = Monitor(settings, clock=lambda: now)

    def send(message):
        started = time.process_time()
        if interface == "FHIR":
            monitor.receive(fhir.read(message))
        else:
            assert monitor.receive_hl7(message).code == "AA"
        return time.process_time() - started

    seconds = defaultdict(list)
    for step in range(days * SETS_A_DAY):
        now = ADMITTED + timedelta(days=step / SETS_A_DAY)
        for patient, first_step in (("long", 0), ("short", (days - 2) * SETS_A_DAY)):
            if step == first_step:
                send(admission(interface, patient, now))
            if step >= first_step:
                day = (step - first_step) // SETS_A_DAY + 1
                taken = {"vital signs": send(results(interface, patient, VITAL_SIGNS, is_ill, now))}
                if step % SETS_A_DAY == SETS_A_DAY // 3:
                    taken["labs"] = send(results(interface, patient, LABS, is_ill, now))
                for kind in taken if step >= (days - 1) * SETS_A_DAY else ():
                    seconds[kind, day].append(taken[kind])
    assert sum(each["trigger"] == "labs" for each in monitor.assessments("long")) == days
    assert len(monitor.alerts(patient="long")) == is_ill
    monitor.stop()
    return {key: fmean(taken) for key, taken in seconds.items()}
