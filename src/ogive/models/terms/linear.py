"""Intercepts, slopes and the contrasts of factors: coefficients with a prior each."""

from dataclasses import replace
from typing import Self

import numpy as np

from ogive.arrays import Floats
from ogive.models.distributions import draw, log_kernel
from ogive.models.parameters import Values
from ogive.models.terms.base import Term
from ogive.models.variables import Columns


class LinearTerm(Term):
    def log_prior(self, values: Values) -> Floats:
        return log_kernel(self.prior, values[self.name]).sum(axis=-1)

    def draw_prior(self, draws: int, rng: np.random.Generator, drawn: Values) -> Values:
        return {self.name: draw(self.prior, (draws, self.size), rng)}

    def at(self, columns: Columns) -> Self:
        index = None if self.index is None else np.minimum(self.coding.lookup(columns), self.size)
        return replace(self, index=index, x=self.coding.x(columns))
