"""Records that bear on a patient in another bucket give what they give in one ward."""

from contextlib import closing
from dataclasses import dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import at, result
from wardwatch.adapters.batch import run
from wardwatch.adapters.batch.workers import LocalWorkers
from wardwatch.adapters.files.report import Report
from wardwatch.engine.records import Location, Patient, Specimen, Stay
from wardwatch.engine.timeline.filing import Charts

PATIENTS = st.sampled_from("abcde")
SPECIMENS = st.sampled_from(["s1", "s2", "s3"])
VERSIONS = st.sampled_from("123")
HOURS = st.integers(0, 5)
KINDS = st.sampled_from([(("", "serum"),), (("", "pleural fluid"),)])
RECORDS = st.one_of(
    st.builds(result, st.just("ldh"), st.integers(200, 900), HOURS, PATIENTS, specimen_id=SPECIMENS),
    st.builds(result, st.just("crp"), st.integers(5, 90), HOURS, PATIENTS, encounter=PATIENTS.map("{}:v".format)),
    st.builds(Specimen, SPECIMENS, PATIENTS | st.just(""), KINDS, version=VERSIONS),
    st.builds(Specimen, st.just("s4"), PATIENTS, KINDS, version=VERSIONS, identifiers=st.tuples(SPECIMENS)),
    st.builds(result, st.just("ldh"), st.integers(200, 900), HOURS, PATIENTS, id=st.just("listed"), version=VERSIONS),
    st.builds(
        Specimen, st.just("report"), PATIENTS, version=VERSIONS, results=st.just(("listed",)), specimen_id=SPECIMENS
    ),
    st.builds(Patient, PATIENTS, replaces=st.tuples(PATIENTS), version=VERSIONS),
    st.builds(Patient, PATIENTS, replaced_by=PATIENTS, version=VERSIONS),
    PATIENTS.map(lambda name: Stay(f"{name}:v", name, at(0))),
    st.tuples(PATIENTS, PATIENTS).map(
        lambda pair: Stay(f"{pair[0]}:v", pair[0], event="renumber", earlier_id=f"{pair[1]}:v", moved_from=pair[1])
    ),
    st.just(Location("ward")),
)


def verdicts(charts):
    for chart in charts:
        if chart.readings:
            yield chart.patient, (chart.patient, sorted((r.result.id, r.reason, r.stay) for r in chart.readings))


@dataclass
class Verdicts:
    records: list

    def charts(self):
        return Charts()

    def read(self, portions, report):
        yield self.records

    def start(self, part):
        return self

    def pieces(self, batch):
        return verdicts(batch)

    def finish(self):
        return None


@settings(max_examples=200)
@given(st.lists(RECORDS, min_size=6, max_size=20))
def test_the_smallest_parts_give_what_one_ward_gives(records):
    charts = Charts()
    charts.add(records)
    expected = [piece for _, piece in verdicts(map(charts.chart, charts.patients()))]
    with pytest.MonkeyPatch.context() as patch, closing(LocalWorkers(1)) as workers:
        patch.setattr(run, "_MOST_RESULTS_PER_PART", 1)
        patch.setattr(run, "_BUCKETS_FOR_A_PIPE", 32)
        batch = run.Run(Verdicts(records), ["-"], workers, lambda _: None)
        batch.read(Report())
        batch.work()
        assert list(batch.pieces()) == expected
