"""One patient whose records arrive one delivery at a time, for tests of the alert rules."""

from math import log

import msgspec

from support import SEVENTY, at, result
from wardwatch.engine import Stay, Ward, load
from wardwatch.engine.alerts import Alert, AlertPolicy, Course, review
from wardwatch.engine.alerts.policy import EVERYTHING_PAGES

MODELS = {
    name: load(name)
    for name in (
        "lnlca",
        "covid-pooled",
        "yan-tree",
        "cart",
        "cart-hamadan",
        "gnam",
        "dnn",
        "blood5",
        "isaric-4c",
        "news2",
    )
}
WELL = {"ldh": 180, "crp": 5, "lymphocytes_pct": 30, "neutrophils_pct": 60}
ILL = {"ldh": 800, "crp": 200, "lymphocytes_pct": 3, "neutrophils_pct": 92}
UNRELATED = {"sodium": 140, "potassium": 4.2, "creatinine": 0.9, "urea_nitrogen": 14, "albumin": 4.2, "platelets": 250}


def risk(percent):
    """The labs that give the patient this risk under `lnlca`. Only the LDH differs."""
    others = -3.662636 + 0.0735038 * 70 + 0.0110451 * 8 - 0.1624422 * 28 - 0.0327053 * 62
    ldh = (log(percent / (100 - percent)) - others) / 0.0070514
    return {"ldh": round(ldh, 2), "crp": 8, "lymphocytes_pct": 28, "neutrophils_pct": 62}


class Bed:
    """One patient. Each change is reviewed, and gives the states of all their alerts."""

    def __init__(self, model="lnlca", patient=SEVENTY, **policy):
        self.ward = Ward(MODELS[model], every_measurement=True)
        self.policy = AlertPolicy(**policy)
        self.alerts = []
        self.now = at(0)
        self.version = 0
        self.in_hospital = True
        self.is_monitor_silent = False
        self.paging = EVERYTHING_PAGES
        self.ward.add([patient])

    def labs(self, hours, values, name=None, arrives=None, **fields):
        """Send a panel, or a new version of the one that was first sent for the hour `name`."""
        self.version += 1
        self.now = max(self.now, at(hours if arrives is None else arrives))
        prefix = hours if name is None else name
        fields["version"] = str(self.version)
        self.ward.add(result(lab, value, hours, id=f"{prefix}-{lab}", **fields) for lab, value in values.items())
        return self.review()

    def results(self, hours, values):
        return [result(lab, value, hours, id=f"{hours}-{lab}") for lab, value in values.items()]

    def retract(self, hours, names=WELL):
        return self.labs(hours, dict.fromkeys(names), status="entered-in-error")

    def risks(self, *percents, start=0, every=6):
        for n, percent in enumerate(percents):
            states = self.labs(start + every * n, risk(percent))
        return states

    def stay(self, name, start, end=None):
        self.version += 1
        self.now = max(self.now, at(end or start))
        self.ward.add([Stay(name, "p", at(start), end and at(end), version=str(self.version))])
        self.in_hospital = bool(self.ward.charts.chart("p").stays.ongoing())
        return self.review()

    def acknowledge(self):
        self.alerts = [each.acknowledged("nurse", self.now) if each.state == "open" else each for each in self.alerts]

    def change_rules(self, model=None, **policy):
        latest = self.ward.assessments("p")[-1].time
        charts = self.ward.charts
        self.ward = Ward(MODELS[model], every_measurement=True) if model else self.ward
        self.ward.charts = charts
        self.policy = AlertPolicy(**policy)
        return self.review(history_until=latest)

    def course(self):
        chart = self.ward.charts.chart("p")
        return Course(chart, self.ward.assess(chart), self.ward.site, is_monitor_silent=self.is_monitor_silent)

    def review(self, **options):
        course = self.course()
        place = {"in_hospital": self.in_hospital, "paging": self.paging}
        alerts = review(self.policy, self.alerts, course, self.now, **place, **options)
        self.alerts = msgspec.json.decode(msgspec.json.encode(alerts), type=list[Alert])
        assert review(self.policy, self.alerts, course, self.now, **place) == self.alerts
        return [alert.state for alert in self.alerts]

    @property
    def pages(self):
        return sum(alert.paged is not None for alert in self.alerts)
