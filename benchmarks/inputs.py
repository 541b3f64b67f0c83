"""Synthetic results in every format, written fast enough for ten million."""

import json
from datetime import timedelta
from itertools import count
from math import gcd
from random import Random

from wardwatch.adapters.fhir.export import resource, write_ndjson
from wardwatch.adapters.synthetic.ward import START
from wardwatch.engine import Patient, Result, Stay
from wardwatch.engine.terminology.codes import LOINC

# name, LOINC code, unit, lowest and highest value
LABS = (
    ("ldh", "2532-0", "U/L", 130, 900),
    ("crp", "1988-5", "mg/dL", 0.1, 25),
    ("lymphocytes_pct", "736-9", "%", 2, 30),
    ("neutrophils_pct", "770-8", "%", 45, 70),
    ("wbc", "6690-2", "10*3/uL", 3, 18),
    ("platelets", "777-3", "10*3/uL", 80, 450),
    ("creatinine", "14682-9", "umol/L", 50, 250),
    ("urea_nitrogen", "3094-0", "mg/dL", 7, 60),
    ("sodium", "2951-2", "mmol/L", 128, 150),
    ("hemoglobin", "718-7", "g/dL", 9, 16),
)
DAYS = 10


def _drawn(patient, day):
    return START + timedelta(days=day, seconds=(patient * 7919 + day * 104_729) % 40_000)


def _template(code, unit):
    head = {"resourceType": "Observation", "id": "o@", "meta": {"versionId": "1", "lastUpdated": "@"}}
    line = (
        head
        | resource(Result("p@", START, ((LOINC, code),), "@", unit, "o@", encounter="e@"))
        | {"effectiveDateTime": "@"}
    )
    return (
        json.dumps(line, separators=(",", ":"))
        .replace("%", "%%")
        .replace('"value":"@"', '"value":@')
        .replace("@", "%s")
        + "\n"
    )


def write_export(folder, panels, scattered=False):
    """Day by day, as a server exports them. `scattered` leaves no result near another of its panel or patient."""
    random = Random(0)
    patients = panels // DAYS
    total = panels * len(LABS)
    people = (
        (Patient(f"p{n}", f"{1930 + n % 60}-01-01", "female"), Stay(f"e{n}", f"p{n}", START)) for n in range(patients)
    )
    write_ndjson((resource(each) for pair in people for each in pair), folder)
    templates = [_template(code, unit) for _, code, unit, _, _ in LABS]
    stride = next(n for n in count(int(total * 0.618)) if gcd(n, total) == 1) if scattered else 1
    with (folder / "Observation.ndjson").open("w") as file:
        for step in range(total):
            panel, lab = divmod(number := step * stride % total, len(LABS))
            day, patient = divmod(panel, patients)
            drawn = _drawn(patient, day).isoformat()[:19]
            value = round(random.uniform(*LABS[lab][3:]), 1)
            file.write(
                templates[lab] % (number, f"{drawn}.{number % 999_983:06}Z", patient, patient, f"{drawn}Z", value)
            )
    return folder


def write_bundle(path, export):
    entries = (
        b'{"resource":%b}' % line for each in sorted(export.iterdir()) for line in each.read_bytes().splitlines()
    )
    path.write_bytes(b'{"resourceType":"Bundle","type":"collection","entry":[%b]}' % b",".join(entries))
    return path


def _panels(panels, days):
    random = Random(0)
    for day in range(days):
        for patient in range(panels // days):
            yield patient, _drawn(patient, day), [round(random.uniform(low, high), 1) for *_, low, high in LABS]


def write_table(path, panels, days=DAYS):
    with path.open("w") as file:
        file.write(",".join(["patient,time,age,died", *(f"{name} ({unit})" for name, _, unit, _, _ in LABS)]) + "\n")
        for patient, drawn, values in _panels(panels, days):
            died = int(patient % 60 < 30 and patient % 7 < 3)
            file.write(f"p{patient},{drawn.isoformat()},{90 - patient % 60},{died},{','.join(map(str, values))}\n")
    return path


def write_results(path, panels):
    """Write a row for each result, with its id, as a warehouse gives them."""
    number = count()
    with path.open("w") as file:
        file.write("id,patient,birth_date,time,code,value,unit\n")
        for patient, drawn, values in _panels(panels, DAYS):
            collection = f"p{patient},{1930 + patient % 60}-01-01,{drawn.isoformat()}"
            for (_, code, unit, _, _), value in zip(LABS, values, strict=True):
                file.write(f"r{next(number)},{collection},{code},{value},{unit}\n")
    return path


def oru(patient, born, drawn, results):
    """Each result is a LOINC code, a value and a unit."""
    stamp = f"{drawn:%Y%m%d%H%M%S}"
    segments = [
        f"MSH|^~\\&|LAB|HOSP|||{stamp}||ORU^R01|{stamp}|P|2.5.1",
        f"PID|||{patient}^^^HOSP^MR||Synthetic||{born}|F",
        "PV1||I|East 4||||||||||||||||1",
        f"OBR|1||{stamp}||||{stamp}",
        *(f"OBX|{n}|NM|{code}^^LN||{value}|{unit}|||||F" for n, (code, value, unit) in enumerate(results, 1)),
    ]
    return ("\r".join(segments) + "\r").encode()


def write_messages(path, panels):
    with path.open("wb") as file:
        for patient, drawn, values in _panels(panels, DAYS):
            results = ((code, value, unit) for (_, code, unit, _, _), value in zip(LABS, values, strict=True))
            file.write(oru(f"p{patient}", f"{1930 + patient % 60}0101", drawn, results))
    return path
