"""Assertions in Monte Carlo standard errors."""

import numpy as np

from ogive.diagnostics.chains import effective_size, split


def errors_of_mean(draws, expected):
    """How many standard errors each mean of draws [chain, draw, quantity] is from `expected`."""
    error = draws.std(axis=(0, 1)) / np.sqrt(effective_size(split(draws)))
    return np.abs(draws.mean(axis=(0, 1)) - expected) / error


def worst_error(draws, mean, sd):
    """The largest error among the means and the variances."""
    squares = (draws - mean) ** 2
    return max(errors_of_mean(draws, mean).max(), errors_of_mean(squares, np.square(sd)).max())
