"""The live ward's windows give the bedside inputs that a whole rebuild does."""

import random

import pytest
from long_stay import Hl7Feed, deliver
from messages import message, pid, segment, stamp
from sqlalchemy import select
from stored_ward import StoredWard

from wardwatch.adapters.monitor import new_checkpoints
from wardwatch.adapters.store import schema

# Each code, with its unit and the values to choose from.
ROWS = {
    "107117-4^^LN": ("", ("None (Room air)", "Nasal cannula")),
    "3151-8^^LN": ("L/min", (0, 4, 400)),
    "3150-0^^LN": ("", (0.21, 0.4)),
    "67775-7^^LN": ("", ("Alert", "Drowsy")),
    "9269-2^^LN": ("", (15, 12)),
    "85354-9^^LN": ("", ("132/84 (98)", "85/P")),
    "59408-5^^LN": ("%", (97, 89, "94% on 2L")),
    "147842^^MDC": ("bpm", (70, 135, 0)),
    "149530^^MDC": ("bpm", (72, 115)),
}
SCALES = ("1104311000000102^^SCT", "1104321000000108^^SCT")


def observations(chance, now):
    hour = max(now - chance.choice((0, 0, 0, 0.5, 6)), 0.5)
    rows = {code: ROWS[code] for code in chance.sample(sorted(ROWS), chance.randint(1, 3))}
    if chance.random() < 0.08:
        rows[chance.choice(SCALES)] = ("", (0,))
    status = chance.choice("FFRRX")
    results = (
        segment("OBX", f2="ST", f3=code, f5=str(chance.choice(values)), f6=unit, f11=status)
        for code, (unit, values) in rows.items()
    )
    request = segment("OBR", f3="monitor", f7=stamp(hour), f22=stamp(now))
    return message("ORU^R01", stamp(now), pid("p"), segment("PV1", f2="I", f19="v1"), request, *results)


def assessments(ward):
    with ward.monitor.database.reading() as connection:
        return set(connection.execute(select(schema.assessments)))


@pytest.mark.parametrize("seed", range(3))
def test_a_window_gives_the_oxygen_consciousness_and_scale_of_a_whole_rebuild(tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    settings = {"model": "news2"}
    with StoredWard(tmp_path / "a.db", ward=settings) as ward, StoredWard(tmp_path / "b.db", ward=settings) as oracle:
        monkeypatch.setattr(new_checkpoints, "RESULTS_PER_CHECKPOINT", 1)
        monkeypatch.setattr(oracle.monitor._scorer, "add_checkpoints", lambda *_: None)
        now = 1.0
        for step in range(60):
            now = round(now + chance.choice((0.1, 0.5, 4, 13)), 1)
            sent = observations(chance, now) if step else Hl7Feed().admission()
            for each in (ward, oracle):
                deliver(each, now, sent)
            assert assessments(ward) == assessments(oracle), f"after step {step}"
        assert len(assessments(ward)) > 20
        assert ward.health["failed_rescorings"] == 0
