"""The inputs that one site or model knows: those that are built in, and those that it declares."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from wardwatch.engine.errors import SettingsError
from wardwatch.engine.terminology.analytes import ANALYTES, Analyte, analyte_named, nearest
from wardwatch.engine.terminology.codes import code_system, meaning
from wardwatch.engine.terminology.declarations import InputDeclaration

# Tables have columns of these names beside those of the inputs.
_RESERVED_NAMES = frozenset(
    ("id", "patient", "encounter", "time", "code", "value", "unit", "status", "outcome", "died", "model", "trigger")
) | frozenset(("model_version", "reason", "probability", "band", "points", "rule", "missing", "imputed", "warnings"))
# A model was fitted to the input as these describe it, so a site cannot describe it otherwise.
_DEFINING_FIELDS = ("kind", "unit", "limits", "words", "specimen")


class Catalog(Mapping[str, Analyte]):
    """An unchanging mapping from each input's name to its `Analyte`, with the built-in inputs first.

    Takes the declarations of the further inputs. Raises SettingsError if a name, label or code is taken already.
    """

    def __init__(self, declarations: Iterable[InputDeclaration] = ()) -> None:
        self._declarations = tuple(declarations)
        self._analytes = dict(ANALYTES)
        for declaration in self._declarations:
            analyte = Analyte.of(declaration)
            self._check_name(analyte.name)
            self._check_label(analyte)
            self._analytes[analyte.name] = analyte
        _check_codes(self._declarations, self._analytes)
        self._units = frozenset(unit for analyte in self._analytes.values() for unit in analyte.units)

    def _check_name(self, name: str) -> None:
        if name in ANALYTES:
            raise SettingsError(f"{name!r} is a built-in input; map your codes to it, or declare another name")
        if name in _RESERVED_NAMES:
            raise SettingsError(f"{name!r} cannot name an input, because tables have a column of that name")
        if name in self._analytes:
            raise SettingsError(f"the input {name!r} is declared twice")

    def _check_label(self, analyte: Analyte) -> None:
        """Refuse a label that is another input's, because a table's column may be titled with either."""
        for other in self._analytes.values():
            if not {analyte.name, analyte.label.lower()}.isdisjoint((other.name, other.label.lower())):
                raise SettingsError(
                    f"{analyte.name} needs another name or label, or it could be taken for {other.name}"
                )

    def __getitem__(self, name: str) -> Analyte:
        return self._analytes[name]

    def __contains__(self, name: object) -> bool:
        return name in self._analytes

    def __iter__(self) -> Iterator[str]:
        return iter(self._analytes)

    def __len__(self) -> int:
        return len(self._analytes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Catalog) and self._declarations == other._declarations

    def __hash__(self) -> int:
        return hash(tuple(declaration.name for declaration in self._declarations))

    def __reduce__(self) -> tuple[Any, ...]:
        return Catalog, (self._declarations,)

    @property
    def declarations(self) -> tuple[InputDeclaration, ...]:
        """The declarations of the inputs that are not built in."""
        return self._declarations

    @property
    def units(self) -> frozenset[str]:
        """Every unit of every input, as `fold` writes it."""
        return self._units

    def named(self, name: str) -> Analyte:
        """Return the input of this name. Raises UnknownInputError, with a hint, if there is none."""
        return analyte_named(name, self._analytes)

    def nearest(self, name: str) -> str | None:
        """Return the input that a misspelt name most likely means, or None if none is close."""
        return nearest(name, self._analytes)

    def declarations_of(self, names: Iterable[str]) -> tuple[InputDeclaration, ...]:
        """Return the declarations that a model needs in order to take these inputs."""
        wanted = set(names)
        return tuple(declaration for declaration in self._declarations if declaration.name in wanted)

    def extended(self, declarations: Iterable[InputDeclaration]) -> "Catalog":
        """Return this catalog with a model's declarations added, or this very one if they add nothing.

        An input that both declare has the codes, conversions and spellings of both, and this catalog's label and
        window. Raises SettingsError if the two disagree about what the input is.
        """
        merged = {declaration.name: declaration for declaration in self._declarations}
        for theirs in declarations:
            merged[theirs.name] = _merged(merged[theirs.name], theirs) if theirs.name in merged else theirs
        return self if tuple(merged.values()) == self._declarations else Catalog(merged.values())


def _check_codes(declarations: Iterable[InputDeclaration], analytes: Mapping[str, Analyte]) -> None:
    """Refuse a code that already stands for another input, which would lose its results without a word."""
    owners: dict[tuple[str, str], str] = {}
    for declaration in declarations:
        for code in declaration.codes:
            owner = owners.setdefault((code_system(code.system), code.code), declaration.name)
            standard = meaning(code.system, code.code)
            if standard and standard.relation == "same":
                # A diagnosis may name several conditions, but a result measures one thing.
                is_shared = ANALYTES[standard.analyte].is_finding and analytes[declaration.name].is_finding
                owner = owner if is_shared else standard.analyte
            if owner != declaration.name:
                raise SettingsError(f"the code {code.code!r} of {declaration.name} already stands for {owner}")


def _merged(ours: InputDeclaration, theirs: InputDeclaration) -> InputDeclaration:
    """Return one declaration for an input that is declared both here and by a model."""
    disagreement = f"a model declares the input {ours.name!r} differently from the settings or another model"
    compared = _DEFINING_FIELDS if ours.normal is None else (*_DEFINING_FIELDS, "normal")
    for field in compared:
        if getattr(ours, field) != getattr(theirs, field):
            key = "choices" if field == "words" else field
            raise SettingsError(f"{disagreement}: {key} is {getattr(theirs, field)!r}, not {getattr(ours, field)!r}")
    our_units = ours.folded_units()
    for unit, conversion in theirs.folded_units().items():
        if our_units.get(unit, conversion) != conversion:
            raise SettingsError(f"{disagreement}: they convert {unit!r} in different ways")
    our_positions = ours.positions()
    for spelling, position in theirs.positions().items():
        if our_positions.get(spelling, position) != position:
            raise SettingsError(f"{disagreement}: {spelling!r} stands for different choices")

    our_codes = {(code.system, code.code) for code in ours.codes}
    spellings = {
        word: tuple(dict.fromkeys((*ours.spellings.get(word, ()), *theirs.spellings.get(word, ()))))
        for word in ours.spellings | theirs.spellings
    }
    united = {
        "codes": (*ours.codes, *(code for code in theirs.codes if (code.system, code.code) not in our_codes)),
        "conversions": theirs.conversions | ours.conversions,
        "spellings": spellings,
    }
    stated_here = {field: value for field, value in ours if value is not None}
    return theirs.model_copy(update=stated_here | united)


BUILT_IN = Catalog()
