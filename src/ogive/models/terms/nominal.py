"""cs(x) in the cumulative family, where the thresholds less these effects must stay in order."""

from dataclasses import dataclass

import numpy as np

from ogive.arrays import Floats
from ogive.models.parameters import Values
from ogive.models.terms.linear import LinearTerm


@dataclass(frozen=True, eq=False)
class NominalTerm(LinearTerm):
    """The effect at one threshold. It has no prior of its own.

    Each level of a factor, or each end of a number's range, has an ordered set of thresholds with
    the thresholds' prior. The effects are the differences between those sets.
    """

    ends: tuple[float, ...] = ()  # Of a number's `x`.
    has_joint_prior = True

    @property
    def to_sets(self) -> Floats:
        """The matrix that gives each set's threshold, from the threshold and these effects."""
        at = np.array(self.ends)[:, None] if self.ends else np.eye(self.size + 1)[:, 1:]
        return np.insert(-at, 0, 1.0, axis=1)

    def log_prior(self, values: Values) -> Floats:
        return np.zeros(values[self.name].shape[:-1])

    def draw_prior(self, draws: int, rng: np.random.Generator, drawn: Values) -> Values:
        return {self.name: np.zeros((draws, self.size))}  # The sets are drawn with the thresholds.
