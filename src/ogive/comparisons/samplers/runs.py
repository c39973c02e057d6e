"""`Run`: one sampler's draws of any model, and whether they have converged."""

from dataclasses import KW_ONLY, dataclass, field
from typing import ClassVar

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.base import Draws
from ogive.comparisons.samplers.density_check import NOT_CHECKED, DensityCheck
from ogive.comparisons.samplers.quantities import Sample
from ogive.diagnostics import Diagnostics
from ogive.results.fit import Fit
from ogive.results.modes import Modes


@dataclass(eq=False)
class Run:
    """Finished draws. A `ModelRun` also knows its model, and may draw again."""

    has_model: ClassVar[bool] = False

    name: str
    _: KW_ONLY
    draws: Draws | None = None  # None: it failed. With them come the next five.
    sample: Sample | None = None
    names: list[str] = field(default_factory=list)
    values: Floats = field(init=False, repr=False)  # [chain, draw, name], in the user's units.
    diagnostics: Diagnostics = field(init=False, repr=False)
    problems: tuple[str, ...] = ()  # Why it has not converged.
    unused: tuple[str, ...] = ()  # Given with the draws, and not compared.
    fit: Fit | None = None
    density: DensityCheck = NOT_CHECKED
    failure: str | None = None
    halted: str | None = None  # Why it will not be lengthened, and the remedy.
    raised_to: float | None = None  # Its target acceptance, if divergences have raised it.

    @property
    def converged(self) -> bool:
        return self.draws is not None and not self.problems

    @property
    def least_ess(self) -> float:
        return least_ess(self.diagnostics)

    @property
    def is_given(self) -> bool:
        """Whether the draws came finished."""
        return True

    @property
    def can_grow(self) -> bool:
        return not (self.is_given or self.failure or self.halted)

    def quantity_names(self) -> list[str]:
        assert self.sample is not None
        return self.sample.layout.names(self.names)

    def in_user_units(self, quantities: Ints, values: Floats) -> Floats:
        """Values [quantity, ...] of its sample, as they are shown."""
        return values

    def modes_against(self, other: Run) -> Modes | None:
        """How two runs differ, if each sits in a mode of its own. That takes a density to tell."""
        return None


def least_ess(diagnostics: Diagnostics) -> float:
    return float(np.minimum(diagnostics.ess_bulk, diagnostics.ess_tail).min())
