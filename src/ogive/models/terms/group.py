"""(x | g): an effect for each group, normal about 0 with an SD that is estimated or known."""

from dataclasses import replace
from typing import Self

import numpy as np

from ogive.arrays import Floats
from ogive.models.coding import distinct
from ogive.models.distributions import draw, log_kernel
from ogive.models.parameters import Parameter, Values
from ogive.models.prior import Prior
from ogive.models.terms.base import Term
from ogive.models.variables import Columns


class GroupTerm(Term):
    @property
    def unknowns(self) -> tuple[Parameter, ...]:
        [effects] = super().unknowns
        if not self.pooled:
            return (effects,)
        sd = Parameter(self.sd_name, (), "positive", self.prior, spread=effects.spread)
        return replace(effects, prior=Prior("normal"), times=sd.name), sd

    def sd(self, values: Values) -> Floats:
        """[...], or one number if it is known."""
        return values[self.sd_name] if self.pooled else np.array(self.prior.scale)

    def log_prior(self, values: Values) -> Floats:
        effects, sd = values[self.name], self.sd(values)
        of_sd = log_kernel(self.prior, sd) - self.size * np.log(sd) if self.pooled else 0.0
        return of_sd - (effects**2).sum(axis=-1) / (2 * sd**2)

    def draw_prior(self, draws: int, rng: np.random.Generator, drawn: Values) -> Values:
        sd = {self.sd_name: draw(self.prior, (draws,), rng)} if self.pooled else {}
        return sd | {self.name: self.new_effects(sd, (draws, self.size), rng)}

    def new_effects(
        self, values: Values, shape: tuple[int, ...], rng: np.random.Generator
    ) -> Floats:
        """[..., group], for groups of which nothing is known, and before any correlation."""
        return self.sd(values)[..., None] * rng.standard_normal(shape)

    def at(self, columns: Columns) -> Self:
        """It grows by a coefficient for each unseen group."""
        index, size = self.coding.lookup(columns), self.size
        if (unseen := index < 0).any():
            new, first = distinct([columns[name][unseen] for name in self.coding.factors])
            index[unseen], size = size + new, size + len(first)
        return replace(self, size=size, index=index, x=self.coding.x(columns))
