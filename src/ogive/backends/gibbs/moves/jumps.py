"""Metropolis-Hastings moves between modes. Each may change a point u, and says whether it did."""

import math
from dataclasses import replace

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.logdensity.conditional import Blocks
from ogive.backends.gibbs.logdensity.state import State
from ogive.backends.gibbs.logdensity.target import Target

_DEGREES = 4  # Of a level's Student-t proposals, whose tails must outlast its posterior's.
_LARGE_TERM = 16  # A term with more coefficients is too wide for a covariance from a short run.
_GRADIENT_POINTS, _CURVATURE_POINTS = 100, 12


class LevelDensity:
    """The log posterior of some levels of a factor, each given all other parameters."""

    def __init__(self, target: Target, blocks: Blocks, levels: Ints) -> None:
        self.blocks, self.levels = blocks, levels
        design, self.parameters = target.design, blocks.parameters[:, levels].T  # [level, width]
        number = np.full(blocks.parameters.shape[1], -1)
        number[levels] = np.arange(len(levels))
        row_level = number[blocks.row_block]
        counts = design.cells.count * (row_level[design.cells.row] >= 0)
        self.target = Target(design.with_cells(replace(design.cells, count=counts)), target.padding)
        self.target.priors = target.priors  # The data choose the thresholds' coordinates.

        # Each record's segment, and where its log-likelihood lies in that segment's table.
        layout, segments = self.target.layout, self.target.layout.segments
        self._segment = np.repeat(np.arange(len(segments)), segments["length"])
        within = np.arange(len(self._segment)) - np.searchsorted(self._segment, self._segment)
        self._offset = layout.predictors * segments["stride"][self._segment] + within
        self._level = row_level[layout.rows[segments["start"][self._segment] + within]]

    def __call__(self, u: Floats, state: State) -> Floats:
        """`state` is working memory, from this density's own target."""
        self.target.logdensity(state, u)
        log_likelihood = state.tables[state.current[self._segment] + self._offset]
        log_prior = -(u**2) / 2  # That of the padding.
        log_prior[self.target.positions] = state.members.log_prior[: self.target.design.size]
        total = np.bincount(self._level, log_likelihood, len(self.parameters))
        return total + log_prior[self.parameters].sum(axis=1)


class LevelJump:
    """An independence sampler for each of some levels (Tierney 1994).

    It proposes from q, an even mixture of Student-t laws at the level's modes, and accepts y for
    x with the chance p(y) q(x) / (p(x) q(y)). Moves within a mode are left to the sweep.
    """

    def __init__(self, density: LevelDensity, centres: Floats, roots: Floats) -> None:
        """The `centres`, and the `roots` of their precisions, are by [mode, level]."""
        self.density, self.centres, self.roots = density, centres, roots
        self.inverses, self.log_heights = np.linalg.inv(roots), np.linalg.slogdet(roots)[1]

    def __call__(self, u: Floats, rng: np.random.Generator) -> bool:
        parameters = self.density.parameters
        before, count = u[parameters], len(parameters)
        chosen = rng.integers(len(self.centres), size=count), np.arange(count)
        z = rng.standard_normal(parameters.shape)
        z /= np.sqrt(rng.chisquare(_DEGREES, (count, 1)) / _DEGREES)
        after = self.centres[chosen] + np.einsum("lij,li->lj", self.inverses[chosen], z)
        here, there = self._log_components(before), self._log_components(after)
        leaving = here.argmax(axis=0) != there.argmax(axis=0)
        if not leaving.any():
            return False
        state = self.density.target.state()  # The chains may call this at once.
        log_ratio = np.logaddexp.reduce(here) - np.logaddexp.reduce(there) - self.density(u, state)
        u[parameters] = after
        log_ratio += self.density(u, state)
        accepted = leaving & (log_ratio > -rng.standard_exponential(count))
        u[parameters[~accepted]] = before[~accepted]
        return bool(accepted.any())

    def _log_components(self, x: Floats) -> Floats:
        """The log density [mode, level] of each law in the mixture."""
        z = np.einsum("mlij,mli->mlj", self.roots, x - self.centres)
        power = (_DEGREES + z.shape[2]) / 2
        return self.log_heights - power * np.log1p((z * z).sum(axis=2) / _DEGREES)


class Transport:
    """A one-to-one map between points u and scores z that are about standard normal in one mode.

    The shared parameters are whitened by their covariance in the mode's draws, with each SD as
    its square root. Given those, a group's effect b has z = (b - h / P) sqrt(P), where P is its
    information plus its prior's precision, and h is linear in the shared parameters.
    """

    def __init__(self, target: Target, draws: Floats) -> None:
        """`draws` are points [draw, position] in the mode."""
        design, every = target.design, np.arange(target.size)
        terms = [
            every[design.slices[term.name]]
            for term in design.terms
            if term.coding.grouped or term.size > _LARGE_TERM
        ]
        self.effects = np.concatenate([every[:0], *terms])
        self.shared = np.setdiff1d(target.positions, self.effects)
        folded = target.folded_priors
        self.sds = np.searchsorted(self.shared, folded["sd"])
        start, stop = folded["start"][:, None], folded["stop"][:, None]
        self.members = ((start <= self.effects) & (self.effects < stop)).astype(float)
        self._fit_shared(draws[:, self.shared])
        self._fit_effects(target, draws, terms)

    def _fit_shared(self, shared: Floats) -> None:
        shared[:, self.sds] = np.sqrt(np.abs(shared[:, self.sds]))
        self.mean = shared.mean(axis=0)
        covariance = (shared - self.mean).T @ (shared - self.mean) / len(shared)
        ridge = 1e-6 + (3 * len(self.mean) / len(shared)) ** 2
        self.root = np.linalg.cholesky(covariance + np.diag(ridge * covariance.diagonal() + 1e-30))
        self.inverse, self.log_volume = np.linalg.inv(self.root), np.log(self.root.diagonal()).sum()

    def _fit_effects(self, target: Target, draws: Floats, terms: list[Ints]) -> None:
        """A linear fit to the gradient in each effect, without the part from its normal prior."""
        effects, shared, spread = self.effects, self.shared, draws.std(axis=0) + 1e-12
        # The levels of a term share no record, so one direction gives the curvature of them all.
        groups = [*shared[:, None], *terms] if terms else []
        directions = np.zeros((target.size, len(shared) + len(terms)))
        for k, positions in enumerate(groups):
            directions[positions, k] = spread[positions]
        points = draws[:: len(draws) // _CURVATURE_POINTS + 1]
        product = target.observed_information(points, directions)
        self.cross = product[effects, : len(shared)] / spread[shared]
        self.cross[:, self.sds] = 0
        diagonal = (product * directions)[effects, len(shared) :].sum(axis=1) / spread[effects] ** 2
        self.information = np.maximum(diagonal, 0)

        points = draws[:: len(draws) // _GRADIENT_POINTS + 1]
        self.intercept, precision = np.zeros((2, len(effects)))
        for state in target.visit(points):
            u, prior = state.position, state.precision[effects]
            natural = state.gradient[effects] + (prior + self.information) * u[effects]
            self.intercept += (natural + self.cross @ u[shared]) / len(points)
            precision += prior / len(points)
        self.information += np.where(self.members.any(axis=0), 0, precision + 1e-9)

    def scores(self, u: Floats) -> tuple[Floats, float]:
        """z, and the log of the volume du / dz."""
        shared = u[self.shared]
        shared[self.sds] = np.abs(shared[self.sds])
        centre, precision, log_volume = self._given(shared)
        shared[self.sds] = np.sqrt(shared[self.sds])
        parts = self.inverse @ (shared - self.mean), (u[self.effects] - centre) * precision**0.5
        return np.concatenate(parts), log_volume

    def point(self, z: Floats, like: Floats) -> tuple[Floats, float] | None:
        """The inverse of `scores`, with the padding and the SDs' signs of another point."""
        shared = self.mean + self.root @ z[: len(self.mean)]
        if (shared[self.sds] <= 0).any():
            return None
        shared[self.sds] **= 2
        centre, precision, log_volume = self._given(shared)
        shared[self.sds] = np.copysign(shared[self.sds], like[self.shared[self.sds]])
        u = like.copy()
        u[self.shared], u[self.effects] = shared, centre + z[len(shared) :] / precision**0.5
        return u, log_volume

    def _given(self, shared: Floats) -> tuple[Floats, Floats, float]:
        """The effects' means and precisions, and the whole map's log volume."""
        sds = shared[self.sds]
        precision = self.information + sds**-2 @ self.members
        log_volume = self.log_volume + (np.log(sds).sum() - np.log(precision).sum()) / 2
        return (self.intercept - self.cross @ shared) / precision, precision, log_volume


class ModeJump:
    """A move to the point with the same scores in another mode.

    From x in mode a it proposes y = point_b(scores_a(x)) for another mode b, chosen evenly, and
    accepts with the chance min(1, p(y) |dy / dz| / (p(x) |dx / dz|)).

    A proposal that does not belong to the mode that it was aimed at has no way back, and fails.
    """

    def __init__(self, target: Target, transports: list[Transport]) -> None:
        self.target, self.transports = target, transports
        self.state = target.state()

    def __call__(self, u: Floats, rng: np.random.Generator) -> bool:
        mode, z, log_volume = self.locate(u)
        other = (mode + int(rng.integers(1, len(self.transports)))) % len(self.transports)
        moved, log_ratio = self.propose(u, z, log_volume, other)
        accepted = log_ratio > -rng.standard_exponential() and self.locate(moved)[0] == other
        if accepted:
            u[:] = moved
        return accepted

    def locate(self, u: Floats) -> tuple[int, Floats, float]:
        """The mode whose normal scores give a point the highest density; and those scores."""
        scores = [transport.scores(u) for transport in self.transports]
        losses = [z @ z / 2 + log_volume for z, log_volume in scores]
        mode = losses.index(min(losses))
        return mode, *scores[mode]

    def propose(self, u: Floats, z: Floats, log_volume: float, mode: int) -> tuple[Floats, float]:
        """The point with these scores in a mode, and the log of its acceptance ratio."""
        if (image := self.transports[mode].point(z, u)) is None:
            return u, -math.inf
        proposal, new_log_volume = image
        gain = self.target.logdensity(self.state, proposal) - self.target.logdensity(self.state, u)
        log_ratio = gain + new_log_volume - log_volume
        return proposal, log_ratio if math.isfinite(log_ratio) else -math.inf
