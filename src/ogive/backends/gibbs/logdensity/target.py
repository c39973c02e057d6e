"""The posterior in unconstrained coordinates, as Python sees it."""

from collections.abc import Iterator

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.logdensity.conditional import Blocks, new_conditional
from ogive.backends.gibbs.logdensity.evaluate import refresh
from ogive.backends.gibbs.logdensity.layout import canonical_positions, lay_out
from ogive.backends.gibbs.logdensity.priors import Priors, tabulate, unconstrain
from ogive.backends.gibbs.logdensity.state import State, new_state
from ogive.backends.gibbs.logdensity.thresholds import unconstrain_thresholds
from ogive.backends.gibbs.simd.pointers import stack
from ogive.models.design import Design

_DIFFERENCE = 1e-3  # The step of a finite difference, in posterior SDs.


class Target:
    def __init__(
        self, design: Design, padding: int = 0, tier: Ints | None = None, level: Ints | None = None
    ) -> None:
        """`padding` is as in `tabulate`, and `tier` and `level` as in `lay_out`."""
        same = np.zeros(design.rows, int)
        self.design, self.padding = design, padding
        tier, level = (same if key is None else key for key in (tier, level))
        self.layout = lay_out(design, tier, level)
        self.priors = tabulate(design, padding)
        self.size = len(self.priors.kind)
        self.positions = canonical_positions(design).astype(np.uint32)
        self.sd_priors = self.priors.table[self.priors.table["stop"] > 0]
        self.folded_priors = self.sd_priors[self.sd_priors["folded"] > 0]
        block = Blocks.single(design.rows, self.positions, np.empty(0, int))
        segments = range(len(self.layout.segments))
        self._everything = stack([new_conditional(self.layout, self.priors, block, segments)])

    def state(self, position: Floats | None = None) -> State:
        position = np.zeros(self.size) if position is None else position
        return new_state(self.layout, self.priors, position)

    def logdensity(self, state: State, position: Floats | None = None) -> float:
        """Also brings the state up to date, after moving it to `position` if that is given."""
        if position is not None:
            state.position[:] = position
        return refresh(self.layout, self.priors, state, self._everything)

    def visit(self, positions: Floats) -> Iterator[State]:
        """One state, brought up to date at each position in turn."""
        state = self.state()
        for position in positions:
            self.logdensity(state, position)
            yield state

    def observed_information(self, positions: Floats, directions: Floats) -> Floats:
        """Minus the Hessian times `directions`, averaged over positions, by finite differences.

        The directions should be about one posterior SD long. The normal priors are left out.
        """
        total = np.zeros(directions.shape)
        for position, state in zip(positions, self.visit(positions), strict=True):
            gradient = state.gradient.copy()
            for k, direction in enumerate(directions.T):
                self.logdensity(state, position + _DIFFERENCE * direction)
                total[:, k] += (gradient - state.gradient) / _DIFFERENCE
            total -= state.precision[:, None] * directions
        total[self.positions[-1] + 1 :] = 0  # The padding has no likelihood.
        return np.nan_to_num(total / len(positions), posinf=0, neginf=0)


def unconstrained(design: Design, priors: Priors, canonical: Floats) -> Floats:
    """The position of canonical parameters."""
    value = priors.known.copy()
    value[canonical_positions(design)] = canonical
    position = value.copy()
    for kind, prior in enumerate(priors.table[1:], 1):
        position[priors.kind == kind] = unconstrain(prior, value[priors.kind == kind])
    for bounds in priors.sets:
        unconstrain_thresholds(bounds, value, position)
    return position
