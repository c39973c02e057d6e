"""The distinct modes of a posterior, from starts that differ in kind.

The levels of a large factor are independent given the rest, so each can have modes of its own,
and their combinations are too many to list. Those get a `LevelJump`. What remains are a few modes
of the whole posterior.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import combinations, islice

import numpy as np

from ogive.arrays import Bools, Floats, Ints
from ogive.backends.gibbs.adaptation.optimise import Mode, climb
from ogive.backends.gibbs.logdensity.conditional import Blocks
from ogive.backends.gibbs.logdensity.information import Fisher
from ogive.backends.gibbs.logdensity.target import Target, unconstrained
from ogive.backends.gibbs.moves.jumps import LevelDensity, LevelJump
from ogive.backends.starts import starts
from ogive.errors import BackendError

_NEAREST, _APART = 1.2, 2.5  # Conditional posterior SDs.
_SAME_SD = 0.15  # As a log ratio.
_MOST_MODES = 6
_MOST_CROSSINGS = 24
# In the log of a rough weight. Past these, a mode is too slight for the roughness to matter.
_SLIGHT_LEVEL, _SLIGHT_MODE = 12.0, 25.0


def find_modes(
    fisher: Fisher, factors: list[Blocks], spread: Callable[..., Iterable[Mode | None]]
) -> tuple[list[Mode], list[LevelJump]]:
    """The modes that may hold mass, heaviest first, and jumps for levels with several.

    `spread` is `map`, or the like of it on threads.
    """
    target = fisher.target
    points = [unconstrained(target.design, target.priors, start) for start in starts(target.design)]
    peaks = _distinct(target, list(spread(partial(climb, fisher), points)))
    if not peaks:
        raise BackendError("The data is impossible at the start; check the constant priors.")
    if len(peaks) == 1:
        return peaks, []
    differing, choices = differences(target, peaks), []
    for blocks in factors:
        if len(levels := np.flatnonzero(differing[blocks.parameters].any(axis=0))):
            choices.append(_level_jump(target, blocks, levels, peaks))
    modes = _distinct(target, [_with_best_levels(fisher, mode, choices) for mode in peaks])
    for u in islice(_crossings(target, modes, factors), _MOST_CROSSINGS):
        modes[:] = _distinct(target, [*modes, climb(fisher, u)])
    least = _log_weight(target, modes[0]) - _SLIGHT_MODE
    modes = [mode for mode in modes[:_MOST_MODES] if _log_weight(target, mode) > least]
    jumps = [
        _level_jump(target, choice.density.blocks, levels, peaks)
        for choice in choices
        if len(levels := _torn_levels(choice, modes))
    ]
    return [modes[0], *(m for m in modes[1:] if not _joined(target, modes[0], m, jumps))], jumps


def differences(target: Target, modes: list[Mode]) -> Bools:
    """The parameters that lie far apart in some two of the modes."""
    return np.any([apart(target, a, b) for a, b in combinations(modes, 2)], axis=0)


def _joined(target: Target, a: Mode, b: Mode, jumps: list[LevelJump]) -> bool:
    """Whether the levels' own jumps lead from one mode to the other."""
    differing, sds = apart(target, a, b), list(target.design.sd_positions.values())
    for jump in jumps:
        differing[jump.density.parameters] = False
    ratios = a.value[sds] / b.value[sds]
    return not differing.any() and bool(np.all(np.abs(np.log(ratios)) < _SAME_SD))


def apart(target: Target, a: Mode, b: Mode) -> Bools:
    """The parameters that lie far apart in two modes, by the curvature of each.

    A difference is judged given the other parameters', so that a ridge does not count. The SDs
    are left out, and each is taken at its larger value: only effects can hold an SD in a mode.
    """
    difference, precision = a.position - b.position, np.minimum(a.precision, b.precision)
    difference[list(target.design.sd_positions.values())] = 0
    distances, estimated = np.zeros((2, target.size)), target.positions
    for distance, information in zip(distances, (a.information, b.information), strict=True):
        gradient = (information @ difference + precision * difference)[estimated]
        curvature = (information.diagonal() + precision)[estimated]
        distance[estimated] = np.abs(gradient) / np.sqrt(curvature)
    return _far(*distances) & (difference != 0)


def _far(one: Floats, other: Floats) -> Bools:
    """By the distance in each of two modes' SDs. A narrow mode can lie on a wide one's flank."""
    return (np.minimum(one, other) > _NEAREST) & (np.maximum(one, other) > _APART)


def _log_weight(target: Target, mode: Mode) -> float:
    """Laplace's approximation, from the diagonal alone."""
    return mode.logdensity - np.log(mode.curvature[target.positions]).sum() / 2


def _distinct(target: Target, candidates: list[Mode | None]) -> list[Mode]:
    """One of each, heaviest first."""
    kept: list[Mode] = []
    for mode in sorted(filter(None, candidates), key=lambda mode: -_log_weight(target, mode)):
        if all(apart(target, mode, other).any() for other in kept):
            kept.append(mode)
    return kept


def _crossings(target: Target, modes: list[Mode], factors: list[Blocks]) -> Iterator[Floats]:
    """The heaviest mode, with one coefficient from another. `modes` may change meanwhile."""
    design, tried = target.design, set()
    shared = np.zeros(target.size, bool)
    for term in design.terms:
        shared[design.slices[term.name]] = not term.coding.grouped
    for blocks in factors:
        shared[blocks.parameters] = False
    while True:
        best = modes[0]
        swaps = [
            (j, other.position[j])
            for other in modes[1:]
            if len(differing := np.flatnonzero(shared & apart(target, best, other))) > 1
            for j in differing
            if j not in tried
        ]
        if not swaps:
            return
        u, (j, value) = best.position.copy(), swaps[0]
        u[j] = value
        tried.add(j)
        yield u


def _level_jump(target: Target, blocks: Blocks, levels: Ints, peaks: list[Mode]) -> LevelJump:
    """Between the places where the search left some levels of one factor."""
    density = LevelDensity(target, blocks, levels)
    centres = np.array([mode.position[density.parameters] for mode in peaks])
    roots = np.array([_precision_roots(mode, density.parameters) for mode in peaks])
    return LevelJump(density, centres, roots)


def _place_weights(jump: LevelJump, u: Floats) -> Floats:
    """In logs [place, level], given the rest of u."""
    u, state, logdensity = u.copy(), jump.density.target.state(), []
    for centres in jump.centres:
        u[jump.density.parameters] = centres
        logdensity.append(jump.density(u, state))
    return np.nan_to_num(logdensity, nan=-np.inf) - jump.log_heights


def _torn_levels(jump: LevelJump, modes: list[Mode]) -> Ints:
    """The levels that have two places of some weight, in any of the modes."""
    steps = jump.centres[:, None] - jump.centres
    distance = np.linalg.norm(np.einsum("alij,abli->ablj", jump.roots, steps), axis=-1)
    weights = np.array([_place_weights(jump, mode.position) for mode in modes])
    real = weights > weights.max(axis=1, keepdims=True) - _SLIGHT_LEVEL
    torn = _far(distance, distance.swapaxes(0, 1)) & real[:, None] & real[:, :, None]
    return jump.density.levels[torn.any(axis=(0, 1, 2))]


def _precision_roots(mode: Mode, parameters: Ints) -> Floats:
    """The Cholesky factor [level, parameter, parameter] of each level's precision."""
    levels, width = parameters.shape
    rows, columns = np.repeat(parameters, width, axis=1).ravel(), np.tile(parameters, width).ravel()
    blocks = np.asarray(mode.information[rows, columns]).reshape(levels, width, width)
    diagonal = mode.precision[parameters] + 1e-9 * mode.curvature[parameters]
    return np.linalg.cholesky(blocks + np.eye(width) * diagonal[:, None])


def _with_best_levels(fisher: Fisher, mode: Mode, choices: list[LevelJump]) -> Mode | None:
    """The mode that is reached once each level is put in the best of its places."""
    u = mode.position.copy()
    for choice in choices:
        best = _place_weights(choice, u).argmax(axis=0)
        u[choice.density.parameters] = choice.centres[best, np.arange(len(best))]
    return mode if np.array_equal(u, mode.position) else climb(fisher, u)
