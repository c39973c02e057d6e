"""Refuse a Gaussian model in which groups of equal answers let their sigma collapse to 0.

With its mean integrated out, a group of d + 1 equal answers has a likelihood of sigma^-d, which
has no maximum. A normal(a, tau) prior moves its log sigma to a - d tau^2, and gives it a marginal
likelihood that grows as exp(d^2 tau^2 / 2): no heavy-tailed prior on tau can hold that. A few ties
among many groups still leave a mode at a moderate tau, behind a valley that no chain crosses, and
that mode is the answer that anyone wants. So the test is whether there is such a valley.
"""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from ogive.arrays import Bools, Floats, Ints
from ogive.errors import ModelError, listing
from ogive.models.design import Design, Term
from ogive.models.distributions import log_kernel

_DEPTH = 35.0  # This far below its unit, log sigma is lost in the rounding of mu.
_VALLEY = 5.0  # The fall in log density that holds a chain back.
_ROUNDING = 0.05  # Of the groups' log spreads, so that a million groups are a few hundred kinds.
_NEWTON_STEPS = 30


@dataclass(frozen=True)
class _Groups:
    """The levels of a scale term. Each has a likelihood of sigma^-df exp(-squares / 2 sigma^2)."""

    df: Floats
    squares: Floats  # In the design's unit.

    @property
    def tied(self) -> Bools:
        return (self.df > 0) & (self.squares == 0)


def check_ties(design: Design) -> None:
    if design.family.discrete:
        return
    for term in design.terms:
        if term.parameter != "scale" or term.x is not None:
            continue
        ways = _about_own_means(design, term) or _about_shared_mean(design, term)
        if not ways or not ways[0].tied.any():
            continue
        if _valley(_path_to_collapse(design, term, ways)) < _VALLEY:
            raise ModelError(_message(design, term, ways[0]))


def _levels(design: Design, term: Term) -> Ints:
    """Each cell's level of the term."""
    return np.zeros(len(design.cells), int) if term.index is None else term.index[design.cells.row]


def _by_level(design: Design, term: Term, values: Floats) -> Floats:
    """Sums over cells. A baseline level is left out, as it has no coefficient to run away."""
    return np.bincount(_levels(design, term), values, term.size + 1)[: term.size]


def _about_own_means(design: Design, term: Term) -> list[_Groups]:
    """The groups, if the location has a term for them, or for parts of them."""
    level, cells, nested = _levels(design, term), design.cells, []
    for other in design.terms:
        if other.parameter == "location" and other.x is None:
            codes = _levels(design, other)
            _, first, group = np.unique(codes, return_index=True, return_inverse=True)
            if np.array_equal(level[first][group], level):
                nested.append((first, group))
    if not nested:
        return []
    first, group = max(nested, key=lambda pair: len(pair[0]))
    y = (cells.y - cells.y[first][group]) / design.unit  # Exactly 0 where the answers are equal.
    mean = np.bincount(group, cells.count * y) / np.bincount(group, cells.count)
    df = cells.count.copy()
    df[first] -= 1
    squares = cells.count * (y - mean[group]) ** 2
    return [_Groups(_by_level(design, term, df), _by_level(design, term, squares))]


def _about_shared_mean(design: Design, term: Term) -> list[_Groups]:
    """If mu is one number: the groups with it on the nearest tied answer, and with it free."""
    location = [t for t in design.terms if t.parameter == "location"]
    if len(location) != 1 or location[0].index is not None or location[0].x is not None:
        return []
    level, cells = _levels(design, term), design.cells
    tied = cells.y[(np.bincount(level)[level] == 1) & (cells.count > 1)]
    if not len(tied):
        return []
    mean = np.average(cells.y, weights=cells.count)
    answers = _by_level(design, term, cells.count)
    return [
        _Groups(answers, _by_level(design, term, cells.count * ((cells.y - mu) / design.unit) ** 2))
        for mu in (tied[np.argmin(np.abs(tied - mean))], mean)
    ]


def _path_to_collapse(design: Design, term: Term, ways: list[_Groups]) -> Floats:
    """The log posterior density, roughly, from a moderate sigma to one that has collapsed."""
    most = ways[0].df[ways[0].tied].max()
    if not term.pooled:
        start = np.log(design.unit) if term.coding.baseline else 0.0
        log_sigma = start - np.linspace(0, _DEPTH, 200)
        return log_kernel(term.prior, log_sigma) - most * log_sigma
    taus = np.geomspace(0.02, 1, 40) * np.sqrt(_DEPTH / most)
    likelihood = np.max([_profile(groups, taus) for groups in ways], axis=0)
    return log_kernel(term.prior, taus) + np.log(taus) + likelihood


def _profile(groups: _Groups, taus: Floats) -> Floats:
    """The log likelihood of each tau, at the best a, with each log sigma integrated out."""
    varied = groups.squares > 0
    spread = np.log(groups.squares[varied] / groups.df[varied]) / 2
    kinds = np.column_stack([groups.df[varied], np.round(spread / _ROUNDING) * _ROUNDING])
    kinds, number = np.unique(kinds, axis=0, return_counts=True)
    df, spread = kinds.T
    ties = groups.df[groups.tied]
    heights = []
    for tau in taus:
        # Newton's method finds each group's mode, for Laplace's approximation, and the best a.
        mean, log_sigma = 0.0, spread.copy()
        for _ in range(_NEWTON_STEPS):
            ratio = np.exp(2 * (spread - log_sigma))
            curvature = 2 * df * ratio + tau**-2
            slope = df * (ratio - 1) - (log_sigma - mean) / tau**2
            weight = number * (1 - tau**-2 / curvature) / tau**2
            pull = number @ (log_sigma + slope / curvature - mean) / tau**2 - ties.sum()
            step = np.clip(pull / max(weight.sum(), 1e-9), -1, 1)
            mean += step
            log_sigma += np.clip((slope + step / tau**2) / curvature, -1, 1)
        each = -df * (log_sigma + ratio / 2) - ((log_sigma - mean) / tau) ** 2 / 2
        each -= np.log(tau**2 * curvature) / 2
        heights.append(number @ each + np.sum((ties * tau) ** 2 / 2 - ties * mean))
    return np.array(heights)


def _valley(path: Floats) -> float:
    """The deepest fall from an earlier height; infinite if the prior bars the way."""
    if path[-1] == -np.inf:
        return np.inf
    path = path[np.isfinite(path)]
    return float(np.max(np.maximum.accumulate(path) - path))


def _message(design: Design, term: Term, groups: _Groups) -> str:
    factors = term.coding.factors
    labels = list(compress(term.coding.labels(design.factors), groups.tied))
    where = (
        f"In {len(labels):,} of the {term.size:,} groups of {term.name!r} ({listing(labels, 3)})"
        if factors
        else "Within every group"
    )
    result = "the posterior is improper, or nearly so" if term.pooled else "cannot be sampled"
    remedy = ", or drop that term from the scale" if factors else ""
    return (
        f"{where} the answers are all the same, so with the Gaussian family their sigma collapses "
        f"to 0 and {result}; use an ordinal model, where equal answers are no fault{remedy}."
    )
