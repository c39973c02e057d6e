"""What is compared between two runs: the parameters, and what is derived from them, as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ogive.arrays import Floats, Ints

# These stand where a quantity's position is expected.
LOG_DENSITY, THE_REST = -1, -2
_LEAST_SUMMARISED = 10  # A smaller block's mean and SD say little that its members do not.


@dataclass(frozen=True, eq=False)
class Layout:
    """How parameters belong together.

    Quantities are numbered in this order: the parameters, the gaps, the mean and the SD of each
    summarised block, and the blocks themselves.
    """

    blocks: Mapping[str, slice] = field(default_factory=dict)  # None overlaps another.
    neighbours: Sequence[tuple[int, int]] = ()  # The lower and the upper parameter of each gap.

    @cached_property
    def summarised(self) -> dict[str, slice]:
        return {k: at for k, at in self.blocks.items() if at.stop - at.start >= _LEAST_SUMMARISED}

    def derived(self, values: Floats) -> Floats:
        """The gaps and the blocks' summaries [draw, quantity], from values [draw, parameter]."""
        columns = [values[:, upper] - values[:, lower] for lower, upper in self.neighbours]
        for block in self.summarised.values():
            columns += [values[:, block].mean(axis=1), values[:, block].std(axis=1)]
        return np.column_stack(columns) if columns else values[:, :0]

    def names(self, parameters: Sequence[str]) -> list[str]:
        """The name of every quantity, such that the two negative positions find theirs too."""
        gaps = [f"gap between {parameters[a]} and {parameters[b]}" for a, b in self.neighbours]
        summaries = [f"{what} of {name}" for name in self.summarised for what in ("mean", "SD")]
        return [*parameters, *gaps, *summaries, *self.blocks, "all the rest", "log density"]


@dataclass(frozen=True, eq=False)
class Sample:
    """One run's draws."""

    values: Floats  # [chain, draw, parameter]
    log_density: Floats | None = None  # [chain, draw], perhaps thinned.
    layout: Layout = field(default_factory=Layout)

    @property
    def size(self) -> int:
        return self.values.shape[2]

    @cached_property
    def derived(self) -> Floats:
        with np.errstate(all="ignore"):
            return np.stack([self.layout.derived(chain) for chain in self.values])

    @property
    def gaps(self) -> Ints:
        return self.size + np.arange(len(self.layout.neighbours))

    @property
    def summaries(self) -> Ints:
        return self.size + np.arange(len(self.layout.neighbours), self.derived.shape[2])

    @property
    def held_out(self) -> int:
        """The first draws choose the contrasts, and so take no part in testing them."""
        return self.values.shape[1] // 5

    @property
    def testing(self) -> slice:
        return slice(self.held_out, None)

    def choosing(self, wanted: int) -> slice:
        """The held-out draws, thinned to no fewer than `wanted` over all chains."""
        return slice(0, self.held_out, max(1, len(self.values) * self.held_out // wanted))

    def take(self, quantities: Ints, draws: slice = slice(None)) -> Floats:
        """Parameters, gaps and summaries by position: [chain, draw, quantity]."""
        derived = quantities >= self.size
        if not derived.any() and (np.diff(quantities) == 1).all():  # A view is much quicker.
            return self.values[:, draws, quantities[0] : quantities[-1] + 1]
        found = self.values[:, draws, np.minimum(quantities, self.size - 1)]
        found[..., derived] = self.derived[:, draws, quantities[derived] - self.size]
        return found
