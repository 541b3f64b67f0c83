"""Timing, and the table's rows."""

import subprocess
import sys
import timeit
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


def command(*arguments, repeat=3):
    """The whole process, best of a few."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return per_call(lambda: subprocess.run(list(map(str, arguments)), check=True, **quiet), 1, repeat)
