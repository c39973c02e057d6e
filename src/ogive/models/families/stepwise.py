"""The sequential and the adjacent family: a yes-or-no step at each threshold, in any order.

With z[k] = (threshold[k] - mu) / sigma, a step *stops* with the chance F(z[k]), or else goes on.
"""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.models.families.ordinal import Ordinal
from ogive.models.links.base import PlainLink
from ogive.models.thresholds import Thresholds

_NODE_GAP = 0.7  # In sigmas, for a link that needs no nodes in the cumulative family.
_GENTLE_STEPS = 3  # More steps than these make an answer's chance turn faster with mu.


class Stepwise(Ordinal):
    ordered = False
    cost = 10
    chance: ClassVar[str]  # That F gives, in symbols.

    @abstractmethod
    def log_shares(self, z: Floats) -> Floats:
        """[category, ...] from z [threshold, ...], which is infinite past the end of a scale."""

    @property
    def plain_link(self) -> PlainLink:
        assert isinstance(self.link, PlainLink)
        return self.link

    def equation(self, thresholds: Thresholds) -> list[str]:
        return [
            f"{self.chance} = F((threshold[k] - mu) / sigma), where F is {self.link.words}",
            thresholds.words,
        ]

    def node_gap(self, thresholds: Thresholds) -> float:
        steps = thresholds.categories.max() - 1
        return (self.link.node_gap or _NODE_GAP) * min(_GENTLE_STEPS / steps, 1.0)

    def edges(self, thresholds: Thresholds, rows: Ints, y: Ints) -> tuple[Ints, ...]:
        sets = thresholds.row_set[rows]
        steps = np.arange(thresholds.categories.max() - 1)[:, None]
        exists = steps < thresholds.categories[sets] - 1
        return tuple(np.where(exists, thresholds.offsets[sets] + steps, -1))

    def log_probability(self, ingredients: list[Floats], y: Ints, categories: Ints) -> Floats:
        mu, log_sigma, *cuts = np.broadcast_arrays(*ingredients)
        with np.errstate(all="ignore"):
            log_shares = self.log_shares((np.array(cuts) - mu) * np.exp(-log_sigma))
        return np.take_along_axis(log_shares, np.broadcast_to(y, (1, *mu.shape)), axis=0)[0]

    def resolution(self, ingredients: list[Floats]) -> Floats:
        return np.exp(ingredients[1])

    def shares(self, z: Floats, shapes: list[Floats]) -> Floats:
        with np.errstate(all="ignore"):
            return np.exp(self.log_shares(z.swapaxes(0, 1))).swapaxes(0, 1)


class Sequential(Stepwise):
    """An answer is the first step that stops (Tutz 1991)."""

    name, chance = "sequential", "P(y = k | y >= k)"

    def log_shares(self, z: Floats) -> Floats:
        result = _running_total(self.plain_link.log_survival(z))
        result[:-1] += self.plain_link.log_cdf(z)
        return result


class Adjacent(Stepwise):
    """All steps below an answer go on, and all from it upward stop."""

    name, chance = "adjacent", "P(y = k | y is k or k + 1)"

    def log_shares(self, z: Floats) -> Floats:
        link = self.plain_link
        result = _running_total(-z if link.log_odds else link.log_survival(z) - link.log_cdf(z))
        result -= result.max(axis=0)
        return result - np.log(np.exp(result).sum(axis=0))


def _running_total(steps: Floats) -> Floats:
    """From 0. NumPy's cumsum is several times slower along the first axis."""
    totals = np.zeros((len(steps) + 1, *steps.shape[1:]))
    for at, step in enumerate(steps):
        totals[at + 1] = totals[at] + step
    return totals
