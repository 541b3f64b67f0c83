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
from hospital.general import check as general
from hospital.general.habits import HABITS as GENERAL_HABITS
from hospital.general.plot import GeneralPlan
from hospital.habits import HABITS
from hospital.plot import Plan

# Each shard is a hospital with its own ward and database, so memory does not grow with the run.
_SHARD_STAYS = 200
# The model and cohort of the shards, in turn.
_WARDS = (("lnlca", "covid"), ("lnlca", "all"), ("lnlca", "listed"), ("covid-pooled", "covid"))


def shards(stays, seed, habits, *, is_general):
    random = Random(seed)
    size = min(_SHARD_STAYS, -(-stays // len(_WARDS)))
    for done, (model, cohort) in zip(range(0, stays, size), cycle(_WARDS)):
        shared = {"stays": min(size, stays - done), "seed": random.randrange(2**32), "habits": habits}
        yield GeneralPlan(**shared) if is_general else Plan(**shared, model=model, cohort=cohort)


def run_shard(plan):
    logging.disable(logging.WARNING)
    run_plan = general.run if isinstance(plan, GeneralPlan) else run
    with tempfile.TemporaryDirectory() as folder:
        return run_plan(plan, f"{folder}/ward.db")


def main():
    parser = argparse.ArgumentParser(prog="python -m hospital", description=__doc__)
    parser.add_argument("--stays", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, help="processes; by default, one for each core")
    parser.add_argument("--habit", action="append", default=[], metavar="NAME", help="play only these")
    parser.add_argument("--general", action="store_true", help="play a general ward, with default settings")
    options = parser.parse_args()
    if options.stays < 1:
        parser.error("--stays is at least 1")
    habits = GENERAL_HABITS if options.general else HABITS
    if not habits.keys() >= set(options.habit):
        parser.error(f"--habit is one of {', '.join(habits)}")
    plans = list(shards(options.stays, options.seed, tuple(options.habit), is_general=options.general))
    counts = Counter()
    played = set()
    with ProcessPoolExecutor(options.jobs) as pool:
        for plan, outcome in zip(plans, pool.map(run_shard, plans), strict=True):
            counts.update(outcome.counts, disagreements=len(outcome.disagreements))
            played |= outcome.habits.keys() & habits.keys()
            if outcome.disagreements:
                print(plan, *outcome.disagreements, sep="\n  ", flush=True)
    print(f"Synthetic hospital, seed {options.seed}, {len(played)} of {len(habits)} habits")
    print(", ".join(f"{number:,} {name}" for name, number in counts.items()))
    if options.general:
        print(f"{100 * 24 * counts['pages'] / counts['patient-hours']:.1f} pages per 100 patient-days")
    return 1 if counts["disagreements"] else 0


if __name__ == "__main__":
    sys.exit(main())
