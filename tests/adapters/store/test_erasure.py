"""Pruning and erasing remove all of one patient, and nothing of another."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from live import ILL, NOW, WELL, admitted, concept, labs, stay
from messages import adt, message, oru, pid, segment, stamp
from servers import wait_for
from sqlalchemy import select
from stored_ward import StoredWard

from support import fhir_patient
from wardwatch.adapters.store import erasure, queries, schema
from wardwatch.adapters.store.database import StoreError


@pytest.fixture
def ward(database):
    with StoredWard(database) as ward:
        yield ward


def everything(ward):
    """Return all that is stored, apart from the drift baseline's values, which name no patient."""
    tables = [table for table in schema.metadata.tables.values() if table is not schema.drift]
    with ward.monitor.database.reading() as connection:
        return repr([connection.execute(select(table)).all() for table in tables])


def test_a_patient_who_is_readmitted_during_a_prune_is_kept(ward, monkeypatch):
    for patient in ("gone", "p"):
        ward.push(fhir_patient(id=patient), stay(patient, end=20), *labs(WELL, 30, patient))
    ward.news()

    def list_and_readmit(*arguments):
        listed = queries.patients_where(*arguments)
        ward.push(stay(start=2, name="again"))
        return listed

    monkeypatch.setattr(erasure, "patients_where", list_and_readmit)
    assert erasure.prune(ward.monitor.database, NOW.timestamp() + 1) == 1
    assert (ward.values("crp", "gone"), ward.values("crp")) == ([], [5])


@pytest.mark.parametrize("erased_first", [True, False], ids=["from the erased", "to the erased"])
def test_a_result_that_moved_leaves_nothing_under_the_other_patient(ward, erased_first):
    ward.push(*admitted("erased"), *admitted("other"))
    owners = ["erased", "other"] if erased_first else ["other", "erased"]
    for owner in owners:
        values = ILL | {"ldh": 777.25 if owner == "erased" else 800}
        ward.push(*labs(values, 2, subject={"reference": f"Patient/{owner}"}))
    ward.news()
    assert erasure.erase(ward.monitor.database, ["erased"]) == 1
    ward.news()
    assert "erased" not in everything(ward)
    assert "777.25" not in everything(ward)
    assert ward.values("ldh", "other") == ([800] if erased_first else [])


def test_deleted_unmapped_and_merged_records_go_too(ward):
    ward.push(*admitted("erased"), *labs(ILL | {"ldh": 777.25}, 2, "erased"), *admitted("other"))
    ward.push(labs(WELL, 1, "erased", code=concept("urn:lab", "X"))[0])
    ward.push({"request": {"method": "DELETE", "url": "Observation/erased-2-1"}})
    ward.push(fhir_patient(id="erased", link=[{"type": "replaced-by", "other": {"reference": "Patient/other"}}]))
    ward.news()
    assert ward.values("ldh", "other") == [777.25]
    assert erasure.erase(ward.monitor.database, ["erased"]) == 1
    ward.news()
    assert "777.25" not in everything(ward)
    assert "erased" not in everything(ward)


def test_a_patient_with_only_unmapped_results_can_be_erased(ward):
    ward.push(labs(WELL, 1, code=concept("urn:lab", "X"))[0])
    assert [erasure.erase(ward.monitor.database, ["p"]) for _ in range(2)] == [1, 0]


def test_a_long_reader_blocks_no_intake_and_the_log_is_wiped_after_it(tmp_path, monkeypatch):
    monkeypatch.setattr(erasure, "_READER_WAIT_SECONDS", 2)
    path = tmp_path / "ward.db"
    with StoredWard(path) as ward, closing(sqlite3.connect(path)) as reader, ThreadPoolExecutor() as pool:
        ward.push(*admitted("erased"), *labs(ILL, 2, "erased"))
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM records").fetchall()
        erasing = pool.submit(erasure.erase, ward.monitor.database, ["erased"])
        wait_for(lambda: ward.monitor.assessments("erased") is None)
        started = time.monotonic()
        ward.push(*admitted(), *labs(ILL, 2))
        assert time.monotonic() - started < 1.5
        with pytest.raises(StoreError, match="still hold them"):
            erasing.result()
        reader.rollback()
        ward.news()
        assert [each.name for each in tmp_path.glob("ward.db*") if b"erased" in each.read_bytes()] == []


def move_a_stay(ward):
    """Admit `wrong` with labs that alert, and then move that stay to `right`."""
    ward.send(adt("A01", -9, "wrong", start=NOW), oru(ILL | {"ldh": 777.25}, -8, "wrong", start=NOW))
    visit = segment("PV1", f2="I", f19="v1")
    ward.send(message("ADT^A45", stamp(-5, NOW), pid("right"), "MRG|wrong^^^HOSP^MR||||v1", visit))
    ward.news()


@pytest.mark.parametrize("how", ["erase", "prune"])
def test_a_moved_stay_outlives_the_record_that_it_came_from(ward, how):
    move_a_stay(ward)
    alerts = ward.monitor.alerts()
    database = ward.monitor.database
    assert (erasure.erase(database, ["wrong"]) if how == "erase" else erasure.prune(database, NOW.timestamp() + 1)) == 1
    assert ward.news() == []
    assert (ward.values("ldh", "right"), ward.monitor.alerts()) == ([777.25], alerts)
    assert "wrong" not in everything(ward)


def test_a_moved_stay_is_erased_with_the_patient_who_now_has_it(ward):
    move_a_stay(ward)
    assert erasure.erase(ward.monitor.database, ["right"]) == 1
    assert ward.news() == []
    assert "right" not in everything(ward)
    assert "777.25" not in everything(ward)
