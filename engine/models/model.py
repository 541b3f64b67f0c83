"""A model, and its answer for one patient. The two refer to each other, so they share a module."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import isnan, nan
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from wardwatch.engine.bedside.critical import bound_of
from wardwatch.engine.bedside.rules import Floor, default_rules
from wardwatch.engine.errors import InputError
from wardwatch.engine.explanation import Explanation, describe_value
from wardwatch.engine.models.fixed_blocks import FixedBlocks
from wardwatch.engine.models.given import RowReader, read_value
from wardwatch.engine.models.manifest import BANDS, Band, Manifest
from wardwatch.engine.models.scorer import Attribution, Rule, Scorer, Spread
from wardwatch.engine.models.scoring import ScoringRules, Status
from wardwatch.engine.terminology.catalog import Catalog
from wardwatch.engine.terminology.derivations import DERIVATIONS

if TYPE_CHECKING:
    from wardwatch.engine.models.batch import Assessments
    from wardwatch.engine.records.table import Floats, Mask


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A scorer with its checks: named values go in, and an assessment comes out.

    `load` gives one from a folder. To make your own, pass a `Scorer`, and the model's card as Markdown if it has one.
    Raises ModelError if the scorer cannot keep its manifest's promises. It is immutable, and safe to share between
    threads.
    """

    scorer: Scorer
    card: str = ""
    _rules: ScoringRules = field(init=False)
    _invariant_rules: ScoringRules = field(init=False)
    _reader: RowReader = field(init=False)
    _bedside_reader: RowReader | None = field(init=False)

    def __post_init__(self) -> None:
        rules = ScoringRules(self.scorer)
        invariant_rules = rules if self.scorer.is_batch_invariant else ScoringRules(FixedBlocks(self.scorer))
        object.__setattr__(self, "_rules", rules)
        object.__setattr__(self, "_invariant_rules", invariant_rules)
        object.__setattr__(self, "_reader", RowReader(rules.names, rules.catalog))
        has_floor = rules.manifest.bedside_floor
        bedside_reader = RowReader(default_rules().names, rules.catalog) if has_floor else None
        object.__setattr__(self, "_bedside_reader", bedside_reader)

    @property
    def manifest(self) -> Manifest:
        """All that the model says about itself."""
        return self._rules.manifest

    @property
    def name(self) -> str:
        """Its name, such as `covid-pooled`."""
        return self._rules.manifest.name

    @property
    def version(self) -> str:
        """Its version, which changes whenever its weights do."""
        return self._rules.manifest.version

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of its inputs, in the order in which its scorer gets them."""
        return self._rules.names

    @property
    def analytes(self) -> Catalog:
        """The built-in inputs and those that its manifest declares, by name."""
        return self._rules.catalog

    @property
    def feeding(self) -> set[str]:
        """The names of its inputs, and of those that they can be worked out from."""
        sources = (source for name in self.inputs if name in DERIVATIONS for source in DERIVATIONS[name].sources)
        return {*self.inputs, *sources}

    def score(self, values: Mapping[str, Any]) -> Assessment:
        """Return the assessment of one patient.

        Each value is a number in its input's canonical unit, a `(number, unit)` pair, a choice's word, or text such
        as `"<5"`. None and NaN are missing. A known input that the model does not take is ignored. Raises
        UnknownInputError for an unknown name, and InvalidValueError for an impossible value or a wrong unit.
        """
        assessment = self._score(values, derives=True)
        if self._bedside_reader is None or assessment.band is None:
            return assessment
        bedside = default_rules()
        numbers = self._bedside_reader.read(values, [], derives=True)
        known = {name: nan if number is None else number for name, number in zip(bedside.names, numbers, strict=True)}
        bounds = {
            name: bound_of(self.analytes[name], values[name]) for name in bedside.critical_names if name in values
        }
        return _raised_to(assessment, bedside.floor(known, bounds))

    def score_inputs(self, values: Mapping[str, float | str]) -> Assessment:
        """Score the inputs that a timeline has found. Nothing is derived, since they may be of different panels.

        The band is the model's own, without any bedside floor.
        """
        return self._score(values, derives=False)

    def score_many(self, columns: Mapping[str, Any]) -> Assessments:
        """Return the assessments of many patients, as arrays.

        It takes a column or a `(column, unit)` pair for each input. An impossible value counts as missing, and is
        reported in `refused`. Raises UnknownInputError for an unknown name, InvalidValueError for a column's wrong
        unit, and InputError if the columns differ in length.
        """
        from wardwatch.engine.models.batch import Assessments
        from wardwatch.engine.models.columns import Columns

        given = Columns(columns, self.analytes)
        rows = given.matrix(self.inputs)
        age_slot = self._rules.age_slot
        age = given.given("age") if age_slot is None else rows[:, age_slot]
        floor = None
        if self.manifest.bedside_floor:
            bedside = default_rules()
            known = dict(zip(self.inputs, rows.T, strict=True))
            known |= {name: given.given_or_derived(name) for name in bedside.names if name not in known}
            floor = bedside.floor(known, {name: given.bounds(name) for name in bedside.critical_names})
        return Assessments(self._rules, rows, age, refused=given.refused, floor=floor)

    def score_rows(
        self, rows: Floats, age: Floats, excluded: Mapping[str, Mask] | None = None, floor: Floor | None = None
    ) -> Assessments:
        """Score many rows that a timeline has found and checked. Nothing is derived, and no row affects another.

        `rows` has a column for each input, with NaN for what is missing. `age` is each row's, even if the model does
        not take it. `excluded` gives further reasons not to score, each with the mask of its rows. `floor` has each
        row's lowest band. Raises InputError if the shapes do not fit.
        """
        from wardwatch.engine.models.batch import Assessments

        if rows.shape != (len(age), len(self.inputs)):
            raise InputError(f"{self.name} needs a row for each age, with {len(self.inputs)} columns")
        return Assessments(self._invariant_rules, rows, age, excluded=excluded, floor=floor)

    def filled(self, row: Sequence[float | None]) -> list[float]:
        """Return a row as the scorer gets it, with each gap replaced by its fill or by NaN."""
        return [fill if value is None else value for value, fill in zip(row, self._rules.fills, strict=True)]

    def _score(self, values: Mapping[str, Any], derives: bool) -> Assessment:
        rules = self._rules
        warnings: list[str] = []
        row = self._reader.read(values, warnings, derives)
        age = read_value(rules.catalog["age"], values.get("age"), []) if rules.age_slot is None else row[rules.age_slot]
        if rules.manifest.population.excludes_age(nan if age is None else age):
            return Assessment(self, row, "not_applicable", reason=rules.wrong_age)

        empty_slots = []
        for slot, value in enumerate(row):
            low, high = rules.training_ranges[slot]
            if value is None:
                empty_slots.append(slot)
            elif not low <= value <= high:
                warnings.append(rules.range_warning(slot, value))
        gaps = rules.gaps(tuple(empty_slots))
        if gaps.missing:
            return Assessment(
                self, row, "insufficient_data", missing=gaps.missing, warnings=tuple(warnings), reason=gaps.reason
            )

        filled: Any = self.filled(row) if empty_slots else row
        probability, points, rule = self.scorer.predict(filled)
        band = self._band_of(probability, points, rule)
        if band is None or not (probability is None or 0 <= probability <= 1):
            return Assessment(self, row, "not_applicable", reason=rules.no_answer)
        if gaps.uncounted and points is not None:
            at_least = rules.lower_bound(points, gaps)
            if band == rules.bands[0]:
                return Assessment(
                    scored_by=self,
                    row=row,
                    status="insufficient_data",
                    points=points,
                    missing=gaps.uncounted,
                    warnings=tuple(warnings),
                    reason=at_least,
                )
            warnings.append(at_least)
        return Assessment(
            scored_by=self,
            row=row,
            status="scored",
            probability=probability,
            band=band,
            points=points,
            rule=rule.text if rule else None,
            imputed=gaps.imputed,
            warnings=(*warnings, *rules.manifest.assumptions),
        )

    def _band_of(self, probability: float | None, points: float | None, rule: Rule | None) -> Band | None:
        rules = self._rules
        banded_by = rules.manifest.banded_by
        if banded_by == "rule":
            return rule.band if rule else None
        score = probability if banded_by == "probability" else points
        return None if score is None or isnan(score) else rules.bands[bisect_right(rules.band_edges, score)]

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.scorer, self.card)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Model) and self.manifest == other.manifest)

    def __hash__(self) -> int:
        return hash((self.name, self.version))

    def __repr__(self) -> str:
        return f"<Model {self.name} {self.version}>"


class Assessment(Struct, frozen=True, gc=False):
    """A model's answer for one patient, as `Model.score` returns it.

    Attributes:
        scored_by: The model.
        row: The canonical values in the order of the model's inputs, with None for one that was missing.
        status: `scored`, `insufficient_data` or `not_applicable`.
        probability, band, points, rule: The answer. Each is None unless it is scored and the model gives one. An
            incomplete NEWS2 has its lower bound in `points`, even if that is too low to be given a band.
        missing: The inputs whose lack stands in the way of a score.
        imputed: The inputs that it was scored without.
        warnings: What a reader should know before trusting it.
        reason: Why it is not scored.
        band_raised_from: The band of the probability alone, if NEWS2 or a critical value has raised it.
    """

    scored_by: Model
    row: Sequence[float | None]
    status: Status
    probability: float | None = None
    band: Band | None = None
    points: float | None = None
    rule: str | None = None
    missing: tuple[str, ...] = ()
    imputed: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    reason: str | None = None
    band_raised_from: Band | None = None

    @property
    def model(self) -> str:
        """The model's name."""
        return self.scored_by.name

    @property
    def model_version(self) -> str:
        """The model's version."""
        return self.scored_by.version

    @property
    def interval(self) -> tuple[float, float] | None:
        """Where the probability would lie, 9 times in 10, were the missing inputs measured. Only some models know."""
        return self.spread()[0]

    @property
    def next_test(self) -> str | None:
        """The missing input that would narrow the interval most."""
        return self.spread()[1]

    def spread(self) -> Spread:
        """Return the interval and the next test together."""
        if self.status != "scored":
            return None, None
        return self.scored_by.scorer.spread(self.scored_by.filled(self.row))

    def attribution(self) -> Attribution | None:
        """Return the scale, the baseline and each input's effect, or None if it is not scored or a rule says all."""
        if self.status != "scored":
            return None
        return self.scored_by.scorer.attribute(self.scored_by.filled(self.row))

    def explain(self) -> Explanation:
        """Return what drove the score, or why there is none.

        Raises ModelError if the model is explained by a reference patient whom its manifest does not give.
        """
        model = self.scored_by
        values = dict(zip(model.inputs, self.row, strict=True))
        if self.status != "scored":
            return Explanation(f"Cannot score: {self.reason}", values)
        attribution = self.attribution()
        if attribution is None:
            return Explanation(self.rule or "", values)
        scale, baseline, effects = attribution
        analytes = model.analytes
        return Explanation(
            summary=self.rule or "",
            values=values,
            scale=scale,
            baseline=baseline,
            contributions=dict(zip(model.inputs, effects, strict=True)),
            descriptions={name: describe_value(analytes[name], value) for name, value in values.items()},
        )

    def __repr__(self) -> str:
        shown = ("patient", "time", "model", "status", "probability", "band", "points", "reason", "warnings")
        values = {name: getattr(self, name, None) for name in shown}
        listed = ", ".join(f"{name}={value!r}" for name, value in values.items() if value not in (None, ()))
        return f"{type(self).__name__}({listed})"


def _raised_to(assessment: Assessment, floor: Floor) -> Assessment:
    own = assessment.band
    if own is None or BANDS.index(own) >= floor.rank:
        return assessment
    warnings = (floor.warning(own), *assessment.warnings)
    return replace(assessment, band=BANDS[floor.rank], band_raised_from=own, warnings=warnings)
