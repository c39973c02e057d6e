"""Whether chains have converged: rank R-hat, bulk and tail ESS, and the limits on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ogive._runtime.threads import in_threads
from ogive.arrays import Bools, Floats, Ints, chunks
from ogive.diagnostics.chains import effective_size, r_hat, split
from ogive.diagnostics.ranks import normal_scores
from ogive.errors import listing

TAILS = (0.05, 0.95)
LEAST_DRAWS = 100  # In each chain. With fewer, the diagnostics themselves are noise.
MOST_DIVERGENT = 0.001
_WORSE = {"r_hat": np.fmax, "ess_bulk": np.fmin, "ess_tail": np.fmin, "stuck": np.logical_or}


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """One value for each parameter; NaN where its draws are all equal, or not all finite."""

    r_hat: Floats
    ess_bulk: Floats
    ess_tail: Floats
    stuck: Bools  # Half of some chain never moved, or a draw is not finite.
    draws: int  # In each chain.


@dataclass(frozen=True)
class Convergence:
    converged: bool
    problems: tuple[str, ...]


def diagnose(values: Floats) -> Diagnostics:
    """Diagnose draws [chain, draw, parameter]. One chain is judged by its two halves."""
    chains, draws, size = values.shape
    if draws < 4:
        missing = np.full(size, np.nan)
        return Diagnostics(missing, missing, missing, np.zeros(size, bool), draws)
    parts = chunks(size, chains * draws, 128_000)  # Small enough to stay in the cache.
    rows = np.hstack(list(in_threads(lambda part: _diagnose(values[..., part]), parts)))
    return Diagnostics(rows[0], rows[1], rows[2], rows[3] > 0, draws)


def _diagnose(values: Floats) -> Floats:
    block = split(values)
    ordered, scores, folded = normal_scores(block.reshape(len(block), -1))
    if values.shape[1] % 2:  # The quantiles include the middle draws, which splitting drops.
        ordered = np.sort(values.reshape(-1, len(block)).T)
    usable = np.isfinite(ordered[:, [0, -1]]).all(axis=1) & (ordered[:, 0] < ordered[:, -1])
    scores, folded = scores.reshape(block.shape), folded.reshape(block.shape)
    cuts = (ordered[:, int((ordered.shape[1] - 1) * share), None, None] for share in TAILS)
    statistics = [
        np.fmax(r_hat(scores), r_hat(folded)),
        effective_size(scores),
        np.minimum(*(effective_size(block <= cut) for cut in cuts)),
    ]
    stuck = (block == block[..., :1]).all(axis=2).any(axis=1) | ~usable
    return np.vstack([np.where(usable, statistics, np.nan), stuck])


def allowing_ties(diagnostics: Diagnostics, values: Floats) -> Diagnostics:
    """For variables that may be discrete or constant, in which a chain may rightly stand still.

    It may do so at the commonest value, if every chain meets that. A constant counts in full.
    """
    found = replace(diagnostics, **{k: getattr(diagnostics, k).copy() for k in _WORSE})
    for at in np.flatnonzero(diagnostics.stuck & np.isfinite(values).all(axis=(0, 1))):
        levels, counts = np.unique(values[..., at], return_counts=True)
        common, halves = levels[counts.argmax()], split(values[..., at, None])[0]
        still = (halves == halves[:, :1]).all(axis=1)
        if (halves[still] == common).all() and (values[..., at] == common).any(axis=1).all():
            found.stuck[at] = False
        if still.all() and not found.stuck[at]:
            found.r_hat[at] = 1.0
            found.ess_bulk[at] = found.ess_tail[at] = halves.size
    return found


def limits(parameters: int) -> tuple[float, float]:
    """The largest R-hat and the smallest ESS to accept: 1.01 and 400 for a single parameter."""
    # R-hat - 1 of four sound chains is a scaled chi-square on 7 degrees of freedom. This follows
    # the growth of the 99% point of the largest of many, to within 3% up to a million.
    allowance = 1 + math.log(parameters) / 8
    return 1 + 0.01 * allowance, 400 / math.sqrt(allowance)


def too_divergent(divergences: int, total_draws: int) -> bool:
    return divergences > MOST_DIVERGENT * total_draws


def judge(
    diagnostics: Diagnostics,
    names: Sequence[str],
    divergences: int,
    total_draws: int,
    own_model: bool = True,
) -> Convergence:
    """Hold the diagnostics against limits that allow for the number of parameters.

    The remedies name ogive's backends only for its `own_model`.
    """
    problems = []
    otherwise = "use another backend" if own_model else "check the sampler"
    smaller_steps = (
        "raise `target_accept` (--target-accept), or use the gibbs backend or tighter priors"
        if own_model
        else "raise the target acceptance, or reparametrise the model"
    )
    highest, lowest = limits(len(names))
    if diagnostics.draws < LEAST_DRAWS:
        problems.append(
            f"{diagnostics.draws} draws a chain are too few to judge; take at least {LEAST_DRAWS}."
        )
    if diagnostics.stuck.any():
        stuck = listing((names[at] for at in np.flatnonzero(diagnostics.stuck).tolist()), 3)
        problems.append(f"A chain is stuck, or its draws are not finite, in {stuck}; {otherwise}.")
    if (high := diagnostics.r_hat > highest).any():
        worst = _worst(names, diagnostics.r_hat, high, -1, ".3f")
        problems.append(
            f"The chains have not mixed: R-hat is above {highest:.3f} for {worst}; "
            f"take more draws, or {otherwise}."
        )
    ess = np.minimum(diagnostics.ess_bulk, diagnostics.ess_tail)
    if (low := ess < lowest).any():
        problems.append(
            f"The bulk or tail ESS is below {lowest:.0f} for {_worst(names, ess, low, 1, '.0f')}; "
            f"take at least {math.ceil(400 / ess[low].min())} times the draws, or {otherwise}."
        )
    if too_divergent(divergences, total_draws):
        problems.append(
            f"{divergences:,} of {total_draws:,} draws diverged, more than {MOST_DIVERGENT:.1%}; "
            f"{smaller_steps}."
        )
    return Convergence(not problems, tuple(problems))


def _worst(names: Sequence[str], values: Floats, failed: Bools, sign: int, form: str) -> str:
    where = np.flatnonzero(failed)
    worst = where[np.argsort(sign * values[where], kind="stable")[:3]]
    rest = f" and {len(where) - 3:,} more" if len(where) > 3 else ""
    return ", ".join(f"{names[at]!r} ({values[at]:{form}})" for at in worst) + rest


def worse_of(reported: Diagnostics, at: Ints, other: Diagnostics) -> Diagnostics:
    """`reported`, but for each parameter `at` the worse of it and of `other`."""
    merged = {name: getattr(reported, name).copy() for name in _WORSE}
    for name, values in merged.items():
        values[at] = _WORSE[name](values[at], getattr(other, name))
    return replace(reported, **merged)
