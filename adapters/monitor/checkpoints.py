"""What is stored about the earlier part of a stay, so that a new result needs only a window of the records."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, bindparam, delete, select

from wardwatch.adapters.monitor.new_versions import Earliest
from wardwatch.adapters.monitor.saved_progress import SavedAssessment, SavedProgress
from wardwatch.adapters.store import schema
from wardwatch.engine.alerts.progress import Progress
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.models.model import Model
from wardwatch.engine.timeline.windows import Window

HOUR = 3_600_000_000
# Beside the newest, one checkpoint is kept for each of these periods. A result that is later still rebuilds the chart.
_SPACING = 4 * HOUR
KEPT_FOR = 48 * HOUR
# They lie closer in the hours within which most labs are reported.
_CLOSE_SPACING = HOUR // 2
_CLOSE_FOR = 4 * HOUR

_CHECKPOINTS = schema.checkpoints.c
_OWN = (_CHECKPOINTS.patient == bindparam("patient"), _CHECKPOINTS.model == bindparam("model"))
_LATEST = (
    select(_CHECKPOINTS.body)
    .where(*_OWN, _CHECKPOINTS.start <= bindparam("result"))
    .order_by(_CHECKPOINTS.start.desc())
    .limit(1)
)
_LATEST_FOR_LABS = _LATEST.where(_CHECKPOINTS.labs_from <= bindparam("lab"))
_STARTS = select(_CHECKPOINTS.start).where(*_OWN).order_by(_CHECKPOINTS.start)
_DELETE_LATER = delete(schema.checkpoints).where(*_OWN, _CHECKPOINTS.start > bindparam("time"))
_DELETE_SOME = delete(schema.checkpoints).where(*_OWN, _CHECKPOINTS.start.in_(bindparam("starts", expanding=True)))
_DELETE_ALL = delete(schema.checkpoints).where(_CHECKPOINTS.patient == bindparam("patient"))
_INSERT = schema.checkpoints.insert()


class Checkpoint(NamedTuple):
    """All that one model needs of a patient's past, in order to go on from the start of a window."""

    window: Window
    # It holds only while this digest of the stays and the person is as it was.
    circumstances: str
    # The few assessments from before the window that the patient's summary and the watch on drift use.
    assessments: list[PanelAssessment]
    # Only the model that drives the alerts has this.
    progress: Progress | None


class _SavedCheckpoint(Struct):
    window: Window
    circumstances: str
    assessments: list[SavedAssessment]
    progress: SavedProgress | None

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> Self:
        return cls(
            window=checkpoint.window,
            circumstances=checkpoint.circumstances,
            assessments=[SavedAssessment.of(each) for each in checkpoint.assessments],
            progress=SavedProgress.of(checkpoint.progress) if checkpoint.progress else None,
        )

    def restored(self, model: Model) -> Checkpoint:
        return Checkpoint(
            window=self.window,
            circumstances=self.circumstances,
            assessments=[each.restored(model) for each in self.assessments],
            progress=self.progress.restored(model) if self.progress else None,
        )


_DECODER = msgspec.json.Decoder(_SavedCheckpoint)


def latest_checkpoint(connection: Connection, patient: str, model: Model, earliest: Earliest) -> Checkpoint | None:
    """Return the latest checkpoint that serves some changes, if there is one that this release can read."""
    own = {"patient": patient, "model": model.name, "result": earliest.result, "lab": earliest.lab}
    body = connection.scalar(_LATEST if earliest.lab is None else _LATEST_FOR_LABS, own)
    try:
        return _DECODER.decode(body).restored(model) if body else None
    except msgspec.ValidationError:
        return None


def drop_checkpoints(connection: Connection, patient: str) -> None:
    """Have the patient's next rescoring read all their records."""
    connection.execute(_DELETE_ALL, {"patient": patient})


def store_checkpoints(
    connection: Connection, patient: str, model: str, new: Sequence[Checkpoint], *, after: int | None
) -> None:
    """Store new checkpoints in place of those that start after a time, and thin out the old ones."""
    own = {"patient": patient, "model": model}
    if after is not None:
        connection.execute(_DELETE_LATER, own | {"time": after})
    if not new:
        return
    connection.execute(_INSERT, [own | _columns(each) for each in new])
    *older, newest = connection.scalars(_STARTS, own).all()
    first_of_period = {_period_of(start, newest): start for start in reversed(older) if newest - start <= KEPT_FOR}
    if dropped := set(older).difference(first_of_period.values()):
        connection.execute(_DELETE_SOME, own | {"starts": sorted(dropped)})


def _columns(checkpoint: Checkpoint) -> dict[str, Any]:
    body = msgspec.json.encode(_SavedCheckpoint.of(checkpoint)).decode()
    return {"start": checkpoint.window.start, "labs_from": checkpoint.window.labs_from, "body": body}


def _period_of(start: int, newest: int) -> tuple[int, int]:
    spacing = _CLOSE_SPACING if newest - start <= _CLOSE_FOR else _SPACING
    return spacing, start // spacing
