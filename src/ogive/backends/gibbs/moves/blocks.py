"""Which parameters are updated together.

Given the rest, the levels of one factor are independent, so each is a block of its own. The
parameters of small factors, the slopes and the shared thresholds form one *global* block.
"""

from dataclasses import replace

import numpy as np

from ogive.arrays import Ints
from ogive.backends.gibbs.logdensity.bins import fine_slots
from ogive.backends.gibbs.logdensity.conditional import Blocks
from ogive.backends.gibbs.logdensity.slots import slots_of
from ogive.models.coding import distinct
from ogive.models.design import Design

_GLOBAL_SIZE = 48  # A factor with more parameters than this is too large for the global block.
MANY_LEVELS = 8  # Enough to fill a SIMD vector.
_ENOUGH_ANSWERS = 2  # Off each end of the scale, for a level's posterior to be near normal.
_MANY_POOLED_LEVELS = 16  # With fewer, an SD varies too much for non-centring to work.


def partition(design: Design) -> tuple[list[Blocks], int]:
    """The blocks of each large factor, largest first, then the global one; and the padding used."""
    slots, large = slots_of(design), list[tuple[Ints, Ints]]()
    for levels, row_level, pooled in sorted(_factors(design), key=lambda f: -f[0].shape[1]):
        many = levels.shape[1] >= (_MANY_POOLED_LEVELS if pooled else MANY_LEVELS)
        if not pooled and levels.size <= _GLOBAL_SIZE and _is_near_normal(design, row_level):
            continue
        if (many and not large) or (levels.size > _GLOBAL_SIZE and (many or not pooled)):
            large.append((levels, row_level))
    result, padding, local = [], 0, np.zeros(slots.spare, bool)
    for levels, row_level in large:
        nested, parents = [np.empty(0, int)], [np.empty(0, int)]
        for inner, row_inner in large:
            parent = np.zeros(inner.shape[1], int)
            parent[row_inner] = row_level
            if inner.shape[1] > levels.shape[1] and np.array_equal(parent[row_inner], row_level):
                nested.append(inner[inner >= 0])
                parents.append(np.broadcast_to(parent, inner.shape)[inner >= 0])
        padded, gaps = levels.copy(), int((levels < 0).sum())
        padded[levels < 0] = slots.spare + 1 + padding + np.arange(gaps)
        padding += gaps
        local[levels[levels >= 0]] = True
        result.append(Blocks(padded, row_level, np.concatenate(nested), np.concatenate(parents)))

    is_global = ~local
    # The SD of effects in the global block has moves of its own, since it changes their metric.
    for name, sd in design.sd_positions.items():
        is_global[sd] = local[design.slices[name].start]
    is_global[design.covariance_positions] = False  # So has a covariance.
    is_global[fine := fine_slots(slots.bins)] = False
    if len(rest := slots.free[is_global[slots.free]]):
        result.append(replace(Blocks.single(design.rows, rest, np.flatnonzero(local)), fine=fine))
    return result, padding


def _is_near_normal(design: Design, row_level: Ints) -> bool:
    """Whether no level of an unpooled factor can need jumps, or steps, of its own."""
    has_one_mode = not design.family.link.heavy_tails and all(
        term.parameter == "location" and (term.pooled or term.prior.family == "normal")
        for term in design.terms
    )
    if not has_one_mode or design.thresholds.by or design.link == "gaussian":
        return False
    level, cells = row_level[design.cells.row], design.cells
    above = np.bincount(level, cells.count * (cells.y > 0), row_level.max() + 1)
    is_below = cells.y < design.thresholds.categories[0] - 1
    below = np.bincount(level, cells.count * is_below, len(above))
    return bool(min(above.min(), below.min()) >= _ENOUGH_ANSWERS)


def _factors(design: Design) -> list[tuple[Ints, Ints, bool]]:
    """For each set of factors: its parameters [width, level] or -1, each row's level, if pooled."""
    thresholds, by, result = design.thresholds, design.thresholds.by, []
    indexed = [term for term in design.terms if term.index is not None and not term.has_joint_prior]
    keys = [tuple(sorted(term.coding.factors)) for term in indexed]
    for key in dict.fromkeys(keys + ([(by,)] if by else [])):
        if len(key) == 1:
            row_level, count = design.columns[key[0]], len(design.factors[key[0]])
        else:
            row_level, first = distinct([design.columns[name] for name in key])
            count = len(first)
        terms = [term for term in indexed if tuple(sorted(term.coding.factors)) == key]
        levels = np.full((len(terms), count), -1)
        for k, term in enumerate(terms):
            level = np.zeros(term.size + 1, int)
            level[: term.size] = term.coding.combinations[: term.size, 0]
            if len(key) > 1:
                level[term.index] = row_level
            levels[k, level[: term.size]] = design.slices[term.name].start + np.arange(term.size)
        if key == (by,):
            sizes = np.diff(thresholds.estimated_offsets)
            edges = np.arange(sizes.max())[:, None]
            cuts = design.threshold_slice.start + thresholds.estimated_offsets[:-1] + edges
            levels = np.vstack([levels, np.where(edges < sizes, cuts, -1)])
        result.append((levels, row_level, any(term.pooled for term in terms)))
    return result
