"""What a link with shapes adds to a fit: derived results, and whether a shape meets its range."""

import numpy as np

from ogive.arrays import Bools, Floats, chunks
from ogive.errors import listing
from ogive.models import reference
from ogive.models.design import Design
from ogive.models.outputs import parameter_names
from ogive.results.grid import Grid
from ogive.results.groups import level_draws


def presses(shape: Floats, limit: float) -> Bools:
    """Whether draws [draw, quantity] pile up at a limit, which cuts their posterior short."""
    gap = np.abs(shape - limit)
    # A flat posterior has 4% of its draws this near, and is merely undecided.
    return (gap.mean(axis=0) < 2 * gap.std(axis=0) + 1e-3) & ((gap < 0.05).mean(axis=0) > 0.1)


def at_limit(design: Design, values: Floats, shape: str, limit: float) -> Bools:
    """For each canonical parameter, whether it is of that shape and presses on that limit."""
    flags = np.zeros(design.size, bool)
    for where in (design.slices[term.name] for term in design.terms if term.parameter == shape):
        flags[where] = presses(values[:, where], limit)
    return flags


def limit_column(design: Design, values: Floats) -> dict[str, Bools]:
    flags = [at_limit(design, values, *limit) for limit in design.family.link.limits]
    return {"at_limit": np.any(flags, axis=0)} if flags else {}


def shape_notes(design: Design, values: Floats) -> list[str]:
    link = design.family.link
    notes = [link.note] if link.note else []
    for (shape, limit), meaning in link.limits.items():
        if (pressed := at_limit(design, values, shape, limit)).any():
            names = np.array(parameter_names(design))[pressed]
            notes.append(f"AT THE LIMIT of {limit:g}: {listing(names, 5)}; {meaning}.")
    for words, derive in link.derived.values() if design.rows == 1 else ():
        mu, log_sigma, *shapes = (reference.predictor(design, values, p) for p in design.parameters)
        middle, low, high = _quantiles(derive(mu, np.exp(log_sigma), *shapes), 0.95)[:, 0]
        notes.append(f"The {words} is {middle:.3f} (95% interval {low:.3f} to {high:.3f}).")
    return notes


def shape_columns(grid: Grid, interval: float) -> dict[str, Floats]:
    """For each level, the derived results, and whether an estimated shape presses on a limit."""
    design, link, levels = grid.design, grid.design.family.link, np.arange(grid.size)
    if not link.shapes:
        return {}
    limits = [key for key in link.limits if any(t.parameter == key[0] for t in design.terms)]
    derived, pressed = np.empty((len(link.derived), 3, grid.size)), np.zeros(grid.size, bool)
    for part in chunks(grid.size, len(grid.posterior.values), 2_000_000):
        draws = {name: level_draws(grid, name, levels[part]).T for name in design.parameters}
        for at, (_, derive) in enumerate(link.derived.values()):
            derived[at, :, part] = _quantiles(derive(*draws.values()), interval)
        for shape, limit in limits:
            pressed[part] |= presses(draws[shape], limit)
    names = [name + end for name in link.derived for end in ("", "_lower", "_upper")]
    return dict(zip(names, derived.reshape(-1, grid.size), strict=True)) | {"at_limit": pressed}


def _quantiles(draws: Floats, interval: float) -> Floats:
    """The median and the interval, since a result like the S1 location may have no mean."""
    return np.quantile(draws, [0.5, (1 - interval) / 2, (1 + interval) / 2], axis=0)
