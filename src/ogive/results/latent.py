"""From draws to predictions: each row's latent distribution, and the answers that it gives."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from ogive.arrays import COPIED_BYTES, Floats, Ints, chunks
from ogive.errors import ModelError
from ogive.models.design import Design, Term
from ogive.models.families.base import VARIANCES, Latent, Mixture
from ogive.models.terms import GroupTerm
from ogive.results.ladder import Ladder, is_continuous
from ogive.results.moments import moments

_SCALE_NODE_GAP, _REACH, _MOST_NODES = 0.5, 4.5, 61
_DENSE = 0.1  # A matrix that is fuller than this is quicker to multiply as a dense one.


def outcome_names(design: Design) -> list[str]:
    if is_continuous(design):
        return Ladder(design.levels).names
    return design.family.outcome_names(design.levels)


def outcomes_table(design: Design, described: Floats, index: pd.Index) -> pd.DataFrame:
    """The means, and then each end of the intervals, of `Posterior.describe` [row, outcome]."""
    names = [name + end for end in ("", "_lower", "_upper") for name in outcome_names(design)]
    return pd.DataFrame(np.hstack([described[..., at] for at in (0, 2, 3)]), index, names)


def by_parameter(values: Floats) -> Floats:
    """Draws [draw, parameter] laid out to be read many times, unless the copy would be large."""
    if values.nbytes > COPIED_BYTES or values.flags.f_contiguous:
        return values
    copy = np.empty(values.shape, order="F")
    for part in chunks(len(values), 1, 256):  # In strips, which stay in the cache.
        copy[part] = values[part]
    return copy


def check_groups(groups: str) -> None:
    if groups not in ("population", "typical"):
        raise ModelError(f"Give `groups` as 'population' or 'typical', not {groups!r}.")


@dataclass(frozen=True, eq=False)
class Posterior:
    """A design with draws of its canonical parameters [draw, parameter]."""

    design: Design
    values: Floats
    plug_in: bool = False  # The first draw is the estimate, and the others give its uncertainty.
    finite_mu: bool = True  # An effect of cs() may be infinite, and a large number stand for it.

    def thinned(self, step: int) -> Posterior:
        return self if step == 1 else replace(self, values=self.values[::step])

    @cached_property
    def at_the_mean(self) -> Posterior:
        centre = self.values[:1] if self.plug_in else self.values.mean(axis=0, keepdims=True)
        return Posterior(self.design, centre, finite_mu=self.finite_mu)

    def describe(self, draws: Floats, interval: float) -> Floats:
        """[..., mean, SD and the interval's ends], from draws [..., draw]."""
        flat = draws.reshape(-1, draws.shape[-1])
        described = moments(flat.T, interval)
        if self.plug_in:
            described[:, 0] = flat[:, 0]
        return described.reshape(*draws.shape[:-1], 4)

    def coefficients(self, positions: Ints) -> Floats:
        """[position, draw], for rising positions. After the parameters come the `extras`."""
        size = self.design.size
        split = np.searchsorted(positions, size)
        extra = self._extra[positions[split:] - size]
        return np.vstack([self._by_parameter[positions[:split]], extra])

    def times(self, matrix: sparse.csr_array) -> Floats:
        """[row, draw], from a matrix that `matrices` made."""
        used, columns = np.unique(matrix.indices, return_inverse=True)
        narrow = sparse.csr_array(
            (matrix.data, columns, matrix.indptr), (matrix.shape[0], len(used))
        )
        return product(narrow, self.coefficients(used))

    def latent(
        self, parts: Mapping[str, sparse.csr_array], rows: Ints | slice
    ) -> dict[str, Floats]:
        """The Latent at some rows of the `matrices`."""
        return {name: self.times(matrix[rows]) for name, matrix in parts.items()}

    @cached_property
    def fitted(self) -> dict[str, sparse.csr_array]:
        """The `matrices` of the design's own rows."""
        return matrices(self.design, self.design.terms + self.design.constants, self.design.rows)

    @cached_property
    def own_outcomes(self) -> Outcomes:
        """In shares, and with no group averaged over."""
        return Outcomes(self, (), in_shares=True)

    @cached_property
    def cuts(self) -> Floats:
        """[threshold, draw]"""
        cuts = self.design.thresholds.complete(self.values[:, self.design.threshold_slice])
        return np.ascontiguousarray(cuts.T)

    @cached_property
    def _by_parameter(self) -> Floats:
        return by_parameter(self.values).T

    @cached_property
    def _extra(self) -> Floats:
        by_name = self.design.split(self.values)
        design, sds = self.design, {t.name: t.sd(by_name) for t in self.design.group_terms}
        rows: list[Floats | float] = [
            *(term.prior.loc for term in design.constants),
            *(sd**2 for sd in sds.values()),
        ]
        for one in design.correlations:
            for name, j, k in zip(one.names, *one.pairs, strict=True):
                rows.append(by_name[name] * sds[one.terms[j]] * sds[one.terms[k]])
        return np.array([np.broadcast_to(row, len(self.values)) for row in rows]).reshape(
            -1, len(self.values)
        )


def extras(design: Design) -> list[tuple[str, str]]:
    """The further columns of the `matrices`, by two terms' names.

    There is one for each constant; and one for each variance and covariance of group effects.
    """
    names = [(term.name, term.name) for term in (*design.constants, *design.group_terms)]
    for one in design.correlations:
        names += [(one.terms[j], one.terms[k]) for j, k in zip(*one.pairs, strict=True)]
    return names


def product(matrix: sparse.csr_array, dense: Floats) -> Floats:
    is_dense = matrix.nnz > _DENSE * math.prod(matrix.shape)
    return (matrix.toarray() if is_dense else matrix) @ dense


def entry(
    design: Design, term: Term, rows: Ints | slice = slice(None)
) -> tuple[Ints | int, Floats | float]:
    """By row: which of `Posterior.coefficients` a term adds, and how many times."""
    index = 0 if term.index is None else term.index[rows]
    x = (1.0 if term.x is None else term.x[rows]) * ((index >= 0) & (index < term.size))
    if term.name in design.slices:
        return design.slices[term.name].start + np.minimum(np.maximum(index, 0), term.size - 1), x
    return design.size + [other.name for other in design.constants].index(term.name), x


def matrices(
    design: Design, terms: Iterable[Term], rows: int, averaged: Iterable[str] = ()
) -> dict[str, sparse.csr_array]:
    """What `Posterior.times` turns into each part of a Latent, from terms that are on `rows` rows.

    The terms that are named in `averaged` add to a variance in place of their effects.
    """
    entries: dict[str, list[tuple[Ints, Floats]]] = {}
    averaged, extra, spread = set(averaged), extras(design), {}

    def add(part: str, position: Ints | int, x: Floats | float) -> None:
        own = np.broadcast_to(position, rows), np.broadcast_to(x, rows)
        entries.setdefault(part, []).append(own)

    for term in terms:
        if term.name in averaged:
            spread[term.name] = VARIANCES[term.parameter], 1.0 if term.x is None else term.x
        else:
            add(term.parameter, *entry(design, term))
    for position, (a, b) in enumerate(extra, design.size):
        if a in spread and b in spread:
            add(spread[a][0], position, spread[a][1] * spread[b][1] * (1 + (a != b)))
    shape, result = (rows, design.size + len(extra)), {}
    for part, columns in entries.items():
        positions, values = (np.column_stack(side).ravel() for side in zip(*columns, strict=True))
        starts = np.arange(rows + 1) * len(columns)
        result[part] = sparse.csr_array((values, positions, starts), shape)
    return result


class Outcomes:
    """The outcomes of a Latent, averaged over the normal distribution of some terms' effects.

    With `in_shares`, those of a continuous scale are the shares of its ladder's bands.
    """

    def __init__(
        self, posterior: Posterior, averaged: Iterable[GroupTerm], in_shares: bool = False
    ) -> None:
        self.design = design = posterior.design
        self.ladder = Ladder(design.levels) if is_continuous(design) else None
        self.levels, self.in_shares = self.ladder.bands if self.ladder else design.levels, in_shares
        self.width = len(design.family.outcome_names(self.levels))  # Numbers for a row and draw.
        variances = dict.fromkeys(VARIANCES, 0.0)
        for term in averaged:
            sd = np.quantile(term.sd(design.split(posterior.values)), 0.9)
            variances[term.parameter] += sd**2 * (1.0 if term.x is None else np.mean(term.x**2))
        scale_sd, location_sd = math.sqrt(variances["scale"]), math.sqrt(variances["location"])
        self.nodes = {"scale": _nodes(scale_sd / _SCALE_NODE_GAP), "location": _nodes(0.0)}
        if location_sd and (gap := design.family.node_gap(design.thresholds)):
            sigma = _small_sigma(posterior) / math.exp(scale_sd)
            self.nodes["location"] = _nodes(location_sd / sigma / gap)

    @property
    def cost(self) -> int:
        """Of one row and draw, in CDFs."""
        each = max(len(self.levels) - 1, 1) * self.design.family.link.cost
        each *= self.design.family.cost
        return each * math.prod(map(len, self.nodes.values()))

    def __call__(self, latent: Latent, sets: Ints, cuts: Floats) -> Floats:
        """[row, outcome, draw], in the order of `outcome_names`."""
        design = self.design
        if "location" not in latent:
            latent = {**latent, "location": np.zeros((len(sets), cuts.shape[1]))}
        ladder, thresholds = self.ladder, design.thresholds
        if ladder:
            cuts, thresholds = cuts[ladder.rungs], ladder.thresholds(thresholds)
        mixture = Mixture(latent, self.nodes, cuts, thresholds, sets)
        outcomes = design.family.outcomes(mixture, self.levels)
        return ladder.reported(outcomes) if ladder and not self.in_shares else outcomes


def fitted_outcomes(posterior: Posterior, rows: Ints) -> Floats:
    """[row, outcome, draw] of the design's own rows, with their groups' own effects."""
    sets = posterior.design.thresholds.row_set[rows]
    return posterior.own_outcomes(posterior.latent(posterior.fitted, rows), sets, posterior.cuts)


def _nodes(sharpness: float) -> list[tuple[float, float]]:
    """Points and weights for a standard normal, at least `sharpness` of them to an SD."""
    if not sharpness:
        return [(0.0, 1.0)]
    half = min(math.ceil(_REACH * max(sharpness, 0.88)), _MOST_NODES // 2)
    z = np.linspace(-_REACH, _REACH, 2 * half + 1)
    weights = np.exp(-(z**2) / 2)
    return list(zip(z.tolist(), (weights / weights.sum()).tolist(), strict=True))


def _small_sigma(posterior: Posterior) -> float:
    design = posterior.design
    terms = [term for term in design.terms + design.constants if term.parameter == "scale"]
    if not terms:
        return 1.0
    log_sigma = posterior.at_the_mean.times(matrices(design, terms, design.rows)["scale"])
    return float(np.exp(np.quantile(log_sigma, 0.05)))
