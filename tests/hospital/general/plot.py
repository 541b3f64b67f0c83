"""Makes up a general ward's stories from a seed."""

from dataclasses import dataclass
from datetime import timedelta
from itertools import cycle, product
from random import Random

from hospital.general.habits import HABITS
from hospital.general.story import GeneralStory
from hospital.story import SPEAKERS

_COVID_SHARE = 0.1
_WITHOUT_LABS_SHARE = 0.2
_DAYS = range(1, 7)
_ARRIVALS = {name: habit.per_100 for name, habit in HABITS.items() if habit.is_arrival}


@dataclass(frozen=True)
class GeneralPlan:
    """All that decides a run. The same plan gives the same messages."""

    stays: int
    seed: int
    # If any are named, each short stay plays one of them, in each dialect with and without COVID-19 in turn.
    # If not, they all come at their assumed rates.
    habits: tuple[str, ...] = ()


def stories(plan):
    random = Random(plan.seed)
    turns = cycle(product(plan.habits or [None], (False, True), SPEAKERS))
    told = []
    for number, (habit, covid, dialect) in zip(range(plan.stays), turns, strict=False):
        story = GeneralStory(f"{number:04}", random, dialect=dialect)
        admitted = story.now
        story.has_labs = (habit and covid) or random.random() >= _WITHOUT_LABS_SHARE
        if habit:
            _tell_one_habit(story, habit, covid)
        else:
            _tell_at_assumed_rates(story)
        story.discharge()
        story.check()
        story.counts["patient-hours"] = round((story.now - admitted) / timedelta(hours=1))
        told.append(story)
    return told


def _play(story, name):
    story.habits.append(name)
    HABITS[name].play(story)


def _arrive(story, name, covid):
    _play(story, name)
    if covid:
        story.diagnose()
    story.check()


def _tell_one_habit(story, name, covid):
    is_arrival = HABITS[name].is_arrival
    _arrive(story, name if is_arrival else "admitted_to_the_ward", covid)
    story.live(hours=0.1)
    if not is_arrival:
        _play(story, name)
    story.live(hours=0.1)


def _tell_at_assumed_rates(story):
    random = story.random
    [arrival] = random.choices(list(_ARRIVALS), list(_ARRIVALS.values()))
    _arrive(story, arrival, covid=random.random() < _COVID_SHARE)
    for _ in range(random.choice(_DAYS)):
        day_ends = story.now + timedelta(hours=22)
        story.live(hours=random.uniform(0.1, 12))
        for name, habit in HABITS.items():
            if not habit.is_arrival and random.random() < habit.per_100 / 100:
                _play(story, name)
        story.live(hours=(day_ends - story.now) / timedelta(hours=1))
