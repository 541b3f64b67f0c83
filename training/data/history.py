"""A cohort's charts and outcomes, from a public cohort, from files, or from the live ward's store."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from itertools import groupby
from pathlib import Path

from wardwatch.adapters.batch.sources import ReadOptions, read_files
from wardwatch.adapters.batch.stages import uncollected
from wardwatch.adapters.files.opening import Portion, find_files
from wardwatch.adapters.files.report import Report, in_order
from wardwatch.adapters.files.urls import is_url
from wardwatch.engine.eligibility import has_condition
from wardwatch.engine.errors import MissingExtraError
from wardwatch.engine.records.batches import RecordBatch
from wardwatch.engine.records.table import ResultTable
from wardwatch.engine.site import Site
from wardwatch.engine.timeline.charts import Chart, ChartBatch
from wardwatch.engine.timeline.filing import Charts
from wardwatch.engine.timeline.index_stay import IndexStay
from wardwatch.training.cohorts import PUBLIC, load_cohort
from wardwatch.training.cohorts.cohort import AgeBand, Cohort
from wardwatch.training.data.dataset import TrainingError
from wardwatch.training.data.outcomes import died_in

_STORES = ("postgresql://", "postgres://", "postgresql+psycopg://", "sqlite:///")


@dataclass(frozen=True)
class History:
    """All the records of some patients."""

    charts: Charts
    patients: Sequence[str]
    # These two are by patient, where the cohort has them.
    hospitals: Mapping[str, str] = field(default_factory=dict)
    age_bands: Mapping[str, AgeBand] = field(default_factory=dict)
    credit: str = ""
    notes: tuple[str, ...] = ()
    # False where its times are stand-ins.
    is_timed: bool = True
    # A condition that its publisher says all its patients have, whether or not their records do.
    condition: str | None = None
    # These two are as in a `Cohort`.
    observed_for: timedelta | None = None
    caution: str = ""

    def batches(self) -> Iterator[ChartBatch]:
        """Yield the patients' charts, a batch at a time."""
        return (batch for batch, _ in groupby(self.charts.each(self.patients), key=lambda chart: chart.batch))

    def died(self, chart: Chart, stay: IndexStay) -> bool | None:
        """Return whether a stay ended in death. It is None if the stay goes on, or its outcome is not known."""
        stated = self.charts.outcomes.get(chart.patient, ())
        return died_in(stay, chart, stated, gives_discharges=bool(stated) and self._gives_discharges)

    def has_condition(self, condition: str, chart: Chart, stay: IndexStay) -> bool:
        """Say whether a patient had a condition in a stay, by the cohort's publisher or by their own records."""
        return condition == self.condition or has_condition(condition, chart, stay)

    @cached_property
    def _gives_discharges(self) -> bool:
        return any(map(self.charts.has_discharges, self.patients))


def load_history(
    cohort: str, data: Path | None = None, site: Site | None = None, options: ReadOptions | None = None
) -> History:
    """Read a cohort: a public one's name, a file, a folder or a store. `data` is the folder of the public ones.

    Raises `TrainingError` if it is none of these, or if any part of it cannot be read.
    """
    site = site or Site()
    if cohort in PUBLIC:
        return history_of(load_cohort(cohort, data), site, PUBLIC[cohort].condition)
    names_secret = cohort.startswith(("env:", "file:")) and not is_url(cohort)
    if cohort.startswith(_STORES) or names_secret or _is_sqlite(Path(cohort)):
        return _from_store(cohort, site)
    if cohort != "-" and not is_url(cohort) and not Path(cohort).exists():
        raise TrainingError(f"{cohort} is neither a file, a folder, a store, nor a public cohort ({', '.join(PUBLIC)})")
    return _from_files(cohort, site, options or ReadOptions())


def history_of(cohort: Cohort, site: Site, condition: str | None = None) -> History:
    """Return the history of a published cohort, all of whose patients have `condition`."""
    # The site's codes, units and windows are not this cohort's. Its inputs are needed for pooling and for its models.
    charts = _charts(Site().with_inputs(site.inputs), [cohort.records()])
    return History(
        charts=charts,
        patients=[patient.id for patient in cohort.patients],
        hospitals=cohort.hospitals,
        age_bands=cohort.age_bands,
        credit=cohort.credit,
        is_timed=cohort.is_timed,
        condition=condition,
        observed_for=cohort.observed_for,
        caution=cohort.caution,
    )


def _from_files(where: str, site: Site, options: ReadOptions) -> History:
    report = Report()
    charts = _charts(site, read_files(map(Portion, find_files([where], report)), report, site, options))
    # A figure from part of a cohort would look like one from all of it.
    if problems := in_order(report.unreadable):
        more = f" (and {len(problems) - 1:,} more; `wardwatch inspect` lists all)" if len(problems) > 1 else ""
        raise TrainingError(f"part of the cohort cannot be read: {problems[0]}{more}")
    hospitals = {name: max(each.hospital for each in stated) for name, stated in charts.outcomes.items()}
    unused = [problem.place.rpartition(" column ")[2] for problem in report.skipped if " column " in problem.place]
    notes = (f"these columns are not inputs, and were left out: {', '.join(unused)}",) if unused else ()
    return History(charts, _everyone(charts), hospitals, notes=notes)


def _everyone(charts: Charts) -> list[str]:
    return sorted({*charts.patients(), *charts.admitted(), *charts.outcomes} - {""})


def _charts(site: Site, batches: Iterable[RecordBatch]) -> Charts:
    charts = Charts(site)
    tables: list[ResultTable] = []
    with uncollected():
        for batch in batches:
            charts.add(each for each in batch if not isinstance(each, ResultTable))
            tables += (each for each in batch if isinstance(each, ResultTable))
        if tables:
            charts.add_columns(ResultTable.joined(tables))
    return charts


def _is_sqlite(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(15) == b"SQLite format 3"


def _from_store(where: str, site: Site) -> History:
    try:
        from wardwatch.adapters.store.database import Database
        from wardwatch.adapters.store.queries import watched_records
    except ImportError as error:
        raise MissingExtraError(f"Reading a store (no {error.name})", "serve") from None
    database = Database(where, create=False)
    try:
        charts = _charts(site, watched_records(database))
    finally:
        database.close()
    return History(charts, _everyone(charts))
