"""Contrasts that test how parameters depend on each other.

A contrast is a standardised quantity less a standardised partner that it correlates with: another
quantity, or its regression on all the rest. It is narrow only because of that correlation, so it
widens if the dependence is lost, and its centre shows a shift that is slight in every margin.
Contrasts are chosen from held-out draws, so a poor choice costs power and raises no false alarm.
"""

import math
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
from scipy import linalg

from ogive._runtime.threads import in_threads
from ogive.arrays import Floats, Ints, chunks
from ogive.comparisons.samplers.quantities import Sample
from ogive.diagnostics.ranks import centre_and_spread

_LEAST_DRAWS = 20  # Fewer cannot choose a contrast.
_PAIRING_DRAWS, _REGRESSION_DRAWS = 400, 600  # From each run; up to twice as many are used.
_WEAKEST_PAIR = 0.3  # A correlation.
_IDENTICAL = 0.999_999  # A copy of a quantity must not hide its real partner.
_ROUNDING, _MOST_ROUNDING = 3e-5, 0.05  # Ten times the error of six digits; and in spreads.
_MOST_PAIRS = 1e8  # That are searched: all of them up to 10,000 parameters.
_ALWAYS_SEARCHED = 100  # The last quantities, where the SDs, thresholds and summaries are.
_MOST_REGRESSED = 200  # Parameters, each on all the rest.
_CLIP = 3  # In spreads, so that no heavy tail decides a correlation.
_SIGNAL_TO_NOISE = 2  # What the ridge penalty expects of a regression.

_known_pairs: WeakKeyDictionary[Sample, tuple[Ints, Floats]] = WeakKeyDictionary()


def rounding(size: Floats) -> Floats:
    """The SD that a file's rounding may give a contrast, whose parts are `size` spreads from 0."""
    return np.minimum(_ROUNDING * (1 + size), _MOST_ROUNDING)


def correlated_pairs(a: Sample, b: Sample) -> tuple[Ints, Floats]:
    """Each quantity with its closest partner in either run [pair, 2], and weights that cancel."""
    for run in a, b:
        if run not in _known_pairs:  # The search is costly, and a run meets several others.
            _known_pairs[run] = _closest_partners(run)
    pairs, weights = map(np.vstack, zip(_known_pairs[a], _known_pairs[b], strict=True))
    pairs, first = np.unique(pairs, return_index=True, axis=0)
    return pairs, weights[first]


def _closest_partners(run: Sample) -> tuple[Ints, Floats]:
    quantities = np.concatenate([np.arange(run.size), run.summaries])
    if len(run.values) * run.held_out < _LEAST_DRAWS:
        return np.empty((0, 2), int), np.empty((0, 2))
    z, _, spread = _held_out([run], quantities, _PAIRING_DRAWS)
    z /= np.maximum(np.linalg.norm(z, axis=0), 1e-12)
    size = len(quantities)
    every = np.arange(size)
    candidates = np.union1d(every[:: math.ceil(size**2 / _MOST_PAIRS)], every[-_ALWAYS_SEARCHED:])
    partner, correlation, others = np.empty(size, int), np.empty(size), z[:, candidates]
    for part in chunks(size, len(candidates), 4_000_000):
        table = z[:, part].T @ others
        table[(every[part, None] == candidates) | (np.abs(table) > _IDENTICAL)] = 0
        best = np.abs(table).argmax(axis=1)
        partner[part], correlation[part] = candidates[best], table[np.arange(len(best)), best]
    strong = np.abs(correlation) >= _WEAKEST_PAIR
    pairs = np.sort(np.column_stack([every, partner])[strong])
    weights = 1 / spread[pairs]
    weights[:, 1] *= -np.sign(correlation[strong])
    return quantities[pairs], weights


def contrasts_with_the_rest(a: Sample, b: Sample) -> tuple[Ints, Floats, Floats, Floats]:
    """Parameters and blocks, each run's contrasts [chain, draw, contrast], and their `rounding`.

    A parameter is set against its ridge regression on all the others. A block is represented by
    its first canonical variate: the sum of its members that the others predict best.
    """
    columns, penalty, targets = _inputs(a)
    held_out = sum(len(run.values) * run.held_out for run in (a, b))
    if held_out < _LEAST_DRAWS or a.size < 2:
        return np.empty(0, int), a.values[..., :0], b.values[..., :0], np.zeros(1)
    z, centre, spread = _held_out([a, b], columns, _REGRESSION_DRAWS)
    weights = _regressions(z, penalty, targets).astype(np.float32)

    def projected(run: Sample, part: slice) -> Floats:
        x = run.take(columns[part], run.testing)
        z = _clipped(_flat(x), centre[part], spread[part])
        return (z @ weights[part]).reshape(*x.shape[:2], -1).astype(float)

    sides = []
    for run in a, b:
        parts = chunks(len(columns), run.values[..., 0].size, 2_000_000)
        sides.append(sum(in_threads(partial(projected, run), parts), np.zeros(1)))
    # A ridge shrinks its predictions, so they are scaled afresh, alike in both runs.
    sd = np.maximum(np.vstack([_flat(side) for side in sides]).std(axis=0), 1e-12)
    first, second = (np.subtract(*np.split(side / sd, 2, axis=2)) for side in sides)
    size = np.abs(centre[spread > 0] / spread[spread > 0]).max(initial=0)
    return np.array(list(targets)), first, second, rounding(size)


def _inputs(run: Sample) -> tuple[Ints, Floats, dict[int, Ints]]:
    """The regressions' columns and their penalties, and each target quantity's parameters."""
    blocks, every = run.layout.blocks, np.arange(run.size)
    block_size = np.ones(run.size)
    for block in blocks.values():
        block_size[block] = len(every[block])
    # The small blocks come first: thresholds, slopes and SDs are what all else depends on.
    regressed = np.sort(np.argsort(block_size, kind="stable")[:_MOST_REGRESSED])
    targets = {at: every[at : at + 1] for at in regressed.tolist()}
    for quantity, block in enumerate(blocks.values(), run.size + run.derived.shape[2]):
        if 1 < len(every[block]) < run.size and np.isin(every[block], regressed).all():
            targets[quantity] = every[block]
    # A few hundred draws cannot learn thousands of weights, but a mean and an SD need only two.
    large = np.array([block_size[at.start] for at in run.layout.summarised.values()])
    summaries = run.summaries[np.repeat(large > _MOST_REGRESSED, 2)]
    # Each block is expected to explain as much as any other, however many members share in that.
    share = np.concatenate([1 / block_size, np.ones(len(summaries))])
    penalty = share.sum() / share / _SIGNAL_TO_NOISE
    return np.concatenate([every, summaries]), penalty, targets


def _regressions(z: Floats, penalty: Floats, targets: dict[int, Ints]) -> Floats:
    """Weights [column, 2 * target] that give each target, and then each one's prediction.

    With P the inverse of z'z + diag(penalty), a block B's residuals are z P[:, B] inv(P[B, B]).
    """
    z -= z.mean(axis=0)
    regressed = np.unique(np.concatenate(list(targets.values())))
    precision = _precision_columns(z, penalty, regressed)
    weights = np.zeros((z.shape[1], 2, len(targets)))
    for at, members in enumerate(targets.values()):
        columns = precision[:, np.searchsorted(regressed, members)]
        unexplained = np.linalg.inv(columns[members])
        block = z[:, members].astype(float)
        total = block.T @ block + np.diag(penalty[members])
        variate = linalg.eigh(unexplained, total)[1][:, 0]
        variate /= variate[np.abs(variate).argmax()]  # An eigenvector's sign is arbitrary.
        weights[members, 0, at] = variate
        weights[:, 1, at] = -columns @ (unexplained @ variate)
        weights[members, 1, at] = 0
    return weights.reshape(len(weights), -1)


def _precision_columns(z: Floats, penalty: Floats, wanted: Ints) -> Floats:
    """Some columns of the inverse of z'z + diag(penalty), by the smaller of two systems."""
    draws, size = z.shape
    root = np.sqrt(penalty)
    scaled = z / root.astype(z.dtype)
    columns = np.zeros((size, len(wanted)))
    columns[wanted, np.arange(len(wanted))] = 1
    if size <= draws:
        columns = linalg.solve(scaled.T @ scaled + np.eye(size), columns, assume_a="pos")
    else:  # Woodbury's identity.
        dual = linalg.solve(scaled @ scaled.T + np.eye(draws), scaled[:, wanted], assume_a="pos")
        columns -= scaled.T @ dual.astype(z.dtype)
    return columns / root[:, None] / root[wanted]


def _flat(values: Floats) -> Floats:
    chains, draws, size = values.shape
    return values.reshape(chains * draws, size)


def _held_out(runs: list[Sample], quantities: Ints, wanted: int) -> tuple[Floats, Floats, Floats]:
    """The runs' held-out draws [draw, quantity] standardised, and the centres and spreads used."""

    def standardised(part: slice) -> tuple[Floats, Floats, Floats]:
        x = np.vstack([_flat(run.take(quantities[part], run.choosing(wanted))) for run in runs])
        centre, spread = centre_and_spread(x)
        return _clipped(x, centre, spread), centre, spread

    parts = in_threads(standardised, chunks(len(quantities), wanted * len(runs)))
    z, centre, spread = map(np.hstack, zip(*parts, strict=True))
    return z, centre, spread


def _clipped(x: Floats, centre: Floats, spread: Floats) -> Floats:
    """Standardised, with zeros for what is constant or not a number."""
    with np.errstate(all="ignore"):
        z = np.clip((x - centre) / spread, -_CLIP, _CLIP).astype(np.float32)
    z[np.isnan(z) | ~(spread > 0)] = 0
    return z
