"""The NumPyro model: a Design's arrays as a JAX tree, and the function that reads them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from jax.tree_util import register_dataclass
from numpyro import distributions
from numpyro.infer import util

from ogive.arrays import Floats, Ints
from ogive.backends.numpyro import likelihood
from ogive.backends.numpyro.coordinates import STATIC, Coordinates, choose
from ogive.models.design import Design

_FEW = 4  # A term with up to this many coefficients is quicker as columns than as an index.


def _take(values: Array, index: Array | Ints) -> Array:
    """`values[index]`, without the checks on each index that would slow its gradient."""
    return values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


class Predictor(NamedTuple):
    """One parameter of the latent distribution, unit by unit. None stands for nothing to do."""

    offset: Floats | None
    intercept: Ints | None
    columns: tuple[Ints, Floats] | None  # The coefficients, and their [column, unit] matrix.
    indexed: tuple[tuple[Ints, Floats | None], ...]  # Each unit's coefficient, and its x.

    def __call__(self, values: Array) -> Array:
        total = jnp.zeros(()) if self.offset is None else jnp.asarray(self.offset)
        if self.intercept is not None:
            total += values[self.intercept]
        if self.columns is not None:
            total += values[self.columns[0]] @ self.columns[1]
        for index, x in self.indexed:
            own = _take(values, index)
            total += own if x is None else own * x
        return total


class Answers(NamedTuple):
    edges: Ints  # [edge, unit or 1]: the thresholds; one past the last is an infinite edge.
    counts: Floats  # [interval, unit]
    categories: Floats


class Scores(NamedTuple):
    """Sufficient statistics of each row's Gaussian responses."""

    n: Floats
    mean: Floats
    squares: Floats


@register_dataclass
@dataclass(frozen=True)
class Bound:
    link: str = field(metadata=STATIC)
    sites: tuple[tuple[str, int, int], ...] = field(metadata=STATIC)  # Name, start and stop.
    coordinates: Coordinates
    place: Ints
    predictors: tuple[Predictor, ...]
    data: Answers | Scores


def model(bound: Bound) -> None:
    raw = {
        site: numpyro.sample(
            site, distributions.ImproperUniform(distributions.constraints.real, (), shape)
        )
        for site, shape in bound.coordinates.shapes().items()
    }
    values, cuts, log_prior = bound.coordinates.constrain(raw)
    for name, start, stop in bound.sites:
        numpyro.deterministic(name, values[start:stop])
    if len(cuts):
        numpyro.deterministic("thresholds", cuts)
    numpyro.factor("log p(raw)", log_prior)
    numpyro.factor("log p(data)", _log_likelihood(bound, values, cuts))


def _log_likelihood(bound: Bound, values: Array, cuts: Array) -> Array:
    data = bound.data
    mu, log_sigma, *shape = (predictor(values) for predictor in bound.predictors)
    if isinstance(data, Scores):
        squares = data.squares + data.n * (data.mean - mu) ** 2
        return -jnp.sum(squares * jnp.exp(-2 * log_sigma) / 2 + data.n * log_sigma)
    counts, inverse = jnp.asarray(data.counts), jnp.exp(-log_sigma)

    def standardised(edges: Ints) -> Array:
        z = (_take(jnp.append(cuts, 0.0), edges) - mu) * inverse
        return jnp.broadcast_to(z, (*edges.shape[:-1], counts.shape[1]))

    if len(counts) == 1:
        ends = zip(data.edges, (-np.inf, np.inf), strict=True)
        lower, upper = (jnp.where(at == len(cuts), end, standardised(at)) for at, end in ends)
        if bound.link != "stable":
            return likelihood.log_cells(bound.link, lower, upper, counts[0])
    z = jnp.stack([lower, upper]) if len(counts) == 1 else standardised(data.edges)
    if bound.link == "stable":
        return likelihood.log_stable_intervals(z, counts, shape[0], shape[1], data.categories)
    return likelihood.log_intervals(bound.link, z, counts)


def _raw_sites(u: Array, bound: Bound) -> dict[str, Array]:
    sites, at = {}, 0
    for site, shape in bound.coordinates.shapes().items():
        sites[site] = u[at : (at := at + int(np.prod(shape)))].reshape(shape)
    return sites


def log_density(u: Array, bound: Bound) -> Array:
    return util.log_density(model, (bound,), {}, _raw_sites(u, bound))[0]


def to_canonical(u: Array, bound: Bound) -> Array:
    values, cuts, _ = bound.coordinates.constrain(_raw_sites(u, bound))
    rule = bound.coordinates.cuts.rule
    estimated = cuts if rule == "free" else cuts[1:-1] if rule == "pinned" else cuts[:0]
    return jnp.concatenate([values[bound.place], estimated])


def to_raw(bound: Bound, canonical: Floats) -> Floats:
    """The inverse of `to_canonical`."""
    values, cuts = np.split(canonical, [len(bound.place)])
    raw = bound.coordinates.unconstrain(values[np.argsort(bound.place)], cuts)
    return np.concatenate([raw[site].ravel() for site in bound.coordinates.shapes()])


def bind(design: Design) -> Bound:
    coordinates, place = choose(design)
    rows, data = _scores(design) if design.link == "gaussian" else _answers(design)
    spans = [(term.name, design.slices[term.name].start, term.size) for term in design.terms]
    spans += [(f"sd({name})", at, 1) for name, at in design.sd_positions.items()]
    sites = tuple((name, int(place[at]), int(place[at]) + size) for name, at, size in spans)
    predictors = tuple(_predictor(design, name, rows, place) for name in design.parameters)
    return Bound(design.link, sites, coordinates, place, predictors, data)


def _scores(design: Design) -> tuple[Ints, Scores]:
    cells, n = design.cells, design.row_counts
    mean = np.bincount(cells.row, cells.count * cells.y, design.rows) / np.where(n > 0, n, 1)
    squares = np.bincount(cells.row, cells.count * (cells.y - mean[cells.row]) ** 2, design.rows)
    return np.arange(design.rows), Scores(n, mean, squares.astype(float))


def _answers(design: Design) -> tuple[Ints, Answers]:
    """Whole rows if most of their cells are filled, and otherwise single cells."""
    cells, thresholds = design.cells, design.thresholds
    most = thresholds.categories.max()
    if thresholds.categories.min() == most and 2 * len(cells) >= design.rows * most:
        counts = np.zeros((most, design.rows))
        counts[cells.y, cells.row] = cells.count
        first = thresholds.offsets[thresholds.row_set if thresholds.by else [0]]
        edges = first + np.arange(most - 1)[:, None]
        return np.arange(design.rows), Answers(edges, counts, np.array(most, float))
    # Empty cells round the size up, so that simulated data sets share a compiled function.
    grain = max(32, 2 ** (len(cells).bit_length() - 6))
    padding = (0, grain - len(cells) % grain)
    rows, y = np.pad(cells.row, padding), np.pad(cells.y.astype(int), padding)
    sets = thresholds.row_set[rows]
    categories, above = thresholds.categories[sets], thresholds.offsets[sets] + y
    finite = [y > 0, y < categories - 1]
    edges = np.where(finite, [above - 1, above], len(thresholds.known)).astype(np.int32)
    return rows, Answers(edges, np.pad(cells.count, padding)[None] * 1.0, categories * 1.0)


def _predictor(design: Design, parameter: str, rows: Ints, place: Ints) -> Predictor:
    intercept, positions, columns, indexed = None, [], [], []
    for term in design.terms:
        if term.parameter != parameter:
            continue
        at = place[design.slices[term.name]]
        if term.index is None and term.x is None:
            intercept = np.array(at[0])
        elif term.size <= _FEW or term.index is None:
            positions.append(at)
            columns.append(term.contribution(np.eye(term.size), rows))
        else:
            x = term.contribution(np.ones(term.size), rows)
            index = at.take(term.index[rows], mode="clip").astype(np.int32)  # As XLA wants it.
            indexed.append((index, None if (x == 1).all() else x))
    offset = design.offset(parameter, rows)
    matrix = (np.concatenate(positions), np.concatenate(columns)) if columns else None
    return Predictor(offset if offset.any() else None, intercept, matrix, tuple(indexed))
