"""Builders and runners that the tests share."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from math import exp
from pathlib import Path

import pytest

from wardwatch.engine import Manifest, Patient, Result
from wardwatch.engine.terminology.analytes import ANALYTES

ROOT = Path(__file__).parent.parent
COMMAND = Path(sys.executable).with_name("wardwatch")
LOINC = "http://loinc.org"
T0 = datetime(2020, 3, 1, 8, tzinfo=UTC)

LABS = {"ldh": 420, "crp": 95, "lymphocytes_pct": 12, "neutrophils_pct": 81}
VALUES = {"age": 70, **LABS}
CODES = {"ldh": "2532-0", "crp": "1988-5", "lymphocytes_pct": "736-9", "neutrophils_pct": "770-8"}
SEVENTY = Patient("p", "1950-01-15", "male")


def equation_9(**changes):
    """The nomogram paper's formula, apart from the code under test."""
    v = VALUES | changes
    logit = -3.662636 + 0.0735038 * v["age"] + 0.0110451 * v["crp"] + 0.0070514 * v["ldh"]
    return pytest.approx(1 / (1 + exp(-logit + 0.1624422 * v["lymphocytes_pct"] + 0.0327053 * v["neutrophils_pct"])))


def skip_or_fail(reason):
    (pytest.fail if os.environ.get("WARDWATCH_NO_SKIPS") else pytest.skip)(reason)


def at(hours):
    return T0 + timedelta(hours=hours)


def result(name, value, hours=0, patient="p", **fields):
    return Result(patient, at(hours), name, value, **fields)


def panel(hours=0, patient="p", encounter="", **changes):
    values = (LABS | changes).items()
    return [result(name, value, hours, patient, encounter=encounter) for name, value in values if value is not None]


def manifest(names, scorer="custom", references=(), optional=(), **fields):
    inputs = [
        {
            "name": name,
            "unit": ANALYTES[name].unit,
            "reference": dict(references).get(name),
            "required": name not in optional,
        }
        for name in names
    ]
    usual = {
        "name": "local",
        "version": "1",
        "title": "A test model",
        "scorer": scorer,
        "inputs": inputs,
        "bands": [{"name": "low"}, {"name": "high", "at_least": 0.5}],
        "population": {"description": "Made-up adults"},
        "source": {"citation": "None", "patients": "Synthetic"},
    }
    return Manifest.model_validate(usual | fields)


def observation(name="ldh", value=None, **elements):
    unit = ANALYTES[name].unit
    resource = {
        "resourceType": "Observation",
        "id": name.replace("_", "-"),
        "status": "final",
        "code": {"coding": [{"system": LOINC, "code": CODES[name]}]},
        "subject": {"reference": "Patient/p"},
        "effectiveDateTime": "2020-03-01T08:00:00Z",
        "valueQuantity": {
            "value": value or LABS[name],
            "unit": unit,
            "system": "http://unitsofmeasure.org",
            "code": unit,
        },
    }
    return {key: value for key, value in (resource | elements).items() if value is not None}


def fhir_patient(**elements):
    return {"resourceType": "Patient", "id": "p", "birthDate": "1950-01-15", "gender": "male"} | elements


def fhir_panel(**elements):
    return [fhir_patient(), *(observation(name, **elements) for name in LABS)]


def bundle(resources, kind="collection"):
    entries = [each if "resourceType" not in each else {"resource": each} for each in resources]
    return {"resourceType": "Bundle", "type": kind, "entry": entries}


def ndjson(resources):
    return "".join(json.dumps(each) + "\n" for each in resources).encode()


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.split("\n") if line]


def wardwatch(*arguments, stdin=b"", cwd=None):
    done = subprocess.run([COMMAND, *map(str, arguments)], input=stdin, capture_output=True, cwd=cwd, check=False)
    assert b"Traceback" not in done.stderr, done.stderr.decode()
    return Run(done.returncode, done.stdout.decode(), done.stderr.decode())


def score(*arguments, model="lnlca", **more):
    return wardwatch("score", *arguments, "--model", model, "--format", "jsonl", **more)


def simulated(patients=1500, seed=0, site="a", shift=0.0):
    """Synthetic patients whose risk follows age, LDH and CRP. Their sodium, AST and platelets mean nothing."""
    import numpy as np

    from wardwatch.training.data.dataset import Dataset

    random = np.random.default_rng(seed)
    columns = {"age": random.integers(25, 95, patients), "sodium": random.normal(138, 4, patients).round()}
    for name, median in {"ldh": 330, "crp": 60, "ast": 35, "platelets": 220, "lymphocytes_abs": 1}.items():
        columns[name] = (median * random.lognormal(0, 0.4, patients)).round(2)
    columns["sex"] = random.integers(2, size=patients)
    log_odds = (
        shift
        - 1.3
        + 0.05 * (columns["age"] - 60)
        + 2 * np.log(columns["ldh"] / 330)
        + 1.5 * np.log(columns["crp"] / 60)
    )
    return Dataset.of(columns, random.random(patients) < 1 / (1 + np.exp(-log_odds)), site)


ABOUT = manifest(["age"]).model_dump(include={"name", "title", "bands", "population", "source"})
