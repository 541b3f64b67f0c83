import csv
import gzip
import io
import json
import random
import subprocess

import pytest

from support import COMMAND, bundle, equation_9, fhir_panel, fhir_patient, ndjson, observation, score, wardwatch
from wardwatch.adapters.cli import terminal
from wardwatch.adapters.fhir.export import resource
from wardwatch.adapters.synthetic.ward import synthetic_records
from wardwatch.engine import shipped_models

PANEL = ndjson(fhir_panel())
HOSTILE = "=cmd|'/c x'!A1;=1+1\x1b]0;x\x07\u202e\n[bold]"


def test_jsonl_from_standard_input():
    run = score("-", stdin=gzip.compress(PANEL))
    (row,) = run.rows
    assert run.status == 0
    assert row["inputs"]["ldh"] == {"value": 420, "unit": "U/L", "time": row["time"], "source": "Observation/ldh"}
    expected = {
        "patient": "p",
        "encounter": None,
        "time": "2020-03-01T08:00:00Z",
        "model": "lnlca",
        "model_version": "1.0",
    }
    expected |= {
        "status": "scored",
        "probability": equation_9(),
        "band": "high",
        "missing": [],
        "imputed": [],
        "warnings": [],
    }
    assert {key: row[key] for key in expected} == expected
    assert set(row["explanation"]["contributions"]) == set(row["inputs"])


def test_the_default_model_gives_an_interval_and_the_next_test_in_every_format():
    (row,) = wardwatch("score", "-", "--format", "jsonl", stdin=PANEL).rows
    low, high = row["interval"]
    assert (row["model"], low < row["probability"] < high, row["next_test"] in row["imputed"]) == (
        "covid-pooled",
        True,
        True,
    )
    table, spreadsheet, fhir = (
        wardwatch("score", "-", "--format", each, stdin=PANEL).out for each in ("table", "csv", "fhir")
    )
    assert all(f"{100 * low:.0f} to {high:.0%}" in text for text in (table, fhir))
    assert f'{low},{high},"{row["next_test"]}"' in spreadsheet


def test_exit_status_tells_all_part_or_nothing(tmp_path):
    partly = score("-", stdin=PANEL + b"{broken\n")
    assert (partly.status, len(partly.rows)) == (1, 1)
    assert "standard input line 6: JSON is malformed" in partly.err
    assert score("-", tmp_path / "absent.json", stdin=PANEL).status == 1
    assert score("-", stdin=json.dumps(bundle([])).encode()).status == 0
    for nothing in (score("-"), score("-", stdin=b"{broken"), score(tmp_path), score(tmp_path / "absent.json")):
        assert (nothing.status, nothing.out) == (2, "")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "nope"], "shipped model"),
        (["--timezone", "Nowhere"], "unknown time zone"),
        (["--config", "absent.toml"], "absent.toml"),
        (["--encoding", "hex"], "unknown encoding"),
    ],
)
def test_a_wrong_option_gets_a_message(options, message):
    run = wardwatch("score", "-", *options, stdin=PANEL)
    assert (run.status, run.out) == (2, "")
    assert message in run.err


def test_the_summary_counts_what_was_not_used_with_place_and_reason_but_no_value():
    extra = [observation(id=f"x{n}", value=98765) for n in range(2)] + [
        observation(id="y", code={"coding": [{"code": "Z"}]})
    ]
    err = score("-", stdin=PANEL + ndjson(extra)).err
    assert "7 results: 4 used, 2 refused, 1 ignored" in err
    assert "2 × ldh: outside what is possible (20 to 50000 U/L) (first at standard input line 6)" in err
    assert "1 × Z unmapped code (first at standard input line 8)" in err
    assert "98765" not in err


def test_inspect_gives_each_result_a_verdict_in_the_files_order(tmp_path):
    local = observation("crp", code={"coding": [{"system": "urn:lab", "code": "PCR"}]}, valueQuantity={"value": 9.5})
    feed = ndjson([local, observation(status="cancelled"), observation("lymphocytes_pct", subject=None)])
    fields = ("source", "patient", "code", "analyte", "value", "verdict", "reason")

    def rows(*options):
        return [
            tuple(row[key] for key in fields)
            for row in wardwatch("inspect", "-", "--format", "jsonl", *options, stdin=feed).rows
        ]

    assert rows() == [
        ("Observation/crp", "p", "urn:lab|PCR", None, None, "ignored", "unmapped code"),
        ("Observation/ldh", "p", "http://loinc.org|2532-0", "ldh", None, "refused", "withdrawn (cancelled)"),
        (
            "Observation/lymphocytes-pct",
            None,
            "http://loinc.org|736-9",
            "lymphocytes_pct",
            None,
            "refused",
            "no patient",
        ),
    ]
    (tmp_path / "site.toml").write_text('[[codes]]\nsystem = "urn:lab"\ncode = "PCR"\ninput = "crp"\nunit = "mg/dL"\n')
    assert rows("--config", tmp_path / "site.toml")[0][3:] == ("crp", 95, "used", None)


def test_the_table_ranks_patients_and_shows_trend_drivers_and_who_cannot_be_scored():
    table = "patient,time,age,ldh,crp,lymphocytes_pct,neutrophils_pct\n"
    table += (
        "a,2020-03-01 08:00,40,200,5,30,60\nb,2020-03-01 08:00,70,250,20,20,70\nb,2020-03-02 08:00,70,700,95,12,81\n"
    )
    table += "c,2020-03-01 08:00,70,420,95,12,81\nc,2020-03-09 08:00,70,,95,12,81\n"
    lines = [
        " ".join(line.split())
        for line in wardwatch("score", "-", "--model", "lnlca", stdin=table.encode()).out.splitlines()
    ]
    assert lines[4:9] == [
        "b 95% high up from 11% 2020-03-02 08:00 LDH 700 U/L, age 70, CRP 95 mg/L",
        "a <1% low first 2020-03-01 08:00 nothing stands out",
        "",
        "Cannot score Because",
        "c missing ldh; the last ldh is too old to use; last scored 71% at 2020-03-01 08:00",
    ]


def test_text_from_a_feed_stays_text():
    feed = ndjson(
        [
            *fhir_panel(subject={"reference": HOSTILE}),
            fhir_patient(id=HOSTILE),
            observation(valueQuantity={"value": 1, "unit": HOSTILE}),
        ]
    )
    runs = [wardwatch(*command, "-", stdin=feed) for command in (["score"], ["inspect"], ["score", "--format", "csv"])]
    for run in runs:
        assert "[bold]" in run.out
        assert (run.out + run.err).replace("\n", "").isprintable()
    row = next(csv.DictReader(io.StringIO(runs[-1].out)))
    assert row["patient"].startswith("'=cmd")


def test_csv_has_a_row_per_panel_with_its_inputs():
    (row,) = csv.DictReader(
        io.StringIO(wardwatch("score", "-", "--model", "lnlca", "--format", "csv", stdin=PANEL).out)
    )
    assert (float(row["probability"]), row["band"], float(row["ldh"])) == (equation_9(), "high", 420)


@pytest.mark.parametrize("model", shipped_models())
def test_the_demo_is_labelled_synthetic_and_is_what_score_gives(model, tmp_path):
    demo = wardwatch("demo", "--model", model, "--format", "jsonl", "--out", tmp_path)
    assert "SYNTHETIC" in demo.err
    assert any(row["status"] == "scored" for row in demo.rows)
    assert demo.rows == score(tmp_path, model=model).rows
    assert all(b"HTEST" in line for path in tmp_path.iterdir() for line in path.read_bytes().splitlines())


def test_models_lists_and_shows_cards():
    assert [line.split()[0] for line in wardwatch("models").out.splitlines()[1:]] == shipped_models()
    assert "covid-pooled (default)" in wardwatch("models").out
    assert "0.0070514" in wardwatch("models", "lnlca").out


@pytest.fixture(scope="module")
def messy_ward(tmp_path_factory):
    """Shuffled over three files, with corrections that cross patients, deletions and broken lines."""
    folder, chance = tmp_path_factory.mktemp("ward"), random.Random(0)
    resources = [resource(record) | {"meta": {"versionId": "1"}} for record in synthetic_records(30)]
    for each in chance.sample([each for each in resources if each["resourceType"] == "Observation"], 400):
        moved = each | {
            "meta": {"versionId": "2"},
            "subject": {"reference": f"Patient/synthetic-{chance.randint(10, 30)}"},
        }
        deleted = bundle([{"request": {"method": "DELETE", "url": f"Observation/{each['id']}"}}])
        resources.append(chance.choice([moved, deleted, each, {"broken": 1}]))
    chance.shuffle(resources)
    (folder / "a.ndjson").write_bytes(ndjson(resources[:1500]))
    (folder / "b.ndjson.gz").write_bytes(gzip.compress(ndjson(resources[1500:2500])))
    (folder / "c.ndjson").write_text(json.dumps(bundle(resources[2500:]), indent=1))
    return folder


@pytest.mark.parametrize("output", ["jsonl", "table", "csv", "fhir"])
def test_several_processes_give_what_one_gives(messy_ward, output):
    one, three = (wardwatch("score", messy_ward, "--format", output, "--jobs", jobs) for jobs in (1, 3))
    assert "replaced or withdrawn" in one.err
    assert (one.status, one.out) == (three.status, three.out)
    assert one.err.split(" panels of ")[1] == three.err.split(" panels of ")[1]


def test_a_closed_pipe_ends_the_run_quietly(messy_ward):
    command = [COMMAND, "score", messy_ward, "--format", "fhir", "--jobs", "2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(10)
        process.stdout.close()
        assert b"Error" not in process.stderr.read()


def test_progress_appears_only_once_a_run_is_long(monkeypatch, capsys):
    now = [0]
    monkeypatch.setattr(terminal, "monotonic", lambda: now[0])
    progress = terminal.Progress()
    for now[0] in (1, 3, 4, 14):
        progress.show(f"at {now[0]}")
    assert capsys.readouterr() == ("", "at 3\nat 14\n")
