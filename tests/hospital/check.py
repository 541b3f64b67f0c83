"""Sends a synthetic hospital's messages to a real ward, and lists where the ward and the truth disagree."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from itertools import chain
from math import isclose
from random import Random
from typing import NamedTuple

from hospital.levels import SCALES, TESTS
from hospital.plot import arrivals, stories
from hospital.story import Checkpoint
from hospital.truth import ZONE, newest_samples
from wardwatch.adapters import fhir
from wardwatch.adapters.monitor import Monitor, Settings
from wardwatch.adapters.store import queries

_RESTARTS = 5
_SWEEP = timedelta(hours=3)
_PANEL = timedelta(hours=2)
_PAGES = ("alert.raised", "alert.reminder", "alert.reopened")


class Disagreement(NamedTuple):
    story: str
    habit: str
    # "answer", "watched", "bed", "conflict", "inputs", "alert" or "pages". On a general ward there are also "missed",
    # "low", "risk", "news2" and "critical".
    kind: str
    detail: str
    # What the story had played, for making the case small.
    habits: tuple[str, ...]


@dataclass
class Outcome:
    # Stays, messages, checkpoints, pages and restarts.
    counts: Counter = field(default_factory=Counter)
    habits: Counter = field(default_factory=Counter)
    # Those of each story's first step that has any, since the rest mostly follow from it.
    disagreements: list[Disagreement] = field(default_factory=list)


def run(plan, database):
    """Play a plan against a ward on an empty database."""
    told = stories(plan)
    return play(told, plan.seed, partial(Ward, _settings(plan, database, told)))


def play(told, seed, start_ward):
    """Tell stories to the ward that `start_ward` gives for the time of their first message."""
    random = Random(seed)
    steps = arrivals(told, random)
    restarts = set(random.sample(range(len(steps)), _RESTARTS))
    ward = start_ward(steps[0].arrives)
    outcome = Outcome()
    first = {}
    try:
        for position, step in enumerate(steps):
            ward.now = step.arrives
            if position in restarts:
                ward.restart()
                outcome.counts["restarts"] += 1
            # Pages go out after every message, so that a false one cannot hide between two checkpoints.
            ward.deliver()
            is_checkpoint = isinstance(step, Checkpoint)
            outcome.counts["checkpoints" if is_checkpoint else "messages"] += 1
            _note(first, step, ward.compare(step.expected) if is_checkpoint else ward.receive(step.body))
        # Late repeats, restarts and other people's messages must have changed nothing since each story's end.
        ward.run_jobs()
        for story in told:
            last = story.steps[-1]
            _note(first, last, ward.compare(last.expected, again=True))
        strangers = ward.patients() - {person.number for story in told for person in story.people}
    finally:
        ward.monitor.stop()
    outcome.disagreements += chain.from_iterable(first.values())
    outcome.disagreements += (Disagreement("", "", "watched", f"{each} does not exist", ()) for each in strangers)
    outcome.counts.update(ward.counts, stays=sum(story.stays for story in told), pages=len(ward.heard))
    outcome.habits.update(name for story in told for name in story.habits)
    return outcome


def _note(first, step, differences):
    story = step.story
    found = []
    for kind, detail in differences:
        habit = step.habit if isinstance(step, Checkpoint) else ""
        detail = f"at {step.arrives:%d %b %H:%M} UTC, {detail}"
        found.append(Disagreement(story.name, habit, kind, detail, tuple(story.habits)))
    if found:
        first.setdefault(story.name, found)


def _settings(plan, database, told):
    ward = {"model": plan.model, "database": database}
    if plan.cohort == "listed":
        ward["patients"] = [number for story in told for number in story.listed]
    else:
        ward["cohort"] = plan.cohort
    return Settings(timezone=ZONE.key, ward=ward, patient_classes={"WARD": "inpatient"})


class Ward:
    """A real `Monitor` on the hospital's clock, and the pages that it has sent."""

    def __init__(self, settings, now):
        self.now = now
        self.heard = set()
        self.counts = Counter()
        self._settings = settings
        self._swept = now
        # The pages since each patient's last checkpoint.
        self._pages = Counter()
        # The id of the alert that each true deterioration raised.
        self._alert_ids = {}
        self.monitor = self._start()

    def _start(self):
        return Monitor(self._settings, self._hear, clock=lambda: self.now)

    def restart(self):
        """Start again from the store, with whatever events were not delivered yet."""
        self.monitor.stop()
        self.monitor = self._start()

    def _hear(self, event):
        # Delivery is at least once, so a receiver drops repeats by their id.
        if event.type in _PAGES and event.id not in self.heard:
            self.heard.add(event.id)
            self._pages[event.patient] += 1

    def deliver(self):
        if self.now - self._swept > _SWEEP:
            self.run_jobs()
        assert self.monitor.run("deliver alerts to callback"), self.monitor.health()

    def run_jobs(self):
        self._swept = self.now
        assert self.monitor.run(), self.monitor.health()

    def patients(self):
        """Return everyone whom the ward shows, or has paged for since their last checkpoint."""
        return {
            *queries.patient_summaries(self.monitor.database),
            *(each.patient for each in self.monitor.alerts()),
            *self._pages,
        }

    def receive(self, body):
        if isinstance(body, bytes):
            answer = self.monitor.receive_hl7(body)
            return [] if answer.code == "AA" else [("answer", f"{answer.code}, {answer.error}: {body!r}")]
        received = fhir.read(body)
        self.monitor.receive(received)
        return [("answer", f"unreadable: {problem}") for problem in received.problems]

    def compare(self, expected, *, again=False):
        """Return a kind and a description for each difference. With `again`, the pages were counted before."""
        differences = []
        for each in expected:
            number = each.person.number
            shown = queries.patient_summaries(self.monitor.database, number).get(number)
            found = (
                *self._compare_place(each, shown),
                *self._compare_assessments(each, shown),
                *self._compare_alerts(each, again),
            )
            differences += ((kind, f"{number} {detail}") for kind, detail in found)
        return differences

    def _compare_place(self, expected, shown):
        person = expected.person
        if bool(shown) != expected.watched:
            yield "watched", "is watched, and should not be" if shown else "is not watched"
        elif shown:
            ward, room, bed = person.visit.bed if person.visit else ("", "", "")
            if (shown.ward, shown.bed) != (ward, f"{room} {bed}".strip()):
                yield "bed", f"is in {ward}, {room} {bed}, and is shown in {shown.ward}, {shown.bed}"
            if person.conflict and not shown.conflicts:
                yield "conflict", "has a conflict that is not shown"

    def _compare_assessments(self, expected, _shown):
        person = expected.person
        assessments = self.monitor.assessments(person.number) or []
        times = [datetime.fromisoformat(each["time"]) for each in assessments]
        for assessment, time in zip(assessments, times, strict=True):
            yield from (("inputs", f"on {time:%d %b %H:%M}: {each}") for each in self._wrong(person, assessment, time))
        for sample in person.samples.values() if expected.assessed else ():
            if not any(sample.collected <= time <= sample.collected + _PANEL for time in times):
                yield "inputs", f"has no assessment of {sample.order}"

    def _wrong(self, person, assessment, time):
        given = assessment["inputs"]
        newest = newest_samples(person.samples.values(), time)
        for name in given.keys() & TESTS.keys() - newest.keys():
            yield f"{name} was not measured, and is {given[name]}"
        for name, sample in newest.items():
            value = sample.values[name]
            if name not in given:
                yield f"{name} is {value}, and is missing"
            elif not isclose(given[name]["value"], value) or sample.order not in given[name]["source"]:
                yield f"{name} is {value} from {sample.order}, and is given as {given[name]}"
        age = person.age(time)
        if given.get("age", {}).get("value") != age:
            yield f"age is {age}, and is given as {given.get('age')}"
        if given.get("sex", {}).get("value", person.sex) != person.sex:
            yield f"sex is {person.sex}, and is given as {given['sex']}"
        scale = SCALES[assessment["model"]]
        risk = scale.risk({name: sample.values[name] for name, sample in newest.items()} | {"age": age})
        if risk is not None and not isclose(assessment["probability"] or 0, risk):
            yield f"the risk is {risk}, and is given as {assessment['probability']}: {assessment['reason']}"

    def _compare_alerts(self, expected, again):
        person = expected.person
        alerts = self.monitor.alerts(patient=person.number)
        should_alert = bool(expected.watched and person.alert)
        if len(alerts) != should_alert:
            yield "alert", f"has {len(alerts)} open alerts, and should have {should_alert:d}"
        elif alerts and self._alert_ids.setdefault((person.number, person.alert), alerts[0].id) != alerts[0].id:
            yield "alert", "has another alert than before, with no new deterioration"
        pages = self._pages.pop(person.number, 0)
        due = person.pages_due if expected.watched and not again else 0
        if not due <= pages <= due + person.pages_allowed:
            yield "pages", f"was paged {pages} times, and should have been {due} times"
