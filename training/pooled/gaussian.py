"""A multivariate normal distribution, fitted to rows with gaps."""

from collections.abc import Iterator

import numpy as np

from wardwatch.training.data.arrays import Floats, Mask, Rows

_ROUNDS = 25


def _patterns(rows: Floats) -> Iterator[tuple[Mask, Rows]]:
    patterns, which = np.unique(~np.isnan(rows), axis=0, return_inverse=True)
    order = np.argsort(which.ravel(), kind="stable")
    return zip(patterns, np.split(order, np.cumsum(np.bincount(which.ravel()))[:-1]), strict=True)


def _given(covariance: Floats, known: Mask) -> tuple[Floats, Floats]:
    """The regression of all columns on the known ones, and the covariance that it leaves."""
    slopes = np.linalg.solve(covariance[known][:, known], covariance[known])
    return slopes, covariance - covariance[:, known] @ slopes


def conditional(centred: Floats, covariance: Floats, effects: Floats | None = None) -> tuple[Floats, Floats]:
    """Rows with each gap's expected value, and the variance that the gaps leave in `rows @ effects`."""
    filled, variance = np.empty_like(centred), np.zeros(len(centred))
    for known, rows in _patterns(centred):
        slopes, left = _given(covariance, known)
        filled[rows] = centred[rows][:, known] @ slopes
        if effects is not None:
            variance[rows] = effects @ left @ effects
    return filled, variance


def fit_normal(rows: Floats, independence: float) -> tuple[Floats, Floats]:
    """By expectation-maximisation, on columns of unit variance.

    `independence` unrelated rows are added, which settles pairs of columns that no site measures together.
    """
    patterns, width = list(_patterns(rows)), rows.shape[1]
    mean, covariance = np.nanmean(rows, axis=0), np.eye(width)
    # In proportion to the rows that have each column, or a rarely measured one would be shrunk to nothing.
    doubt = independence * (~np.isnan(rows)).mean(axis=0)
    for _ in range(_ROUNDS):
        total, squares = np.zeros(width), np.diag(doubt)
        for known, among in patterns:
            slopes, left = _given(covariance, known)
            filled = (rows[among][:, known] - mean[known]) @ slopes
            total += filled.sum(axis=0)
            squares += filled.T @ filled + len(among) * left
        shift, size = total / len(rows), np.sqrt(len(rows) + doubt)
        mean, covariance = mean + shift, (squares - len(rows) * np.outer(shift, shift)) / np.outer(size, size)
    return mean, covariance
