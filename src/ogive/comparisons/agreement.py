"""Whether two sets of draws come from one distribution: statistics on plain arrays.

Each quantity's draws from both runs are ranked together and turned into normal scores, so heavy
tails and units do not matter. Each statistic is the mean of a function of those scores, and its
error comes from that very function's ESS in each run.
"""

import math
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri, stdtr

from ogive.arrays import Bools, Floats, Ints, chunks
from ogive.diagnostics.chains import effective_size, normal_scores, split
from ogive.threads import in_threads

FALSE_ALARMS = 0.01
# Each statistic's margin: in posterior SDs, or for a spread as a log ratio.
MARGINS = {
    "centre": 0.2,
    "spread": math.log(1.2),
    "lower tail": 0.6,
    "upper tail": 0.6,
    "joint spread": math.log(1.3),
}
CENTRE, JOINT = 0, 4
LOG_DENSITY = -1  # Stands for the log density where a parameter's position is expected.
# Agreement needs every statistic to pass, so this 99% bound needs no correction for their number.
SURE = float(ndtri(0.99))
# An estimated ESS runs high when chains have yet to meet their rare, slow excursions, above all
# in a tail, so each statistic's error is widened.
_WIDER = (1.1, 1.1, 1.25, 1.25, 1.1)
# It is also noisy, being a sum of autocorrelations over several times their range.
_DRAWS_PER_DEGREE = 10
# A run that only just counts as converged may not have met a heavy tail at all.
_DOUBTFUL_ESS = 800
_TAIL = float(ndtri(0.95))
_SHARES = np.array([0.5, ndtr(-1), ndtr(1), 0.025, 0.975])


@dataclass(frozen=True, eq=False)
class Sample:
    values: Floats  # [chain, draw, parameter]
    log_density: Floats | None = None  # [chain, draw], perhaps thinned.

    @property
    def held_out(self) -> int:
        """The first draws choose the contrasts, and so take no part in testing them."""
        return self.values.shape[1] // 5

    @cached_property
    def contrasts(self) -> tuple[Ints, Floats]:
        """Pairs [pair, 2] of each parameter and its closest partner, and weights that cancel them.

        A weighted sum is narrow only because of the correlation, so its spread tests that.
        """
        chains, _, size = self.values.shape
        x = self.values[:, : self.held_out : max(1, chains * self.held_out // 400)]
        x = x.reshape(-1, size)
        if len(x) < 20:
            return np.empty((0, 2), int), np.empty((0, 2))
        with np.errstate(all="ignore"):
            centre, spread = _summary(x.T)[:2]
            z = np.clip((x - centre) / spread, -3, 3).astype(np.float32)
            z = np.nan_to_num(z / np.linalg.norm(z, axis=0))
        # All pairs up to 10,000 parameters. Beyond that, an even choice and the last hundred,
        # where the SDs and thresholds are.
        every = np.arange(size)
        candidates = np.union1d(every[:: math.ceil(size**2 / 1e8)], every[-100:])
        partner, correlation, others = np.empty(size, int), np.empty(size), z[:, candidates]
        for part in chunks(size, len(candidates), 4_000_000):
            table = z[:, part].T @ others
            table[every[part, None] == candidates] = 0
            best = np.abs(table).argmax(axis=1)
            partner[part], correlation[part] = candidates[best], table[np.arange(len(best)), best]
        strong = np.abs(correlation) >= 0.3
        pairs = np.sort(np.column_stack([every, partner])[strong])
        weights = 1 / spread[pairs]
        weights[:, 1] *= -np.sign(correlation[strong])
        return pairs, weights


@dataclass(frozen=True, eq=False)
class Differences:
    """One entry for each statistic of each quantity. Arrays [entry, 2] have a column a run."""

    statistic: Ints  # A position in MARGINS.
    parameters: Ints  # [entry, 2]: a contrast's two parameters, or the same one twice.
    values: Floats  # [entry, 2]: the median, the spread, or the 2.5% or 97.5% point.
    spread: Floats  # [entry, 2]: half the central 68% interval, which for a normal is the SD.
    gap: Floats  # The first run's statistic less the second's, on the scale of its margin.
    variance: Floats  # [entry, 2]: what each run adds to the Monte Carlo variance of the gap.
    chance: Floats  # Of so large a gap between correct runs.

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
    """Compare every parameter, the log density, and the contrasts that either run suggests."""
    size, draws = a.values.shape[2], sum(run.values[..., 0].size for run in (a, b))
    alone = np.repeat(np.arange(size), 2).reshape(size, 2)
    pairs, first = np.unique(np.vstack([a.contrasts[0], b.contrasts[0]]), True, axis=0)
    weights = np.vstack([a.contrasts[1], b.contrasts[1]])[first]

    def margins(part: slice) -> Differences:
        return _compare(a.values[..., part], b.values[..., part], alone[part], range(JOINT))

    def joint(part: slice) -> Differences:
        sums = (
            np.einsum("cdpk,pk->cdp", run.values[:, run.held_out :, pairs[part]], weights[part])
            for run in (a, b)
        )
        return _compare(next(sums), next(sums), pairs[part], range(JOINT, JOINT + 1))

    found = list(in_threads(margins, chunks(size, draws, 128_000)))
    found += in_threads(joint, chunks(len(pairs), draws, 128_000))
    if a.log_density is not None and b.log_density is not None:
        densities = a.log_density[..., None], b.log_density[..., None]
        found.append(_compare(*densities, np.full((1, 2), LOG_DENSITY), range(JOINT)))
    return _joined(found)


def _joined(parts: list[Differences]) -> Differences:
    names = (field.name for field in fields(Differences))
    return Differences(*(np.concatenate([getattr(part, n) for part in parts]) for n in names))


def _summary(rows: Floats) -> Floats:
    """The value that stands for each statistic: [statistic, row]."""
    at = np.round(_SHARES * (rows.shape[1] - 1)).astype(int)
    median, low, high, lowest, highest = np.sort(rows)[:, at].T
    with np.errstate(invalid="ignore"):
        return np.array([median, (high - low) / 2, lowest, highest, (high - low) / 2])


def _feature(statistic: int, scores: Floats) -> Floats:
    name = list(MARGINS)[statistic]
    if name == "centre":
        return scores
    if name.endswith("spread"):
        return np.abs(scores) * math.sqrt(math.pi / 2)  # Its mean is 1, so a gap is a log ratio.
    # How far past the 5% point, not just how often: a count would miss a tail that is cut short.
    # Divided by the share out there, a gap is the distance that those draws have moved.
    beyond = np.maximum if name == "upper tail" else np.minimum
    return beyond(scores - (_TAIL if name == "upper tail" else -_TAIL), 0) / 0.05


def _compare(a: Floats, b: Floats, parameters: Ints, statistics: range) -> Differences:
    blocks = split(a), split(b)
    rows = [block.reshape(len(block), -1) for block in blocks]
    lengths = np.array([row.shape[1] for row in rows])
    summary = np.stack([_summary(row) for row in rows], axis=-1)
    scores, found = normal_scores(np.hstack(rows))[1], []
    for statistic in statistics:
        feature = _feature(statistic, scores)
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
        found.append(
            Differences(kind, parameters, summary[statistic], summary[1], gap, variance, chance)
        )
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
