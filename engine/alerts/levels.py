"""A risk as a level on a scale that has room at the top."""

from math import exp, log
from typing import Literal, get_args

from wardwatch.engine.models.manifest import Band
from wardwatch.engine.models.model import Assessment

Scale = Literal["log-odds", "points", "bands"]

BAND_RANK: dict[Band | None, int] = {band: rank for rank, band in enumerate(get_args(Band))}
# A model can give a probability of exactly 0 or 1, whose log-odds are infinite.
_SMALLEST = 1e-6


def log_odds(probability: float) -> float:
    held = min(max(probability, _SMALLEST), 1 - _SMALLEST)
    return log(held / (1 - held))


def probability_at(level: float) -> float:
    return 1 / (1 + exp(-level))


def scale_of(assessment: Assessment) -> Scale:
    if assessment.probability is not None and assessment.scored_by.manifest.banded_by != "points":
        return "log-odds"
    return "bands" if assessment.points is None else "points"


def level_of(assessment: Assessment) -> float:
    """Return the level of a scored assessment, on its own scale."""
    scale = scale_of(assessment)
    if scale == "log-odds":
        return log_odds(assessment.probability or 0.0)
    if scale == "points":
        return float(assessment.points or 0.0)
    return float(BAND_RANK[assessment.band])
