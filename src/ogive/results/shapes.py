"""What a fit with the stable link adds: the S1 location, and whether alpha meets its range."""

import numpy as np
import pandas as pd

from ogive.arrays import Bools, Floats, chunks
from ogive.errors import listing
from ogive.models import reference
from ogive.models.defaults import SHAPE_RANGES
from ogive.models.design import Design
from ogive.models.outputs import parameter_names
from ogive.results.grid import Grid
from ogive.results.groups import level_draws

LOWEST, HIGHEST = SHAPE_RANGES["alpha"]
LIMITS = {
    LOWEST: "the tails may be heavier than the model allows",
    HIGHEST: "the tails are normal or lighter, and beta says little",
}


def s1_shift(gamma: Floats, alpha: Floats | float, beta: Floats) -> Floats:
    """The S0 location less the S1 location. It diverges at alpha = 1."""
    return beta * gamma * np.tan(np.pi * alpha / 2)


def presses(alpha: Floats, limit: float) -> Bools:
    """Whether draws [draw, quantity] pile up at a limit, which cuts their posterior short."""
    gap = np.abs(alpha - limit)
    # A flat posterior has 4% of its draws this near, and is merely undecided.
    return (gap.mean(axis=0) < 2 * gap.std(axis=0) + 1e-3) & ((gap < 0.05).mean(axis=0) > 0.1)


def at_limits(design: Design, values: Floats, limits: tuple[float, ...] = tuple(LIMITS)) -> Bools:
    """For each canonical parameter, whether it is an alpha that presses on one of the limits."""
    flags = np.zeros(design.size, bool)
    for own in (design.slices[t.name] for t in design.terms if t.parameter == "alpha"):
        for limit in limits:
            flags[own] |= presses(values[:, own], limit)
    return flags


def shape_notes(design: Design, values: Floats) -> list[str]:
    if design.link != "stable":
        return []
    notes = [f"The tail index alpha can range from {LOWEST:g} to {HIGHEST:g}."]
    names = np.array(parameter_names(design))
    for limit, meaning in LIMITS.items():
        if (pressed := names[at_limits(design, values, (limit,))]).size:
            notes.append(f"AT THE LIMIT of {limit:g}: {listing(pressed, 5)}; {meaning}.")
    if design.rows == 1:
        mu, log_gamma, *shape = (reference.predictor(design, values, p) for p in design.parameters)
        middle, low, high = _s1_quantiles(mu, np.exp(log_gamma), *shape, interval=0.95)[0]
        notes.append(f"The S1 location is {middle:.3f} (95% interval {low:.3f} to {high:.3f}).")
    return notes


def shape_columns(grid: Grid, factor: str, interval: float) -> pd.DataFrame:
    """For each level, its S1 location, and whether its alpha presses on a limit."""
    design, found, pressed = grid.design, [], []
    levels = design.factors[factor]
    for part in chunks(len(levels), len(grid.posterior.values), 2_000_000):
        draws = [
            level_draws(grid, name, np.arange(len(levels))[part]).T for name in design.parameters
        ]
        found.append(_s1_quantiles(*draws, interval=interval))
        pressed.append(presses(draws[2], LOWEST) | presses(draws[2], HIGHEST))
    names = ["mu_s1", "mu_s1_lower", "mu_s1_upper"]
    table = pd.DataFrame(np.vstack(found), levels.index(factor), names)
    estimated = any(term.parameter == "alpha" for term in design.terms)
    return table.assign(at_limit=np.concatenate(pressed) & estimated)


def _s1_quantiles(mu: Floats, *rest: Floats, interval: float) -> Floats:
    """The median and the interval: where alpha can be 1, the S1 location has no mean."""
    shares = [0.5, (1 - interval) / 2, (1 + interval) / 2]
    return np.quantile(mu - s1_shift(*rest), shares, axis=0).T
