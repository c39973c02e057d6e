"""`Parameter`: one named block of the canonical vector."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ogive.arrays import Floats
from ogive.models.prior import Prior

# Values [..., *shape] of each Parameter, by its name.
Values = Mapping[str, Floats]

STEP = "step "


def step_name(step: int) -> str:
    """The predictor that cs() adds to mu at one threshold of each set, counted from 0."""
    return f"{STEP}{step}"


@dataclass(frozen=True)
class Parameter:
    name: str
    shape: tuple[int, ...]
    # The prior's bounds may narrow it. "ordered" holds within each set of thresholds.
    support: Literal["real", "positive", "ordered", "correlation"]
    prior: Prior
    times: str | None = None  # The prior is that of the value divided by this other Parameter.
    spread: float = 1.0  # The canonical value is the user's times this.

    @property
    def size(self) -> int:
        return math.prod(self.shape)
