"""Whether two sets of draws come from one distribution: statistics on plain arrays.

Each quantity's draws from both runs are ranked together and turned into normal scores, so heavy
tails and units do not matter. Each statistic is the mean of a function of those scores, and its
error comes from that very function's ESS in each run.
"""

import math
from dataclasses import dataclass, fields

import numpy as np
from scipy.special import ndtr, ndtri, stdtr

from ogive._runtime.threads import in_threads
from ogive.arrays import Bools, Floats, Ints, chunks
from ogive.comparisons.samplers.dependence import (
    contrasts_with_the_rest,
    correlated_pairs,
    rounding,
)
from ogive.comparisons.samplers.quantities import LOG_DENSITY, THE_REST, Sample
from ogive.diagnostics.chains import effective_size, split
from ogive.diagnostics.ranks import normal_scores

FALSE_ALARMS = 0.01
# Each statistic's margin: in posterior SDs, or for a spread as a log ratio.
MARGINS = {
    "centre": 0.2,
    "spread": math.log(1.2),
    "lower tail": 0.6,
    "upper tail": 0.6,
    "joint centre": 0.25,
    "joint spread": math.log(1.3),
}
CENTRE, JOINT = 0, 4  # The joint statistics start at JOINT.
# Agreement needs every statistic to pass, so this 99% bound needs no correction for their number.
SURE = float(ndtri(0.99))
# An estimated ESS runs high when chains have yet to meet their rare, slow excursions, above all
# in a tail, so each statistic's error is widened.
_WIDER = (1.1, 1.1, 1.25, 1.25, 1.1, 1.1)
# It is also noisy, being a sum of autocorrelations over several times their range.
_DRAWS_PER_DEGREE = 10
# A run that only just counts as converged may not have met a heavy tail at all.
_DOUBTFUL_ESS = 800
_TAIL = float(ndtri(0.95))
_SHARES = np.array([0.5, ndtr(-1), ndtr(1), 0.025, 0.975])
_ATOM = 0.05  # A share of the draws.
_CHUNK = 128_000  # Numbers: few enough to stay in the cache.


@dataclass(frozen=True, eq=False)
class Differences:
    """One entry for each statistic of each quantity. Arrays [entry, 2] have a column a run."""

    statistic: Ints  # A position in MARGINS.
    # [entry, 2]: a contrast's two quantities, as `Layout` numbers them, or the same one twice.
    parameters: Ints
    quantiles: Floats  # [entry, 2, share]: the median, the 16% and 84%, the 2.5% and 97.5% points.
    gap: Floats  # The first run's statistic less the second's, on the scale of its margin.
    variance: Floats  # [entry, 2]: what each run adds to the Monte Carlo variance of the gap.
    chance: Floats  # Of so large a gap between correct runs.
    # One value holds many of the draws. The first three `quantiles` are then from mean and SD.
    discrete: Bools

    @property
    def spread(self) -> Floats:
        """[entry, 2]: half the central 68% interval, which for a normal is the SD."""
        with np.errstate(invalid="ignore"):
            return (self.quantiles[..., 2] - self.quantiles[..., 1]) / 2

    @property
    def values(self) -> Floats:
        """[entry, 2]: the median, the spread, or the 2.5% or 97.5% point."""
        median, _, _, lowest, highest = self.quantiles.transpose(2, 0, 1)
        shown = median, self.spread, lowest, highest, median, self.spread
        return np.choose(self.statistic[:, None], shown)

    @property
    def margin(self) -> Floats:
        return np.array(list(MARGINS.values()))[self.statistic]

    @property
    def error(self) -> Floats:
        return np.sqrt(self.variance.sum(axis=1))

    @property
    def within_margin(self) -> Bools:
        return np.abs(self.gap) + SURE * self.error <= self.margin

    def beyond_error(self, false_alarms: float = FALSE_ALARMS) -> Bools:
        """Between correct runs, the chance that any entry is true is at most `false_alarms`."""
        return self.chance < false_alarms / len(self.chance)

    def beyond_doubt(self, false_alarms: float, ess: Floats) -> Bools:
        """As `beyond_error`, if each run is the less to be trusted the lower its least `ess`."""
        error = np.sqrt(self.variance @ (1 + (_DOUBTFUL_ESS / ess) ** 2))
        clear = 2 * ndtr(-np.abs(self.gap) / error) < false_alarms / len(self.chance)
        return clear & self.beyond_error(false_alarms)


def differences(a: Sample, b: Sample) -> Differences:
    """Compare every parameter and gap, the log density, the blocks' summaries, and contrasts."""
    draws = sum(run.values[..., 0].size for run in (a, b))
    marginal, joint = range(JOINT), range(JOINT, len(MARGINS))
    pairs, weights = correlated_pairs(a, b)

    def alone(quantities: Ints, statistics: range = marginal) -> Differences:
        twice = np.column_stack([quantities, quantities])
        return _compare(a.take(quantities), b.take(quantities), twice, statistics)

    def paired(part: slice) -> Differences:
        first, second = (
            run.take(pairs[part, 0], run.testing) * weights[part, 0]
            + run.take(pairs[part, 1], run.testing) * weights[part, 1]
            for run in (a, b)
        )
        parts = np.abs(a.take(pairs[part].ravel(), slice(1))[0, 0] * weights[part].ravel())
        return contrasts(first, second, pairs[part], rounding(parts.reshape(-1, 2).sum(axis=1)))

    def contrasts(first: Floats, second: Floats, which: Ints, noise: Floats) -> Differences:
        # An identity, as between a parameter and its double, leaves only rounding to compare.
        real = ~(np.maximum(first.std(axis=(0, 1)), second.std(axis=(0, 1))) <= noise)
        return _compare(first[..., real], second[..., real], which[real], joint)

    single = np.arange(a.size + len(a.gaps))
    found = list(in_threads(alone, (single[part] for part in chunks(len(single), draws, _CHUNK))))
    if len(a.summaries):
        found.append(alone(a.summaries, joint))
    found += in_threads(paired, chunks(len(pairs), draws, _CHUNK))
    targets, first, second, noise = contrasts_with_the_rest(a, b)
    against = np.column_stack([targets, np.full(len(targets), THE_REST)])
    found += in_threads(
        lambda part: contrasts(first[..., part], second[..., part], against[part], noise),
        chunks(len(targets), draws, _CHUNK),
    )
    if a.log_density is not None and b.log_density is not None:
        densities = a.log_density[..., None], b.log_density[..., None]
        found.append(_compare(*densities, np.full((1, 2), LOG_DENSITY), marginal))
    return _joined(found)


def _joined(parts: list[Differences]) -> Differences:
    names = (field.name for field in fields(Differences))
    return Differences(*(np.concatenate([getattr(part, n) for part in parts]) for n in names))


def _quantiles(rows: Floats) -> Floats:
    return np.sort(rows)[:, np.round(_SHARES * (rows.shape[1] - 1)).astype(int)]


def _feature(statistic: int, scores: Floats) -> Floats:
    name = list(MARGINS)[statistic]
    if name.endswith("centre"):
        return scores
    if name.endswith("spread"):
        return np.abs(scores) * math.sqrt(math.pi / 2)  # Its mean is 1, so a gap is a log ratio.
    # How far past the 5% point, not just how often: a count would miss a tail that is cut short.
    # Divided by the share out there, a gap is the distance that those draws have moved.
    beyond = np.maximum if name == "upper tail" else np.minimum
    return beyond(scores - (_TAIL if name == "upper tail" else -_TAIL), 0) / 0.05


def _compare(a: Floats, b: Floats, parameters: Ints, statistics: range) -> Differences:
    blocks = split(a), split(b)
    rows = [block.reshape(len(block), math.prod(block.shape[1:])) for block in blocks]
    lengths = np.array([row.shape[1] for row in rows])
    quantiles = np.stack([_quantiles(row) for row in rows], axis=1)
    (ordered, scores, _), found = normal_scores(np.hstack(rows)), []
    reach = math.ceil(_ATOM * lengths.sum())
    discrete = (ordered[:, reach:] == ordered[:, :-reach]).any(axis=1)
    for run, row in enumerate(rows):
        with np.errstate(all="ignore"):
            mean, sd = row[discrete].mean(axis=1), row[discrete].std(axis=1)
        quantiles[discrete, run, :3] = np.column_stack([mean, mean - sd, mean + sd])
    for statistic in statistics:
        feature = _feature(statistic, scores)
        if statistic == CENTRE and discrete.any():  # Ties narrow the scores; a margin is in SDs.
            sd = feature.std(axis=1, keepdims=True)
            feature = feature / np.where(discrete[:, None] & (sd > 1e-6), sd, 1.0)
        own = np.hsplit(feature, lengths[:1])
        sizes = [effective_size(x.reshape(k.shape)) for x, k in zip(own, blocks, strict=True)]
        ess = np.minimum(np.column_stack(sizes), lengths)
        gap = own[0].mean(axis=1) - own[1].mean(axis=1)
        # The pooled variance: a run that seldom reached a tail would understate its own.
        pooled = np.maximum(feature.var(axis=1, keepdims=True), 1e-12)
        variance = _WIDER[statistic] ** 2 * pooled / ess
        total = variance.sum(axis=1)
        degrees = total**2 / (variance**2 * _DRAWS_PER_DEGREE / ess).sum(axis=1)
        chance = 2 * stdtr(degrees, -np.abs(gap) / np.sqrt(total))
        kind = np.full(len(gap), statistic)
        found.append(Differences(kind, parameters, quantiles, gap, variance, chance, discrete))
    return _joined(found)


def lengthening(found: Differences, can_grow: tuple[bool, bool]) -> Floats:
    """How many times as long each run should be for correct runs to agree nine times in ten.

    The less precise run grows first. A run is doubled at least, or else left alone.
    """
    margin = found.margin
    noise = (found.variance / margin[:, None] ** 2).max(axis=0)
    # Against a run that cannot grow, little is gained by being over 8 times as precise.
    goal, last = noise.max() / 2, 0.0 if all(can_grow) else noise[can_grow.index(False)] / 8
    factors = np.ones(2)
    while goal > last:
        factors = np.where(np.array(can_grow) & (noise >= 2 * goal), noise / goal, 1.0)
        misses = 2 * ndtr(SURE - margin / np.sqrt((found.variance / factors).sum(axis=1))).sum()
        if misses <= 0.1 and factors.max() > 1:
            break
        goal /= 1.15
    return factors
