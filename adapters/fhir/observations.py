"""From an Observation to its results: one of its own, and one for each component."""

from functools import lru_cache

from msgspec.structs import replace

from wardwatch.adapters.fhir import concepts, shapes, specimens
from wardwatch.adapters.fhir.references import Scope, Subjects
from wardwatch.engine.records import Codes, Record, Result
from wardwatch.engine.terminology.codes import coded_answer

MODIFIED = "a modifier extension may change its meaning"
_FOCUS = "it is about its focus, not the patient"
_ABSENT = "the sender marks its value as absent"
# These reasons for an absent value cast no doubt on a value that comes all the same.
_HARMLESS_ABSENCES = frozenset(("as-text", "not-applicable"))
# The interpretations that stand for a value where none is given.
_ANSWERS = frozenset(("pos", "det", "positive", "detected", "neg", "nd", "negative", "not-detected"))
_NO_META = shapes.Meta()
_NO_SAMPLE = specimens.Sample()

_Holder = shapes.Observation | shapes.Component


class Observations:
    """Translates Observations. They are nearly all of a feed, so whatever repeats is decoded once and shared."""

    def __init__(self, subjects: Subjects) -> None:
        self._subjects = subjects
        self._last_time: str | None = None

    def needs_no_scope(self, resource: shapes.Observation) -> bool:
        """Return whether it can be translated before the rest of its Bundle has been seen."""
        if resource.contained or resource.specimen:
            return False
        return self._subjects.needs_no_scope(resource.subject) and self._subjects.needs_no_scope(resource.encounter)

    def add_results(
        self, records: list[Record], resource: shapes.Observation, name: str, scope: Scope, origin: str, position: int
    ) -> None:
        patient = self._subjects.patient(resource.subject, scope)
        encounter = self._subjects.encounter(resource.encounter, scope)
        meta = resource.meta or _NO_META
        time = resource.effective_date_time or _other_time(resource)
        # The results of a panel share one copy of their time.
        if time == self._last_time:
            time = self._last_time
        self._last_time = time
        sample = specimens.referred_to(resource.specimen, scope) if resource.specimen else _NO_SAMPLE
        specimen = sample.kind
        if resource.body_site or resource.method:
            specimen += _said(bytes(resource.body_site), bytes(resource.method))
        for holder in _holders(resource) if resource.component else (resource,):
            quantity = holder.value_quantity or _other_value(holder)
            if holder.interpretation:
                quantity = _interpreted(quantity, bytes(holder.interpretation))
            codes, label, status, unit, unit_text = _kind_of_result(
                bytes(holder.code), resource.status, quantity.system == shapes.UCUM, quantity.code, quantity.unit
            )
            is_doubtful = resource.modifier_extension or holder.modifier_extension or holder.data_absent_reason
            result = Result(
                patient=patient,
                time=time or sample.collected,
                code=codes,
                value=quantity.value,
                unit=unit,
                id=name,
                status=status,
                encounter=encounter,
                version=str(meta.version_id or ""),
                updated=meta.last_updated,
                issued=resource.issued,
                comparator=quantity.comparator or "",
                unit_text=unit_text,
                origin=origin,
                position=position,
                fault=sample.fault or (_fault(resource, holder) if is_doubtful or resource.focus else ""),
                label=label,
                specimen=specimen,
                specimen_id=sample.id,
            )
            records.append(result)


@lru_cache(maxsize=20_000)
def _kind_of_result(
    concept: bytes, status: str | None, is_ucum: bool, unit_code: str | None, unit_text: str | None
) -> tuple[Codes, str, str, str, str]:
    """Return a result's codes, name, status, unit and restated unit."""
    codes, label = concepts.code_and_label(concept)
    # A unit's code from another system says less than its text.
    unit = unit_code if is_ucum else unit_text
    restated = unit_text if is_ucum else unit_code
    return codes, label, status or "unknown", unit or "", restated or ""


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
