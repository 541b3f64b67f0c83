"""What a result's codes and units say that it is, at one site."""

from msgspec import Struct

from wardwatch.engine.errors import InvalidValueError
from wardwatch.engine.records import Codes
from wardwatch.engine.site import LocalCode, Site
from wardwatch.engine.terminology.analytes import ANALYTES, Analyte
from wardwatch.engine.terminology.codes import (
    Meaning,
    code_system,
    meaning,
    most_specific,
    required_form,
)
from wardwatch.engine.terminology.derivations import DERIVATIONS
from wardwatch.engine.terminology.forms import Form
from wardwatch.engine.terminology.values import Scale, scale

# No input has this name.
_THE_QUANTITY = ""
_SAME_QUANTITIES = [{each.target, *each.sources} for each in DERIVATIONS.values() if each.is_same_quantity]


class Identity(Struct, frozen=True):
    """All that follows from a result's codes and units, which repeat far more than its values do."""

    analyte: Analyte | None
    unit: str | None = None
    # Set when a plain number needs nothing more than this.
    scale: Scale | None = None
    refusal: str = ""
    # It only resembles its analyte. Any other refused result is still a result for that analyte.
    look_alike: bool = False
    # How its value must be written, where its code covers more than its analyte.
    form: Form = ""


class Identifier:
    """Looks up codes in the site's map, among those of the declared inputs, and in the standard tables."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._analytes = site.analytes
        # A code system has several names. An entry under the very name that a result uses wins over the others.
        self._local = {(code_system(code.system), code.code): code for code in site.all_codes}
        self._local |= {(code.system, code.code): code for code in site.codes}

    def identities(self, code: str | Codes, unit: str | None, unit_text: str) -> tuple[Identity, ...]:
        """Return what a result is: at most one quantity, and each condition or symptom that it names. Never empty."""
        codings = (("", code),) if isinstance(code, str) else code
        entries = {coding: self._entry(*coding) for coding in codings}
        local = [entry for entry in entries.values() if entry]
        if isinstance(code, str) and code in self._analytes and not local:
            standard = [Meaning(code)]
        else:
            unmapped = (coding for coding, entry in entries.items() if not self._replaces_standard(entry))
            standard = [known for coding in unmapped if (known := meaning(*coding))]
        # The site's map overrides whatever the standard codes say about the same subject.
        subjects = self._by_subject(most_specific(standard))
        subjects |= self._by_subject([self._meaning_of(entry) for entry in local])
        if not subjects:
            return (Identity(None, refusal="unmapped code" if codings else "no code"),)
        unit_of_code = next((entry.unit for entry in local if entry.unit), None)
        return tuple(
            self._identity(meanings, code=code, unit=unit, unit_text=unit_text, unit_of_code=unit_of_code)
            for meanings in subjects.values()
        )

    def _entry(self, system: str, code: str) -> LocalCode | None:
        return self._local.get((system, code)) or self._local.get((code_system(system), code))

    def _meaning_of(self, entry: LocalCode) -> Meaning:
        # A chart's row holds the scale's number. To take its 1 for yes would hide a low saturation.
        is_scale = self._analytes[entry.input].written_as == "spo2_scale"
        return Meaning(entry.input, form="scale" if is_scale else "")

    def _replaces_standard(self, entry: LocalCode | None) -> bool:
        """Say whether an entry hides its code's standard meaning. A declared condition only adds to a diagnosis."""
        return entry is not None and (entry.input in ANALYTES or not self._analytes[entry.input].is_finding)

    def _by_subject(self, meanings: list[Meaning]) -> dict[str, list[Meaning]]:
        """Group the meanings that must agree. A result measures one quantity, but may name many conditions."""
        subjects: dict[str, list[Meaning]] = {}
        for each in meanings:
            subject = each.analyte if self._analytes[each.analyte].is_finding else _THE_QUANTITY
            subjects.setdefault(subject, []).append(each)
        return subjects

    def _identity(
        self, meanings: list[Meaning], *, code: str | Codes, unit: str | None, unit_text: str, unit_of_code: str | None
    ) -> Identity:
        if doubt := next((each for each in meanings if each.relation != "same"), None):
            why = f"{doubt.why}; map its code to accept it" if doubt.why else f"it is not {doubt.analyte} itself"
            refusal = f"coded as {doubt.name}: {why}"
            return Identity(self._analytes[doubt.analyte], refusal=refusal, look_alike=doubt.relation != "variant")
        analyte = self._analytes[meanings[0].analyte]
        names = {each.analyte for each in meanings}
        if len(names) > 1 and names not in _SAME_QUANTITIES:
            return Identity(analyte, refusal=f"its codes disagree: {' and '.join(sorted(names))}")
        # Only a result that is given by its input's name may leave the canonical unit unsaid.
        if unit is not None or code != analyte.name:
            sent = (unit or "").strip() or unit_text.strip()
            default = unit_of_code or self._site.default_units.get(analyte.name, "")
            unit = self._site.unit_spellings.get(sent, sent) or default
        if form := required_form(meanings):
            return Identity(analyte, unit, form=form)
        try:
            return Identity(analyte, unit, None if analyte.choices else scale(analyte, unit, unit_text))
        except InvalidValueError:
            # It is not refused yet, because a text value may bring its own unit.
            return Identity(analyte, unit)
