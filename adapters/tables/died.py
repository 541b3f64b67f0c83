"""Reads the column `died`."""

from contextlib import suppress
from functools import lru_cache

from wardwatch.adapters.tables.cells import clean, narrow
from wardwatch.engine.errors import InvalidValueError

_DIED = frozenset(("yes", "y", "true", "t", "died", "dead", "deceased", "expired"))
_SURVIVED = frozenset(("no", "n", "false", "f", "survived", "alive"))


@lru_cache(maxsize=256)
def read_died(text: str) -> bool | None:
    """Return None for a blank cell. Raise InvalidValueError for one that does not clearly say yes or no."""
    if clean(text) is None:
        return None
    word = narrow(text).strip().lower()
    if word in _DIED or word in _SURVIVED:
        return word in _DIED
    with suppress(ValueError):
        number = float(word.replace(",", "."))
        if number in (0, 1):
            return number == 1
    raise InvalidValueError(f"the column 'died' must hold 1 or 0, yes or no, true or false, not {text[:20]!r}")
