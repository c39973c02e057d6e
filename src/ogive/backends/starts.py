"""Starting points that differ in kind, for posteriors that can have several modes.

An odd group can be explained by its location or by its scale, and odd rows can be fitted or
disowned. Chains that all begin with one explanation agree with each other, right or wrong. The
points come from least squares on rough scores, and owe nothing to any backend.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import product

import numpy as np
from scipy import sparse

from ogive.arrays import Bools, Floats
from ogive.models import heuristics
from ogive.models.design import Design, Term
from ogive.models.matrices import term_matrix

_FAR = 5.0  # Robust SDs, past which a predictor or a group is an outlier.
_MAD_TO_SD = 1.4826
_FULL_POOLING = 0.03  # An SD, in units, that leaves the groups all but equal.
_TIGHT_PRIOR = 0.5  # An SD's prior that is narrower than this many units can be at odds with it.
_SHARPER = 2.0  # A robust fit starts with so much less noise than it has, to stay robust.
_MANY_EFFECTS = 2000
_ITERATIONS = 20


def starts(design: Design) -> list[Floats]:
    """Canonical points. There is just one where nothing in the model makes for a second mode."""
    if not len(design.cells):
        return [heuristics.start(design)]
    rough = _RoughFit(design)
    pooled = list(_poolings(rough))
    return (pooled or [rough.plain]) + list(_robust_fits(rough)) + list(_prior_conflicts(rough))


class _RoughFit:
    """Least squares on a latent score for each cell."""

    def __init__(self, design: Design) -> None:
        self.design, self.plain = design, heuristics.start(design)

    @cached_property
    def scores(self) -> Floats:
        return heuristics.latent_scores(self.design)

    @cached_property
    def sigma(self) -> float:
        return heuristics.overall(self.design)[1]

    @cached_property
    def unpooled(self) -> tuple[Floats, Floats]:
        return self.locations()

    def matrix(self, term: Term) -> sparse.csr_array:
        return term_matrix(term.size, term.index, term.x, self.design.rows)[self.design.cells.row]

    def locations(self, kept: Bools | bool = True, pooled: bool = False) -> tuple[Floats, Floats]:
        """A point that is fitted to the kept cells, and the residuals of all.

        If `pooled`, the group effects stay at zero.
        """
        from scipy.sparse.linalg import lsqr

        design, values = self.design, self.plain.copy()
        free = design.thresholds.rule == "free"
        terms = [t for t in design.terms if t.parameter == "location" and not t.has_joint_prior]
        terms = [t for t in terms if not (pooled and t.coding.grouped)]
        ones = sparse.csr_array(np.full((len(design.cells), 1), float(free)))
        matrix = sparse.hstack([ones, *map(self.matrix, terms)], format="csr")
        every = np.arange(design.size)
        positions = np.concatenate([every[:0], *(every[design.slices[t.name]] for t in terms)])
        target = self.scores - design.offset("location", design.cells.row)
        target -= matrix @ np.append(0.0, values[positions])

        root = np.sqrt(design.cells.count * kept)
        weighted = matrix * root[:, None]
        lengths = np.sqrt(weighted.power(2).sum(axis=0) + 1e-9)
        step = lsqr(weighted / lengths, target * root, iter_lim=_ITERATIONS)[0] / lengths
        values[positions] += step[1:]
        values[design.threshold_slice] -= step[0]
        for term in terms:
            self._finish(values, term)
        return values, target - matrix @ step

    def scales(self, values: Floats, residuals: Floats) -> Floats:
        """The point with each group's own log sigma, which is the log of its typical residual."""
        design, values = self.design, values.copy()
        squares = self.variance(residuals)
        for term in design.terms:
            by_level = term.index is not None and term.x is None and not term.has_joint_prior
            if term.parameter == "scale" and by_level:
                counts = self.matrix(term).T * design.cells.count
                own = (counts @ residuals**2 + squares) / (counts.sum(axis=1) + 1)
                values[design.slices[term.name]] += np.log(own / squares) / 2
                self._finish(values, term)
        return values

    def sharpened(self, kept: Bools) -> Floats:
        """A fit to the kept cells with little noise, so that the other cells lie in its tails."""
        design = self.design
        values, residuals = self.locations(kept)
        factor = _SHARPER * self.sigma / np.sqrt(self.variance(residuals, kept))
        for term in (term for term in design.terms if not term.has_joint_prior):
            own = design.slices[term.name]
            if design.thresholds.rule == "free" and term.parameter == "location":
                values[own] *= factor
            elif design.thresholds.rule != "free" and term.parameter == "scale":
                values[own] -= np.log(factor) * term.coding.baseline
            self._finish(values, term)
        if design.thresholds.rule == "free":
            values[design.threshold_slice] *= factor
        return values

    def variance(self, residuals: Floats, kept: Bools | bool = True) -> float:
        """Of the residuals. A category is wide, so even a perfect fit leaves some."""
        weight = self.design.cells.count * kept
        return float(weight @ residuals**2 / weight.sum() + 0.05 * self.sigma**2)

    def _finish(self, values: Floats, term: Term) -> None:
        """Keep a term in its support, and give it an SD under which no effect is far out."""
        own = values[self.design.slices[term.name]]
        if term.pooled and own.any():
            sd = max(np.sqrt(np.mean(own**2)), np.abs(own).max() / 3, 0.1 * self.unit(term))
            values[self.design.sd_positions[term.name]] = heuristics.inside(term.prior, sd)
        elif not term.pooled:
            own[:] = heuristics.inside(term.prior, own)

    def unit(self, term: Term) -> float:
        return self.design.unit if term.moves_mu else 1.0


def _poolings(rough: _RoughFit) -> Iterator[Floats]:
    """No pooling and full pooling, of the locations and of the scales."""
    design = rough.design
    pooled = [term for term in design.group_terms if term.pooled]
    scaled = any(t.parameter == "scale" and t.index is not None for t in design.terms)
    tight = any(term.prior.scale < _TIGHT_PRIOR * rough.unit(term) for term in pooled)
    doubtful = scaled or tight or design.family.link.heavy_tails
    if not pooled or not (doubtful or any(_has_odd_level(rough, term) for term in pooled)):
        return
    kinds = {term.parameter for term in pooled}
    fits = {False: rough.unpooled}
    if "location" in kinds:
        fits[True] = rough.locations(pooled=True)
    pairs = list(product(fits, [True, False] if "scale" in kinds else [False]))
    if len(pairs) == 4 and design.size > _MANY_EFFECTS:
        pairs = [(False, True), (True, False)]  # So many groups leave each SD with one mode.
    for locations, scales in pairs:
        values, residuals = fits[locations]
        values = values.copy() if scales else rough.scales(values, residuals)
        for term in pooled:
            if locations if term.parameter == "location" else scales:
                sd = heuristics.inside(term.prior, _FULL_POOLING * rough.unit(term))
                values[design.sd_positions[term.name]] = sd
        yield values


def _has_odd_level(rough: _RoughFit, term: Term) -> bool:
    """Whether one group lies far from the rest. Its SD can then take it in, or leave it out."""
    cells = rough.design.cells
    assert term.index is not None
    level, x = term.index[cells.row], 1.0 if term.x is None else term.x[cells.row]
    centred = rough.scores - np.average(rough.scores, weights=cells.count)
    weight = np.bincount(level, cells.count * x**2)
    seen = weight > 0
    effects = np.bincount(level, cells.count * x * centred)[seen] / weight[seen]
    distance = np.abs(effects - np.median(effects))
    noise = rough.sigma / np.sqrt(weight[seen])
    return bool(np.any(distance > _FAR * np.maximum(_MAD_TO_SD * np.median(distance), noise)))


def _robust_fits(rough: _RoughFit) -> Iterator[Floats]:
    """Fits that leave out the rows with outlying predictors, or the answers on one side."""
    design = rough.design
    heavy = design.family.link.heavy_tails
    slopes = [term for term in design.terms if term.coding.parts]
    if slopes and (heavy or any(term.parameter == "scale" for term in slopes)):
        leverage = np.max([_robust_distance(design, term) for term in slopes], axis=0)
        if leverage.max() > _FAR >= leverage.min():
            yield rough.sharpened(leverage <= _FAR)
        if heavy:
            yield rough.sharpened(leverage <= np.median(leverage))
    # A group with a scale of its own covers two peaks, and any other must choose between them.
    scaled = {term.coding.factors for term in design.terms if term.parameter == "scale"}
    groups = {t.coding.factors for t in design.terms if t.parameter == "location"} - {()}
    if heavy and groups - scaled:
        residuals = rough.unpooled[1]
        yield from (rough.sharpened(side) for side in (residuals <= 0, residuals > 0) if side.any())


def _robust_distance(design: Design, term: Term) -> Floats:
    """How far each cell's predictor is from its median, in robust SDs."""
    assert term.x is not None
    x = term.x[design.cells.row]
    distance = np.abs(x - np.median(x))
    return distance / (_MAD_TO_SD * np.median(distance[distance > 0]) if distance.any() else 1.0)


def _prior_conflicts(rough: _RoughFit) -> Iterator[Floats]:
    """A heavy-tailed prior can keep a mode of its own beside that of the data."""
    design = rough.design
    heavy = [t for t in design.terms if t.prior.family == "student_t"]
    heavy = [t for t in heavy if not (t.pooled or t.has_joint_prior)]
    if not heavy:
        return
    by_data = rough.scales(*rough.unpooled)
    by_prior = by_data.copy()
    for term in heavy:
        prior = term.prior
        centre = np.log(max(prior.loc, prior.scale)) if prior.of_sigma else prior.loc
        by_prior[design.slices[term.name]] = heuristics.inside(prior, centre)
    yield from (by_data, by_prior)
