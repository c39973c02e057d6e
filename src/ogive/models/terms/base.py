"""What every kind of term has, and must be able to do."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.models.coding import Coding, Factor
from ogive.models.parameters import STEP, Parameter, Values
from ogive.models.prior import Prior
from ogive.models.variables import Columns


@dataclass(frozen=True, eq=False)
class Term(ABC):
    """Adds `coefficients[index] * x` to one parameter of the latent distribution, row by row."""

    name: str
    parameter: str  # "location" (mu), "scale" (log sigma), a link's shape, or a `step_name`.
    size: int
    index: Ints | None  # None: one coefficient. The value `size` marks a baseline row: it adds 0.
    x: Floats | None  # Centred and scaled. None: ones.
    prior: Prior  # Of each coefficient, or of the SD if the term is pooled.
    coding: Coding
    pooled: bool = False  # The coefficients are normal(0, SD), and the SD is estimated.
    # Its coefficients cannot be set one by one: their prior binds them, or others, together.
    has_joint_prior: ClassVar[bool] = False

    @property
    def step(self) -> int | None:
        """The threshold at which a term of cs() acts."""
        return int(self.parameter.removeprefix(STEP)) if self.parameter.startswith(STEP) else None

    @property
    def moves_mu(self) -> bool:
        """At every threshold or at one. Its coefficients are then in latent units."""
        return self.parameter == "location" or self.step is not None

    @property
    def pool(self) -> str:
        """The name of all the coefficients that share its SD, if it has one."""
        return self.name

    @property
    def sd_name(self) -> str:
        return f"sd({self.pool})"

    @property
    def unknowns(self) -> tuple[Parameter, ...]:
        """The coefficients, under the term's name, and then any parameters of their prior."""
        return (Parameter(self.name, (self.size,), "real", self.prior, spread=self.coding.spread),)

    @abstractmethod
    def log_prior(self, values: Values) -> Floats:
        """Of its unknowns, up to a constant: [...]."""

    @abstractmethod
    def draw_prior(self, draws: int, rng: np.random.Generator, drawn: Values) -> Values:
        """Its unknowns [draw, ...], given those `drawn` for the terms before it."""

    @abstractmethod
    def at(self, columns: Columns) -> Self:
        """The term on other rows. Its index is -1 at a level for which it can have no effect."""

    def contribution(self, coefficients: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """What coefficients [..., size] add at `rows`; broadcastable to [..., rows]."""
        if self.index is not None:
            index = self.index[rows]
            coefficients = coefficients[..., np.minimum(index, self.size - 1)]
            coefficients[..., index == self.size] = 0.0
        return coefficients if self.x is None else coefficients * self.x[rows]

    def axis(self, factors: Mapping[str, Factor]) -> tuple[str | None, list[str] | None]:
        """The name and the labels of the coefficients' dimension, if they have one."""
        if self.index is None:
            return None, None
        factor, *others = self.coding.factors
        whole = not others and self.size == len(factors[factor])
        name = f"{factor}_level" if whole else f"{self.name}_levels"
        return name.replace("/", "_"), self.coding.labels(factors)[: self.size]
