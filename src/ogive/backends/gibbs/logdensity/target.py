"""The posterior in unconstrained coordinates, as Python sees it."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.logdensity.bins import to_bins
from ogive.backends.gibbs.logdensity.conditional import Blocks, new_conditional
from ogive.backends.gibbs.logdensity.covariance import coupled_pairs, unconstrain_correlations
from ogive.backends.gibbs.logdensity.evaluate import refresh
from ogive.backends.gibbs.logdensity.layout import lay_out
from ogive.backends.gibbs.logdensity.monotonic import monotonic_spans, unconstrain_shares
from ogive.backends.gibbs.logdensity.priors import Priors, tabulate, unconstrain
from ogive.backends.gibbs.logdensity.slots import slots_of
from ogive.backends.gibbs.logdensity.state import State, new_state
from ogive.backends.gibbs.logdensity.thresholds import unconstrain_thresholds
from ogive.backends.gibbs.simd.pointers import stack
from ogive.models.design import Design

DIFFERENCE = 1e-3  # The step of a finite difference, in posterior SDs.


class Target:
    def __init__(
        self, design: Design, padding: int = 0, tier: Ints | None = None, level: Ints | None = None
    ) -> None:
        """`padding` is as in `tabulate`, and `tier` and `level` as in `lay_out`."""
        same = np.zeros(design.rows, int)
        self.design, self.padding = design, padding
        tier, level = (same if key is None else key for key in (tier, level))
        self.slots = slots_of(design)
        self.layout = lay_out(design, self.slots, tier, level)
        self.priors = tabulate(design, self.slots, padding)
        self.size = len(self.priors.kind)
        self.positions = self.slots.free.astype(np.uint32)
        self._pairs = coupled_pairs(self.priors.covariances).T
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

    def couplings(self, state: State) -> sparse.csr_array | None:
        """What correlations add to the normal priors' precision, if there are any."""
        later, earlier, slot = self._pairs
        if not len(slot):
            return None
        half = sparse.csr_array((state.coupling[slot], (later, earlier)), (self.size, self.size))
        return half + half.T

    def prior_times(self, state: State, directions: Floats) -> Floats:
        """The normal priors' precision, times `directions` [position, direction]."""
        product, couplings = state.precision[:, None] * directions, self.couplings(state)
        return product if couplings is None else product + couplings @ directions

    def observed_information(self, positions: Floats, directions: Floats) -> Floats:
        """Minus the Hessian times `directions`, averaged over positions, by finite differences.

        The directions should be about one posterior SD long. The normal priors are left out.
        """
        total = np.zeros(directions.shape)
        for position, state in zip(positions, self.visit(positions), strict=True):
            gradient = state.gradient.copy()
            for k, direction in enumerate(directions.T):
                self.logdensity(state, position + DIFFERENCE * direction)
                total[:, k] += (gradient - state.gradient) / DIFFERENCE
            total -= self.prior_times(state, directions)
        total[self.positions[-1] + 1 :] = 0  # The padding has no likelihood.
        return np.nan_to_num(total / len(positions), posinf=0, neginf=0)


def unconstrained(design: Design, priors: Priors, canonical: Floats) -> Floats:
    """The position of canonical parameters."""
    slots, ordered, value = slots_of(design), design.ordered_sets, priors.known.copy()
    value[slots.free] = canonical
    value[slots.sets[ordered.sets.estimated]] = ordered.values(canonical)
    position = value.copy()
    for kind, prior in enumerate(priors.table[1:], 1):
        position[priors.kind == kind] = unconstrain(prior, value[priors.kind == kind])
    for bounds in priors.sets:
        unconstrain_thresholds(bounds, value, position)
    if len(priors.bins.table):
        to_bins(priors.bins, position)
    for span in monotonic_spans(design):
        position[span][:-1] = unconstrain_shares(value[span])
    for one, first in zip(design.correlations, priors.covariances["cor"], strict=True):
        matrix = one.matrix(design.split(canonical))
        position[first : first + len(one.names)] = unconstrain_correlations(matrix)
    return position
