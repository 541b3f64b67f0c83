"""Lets threads that come with work at the same time share one round of it.

There is no thread of its own and no timer. A caller who finds no round under way starts one at once, for all who are
waiting. So a lone message waits for nothing, and rounds grow with the load.
"""

import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from time import monotonic
from typing import Generic, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# A round that takes longer than this, as when it waits for a lock, holds up only those who are in it.
_LONGEST_ROUND_SECONDS = 1


@dataclass(eq=False)
class _Caller(Generic[Item, Outcome]):
    item: Item
    keys: Collection[str]
    # It is set when the caller's round is over, or when they are to run it.
    woken: threading.Event = field(default_factory=threading.Event)
    round_to_run: "list[_Caller[Item, Outcome]] | None" = None
    outcome: Outcome | None = None


class Batcher(Generic[Item, Outcome]):
    """`work` takes the items of one round, and returns the outcome of each, or None for one that it has left undone."""

    def __init__(self, work: Callable[[list[Item]], Sequence[Outcome | None]], most: int) -> None:
        self._work = work
        self._most = most
        self._changing = threading.Lock()
        self._waiting: list[_Caller[Item, Outcome]] = []
        self._is_busy = False
        self._round_began = monotonic()

    def submit(self, item: Item, keys: Collection[str]) -> Outcome | None:
        """Return an item's outcome, or None if the caller must do the work alone. No round holds a key twice.

        An error is raised only to a caller who had the round to themselves, since it may be another's fault.
        """
        caller = _Caller[Item, Outcome](item, keys)
        with self._changing:
            self._waiting.append(caller)
            if not self._is_busy:
                self._start_round()
        while not caller.woken.wait(_LONGEST_ROUND_SECONDS):
            # A queue that is long and moving is no reason to leave, since working alone would only make it slower.
            with self._changing:
                if caller in self._waiting and monotonic() - self._round_began >= _LONGEST_ROUND_SECONDS:
                    self._waiting.remove(caller)
                    return None
        if caller.round_to_run:
            self._run(caller.round_to_run)
        return caller.outcome

    def _start_round(self) -> None:
        """Give the next round to the caller who has waited longest."""
        callers: list[_Caller[Item, Outcome]] = []
        taken: set[str] = set()
        for caller in self._waiting:
            if len(callers) < self._most and taken.isdisjoint(caller.keys):
                callers.append(caller)
            # A caller who is passed over must not be overtaken by a later one with the same key.
            taken.update(caller.keys)
        self._waiting = [caller for caller in self._waiting if caller not in callers]
        self._is_busy = bool(callers)
        self._round_began = monotonic()
        if callers:
            callers[0].round_to_run = callers
            callers[0].woken.set()

    def _run(self, callers: list[_Caller[Item, Outcome]]) -> None:
        try:
            for caller, outcome in zip(callers, self._work([each.item for each in callers]), strict=True):
                caller.outcome = outcome
        except Exception:
            if len(callers) == 1:
                raise
        finally:
            callers[0].round_to_run = None
            for caller in callers:
                caller.woken.set()
            with self._changing:
                self._start_round()
