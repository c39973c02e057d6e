"""`Fit`: a labelled posterior, the same from every backend."""

from dataclasses import dataclass
from functools import cached_property

from ogive.arrays import Floats
from ogive.backends.base import Draws
from ogive.models.design import Design
from ogive.models.outputs import parameter_names, to_user
from ogive.models.spec import Model


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    model: Model
    design: Design
    draws: Draws
    backend: str
    seed: int

    @cached_property
    def values(self) -> Floats:
        """The estimated parameters in the user's units: [chain, draw, parameter]."""
        return to_user(self.design, self.draws.values)

    @cached_property
    def names(self) -> list[str]:
        """The name of each parameter in `values`."""
        return parameter_names(self.design)
