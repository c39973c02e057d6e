"""The Levy stable distribution, with the tail index alpha and the skewness beta as its shapes."""

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.models.links.base import Link, Shapes
from ogive.models.stable import FLOOR, stable_cdf

LOWEST, HIGHEST = 0.7, 2.0  # Of alpha.
LIMITS = {
    LOWEST: "the tails may be heavier than the model allows",
    HIGHEST: "the tails are normal or lighter, and beta says little",
}


def s1_shift(gamma: Floats, alpha: Floats | float, beta: Floats) -> Floats:
    """The S0 location less the S1 location. It diverges at alpha = 1."""
    return beta * gamma * np.tan(np.pi * alpha / 2)


class StableLink(Link):
    def log_interval(
        self, lower: Floats, upper: Floats, shapes: Shapes = (), categories: Ints | int = 0
    ) -> Floats:
        share = stable_cdf(upper, *shapes) - stable_cdf(lower, *shapes)
        return np.log((1 - categories * FLOOR) * share + FLOOR)

    def density(self, z: Floats, shapes: Shapes = ()) -> Floats:
        return (stable_cdf(z + 0.01, *shapes) - stable_cdf(z - 0.01, *shapes)) / 0.02

    def shares(self, z: Floats, shapes: Shapes) -> Floats:
        shares = np.diff(stable_cdf(z, *shapes), axis=1, prepend=0.0, append=1.0)
        return (1 - shares.shape[1] * FLOOR) * shares + FLOOR


LINK = StableLink(
    words="the stable CDF in the S0 form, whose scale gamma is sigma",
    spread=1.5,
    node_gap=0.55,
    heavy_tails=True,
    cost=30,
    shapes={"alpha": (LOWEST, HIGHEST), "beta": (-1.0, 1.0)},
    note=f"The tail index alpha can range from {LOWEST:g} to {HIGHEST:g}.",
    limits={("alpha", limit): meaning for limit, meaning in LIMITS.items()},
    derived={"mu_s1": ("S1 location", lambda mu, *rest: mu - s1_shift(*rest))},
)
