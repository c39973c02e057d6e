"""Which modes hold the mass, and chains that move between those that do."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ogive.arrays import Floats
from ogive.backends.gibbs.adaptation.mixing import adapt_to_mixing
from ogive.backends.gibbs.adaptation.optimise import Mode
from ogive.backends.gibbs.adaptation.steps import settle_step_sizes, sweeps_each
from ogive.backends.gibbs.adaptation.windows import scatter, window_adaptation
from ogive.backends.gibbs.chains import Chains
from ogive.backends.gibbs.logdensity.target import Target, unconstrained
from ogive.backends.gibbs.modes.search import apart, differences
from ogive.backends.gibbs.moves.jumps import ModeJump, Transport
from ogive.errors import listing
from ogive.models.outputs import parameter_names

_PILOT_SWEEPS = 150  # For each of four chains.
_PROPOSALS = 80
_JUMP_COST = 3  # For each cell.
_NEGLIGIBLE = 3e-4  # A mode that is shown to have less of the mass is left out.
_REAL = 0.01  # One that may have more must have its share measured.
# The jumps out of a mode, had the whole run been spent there; or in a short run, their share.
_ENOUGH_EXITS, _ENOUGH_RATE = 200, 0.25


@dataclass(eq=False)
class _Pilot:
    """Draws of u in one mode, and the chains that are tuned to it."""

    mode: Mode
    chains: Chains
    draws: Floats
    transport: Transport
    most_mass: float = 1.0


def weigh(modes: list[Mode], new_chains: Callable[[], Chains]) -> Chains:
    """Tuned chains for a posterior with several modes."""
    pilots = _pilots(modes, new_chains)
    target = pilots[0].chains.target
    _bound_masses(target, pilots)
    pilots.sort(key=lambda pilot: -pilot.most_mass)
    pilots[1:] = [pilot for pilot in pilots[1:] if pilot.most_mass > _NEGLIGIBLE]
    chains = pilots[0].chains
    # The chains begin in turn at each mode, so that R-hat sees any that they cannot leave.
    for number, state in enumerate(chains.states):
        draws = pilots[number % len(pilots)].draws
        state.position[:] = draws[-1 - number * len(draws) // len(chains.states)]
    if len(pilots) > 1:
        jump = ModeJump(target, [pilot.transport for pilot in pilots])
        others = [pilot.chains for pilot in pilots[1:]]
        cost = sum(other.cost for other in others) + _JUMP_COST * len(target.design.cells)
        chains.add_jumps([*(other.as_jump() for other in others), jump], cost)
        real = [(k, pilot) for k, pilot in enumerate(pilots) if pilot.most_mass > _REAL]
        exits = {pilot: _exit_rate(jump, k, pilot.draws) for k, pilot in real}
        chains.in_turn, chains.doubt = True, partial(_doubt, chains, jump, pilots, exits)
        if sum(rate == 0 for rate in exits.values()) > 1:
            return chains  # The fit will say so, and thinning would only delay that.
    adapt_to_mixing(chains, settle_step_sizes(chains))
    return chains


def _pilots(modes: list[Mode], new_chains: Callable[[], Chains]) -> list[_Pilot]:
    """A short run in each mode, held nearer to it than to any other."""
    runs, pilots = [new_chains() for _ in modes], []
    target = runs[0].target
    differing = differences(target, modes)
    centres = np.array([mode.position[differing] for mode in modes])
    weights = np.ptp(centres, axis=0) ** -2

    def is_nearest(number: int, u: Floats) -> bool:
        return bool(((u[differing] - centres) ** 2 @ weights).argmin() == number)

    for number, (chains, mode) in enumerate(zip(runs, modes, strict=True)):
        chains.region = partial(is_nearest, number)
        scatter(chains, mode)
        window_adaptation(chains)
        draws = chains.explore(sweeps_each(chains, _PILOT_SWEEPS)).reshape(-1, target.size)
        pilots.append(_Pilot(mode, chains, draws, Transport(target, draws)))
        chains.region = None
    return pilots


def _some(draws: Floats) -> Floats:
    return draws[:: math.ceil(len(draws) / _PROPOSALS)]


def _bound_masses(target: Target, pilots: list[_Pilot]) -> None:
    """Set the most mass that each mode can have.

    If a one-to-one map takes a quarter of a mode to places that are R times as probable, then that
    quarter has at most 1 / R of the mass. This holds however poor the map is.
    """
    jump = ModeJump(target, [pilot.transport for pilot in pilots])
    for number, pilot in enumerate(pilots):
        points = [(u, *pilot.transport.scores(u)) for u in _some(pilot.draws)]
        for other in set(range(len(pilots))) - {number}:
            log_ratios = sorted(jump.propose(*point, other)[1] for point in points)
            gain = max(log_ratios[3 * len(points) // 4], 0.0)
            pilot.most_mass = min(pilot.most_mass, 4 * math.exp(-gain))


def _exit_rate(jump: ModeJump, mode: int, draws: Floats) -> float:
    """The share of jumps from these draws that end in another mode."""
    rng, points = np.random.default_rng(0), _some(draws).copy()
    for u in points:
        jump(u, rng)
    return float(np.mean([jump.locate(u)[0] != mode for u in points]))


def _doubt(
    chains: Chains, jump: ModeJump, pilots: list[_Pilot], exits: dict[_Pilot, float], values: Floats
) -> str:
    """A mode that is seldom visited is light only if it is also quickly left."""
    target, flat = chains.target, values.reshape(-1, values.shape[2])
    points = (unconstrained(target.design, target.priors, draw) for draw in _some(flat))
    main = pilots[np.bincount([jump.locate(u)[0] for u in points]).argmax()]
    attempts = len(flat) * chains.rounds
    for pilot, rate in exits.items():
        if pilot is not main and rate < min(_ENOUGH_EXITS / attempts, _ENOUGH_RATE):
            differing = apart(target, main.mode, pilot.mode)[target.positions]
            names = np.array(parameter_names(target.design))[differing]
            return (
                f"The posterior has several modes, which differ in {listing(names, 4)}, and the "
                "chains move between them too seldom to weigh them; look for outlying groups or "
                "predictors, or choose priors that rule a mode out."
            )
    return ""
