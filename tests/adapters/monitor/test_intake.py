"""What is stored equals what a ward in memory gives, however the records come."""

import random
import tempfile
from contextlib import contextmanager

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from strategies import BASE, STAYS, results

from support import SEVENTY, panel
from wardwatch.adapters.fhir import read
from wardwatch.adapters.monitor import Monitor, Settings
from wardwatch.adapters.presentation.jsonl import as_json
from wardwatch.adapters.store.database import Database
from wardwatch.engine import Ward
from wardwatch.engine.errors import SettingsError


@contextmanager
def monitoring(database, cohort="all"):
    monitor = Monitor(Settings(ward={"cohort": cohort, "database": database}))
    try:
        yield monitor
    finally:
        monitor.stop()


def assert_as_in_memory(monitor, records):
    for patient, assessments in Ward().add(records).items():
        stored = [{k: v for k, v in each.items() if k != "stale"} for each in monitor.assessments(patient) or ()]
        assert stored == [msgspec.json.decode(msgspec.json.encode(as_json(each))) for each in assessments]


@settings(max_examples=60)
@given(st.lists(results() | STAYS, max_size=25), st.integers(1, 6), st.randoms(use_true_random=True))
def test_any_order_batches_and_repeats(records, size, chance):
    # A live ward takes copies that have no version in their order of arrival, so these all have one.
    records = [replace(each, version=str(number)) for number, each in enumerate([*BASE, *records])]
    sent = chance.sample(records + records[::3], len(records + records[::3]))
    with tempfile.TemporaryDirectory() as folder, monitoring(f"{folder}/db") as monitor:
        for start in range(0, len(sent), size):
            monitor.receive(sent[start : start + size])
        assert_as_in_memory(monitor, records)


@pytest.mark.parametrize("source", ["cerner-sandbox", "epic-sandbox", "synthea-covid"])
def test_real_servers_files(samples, database, source):
    records = list(read(samples / source))
    with monitoring(database) as monitor:
        assert monitor.receive(records)
        # Cerner has a vital sign from 2099. Only the live ward has a clock to refuse it by.
        assert_as_in_memory(
            monitor, [each for each in records if not str(getattr(each, "time", "")).startswith("2099")]
        )


def test_the_default_cohort_finds_syntheas_covid_inpatients(samples, tmp_path):
    with monitoring(str(tmp_path / "db"), "covid") as monitor:
        patients = monitor.receive(read(samples / "synthea-covid"), history=True)
        assert sum(any(each["status"] == "scored" for each in monitor.assessments(name)) for name in patients) == 22


@pytest.mark.parametrize("name", ["a\0b", random.Random(0).randbytes(3000).hex()], ids=["null", "long"])
def test_an_id_that_cannot_be_stored_holds_up_nobody(database, name, caplog):
    with monitoring(database) as monitor:
        assert monitor.receive([*panel(patient=name), SEVENTY, *panel()]) == {"p"}
    assert "left out" in caplog.text


@pytest.mark.parametrize("url", ["postgresql://ward:sec@ret@127.0.0.1/ward", "postgresql://ward@127.0.0.1:port/ward"])
def test_a_malformed_database_url_is_refused_and_not_shown(url):
    with pytest.raises(SettingsError, match="cannot be read"):
        Database(url)
