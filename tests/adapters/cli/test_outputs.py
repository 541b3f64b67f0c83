"""An output is for its owner only, appears only when whole, and replaces nothing."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import fsspec
import pytest

from support import COMMAND, wardwatch
from wardwatch.adapters.files.outputs import new_file, new_folder
from wardwatch.engine import InputError

# Runs the command, which sends itself a signal once it has made some of its output.
INTERRUPTED = """
import os, sys
from wardwatch.adapters.batch.run import Run
from wardwatch.adapters.cli import app

work, pieces, number = Run.work, Run.pieces, int(sys.argv.pop())

def interrupted_after_work(run):
    work(run)
    os.kill(os.getpid(), number)

def interrupted_in_printing(run):
    for count, piece in enumerate(pieces(run)):
        if count == 150:
            os.kill(os.getpid(), number)
        yield piece

Run.pieces = interrupted_in_printing
if "parquet" in sys.argv:
    Run.work = interrupted_after_work
app.main()
"""


@pytest.fixture
def labs(tmp_path):
    rows = (f"p{n},2020-03-01 08:00,{40 + n % 50},{20 + n},{400 - n},{n % 3 == 0}\n" for n in range(200))
    (tmp_path / "labs.csv").write_text("patient,time,age,crp,platelets,died\n" + "".join(rows))
    (tmp_path / "out").mkdir()
    return tmp_path / "labs.csv"


@pytest.mark.parametrize("chosen", ["csv", "parquet"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_nothing_under_the_name(labs, chosen, number):
    out = labs.parent / "out"
    command = [sys.executable, "-c", INTERRUPTED, "score", labs, "--format", chosen, "--out", out / "a", str(number)]
    done = subprocess.run(
        command, capture_output=True, umask=0, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    assert done.returncode in (-number, 128 + number)
    left = [(each.name.endswith(".unfinished"), each.stat().st_mode & 0o077) for each in out.iterdir()]
    assert left == ([(True, 0)] if number == signal.SIGKILL else [])


@pytest.mark.parametrize(
    "command", [["score", "--format", "jsonl"], ["score", "--format", "parquet"], ["validate"]], ids=" ".join
)
def test_a_full_disk_leaves_nothing(labs, command):
    done = subprocess.run(
        [COMMAND, *command, labs, "--out", labs.parent / "out" / "a"],
        capture_output=True,
        # The limit would also cut short the caches that Python and matplotlib write.
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "MPLCONFIGDIR": str(labs.parent / "matplotlib")},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)),
    )
    assert (done.returncode, list((labs.parent / "out").iterdir())) == (2, [])


@pytest.mark.parametrize(
    ("command", "name"),
    [(["score"], "a.txt"), (["score", "--format", "parquet"], "a"), (["validate"], "a"), (["validate"], "a.html")],
)
def test_a_finished_output_is_for_its_owner_only(labs, command, name):
    out = labs.parent / "out"
    subprocess.run([COMMAND, *command, labs, "--out", out / name], capture_output=True, umask=0, check=True)
    assert {each.stat().st_mode & 0o077 for each in out.rglob("*")} == {0}
    assert wardwatch(*command, labs, "--out", out / name).status == 2


def test_a_name_that_is_taken_meanwhile_is_not_overwritten(tmp_path):
    with pytest.raises(InputError, match="already there"), new_file(tmp_path / "a"):
        (tmp_path / "a").write_text("theirs")
    (tmp_path / "b").mkdir()
    with pytest.raises(InputError, match="already there"), new_folder(tmp_path / "b"):
        (tmp_path / "b" / "c").write_text("theirs")
    assert sorted(each.name for each in tmp_path.rglob("*")) == ["a", "b", "c"]
    assert (tmp_path / "a").read_text() == "theirs"


def test_the_working_folder_is_filled_and_not_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with new_folder(".") as folder, new_file(f"{folder}/a") as file:
        file.write(b"whole")
    assert [each.name for each in Path().iterdir()] == ["a"]


def test_other_storage_shows_a_folder_only_at_the_end(tmp_path):
    storage = fsspec.filesystem("memory")
    root = f"/{tmp_path.name}"
    with new_folder(f"memory://{root}/scores") as folder:
        with new_file(f"{folder}/a") as file:
            file.write(b"whole")
        assert not storage.exists(f"{root}/scores")
    with pytest.raises(KeyboardInterrupt), new_file(f"memory://{root}/b"):
        raise KeyboardInterrupt
    assert storage.cat(storage.find(root)) == {f"{root}/scores/a": b"whole"}
