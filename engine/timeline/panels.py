"""Rules 5 and 6: group a patient's labs into panels, and find the inputs that stood at each."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from wardwatch.engine.site import Site
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.terminology.derivations import DERIVATIONS
from wardwatch.engine.timeline.charts import Chart
from wardwatch.engine.timeline.inputs import Input, Newest, derive, not_displaced
from wardwatch.engine.timeline.readings import Reading
from wardwatch.engine.timeline.traits import Traits
from wardwatch.engine.times import UNDATED

_TIME, _STAY = attrgetter("time"), attrgetter("stay")


class Panel(Struct, gc=False):
    first: datetime
    last: datetime
    stay: str
    inputs: dict[str, Input]
    warnings: list[str]
    # Inputs whose last value is too old to use.
    stale: list[str]
    # The labs that this panel itself holds, even if refused.
    drawn: list[str]


class Timeline:
    """Finds the panels that hold any of the labs among `names`, each with whichever of `names` are known by then."""

    def __init__(self, names: Sequence[str], site: Site) -> None:
        self._site, self._zone = site, site.zone
        windows = site.windows
        self._panel_span = timedelta(hours=windows.panel_hours)
        self._lab_life = timedelta(hours=windows.lab_hours)
        self._vital_life = timedelta(hours=windows.vital_hours)
        self._labs = [name for name in names if ANALYTES[name].kind == "lab"]
        self._others = [(name, ANALYTES[name].kind) for name in names if ANALYTES[name].kind != "lab"]
        sources = (source for name in names if name in DERIVATIONS for source in DERIVATIONS[name].sources)
        self._wanted = frozenset((*names, *sources))
        # A site orders few different sets of tests.
        self._reached = lru_cache(maxsize=4096)(self._labs_among)
        self._needs_flags = any(ANALYTES[name].kind in ("condition", "symptom") for name in self._wanted)

    def panels(self, chart: Chart) -> Iterator[Panel]:
        traits = Traits(chart, self._site, self._zone, self._wanted)
        # For each lab, the values that still stand, oldest first. There are several only where the newest is a bound.
        labs: dict[str, list[Input]] = {}
        refusals: dict[str, Reading] = {}
        others = Newest()
        offered = 0
        for readings in self._groups(chart.labs):
            if not (drawn := self._take_labs(readings, labs, refusals)):
                continue
            time = readings[-1].time
            while offered < len(chart.others) and chart.others[offered].time <= time:
                reading = chart.others[offered]
                if reading.analyte and reading.analyte.name in self._wanted:
                    others.offer(reading.analyte.name, reading)
                offered += 1
            panel = Panel(readings[0].time, time, _stay_of(readings), {}, traits.warnings.copy(), [], drawn)
            self._fill_others(panel, others, traits)
            oldest = time - self._lab_life
            for name in self._reached((*labs, *refusals)):
                values = labs.get(name, ())
                if len(values) == 1 and name in drawn and not (values[0].notes or name in refusals):
                    panel.inputs[name] = values[0]
                else:
                    _fill(panel, name, _most_telling(name, values, oldest), refusals.get(name), oldest)
            yield panel

    def _groups(self, labs: list[Reading]) -> Iterator[list[Reading]]:
        times = list(map(_TIME, labs))
        start = 0
        while start < len(labs):
            end = bisect_right(times, times[start] + self._panel_span, start)
            yield labs[start:end]
            start = end

    def _take_labs(
        self, readings: list[Reading], labs: dict[str, list[Input]], refusals: dict[str, Reading]
    ) -> list[str]:
        """Updates the newest labs and refusals from one panel, and gives the wanted labs that it holds."""
        newest = Newest()
        valid = newest.valid
        for reading in readings:
            if (analyte := reading.analyte) and (name := analyte.name) in self._wanted:
                if name in valid or reading.value is None:
                    newest.offer(name, reading)
                else:
                    valid[name] = reading
        drawn = []
        for name in self._reached((*valid, *newest.refused)):
            values = newest.inputs(name) if name in valid else []
            refusal = newest.refused.get(name)
            if name in DERIVATIONS and DERIVATIONS[name].sources[0] in valid and values:
                values = _with_derived(name, values, newest)
            elif name in DERIVATIONS and not values:
                values, obstacle = _derive_in_panel(name, newest)
                refusal = refusal or obstacle
            if values:
                labs[name] = not_displaced((*labs.get(name, ()), *values)) if values[-1].comparator else values[-1:]
            if refusal:
                refusals[name] = refusal
            if values or refusal:
                drawn.append(name)
        return drawn

    def _labs_among(self, names: tuple[str, ...]) -> list[str]:
        """The wanted labs that these are or could give, in order."""
        return [
            lab for lab in self._labs if lab in names or (lab in DERIVATIONS and DERIVATIONS[lab].sources[0] in names)
        ]

    def _fill_others(self, panel: Panel, others: Newest, traits: Traits) -> None:
        flags = traits.flags(panel.last) if self._needs_flags else {}
        for name, kind in self._others:
            if kind == "vital" and name not in others.valid and name not in others.refused:
                continue
            value = others.input(name) if name in others.valid else None
            oldest = UNDATED
            if name == "age":
                value = traits.age(panel.last, value)
            elif name == "sex":
                value = traits.sex(value)
            elif kind == "vital":
                oldest = panel.last - self._vital_life
                if value and value.comparator:
                    value = _most_telling(name, not_displaced(others.inputs(name, oldest)), oldest)
            elif kind == "trait":
                value = value or derive(DERIVATIONS[name], flags)
            else:
                value = flags.get(name)
            _fill(panel, name, value, others.refused.get(name), oldest)


def _most_telling(name: str, standing: Sequence[Input], oldest: datetime) -> Input | None:
    """Return the first of the standing values that is not too old, or else the newest. Each keeps its own time."""
    for value in standing[:-1]:
        if (value.time or UNDATED) >= oldest:
            bound = standing[-1].comparator + ANALYTES[name].show(standing[-1].number)
            return replace(value, notes=(*value.notes, f"{name} is kept, because a bound ({bound}) agrees with it"))
    return standing[-1] if standing else None


def _fill(panel: Panel, name: str, value: Input | None, refusal: Reading | None, oldest: datetime) -> None:
    if value and (value.time or UNDATED) >= oldest:
        panel.inputs[name] = value
        if value.notes:
            panel.warnings += (note for note in value.notes if note not in panel.warnings)
        if refusal and refusal.time >= (value.time or UNDATED):
            which = "a newer" if refusal.time > (value.time or UNDATED) else "another"
            panel.warnings.append(f"{which} {name} was refused: {refusal.reason}")
    elif refusal and refusal.time >= oldest:
        panel.warnings.append(f"{name} was refused: {refusal.reason}")
    elif value:
        panel.stale.append(name)


def _with_derived(name: str, measured: list[Input], newest: Newest) -> list[Input]:
    """Return a lab's values in one panel, oldest first. Derived ones count beside measured ones only around a bound."""
    if not (measured[-1].comparator or newest.valid[DERIVATIONS[name].sources[0]].comparator):
        return measured
    derived = _derive_in_panel(name, newest)[0]
    # At one instant the measured value comes last, so that it wins unless it is a bound that the other agrees with.
    return sorted((*derived, *measured), key=lambda value: value.time or UNDATED)


def _derive_in_panel(name: str, newest: Newest) -> tuple[list[Input], Reading | None]:
    """Return a lab's values as worked out from others of its panel, or the refused result that prevents it."""
    derivation = DERIVATIONS[name]
    for source in derivation.sources:
        if source not in newest.valid:
            return [], newest.refused.get(source)
    main, *others = derivation.sources
    known = {source: not_displaced(newest.inputs(source))[0] for source in others}
    values = [derive(derivation, known | {main: value}) for value in newest.inputs(main)]
    if values[-1]:
        return [value for value in values if value], None
    reading = newest.valid[main]
    return [], Reading(reading.result, reading.analyte, reading.time, reason=derivation.impossible)


def _stay_of(readings: list[Reading]) -> str:
    stays: set[str] = set(map(_STAY, readings))
    if len(stays) == 1:
        return stays.pop()
    return max((reading.time, reading.stay) for reading in readings if reading.stay)[1]
