"""Simultaneous bands for the ECDF of uniform ranks (Sailynoja, Burkner & Vehtari 2022).

Of `runs` ranks that are uniform on `bins` values, the number below k is binomial. A band keeps,
at every k, the counts whose two-sided binomial tail is above one pointwise level.
"""

from bisect import bisect_right
from functools import cached_property

import numpy as np
import scipy  # It loads scipy.stats, which is slow, only on first use.

from ogive.arrays import Floats, Ints


def counts_below(ranks: Ints, bins: int) -> Ints:
    """For ranks [run, quantity], how many are below 1, ..., bins - 1: [quantity, bins - 1]."""
    return np.column_stack([(ranks < k).sum(axis=0) for k in range(1, bins)])


class Bands:
    def __init__(self, runs: int, bins: int) -> None:
        self.runs, self.bins = runs, bins
        self.shares = np.arange(1, bins) / bins

    @cached_property
    def _tails(self) -> Floats:
        """The two-sided tail probability of each count: [k, count]."""
        law, count = scipy.stats.binom(self.runs, self.shares[:, None]), np.arange(self.runs + 1)
        tails = 2 * np.minimum(law.cdf(count), law.sf(count - 1))
        # Mirror images are equally extreme, and rounding must not tell them apart.
        return np.minimum(tails, tails[::-1, ::-1])

    @cached_property
    def _step(self) -> Floats:
        mass = scipy.stats.poisson.pmf(range(self.runs + 1), self.runs / self.bins)
        return np.trim_zeros(mass, "b")

    def _escape(self, pointwise: float) -> float:
        """The exact chance that uniform ranks leave the band at this pointwise level."""
        # Independent Poisson counts in the bins, given their total, are multinomial.
        inside = self._tails > pointwise
        if pointwise < 1e-11:  # Rounding would swamp the exact sum, so give the union bound.
            return pointwise * (self.bins - 1)
        mass, first = np.ones(1), 0
        for allowed in [*inside, np.arange(self.runs + 1) == self.runs]:
            mass = np.convolve(mass, self._step)[: self.runs + 1 - first]
            kept = np.flatnonzero(allowed[first : first + len(mass)])
            if not len(kept):
                return 1.0
            mass, first = mass[kept[0] : kept[-1] + 1], first + kept[0]
        return float(np.clip(1 - mass[0] / scipy.stats.poisson.pmf(self.runs, self.runs), 0, 1))

    def p_values(self, counts: Ints) -> Floats:
        """For each row of `counts_below`, the chance that uniform ranks stray at least as far."""
        least = self._tails[np.arange(self.bins - 1), counts].min(axis=1)
        distinct, at = np.unique(least, return_inverse=True)
        return np.array([self._escape(level) for level in distinct])[at]

    def limits(self, false_alarms: float) -> tuple[Ints, Ints]:
        """The lowest and highest counts of the narrowest band left with at most this chance."""
        levels = np.unique(np.append(self._tails, 0.0))
        too_narrow = bisect_right(levels, false_alarms, lo=1, key=self._escape)
        inside = self._tails > levels[too_narrow - 1]
        return inside.argmax(axis=1), self.runs - inside[:, ::-1].argmax(axis=1)
