"""`score` on one and on ten million Observations, with the peak memory of all its processes. It needs 10 GB of disk."""

import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import inputs
import psutil
from harness import WARDWATCH, show


def measured(path, model):
    start = time.perf_counter()
    peak = 0
    command = [WARDWATCH, "score", path, "--format", "jsonl", "--model", model]
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children())))
            time.sleep(0.05)
        summary = process.stderr.read().decode()
    return time.perf_counter() - start, peak / 1e6, summary


def run():
    forms = {
        "NDJSON": lambda folder, panels: inputs.write_export(folder, panels),
        "scattered NDJSON": lambda folder, panels: inputs.write_export(folder, panels, scattered=True),
        "CSV": lambda folder, panels: inputs.write_table(folder / "panels.csv", panels),
    }
    for form, write in forms.items():
        for panels in (10**5, 10**6):
            with tempfile.TemporaryDirectory() as folder:
                seconds, megabytes, summary = measured(write(Path(folder), panels), "covid-pooled")
            assert f"{panels:,} scored" in summary, summary
            show(f"`score` with `covid-pooled`, {10 * panels:,} results as {form}, in {megabytes:.0f} MB", seconds)
