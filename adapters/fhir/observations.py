"""From an Observation to its results: one of its own, and one for each component."""

from functools import lru_cache
from math import nan

from msgspec.structs import replace

from wardwatch.adapters.fhir import concepts, shapes, specimens
from wardwatch.adapters.fhir.references import Scope, Subjects
from wardwatch.engine.records import Codes, Record, Result
from wardwatch.engine.records.table import ResultRow
from wardwatch.engine.terminology.codes import coded_answer
from wardwatch.engine.terminology.specimens import fluid_named_in
from wardwatch.engine.times import Moment

MODIFIED = "a modifier extension may change its meaning"
_FOCUS = "it is about its focus, not the patient"
_ABSENT = "the sender marks its value as absent"
# These reasons for an absent value cast no doubt on a value that comes all the same.
_HARMLESS_ABSENCES = frozenset(("as-text", "not-applicable"))
# The interpretations that stand for a value where none is given.
_ANSWERS = frozenset(("pos", "det", "positive", "detected", "neg", "nd", "negative", "not-detected"))
# A server exports the results of a panel close together.
_RECENT_COLLECTIONS = 1024
_NO_META = shapes.Meta()
_NO_SAMPLE = specimens.Sample()

_Holder = shapes.Observation | shapes.Component


class Observations:
    """Translates Observations into the rows of a table.

    They are nearly all of a feed, so each distinct test and collection is built once, and shared by its rows.
    """

    def __init__(self, subjects: Subjects) -> None:
        self._subjects = subjects
        # Collections name patients, so they are kept only as long as this reader is.
        self._collection = lru_cache(maxsize=_RECENT_COLLECTIONS)(_collection)

    def needs_no_scope(self, resource: shapes.Observation) -> bool:
        """Return whether it can be translated before the rest of its Bundle has been seen."""
        if resource.contained or resource.specimen:
            return False
        return self._subjects.needs_no_scope(resource.subject) and self._subjects.needs_no_scope(resource.encounter)

    def add_results(
        self,
        records: list[Record | ResultRow],
        resource: shapes.Observation,
        name: str,
        scope: Scope,
        origin: str,
        position: int,
    ) -> None:
        """Append an Observation's results to `records`, under the id `name`."""
        meta = resource.meta or _NO_META
        sample = specimens.referred_to(resource.specimen, scope) if resource.specimen else _NO_SAMPLE
        # The cached functions take their arguments by position, since keywords would double the cost of a look-up.
        collection = self._collection(
            self._subjects.patient(resource.subject, scope),
            self._subjects.encounter(resource.encounter, scope),
            resource.effective_date_time or _other_time(resource) or sample.collected,
            resource.issued,
            meta.version_id,
            sample.id,
            origin,
        )
        specimen = sample.kind
        if resource.body_site or resource.method:
            specimen += _said(bytes(resource.body_site), bytes(resource.method))
        for holder in _holders(resource) if resource.component else (resource,):
            quantity = holder.value_quantity or _other_value(holder)
            if holder.interpretation:
                quantity = _interpreted(quantity, bytes(holder.interpretation))
            is_doubtful = resource.modifier_extension or holder.modifier_extension or holder.data_absent_reason
            test = _test(
                bytes(holder.code),
                resource.status,
                quantity.system == shapes.UCUM,
                quantity.code,
                quantity.unit,
                quantity.comparator,
                specimen,
                sample.fault or (_fault(resource, holder) if is_doubtful or resource.focus else ""),
            )
            value = quantity.value
            if type(value) is not float:
                test = replace(test, value=value)
                value = nan
            records.append(ResultRow(test, collection, name, value, position, meta.last_updated))


def _collection(
    patient: str,
    encounter: str,
    time: Moment | None,
    issued: str | None,
    version: str | int | None,
    specimen_id: str,
    origin: str,
) -> Result:
    """Return what the results of one panel share."""
    return Result(
        patient=patient,
        time=time,
        code=(),
        value=None,
        encounter=encounter,
        version=str(version or ""),
        issued=issued,
        specimen_id=specimen_id,
        origin=origin,
    )


@lru_cache(maxsize=20_000)
def _test(
    concept: bytes,
    status: str | None,
    is_ucum: bool,
    unit_code: str | None,
    unit_text: str | None,
    comparator: str | None,
    specimen: Codes,
    fault: str,
) -> Result:
    """Return what the results of one test share, whoever's they are."""
    codes, label = concepts.code_and_label(concept)
    # A unit's code from another system says less than its text.
    unit = unit_code if is_ucum else unit_text
    restated = unit_text if is_ucum else unit_code
    return Result(
        patient="",
        time=None,
        code=codes,
        value=None,
        unit=unit or "",
        unit_text=restated or "",
        status=status or "unknown",
        comparator=comparator or "",
        fault=fault,
        label=label,
        # A laboratory may send a fluid's result under the code for blood, and say so only in its name.
        specimen=specimen + fluid_named_in(label),
    )


@lru_cache(maxsize=4096)
def _said(*elements: bytes) -> Codes:
    return concepts.codes_and_words(*map(concepts.decode, elements))


@lru_cache(maxsize=4096)
def _terms(element: bytes) -> frozenset[str]:
    return concepts.terms(concepts.decode(element))


def _holders(resource: shapes.Observation) -> list[_Holder]:
    """Return the components, and the Observation itself unless it only groups them."""
    quantity = _interpreted(_other_value(resource), bytes(resource.interpretation))
    has_value = resource.value_quantity or quantity.value is not None
    return [*([resource] if has_value else []), *(resource.component or ())]


def _other_time(resource: shapes.Observation) -> str | None:
    period = resource.effective_period or shapes.Period()
    return resource.effective_instant or period.start or period.end


def _other_value(holder: _Holder) -> shapes.Quantity:
    """Return a value of any type but Quantity as one."""
    if holder.value_integer is not None:
        return shapes.Quantity(holder.value_integer)
    if holder.value_boolean is not None:
        return shapes.Quantity(str(holder.value_boolean))
    if limits := holder.value_range:
        if limits.low and not limits.high:
            return replace(limits.low, comparator=">=")
        if limits.high and not limits.low:
            return replace(limits.high, comparator="<=")
    if holder.value_string:
        return shapes.Quantity(holder.value_string)
    concept = holder.value_codeable_concept
    return shapes.Quantity(coded_answer(concepts.codes(concept), concepts.words(concept)) if concept else None)


def _interpreted(quantity: shapes.Quantity, interpretation: bytes) -> shapes.Quantity:
    """Return a value with what its interpretation adds: that it is off the scale, or the answer that it lacks."""
    terms = _terms(interpretation)
    if quantity.value is None:
        answers = sorted(term.replace("-", " ") for term in terms & _ANSWERS)
        return shapes.Quantity(coded_answer((), answers)) if answers else quantity
    if not quantity.comparator and ("<" in terms) != (">" in terms):
        return replace(quantity, comparator="<" if "<" in terms else ">")
    return quantity


def _fault(resource: shapes.Observation, holder: _Holder) -> str:
    if resource.modifier_extension or holder.modifier_extension:
        return MODIFIED
    if resource.focus:
        return _FOCUS
    reasons = _terms(bytes(holder.data_absent_reason))
    is_answered = _terms(bytes(holder.interpretation)) & _ANSWERS and "error" not in reasons
    return _ABSENT if reasons and not (is_answered or reasons & _HARMLESS_ABSENCES) else ""
