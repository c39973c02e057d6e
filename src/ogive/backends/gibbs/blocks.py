"""Which parameters are updated together.

Given the rest, the levels of one factor are independent, so each is a block of its own. The
parameters of small factors, the slopes and the shared thresholds form one *global* block.
"""

from dataclasses import dataclass

import numpy as np

from ogive.arrays import Ints
from ogive.backends.gibbs.layout import canonical_positions, spare_slot
from ogive.models.coding import distinct
from ogive.models.design import Design

_GLOBAL_SIZE = 48  # A factor with more parameters than this is never in the global block.
_POOLED_LEVELS = 16  # With fewer, an SD varies too much for its effects to be carried.


@dataclass(frozen=True, eq=False)
class Blocks:
    own: Ints  # [width, block]: positions in the sweep's vector.
    row_block: Ints
    carried: Ints
    carried_block: Ints


def partition(design: Design) -> tuple[list[Blocks], int]:
    """The blocks of each large factor, largest first, then the global one; and the padding used."""
    factors = sorted(_factors(design), key=lambda found: -found[0].shape[1])
    local: list[tuple[Ints, Ints]] = []
    for own, row_block, pooled in factors:
        many = own.shape[1] >= _POOLED_LEVELS if pooled else own.shape[1] >= 8
        if (many and not local) or (own.size > _GLOBAL_SIZE and (many or not pooled)):
            local.append((own, row_block))
    result, padding = [], 0
    for own, row_block in local:
        carried, carried_block = [np.empty(0, int)], [np.empty(0, int)]
        for inner, row_inner in local:
            parent = np.zeros(inner.shape[1], int)
            parent[row_inner] = row_block
            if inner.shape[1] > own.shape[1] and np.array_equal(parent[row_inner], row_block):
                carried.append(inner[inner >= 0])
                carried_block.append(np.broadcast_to(parent, inner.shape)[inner >= 0])
        padded, gaps = own.copy(), int((own < 0).sum())
        padded[own < 0] = spare_slot(design) + 1 + padding + np.arange(gaps)
        padding += gaps
        result.append(
            Blocks(padded, row_block, np.concatenate(carried), np.concatenate(carried_block))
        )

    taken = np.zeros(spare_slot(design), bool)
    for own, _ in local:
        taken[own[own >= 0]] = True
    carried_all = np.flatnonzero(taken)
    # The SD of effects in the global block has moves of its own, since it changes their metric.
    for name, position in design.sd_positions.items():
        taken[position] = not taken[design.slices[name].start]
    rest = canonical_positions(design)
    rest = rest[~taken[rest]]
    if len(rest):
        result.append(one_block(design, rest, carried_all))
    return result, padding


def one_block(design: Design, own: Ints, carried: Ints) -> Blocks:
    return Blocks(own[:, None], np.zeros(design.rows, int), carried, np.zeros(len(carried), int))


def _factors(design: Design) -> list[tuple[Ints, Ints, bool]]:
    """For each set of factors: its parameters [width, level] or -1, each row's level, if pooled."""
    by = design.thresholds.by
    keys = [tuple(sorted(term.coding.factors)) for term in design.terms if term.index is not None]
    found = []
    for key in dict.fromkeys(keys + ([(by,)] if by else [])):
        if len(key) == 1:
            row_level, levels = design.columns[key[0]], len(design.factors[key[0]])
        else:
            row_level, first = distinct([design.columns[name] for name in key])
            levels = len(first)
        terms = [term for term in design.terms if tuple(sorted(term.coding.factors)) == key]
        own = np.full((len(terms), levels), -1)
        for k, term in enumerate(terms):
            level = np.zeros(term.size + 1, int)
            level[: term.size] = term.coding.combinations[: term.size, 0]
            if len(key) > 1:
                level[term.index] = row_level
            own[k, level[: term.size]] = design.slices[term.name].start + np.arange(term.size)
        if key == (by,):
            steps = np.arange(design.thresholds.categories.max() - 1)[:, None]
            positions = design.threshold_slice.start + design.thresholds.offsets[:-1] + steps
            own = np.vstack(
                [own, np.where(steps < design.thresholds.categories - 1, positions, -1)]
            )
        found.append((own, row_level, any(term.pooled for term in terms)))
    return found
