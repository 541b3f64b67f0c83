"""Works out NEWS2 and critical values, and the floor that they set under a band of risk."""

from collections.abc import Collection, Mapping
from datetime import timedelta
from functools import cache
from math import nan
from typing import Any

from wardwatch.engine.bedside import news2
from wardwatch.engine.bedside.critical import CriticalLimit, CriticalSetting, critical_limits
from wardwatch.engine.bedside.findings import Bedside, News2
from wardwatch.engine.models.manifest import BANDS, Band
from wardwatch.engine.terminology.analytes import Analyte
from wardwatch.engine.terminology.catalog import BUILT_IN, Catalog
from wardwatch.engine.timeline.inputs import Input, direction_of

# The lowest band that a model with a floor may give, by the band of NEWS2 and beside a critical value.
_FLOORS: dict[Band, Band] = {"low": "low", "moderate": "moderate", "high": "moderate", "very_high": "high"}
_CRITICAL_FLOOR: Band = "moderate"


class BedsideRules:
    """NEWS2's chart and one site's critical limits. Raises ValueError if the site's changes make no sense.

    Attributes:
        names: All the inputs that these rules read.
    """

    def __init__(self, critical: Mapping[str, CriticalSetting], analytes: Catalog) -> None:
        self.analytes = analytes
        self.limits = critical_limits(critical, analytes)
        self.critical_names = tuple(dict.fromkeys(limit.name for limit in self.limits))
        self.names = (*news2.INPUTS, *self.critical_names)

    @property
    def chart(self) -> news2.News2Scorer:
        """The scorer of NEWS2."""
        return news2.shipped_news2()

    def excludes_age(self, age: Any) -> Any:
        """Say whether an age, or each of an array, is a child's. The chart and the limits are for adults."""
        return self.chart.manifest.population.excludes_age(age)

    def findings(self, inputs: Mapping[str, Input]) -> Bedside:
        """Return what an adult's inputs show."""
        own = {name: inputs[name] for name in self.names if name in inputs}
        critical = tuple(dict.fromkeys(limit.name for limit in self.passed_limits(own)))
        return Bedside(news2=self.news2(own), critical=critical, inputs=own)

    def passed_limits(self, inputs: Mapping[str, Input]) -> list[CriticalLimit]:
        """Return the critical limits that some inputs are past."""
        known = ((limit, inputs[limit.name]) for limit in self.limits if limit.name in inputs)
        return [limit for limit, given in known if limit.is_passed(given.number, direction_of(given.comparator))]

    def news2(self, inputs: Mapping[str, Input], outdated: Collection[str] = ()) -> News2 | None:
        """Return the NEWS2 of some inputs, or None if they hold none of its signs.

        An `outdated` sign earns its points, and still counts as missing.
        """
        if inputs.keys().isdisjoint(news2.SIGNS):
            return None
        missing = tuple(name for name in news2.SIGNS if name not in inputs or name in outdated)
        analytes = self.analytes
        chart = self.chart
        values = [analytes[name].number(inputs[name].value) if name in inputs else nan for name in news2.INPUTS]
        points = chart.points_by_sign(values)
        response = chart.responses[chart.response_to(points)]
        scoring = sorted(zip(news2.SIGNS, points, strict=True), key=lambda sign: -sign[1])
        # Many wards chart oxygen and consciousness only when they change.
        measured = (inputs[name].time for name in news2.SIGNS if name in inputs and not analytes[name].choices)
        oldest = min(filter(None, measured), default=None)
        has_band = not missing or response.band != "low"
        return News2(
            points=sum(points),
            band=response.band if has_band else None,
            label=chart.manifest.band_label(response.band) if has_band else "",
            response=response.text if has_band else "",
            signs={name: earned for name, earned in scoring if earned},
            missing=missing,
            due=oldest and oldest + timedelta(hours=response.every_hours),
        )

    def floor(self, values: Mapping[str, Any], bounds: Mapping[str, Any]) -> "Floor":
        """Return the floor under a band, from a number or a column for each of `names`, with NaN for what is missing.

        `bounds` has the direction of each critical input that is a bound, as `direction_of` gives it.
        """
        points = self.chart.points_by_sign([values[name] for name in news2.INPUTS])
        passed = [limit.is_passed(values[limit.name], bounds.get(limit.name, 0)) for limit in self.limits]
        return Floor(self, news2_points=sum(points), news2_response=self.chart.response_to(points), passed=passed)


class Floor:
    """The lowest band that may be given to one patient, or to each of many.

    Attributes:
        rank: That band's position among the four.
        news2_points, news2_response: NEWS2's total, and the position of the response that it calls for.
        passed: For each of the rules' limits, whether the value is past it.
    """

    def __init__(self, rules: BedsideRules, *, news2_points: Any, news2_response: Any, passed: list[Any]) -> None:
        self._rules = rules
        self.news2_points = news2_points
        self.news2_response = news2_response
        self.passed = passed
        ranks = (BANDS.index(_FLOORS[response.band]) for response in rules.chart.responses)
        self._by_news2: Any = sum((news2_response == position) * rank for position, rank in enumerate(ranks))
        by_critical = (sum(passed) > 0) * BANDS.index(_CRITICAL_FLOOR)
        self.rank: Any = self._by_news2 + (by_critical > self._by_news2) * (by_critical - self._by_news2)

    def of_row(self, row: int) -> "Floor":
        """Return the floor of one of many patients."""
        return Floor(
            self._rules,
            news2_points=self.news2_points.item(row),
            news2_response=self.news2_response.item(row),
            passed=[each.item(row) for each in self.passed],
        )

    def warning(self, raised_from: Band) -> str:
        """Say why one patient's band is higher than their probability alone would make it."""
        causes = [f"a NEWS2 of {self.news2_points}"] if self._by_news2 else []
        limits = zip(self._rules.limits, self.passed, strict=True)
        causes += (f"a critical {limit.name}" for limit, is_passed in limits if is_passed)
        bands = f"from {raised_from} to {BANDS[self.rank]}".replace("_", " ")
        return f"the band is raised {bands} by {' and '.join(causes)}, so the probability may be too low"


def describe(analyte: Analyte, given: Input) -> str:
    """Return an input as a clinician would write it, such as "potassium 7 mmol/L"."""
    if analyte.name == "on_oxygen":
        return "on oxygen" if given.value == "yes" else "on air"
    return f"{analyte.label} {given.comparator}{analyte.show(analyte.number(given.value))}"


@cache
def default_rules() -> BedsideRules:
    """Return the rules of a site that has changed no limit."""
    return BedsideRules({}, BUILT_IN)
