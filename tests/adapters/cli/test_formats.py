"""The formats that are written from a table's columns say what its assessments do."""

import csv
import io

import pyarrow.parquet
import pytest

from wardwatch.adapters import fhir
from wardwatch.adapters.cli.explained import explained
from wardwatch.adapters.synthetic.general_ward import synthetic_ward
from wardwatch.adapters.tables.writer import as_arrow, csv_header, csv_lines, write_parquet
from wardwatch.engine import Ward
from wardwatch.engine.bedside.findings import News2


@pytest.fixture(params=["lnlca", "covid-pooled"], scope="module")
def table(request):
    ward = Ward(request.param)
    ward.charts.add(fhir.read(synthetic_ward()))
    return ward.table(ward.charts.batch(ward.charts.patients()))


def test_a_table_is_explained_as_each_assessment_is(table):
    for row, together in enumerate(explained(table)):
        alone = table.assessment(row)
        assert (together.id, together.next_test) == (alone.id, alone.next_test)
        assert together.interval == pytest.approx(alone.interval)
        assert together.explain().contributions == pytest.approx(alone.explain().contributions)


def test_parquet_and_csv_hold_the_values_of_each_assessment(table):
    file = io.BytesIO()
    write_parquet([as_arrow(table)], file)
    stored = pyarrow.parquet.read_table(file).to_pylist()
    printed = csv.DictReader([csv_header(table.model.inputs).decode(), *csv_lines(table)])
    for each, typed, text in zip(map(table.assessment, range(len(table))), stored, printed, strict=True):
        expected = {name: each.inputs[name].value if name in each.inputs else None for name in table.model.inputs}
        expected |= {name: getattr(each, name) for name in ("id", "patient", "status", "probability", "band", "reason")}
        assert {name: typed[name] for name in expected} == expected
        assert [text[name] for name in expected] == ["" if value is None else str(value) for value in expected.values()]
        assert [typed[name] for name in ("trigger", "outcome", "news2")] == [each.trigger, each.outcome, each.news2]
        news2 = each.bedside.news2 or News2(points=0, band=None)
        assert (typed["news2_band"], text["news2_missing"]) == (news2.band, " ".join(news2.missing))
        assert typed["critical"] == text["critical"] == " ".join(each.critical)
        assert (typed["time"], typed["drivers"]) == (each.time, ", ".join(each.explain().drivers()))
