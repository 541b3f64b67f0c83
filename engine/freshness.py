"""How long a risk holds without new results."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.site import Site


def fresh_until(assessments: Sequence[PanelAssessment], site: Site) -> datetime | None:
    """Return when so many results behind the latest risk will have aged out that the model could not give it again.

    Vital signs count only for a model that they trigger. It is None if there is no risk, or if it never ages.
    """
    if assessments and assessments[-1].is_outside_population:
        return None
    latest = next((each for each in reversed(assessments) if each.status == "scored"), None)
    if latest is None:
        return None
    model = latest.scored_by
    kinds = ("lab",) if model.manifest.trigger == "labs" else ("lab", "vital")
    expiries = {}
    for name, given in latest.inputs.items():
        analyte = model.analytes[name]
        if given.time and analyte.kind in kinds and (hours := site.window_hours(analyte)):
            expiries[name] = given.time + timedelta(hours=hours)
    for expiry in sorted(set(expiries.values())):
        left = {
            name: given.value
            for name, given in latest.inputs.items()
            if name not in expiries or expiries[name] > expiry
        }
        if model.score_inputs(left).status != "scored":
            return expiry
    return None
