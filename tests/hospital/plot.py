"""Makes up a hospital's stories from a seed, and puts their messages in the order of arrival."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import timedelta
from random import Random

from hospital.habits import HABITS
from hospital.levels import SCALES
from hospital.story import SPEAKERS, Message, Story

# The parts of a story, each with the habit that is played when no other may be.
_ORDINARY = {
    "admission": "ordinary_admission",
    "infection": "ordinary_diagnosis",
    "stay": "ordinary_course",
    "departure": "ordinary_discharge",
}
_REPEATED_SHARE = 0.08


@dataclass(frozen=True)
class Plan:
    """All that decides a run. The same plan gives the same messages."""

    stays: int
    seed: int
    model: str = "lnlca"
    # Whom the ward watches: "covid", "all", or those who are "listed".
    cohort: str = "covid"
    # If any are named, only these habits and the ordinary ones are played.
    habits: tuple[str, ...] = ()


class Dealer:
    """Deals habits as from a shuffled pack, so that all are played before any is played again."""

    def __init__(self, plan, random):
        self._allowed = plan.habits or tuple(HABITS)
        self._random = random
        self._packs = defaultdict(list)

    def play(self, story, part):
        pack = self._packs[story.dialect, part]
        if not pack:
            pack += [name for name in self._allowed if HABITS[name].suits(story, part)] or [_ORDINARY[part]]
            self._random.shuffle(pack)
        story.habits.append(pack.pop())
        HABITS[story.habits[-1]].play(story)


def stories(plan):
    random = Random(plan.seed)
    dealer = Dealer(plan, random)
    dialects = sorted({HABITS[name].dialect for name in plan.habits} - {None}) or list(SPEAKERS)
    told = []
    stays = 0
    while stays < plan.stays:
        dialect = dialects[len(told) % len(dialects)]
        story = Story(f"{len(told):04}", random, dialect=dialect, scale=SCALES[plan.model], cohort=plan.cohort)
        _tell(story, dealer)
        told.append(story)
        stays += story.stays
    return told


def _tell(story, dealer):
    dealer.play(story, "admission")
    if story.sometimes():
        dealer.play(story, "infection")
    else:
        story.diagnose()
    story.report(story.take(story.random.choice(story.scale.levels)))
    story.check(delayed=story.sometimes())
    dealer.play(story, "stay")
    if story.sometimes():
        dealer.play(story, "stay")
    dealer.play(story, "departure")
    story.check()


def arrivals(told, random):
    """Return all messages and checkpoints in time order. Some messages come again, up to two days later."""
    steps = [step for story in told for step in story.steps]
    for step in list(steps):
        if isinstance(step, Message) and step.repeatable and random.random() < _REPEATED_SHARE:
            later = timedelta(seconds=random.choice((5, random.randrange(1, 48 * 3600))))
            steps.append(replace(step, arrives=step.arrives + later))
            step.story.habits.append("repeat")
    return sorted(steps, key=lambda step: step.arrives)
