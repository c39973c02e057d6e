"""Replicated data, counted by band and category."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from ogive._runtime.threads import in_threads
from ogive.arrays import Floats, Ints, chunks
from ogive.models import reference
from ogive.models.design import Design
from ogive.models.table import label
from ogive.models.terms import GroupTerm
from ogive.results.bands import Bands, Units, equal_cuts, rounded
from ogive.results.ladder import Ladder, is_continuous
from ogive.results.latent import Posterior, by_parameter, fitted_outcomes

_BINS = 10
_FEW = 4  # Up to this many answers in a row, drawing each is quicker than a multinomial.
_CHUNK = 250_000


@dataclass(frozen=True, eq=False)
class Histogram:
    """The categories in which a check counts the answers."""

    categories: pd.Index
    scores: Floats  # What each category counts for in an average.
    y: Ints  # Each cell's category.
    shares: Callable[[Posterior, Ints], Floats]  # At those rows: [row, category, draw].


@dataclass(frozen=True, eq=False)
class Counts:
    """Counts [band, category], and `noise` [band, category, draw]: a replicate less its mean."""

    bands: Bands
    observed: Floats
    expected: Floats
    noise: Floats


def histogram_of(design: Design) -> Histogram:
    if not design.family.discrete:
        return _bins(design)
    if is_continuous(design):
        return _between_landmarks(design)
    return Histogram(
        design.levels.index("category"),
        design.levels.scores,
        design.recoded(design.thresholds.levels),
        lambda posterior, rows: fitted_outcomes(posterior, rows)[:, :-1],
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
    alike: dict[tuple[GroupTerm, ...], list[Bands]] = {}
    for bands in ways:
        alike.setdefault(_groups_within(design, units, bands), []).append(bands)
    counted: dict[Bands, Counts] = {}
    means = []
    for terms, like in alike.items():
        values = draws.copy() if terms else draws
        by_name = design.split(values)
        for name, effects in design.new_effects(by_name, {t: t.size for t in terms}, rng).items():
            by_name[name][:] = effects
        posterior, stream = Posterior(design, by_parameter(values)), int(rng.integers(2**63))
        counts, mean = _count(histogram, posterior, units, like, stream, bool(terms))
        counted.update(zip(like, counts, strict=True))
        means.append(mean)
    return [counted[bands] for bands in ways], means[0]


def _groups_within(design: Design, units: Units, bands: Bands) -> tuple[GroupTerm, ...]:
    """The group terms whose every group lies in one band, and which have several to a band."""
    if bands.kind in ("all", "factor"):  # The model gives these their own averages.
        return ()
    within = []
    for term in design.group_terms:
        if term.index is not None and term.size >= 2 * len(bands.index):
            group, band = term.index[units.row], np.zeros(term.size + 1, int)
            band[group] = bands.level
            if (band[group] == bands.level).all():
                within.append(term)
    return tuple(within)


def _count(
    histogram: Histogram,
    posterior: Posterior,
    units: Units,
    ways: Sequence[Bands],
    stream: int,
    new_groups: bool,
) -> tuple[list[Counts], Floats]:
    size, totals = len(histogram.categories), units.totals
    squares = (
        totals if units.squares is None else np.bincount(units.unit, units.squares, len(totals))
    )
    trials = np.rint(totals * (totals / np.maximum(squares, 1e-300))).astype(np.int64)
    starts = np.cumsum([0, *(len(bands.index) for bands in ways)])
    draws, order = posterior.values, np.argsort(ways[0].level, kind="stable")

    def work(part: slice) -> tuple[Ints, Floats, Ints, Floats, Floats]:
        chosen = order[part]
        p = histogram.shares(posterior, units.row[chosen])
        p /= p.sum(axis=1, keepdims=True)
        rng = np.random.default_rng([stream, part.start])
        noise = _draw_counts(p, trials[chosen], rng)
        if units.squares is not None:  # Give it the mean and the variance of the weighted counts.
            noise -= p * trials[chosen, None, None]
            noise *= np.sqrt(squares[chosen] / np.maximum(trials[chosen], 1))[:, None, None]
            noise += p * totals[chosen, None, None]
        p *= totals[chosen, None, None]
        if new_groups:  # Their effects are then part of the noise.
            p[:] = p.mean(axis=2, keepdims=True)
        noise -= p
        places = np.column_stack([bands.level[chosen] for bands in ways]) + starts[:-1]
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

    counted, y = [], histogram.y[units.cell]
    for bands, spread in zip(ways, np.split(noise, starts[1:-1]), strict=True):
        observed = np.bincount(bands.level[units.unit] * size + y, units.count, len(spread) * size)
        by_band = np.column_stack([np.bincount(bands.level, x, len(spread)) for x in expected.T])
        counted.append(Counts(bands, observed.reshape(-1, size), by_band, spread))
    return counted, means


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


def _between_landmarks(design: Design) -> Histogram:
    ladder, cells = Ladder(design.levels), design.cells
    tops = ladder.labels
    names = pd.Index([*(f"up to {top}" for top in tops), f"over {tops[-1]}"], name="category")
    scores = np.array(list(map(np.mean, np.split(design.levels.scores, ladder.landmarks + 1))))

    def shares(posterior: Posterior, rows: Ints) -> Floats:
        return ladder.between_landmarks(fitted_outcomes(posterior, rows)[:, :-1])

    return Histogram(names, scores, np.searchsorted(ladder.landmarks, cells.y), shares)


def _bins(design: Design) -> Histogram:
    """A bin for each value of a short scale, or else bins of about equal counts."""
    cells = design.cells
    seen, at = np.unique(cells.y, return_inverse=True)
    cuts, names = (seen[1:] + seen[:-1]) / 2, list(map(label, seen[: 2 * _BINS]))
    if len(seen) > 2 * _BINS:
        cuts = cuts[equal_cuts(np.bincount(at, cells.count), _BINS)]
        shown = rounded(cuts)
        names = [*(f"up to {cut}" for cut in shown), f"over {shown[-1]}"]
    y = np.searchsorted(cuts, cells.y)

    def shares(posterior: Posterior, rows: Ints) -> Floats:
        mu, log_sigma = reference.conditions(design, posterior.values, rows).predictors
        z = (cuts[:, None] - mu.T[:, None]) * np.exp(-log_sigma.T)[:, None]
        return design.family.link.shares(z, ())

    scores = np.bincount(y, cells.count * cells.y) / np.bincount(y, cells.count)
    return Histogram(pd.Index(names, name="category"), scores, y, shares)
