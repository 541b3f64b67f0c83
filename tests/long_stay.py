"""A seeded stay with frequent vital signs, daily labs and the mishaps of a real feed, as HL7 v2 or as FHIR."""

import random
from datetime import timedelta

from live import concept
from messages import adt, message, pid, segment, stamp

from support import T0, fhir_patient

# Each input's LOINC code, its unit, and its value when the patient is well and when they are very ill.
LABS = {
    "crp": ("1988-5", "mg/L", 6, 260),
    "ldh": ("2532-0", "U/L", 190, 1100),
    "wbc": ("6690-2", "10*3/uL", 6, 14),
    "lymphocytes_pct": ("736-9", "%", 30, 3),
    "platelets": ("777-3", "10*3/uL", 260, 90),
    "creatinine": ("2160-0", "mg/dL", 0.9, 2.5),
}
VITAL_SIGNS = {
    "spo2": ("59408-5", "%", 97, 82),
    "respiratory_rate": ("9279-1", "/min", 15, 34),
    "heart_rate": ("8867-4", "/min", 75, 130),
    "systolic_bp": ("8480-6", "mm[Hg]", 125, 85),
    "unmapped": ("99999-9", "%", 1, 2),
}
# These are critical from an illness of about two thirds.
CRITICAL_LABS = {
    "potassium": ("2823-3", "mmol/L", 4.2, 7.7),
    "hemoglobin": ("718-7", "g/dL", 12, 4.5),
}
# With these, `lnlca` has all that it needs.
ALL_LABS = LABS | CRITICAL_LABS | {"neutrophils_pct": ("770-8", "%", 60, 92)}
INPUTS = ALL_LABS | VITAL_SIGNS


def time_at(hour):
    return T0 + timedelta(hours=hour)


def values_at(names, illness):
    """Return the values of a patient whose illness lies between 0 and 1."""
    return {name: round(INPUTS[name][2] + illness * (INPUTS[name][3] - INPUTS[name][2]), 2) for name in names}


class Hl7Feed:
    """`habits` may hold `one order`, for a monitor that reuses its number, and `own visit`, for a laboratory."""

    def __init__(self, *habits, patient="p", covid=True):
        self.covid = covid
        self.habits = habits
        self.patient = patient

    def admission(self):
        diagnoses = [segment("DG1", f3="U07.1^^I10")] if self.covid else []
        return adt("A01", 0, self.patient, *diagnoses, f44=stamp(0))

    def transfer(self, now):
        return adt("A02", now, self.patient, f3=f"West^{now:.0f}^A")

    def discharge(self, now):
        return adt("A03", now, self.patient, f45=stamp(now))

    def return_to_the_ward(self, now):
        return adt("A13", now, self.patient)

    def results(self, values, hour, now, status="final", first_hour=None):
        """`first_hour` is the time that the results were first reported with, if `hour` corrects it."""
        is_lab = values.keys() <= ALL_LABS.keys()
        order = "monitor" if "one order" in self.habits and not is_lab else f"{is_lab}{first_hour or hour}"
        visit = segment("PV1", f2="I", f19="lab7" if "own visit" in self.habits and is_lab else "v1")
        letter = {"final": "F", "preliminary": "P", "corrected": "C", "entered-in-error": "W"}[status]
        results = (
            segment("OBX", f2="ST", f3=f"{INPUTS[name][0]}^^LN", f5=value, f6=INPUTS[name][1], f11=letter)
            for name, value in values.items()
        )
        request = segment("OBR", f3=order, f7=stamp(hour), f22=stamp(now))
        return message("ORU^R01", stamp(now), pid(self.patient), visit, request, *results)


class FhirFeed:
    def __init__(self, patient="p", *, covid=True):
        self.covid = covid
        self.patient = patient
        self._subject = {"subject": {"reference": f"Patient/{patient}"}}

    def _stay(self, status="in-progress", ward="East", **period):
        period["start"] = time_at(0).isoformat()
        stay = {"resourceType": "Encounter", "id": f"{self.patient}-stay", "status": status, "class": {"code": "IMP"}}
        return stay | self._subject | {"period": period, "location": [{"location": {"display": ward}}]}

    def admission(self):
        code = concept("http://hl7.org/fhir/sid/icd-10", "U07.1")
        diagnosis = {"resourceType": "Condition", "id": f"{self.patient}-covid", "code": code} | self._subject
        return [fhir_patient(id=self.patient), self._stay(), *([diagnosis] if self.covid else [])]

    def transfer(self, now):
        return [self._stay(ward=f"West {now:.0f}")]

    def discharge(self, now):
        return [self._stay("finished", end=time_at(now).isoformat())]

    def return_to_the_ward(self, _now):
        return [self._stay()]

    def results(self, values, hour, _now, status="final", first_hour=None):
        return [self._observation(name, value, hour, status, first_hour or hour) for name, value in values.items()]

    def _observation(self, name, value, hour, status, first_hour):
        code, unit, *_ = INPUTS[name]
        quantity = {"value": float(str(value).lstrip("<>")), "unit": unit}
        if str(value)[0] in "<>":
            quantity["comparator"] = value[0]
        return self._subject | {
            "resourceType": "Observation",
            "id": f"{self.patient}-{code}-{first_hour}",
            "status": status,
            "code": concept("http://loinc.org", code),
            "effectiveDateTime": time_at(hour).isoformat(),
            "valueQuantity": quantity,
        }


def deliver(ward, hour, sent):
    """Set a ward's clock, and give it what a feed has made. With None, the ward only does what is due."""
    ward.now = time_at(hour)
    if sent is None:
        assert ward.monitor.run("sweep"), ward.health
    elif isinstance(sent, str):
        ward.send(sent)
    else:
        ward.push(*sent)


def eventful_stay(feed, seed, steps):
    """Yield the hour of each message, with the message."""
    chance = random.Random(seed)
    yield 0, feed.admission()
    now = 1.0
    illness = chance.random()
    reported = []
    for _ in range(steps):
        now += chance.choice((0.1, 0.25, 0.25, 1, 2, 3, 5, 9, 30 * (chance.random() < 0.3) + 0.5))
        now = round(now, 2)
        illness = chance.random() if chance.random() < 0.08 else min(max(illness + chance.gauss(0, 0.03), 0), 1)
        luck = chance.random()
        if luck < 0.78 or not reported:
            kind = LABS if luck < 0.33 else VITAL_SIGNS
            values = _with_mishaps(values_at(chance.sample(list(kind), chance.randint(1, len(kind))), illness), chance)
            hour = round(max(now - chance.choice((0, 0, 0, 0.1, 0.5, 1.5, 3, 7, 26)), 0.5), 2)
            reported.append((values, hour))
            is_preliminary = kind is LABS and chance.random() < 0.15
            yield now, feed.results(values, hour, now, "preliminary" if is_preliminary else "final")
        elif luck < 0.95:
            values, hour = chance.choice(reported[-chance.choice((2, 5, 50)) :])
            status = chance.choice(("final", "corrected", "corrected", "entered-in-error"))
            changed = values_at(values, chance.random()) if status == "corrected" else values
            new_hour = hour - 0.4 if status == "corrected" and chance.random() < 0.15 else hour
            yield now, feed.results(changed, new_hour, now, status, first_hour=hour)
        elif luck < 0.985:
            yield now, feed.transfer(now)
        else:
            yield now, feed.discharge(now)
            now += 2
            yield now, feed.results(values_at(LABS, illness), now - 0.5, now)
            yield now, feed.return_to_the_ward(now)


def _with_mishaps(values, chance):
    """Turn a few values into bounds, and a few into numbers that nobody could have."""
    for name, value in values.items():
        luck = chance.random()
        if luck < 0.12:
            values[name] = f">{value * chance.uniform(0.3, 1):.1f}" if luck < 0.09 else f"<{value}"
        elif luck < 0.16:
            values[name] = 9e6
    return values


def monitored_stay(feed, seed, steps):
    """Yield the same for a patient whose monitor sends every few minutes, and who is often close to an alert."""
    chance = random.Random(seed)
    yield 0, feed.admission()
    now = 1.0
    illness = 0.0
    for _ in range(steps):
        now = round(now + chance.choice((0.05, 0.05, 0.05, 0.1, 0.1, 0.2, 1.5 * (chance.random() < 0.2) + 0.05)), 2)
        if chance.random() < 0.1:
            illness = chance.choice((0, 0, 0, 0.3, 0.45, 0.6, 1))
        luck = chance.random()
        if luck < 0.1:
            values = values_at(chance.sample(list(LABS), chance.randint(1, len(LABS))), illness)
            yield now, feed.results(values, round(max(now - chance.choice((0, 0.3, 1, 2.5)), 0.5), 2), now)
            continue
        signs = [name for name in VITAL_SIGNS if chance.random() < 0.85] or VITAL_SIGNS
        values = values_at(signs, max(illness + chance.gauss(0, 0.05), 0))
        status = "final" if luck > 0.9 else "preliminary"
        yield now, feed.results(_with_mishaps(values, chance) if luck < 0.2 else values, now, now, status)


def bedside_stay(feed, seed, steps):
    """Yield the same for a patient whose vital signs and critical labs each worsen and recover by themselves.

    Unvalidated readings come alone and in runs, and some wait until a sweep believes them.
    """
    chance = random.Random(seed)
    yield 0, feed.admission()
    now = 1.0
    vital_illness = 0
    lab_illness = 0
    reported = []
    for _ in range(steps):
        now = round(now + chance.choice((0.05, 0.05, 0.1, 0.3, 0.5, 1.5, 3, 26 * (chance.random() < 0.2) + 2)), 2)
        if chance.random() < 0.2:
            vital_illness = chance.choice((0, 0, 0, 0.3, 0.4, 0.6, 1))
        luck = chance.random()
        if luck < 0.25:
            lab_illness = chance.choice((0, 0.62, 0.7, 0.75, 1, lab_illness, lab_illness))
            values = values_at(chance.sample(list(CRITICAL_LABS), chance.randint(1, 2)), lab_illness)
            if chance.random() < 0.4:
                values = values_at(ALL_LABS, max(vital_illness, lab_illness)) | values
            reported.append((values, round(max(now - chance.choice((0, 0.5, 2.5)), 0.5), 2)))
            yield now, feed.results(*reported[-1], now)
        elif luck < 0.55 or not reported:
            values = values_at(chance.sample(list(VITAL_SIGNS), chance.randint(3, 5)), vital_illness)
            reported.append((values, round(max(now - chance.choice((0, 0, 0, 1)), 0.5), 2)))
            yield now, feed.results(*reported[-1], now)
        elif luck < 0.87:
            is_artefact = chance.random() < 0.3
            signs = chance.sample(list(VITAL_SIGNS), chance.choice((1, 1, 4)))
            yield now, feed.results(values_at(signs, 1 if is_artefact else vital_illness), now, now, "preliminary")
            if chance.random() < 0.4:
                now = round(now + 0.35, 2)
                yield now, None
        elif luck < 0.96:
            values, hour = chance.choice(reported[-3:])
            status = chance.choice(("corrected", "entered-in-error"))
            yield now, feed.results(values_at(values, chance.random()), hour, now, status)
        else:
            yield now, feed.transfer(now)
