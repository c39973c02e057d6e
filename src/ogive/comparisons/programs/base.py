"""What the check needs of a hand-written program, in whatever coordinates suit its language."""

from collections.abc import Callable
from dataclasses import dataclass

from ogive.arrays import Floats


@dataclass(frozen=True)
class Foreign:
    """Each function takes points [point, coordinate]. It may raise OutOfRange."""

    start: Floats  # Any valid point.
    log_density: Callable[[Floats], Floats]  # Of the coordinates, up to a constant.
    variables: Callable[[Floats], dict[str, Floats]]  # Each [point, ...], as the program has it.


class OutOfRange(Exception):
    """Some point is outside the program's support."""
