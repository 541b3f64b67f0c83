"""A multivariate normal distribution, fitted to rows with gaps."""

from collections.abc import Iterator

import numpy as np

from wardwatch.training.data.arrays import Floats, Mask, Rows

_ROUNDS = 25


def _patterns(rows: Floats) -> Iterator[tuple[Mask, Rows]]:
    """Group the rows by which of their columns are known."""
    patterns, which = np.unique(~np.isnan(rows), axis=0, return_inverse=True)
    order = np.argsort(which.ravel(), kind="stable")
    return zip(patterns, np.split(order, np.cumsum(np.bincount(which.ravel()))[:-1]), strict=True)


def _given(covariance: Floats, known: Mask) -> tuple[Floats, Floats]:
    """Return the regression of all columns on the known ones, and the covariance that it leaves."""
    slopes = np.linalg.solve(covariance[known][:, known], covariance[known])
    return slopes, covariance - covariance[:, known] @ slopes


def conditional(centred: Floats, covariance: Floats, effects: Floats | None = None) -> tuple[Floats, Floats]:
    """Return the rows with each gap's expected value, and the variance that the gaps leave in `rows @ effects`."""
    filled = np.empty_like(centred)
    variance = np.zeros(len(centred))
    for known, rows in _patterns(centred):
        slopes, residual = _given(covariance, known)
        filled[rows] = centred[rows][:, known] @ slopes
        if effects is not None:
            variance[rows] = effects @ residual @ effects
    return filled, variance


def fit_normal(rows: Floats, independence: float) -> tuple[Floats, Floats]:
    """Return the mean and covariance of columns of unit variance, by expectation-maximisation.

    `independence` unrelated rows are added, which settles pairs of columns that no site measures together.
    """
    patterns = list(_patterns(rows))
    width = rows.shape[1]
    mean = np.nanmean(rows, axis=0)
    covariance = np.eye(width)
    # They are in proportion to the rows that have each column, or a rarely measured one would be shrunk to nothing.
    added_rows = independence * (~np.isnan(rows)).mean(axis=0)
    for _ in range(_ROUNDS):
        total = np.zeros(width)
        squares = np.diag(added_rows)
        for known, among in patterns:
            slopes, residual = _given(covariance, known)
            filled = (rows[among][:, known] - mean[known]) @ slopes
            total += filled.sum(axis=0)
            squares += filled.T @ filled + len(among) * residual
        shift = total / len(rows)
        size = np.sqrt(len(rows) + added_rows)
        mean = mean + shift
        covariance = (squares - len(rows) * np.outer(shift, shift)) / np.outer(size, size)
    return mean, covariance
