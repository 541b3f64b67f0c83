"""Files from real servers and from the specification."""

from collections import Counter

from support import score, wardwatch


def test_every_file_is_read_or_refused_with_a_reason(samples):
    run = wardwatch("inspect", samples, "--format", "jsonl")
    unreadable = run.err.split("Unreadable (8):\n")[1].splitlines()
    assert run.status == 1
    assert Counter(line.split(": ")[1][:15] for line in unreadable) == {"FHIR XML is not": 7, "found no header": 1}
    assert all(row["reason"] for row in run.rows if row["verdict"] != "used")
    assert Counter(row["verdict"] for row in run.rows)["used"] > 19_000
    assert score(samples).status == 1


def test_the_vendors_wrong_units_are_refused(samples):
    rows = wardwatch("inspect", samples / "cerner-sandbox", samples / "epic-sandbox", "--format", "jsonl").rows
    wrong = [
        row for row in rows if (row["analyte"], row["as_sent"]["unit"]) in [("potassium", "g/dL"), ("wbc", "10*3/mL")]
    ]
    assert Counter((row["analyte"], row["verdict"]) for row in wrong) == {
        ("potassium", "refused"): 41,
        ("wbc", "refused"): 1,
    }
    assert all("is not a unit" in row["reason"] for row in wrong)


def test_syntheas_adult_inpatients_get_trajectories(samples):
    run = score(samples / "synthea-covid")
    scored = Counter(row["patient"] for row in run.rows if row["status"] == "scored")
    children = {row["patient"] for row in run.rows if row["inputs"]["age"]["value"] < 18}
    assert (run.status, len(scored), len(children)) == (0, 22, 2)
    assert min(scored.values()) >= 3
    assert not children & set(scored)
