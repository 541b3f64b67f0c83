"""One synthetic patient's time on a general ward."""

from collections import Counter
from datetime import timedelta
from typing import NamedTuple

from hospital.general import flowsheets
from hospital.general.chart import Response, Score
from hospital.general.patients import COLLAPSES, NORMAL_LABS, STEADY, Physiology, within
from hospital.general.truth import Bedside
from hospital.levels import SCALES, Level
from hospital.story import Story
from hospital.truth import Person, Sample

# What pages on the units where not everything does.
UNITS = {"ICU": [], "Labour ward": ["critical"]}


class Expected(NamedTuple):
    """What a ward must show for one patient number at a checkpoint."""

    person: Person
    watched: bool
    news2: Score | None = None
    critical: tuple[str, ...] = ()
    # A collapse has just been charted, so there must be a page whatever the rules for alerts say.
    has_collapsed: bool = False


class GeneralStory(Story):
    def __init__(self, name, random, *, dialect):
        super().__init__(name, random, dialect=dialect, scale=SCALES["covid-pooled"], cohort="adults")
        self.bedside = Bedside()
        self.physiology = Physiology(random)
        # Each dialect has two ways to word a set, and one patient's all come in the same.
        self.has_first_style = random.random() < 0.5
        self.has_labs = True
        # The ranges of this patient's daily blood results.
        self.usual_labs = dict(NORMAL_LABS)
        # A page is waiting for the patient to leave a unit where it is not sent.
        self.is_held = False
        # A monitor's last reading, while it is shown and does not count yet.
        self.unconfirmed = {}
        self.has_collapsed = False
        self.counts = Counter()

    def _expected(self, person):
        usual = super()._expected(person)
        if person is not self.patient or not usual.watched:
            return Expected(usual.person, usual.watched)
        latest = self.bedside.latest | {name: (self.now, value) for name, value in self.unconfirmed.items()}
        shown = Bedside(self.bedside.scale_2, latest)
        has_collapsed = self.has_collapsed
        self.has_collapsed = False
        return Expected(usual.person, True, shown.news2(), tuple(shown.critical()), has_collapsed)

    def sample(self, values, *, after_hours):
        self.wait(after_hours)
        return Sample(self.new_number("K"), self.now, Level.WELL, values)

    def count(self, sample):
        """Take in what was measured, by the rules for alerts."""
        patient = self.patient
        news = self.bedside.measured(sample.collected, sample.values)
        if news:
            patient.alert = self.new_number("alert")
            sources = {"news2" if name == "news2" else "critical" for name in news}
            self.is_held = sources.isdisjoint(UNITS.get(patient.visit.bed.ward, sources))
            patient.pages_due += not self.is_held
        self.end_alert_without_reasons()

    def end_alert_without_reasons(self):
        if not self.bedside.reasons:
            self.patient.alert = None
            self.is_held = False

    def chart(self, signs, *, after_hours, **wording):
        """Chart a set of vital signs, and set no checkpoint."""
        sample = self.sample(signs, after_hours=after_hours)
        self.count(sample)
        flowsheets.send(self, sample, **wording)
        return sample

    def observe(self, signs, *, after_hours=1, **wording):
        sample = self.chart(signs, after_hours=after_hours, **wording)
        self.check()
        return sample

    def observe_routinely(self):
        """Take a set after four to six hours, or after one where NEWS2 asks for that."""
        score = self.bedside.news2()
        hours = self.random.uniform(0.8, 1.4) if score and score.response else self.random.uniform(4, 6)
        self.observe(self.physiology.routine_set(), after_hours=hours if score else 0.5)
        self.counts["routine sets"] += 1
        self.counts["routine sets with a NEWS2 of 5"] += self.bedside.news2().points >= 5

    def steady(self, **ranges):
        """Return a whole set that scores nothing, apart from the signs that are given."""
        return within(STEADY | ranges, self.random)

    def settle(self):
        """Make sure that the patient's last set scores nothing, and that NEWS2 holds no alert open."""
        self.observe(self.steady())
        while "news2" in self.bedside.reasons:
            self.observe(self.steady(), after_hours=1.25)

    def collapsed_set(self):
        """Return the signs of a collapse. In a hurry, some nurses chart only those that are abnormal."""
        abnormal = within(COLLAPSES[self.random.choice(list(COLLAPSES))], self.random)
        return abnormal if self.sometimes() else self.steady() | abnormal

    def collapse(self, **timing):
        if self.bedside.news2() and self.bedside.news2().response == Response.EMERGENCY:
            self.settle()
        self.has_collapsed = self.patient.visit.bed.ward not in UNITS
        return self.observe(self.collapsed_set(), **timing)

    def report_labs(self, values, *, after_hours=3):
        """Report a panel of labs, and set no checkpoint."""
        sample = self.sample(values, after_hours=after_hours)
        self.wait(0.5)
        self.count(sample)
        self.speaker.report(self.patient, sample)
        return sample

    def draw_daily_labs(self):
        values = within(self.usual_labs, self.random)
        if self.patient.covid:
            well = self.scale.results(Level.WELL, self.patient.age(self.now), self.random)
            values |= {name: well[name] for name in ("crp", "ldh", "lymphocytes_pct", "urea_nitrogen")}
        self.report_labs(values, after_hours=0.5)
        self.check()

    def move_to(self, ward):
        self.wait(0.5)
        self.patient.visit.bed = self.free_bed()._replace(ward=ward)
        self.speaker.move(self.patient)
        if self.is_held and ward not in UNITS:
            self.is_held = False
            self.patient.pages_due += 1
        self.check()

    def live(self, hours):
        """Pass some time with routine observations, and with blood at the start of each day."""
        end = self.now + timedelta(hours=hours)
        while self.now < end:
            last_draw, _ = self.bedside.latest.get("sodium", (None, None))
            self.observe_routinely()
            if self.has_labs and (last_draw is None or self.now - last_draw > timedelta(hours=21)):
                self.draw_daily_labs()
