"""P(y <= k) = F((threshold[k] - mu) / sigma): a latent score, cut by ordered thresholds."""

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.models.families.base import Mixture
from ogive.models.families.ordinal import Ordinal
from ogive.models.links.base import PlainLink
from ogive.models.parameters import step_name
from ogive.models.thresholds import Thresholds


class Cumulative(Ordinal):
    name = "cumulative"

    def cdf_table(self) -> Floats | None:
        from ogive.models.families.tabulated import tabulate  # Numba is slow to import.

        return tabulate(self.link) if isinstance(self.link, PlainLink) else None

    def equation(self, thresholds: Thresholds) -> list[str]:
        return [
            f"P(y <= k) = F((threshold[k] - mu) / sigma), where F is {self.link.words}",
            thresholds.words,
        ]

    def edges(self, thresholds: Thresholds, rows: Ints, y: Ints) -> tuple[Ints, ...]:
        sets = thresholds.row_set[rows]
        above, last = thresholds.offsets[sets] + y, thresholds.categories[sets] - 1
        return np.where(y > 0, above - 1, -1), np.where(y < last, above, -1)

    def beyond(self, edge: int) -> float:
        return np.inf if edge else -np.inf

    def log_probability(self, ingredients: list[Floats], y: Ints, categories: Ints) -> Floats:
        mu, log_sigma, *shapes, lower, upper = ingredients
        inverse = np.exp(-log_sigma)
        lower, upper = (lower - mu) * inverse, (upper - mu) * inverse
        return self.link.log_interval(lower, upper, shapes, categories)

    def resolution(self, ingredients: list[Floats]) -> Floats:
        _, log_sigma, *_, lower, upper = ingredients
        return np.minimum(np.exp(log_sigma), 10 * (upper - lower))

    def shares(self, z: Floats, shapes: list[Floats]) -> Floats:
        if not isinstance(self.link, PlainLink):
            return self.link.shares(z, shapes)
        from ogive.models.families.tabulated import shares

        return shares(self.link, z)

    def add_shares(
        self, mixture: Mixture, mu: Floats, inverse: Floats, weight: float, out: Floats
    ) -> None:
        if not isinstance(self.link, PlainLink) or step_name(0) in mixture.latent:
            return super().add_shares(mixture, mu, inverse, weight, out)
        from ogive.models.families.tabulated import add_shares

        return add_shares(self.link, mixture, mu, inverse, weight, out)
