"""Replicated data, counted by band and category."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from ogive._runtime.threads import in_threads
from ogive.arrays import Floats, Ints, chunks
from ogive.models import reference
from ogive.models.design import Design, Term
from ogive.models.links import log_interval
from ogive.models.table import label
from ogive.results.bands import Bands, Units, equal_cuts, rounded
from ogive.results.prediction import quantities
from ogive.results.probabilities import by_parameter

_BINS = 10
_FEW = 4  # Up to this many answers in a row, drawing each is quicker than a multinomial.
_CHUNK = 250_000


@dataclass(frozen=True, eq=False)
class Histogram:
    """The categories in which a check counts the answers."""

    categories: pd.Index
    scores: Floats  # What each category counts for in an average.
    y: Ints  # Each cell's category.
    shares: Callable[[Floats, Ints], Floats]  # From draws and rows: [row, category, draw].


@dataclass(frozen=True, eq=False)
class Counts:
    """Counts [band, category], and `noise` [band, category, draw]: a replicate less its mean."""

    bands: Bands
    observed: Floats
    expected: Floats
    noise: Floats


def histogram_of(design: Design) -> Histogram:
    if design.link == "gaussian":
        return _bins(design)
    thresholds, cells = design.thresholds, design.cells
    return Histogram(
        design.levels.index("category"),
        design.levels.scores,
        thresholds.levels[thresholds.row_set[cells.row], cells.y],
        lambda values, rows: quantities(design, values, rows)[:, :-1],
    )


def replicate(
    design: Design,
    histogram: Histogram,
    draws: Floats,
    units: Units,
    ways: Sequence[Bands],
    rng: np.random.Generator,
) -> tuple[list[Counts], Floats]:
    """One replicate for each draw, counted in every way; and the first way's means by draw.

    Fitted group effects would absorb any error in a column that describes the groups, so its
    replicates have new groups (Gelman, Meng & Stern 1996).
    """
    alike: dict[tuple[Term, ...], list[Bands]] = {}
    for bands in ways:
        alike.setdefault(_groups_within(design, units, bands), []).append(bands)
    found: dict[Bands, Counts] = {}
    means = []
    for terms, own in alike.items():
        values = draws.copy() if terms else draws
        for term in terms:
            sd = values[:, [design.sd_positions[term.name]]] if term.pooled else term.prior.scale
            values[:, design.slices[term.name]] = sd * rng.standard_normal((len(draws), term.size))
        counts, mean = _count(histogram, values, units, own, int(rng.integers(2**63)), bool(terms))
        found.update(zip(own, counts, strict=True))
        means.append(mean)
    return [found[bands] for bands in ways], means[0]


def _groups_within(design: Design, units: Units, bands: Bands) -> tuple[Term, ...]:
    """The group terms whose every group lies in one band, and which have several to a band."""
    if bands.kind in ("all", "factor"):  # The model gives these their own averages.
        return ()
    found = []
    for term in design.terms:
        if term.coding.grouped and term.index is not None and term.size >= 2 * len(bands.index):
            group, band = term.index[units.row], np.zeros(term.size + 1, int)
            band[group] = bands.level
            if (band[group] == bands.level).all():
                found.append(term)
    return tuple(found)


def _count(
    histogram: Histogram,
    draws: Floats,
    units: Units,
    ways: Sequence[Bands],
    stream: int,
    new_groups: bool,
) -> tuple[list[Counts], Floats]:
    size, totals = len(histogram.categories), units.totals
    starts = np.cumsum([0, *(len(bands.index) for bands in ways)])
    draws, order = by_parameter(draws), np.argsort(ways[0].level, kind="stable")

    def work(part: slice) -> tuple[Ints, Floats, Ints, Floats, Floats]:
        own = order[part]
        p = histogram.shares(draws, units.row[own])
        p /= p.sum(axis=1, keepdims=True)
        rng = np.random.default_rng([stream, part.start])
        noise = _draw_counts(p, totals[own].astype(np.int64), rng)
        p *= totals[own, None, None]
        if new_groups:  # Their effects are then part of the noise.
            p[:] = p.mean(axis=2, keepdims=True)
        noise -= p
        places = np.column_stack([bands.level[own] for bands in ways]) + starts[:-1]
        return *_sums(places[:, :1], p), *_sums(places, noise), p.mean(axis=2)

    means, noise = np.zeros((starts[1], size, len(draws))), np.zeros((starts[-1], size, len(draws)))
    expected = np.empty((len(order), size))
    # A chunk's sums should be small beside the chunk itself.
    parts = list(chunks(len(order), size * len(draws), _CHUNK * (1 + len(ways) // 20)))
    for part, (first, mean, every, departure, by_unit) in zip(
        parts, in_threads(work, parts), strict=True
    ):
        means[first] += mean
        noise[every] += departure
        expected[order[part]] = by_unit

    found, y = [], histogram.y[units.cell]
    for bands, own in zip(ways, np.split(noise, starts[1:-1]), strict=True):
        observed = np.bincount(bands.level[units.unit] * size + y, units.count, len(own) * size)
        by_band = np.column_stack([np.bincount(bands.level, x, len(own)) for x in expected.T])
        found.append(Counts(bands, observed.reshape(-1, size), by_band, own))
    return found, means


def _sums(places: Ints, x: Floats) -> tuple[Ints, Floats]:
    """The bands among `places` [unit, way], and each one's sum of x [unit, ...]."""
    at, seen = pd.factorize(places.ravel())
    starts = np.arange(0, places.size + 1, places.shape[1])
    members = sparse.csc_array((np.ones(places.size), at, starts))  # Quicker than np.add.at.
    return seen, (members @ x.reshape(len(x), -1)).reshape(-1, *x.shape[1:])


def _draw_counts(p: Floats, totals: Ints, rng: np.random.Generator) -> Floats:
    """Counts [row, category, draw] of each row's total, from probabilities of that shape."""
    many = totals > _FEW
    uniform = [
        (slice(None) if rows.all() else rows, rng.random((rows.sum(), p.shape[2])))
        for rows in (~many & (totals > answer) for answer in range(_FEW))
    ]
    counts, below = np.zeros(p.shape, np.int8), np.zeros_like(p[:, 0])
    for category in range(p.shape[1] - 1):
        below += p[:, category]
        for rows, u in uniform:
            counts[rows, category] += u < below[rows]
    counts[:, -1] = (totals * ~many)[:, None]
    result = np.diff(counts, axis=1, prepend=np.int8(0)).astype(float)
    result[many] = rng.multinomial(totals[many, None], p[many].swapaxes(1, 2)).swapaxes(1, 2)
    return result


def _bins(design: Design) -> Histogram:
    """A bin for each value of a short scale, or else bins of about equal counts."""
    cells = design.cells
    seen, at = np.unique(cells.y, return_inverse=True)
    cuts, names = (seen[1:] + seen[:-1]) / 2, list(map(label, seen[: 2 * _BINS]))
    if len(seen) > 2 * _BINS:
        cuts = cuts[equal_cuts(np.bincount(at, cells.count), _BINS)]
        shown = rounded(cuts)
        names = [*(f"up to {cut}" for cut in shown), f"over {shown[-1]}"]
    edges, y = np.concatenate([[-np.inf], cuts, [np.inf]]), np.searchsorted(cuts, cells.y)

    def shares(values: Floats, rows: Ints) -> Floats:
        mu, log_sigma = (reference.predictor(design, values, p, rows) for p in design.parameters)
        z = (edges - mu[..., None]) * np.exp(-log_sigma)[..., None]
        return np.exp(log_interval("probit", z[..., :-1], z[..., 1:])).transpose(1, 2, 0)

    scores = np.bincount(y, cells.count * cells.y) / np.bincount(y, cells.count)
    return Histogram(pd.Index(names, name="category"), scores, y, shares)
