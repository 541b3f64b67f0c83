"""Which of a patient's stays are with COVID-19."""

from datetime import timedelta

from wardwatch.engine.records import ENDED
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.stays import Period
from wardwatch.engine.times import UNDATED

# How long before admission a diagnosis or positive test still counts.
_INFECTION = timedelta(days=21)
# Labs from the emergency department may precede the admission by this much.
LEAD_IN = timedelta(hours=72)


def infected_stays(chart: Chart) -> list[Period]:
    covid = ANALYTES["covid"]
    infections = [r.time for r in chart.readings if r.analyte is covid and (r.value == 1 or r.reason == ENDED)]
    infected = [
        stay
        for stay in chart.stays.admissions
        if any(t == UNDATED or (stay.start - t <= _INFECTION and t <= stay.end) for t in infections)
    ]
    for stay in sorted(chart.stays.admissions, key=lambda stay: stay.start):  # a transfer may open a new encounter
        if stay not in infected and any(
            each.start <= stay.start and stay.start - each.end <= LEAD_IN for each in infected
        ):
            infected.append(stay)
    return infected
