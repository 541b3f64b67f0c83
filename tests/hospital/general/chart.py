"""NEWS2 from the Royal College of Physicians' chart, and some critical limits. It uses none of wardwatch's code."""

from enum import IntEnum
from math import inf
from typing import NamedTuple

# Each row of the chart from left to right: the highest value of a box, and its points.
_ROWS = {
    "respiratory_rate": ((8, 3), (11, 1), (20, 0), (24, 2), (inf, 3)),
    "spo2": ((91, 3), (93, 2), (95, 1), (inf, 0)),
    "systolic_bp": ((90, 3), (100, 2), (110, 1), (219, 0), (inf, 3)),
    "heart_rate": ((40, 3), (50, 1), (90, 0), (110, 1), (130, 2), (inf, 3)),
    "temperature": ((35.0, 3), (36.0, 1), (38.0, 0), (39.0, 1), (inf, 2)),
}
_SCALE_2_ON_AIR = ((83, 3), (85, 2), (87, 1), (inf, 0))
_SCALE_2_ON_OXYGEN = ((83, 3), (85, 2), (87, 1), (92, 0), (94, 1), (96, 2), (inf, 3))
SIGNS = (*_ROWS, "on_oxygen", "consciousness")


class Response(IntEnum):
    ROUTINE = 0
    SINGLE_3 = 1
    URGENT = 2
    EMERGENCY = 3


class Score(NamedTuple):
    points: int
    response: Response


def points_of(name, signs, *, scale_2):
    value = signs[name]
    if name == "on_oxygen":
        return 2 if value else 0
    if name == "consciousness":
        return 0 if value == "alert" else 3
    row = _ROWS[name]
    if name == "spo2" and scale_2:
        row = _SCALE_2_ON_OXYGEN if signs.get("on_oxygen") else _SCALE_2_ON_AIR
    return next(points for highest, points in row if value <= highest)


def news2(values, *, scale_2=False):
    """Return the score of the signs among some values, or None if there are none."""
    points = [points_of(name, values, scale_2=scale_2) for name in SIGNS if name in values]
    if not points:
        return None
    total = sum(points)
    if total >= 5:
        return Score(total, Response.EMERGENCY if total >= 7 else Response.URGENT)
    return Score(total, Response.SINGLE_3 if 3 in points else Response.ROUTINE)


class Limit(NamedTuple):
    """A critical limit, and the further change that pages again. That change is negative where low is critical."""

    value: float
    worse_by: float

    def steps_past(self, value):
        return (value - self.value) / self.worse_by


# No synthetic result lies on a limit, so it does not matter here which side the limit itself is on.
LIMITS = {
    "potassium": Limit(6.5, 0.5),
    "sodium": Limit(120, -4),
    "hemoglobin": Limit(7, -1),
    "platelets": Limit(50, -20),
    "lactate": Limit(4, 2),
}
