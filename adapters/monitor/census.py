"""Who is scored, who is still in hospital, and how long a risk stays fresh."""

from datetime import datetime, timedelta

from wardwatch.adapters.settings import WardSettings
from wardwatch.engine.assessment import PanelAssessment
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.infection import LEAD_IN, infected_stays


def watched(
    chart: Chart, trajectory: list[PanelAssessment], ward: WardSettings, listed: bool
) -> tuple[list[PanelAssessment] | None, bool]:
    """The assessments that belong to the cohort (None if the patient never did), and whether they are on the ward."""
    stays = chart.stays
    if ward.by_list or ward.cohort == "all":
        # These are watched by the site's word, so only news of their leaving ends it.
        latest = trajectory[-1] if trajectory else None
        has_left = stays.has_left(latest.time, latest.encounter or "") if latest else stays.has_left(None, "")
        is_member = listed if ward.by_list else bool(trajectory or stays.admissions)
        return (trajectory if is_member else None), not has_left
    infected = infected_stays(chart)
    if not infected:
        return None, False
    own = [
        each
        for each in trajectory
        if each.time and any(s.start - each.time <= LEAD_IN and each.time <= s.end for s in infected)
    ]
    return own, any(stay in infected for stay in stays.ongoing())


def fresh_until(trajectory: list[PanelAssessment], lab_life: timedelta) -> datetime | None:
    """When so many labs behind the latest risk will have aged out that the model could not give it again."""
    latest = next((each for each in reversed(trajectory) if each.status == "scored"), None)
    if latest is None:
        return None
    drawn = {name: given.time for name, given in latest.inputs.items() if given.time and ANALYTES[name].kind == "lab"}
    for oldest in sorted(set(drawn.values())):
        left = {name: given.value for name, given in latest.inputs.items() if name not in drawn or drawn[name] > oldest}
        if latest.scored_by.score_inputs(left).status != "scored":
            return oldest + lab_life
    return None
