"""mo(x): a total effect, shared out over an ordered factor's steps (Bürkner & Charpentier 2020)."""

import numpy as np

from ogive.arrays import Floats
from ogive.models.distributions import draw, log_kernel
from ogive.models.parameters import Values
from ogive.models.terms.linear import LinearTerm


class MonotonicTerm(LinearTerm):
    """Each level's effect against the lowest. The last is the total, and has the term's prior.

    The steps' shares of that total are uniform on the simplex.
    """

    has_joint_prior = True

    def log_prior(self, values: Values) -> Floats:
        effects = values[self.name]
        total, steps = effects[..., -1], np.diff(effects, prepend=0)
        in_order = (steps * total[..., None] >= 0).all(axis=-1) & (total != 0)
        jacobian = (1 - self.size) * np.log(np.where(in_order, np.abs(total), 1.0))
        return np.where(in_order, log_kernel(self.prior, total) + jacobian, -np.inf)

    def draw_prior(self, draws: int, rng: np.random.Generator, drawn: Values) -> Values:
        shares = rng.dirichlet(np.ones(self.size), draws)
        return {self.name: draw(self.prior, (draws, 1), rng) * shares.cumsum(axis=1)}
