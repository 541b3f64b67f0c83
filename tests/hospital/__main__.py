"""Runs the synthetic hospital at any size: `python -m hospital --stays 20000 --seed 1`, from `tests/`."""

import argparse
import logging
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle
from random import Random

from hospital.check import run
from hospital.habits import HABITS
from hospital.plot import Plan

# Each shard is a hospital with its own ward and database, so memory does not grow with the run.
_SHARD_STAYS = 200
# The model and cohort of the shards, in turn.
_WARDS = (("lnlca", "covid"), ("lnlca", "all"), ("lnlca", "listed"), ("covid-pooled", "covid"))


def shards(stays, seed, habits):
    random = Random(seed)
    size = min(_SHARD_STAYS, -(-stays // len(_WARDS)))
    for done, (model, cohort) in zip(range(0, stays, size), cycle(_WARDS)):
        yield Plan(min(size, stays - done), random.randrange(2**32), model, cohort, habits)


def run_shard(plan):
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        return run(plan, f"{folder}/ward.db")


def main():
    parser = argparse.ArgumentParser(prog="python -m hospital", description=__doc__)
    parser.add_argument("--stays", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, help="processes; by default, one for each core")
    parser.add_argument("--habit", action="append", default=[], choices=HABITS, metavar="NAME", help="play only these")
    options = parser.parse_args()
    if options.stays < 1:
        parser.error("--stays is at least 1")
    plans = list(shards(options.stays, options.seed, tuple(options.habit)))
    counts = Counter()
    played = set()
    with ProcessPoolExecutor(options.jobs) as pool:
        for plan, outcome in zip(plans, pool.map(run_shard, plans), strict=True):
            counts.update(outcome.counts, disagreements=len(outcome.disagreements))
            played |= outcome.habits.keys() & HABITS.keys()
            if outcome.disagreements:
                print(plan, *outcome.disagreements, sep="\n  ", flush=True)
    print(f"Synthetic hospital, seed {options.seed}, {len(played)} of {len(HABITS)} habits")
    print(", ".join(f"{number:,} {name}" for name, number in counts.items()))
    return 1 if counts["disagreements"] else 0


if __name__ == "__main__":
    sys.exit(main())
