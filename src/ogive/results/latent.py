"""From draws to predictions: each row's latent distribution, and the answers that it gives."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ogive.arrays import Floats, Ints
from ogive.errors import ModelError
from ogive.models.design import Design, Term
from ogive.results.moments import moments
from ogive.results.probabilities import add_shares, by_parameter

# Each is linear in the draws, or in the squares of the SDs: [row, draw], by name. The variances
# are those of the group effects that are averaged over.
Latent = Mapping[str, Floats]
VARIANCES = {"location": "location variance", "scale": "scale variance"}

# The trapezoid rule for a normal effect is good to about 1e-5 with nodes this many sigmas apart.
_NODE_GAPS = {"logit": 1.5, "cloglog": 0.7, "loglog": 0.7, "cauchit": 0.55, "stable": 0.55}
_SCALE_NODE_GAP, _REACH, _MOST_NODES = 0.5, 4.5, 61
_DENSE = 0.1  # A matrix that is fuller than this is quicker to multiply as a dense one.


def outcome_names(design: Design) -> list[str]:
    if design.link == "gaussian":
        return ["sigma", "expected"]
    return [*(f"p_{label}" for label in design.levels.labels), "expected"]


def check_groups(groups: str) -> None:
    if groups not in ("population", "typical"):
        raise ModelError(f"Give `groups` as 'population' or 'typical', not {groups!r}.")


@dataclass(frozen=True, eq=False)
class Posterior:
    """A design with draws of its canonical parameters [draw, parameter]."""

    design: Design
    values: Floats
    plug_in: bool = False  # The first draw is the estimate, and the others give its uncertainty.

    def thinned(self, step: int) -> "Posterior":
        return self if step == 1 else replace(self, values=self.values[::step])

    @cached_property
    def at_the_mean(self) -> "Posterior":
        centre = self.values[:1] if self.plug_in else self.values.mean(axis=0, keepdims=True)
        return Posterior(self.design, centre)

    def describe(self, draws: Floats, interval: float) -> Floats:
        """[..., mean, SD and the interval's ends], from draws [..., draw]."""
        flat = draws.reshape(-1, draws.shape[-1])
        found = moments(flat.T, interval)
        if self.plug_in:
            found[:, 0] = flat[:, 0]
        return found.reshape(*draws.shape[:-1], 4)

    def coefficients(self, positions: Ints) -> Floats:
        """[position, draw], for rising positions. After the parameters come 1, and each SD^2."""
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
        extra = np.ones((1 + len(self.design.terms), len(self.values)))
        for row, term in zip(extra[1:], self.design.terms, strict=True):
            sd = self.design.sd_positions.get(term.name)
            row[:] = (term.prior.scale if sd is None else self.values[:, sd]) ** 2
        return extra


def product(matrix: sparse.csr_array, dense: Floats) -> Floats:
    is_dense = matrix.nnz > _DENSE * math.prod(matrix.shape)
    return (matrix.toarray() if is_dense else matrix) @ dense


def matrices(
    design: Design, terms: Iterable[Term], rows: int, averaged: Iterable[str] = ()
) -> dict[str, sparse.csr_array]:
    """What `Posterior.times` turns into each part of a Latent, from terms that are on `rows` rows.

    The terms that are named in `averaged` add to a variance in place of their effects.
    """
    number = {term.name: at for at, term in enumerate(design.terms, design.size + 1)}
    entries: dict[str, list[tuple[Ints, Floats]]] = {}
    averaged, ones = set(averaged), np.ones(rows)
    for term in terms:
        x, index = ones if term.x is None else term.x, 0 if term.index is None else term.index
        if term.name in averaged:
            part, position, x = VARIANCES[term.parameter], number[term.name], x**2
        elif term.name in design.slices:
            position = design.slices[term.name].start + np.clip(index, 0, term.size - 1)
            part, x = term.parameter, x * ((index >= 0) & (index < term.size))
        else:
            part, position, x = (
                term.parameter,
                design.size,
                x * (index < term.size) * term.prior.loc,
            )
        entries.setdefault(part, []).append((np.broadcast_to(position, rows), x))
    shape, found = (rows, design.size + 1 + len(design.terms)), {}
    for part, own in entries.items():
        positions, values = (np.column_stack(side).ravel() for side in zip(*own, strict=True))
        found[part] = sparse.csr_array((values, positions, np.arange(rows + 1) * len(own)), shape)
    return found


class Outcomes:
    """The outcomes of a Latent, averaged over the normal distribution of some terms' effects."""

    def __init__(self, posterior: Posterior, averaged: Iterable[Term]) -> None:
        self.design = design = posterior.design
        variances = dict.fromkeys(VARIANCES, 0.0)
        for term in averaged:
            at = design.sd_positions.get(term.name)
            sd = term.prior.scale if at is None else np.quantile(posterior.values[:, at], 0.9)
            variances[term.parameter] += sd**2 * (1.0 if term.x is None else np.mean(term.x**2))
        self.scale_nodes = _nodes(math.sqrt(variances["scale"]) / _SCALE_NODE_GAP)
        self.location_nodes = _nodes(0.0)  # A normal effect only widens a normal law.
        if design.link in _NODE_GAPS and variances["location"]:
            sigma = _small_sigma(posterior) / math.exp(math.sqrt(variances["scale"]))
            self.location_nodes = _nodes(
                variances["location"] ** 0.5 / sigma / _NODE_GAPS[design.link]
            )

    @property
    def cost(self) -> int:
        """Of one row and draw, in CDFs."""
        each = max(len(self.design.levels) - 1, 1) * (30 if self.design.link == "stable" else 1)
        return each * len(self.location_nodes) * len(self.scale_nodes)

    def __call__(self, latent: Latent, sets: Ints, cuts: Floats) -> Floats:
        """[row, outcome, draw], in the order of `outcome_names`."""
        design, shape = self.design, (len(sets), cuts.shape[1])
        mu = latent["location"] if "location" in latent else np.zeros(shape)
        log_sigma = latent.get("scale", 0.0)
        variance, scale_variance = (latent.get(name, 0.0) for name in VARIANCES.values())
        if design.link == "gaussian":
            sigma = np.sqrt(np.exp(2 * log_sigma + 2 * scale_variance) + variance)
            return np.stack(np.broadcast_arrays(sigma, mu), axis=1)
        found = np.zeros((len(sets), len(design.levels) + 1, shape[1]))
        for z, weight in self.scale_nodes:
            sigma = np.exp(log_sigma + z * np.sqrt(scale_variance) if z else log_sigma)
            if design.link == "probit" and VARIANCES["location"] in latent:
                sigma = np.sqrt(sigma**2 + variance)
            inverse = np.empty(shape)
            np.divide(1.0, sigma, out=inverse)
            for step, share in self.location_nodes:
                moved = mu + step * np.sqrt(variance) if step else mu
                add_shares(design, latent, moved, inverse, sets, cuts, weight * share, found)
        np.matmul(design.levels.scores, found[:, :-1], out=found[:, -1])
        return found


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
