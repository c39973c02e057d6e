"""What the families of ordered categories share."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from ogive.arrays import Floats, Ints, chunks
from ogive.models.categories import Categories
from ogive.models.families.base import VARIANCES, Conditions, Family, Mixture
from ogive.models.parameters import step_name
from ogive.models.thresholds import Thresholds


class Ordinal(Family):
    discrete = True

    @abstractmethod
    def shares(self, z: Floats, shapes: list[Floats]) -> Floats:
        """The probabilities [row, category, draw], from standardised thresholds of that form."""

    def remedy(self, thresholds: Thresholds) -> str:
        is_bound = thresholds.rule == "fixed" or thresholds.structure
        return "free thresholds" if is_bound else "another link"

    def add_shares(
        self, mixture: Mixture, mu: Floats, inverse: Floats, weight: float, out: Floats
    ) -> None:
        """Add `weight` times the shares at one mu and 1 / sigma to `out` [row, level, draw]."""
        latent, _, cuts, thresholds, sets = mixture
        for one in np.unique(sets):
            rows, levels = np.flatnonzero(sets == one)[:, None], thresholds.levels[one]
            z = cuts[thresholds.offsets[one] : thresholds.offsets[one + 1]] - mu[rows]
            for step in range(z.shape[1]) if step_name(0) in latent else ():
                z[:, step] -= latent[step_name(step)][rows[:, 0]]
            shapes = [latent[name][rows] for name in self.link.shapes]
            out[rows, levels[levels >= 0]] += weight * self.shares(z * inverse[rows], shapes)

    def outcomes(self, mixture: Mixture, levels: Categories) -> Floats:
        rows, draws = mixture.latent["location"].shape
        result = np.zeros((rows, len(levels) + 1, draws))
        for mu, inverse, weight in self._components(mixture):
            self.add_shares(mixture, mu, inverse, weight, result)
        np.matmul(levels.scores, result[:, :-1], out=result[:, -1])
        return result

    def _components(self, mixture: Mixture) -> Iterator[tuple[Floats, Floats, float]]:
        """mu, 1 / sigma and the weight, at each node of the average over group effects."""
        latent, nodes = mixture.latent, mixture.nodes
        mu, log_sigma = latent["location"], latent.get("scale", 0.0)
        # With correlated effects, rounding can take a variance below zero.
        variance, scale_variance = (np.abs(latent.get(name, 0.0)) for name in VARIANCES.values())
        only_widens = self.node_gap(mixture.thresholds) is None and VARIANCES["location"] in latent
        for z, weight in nodes["scale"]:
            sigma = np.exp(log_sigma + z * np.sqrt(scale_variance) if z else log_sigma)
            if only_widens:
                sigma = np.sqrt(sigma**2 + variance)
            inverse = np.divide(1.0, sigma, out=np.empty(mu.shape))
            for step, share in nodes["location"]:
                yield mu + step * np.sqrt(variance) if step else mu, inverse, weight * share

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
