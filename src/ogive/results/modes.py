"""Whether two sets of draws sit in separate modes of a posterior, and which holds the mass.

Draws that are merely shifted, or chains still on their way, lie on the slopes of one peak. Separate
modes have a valley of the reference density between them.
"""

from dataclasses import dataclass

import numpy as np

from ogive.arrays import Floats
from ogive.diagnostics.ranks import centre_and_spread
from ogive.models.design import Design
from ogive.models.heuristics import information
from ogive.models.outputs import parameter_names, to_user
from ogive.models.reference import log_density

_DRAWS = 200  # Of each set: enough for a median and a spread.
_LEAST_DRAWS = 20
_APART = 1.5  # Medians further apart than this many times the sum of the two spreads.
_PATH_POINTS = 33
_LEAST_DEPTH = 2.0  # Of a valley, in the log density.
_MOST_NAMED = 3
# In the log of a mode's weight. Laplace's approximation errs by a little for each parameter.
_DECISIVE, _ERROR_OF_EACH = 8.0, 0.2
_MOST_CORRELATED = 40  # Parameters, whose covariance a short run can give.


@dataclass(frozen=True, eq=False)
class Modes:
    """How two sets of draws in separate modes differ."""

    parameters: list[str]  # Those in which they are apart, the furthest first.
    medians: Floats  # [parameter, 2], in the user's units.
    log_density_gap: float  # The median log density of the first set less that of the second.

    def describe(self, first: str, second: str) -> str:
        """The end of a sentence on the modes, and the remedy, given what to call the two sets."""
        values = "; ".join(
            f"{name!r} is {a:.3g} in {first} and {b:.3g} in {second}"
            for name, (a, b) in zip(self.parameters[:_MOST_NAMED], self.medians, strict=False)
        )
        if len(self.parameters) > _MOST_NAMED:
            values += f", among {len(self.parameters):,} parameters that are apart"
        denser = first if self.log_density_gap > 0 else second
        return (
            f"{values}. The mode of {denser} has the higher density, by "
            f"{abs(self.log_density_gap):,.1f} in its log. A wide mode can outweigh a denser one; "
            "use the gibbs backend, which weighs the modes."
        )


def separate_modes(design: Design, a: Floats, b: Floats) -> Modes | None:
    """The modes of canonical draws [..., parameter], or None unless a valley parts them."""
    a, b = _thinned(a), _thinned(b)
    if min(len(a), len(b)) < _LEAST_DRAWS or not (np.isfinite(a).all() and np.isfinite(b).all()):
        return None
    (centre_a, spread_a), (centre_b, spread_b) = centre_and_spread(a), centre_and_spread(b)
    with np.errstate(all="ignore"):
        distance = np.nan_to_num(np.abs(centre_a - centre_b) / (spread_a + spread_b))
        apart = np.argsort(-distance, kind="stable")[: np.count_nonzero(distance > _APART)]
        if not len(apart) or not _valley_depth(design, centre_a, centre_b) > _LEAST_DEPTH:
            return None
        gap = np.median(_height(design, a)) - np.median(_height(design, b))
        medians = [np.median(to_user(design, draws)[:, apart], axis=0) for draws in (a, b)]
    names = parameter_names(design)
    return Modes([names[at] for at in apart], np.column_stack(medians), float(gap))


def modes_problem(design: Design, values: Floats) -> str | None:
    """What to say of a run [chain, draw, canonical parameter] with chains in different modes."""
    against_first = {
        chain: separate_modes(design, values[0], values[chain]) for chain in range(1, len(values))
    }
    elsewhere = {chain: modes for chain, modes in against_first.items() if modes}
    if not elsewhere:
        return None
    # If any mode is denser than the first chain's, this names the densest.
    chain = min(elsewhere, key=lambda chain: elsewhere[chain].log_density_gap)
    described = elsewhere[chain].describe("chain 0", f"chain {chain}")
    return f"The chains sit in different modes: {described}"


def dominant_starts(design: Design, values: Floats) -> tuple[Floats, ...]:
    """A draw of each chain in the dominant mode, if other chains sit in modes of no weight."""
    if modes_problem(design, values) is None:
        return ()
    shared = np.ones(design.size, bool)
    for name in design.sd_positions:
        shared[design.slices[name]] = False
    weights = np.array([_log_weight(design, _thinned(chain), shared) for chain in values])
    best = values[np.argmax(weights)]
    elsewhere = np.array([separate_modes(design, best, chain) is not None for chain in values])
    margin = _DECISIVE + _ERROR_OF_EACH * shared.sum() ** 0.5
    if not elsewhere.any() or not weights[elsewhere].max() < weights.max() - margin:
        return ()
    return tuple(values[~elsewhere, -1])


def _log_weight(design: Design, draws: Floats, shared: Floats) -> float:
    """The typical log density, plus the log of the volume that the draws fill."""
    own = draws[:, shared]
    with np.errstate(all="ignore"):
        log_volume = np.log(own.std(axis=0)).sum()
        if 1 < own.shape[1] <= _MOST_CORRELATED:
            log_volume += np.linalg.slogdet(np.corrcoef(own.T))[1] / 2
        return float(np.nan_to_num(_height(design, draws).mean() + log_volume, nan=-np.inf))


def _thinned(values: Floats) -> Floats:
    draws = values.reshape(-1, values.shape[-1])
    return draws[:: max(1, len(draws) // _DRAWS)]


def _valley_depth(design: Design, start: Floats, end: Floats) -> float:
    """How far the log density on the way between two points dips below both of its sides."""
    path = np.linspace(start, end, _PATH_POINTS)
    # Pooled effects move in units of their SD: a straight line would cut through a funnel's wall.
    for name, sd in design.sd_positions.items():
        effects = design.slices[name]
        standardised = np.linspace(start[effects] / start[sd], end[effects] / end[sd], len(path))
        path[:, effects] = standardised * path[:, [sd]]
    along = _height(design, path)
    sides = np.minimum(np.maximum.accumulate(along), np.maximum.accumulate(along[::-1])[::-1])
    return float((sides - along).max())


def _height(design: Design, values: Floats) -> Floats:
    """The reference log density, with each pooled effect measured in its conditional SD.

    The plain density grows without bound as a pooled term's SD shrinks, though little mass is
    there. It would make a mode of every funnel's neck, and favour whichever mode pools the most.
    """
    total = log_density(design, values)
    for term in design.group_terms:
        sd = term.sd(design.split(values))[..., None]
        total -= np.log(information(design, term) + sd**-2).sum(axis=-1) / 2
    return total
