"""A summary of one patient, which the terminal, the board and a CDS Hooks card all show.

The live ward stores these as JSON, so a field keeps the name and the place that it is stored under.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import get_args

from msgspec import Struct, field
from msgspec.structs import replace

from wardwatch.adapters.presentation.bedside import NO_RISK_MODEL, VitalSigns, critical_values, vital_signs
from wardwatch.adapters.presentation.wording import band_label, no_panel_reason, percent
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.bedside.findings import NO_FINDINGS, News2
from wardwatch.engine.eligibility import Cohort, eligibility
from wardwatch.engine.models.manifest import Band
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.times import UNDATED
from wardwatch.engine.ward import Ward

# A smaller change of probability, or of a score that is only points, is shown as steady.
_SMALLEST_CHANGE = 0.02
_SMALLEST_CHANGE_IN_POINTS = 2
_COURSE_PANELS = 12
# From one set of vital signs to the next, even a steep decline can look steady. So a trend spans at least this long.
_TREND_PERIOD = timedelta(hours=4)
_BANDS = get_args(Band)


class Risk(Struct, frozen=True, array_like=True, gc=False):
    """The score of one panel."""

    time: datetime | None
    band: Band
    probability: float | None
    points: float | None
    # This is what the model calls the band. Summaries that release 0.1.0 stored do not have it.
    label: str = ""
    is_of_vitals: bool = False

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
    vital_signs: VitalSigns = field(default_factory=VitalSigns)
    # This says who has stopped the patient's pages, and why.
    pages_stopped: str = ""
    # Their last rescoring failed, so all of this may be out of date.
    has_failed: bool = False

    @property
    def risk(self) -> Risk | None:
        """The last risk that was scored. It may be stale, or be followed by a panel that has no score."""
        return self.course[-1] if self.course else None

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
        previous = _compared_with(self.course)
        latest = self.course[-1]
        if _is_steady(previous, latest):
            return "steady"
        direction = "up" if latest.rank > previous.rank else "down"
        is_in_points = previous.probability is None and previous.points is not None
        return f"{direction} from {previous.points:g}" if is_in_points else f"{direction} from {previous.words}"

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
    ward: Ward,
    pages_stopped: str = "",
) -> PatientSummary:
    """Summarize a patient from their chart and the assessments that a ward made of it, oldest first.

    `fresh_until` is when the last risk becomes stale.
    """
    unit, bed = chart.stays.location()
    summary = PatientSummary(
        course=[],
        ward=unit,
        bed=bed,
        has_hl7_number=any(details.states for details in chart.details),
        why_unscored=no_panel_reason(ward.model.manifest.trigger),
        conflicts=chart.conflicts,
        pages_stopped=pages_stopped,
    )
    if of_model := [each for each in assessments if not each.is_bedside_only]:
        summary = _with_risk(summary, chart, of_model, fresh_until)
    if of_stay := _of_present_stay(chart, assessments):
        return _with_findings(summary, of_stay, ward)
    if ward.condition and not eligibility(Cohort(ward.condition), chart).in_hospital:
        return replace(summary, course=[], fresh_until=None, why_unscored=NO_RISK_MODEL, is_outside_population=True)
    return replace(summary, is_outside_population=False)


def summarized(assessments: Sequence[PanelAssessment]) -> list[PanelAssessment]:
    """Return, in order, as much of a patient's assessments as a summary may use, whatever comes after them."""
    last_of_model = [each for each in assessments if not each.is_bedside_only][-1:]
    last_with_news2 = [each for each in assessments if each.bedside.news2][-1:]
    course = _course(assessments)
    # The earlier part of the course shows only its risks.
    kept = {each.id: replace(each, row=(), inputs={}, warnings=(), bedside=NO_FINDINGS) for each in course}
    kept |= {each.id: each for each in (*course[-1:], *last_of_model, *last_with_news2, *assessments[-1:])}
    return [kept[each.id] for each in assessments if each.id in kept]


def _of_present_stay(chart: Chart, assessments: Sequence[PanelAssessment]) -> Sequence[PanelAssessment]:
    """Leave out what was measured before a patient last left, if they have come back since."""
    stays = chart.stays
    came = max((visit.start for visit in (*stays.admissions, *stays.emergency_visits)), default=UNDATED)
    left = max((time for time in stays.departures() if time < came), default=None)
    return [each for each in assessments if each.time and each.time > left] if left else assessments


def _with_findings(summary: PatientSummary, assessments: Sequence[PanelAssessment], ward: Ward) -> PatientSummary:
    latest = assessments[-1]
    # A NEWS2 whose signs have aged out is still the last that is known, and is shown as overdue.
    observed = next((each for each in reversed(assessments) if each.bedside.news2), latest)
    return replace(
        summary,
        news2=observed.bedside.news2,
        vital_signs=replace(vital_signs(observed), is_on_scale_2=vital_signs(latest).is_on_scale_2),
        critical=critical_values(latest, ward.site.analytes),
    )


def _with_risk(
    summary: PatientSummary, chart: Chart, assessments: Sequence[PanelAssessment], fresh_until: datetime | None
) -> PatientSummary:
    latest = assessments[-1]
    model = latest.scored_by
    left_out = [*model.manifest.assumptions, *chart.conflicts]
    if latest.is_outside_population:
        unused = (given for name, given in latest.inputs.items() if name not in latest.bedside.inputs)
        left_out += (note for given in unused for note in given.notes)
    interval, next_test = latest.spread()
    return replace(
        summary,
        course=[] if latest.is_outside_population else list(map(_risk_of, _course(assessments))),
        why_unscored=latest.reason or "",
        remarks=[warning for warning in latest.warnings if warning not in left_out],
        age_and_sex=_age_and_sex(chart, latest),
        model=f"{model.name} {model.version}",
        interval=interval,
        next_test=model.analytes[next_test].label if next_test else "",
        drivers=_drivers(latest),
        missing=[model.analytes[name].label for name in latest.missing or latest.imputed],
        oldest_lab=_oldest_lab(latest),
        fresh_until=fresh_until,
        is_outside_population=latest.is_outside_population,
    )


def _compared_with(course: Sequence[Risk]) -> Risk:
    """Return the risk that a trend starts from: the panel before, or with vital signs, one from some hours before."""
    *earlier, latest = course
    if latest.time is None or not (latest.is_of_vitals or earlier[-1].is_of_vitals):
        return earlier[-1]
    newest = latest.time - _TREND_PERIOD
    return next((risk for risk in reversed(earlier) if risk.time and risk.time <= newest), earlier[0])


def _is_steady(previous: Risk, latest: Risk) -> bool:
    if previous.band != latest.band:
        return False
    if previous.probability is None or latest.probability is None:
        return abs((latest.points or 0) - (previous.points or 0)) < _SMALLEST_CHANGE_IN_POINTS
    return abs(latest.probability - previous.probability) < _SMALLEST_CHANGE


def _course(assessments: Sequence[PanelAssessment]) -> list[PanelAssessment]:
    """Return the last few that were scored. Vital signs come so often that each period gives only its first set."""
    scored = [each for each in assessments if each.band]
    course = scored[:1]
    for before, each in pairwise(scored):
        if each.trigger == "labs" or each is scored[-1] or _period_of(each) != _period_of(before):
            course.append(each)
    return course[-_COURSE_PANELS:]


def _period_of(assessment: PanelAssessment) -> int:
    return ((assessment.time or UNDATED) - UNDATED) // _TREND_PERIOD


def _risk_of(assessment: PanelAssessment) -> Risk:
    assert assessment.band
    return Risk(
        time=assessment.time,
        band=assessment.band,
        probability=assessment.probability,
        points=assessment.points,
        label=assessment.scored_by.manifest.band_label(assessment.band),
        is_of_vitals=assessment.trigger == "vitals",
    )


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
