"""What NUTS's own statistics say of a run: the depth of its trees, and its energy."""

from collections.abc import Mapping

import numpy as np

from ogive.arrays import Floats
from ogive.diagnostics.chains import effective_size, split

LEAST_BFMI = 0.3  # As in CmdStan's `diagnose`.
_LEAST_ENERGY_ESS = 100
_MOST_CUT_SHORT = 0.01  # Of the trajectories.

Stats = Mapping[str, Floats]  # [chain, draw], by ArviZ's names. Other samplers have none.


def at_max_depth(stats: Stats) -> float:
    """The number of draws whose trajectory the limit on the tree's depth cut short."""
    return float(np.sum(stats.get("reached_max_treedepth", np.nan)))


def e_bfmi(stats: Stats) -> float:
    """The lowest chain's: how far a new momentum moves the energy, against the energy's spread."""
    if "energy" not in stats:
        return np.nan
    with np.errstate(all="ignore"):
        jumps = np.mean(np.diff(stats["energy"]) ** 2, axis=1)
        return float(np.min(jumps / stats["energy"].var(axis=1)))


def cautions(stats: Stats) -> list[str]:
    """Signs of a hard posterior. They slow the chains, and do not bias them."""
    sentences = []
    if stats and (cut_short := at_max_depth(stats)) > _MOST_CUT_SHORT * stats["energy"].size:
        sentences.append(
            f"{cut_short:,.0f} of {stats['energy'].size:,} draws reached the maximum tree depth of "
            f"{stats['tree_depth'].max():.0f}; raise `max_depth` (--max-depth)."
        )
    if (fraction := e_bfmi(stats)) < LEAST_BFMI:
        sentences.append(
            f"The energy moves slowly (E-BFMI {fraction:.2f}, under {LEAST_BFMI}), so the tails "
            "are explored slowly too; take more draws, or use tighter priors."
        )
    return sentences


def energy_has_mixed(stats: Stats) -> bool:
    """A slow energy is a failure only where the run is too short to make up for it."""
    if not e_bfmi(stats) < LEAST_BFMI:
        return True
    return bool(effective_size(split(stats["energy"][..., None]))[0] >= _LEAST_ENERGY_ESS)
