"""NEWS2 and critical values from one patient's named values."""

from collections.abc import Mapping
from math import nan
from typing import Any

from wardwatch.engine.bedside.critical import bound_of
from wardwatch.engine.bedside.findings import NO_FINDINGS, Bedside
from wardwatch.engine.bedside.rules import BedsideRules
from wardwatch.engine.models.given import RowReader, read_value
from wardwatch.engine.timeline.inputs import stated

_COMPARATORS = {-1: "<", 0: "", 1: ">"}


class BedsideReader:
    """Applies one site's rules to values as `Model.score` takes them."""

    def __init__(self, rules: BedsideRules) -> None:
        self._rules = rules
        self._reader = RowReader(rules.names, rules.analytes)

    def findings(self, values: Mapping[str, Any]) -> Bedside:
        """Return what the values show. Raises InvalidValueError if one that the rules read is impossible."""
        rules = self._rules
        analytes = rules.analytes
        # The others are inputs that only a model declares.
        known = {name: value for name, value in values.items() if name in analytes}
        age = read_value(analytes["age"], known.get("age"), [])
        if rules.excludes_age(nan if age is None else age):
            return NO_FINDINGS
        inputs = {}
        for name, number in zip(rules.names, self._reader.read(known, [], derives=True), strict=True):
            if number is not None:
                comparator = _COMPARATORS[bound_of(analytes[name], known.get(name))]
                inputs[name] = stated(analytes[name], number, time=None, source="request", comparator=comparator)
        return rules.findings(inputs)
