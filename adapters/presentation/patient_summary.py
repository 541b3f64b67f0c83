"""A patient at a glance, as the terminal, the board and a CDS Hooks card all tell it."""

from collections.abc import Sequence
from datetime import datetime
from typing import get_args

from msgspec import Struct

from wardwatch.adapters.presentation.wording import band_label, percent
from wardwatch.engine.assessment import Band, PanelAssessment
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.timeline.charts import Chart

# Smaller changes of probability are shown as steady.
_STEADY = 0.02
_COURSE_PANELS = 12
_BANDS = get_args(Band)


class Risk(Struct, frozen=True, array_like=True, gc=False):
    time: datetime | None
    band: Band
    probability: float | None
    points: float | None

    @property
    def rank(self) -> tuple[int, float, float]:
        return _BANDS.index(self.band), self.probability or 0, self.points or 0

    @property
    def words(self) -> str:
        return band_label(self.band) if self.probability is None else percent(self.probability)


class PatientSummary(Struct, frozen=True, omit_defaults=True):
    # The last few that were scored, oldest first.
    course: list[Risk]
    ward: str = ""
    bed: str = ""
    # Known by an HL7 v2 number, which a FHIR server may use for someone else.
    by_number: bool = False
    # Why the latest panel has no score.
    obstacle: str = ""
    remarks: list[str] = []
    person: str = ""
    model: str = ""
    interval: tuple[float, float] | None = None
    next_test: str = ""
    drivers: str = ""
    missing: list[str] = []
    oldest_lab: datetime | None = None
    fresh_until: datetime | None = None
    # Where the feed contradicts itself about who this is, or whether they are here.
    conflicts: list[str] = []

    @property
    def risk(self) -> Risk | None:
        return self.course[-1] if self.course else None

    @property
    def rank(self) -> tuple[int, float, float]:
        return self.course[-1].rank if self.course else (-1, 0.0, 0.0)

    @property
    def where(self) -> str:
        return ", ".join(filter(None, (self.ward, self.bed and f"bed {self.bed}")))

    @property
    def trend(self) -> str:
        if len(self.course) < 2:
            return "first"
        before, now = self.course[-2:]
        change = None if before.probability is None or now.probability is None else now.probability - before.probability
        if before.band == now.band and (change is None or abs(change) < _STEADY):
            return "steady"
        return f"{'up' if now.rank > before.rank else 'down'} from {before.words}"

    def is_stale(self, now: datetime) -> bool:
        return bool(self.fresh_until and self.fresh_until <= now)


def summarize(
    chart: Chart, assessments: Sequence[PanelAssessment], fresh_until: datetime | None = None
) -> PatientSummary:
    course = [Risk(each.time, each.band, each.probability, each.points) for each in assessments if each.band]
    where = *chart.stays.location(), any(each.states for each in chart.details)
    if not assessments:
        return PatientSummary(
            [], *where, "no usable panel holds a lab that this model takes", conflicts=chart.conflicts
        )
    latest = assessments[-1]
    said_elsewhere = (*latest.scored_by.manifest.assumptions, *chart.conflicts)
    age, sex = latest.inputs.get("age"), {each.sex for each in chart.details if each.sex in ("male", "female")}
    interval, next_test = latest.spread()
    drawn = (given.time for name, given in latest.inputs.items() if given.time and ANALYTES[name].kind == "lab")
    return PatientSummary(
        course[-_COURSE_PANELS:],
        *where,
        obstacle=latest.reason or "",
        remarks=[each for each in latest.warnings if each not in said_elsewhere],
        person=", ".join([*([f"{age.number:.0f}"] if age else []), *(sex if len(sex) == 1 else ())]),
        model=f"{latest.model} {latest.model_version}",
        interval=interval,
        next_test=ANALYTES[next_test].label if next_test else "",
        drivers="" if latest.reason else latest.rule or ", ".join(latest.explain().drivers()) or "nothing stands out",
        missing=[ANALYTES[name].label for name in latest.missing or latest.imputed],
        oldest_lab=min(drawn, default=None),
        fresh_until=fresh_until,
        conflicts=chart.conflicts,
    )
