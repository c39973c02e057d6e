"""Equidistant and symmetric thresholds: some are estimated, and the others follow from them."""

import numpy as np

from ogive.arrays import Floats, Ints

STRUCTURES = ("equidistant", "symmetric")


def estimated_steps(structure: str, size: int) -> Ints:
    """Which of a set's thresholds are estimated: the outer two, or those up to the middle."""
    return np.unique([0, size - 1]) if structure == "equidistant" else np.arange(size // 2 + 1)


def ties(structure: str, size: int) -> Floats:
    """The matrix [threshold, estimated threshold] that gives a whole set."""
    count = len(estimated_steps(structure, size))
    matrix = np.eye(size, count)
    if structure == "symmetric":  # Each pair of mirror images adds up to what the middle pair does.
        matrix[count:] = matrix[count - 1] + matrix[size - count] - matrix[: size - count][::-1]
    elif size > 1:
        matrix = np.linspace([1.0, 0.0], [0.0, 1.0], size)
    return matrix
