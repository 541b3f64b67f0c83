import os
from pathlib import Path

import pytest
from faulty_server import FaultyServer
from hypothesis import HealthCheck, settings
from servers import medplum_server, postgres_server, sekmet_server
from stored_ward import webhook

from support import skip_or_fail, wardwatch
from wardwatch.training.cohorts import POOLED
from wardwatch.training.data.admissions import load_dataset

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # skl2onnx may import ONNX Runtime before wardwatch does

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def _data(part):
    folder = os.environ.get("WARDWATCH_DATA")
    if not folder or not Path(folder, part).is_dir():
        skip_or_fail(f"set WARDWATCH_DATA to a folder that holds {part}/")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def data():
    return _data("cohorts")


@pytest.fixture(scope="session")
def samples():
    return _data("samples/fhir") / "samples" / "fhir"


@pytest.fixture(scope="session")
def tongji_fhir(data, tmp_path_factory):
    """The folders `first` and `serial`."""
    folder = tmp_path_factory.mktemp("tongji")
    for name, flags in (("first", ["--first"]), ("serial", [])):
        assert wardwatch("export", "tongji", "--data", data, "--out", folder / name, *flags).status == 0
    return folder


@pytest.fixture(scope="session")
def pooled(data):
    return load_dataset(POOLED, data)


@pytest.fixture(scope="session")
def divine(data):
    return load_dataset(["divine-wave1"], data)


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    return (
        str(tmp_path / "ward.db") if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()
    )


@pytest.fixture
def ehr():
    with FaultyServer() as server:
        yield server


@pytest.fixture
def sekmet(tmp_path):
    with sekmet_server(tmp_path) as url:
        yield url


@pytest.fixture
def medplum():
    with medplum_server() as url:
        yield url


@pytest.fixture
def hook(tmp_path):
    with webhook(tmp_path) as server:
        yield server
