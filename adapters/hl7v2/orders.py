"""Sorts the segments of a result message into orders, and finds the specimen of each OBX."""

from collections import Counter
from dataclasses import dataclass, field, replace

from wardwatch.adapters.hl7v2 import coding, specimens
from wardwatch.adapters.hl7v2.context import Context
from wardwatch.adapters.hl7v2.message import NO_SEGMENT, NULL, Message, Segment
from wardwatch.adapters.hl7v2.specimens import Specimen
from wardwatch.adapters.hl7v2.values import unit_of
from wardwatch.engine.records import Codes
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.engine.terminology.codes import meaning
from wardwatch.engine.terminology.specimens import wrong_specimen
from wardwatch.engine.terminology.units import fold

ABOUT_THE_SPECIMEN = "it describes the specimen, not the patient"


@dataclass
class Observation:
    """An OBX segment, and where it stands in its order."""

    obx: Segment
    codes: Codes
    label: str
    # How many of the order's own SPM segments came before it.
    specimens_before: int = 0
    # It stands where HL7 puts the observations of a specimen.
    is_under_specimen: bool = False


@dataclass
class Order:
    """The segments of one order."""

    obr: Segment = field(default_factory=lambda: NO_SEGMENT)
    orc: Segment = field(default_factory=lambda: NO_SEGMENT)
    tq1: Segment = field(default_factory=lambda: NO_SEGMENT)
    # The specimens that came before its OBR, as in OUL messages, and those that came after it.
    leading_specimens: list[Specimen] = field(default_factory=list)
    own_specimens: list[Specimen] = field(default_factory=list)
    observations: list[Observation] = field(default_factory=list)

    @property
    def specimens(self) -> list[Specimen]:
        return self.own_specimens or self.leading_specimens


def orders_in(context: Context, segments: list[Segment]) -> list[Order]:
    """Return the orders among one patient's segments. OBX segments that have no OBR are an order too."""
    message = context.message
    kind, event = message.components(message.header, 9)[:2]
    names = [segment[0] for segment in segments]
    has_obr = "OBR" in names
    specimen_leads = "SPM" in names and (not has_obr or names.index("SPM") < names.index("OBR"))
    orc_follows = kind == "OUL" and event != "R21"
    container = Specimen()
    order = Order()
    orders = [order]
    for segment in segments:
        name = segment[0]
        is_begun = order.obr is not NO_SEGMENT or bool(order.observations)
        if name == "OBX":
            order.observations.append(_observation(message, segment, order, awaits_obr=specimen_leads and has_obr))
        elif name == "SPM" and specimen_leads:
            if is_begun:
                order = Order()
                orders.append(order)
            order.leading_specimens = [*order.leading_specimens, specimens.from_spm(context, segment)]
        elif name == "SPM":
            order.own_specimens.append(specimens.from_spm(context, segment))
        elif name == "SAC" and "SPM" not in names:
            container = specimens.from_source(message, segment, 6)
        elif name == "TQ1":
            order.tq1 = segment
        elif name == "ORC" and orc_follows and order.orc is NO_SEGMENT and not order.observations:
            order.orc = segment
        elif name in ("ORC", "OBR"):
            if is_begun or (name == "ORC" and order.orc is not NO_SEGMENT):
                order = Order(leading_specimens=_specimens_for_next(message, order))
                orders.append(order)
            if name == "ORC":
                order.orc = segment
            else:
                order.obr = segment
                if container.kind or container.fault:
                    order.leading_specimens = [container]
    return [each for each in orders if each.observations or each.obr is not NO_SEGMENT or each.orc is not NO_SEGMENT]


def _observation(message: Message, obx: Segment, order: Order, *, awaits_obr: bool) -> Observation:
    codes, label = coding.identifier(tuple(message.components(obx, 3)), message.subcomponent)
    if awaits_obr:
        is_under_specimen = bool(order.leading_specimens) and order.obr is NO_SEGMENT
    else:
        # Where the first SPM comes before any result, the sender puts each specimen's results after it.
        has_earlier_results = bool(order.observations) and order.observations[0].specimens_before == 0
        is_under_specimen = bool(order.own_specimens) and has_earlier_results
    return Observation(obx, codes, label, len(order.own_specimens), is_under_specimen)


def _specimens_for_next(message: Message, order: Order) -> list[Specimen]:
    """Return the leading specimens, which go on to the next order with what their own OBX segments say of them."""
    if order.obr is not NO_SEGMENT or not order.leading_specimens:
        return order.leading_specimens
    *others, last = order.leading_specimens
    return [*others, _described(message, last, order.observations)]


def _described(message: Message, specimen: Specimen, observations: list[Observation]) -> Specimen:
    for each in observations:
        if said := specimens.from_observation(message, each.obx, each.codes, each.label):
            specimen = specimen.with_details(said)
    return specimen


def specimens_of_results(message: Message, order: Order) -> list[Specimen]:
    """Return the specimen of each of an order's observations, in turn."""
    source = specimens.from_source(message, order.obr, 15)
    listed = order.specimens
    if len(listed) < 2:
        specimen = _described(message, listed[0].with_details(source) if listed else source, order.observations)
        chosen = [specimen] * len(order.observations)
    else:
        # OBR-15 names only one of several specimens, but its role holds for all.
        listed = [each.with_details(Specimen(fault=source.fault)) for each in listed]
        counts = Counter(each.codes for each in order.observations)
        chosen = [_choose(message, each, order, listed, counts[each.codes] > 1) for each in order.observations]
    measured = {each.codes for each in order.observations if not each.is_under_specimen} if len(listed) == 1 else set()
    for index, each in enumerate(order.observations):
        if _is_about_specimen(message, each, measured):
            chosen[index] = replace(chosen[index], fault=ABOUT_THE_SPECIMEN)
    return chosen


def _choose(
    message: Message, observation: Observation, order: Order, listed: list[Specimen], is_repeat: bool
) -> Specimen:
    """Return the one of several specimens that a result came from, or all of them together if nothing says which."""
    obx = observation.obx
    references = {each.partition(message.subcomponent)[0] for each in message.components(obx, 33)[:2]}
    if named := [each for each in listed if not each.names.isdisjoint(references)]:
        return named[0]
    if order.own_specimens:
        places = {each.specimens_before for each in order.observations}
        if 0 not in places and (len(places) > 1 or len(listed) not in places):
            return listed[observation.specimens_before - 1]
        if places == set(range(len(listed))):  # each SPM follows its own results
            return listed[observation.specimens_before]
        if observation.is_under_specimen:
            return listed[observation.specimens_before - 1]
    if is_repeat and (named := [each for each in listed if message.first(obx, 4) in each.names]):
        return named[0]
    # A rejected specimen gave no result if there is a fit one.
    candidates = [each for each in listed if not each.fault] or listed
    # A standard code says what it was measured in, so it picks out its own specimen.
    analytes = [ANALYTES[known.analyte] for each in observation.codes if (known := meaning(*each))]
    if analytes:
        candidates = [each for each in candidates if not wrong_specimen(analytes[0], each.kind)] or candidates
    together = Specimen()
    for each in candidates:
        together = together.with_details(each)
    return together


def _is_about_specimen(message: Message, observation: Observation, measured: set[Codes]) -> bool:
    """Say whether an OBX describes its specimen. A test that is merely out of place is still the patient's result."""
    if message.first(observation.obx, 29).upper() == "SCI":
        return True
    if not observation.is_under_specimen:
        return False
    analytes = [ANALYTES[known.analyte] for each in observation.codes if (known := meaning(*each))]
    is_temperature = fold(unit_of(message, observation.obx)[0]) in ANALYTES["temperature"].units
    return is_temperature or observation.codes in measured or any(each.kind == "vital" for each in analytes)


def order_number(message: Message, segment: Segment, number: int) -> str:
    """Return a placer's or filler's number, or "" if it is empty."""
    text = message.first(segment, number)
    return "" if text == NULL else text
