"""P(y <= k) = F((threshold[k] - mu) / sigma): a latent score, cut by ordered thresholds."""

import numpy as np

from ogive.arrays import Floats, Ints, chunks
from ogive.models.categories import Categories
from ogive.models.families.base import VARIANCES, Conditions, Family, Mixture
from ogive.models.links.base import PlainLink
from ogive.models.thresholds import Thresholds


class Cumulative(Family):
    discrete = True

    def cdf_table(self) -> Floats | None:
        from ogive.models.families.tabulated import tabulate  # Numba is slow to import.

        return tabulate(self.link) if isinstance(self.link, PlainLink) else None

    def equation(self, thresholds: Thresholds) -> list[str]:
        return [
            f"P(y <= k) = F((threshold[k] - mu) / sigma), where F is {self.link.words}",
            f"thresholds: {thresholds.rule}" + f" for each {thresholds.by!r}" * bool(thresholds.by),
        ]

    def remedy(self, thresholds: Thresholds) -> str:
        return "free thresholds" if thresholds.rule == "fixed" else "another link"

    def edges(self, thresholds: Thresholds, rows: Ints, y: Ints) -> tuple[Ints, ...]:
        sets = thresholds.row_set[rows]
        above, last = thresholds.offsets[sets] + y, thresholds.categories[sets] - 1
        return np.where(y > 0, above - 1, -1), np.where(y < last, above, -1)

    def log_probability(self, ingredients: list[Floats], y: Ints, categories: Ints) -> Floats:
        mu, log_sigma, *shapes, lower, upper = ingredients
        inverse = np.exp(-log_sigma)
        lower, upper = (lower - mu) * inverse, (upper - mu) * inverse
        return self.link.log_interval(lower, upper, shapes, categories)

    def resolution(self, ingredients: list[Floats]) -> Floats:
        _, log_sigma, *_, lower, upper = ingredients
        return np.minimum(np.exp(log_sigma), 10 * (upper - lower))

    def probabilities(self, given: Conditions) -> Floats:
        """[..., row, category], in the order of each row's own set, and 0 past that set's end."""
        categories = given.thresholds.categories[given.thresholds.row_set[given.rows]]
        exists = np.arange(given.thresholds.categories.max()) < categories[:, None]
        at, y = np.nonzero(exists)
        result = np.zeros((*given.cuts.shape[:-1], *exists.shape))
        ingredients = self.ingredients(given.take(at), y)
        result[..., at, y] = np.exp(self.log_probability(ingredients, y, categories[at]))
        return result

    def draw(
        self, given: Conditions, totals: Ints, rng: np.random.Generator
    ) -> tuple[Ints, Ints, Ints]:
        counts = np.empty((len(totals), given.thresholds.categories.max()), np.int64)
        for part in chunks(*counts.shape):
            shares = self.probabilities(given.take(part))
            # Reversed, so that rounding error goes to the first category, which every set has.
            shares = shares[:, ::-1] / shares.sum(axis=1, keepdims=True)
            counts[part] = rng.multinomial(totals[part], shares)[:, ::-1]
        place, y = np.nonzero(counts)
        return place, y, counts[place, y]

    def recode(self, table: Ints | Floats, sets: Ints, y: Ints) -> Ints | Floats:
        return table[sets, y]

    def outcome_names(self, levels: Categories) -> list[str]:
        return [*(f"p_{label}" for label in levels.labels), "expected"]

    def outcomes(self, mixture: Mixture, levels: Categories) -> Floats:
        from ogive.models.families.tabulated import add_shares

        latent, nodes = mixture.latent, mixture.nodes
        mu, log_sigma = latent["location"], latent.get("scale", 0.0)
        variance, scale_variance = (latent.get(name, 0.0) for name in VARIANCES.values())
        result = np.zeros((len(mu), len(levels) + 1, mu.shape[1]))
        for z, weight in nodes["scale"]:
            sigma = np.exp(log_sigma + z * np.sqrt(scale_variance) if z else log_sigma)
            if self.link.node_gap is None and VARIANCES["location"] in latent:
                sigma = np.sqrt(sigma**2 + variance)
            inverse = np.divide(1.0, sigma, out=np.empty(mu.shape))
            for step, share in nodes["location"]:
                moved = mu + step * np.sqrt(variance) if step else mu
                add_shares(self.link, mixture, moved, inverse, weight * share, result)
        np.matmul(levels.scores, result[:, :-1], out=result[:, -1])
        return result

    def superiority(self, outcomes: Floats, a: Ints, b: Ints) -> Floats:
        chance, below = np.zeros((2, len(a), outcomes.shape[1], outcomes.shape[3]))
        for category in range(outcomes.shape[2] - 1):
            other = outcomes[b, :, category]
            chance += outcomes[a, :, category] * (below + other / 2)
            below += other
        return chance

    def divided(self, outcomes: Floats, levels: Categories) -> Floats:
        shares, scores = outcomes[:, :-1], levels.scores
        squares = (scores - (shares @ scores)[:, None]) ** 2
        return np.sqrt(np.maximum((shares * squares).sum(axis=1), 0)) / (np.ptp(scores) / 2)
