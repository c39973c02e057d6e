"""What every family must be able to do. An answer `y` is as in `Cells`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.models.categories import Categories
from ogive.models.links.base import Link, link_named
from ogive.models.thresholds import Thresholds

# Each predictor [row, draw] by name, and the variances of the group effects to average over.
Latent = Mapping[str, Floats]
VARIANCES = {"location": "location variance", "scale": "scale variance"}


class Mixture(NamedTuple):
    """The latent distributions of some rows, to be averaged over normal group effects."""

    latent: Latent
    nodes: Mapping[str, list[tuple[float, float]]]  # Standard normal points and weights.
    cuts: Floats  # [threshold, draw]
    thresholds: Thresholds
    sets: Ints  # Each row's.


@dataclass(frozen=True, eq=False)
class Conditions:
    """All that the answers in some rows are conditional on."""

    predictors: list[Floats]  # mu, log sigma and the link's shapes, each [..., row].
    cuts: Floats  # [..., threshold], known and estimated.
    thresholds: Thresholds
    rows: Ints
    shifts: Floats | None = None  # [..., step, row]: what cs() adds to mu at each threshold.

    def take(self, at: Ints | slice) -> Conditions:
        predictors = [x[..., at] for x in self.predictors]
        shifts = None if self.shifts is None else self.shifts[..., at]
        return replace(self, predictors=predictors, rows=self.rows[at], shifts=shifts)

    def cuts_at(self, edge: Ints) -> Floats:
        """One threshold for each row, less its shift: [..., row]."""
        if self.shifts is None:
            return self.cuts[..., edge]
        return (
            self.cuts[..., edge] - self.shifts[..., self.thresholds.steps[edge], range(len(edge))]
        )


@dataclass(frozen=True)
class Family(ABC):
    link_name: str
    name: ClassVar[str]
    discrete: ClassVar[bool]  # Answers are categories with probabilities, not measurements.
    ordered: ClassVar[bool] = True  # Any thresholds cut one latent score, and so lie in order.
    cost: ClassVar[int] = 1  # Of a prediction, for each threshold, in tabulated CDFs.

    @property
    def link(self) -> Link:
        return link_named(self.link_name)

    def cdf_table(self) -> Floats | None:
        """F, tabulated, if an answer's probability is the difference of F at its two edges."""
        return None

    def ingredients(self, given: Conditions, y: Ints | Floats) -> list[Floats]:
        """All that each answer depends on: the predictors, then the thresholds at its `edges`."""
        edges = enumerate(self.edges(given.thresholds, given.rows, y))
        cuts = [np.where(at >= 0, given.cuts_at(at), self.beyond(edge)) for edge, at in edges]
        return given.predictors + cuts

    def beyond(self, edge: int) -> float:
        """What stands for one of the `edges`, where it lies off the scale."""
        return np.inf

    def node_gap(self, thresholds: Thresholds) -> float | None:
        """As a link's, for this family's probabilities."""
        return self.link.node_gap

    @abstractmethod
    def equation(self, thresholds: Thresholds) -> list[str]: ...

    @abstractmethod
    def remedy(self, thresholds: Thresholds) -> str:
        """What to try if the answers' distribution has the wrong shape."""

    @abstractmethod
    def edges(self, thresholds: Thresholds, rows: Ints, y: Ints) -> tuple[Ints, ...]:
        """The thresholds that each answer depends on; -1 beyond the ends of the scale."""

    @abstractmethod
    def log_probability(
        self, ingredients: list[Floats], y: Ints | Floats, categories: Ints
    ) -> Floats:
        """Or the log density, of single answers on scales of so many categories."""

    @abstractmethod
    def resolution(self, ingredients: list[Floats]) -> Floats:
        """A distance on the latent scale over which `log_probability` is smooth."""

    @abstractmethod
    def draw(
        self, given: Conditions, totals: Ints, rng: np.random.Generator
    ) -> tuple[Ints, Ints | Floats, Ints]:
        """`totals` new answers in the rows, from one draw: (place among the rows, y, count)."""

    @abstractmethod
    def recode(self, table: Ints | Floats, sets: Ints, y: Ints | Floats) -> Ints | Floats:
        """Each category's entry in `table` [set, category]. A measurement stands for itself."""

    @abstractmethod
    def outcome_names(self, levels: Categories) -> list[str]:
        """What a prediction consists of. The last is "expected"."""

    @abstractmethod
    def outcomes(self, mixture: Mixture, levels: Categories) -> Floats:
        """Predictions [row, outcome, draw]."""

    @abstractmethod
    def superiority(self, outcomes: Floats, a: Ints, b: Ints) -> Floats:
        """[pair, row, draw]: the chance that an answer at `a` beats one at `b`. Ties count half.

        Both are settings of `outcomes` [setting, row, outcome, draw].
        """

    @abstractmethod
    def divided(self, outcomes: Floats, levels: Categories) -> Floats:
        """The answers' SD by [row, outcome], over that of an even split between the two ends."""
