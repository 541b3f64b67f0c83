"""The statuses that any record may have."""

WITHDRAWN = frozenset(("cancelled", "deleted", "entered-in-error"))
PRELIMINARY = frozenset(("preliminary", "unknown"))
# The fault of a condition that was true, and ended at an unknown time.
ENDED = "no longer active"
# Where versions cannot be told apart otherwise, the later stage wins.
STAGES = {"registered": 0, **dict.fromkeys(PRELIMINARY, 1), "final": 2, "amended": 3, "corrected": 3}
STAGES |= dict.fromkeys(WITHDRAWN, 4)
