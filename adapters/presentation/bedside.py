"""NEWS2 and critical values in the words that every output uses."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.bedside.findings import News2
from wardwatch.engine.bedside.news2 import HYPERCAPNIC, NEWS2, SIGNS
from wardwatch.engine.bedside.rules import describe
from wardwatch.engine.models.manifest import Manifest
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.terminology.catalog import Catalog

NO_RISK_MODEL = "no risk model for this patient"


class VitalSigns(Struct, frozen=True, omit_defaults=True):
    """What lies behind a NEWS2."""

    # When the newest of them was measured.
    time: datetime | None = None
    # The signs that earn points, highest first.
    scoring: list[str] = []
    # A monitor's readings that nobody has validated, and that those before them do not bear out.
    unconfirmed: list[str] = []
    is_on_scale_2: bool = False


def vital_signs(assessment: PanelAssessment) -> VitalSigns:
    """Return the vital signs of an assessment in words."""
    bedside = assessment.bedside
    analytes = assessment.scored_by.analytes
    known = assessment.inputs | bedside.inputs
    times = (given.time for name, given in bedside.inputs.items() if name in SIGNS and given.time)
    scale = bedside.inputs.get(HYPERCAPNIC)
    return VitalSigns(
        time=max(times, default=None),
        scoring=[describe(analytes[name], known[name]) for name in (bedside.news2.signs if bedside.news2 else ())],
        unconfirmed=[describe(analytes[name], known[name]) for name in bedside.unconfirmed],
        is_on_scale_2=scale is not None and scale.value == "yes",
    )


def critical_values(assessment: PanelAssessment, analytes: Catalog | None = None) -> list[str]:
    """Return such as "potassium 7 mmol/L" for each critical value.

    `analytes` are the site's. Without them, an input that only the site declares goes by its name.
    """
    analytes = analytes or assessment.scored_by.analytes
    values = ((name, assessment.bedside.inputs[name]) for name in assessment.critical)
    return [
        describe(analytes[name], given) if name in analytes else f"{name} {given.comparator}{given.value} {given.unit}"
        for name, given in values
    ]


def is_news2(manifest: Manifest) -> bool:
    """Say whether a model's own score is NEWS2, which then need not be shown twice."""
    return manifest.scorer == NEWS2


def missing_signs(news2: News2) -> str:
    """Return the signs whose lack makes a NEWS2 a lower bound."""
    return ", ".join("air or oxygen" if name == "on_oxygen" else ANALYTES[name].label for name in news2.missing)


def is_overdue(news2: News2 | None, now: datetime) -> bool:
    """Say whether the observations that a NEWS2 calls for should have been made by now."""
    return bool(news2 and news2.due and news2.due < now)


def news2_figure(news2: News2, label: str) -> str:
    """Return such as "6 (medium)" or "at least 2"."""
    return f"{news2.words} ({label})" if label else news2.words


def news2_as_json(news2: News2 | None) -> dict[str, Any]:
    """Return the fields that give a NEWS2 to a program."""
    return {
        "news2": news2.points if news2 else None,
        "news2_band": news2.band if news2 else None,
        "news2_missing": news2.missing if news2 else (),
    }


def news2_cautions(news2: News2 | None, signs: VitalSigns) -> list[str]:
    """Return what a reader must know in order to trust a NEWS2."""
    cautions = []
    if news2 and news2.missing:
        cautions.append(f"NEWS2 lacks {missing_signs(news2)}")
    if signs.unconfirmed:
        cautions.append(f"not confirmed yet: {', '.join(signs.unconfirmed)}")
    if signs.is_on_scale_2:
        cautions.append("SpO2 is scored on scale 2")
    return cautions
