"""A Dask scheduler and workers, each a process of its own."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import distributed
import pyarrow.parquet
import pytest
from servers import free_port, wait_for

from support import COMMAND, bundle, fhir_patient, ndjson, wardwatch
from wardwatch.adapters.batch.cluster import SharedSpool
from wardwatch.adapters.fhir.export import resource, write_ndjson
from wardwatch.adapters.synthetic.ward import synthetic_records
from wardwatch.engine import WardwatchError

DASK = Path(sys.executable).with_name("dask")
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def cluster(tmp_path):
    def start(*arguments):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = stack.enter_context(
            subprocess.Popen([DASK, *arguments, *LOOPBACK], cwd=tmp_path / "elsewhere", **quiet)
        )
        stack.callback(process.kill)
        return process

    (tmp_path / "elsewhere").mkdir()
    with ExitStack() as stack:
        address = f"tcp://127.0.0.1:{(port := free_port())}"
        start("scheduler", "--port", str(port))
        workers = {name: start("worker", address, "--nthreads", "1", "--no-nanny", "--name", name) for name in "ab"}
        with distributed.Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            yield address, client, workers


def test_a_cluster_that_loses_a_worker_gives_the_local_output(cluster, tmp_path):
    address, client, workers = cluster
    write_ndjson(map(resource, synthetic_records(1500)), tmp_path / "in")
    gone = [{"request": {"method": "DELETE", "url": f"Observation/synthetic-{n}-5-1988-5"}} for n in range(10, 99)]
    merged = fhir_patient(
        id="synthetic-20",
        meta={"versionId": "2"},
        link=[{"type": "replaced-by", "other": {"reference": "Patient/synthetic-21"}}],
    )
    (tmp_path / "in" / "later.ndjson").write_bytes(ndjson([bundle(gone), merged]) + b"{broken\n")
    source, out = f"file://{tmp_path}/in", tmp_path / "far"
    local = wardwatch("score", source, "--format", "parquet", "--out", "near", cwd=tmp_path)

    def parts_so_far():
        return len(list(tmp_path.glob(".*.unfinished/*.parquet")))

    with subprocess.Popen(
        [COMMAND, "score", source, "--cluster", address, "--out", f"file://{out}"], stderr=subprocess.PIPE
    ) as run:
        victim = next(key for key, each in client.scheduler_info()["workers"].items() if each["name"] == "a")
        wait_for(lambda: parts_so_far() and client.processing()[victim])
        workers["a"].kill()
        written = parts_so_far()
        assert not out.exists()
        said = run.communicate(timeout=120)[1].decode()
    assert (run.returncode, local.status) == (1, 1)
    assert said[said.index(" panels of") :] == local.err[local.err.index(" panels of") :]
    near, far = ({each.name: each.read_bytes() for each in folder.iterdir()} for folder in (tmp_path / "near", out))
    assert written < len(far) - 2
    assert near == far
    assert {each.stat().st_mode & 0o077 for each in (out, *out.iterdir())} == {0}
    assert pyarrow.parquet.read_table(out).num_rows > 8900
    assert not list(tmp_path.glob("*scratch*"))

    lines = ("score", "in", "--format", "jsonl", "--model", "dnn")
    (tmp_path / "in" / "Observation.ndjson").write_bytes(
        b"".join((tmp_path / "in" / "Observation.ndjson").read_bytes().splitlines(True)[:900])
    )
    assert wardwatch(*lines, "--cluster", address, "--out", "far.jsonl", cwd=tmp_path).status == 1
    assert (tmp_path / "far.jsonl").read_text() == wardwatch(*lines, cwd=tmp_path).out


def test_a_changed_scratch_file_is_not_used(tmp_path):
    spool = SharedSpool(str(tmp_path))
    first, second = spool.put([b"one", b"two"])
    next(tmp_path.iterdir()).write_bytes(b"onetwO")
    assert spool.get(first) == b"one"
    with pytest.raises(WardwatchError):
        spool.get(second)
