"""Timing, and the table's rows."""

import subprocess
import sys
import timeit
from functools import partial
from pathlib import Path

WARDWATCH = Path(sys.executable).with_name("wardwatch")
PEERS = (sys.executable, Path(__file__).with_name("peers.py"))


def said(seconds):
    unit, scale = ("µs", 1e6) if seconds < 1e-3 else ("ms", 1e3) if seconds < 0.1 else ("s", 1)
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def show(work, ours, peer="", theirs=None):
    beside = f"{peer} | {said(theirs)} | {float(f'{theirs / ours:.2g}'):g} " if theirs else "| | "
    print(f"| {work} | {said(ours)} | {beside}|", flush=True)


def per_call(function, calls=1, repeat=7):
    return min(timeit.repeat(function, number=calls, repeat=repeat)) / calls


def command(*arguments, repeat=3, before="pass"):
    """Time a whole process, and return the best of a few runs. `before` is called ahead of each, and is not timed."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    run = partial(subprocess.run, list(map(str, arguments)), check=True, **quiet)
    return min(timeit.repeat(run, setup=before, number=1, repeat=repeat))
