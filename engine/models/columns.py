"""Reads many patients' named columns into a model's matrix."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wardwatch.engine.bedside.critical import bound_of
from wardwatch.engine.errors import InputError, InvalidValueError
from wardwatch.engine.models.given import derivation_for
from wardwatch.engine.records.table import Floats, Mask
from wardwatch.engine.terminology.analytes import Analyte
from wardwatch.engine.terminology.catalog import BUILT_IN, Catalog
from wardwatch.engine.terminology.values import measure, scale

# Stands for a cell that is refused, since NaN stands for one that is empty.
_REFUSED = np.inf


class Columns:
    """Named columns as canonical floats, with NaN for what is missing or refused.

    Takes a column or `(column, unit)` for each name. Raises UnknownInputError for a name that is not in the catalog,
    and InputError if the columns differ in length.
    """

    def __init__(self, columns: Mapping[str, Any], catalog: Catalog = BUILT_IN) -> None:
        self._catalog = catalog
        self._given: dict[str, tuple[NDArray[Any], str | None]] = {}
        # A DataFrame is no Mapping, and only its `keys` behaves like one's.
        for name in columns.keys():  # noqa: SIM118
            given = columns[name]
            is_paired = isinstance(given, tuple) and len(given) == 2 and np.ndim(given[0]) == 1
            column, unit = given if is_paired else (given, None)
            self._given[catalog.named(name).name] = (_as_array(column), unit)
        shapes = {name: column.shape for name, (column, _) in self._given.items()}
        if len(set(shapes.values())) > 1 or any(len(shape) != 1 for shape in shapes.values()):
            raise InputError(f"columns must be flat and of one length, but their shapes are {shapes}")
        self.size: int = next(iter(shapes.values()), (0,))[0]
        # The rows whose values were refused, for each column that has been read and has any.
        self.refused: dict[str, Mask] = {}

    def matrix(self, names: Sequence[str]) -> Floats:
        """Return a column for each name, with what is missing worked out from its sources where that can be done."""
        matrix = np.empty((self.size, len(names)), order="F")
        for slot, name in enumerate(names):
            matrix[:, slot] = self.given_or_derived(name)
        return matrix

    def given(self, name: str) -> Floats:
        """Return one column. Raises InvalidValueError if its unit is wrong."""
        if name not in self._given:
            return np.full(self.size, np.nan)
        analyte = self._catalog[name]
        column, unit = self._given[name]
        try:
            in_unit = scale(analyte, unit)
        except InvalidValueError as error:
            raise InvalidValueError(f"{name}: {error}") from None
        if column.dtype.kind in "fiu" and not analyte.choices:
            # A value that overflows is refused and reported, so numpy need not warn of it.
            with np.errstate(all="ignore"):
                numbers = column.astype(np.float64, copy=False)
                values: Floats = in_unit.convert(numbers)
            is_possible = (values >= analyte.low) & (values <= analyte.high)
            refused = ~is_possible & ~np.isnan(numbers)
        else:
            values = _read_cells(analyte, column, unit)
            refused = values == _REFUSED
        if not refused.any():
            return values
        self.refused[name] = refused
        return np.where(refused, np.nan, values)

    def bounds(self, name: str) -> NDArray[np.intp]:
        """Return what `bound_of` gives for each cell of one column."""
        column, unit = self._given.get(name, (None, None))
        if column is None or column.dtype.kind not in "UO":
            return np.zeros(self.size, dtype=np.intp)
        cells = [cell if isinstance(cell, str) else None for cell in column.tolist()]
        by_text = {text: bound_of(self._catalog[name], (text, unit)) for text in set(cells)}
        return np.array([by_text[cell] for cell in cells], dtype=np.intp)

    def given_or_derived(self, name: str) -> Floats:
        """Return one column, with its gaps worked out from other columns where that can be done."""
        values = self.given(name)
        derivation = derivation_for(name, self._given)
        if derivation is None:
            return values
        sources = [self.given(source) for source in derivation.sources]
        with np.errstate(all="ignore"):
            derived, is_valid = derivation.apply(*sources)
        if derivation.is_by_reading:
            # The values of a row are of one time, so the graver stands.
            return np.fmax(values, np.where(is_valid, derived, np.nan))
        is_gap = np.isnan(values)
        is_impossible = is_gap & ~is_valid & ~np.isnan(sum(sources))
        if is_impossible.any():
            self.refused[name] = is_impossible | self.refused.get(name, False)
        return np.where(is_gap & is_valid, derived, values)


def _as_array(column: Any) -> NDArray[Any]:
    if isinstance(column, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(column), None, column.data)  # type: ignore[call-overload,no-any-return]
    if isinstance(column, list | tuple) and not set(map(type, column)) <= {float, int}:
        # numpy would turn True into 1, and NaN among words into a word.
        return np.fromiter(column, dtype=object, count=len(column))
    return np.asarray(column)


def _read_cells(analyte: Analyte, column: NDArray[Any], unit: str | None) -> Floats:
    """Return the values of a column of choices, text or mixed cells. Each distinct text is read once."""
    values = np.zeros(len(column))
    is_unread = np.ones(len(column), dtype=bool)
    if column.dtype.kind in "UO":
        # pandas' NA cannot be compared, which leaves its column to be read cell by cell.
        with suppress(TypeError, ValueError):
            for position, word in enumerate(analyte.choices or ()):
                is_word = np.asarray(column == word, dtype=bool)
                values += position * is_word
                is_unread &= ~is_word
    cells = column[is_unread].tolist()
    texts = {text: _read_cell(analyte, text, unit) for text in {cell for cell in cells if type(cell) is str}}
    values[is_unread] = [texts[cell] if type(cell) is str else _read_cell(analyte, cell, unit) for cell in cells]
    return values


def _read_cell(analyte: Analyte, cell: object, unit: str | None) -> float:
    if isinstance(cell, np.complexfloating):
        # `float` would drop its imaginary part.
        return _REFUSED
    try:
        measured = measure(analyte, cell, unit)
    except InvalidValueError:
        return _REFUSED
    return np.nan if measured is None else measured[0]
