import gzip
import json
import weakref
from contextlib import closing

import msgspec
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import LABS, bundle, fhir_panel, fhir_patient, ndjson, observation, score, wardwatch
from wardwatch.adapters import fhir
from wardwatch.adapters.batch import run, spool, stages
from wardwatch.adapters.batch.parcels import Parcel
from wardwatch.adapters.batch.sources import ReadOptions, read_files
from wardwatch.adapters.batch.workers import LocalWorkers
from wardwatch.adapters.cli.formats import Format
from wardwatch.adapters.cli.score_job import ScoreJob
from wardwatch.adapters.fhir import reader
from wardwatch.adapters.fhir.export import resource, write_ndjson
from wardwatch.adapters.files.opening import Portion
from wardwatch.adapters.files.report import Report, in_order
from wardwatch.adapters.presentation.jsonl import as_json
from wardwatch.adapters.synthetic.ward import synthetic_records
from wardwatch.engine import Site, Ward, load
from wardwatch.engine.records.batches import each_record
from wardwatch.engine.timeline.filing import Charts

PATIENTS = st.sampled_from("abcdefg")


@st.composite
def resources(draw):
    """Few ids and patients, so that results move between patients, are deleted, and are merged."""
    name, version, patient = f"o{draw(st.integers(0, 11))}", str(draw(st.integers(1, 3))), draw(PATIENTS)
    kind, lab = draw(st.integers(0, 9)), draw(st.sampled_from(list(LABS)))
    if kind == 0:
        return bundle([{"request": {"method": "DELETE", "url": f"Observation/{name}"}, "response": {"etag": version}}])
    if kind < 3:
        link = [{"type": "replaced-by", "other": {"reference": f"Patient/{draw(PATIENTS)}"}}] * (kind - 1)
        return fhir_patient(id=patient, meta={"versionId": version}, link=link)
    subject = {"reference": f"Patient/{patient}"}
    return observation(lab, LABS[lab] + int(version), id=name, meta={"versionId": version}, subject=subject)


@settings(max_examples=150)
@given(st.lists(resources(), min_size=8, max_size=40))
def test_the_smallest_parts_give_what_one_ward_gives(tmp_path_factory, feed):
    (path := tmp_path_factory.getbasetemp() / "feed.ndjson").write_bytes(ndjson(feed))
    job, ward = ScoreJob(load("lnlca"), Site(), ReadOptions(), Format.JSONL, None), Ward("lnlca")
    ward.add(fhir.read(feed))
    with pytest.MonkeyPatch.context() as patch, closing(LocalWorkers(1)) as workers:
        for module, limit in (
            (run, "_SMALL_BUCKET"),
            (run, "_MOST_RESULTS_PER_PART"),
            (stages, "_RESULTS_PER_BATCH"),
            (stages, "_MOST_HELD"),
            (reader, "_BLOCK"),
        ):
            patch.setattr(module, limit, 1)
        patch.setattr(spool, "_IN_MEMORY", 999)
        batch = run.Run(job, [str(path)], workers, lambda _: None)
        batch.read(Report())
        batch.work()
        assert b"".join(batch.pieces()) == msgspec.json.Encoder().encode_lines(map(as_json, ward.assessments()))


def test_parcels_keep_every_field():
    records = [*synthetic_records(12), *fhir.read(fhir_panel())]
    for some in (records, records[:1], records[-1:], records[-1:] * 3):
        parcel = Parcel.unpack([Parcel.of(some).pack()])
        assert sorted(map(repr, each_record([parcel.results, *parcel.others]))) == sorted(map(repr, some))


@pytest.mark.parametrize("name", ["a.ndjson", "a.ndjson.gz"])
@given(
    block=st.integers(1, 2000),
    stripes=st.integers(2, 4),
    broken=st.sets(st.integers(2, 29)),
    end=st.sampled_from([b"\n", b"\r\n"]),
)
def test_stripes_read_each_line_once_and_name_it_rightly(tmp_path_factory, name, block, stripes, broken, end):
    lines = [b"{x" * (n % 3) if n in broken else json.dumps(observation(id=str(n))).encode() for n in range(30)]
    path, data = tmp_path_factory.getbasetemp() / name, b"\xef\xbb\xbf" + end.join(lines)
    path.write_bytes(gzip.compress(data) if name.endswith("gz") else data)
    reports, whole = [Report() for _ in range(stripes)], Report()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reader, "_BLOCK", block)
        batches = [
            read_files([Portion(str(path), n, stripes)], each, Site(), ReadOptions()) for n, each in enumerate(reports)
        ]
        records = [record for stripe in batches for batch in stripe for record in each_record(batch)]
    whole.absorb(reports)
    found = sorted((int(each.id.split("/")[1]) + 1, whole.located(each.place)) for each in records)
    assert found == [(n + 1, f"{path} line {n + 1}") for n in range(30) if n not in broken]
    assert [each.place for each in in_order(whole.unreadable)] == [
        f"{path} line {n + 1}" for n in sorted(broken) if n % 3
    ]


def test_output_to_a_file_a_url_and_parquet(tmp_path):
    assert wardwatch("demo", "--out", tmp_path / "in").status == 0
    expected = score(tmp_path / "in")
    assert score(f"file://{tmp_path}/in", "--out", f"file://{tmp_path}/out.jsonl").out == ""
    assert (tmp_path / "out.jsonl").read_text() == expected.out
    assert score(tmp_path / "in", "--out", tmp_path / "out.jsonl").status == 2
    assert (
        wardwatch("score", "in", "--model", "lnlca", "--format", "parquet", "--out", "table", cwd=tmp_path).status == 0
    )
    columns = ["id", "patient", "probability", "band", "reason"]
    table = pyarrow.parquet.read_table(tmp_path / "table", columns=columns)
    assert table.to_pylist() == [{name: row[name] for name in columns} for row in expected.rows]
    assert (tmp_path / "table" / "_SUCCESS").exists()


def test_each_batch_of_charts_is_freed_before_the_next_is_made(tmp_path, monkeypatch):
    write_ndjson(map(resource, synthetic_records(12)), tmp_path)
    monkeypatch.setattr(stages, "_RESULTS_PER_BATCH", 200)
    made = []
    still_held = []
    make_batch = Charts.batch

    def watched_batch(*arguments):
        still_held.extend(reference for reference in made if reference())
        batch = make_batch(*arguments)
        made.append(weakref.ref(batch))
        return batch

    monkeypatch.setattr(Charts, "batch", watched_batch)
    job = ScoreJob(load("lnlca"), Site(), ReadOptions(), Format.JSONL)
    with closing(LocalWorkers(1)) as workers:
        scoring = run.Run(job, list(map(str, tmp_path.iterdir())), workers, lambda _: None)
        scoring.read(Report())
        scoring.work()
    assert len(made) > 2
    assert not still_held
    assert not made[-1]()
