"""Chooses where a patient's next windows start."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from datetime import datetime

from wardwatch.adapters.monitor.checkpoints import HOUR, Checkpoint
from wardwatch.adapters.monitor.collection_times import has_withdrawn_draws
from wardwatch.adapters.monitor.drift import first_assessments
from wardwatch.adapters.monitor.scores import ModelScores
from wardwatch.adapters.presentation.patient_summary import summarized
from wardwatch.engine.alerts.progress import Progress
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.records import Result
from wardwatch.engine.timeline.triggers import VITAL_SIGNS_SPAN
from wardwatch.engine.timeline.windows import Windows, circumstances
from wardwatch.engine.times import from_microseconds, microseconds

# A checkpoint is worth storing once it spares this many results from being read.
RESULTS_PER_CHECKPOINT = 40
# The checkpoints of a rebuilt chart lie this far before its newest result, so that late results find one too.
_AGES = (24 * HOUR, 6 * HOUR, 3 * HOUR, 0)
# A window with more earlier times than this is no quicker than the whole chart.
_MOST_EARLIER_TIMES = 500


def add_checkpoints(
    scores: ModelScores, now: datetime, progress_at: Callable[[datetime], Progress | None] | None
) -> None:
    """Give a model's scores their new checkpoints.

    Only the model that drives the alerts has `progress_at`, which gives None for a time that cannot be a start.
    """
    previous = scores.start
    limit = microseconds(now)
    collected = (version.collected for version in scores.versions if version.collected is not None)
    times = sorted(time for time in collected if time <= limit and (previous is None or time >= previous))
    if not times or (previous is not None and times[-1] - previous <= VITAL_SIGNS_SPAN):
        return
    if bisect_left(times, times[-1]) < RESULTS_PER_CHECKPOINT:
        return
    if any(each.time is None for each in scores.trajectory) or has_withdrawn_draws(scores.versions):
        return
    timeless = (version.record for version in scores.versions if version.collected is None)
    windows = Windows(scores.ward.timeline, scores.chart, {each.id for each in timeless if isinstance(each, Result)})
    starts = sorted({windows.start_for(times[-1] - age) for age in _AGES if times[-1] - age >= times[0]})
    saved = 0
    for start in starts:
        spared = bisect_left(times, start)
        if spared - saved < RESULTS_PER_CHECKPOINT:
            continue
        if checkpoint := _checkpoint(scores, windows, start, progress_at):
            scores.new_checkpoints.append(checkpoint)
            saved = spared


def _checkpoint(
    scores: ModelScores,
    windows: Windows,
    start: int,
    progress_at: Callable[[datetime], Progress | None] | None,
) -> Checkpoint | None:
    time = from_microseconds(start)
    progress = progress_at(time) if progress_at else None
    if progress_at and not progress:
        return None
    window = windows.starting_at(start)
    if len(window.earlier) > _MOST_EARLIER_TIMES:
        return None
    return Checkpoint(
        window=window,
        circumstances=scores.checkpoint.circumstances if scores.checkpoint else circumstances(scores.chart),
        assessments=_worth_keeping([each for each in scores.trajectory if each.time and each.time < time]),
        progress=progress,
    )


def _worth_keeping(assessments: Sequence[PanelAssessment]) -> list[PanelAssessment]:
    """Return the assessments that a summary or the watch on drift may use, whatever comes after them."""
    kept = {each.id: each for each in (*summarized(assessments), *first_assessments(assessments))}
    return [kept[each.id] for each in assessments if each.id in kept]
