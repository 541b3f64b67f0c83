"""What the workers of `wardwatch score` do."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wardwatch.adapters.batch.sources import ReadOptions, read_files
from wardwatch.adapters.cli.formats import Format, output_for
from wardwatch.adapters.cli.summary import Tally
from wardwatch.adapters.files import urls
from wardwatch.adapters.files.opening import Portion
from wardwatch.adapters.files.report import Report
from wardwatch.adapters.tables.writer import as_arrow, write_parquet
from wardwatch.engine.models.model import Model
from wardwatch.engine.records.batches import RecordBatch
from wardwatch.engine.site import Site
from wardwatch.engine.timeline.charts import ChartBatch
from wardwatch.engine.timeline.filing import Charts
from wardwatch.engine.ward import Ward


@dataclass
class ScoreJob:
    """Reads files of any format, and scores them with one model."""

    model: Model
    site: Site
    options: ReadOptions
    chosen: Format
    # Where the workers write Parquet.
    folder: str | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave out the ward, which each of a cluster's workers makes for itself."""
        return ScoreJob, (self.model, self.site, self.options, self.chosen, self.folder)

    @cached_property
    def ward(self) -> Ward:
        """The table shows each patient's latest NEWS2 and critical values, even where the model takes neither."""
        return Ward(self.model, self.site, every_measurement=self.chosen is Format.TABLE)

    def charts(self) -> Charts:
        return self.ward.charts.emptied()

    def read(self, portions: Sequence[Portion], report: Report) -> Iterator[RecordBatch]:
        return read_files(portions, report, self.ward.site, self.options)

    def start(self, part: int) -> "_PartScoring":
        return _PartScoring(self, part)


class _PartScoring:
    """Scores one part's patients. Parquet goes to a file of the part's own, and any other format is given in pieces."""

    def __init__(self, job: ScoreJob, part: int) -> None:
        self._job = job
        self._part = part
        self._tally = Tally()
        self._arrow_batches: list[Any] = []

    def pieces(self, batch: ChartBatch) -> Iterable[tuple[str, Any]]:
        ward = self._job.ward
        table = ward.table(batch)
        self._tally.count_readings(batch.table)
        is_of_model = ~table.is_bedside_only
        self._tally.panels += int(np.count_nonzero(is_of_model))
        self._tally.scored += int(np.count_nonzero(table.status == "scored"))
        self._tally.patients += int(np.count_nonzero(np.bincount(table.chart[is_of_model])))
        if self._job.chosen is not Format.PARQUET:
            return output_for(self._job.chosen, ward).pieces(table)
        self._arrow_batches.append(as_arrow(table))
        return ()

    def finish(self) -> Tally:
        if self._job.chosen is Format.PARQUET:
            # A part without patients still gives the names and types of the columns.
            batches = self._arrow_batches or [as_arrow(self._job.ward.table(self._job.charts().batch([])))]
            with urls.opened(f"{self._job.folder}/part-{self._part:05}.parquet", "wb") as file:
                write_parquet(batches, file)
        return self._tally
