"""Critical values: the results that a laboratory would telephone through."""

import tomllib
from collections.abc import Mapping
from functools import cache
from math import inf, nextafter
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from wardwatch.engine.errors import InvalidValueError, UnknownInputError
from wardwatch.engine.schema import Schema
from wardwatch.engine.terminology.analytes import Analyte
from wardwatch.engine.terminology.catalog import Catalog
from wardwatch.engine.terminology.values import measure, scale, tidy
from wardwatch.engine.timeline.inputs import direction_of

# Where a site gives a new limit no `worse_by`, it is this share of the limit.
_USUAL_WORSENING = 0.2


class _Side(Schema):
    # The further change that alerts again.
    worse_by: float | None = Field(default=None, gt=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        limits = self.model_dump(exclude={"worse_by"})
        if sum(limit is not None for limit in limits.values()) != 1:
            raise ValueError(f"give either {' or '.join(limits)}")
        return self


class LowSide(_Side):
    """The limit under which a value is critical."""

    at_most: float | None = None
    below: float | None = None


class HighSide(_Side):
    """The limit over which a value is critical."""

    at_least: float | None = None
    above: float | None = None


class CriticalSetting(Schema):
    """One input's entry under `[critical]`. A side that is left out keeps its default, and `false` turns it off."""

    # The unit of this entry's numbers. By default it is the canonical one.
    unit: str | None = None
    low: LowSide | Literal[False] | None = None
    high: HighSide | Literal[False] | None = None


class CriticalLimit(NamedTuple):
    """One side of one input, in its canonical unit."""

    name: str
    # It is 1 where high values are critical, and -1 where low ones are.
    direction: int
    limit: float
    includes_limit: bool
    worse_by: float

    def is_passed(self, value: Any, bound: Any = 0) -> Any:
        """Say whether a value, or each of an array, is critical.

        `bound` is 1 for a result such as >5, and -1 for one such as <50. A bound that faces away shows nothing.
        """
        excess = self.direction * (value - self.limit)
        is_at_limit = (excess == 0) & (self.includes_limit | (bound == self.direction))
        return ((excess > 0) | is_at_limit) & (bound != -self.direction)

    def severity(self, value: float) -> float:
        """Return how far a value lies past the limit, in steps of `worse_by`. It is negative inside the limit."""
        return self.direction * (value - self.limit) / self.worse_by


def bound_of(analyte: Analyte, given: Any) -> int:
    """Return 1 for a given value such as ">5", -1 for one such as "<50", and 0 for any other."""
    is_paired = isinstance(given, tuple | list) and len(given) == 2
    value, unit = given if is_paired else (given, None)
    if not isinstance(value, str):
        return 0
    try:
        measured = measure(analyte, value, None if unit is None else str(unit))
    except InvalidValueError:
        return 0
    return direction_of(measured[1]) if measured else 0


def critical_limits(settings: Mapping[str, CriticalSetting], analytes: Catalog) -> tuple[CriticalLimit, ...]:
    """Return the default limits with a site's changes. Raises ValueError if one of those makes no sense."""
    limits: dict[tuple[str, int], CriticalLimit] = {}
    for name, setting in (*_defaults().items(), *settings.items()):
        for direction, side in ((-1, setting.low), (1, setting.high)):
            if side is None:
                continue
            try:
                analyte = analytes.named(name)
                if side:
                    limits[name, direction] = _limit(analyte, side, setting.unit, limits.get((name, direction)))
                else:
                    limits.pop((name, direction), None)
            except (InvalidValueError, UnknownInputError) as error:
                raise ValueError(f"critical.{name}: {error}") from None
    return tuple(limits.values())


def _limit(
    analyte: Analyte, side: LowSide | HighSide, unit: str | None, default: CriticalLimit | None
) -> CriticalLimit:
    if analyte.kind != "lab" or analyte.choices:
        raise InvalidValueError("only a lab that is a number can have a critical limit")
    is_high = isinstance(side, HighSide)
    included, excluded = (side.at_least, side.above) if isinstance(side, HighSide) else (side.at_most, side.below)
    in_unit = scale(analyte, unit)
    limit = in_unit.canonical((excluded or 0) if included is None else included)
    # A limit that was meant in another unit would page for everyone, or for nobody.
    normal = analyte.normal
    just_past = nextafter(limit, inf if is_high else -inf)
    if normal and not (normal.excludes(just_past) and is_high == (limit > normal.typical)):
        raise InvalidValueError(f"a normal value would be critical at {analyte.show(limit)}; check the unit")
    if side.worse_by:
        worse_by = tidy(side.worse_by * in_unit.factor)
    else:
        worse_by = default.worse_by if default else _USUAL_WORSENING * (abs(limit) or 1)
    return CriticalLimit(
        name=analyte.name,
        direction=1 if is_high else -1,
        limit=limit,
        includes_limit=included is not None,
        worse_by=worse_by,
    )


@cache
def _defaults() -> dict[str, CriticalSetting]:
    entries = tomllib.loads(Path(__file__).with_name("critical.toml").read_text(encoding="utf-8"))
    return {name: CriticalSetting(**entry) for name, entry in entries.items()}
