"""The list of habits, and when each can be played."""

from collections.abc import Callable
from typing import NamedTuple


class Habit(NamedTuple):
    play: Callable
    # "admission", "infection", "stay" or "departure".
    part: str
    # None where any will do.
    dialect: str | None
    model: str | None

    def suits(self, story, part):
        return self.part == part and self.dialect in (None, story.dialect) and self.model in (None, story.scale.model)


HABITS = {}


def habit(part, dialect=None, *, model=None):
    def register(play):
        HABITS[play.__name__] = Habit(play, part, dialect, model)
        return play

    return register
