"""The OBX segments of an order as results, and the cancellation of a whole order."""

from collections import Counter
from datetime import timedelta

from msgspec.structs import replace

from wardwatch.adapters.hl7v2.context import Context
from wardwatch.adapters.hl7v2.message import MessageError
from wardwatch.adapters.hl7v2.orders import ABOUT_THE_SPECIMEN, Observation, Order, order_number, specimens_of_results
from wardwatch.adapters.hl7v2.specimens import Specimen
from wardwatch.adapters.hl7v2.values import NARRATIVE_TYPES, unit_of, value_of
from wardwatch.engine.records import STAGES, WITHDRAWN, Codes, OrderWithdrawal, Result, own_id
from wardwatch.engine.records.results import COMMENT
from wardwatch.engine.terminology.codes import meaning
from wardwatch.engine.terminology.specimens import fluid_named_in
from wardwatch.engine.timeline.comments import Content, content_of
from wardwatch.engine.times import span

# HL7's table 0085.
_STATUSES = dict.fromkeys("FUV", "final") | dict.fromkeys("PRS", "preliminary") | dict.fromkeys("INO", "registered")
_STATUSES |= {"A": "amended", "B": "amended", "C": "corrected"}
_STATUSES |= {"D": "deleted", "W": "entered-in-error", "X": "cancelled", "": "unknown"}
# The letters of OBR-25 (table 0123) that mean something else in OBX-11, or nothing.
_ORDER_STATUSES = {"A": "P", "M": "C"}
# ORC-1 (table 0119): a request to cancel, the filler's own cancellation, and one that was made as requested.
_CANCELLING_CONTROLS = frozenset(("CA", "OC", "CR"))
_DATE_LENGTH = len("2020-03-01")
_CLOCK_ERROR = timedelta(hours=1)


class OrderReport:
    """What an order's ORC and OBR say of all its results."""

    def __init__(self, context: Context, order: Order, patient: str, encounter: str) -> None:
        message = context.message
        obr = order.obr
        self._context = context
        self._order = order
        self._patient = patient
        self._encounter = encounter
        # A result's id has only OBR's number, so that it stays the same whether or not an ORC is sent.
        self._number = order_number(message, obr, 3) or order_number(message, obr, 2)
        self._filler_number = order_number(message, obr, 3) or order_number(message, order.orc, 3)
        self._placer_number = order_number(message, obr, 2) or order_number(message, order.orc, 2)
        self._service = order_number(message, obr, 4)
        self._service_name = message.components(obr, 4)[1]
        self._status = self._order_status()
        self._time_fault = ""
        try:
            self._drawn = context.time(obr, 7)
        except MessageError as error:
            self._drawn = None
            self._time_fault = str(error)
        self.reported = self._report_time()
        self._versions: dict[str, str] = {}
        self._in_repeated_hour = bool(
            context.second_occurrence(obr, 22) if self.reported else context.second_occurrence(message.header, 7)
        )

    def records(self) -> list[Result | OrderWithdrawal]:
        """Return a result for each OBX, and a withdrawal of the whole order if it is cancelled."""
        order = self._order
        specimens = specimens_of_results(self._context.message, order)
        results = [self._result(*pair) for pair in zip(order.observations, specimens, strict=True)]
        if len({each.code for each in results}) < len(results):
            results = _with_comments_marked(results, order.observations)
        results += self._under_placer_number(results)
        withdrawal = self._withdrawal()
        return [*results, withdrawal] if withdrawal else [*results]

    def _under_placer_number(self, results: list[Result]) -> list[Result]:
        """Repeat withdrawals under the placer's number, which is all that a first report may have had."""
        placer = order_number(self._context.message, self._order.obr, 2)
        if placer in ("", self._number):
            return []
        withdrawn = (each for each in results if each.status in WITHDRAWN and each.code and each.fault != COMMENT)
        return [replace(each, id=own_id(self._patient, f"{placer}:{each.code[0][1]}")) for each in withdrawn]

    def _fluid_in_names(self, observation: Observation) -> Codes:
        """An order for a fluid may include its serum twin, so its name does not overrule a standard code."""
        if not fluid_named_in(observation.label, self._service_name):
            return ()
        may_be_twin = len(self._order.observations) > 1 and any(meaning(*each) for each in observation.codes)
        return fluid_named_in(observation.label, "" if may_be_twin else self._service_name)

    def _order_status(self) -> str:
        message = self._context.message
        order = self._order
        status = message.first(order.obr, 25).upper()
        control = message.first(order.orc, 1).upper()
        is_cancelled = control in _CANCELLING_CONTROLS or message.first(order.orc, 5).upper() == "CA"
        # The ORC of a standing order may say that it has ended, while its OBR reports the last draw.
        reports_results = bool(order.observations) and status in ("F", "C", "P")
        return "X" if is_cancelled and not reports_results else _ORDER_STATUSES.get(status, status)

    def _report_time(self) -> str | None:
        """Return OBR-22, or MSH-7 where that is the better witness of the same event."""
        context = self._context
        reported = context.optional_time(self._order.obr, 22)
        if not (reported and context.sent):
            return reported
        first, last = span(reported, context.zone)
        first_sent, last_sent = span(context.sent, context.zone)
        is_after_sending = first - last_sent > _CLOCK_ERROR
        is_day_of_sending = len(reported) <= _DATE_LENGTH and first <= first_sent <= last
        return context.sent if is_after_sending or is_day_of_sending else reported

    def _version(self, status: str) -> str:
        """Return a version from OBR-22, which an engine that sends an old report again does not change."""
        if status not in self._versions:
            # A withdrawal often has no OBR-22, and must still outrank such a repeat.
            moment = self.reported or (self._context.sent if status in WITHDRAWN else None)
            is_precise = moment is not None and len(moment) > _DATE_LENGTH
            self._versions[status] = self._context.version(moment, STAGES.get(status, 0)) if is_precise else ""
        return self._versions[status]

    def _result(self, observation: Observation, specimen: Specimen) -> Result:
        context = self._context
        message = context.message
        obx = observation.obx
        codes = observation.codes
        letter = "X" if self._status == "X" else message.first(obx, 11).upper() or self._status
        status = _STATUSES.get(letter, letter)
        value = value_of(message, obx, codes, is_correction=status in ("corrected", "amended"))
        # An empty text segment may be how a result is withdrawn or made final.
        is_only_status = not obx.field(5) and (letter == "U" or status in WITHDRAWN)
        fault = "" if is_only_status else value.fault
        if fault != COMMENT:
            fault = specimen.fault or fault
        time, time_fault = self._time(observation, specimen)
        # Text with a fault would count as a refused result, and no longer as a comment.
        if not value.is_prose:
            fault = fault or time_fault
        unit, unit_text = unit_of(message, obx)
        name = f"{self._number}:{codes[0][1]}" if self._number and codes else ""
        if fault == ABOUT_THE_SPECIMEN and codes:
            # It is no version of the patient's result with the same code.
            name = f"{self._number}:specimen:{codes[0][1]}"
        return Result(
            patient=self._patient,
            time=time,
            code=codes,
            value=value.value,
            unit=unit,
            id=name and own_id(self._patient, name),
            status=status,
            encounter=self._encounter,
            version=self._version(status),
            updated=context.sent,
            issued=self.reported,
            comparator=value.comparator,
            unit_text=unit_text,
            origin=context.origin,
            position=context.position,
            fault=fault,
            label=observation.label,
            recurs=True,
            states=("status",) if letter == "U" and value.value is None else (),
            specimen=specimen.kind or self._fluid_in_names(observation),
            sub_id=obx.field(4).strip('"'),
            filler_number=self._filler_number,
            placer_number=self._placer_number,
            service=self._service,
            drawn=self._drawn or specimen.collected,
            in_repeated_hour=self._in_repeated_hour,
        )

    def _time(self, observation: Observation, specimen: Specimen) -> tuple[str | None, str]:
        """Return a result's time of collection, and what is wrong with it. One bad time spoils no other result."""
        # OBR-7 cannot be the time of each of several specimens, and may hold less than SPM-17 does.
        prefers_specimen = len(self._order.specimens) > 1 or len(self._drawn or "") <= _DATE_LENGTH
        of_order = (specimen.collected if prefers_specimen else None) or self._drawn or specimen.collected
        try:
            time = self._context.time(observation.obx, 14) or of_order
        except MessageError as error:
            return of_order, str(error)
        return time, "" if time else self._time_fault

    def _withdrawal(self) -> OrderWithdrawal | None:
        order = self._order
        context = self._context
        is_rejected = not order.observations and order.specimens and all(each.fault for each in order.specimens)
        status = "cancelled" if is_rejected else _STATUSES.get(self._status, "")
        # OBR-25 has only X. Where a sender borrows D or W, its OBX segments say which results are meant.
        is_whole = status == "cancelled" or (status in WITHDRAWN and not order.observations)
        number = self._filler_number or self._placer_number
        if not (is_whole and number):
            return None
        time = self._drawn or next((each.collected for each in order.specimens if each.collected), None)
        return OrderWithdrawal(
            patient=self._patient,
            time=time,
            id=own_id(self._patient, f"{number}:"),
            status=status,
            version=self._version(status),
            updated=context.sent,
            issued=self.reported,
            filler_number=self._filler_number,
            placer_number=self._placer_number,
            service=self._service,
            drawn=time or context.optional_time(order.tq1, 7) or context.optional_time(order.obr, 6),
            in_repeated_hour=self._in_repeated_hour,
        )


def _with_comments_marked(results: list[Result], observations: list[Observation]) -> list[Result]:
    """Mark the text that comes beside a value under the same code, whatever its words and status."""
    kinds = [each.obx.field(2).upper() for each in observations]
    with_values = {
        result.code
        for result, kind in zip(results, kinds, strict=True)
        if kind not in NARRATIVE_TYPES and result.status not in WITHDRAWN and _content(result) >= Content.ANSWER
    }
    marked = []
    for result, kind in zip(results, kinds, strict=True):
        is_text = kind in NARRATIVE_TYPES or (kind == "ST" and _content(result) < Content.ANSWER)
        is_comment = is_text and result.code in with_values and not (result.unit and _content(result) is Content.NUMBER)
        marked.append(replace(result, value=None, fault=COMMENT) if is_comment else result)
    return marked


def _content(result: Result) -> Content:
    if isinstance(result.value, str):
        return content_of(result.value)
    return Content.PROSE if result.value is None else Content.NUMBER


def with_siblings_marked(records: list[Result | OrderWithdrawal]) -> list[Result | OrderWithdrawal]:
    """Mark the records of one message that share an id, because none of them is a version of another."""
    counts = Counter(_name(each) for each in records if not (isinstance(each, Result) and each.fault == COMMENT))
    if len(counts) == len(records):
        return records
    return [replace(each, has_siblings=True) if counts[_name(each)] > 1 else each for each in records]


def _name(record: Result | OrderWithdrawal) -> str | Codes:
    return record.code if isinstance(record, Result) and not record.id else record.id
