"""The example's Stan program, which several test files run, so that it compiles once."""

from functools import cache
from pathlib import Path

import ogive

DATA = {"J": 8, "y": [28, 8, -3, 7, -1, 1, 18, 12], "sigma": [15, 10, 16, 11, 9, 11, 10, 18]}


@cache
def program():
    return ogive.compile_stan(Path(__file__).parents[2] / "examples" / "eight_schools.stan")
