"""Times wardwatch beside what a user would pick instead, in one run. All input is synthetic."""

import argparse
import csv
import json
import platform
import subprocess
import sys
import tempfile
import time
import timeit
from datetime import timedelta
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
from fhir.resources.R4B.observation import Observation
from skl2onnx import to_onnx
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from trained import folded_gnam

from wardwatch.adapters.demo import START
from wardwatch.adapters.fhir.export import resource, write_ndjson
from wardwatch.engine import Patient, Result, Stay, load
from wardwatch.engine.models.onnx import open_session
from wardwatch.engine.terminology.codes import LOINC

WARDWATCH = Path(sys.executable).with_name("wardwatch")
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
PANELS_PER_PATIENT = 10


def show(work, ours, peer, theirs):
    def said(seconds):
        return f"{seconds * 1e6:.2f} µs" if seconds < 1e-3 else f"{seconds:.3f} s"

    print(f"| {work} | {said(ours)} | {peer} | {said(theirs)} | {theirs / ours:.1f}x |", flush=True)


def per_call(function, calls, repeat=7):
    return min(timeit.repeat(function, number=calls, repeat=repeat)) / calls


def command(*arguments, repeat=3):
    def run():
        subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    return min(timeit.repeat(run, number=1, repeat=repeat))


def single_and_many():
    model = load("lnlca")
    formula = model.scorer.formula
    peer = LogisticRegression()
    peer.coef_ = np.array([[formula.coefficients[name] for name in model.inputs]])
    peer.intercept_, peer.classes_ = np.array([formula.intercept]), np.array([0, 1])
    values = {"age": 70, "ldh": 420.0, "crp": 95.0, "lymphocytes_pct": 12.0, "neutrophils_pct": 81.0}
    row = np.array([[values[name] for name in model.inputs]], dtype=np.float32)
    session = open_session(to_onnx(peer, row, options={"zipmap": False}).SerializeToString())
    feed = {session.get_inputs()[0].name: row}
    assert abs(session.run(["probabilities"], feed)[0][0, 1] - model.score(values).probability) < 1e-6
    bare = per_call(lambda: session.run(["probabilities"], feed), 20_000)
    show("one `lnlca` call", per_call(lambda: model.score(values), 20_000), "ONNX Runtime, array ready", bare)
    with_unit = values | {"crp": (9.5, "mg/dL")}
    show("the same, converting a unit", per_call(lambda: model.score(with_unit), 20_000), "the same", bare)

    random = np.random.default_rng(0)
    columns = {spec.name: random.uniform(*spec.training_range, 1_000_000) for spec in model.manifest.inputs}
    theirs = per_call(lambda: peer.predict_proba(np.column_stack(list(columns.values()))), 1)
    show("a million rows, `score_many`", per_call(lambda: model.score_many(columns), 1), "scikit-learn", theirs)


def trained_models():
    for rows, ours, theirs in folded_gnam(per_call):
        show(f"folded GNAM in ONNX Runtime, {rows:,} at a time", ours, "its 500 networks in ONNX Runtime", theirs)
    values = {"age": 70, "sex": "male", "crp": 95.0, "lymphocytes_abs": 0.8, "wbc": 7.0, "platelets": 200.0}
    values |= {"creatinine": 1.2, "urea_nitrogen": 25.0, "ast": 50.0, "spo2": 92.0}
    for name in ("covid-pooled", "cart", "gnam", "dnn", "blood5"):
        model, random = load(name), np.random.default_rng(0)
        given = {key: value for key, value in values.items() if key != "sex"}
        columns = {key: value * random.uniform(0.8, 1.05, 1_000_000) for key, value in given.items()}
        matrix = np.column_stack(list(columns.values()))
        peer = make_pipeline(SimpleImputer(), HistGradientBoostingClassifier(early_stopping=False))
        peer.fit(matrix[:5000], random.random(5000) < 0.2)
        single, many = (
            per_call(partial(peer.predict_proba, matrix[:1]), 200),
            per_call(partial(peer.predict_proba, matrix), 1, 2),
        )
        show(
            f"one `{name}` call",
            per_call(partial(model.score, values), 1000),
            "scikit-learn's booster with its imputer",
            single,
        )
        show(f"a million rows, `{name}`", per_call(partial(model.score_many, columns), 1, 2), "the same", many)


def write_ward(folder, panels):
    """Panels of all patients interleaved, and versioned, as a server exports them."""
    random, patients = Random(0), range(panels // PANELS_PER_PATIENT)

    def resources(table):
        table.writerow(["patient", "time", "age", *(f"{name} ({unit})" for name, _, unit, _, _ in LABS)])
        for number in patients:
            yield resource(Patient(f"p{number}", f"{1930 + number % 60}-01-01", "female"))
            yield resource(Stay(f"e{number}", f"p{number}", START))
        for day in range(PANELS_PER_PATIENT):
            for number in patients:
                drawn = START + timedelta(days=day, seconds=random.randrange(40_000))
                values = [round(random.uniform(low, high), 1) for *_, low, high in LABS]
                table.writerow([f"p{number}", drawn.isoformat(), 90 - number % 60, *values])
                for (_, code, unit, _, _), value in zip(LABS, values, strict=True):
                    name = f"o{number}-{day}-{code}"
                    result = Result(f"p{number}", drawn, ((LOINC, code),), value, unit, name, encounter=f"e{number}")
                    stored = drawn + timedelta(milliseconds=random.randrange(3_600_000))
                    head = {
                        "resourceType": "Observation",
                        "id": name,
                        "meta": {"versionId": "1", "lastUpdated": stored},
                    }
                    yield head | resource(result)

    with (folder / "panels.csv").open("w", newline="") as file:
        write_ndjson(resources(csv.writer(file)), folder / "bulk")


def files(panels):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_ward(folder, panels)
        lines = (folder / "bulk" / "Observation.ndjson").read_bytes().splitlines()
        Observation.model_validate_json(lines[0])
        start = time.perf_counter()
        for line in lines:
            Observation.model_validate_json(line)
        theirs = time.perf_counter() - start
        with (folder / "bundle.json").open("wb") as file:
            everything = (line for path in (folder / "bulk").iterdir() for line in path.read_bytes().splitlines())
            entries = b",".join(b'{"resource":%b}' % line for line in everything)
            file.write(b'{"resourceType":"Bundle","type":"collection","entry":[%b]}' % entries)

        score = (WARDWATCH, "score", "--model", "lnlca", "--format", "jsonl")
        output = subprocess.run([*score, folder / "bulk"], check=True, capture_output=True).stdout.splitlines()
        assert [json.loads(line)["status"] for line in output] == ["scored"] * panels
        for form, path in (("NDJSON", "bulk"), ("one Bundle", "bundle.json"), ("a CSV of panels", "panels.csv")):
            work = f"`wardwatch score`, {len(lines):,} results as {form}"
            show(work, command(*score, folder / path), "`fhir.resources`, parsing alone", theirs)
        default = command(WARDWATCH, "score", "--format", "jsonl", folder / "bulk")
        show("the NDJSON with the default model", default, "the same", theirs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--panels", type=int, nargs="*", default=[1000, 60_000], help="of ten results each")
    print(f"Python {platform.python_version()} on {platform.machine()}\n")
    print("| Work | wardwatch | Peer | Peer's time | Ratio |\n|---|---|---|---|---|")
    single_and_many()
    trained_models()
    for count in parser.parse_args().panels:
        files(count)
