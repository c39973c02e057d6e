"""s(x): each function of a penalised basis is a term, and their coefficients share one SD."""

from dataclasses import replace

import numpy as np

from ogive.arrays import Floats
from ogive.models.distributions import draw, log_kernel
from ogive.models.parameters import Parameter, Values
from ogive.models.prior import Prior
from ogive.models.terms.linear import LinearTerm


class SmoothTerm(LinearTerm):
    """The first of a basis holds the SD."""

    has_joint_prior = True

    @property
    def number(self) -> int:
        return self.coding.parts[0].variables[0].number

    @property
    def pool(self) -> str:
        return self.name.removesuffix(str(self.number))

    @property
    def unknowns(self) -> tuple[Parameter, ...]:
        coefficient = replace(super().unknowns[0], prior=Prior("normal"), times=self.sd_name)
        sd = Parameter(self.sd_name, (), "positive", self.prior)
        return (coefficient, sd) if self.number == 1 else (coefficient,)

    def log_prior(self, values: Values) -> Floats:
        sd = values[self.sd_name]
        of_sd = log_kernel(self.prior, sd) if self.number == 1 else 0.0
        return of_sd - np.log(sd) - (values[self.name][..., 0] / sd) ** 2 / 2

    def draw_prior(self, draws: int, rng: np.random.Generator, drawn: Values) -> Values:
        sd = draw(self.prior, (draws,), rng) if self.number == 1 else drawn[self.sd_name]
        return {self.sd_name: sd, self.name: sd[:, None] * rng.standard_normal((draws, 1))}
