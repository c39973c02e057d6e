"""What a link is: the standardised latent distribution F, accurate in both tails."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module

import numpy as np

from ogive.arrays import Floats, Ints

Function = Callable[[Floats], Floats]
Shapes = Sequence[Floats]  # A value of each of a link's `shapes`.


@dataclass(frozen=True, eq=False, kw_only=True)
class Link(ABC):
    words: str  # They follow "where F is".
    spread: float  # Its SD, or what passes for one.
    # The trapezoid rule averages F over a normal effect to about 1e-5 with nodes this many sigmas
    # apart. None if such an effect only widens F.
    node_gap: float | None
    heavy_tails: bool = False  # It disowns far rows, so a posterior can have several modes.
    log_odds: bool = False  # mu / sigma is in log odds.
    cost: int = 1  # Of one value of F, in normal CDFs.
    shapes: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # Their ranges.
    note: str = ""  # For every fit.
    # By shape and end of its range: what it means when draws pile up there.
    limits: Mapping[tuple[str, float], str] = field(default_factory=dict)
    # Further results by column: their words, and their value from mu, sigma and the shapes.
    derived: Mapping[str, tuple[str, Callable[..., Floats]]] = field(default_factory=dict)

    @abstractmethod
    def log_interval(
        self, lower: Floats, upper: Floats, shapes: Shapes = (), categories: Ints | int = 0
    ) -> Floats:
        """log(F(upper) - F(lower)), as one of so many categories. Either end may be infinite."""

    @abstractmethod
    def density(self, z: Floats, shapes: Shapes = ()) -> Floats: ...

    def shares(self, z: Floats, shapes: Shapes) -> Floats:
        """The probabilities [row, category, draw] that cuts `z` [row, threshold, draw] part."""
        ends = np.pad(z, ((0, 0), (1, 1), (0, 0)), constant_values=(-np.inf, np.inf))
        return np.exp(self.log_interval(ends[:, :-1], ends[:, 1:], shapes, z.shape[1] + 1))


@dataclass(frozen=True, eq=False, kw_only=True)
class PlainLink(Link):
    """A link without shape parameters."""

    log_cdf: Function
    log_survival: Function
    log_pdf: Function
    quantile: Function

    def log_interval(
        self, lower: Floats, upper: Floats, shapes: Shapes = (), categories: Ints | int = 0
    ) -> Floats:
        lower, upper = np.broadcast_arrays(lower, upper)
        near, far = np.empty(lower.shape), np.empty(lower.shape)
        with np.errstate(all="ignore"):
            right = lower + upper > 0  # The difference is taken in the nearer tail.
            near[right] = self.log_survival(lower[right])
            far[right] = self.log_survival(upper[right])
            left = ~right
            near[left], far[left] = self.log_cdf(upper[left]), self.log_cdf(lower[left])
            return np.where(near == -np.inf, near, near + np.log(-np.expm1(far - near)))

    def density(self, z: Floats, shapes: Shapes = ()) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(self.log_pdf(z))


@cache
def link_named(name: str) -> Link:
    """One of LINKS."""
    return import_module(f"ogive.models.links.{name}").LINK
