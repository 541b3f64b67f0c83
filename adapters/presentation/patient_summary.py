"""A summary of one patient, which the terminal, the board and a CDS Hooks card all show.

The live ward stores these as JSON, so a field keeps the name and the place that it is stored under.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import get_args

from msgspec import Struct, field

from wardwatch.adapters.presentation.wording import band_label, no_panel_reason, percent
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.bedside.findings import NO_FINDINGS, News2
from wardwatch.engine.bedside.rules import describe
from wardwatch.engine.models.manifest import Band, Trigger
from wardwatch.engine.site import Site
from wardwatch.engine.timeline.charts import Chart

# A smaller change of probability is shown as steady.
_SMALLEST_CHANGE = 0.02
COURSE_PANELS = 12
_BANDS = get_args(Band)


class Risk(Struct, frozen=True, array_like=True, gc=False):
    """The score of one panel."""

    time: datetime | None
    band: Band
    probability: float | None
    points: float | None
    # This is what the model calls the band. Summaries that release 0.1.0 stored do not have it.
    label: str = ""

    @property
    def band_label(self) -> str:
        """The band as people should see it."""
        return self.label or band_label(self.band)

    @property
    def rank(self) -> tuple[int, float, float]:
        """A key that sorts risks from the lowest to the highest."""
        return _BANDS.index(self.band), self.probability or 0, self.points or 0

    @property
    def words(self) -> str:
        """The probability as a percentage, or the band if the model gives no probability."""
        return self.band_label if self.probability is None else percent(self.probability)


class PatientSummary(Struct, frozen=True, omit_defaults=True):
    """Where a patient is, what their risk has been, and what a clinician should know about the latest one."""

    # These are the last few panels that were scored, oldest first.
    course: list[Risk]
    ward: str = ""
    bed: str = ""
    # The patient's id is an HL7 v2 number, which a FHIR server may use for someone else.
    has_hl7_number: bool = field(default=False, name="by_number")
    # This is empty if the latest panel has a score.
    why_unscored: str = field(default="", name="obstacle")
    # These are the latest panel's warnings, apart from the conflicts and the model's standing assumptions.
    remarks: list[str] = []
    age_and_sex: str = field(default="", name="person")
    # This is the model's name and version.
    model: str = ""
    interval: tuple[float, float] | None = None
    # The next three fields name inputs by their labels.
    next_test: str = ""
    drivers: str = ""
    missing: list[str] = []
    oldest_lab: datetime | None = None
    fresh_until: datetime | None = None
    # These say where the feed contradicts itself about who this is, or whether they are here.
    conflicts: list[str] = []
    # These two are from the latest measurements, whichever inputs the model takes. The critical values are in words.
    news2: News2 | None = None
    critical: list[str] = []
    # The model is for other patients, so this one is watched by NEWS2 and critical values alone.
    is_outside_population: bool = False

    @property
    def risk(self) -> Risk | None:
        """The last risk that was scored. It may be stale, or be followed by a panel that has no score."""
        return self.course[-1] if self.course else None

    @property
    def rank(self) -> tuple[int, float, float]:
        """A key that sorts patients by their last risk. Those who never had one come lowest."""
        return self.course[-1].rank if self.course else (-1, 0.0, 0.0)

    @property
    def where(self) -> str:
        """The ward and the bed, as far as they are known."""
        bed = f"bed {self.bed}" if self.bed else ""
        return ", ".join(filter(None, (self.ward, bed)))

    @property
    def trend(self) -> str:
        """The last change of risk, for a table's cell: "first", "steady", or such as "up from 12%"."""
        if len(self.course) < 2:
            return "first"
        previous, latest = self.course[-2:]
        if _is_steady(previous, latest):
            return "steady"
        direction = "up" if latest.rank > previous.rank else "down"
        return f"{direction} from {previous.words}"

    @property
    def trend_phrase(self) -> str:
        """The trend for a sentence, where "first" alone would not be understood."""
        return "first score" if len(self.course) < 2 else self.trend

    def is_stale(self, now: datetime) -> bool:
        """Say whether the results behind the last risk have become too old."""
        return bool(self.fresh_until and self.fresh_until <= now)

    def current_risk(self, now: datetime) -> Risk | None:
        """Return the last risk, unless it is stale or a later panel could not be scored."""
        return None if self.why_unscored or self.is_stale(now) else self.risk


def summarize(
    chart: Chart,
    assessments: Sequence[PanelAssessment],
    fresh_until: datetime | None = None,
    *,
    site: Site,
    trigger: Trigger = "labs",
) -> PatientSummary:
    """Summarize a patient from their chart and their assessments, oldest first.

    `fresh_until` is when the last risk becomes stale. The model's `trigger` words the reason if there is no assessment.
    """
    ward, bed = chart.stays.location()
    has_hl7_number = any(details.states for details in chart.details)
    bedside = assessments[-1].bedside if assessments else NO_FINDINGS
    critical = [describe(site.analytes[name], bedside.inputs[name]) for name in bedside.critical]
    assessments = [each for each in assessments if not each.is_bedside_only]
    if not assessments:
        return PatientSummary(
            course=[],
            ward=ward,
            bed=bed,
            has_hl7_number=has_hl7_number,
            why_unscored=no_panel_reason(trigger),
            conflicts=chart.conflicts,
            news2=bedside.news2,
            critical=critical,
        )
    latest = assessments[-1]
    model = latest.scored_by
    shown_elsewhere = (*model.manifest.assumptions, *chart.conflicts)
    interval, next_test = latest.spread()
    return PatientSummary(
        course=[] if latest.is_outside_population else _course(assessments),
        ward=ward,
        bed=bed,
        has_hl7_number=has_hl7_number,
        why_unscored=latest.reason or "",
        remarks=[warning for warning in latest.warnings if warning not in shown_elsewhere],
        age_and_sex=_age_and_sex(chart, latest),
        model=f"{model.name} {model.version}",
        interval=interval,
        next_test=model.analytes[next_test].label if next_test else "",
        drivers=_drivers(latest),
        missing=[model.analytes[name].label for name in latest.missing or latest.imputed],
        oldest_lab=_oldest_lab(latest),
        fresh_until=fresh_until,
        conflicts=chart.conflicts,
        news2=bedside.news2,
        critical=critical,
        is_outside_population=latest.is_outside_population,
    )


def _is_steady(previous: Risk, latest: Risk) -> bool:
    if previous.band != latest.band:
        return False
    if previous.probability is None or latest.probability is None:
        return True
    return abs(latest.probability - previous.probability) < _SMALLEST_CHANGE


def _course(assessments: Sequence[PanelAssessment]) -> list[Risk]:
    newest_first: list[Risk] = []
    for assessment in reversed(assessments):
        if assessment.band is None:
            continue
        risk = Risk(
            time=assessment.time,
            band=assessment.band,
            probability=assessment.probability,
            points=assessment.points,
            label=assessment.scored_by.manifest.band_label(assessment.band),
        )
        newest_first.append(risk)
        if len(newest_first) == COURSE_PANELS:
            break
    return newest_first[::-1]


def _age_and_sex(chart: Chart, assessment: PanelAssessment) -> str:
    """Return such as "71, female". The sex is left out if the patient's records disagree about it."""
    parts = []
    if age := assessment.inputs.get("age"):
        parts.append(f"{age.number:.0f}")
    sexes = {details.sex for details in chart.details if details.sex in ("male", "female")}
    if len(sexes) == 1:
        parts.extend(sexes)
    return ", ".join(parts)


def _drivers(assessment: PanelAssessment) -> str:
    if assessment.reason:
        return ""
    return assessment.rule or ", ".join(assessment.explain().drivers()) or "nothing stands out"


def _oldest_lab(assessment: PanelAssessment) -> datetime | None:
    analytes = assessment.scored_by.analytes
    times = (given.time for name, given in assessment.inputs.items() if given.time and analytes[name].kind == "lab")
    return min(times, default=None)
