"""Hold a fit against importance sampling, for models of one factor on which NUTS fails.

The weights come from the reference density alone, so the estimates are right whatever the proposal,
provided that it reaches all of the mass. The proposal is a Student t copula fitted to a pilot run;
a mode far from every draw of that run would go unseen. Given the shared parameters the groups are
independent, so each is integrated out by draws of its own. Without that, a hundred parameters would
leave all the weight on one draw.
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.special import logsumexp, softmax

from ogive.arrays import chunks
from ogive.models import reference
from ogive.models.distributions import log_kernel
from ogive.results.loo import monte_carlo_error

INNER = 12  # Draws of each group, for one of the shared parameters.
INNER_DF = 4
KNOTS = np.linspace(-3.25, 3.25, 27)  # Normal scores, between which a margin is a straight line.
LEAST_ESS = 200
FALSE_ALARMS = 0.002


class Coordinates:
    """Unconstrained coordinates: log SDs, the gaps between thresholds, and each group's own mu."""

    def __init__(self, design, pilot):
        self.design, self.cuts = design, design.threshold_slice
        self.sds = list(design.sd_positions.values())
        self.pinned = design.thresholds.rule == "pinned"
        self.widest = (
            np.diff(reference.thresholds(design, pilot)).mean(axis=0).argmax() if self.pinned else 0
        )
        centred = "Intercept" in design.slices
        self.effects = [
            design.slices[t.name]
            for t in design.terms
            if t.pooled and t.parameter == "location" and centred
        ]

    def of(self, values):
        x, cuts = values.copy(), reference.thresholds(self.design, values)
        x[..., self.sds] = np.log(values[..., self.sds])
        gaps = np.log(np.diff(cuts))
        if self.pinned:
            x[..., self.cuts] = np.delete(gaps - gaps[..., [self.widest]], self.widest, axis=-1)
        else:
            x[..., self.cuts] = np.concatenate([cuts[..., :1], gaps], axis=-1)
        for own in self.effects:
            x[..., own] += values[..., self.design.slices["Intercept"]]
        return x

    def values(self, x):
        """The canonical parameters, and the log Jacobian."""
        values, own = x.copy(), x[..., self.cuts]
        values[..., self.sds] = np.exp(x[..., self.sds])
        if self.pinned:
            low, high = self.design.thresholds.known[[0, -1]]
            gaps = softmax(np.insert(own, self.widest, 0.0, axis=-1), axis=-1)
            values[..., self.cuts] = low + (high - low) * np.cumsum(gaps, axis=-1)[..., :-1]
        else:
            gaps = np.exp(own[..., 1:])
            values[..., self.cuts] = np.cumsum(np.concatenate([own[..., :1], gaps], -1), axis=-1)
        for own in self.effects:
            values[..., own] -= x[..., self.design.slices["Intercept"]]
        return values, x[..., self.sds].sum(axis=-1) + np.log(gaps).sum(axis=-1)


def polyline(points, knots, heights):
    """A broken line for each parameter [knot, parameter], continued straight; and its log slope."""
    found, slope = np.empty_like(points), np.empty_like(points)
    for at, (x, y) in enumerate(zip(knots.T, heights.T, strict=True)):
        piece = np.clip(np.searchsorted(x, points[..., at]) - 1, 0, len(x) - 2)
        slope[..., at] = (np.diff(y) / np.diff(x))[piece]
        found[..., at] = y[piece] + slope[..., at] * (points[..., at] - x[piece])
    return found, np.log(slope)


class Proposal:
    def __init__(self, design, pilot):
        self.design, self.coordinates = design, Coordinates(design, pilot)
        distinct = self.coordinates.of(pilot).T  # A rejected move repeats a draw.
        shares = stats.norm.cdf(KNOTS)
        self.quantiles = np.array([np.quantile(np.unique(x), shares) for x in distinct]).T
        self.knots = np.broadcast_to(KNOTS[:, None], self.quantiles.shape)
        self.row = np.full(design.size, -1)  # Each parameter's group; -1 if it is shared.
        for term in design.terms:
            if term.index is not None:
                rows = np.flatnonzero(term.index < term.size)
                self.row[design.slices[term.name].start + term.index[rows]] = rows
        self.shared, z = self.row < 0, self.scores(pilot)
        shared = z[:, self.shared]
        # A t's weights vary with its length, so in many dimensions it must be nearer to normal.
        self.outer = stats.multivariate_t(shape=np.cov(shared.T), df=5 + shared.shape[1])
        self.slopes = np.linalg.lstsq(shared, z)[0]
        residuals = z - shared @ self.slopes
        self.inner = {
            row: stats.multivariate_t(shape=np.cov(residuals[:, self.row == row].T), df=INNER_DF)
            for row in np.unique(self.row[~self.shared])
        }

    def scores(self, values):
        """Each coordinate's normal score in the pilot run."""
        return polyline(self.coordinates.of(values), self.quantiles, self.knots)[0]

    def weighted(self, size, rng):
        """Log weights [draw], and the mean scores and squares given each draw [draw, quantity]."""
        design = self.design
        shared = self.outer.rvs(size, rng).reshape(size, -1)
        z = np.repeat((shared @ self.slopes)[:, None], INNER, axis=1)
        inner = np.zeros((size, INNER, design.rows))
        for row, noise in self.inner.items():
            steps = noise.rvs(size * INNER, rng).reshape(size * INNER, -1)
            z[..., self.row == row] += steps.reshape(size, INNER, -1)
            inner[..., row] -= noise.logpdf(steps).reshape(size, INNER)
        x, stretch = polyline(z, self.knots, self.quantiles)
        values, jacobian = self.coordinates.values(x)
        own, cells, rows = self._group_priors(values), design.cells, np.arange(design.rows)
        log_p = reference.log_probability(design, values, cells.row, cells.y)
        inner += (own + stretch) @ (self.row[:, None] == rows)
        inner += (
            np.nan_to_num(log_p, nan=-1e30, neginf=-1e30)
            * cells.count
            @ (cells.row[:, None] == rows)
        )
        outer = reference.log_prior(design, values[:, 0]) - own[:, 0].sum(axis=-1)
        outer += (
            jacobian[:, 0] + stretch[:, 0, self.shared].sum(axis=-1) - self.outer.logpdf(shared)
        )
        # A shared parameter is the same in all the inner draws, so any group's weights serve it.
        within = softmax(inner, axis=1)[..., self.row]
        moments = np.hstack([(within * z**power).sum(axis=1) for power in (1, 2)])
        return outer + logsumexp(inner, axis=1).sum(axis=-1), moments

    def _group_priors(self, values):
        """The log prior of each group's own parameters, given the shared ones."""
        design, found = self.design, np.zeros_like(values)
        for term in design.terms:
            own = design.slices[term.name]
            if term.pooled:
                sd = values[..., [design.sd_positions[term.name]]]
                found[..., own] = -((values[..., own] / sd) ** 2) / 2
            elif term.index is not None:
                found[..., own] = log_kernel(term.prior, values[..., own])
        return found


@dataclass(frozen=True)
class Finding:
    ess: float  # Of the importance weights.
    errors: float  # The largest difference, in Monte Carlo standard errors.
    limit: float  # What a right fit stays within.
    shift: float  # The largest difference of a mean score, which is in posterior SDs.

    @property
    def usable(self):
        return self.ess >= LEAST_ESS

    def __str__(self):
        return (
            f"weights' ESS {self.ess:,.0f}; at most {self.errors:.1f} Monte Carlo errors apart "
            f"(limit {self.limit:.1f}), and {self.shift:.2f} SD in a mean"
        )


def check(design, values, pilot, draws=4000, seed=0):
    """Compare the centre and spread of each parameter in `values` [chain, draw, parameter]."""
    proposal, rng = Proposal(design, pilot), np.random.default_rng(seed)
    parts = chunks(draws, INNER * (len(design.cells) + design.size), 1_000_000)
    with np.errstate(all="ignore"):
        found = [proposal.weighted(len(range(draws)[part]), rng) for part in parts]
    log_weights, moments = map(np.concatenate, zip(*found, strict=True))
    weights = softmax(np.nan_to_num(log_weights, nan=-np.inf))
    expected = weights @ moments
    error = np.sqrt(weights**2 @ (moments - expected) ** 2)
    z = proposal.scores(values)
    own = np.concatenate([z, z**2], axis=-1)
    own_error = [monte_carlo_error(quantity) for quantity in np.moveaxis(own, -1, 0)]
    gaps = np.abs(own.mean(axis=(0, 1)) - expected)
    return Finding(
        1 / np.sum(weights**2),
        np.max(gaps / np.hypot(error, own_error)),
        stats.norm.isf(FALSE_ALARMS / 2 / len(gaps)),
        gaps[: design.size].max(),
    )
