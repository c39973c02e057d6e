"""Metropolis-Hastings moves between modes. Each may change a point u, and says whether it did."""

import math
import threading
from dataclasses import replace

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs import layout as columns
from ogive.backends.gibbs.blocks import Blocks
from ogive.backends.gibbs.layout import spare_slot
from ogive.backends.gibbs.posterior import FORCE, LOG_PRIOR, PRECISION, State, U
from ogive.backends.gibbs.priors import FOLDED
from ogive.backends.gibbs.target import Target

_DEGREES = 4  # Of a level's Student-t proposals, whose tails must outlast its posterior's.
_LARGE_TERM = 16  # A term with more coefficients is too wide for a covariance from a short run.
_SLOPE_POINTS, _CURVATURE_POINTS = 100, 12


class LevelDensity:
    """The log posterior of some levels of a factor, each given all other parameters."""

    def __init__(self, target: Target, blocks: Blocks, levels: Ints) -> None:
        design, self.own = target.design, blocks.own[:, levels].T  # [level, parameter]
        number = np.full(blocks.own.shape[1], -1)
        number[levels] = np.arange(len(levels))
        row_level = number[blocks.row_block]
        counts = design.cells.count * (row_level[design.cells.row] >= 0)
        padding, none = target.size - spare_slot(design) - 1, np.zeros(design.rows, int)
        few = design.with_cells(replace(design.cells, count=counts))
        self.target = Target(few, padding, none, none)
        self.target.priors = target.priors  # The data choose the thresholds' coordinates.

        # Where each record's log-likelihood lies in a table of a state.
        layout, records, places = self.target.layout, [levels[:0]], [levels[:0]]
        quantities = self.new_state().tables.shape[2]
        for start, length, stride in layout.segments[:, : columns.STRIDE + 1]:
            records.append(start + np.arange(length))
            places.append(start * quantities + layout.predictors * stride + np.arange(length))
        self.places = np.concatenate(places)
        self.record_level = row_level[layout.rows[np.concatenate(records)]]

    def new_state(self) -> State:
        return self.target.state(np.zeros(self.target.size))

    def __call__(self, u: Floats, state: State) -> Floats:
        """`state` is working memory, from `new_state`."""
        state.vectors[U] = u
        self.target.refresh(state)
        log_likelihood = state.tables[state.side.max(initial=0)].ravel()[self.places]
        log_prior = -(u**2) / 2  # That of the padding.
        log_prior[self.target.positions] = state.members[LOG_PRIOR, : self.target.design.size]
        total = np.bincount(self.record_level, log_likelihood, len(self.own))
        return total + log_prior[self.own].sum(axis=1)


class LevelJump:
    """An independence sampler for each of some levels (Tierney 1994).

    It proposes from q, an even mixture of Student-t laws at the level's modes, and accepts y for
    x with the chance p(y) q(x) / (p(x) q(y)). Moves within a mode are left to the sweep.
    """

    def __init__(self, density: LevelDensity, centres: Floats, roots: Floats) -> None:
        """The `centres`, and the `roots` of their precisions, are by [mode, level]."""
        self.density, self.centres, self.roots = density, centres, roots
        self.inverses, self.heights = np.linalg.inv(roots), np.linalg.slogdet(roots)[1]
        self._memory = threading.local()

    def __call__(self, u: Floats, rng: np.random.Generator) -> bool:
        if not hasattr(self._memory, "state"):
            self._memory.state = self.density.new_state()
        own, state = self.density.own, self._memory.state
        before, count = u[own], len(own)
        chosen = rng.integers(len(self.centres), size=count), np.arange(count)
        z = rng.standard_normal(own.shape) / np.sqrt(rng.chisquare(_DEGREES, (count, 1)) / _DEGREES)
        after = self.centres[chosen] + np.einsum("lij,li->lj", self.inverses[chosen], z)
        here, there = self._log_components(before), self._log_components(after)
        leaving = here.argmax(axis=0) != there.argmax(axis=0)
        if not leaving.any():
            return False
        ratio = np.logaddexp.reduce(here) - np.logaddexp.reduce(there) - self.density(u, state)
        u[own] = after
        ratio += self.density(u, state)
        accepted = leaving & (ratio > -rng.standard_exponential(count))
        u[own[~accepted]] = before[~accepted]
        return bool(accepted.any())

    def _log_components(self, x: Floats) -> Floats:
        """The log density [mode, level] of each law in the mixture."""
        z = np.einsum("mlij,mli->mlj", self.roots, x - self.centres)
        return self.heights - (_DEGREES + z.shape[2]) / 2 * np.log1p((z * z).sum(axis=2) / _DEGREES)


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
        pools = target.priors.pools[target.priors.table[:, FOLDED] > 0]
        self.sds = np.searchsorted(self.shared, pools[:, 0])
        self.members = np.zeros((len(pools), len(self.effects)))
        for row, (_, start, stop) in zip(self.members, pools, strict=True):
            row[:] = (start <= self.effects) & (self.effects < stop)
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
        bends = target.curvature(draws[:: len(draws) // _CURVATURE_POINTS + 1], directions)
        self.cross = bends[effects, : len(shared)] / spread[shared]
        self.cross[:, self.sds] = 0
        own = (bends * directions)[effects, len(shared) :].sum(axis=1) / spread[effects] ** 2
        self.information = np.maximum(own, 0)

        points, state = draws[:: len(draws) // _SLOPE_POINTS + 1], target.state(draws[0])
        self.base, precision = np.zeros((2, len(effects)))
        for state.vectors[U] in points:
            target.refresh(state)
            u, force, prior = state.vectors[[U, FORCE, PRECISION]]
            pull = force[effects] + (prior[effects] + self.information) * u[effects]
            self.base += (pull + self.cross @ u[shared]) / len(points)
            precision += prior[effects] / len(points)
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
        return (self.base - self.cross @ shared) / precision, precision, log_volume


class ModeJump:
    """A move to the point with the same scores in another mode (Wang, Jones & Meng 2022).

    A point belongs to the mode whose normal scores give it the highest density. A proposal that
    does not belong to the mode that it was aimed at has no way back, and is rejected.
    """

    def __init__(self, target: Target, transports: list[Transport]) -> None:
        self.target, self.transports = target, transports
        self.state = target.state(np.zeros(target.size))

    def __call__(self, u: Floats, rng: np.random.Generator) -> bool:
        mode, z, log_volume = self.locate(u)
        other = (mode + int(rng.integers(1, len(self.transports)))) % len(self.transports)
        moved, log_ratio = self.propose(u, z, log_volume, other)
        accepted = log_ratio > -rng.standard_exponential() and self.locate(moved)[0] == other
        if accepted:
            u[:] = moved
        return accepted

    def locate(self, u: Floats) -> tuple[int, Floats, float]:
        """The mode that a point belongs to, with its scores and log volume there."""
        found = [transport.scores(u) for transport in self.transports]
        losses = [z @ z / 2 + log_volume for z, log_volume in found]
        mode = losses.index(min(losses))
        return mode, *found[mode]

    def propose(self, u: Floats, z: Floats, log_volume: float, mode: int) -> tuple[Floats, float]:
        """The point with these scores in a mode, and the log of its acceptance ratio."""
        if (found := self.transports[mode].point(z, u)) is None:
            return u, -math.inf
        log_ratio = self._logp(found[0]) + found[1] - self._logp(u) - log_volume
        return found[0], log_ratio if math.isfinite(log_ratio) else -math.inf

    def _logp(self, u: Floats) -> float:
        self.state.vectors[U] = u
        return self.target.refresh(self.state)
