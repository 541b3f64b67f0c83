"""Results are the same as a table as they are one by one."""

from datetime import datetime
from math import nan

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from support import at
from wardwatch.engine.records import Deletion, Diagnosis, OrderWithdrawal, Patient, Result, Specimen
from wardwatch.engine.records.table import ResultTable
from wardwatch.engine.timeline.filing import Charts

PATIENTS = st.sampled_from(["a", "b", "c", ""])
RESULTS = st.builds(
    Result,
    patient=PATIENTS,
    time=st.sampled_from([at(0), at(5), "2020-03-01", datetime(2020, 10, 25, 2, 30, fold=1), None]),
    code=st.sampled_from(["ldh", "crp", (("", "unknown"),), ()]),
    value=st.sampled_from([40.0, 300.0, 1e9, nan, ">160", None]),
    id=st.sampled_from(["", "", *"123456789"]),
    status=st.sampled_from(["final", "final", "corrected", "entered-in-error"]),
    version=st.sampled_from(["", "1", "2"]),
    updated=st.sampled_from([None, "2020-01-01T00:00:00Z", "2021-01-01T00:00:00.5+01:00", "2021", "never"]),
    specimen_id=st.sampled_from(["", "", "s1", "s2"]),
    filler_number=st.sampled_from(["", "f1"]),
    recurs=st.booleans(),
    position=st.integers(0, 9),
)
OTHERS = st.one_of(
    st.builds(Patient, st.sampled_from("abc"), replaced_by=PATIENTS),
    st.builds(Specimen, st.just("s1"), PATIENTS, st.just((("", "pleural fluid"),))),
    st.builds(OrderWithdrawal, patient=PATIENTS, id=st.just("f1:"), version=st.just("3"), filler_number=st.just("f1")),
    st.builds(Deletion, id=st.sampled_from("123"), version=st.sampled_from("13")),
    st.builds(Diagnosis, patient=PATIENTS, id=st.sampled_from("123"), time=st.just(at(0)), code=st.just("cancer")),
)


def as_columns(results):
    return ResultTable.of(results).take(np.arange(len(results)))


@given(st.lists(st.lists(RESULTS, max_size=5), min_size=1, max_size=4))
def test_joined_tables_give_back_every_field(lists):
    table = ResultTable.joined(list(map(as_columns, lists)))
    results = [result for each in lists for result in each]
    assert repr(table.results()) == repr(results)


def verdicts(batch):
    return [sorted(map(repr, chart.readings)) for chart in batch]


@settings(max_examples=300)
@given(st.lists(RESULTS, max_size=12), st.lists(OTHERS, max_size=2), st.lists(RESULTS | OTHERS, max_size=2))
def test_results_in_columns_give_the_charts_that_filing_every_result_gives(results, others, later):
    patients = ["", "a", "b", "c"]
    filed = Charts()
    filed.add([*others, *results])
    in_columns = Charts()
    in_columns.add(others)
    in_columns.add_columns(as_columns(results))
    assert in_columns.patients() == filed.patients()
    assert verdicts(in_columns.batch(patients)) == verdicts(filed.batch(patients))
    for patient in patients:
        assert verdicts(in_columns.batch([patient])) == verdicts(filed.batch([patient]))
        assert sorted(map(repr, in_columns.records_of(patient))) == sorted(map(repr, filed.records_of(patient)))
        assert sorted(map(repr, in_columns.current(patient))) == sorted(map(repr, filed.current(patient)))

    filed.add(later)
    in_columns.add(later)
    assert verdicts(in_columns.batch(patients)) == verdicts(filed.batch(patients))
