"""Where things lie in the sweep's parameter vector.

As a rule it is the canonical one with the known thresholds put back in. Where thresholds follow a
structure, or cs() must keep them in order, the canonical slots hold the Design's `ordered_sets`
instead, and what the likelihood reads comes after them, *tied* to those by a linear map. Last is
one *spare* slot that stays 0, for rows at a factor's baseline.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ogive.arrays import Ints
from ogive.backends.gibbs.logdensity.bins import Bins, tabulate_bins
from ogive.backends.gibbs.simd.compiler import routine
from ogive.backends.gibbs.simd.pointers import Pointer, Record
from ogive.models.design import Design

_TIE = np.dtype([("target", int), ("source", int), ("weight", float)])


class Slots(NamedTuple):
    free: Ints  # For each canonical parameter, a slot that the sampler moves,
    values: Ints  # and the one that has its value.
    sets: Ints  # Those of the ordered sets' values.
    thresholds: int  # The first of all the thresholds, as the likelihood reads them.
    spare: int
    ties: Record
    bins: Bins


def slots_of(design: Design) -> Slots:
    thresholds, ordered, size = design.thresholds, design.ordered_sets, design.size
    start, count = design.threshold_slice.start, len(thresholds.known)
    free, sets = np.arange(size), start + np.arange(len(ordered.origin))
    bins = tabulate_bins(design)
    if thresholds.structure:
        ties = _ties(thresholds.ties, size + np.arange(count), sets)
        return Slots(free, free, sets, size, size + count, ties, bins)
    if ordered.mixing is not None:
        sets, values = np.append(sets[:count], np.sort(ordered.positions[count:])), free.copy()
        values[sets] = size + np.arange(len(sets))
        matrix = sparse.kron(np.linalg.inv(ordered.mixing), sparse.eye_array(count))
        ties = _ties(matrix, values[ordered.positions], sets)
        return Slots(free, values, sets, size, size + len(sets), ties, bins)
    free[start:] = start + np.flatnonzero(thresholds.estimated)
    return Slots(free, free, sets, start, start + count, np.empty(0, _TIE), bins)


def _ties(matrix: sparse.sparray, targets: Ints, sources: Ints) -> Record:
    rows, columns, weights = sparse.find(matrix)
    ties = np.empty(len(weights), _TIE)
    ties["target"], ties["source"], ties["weight"] = targets[rows], sources[columns], weights
    return ties


@routine
def clear_targets(ties: Record, values: Pointer) -> None:
    for t in range(len(ties)):
        values[ties[t].target] = 0.0


@routine
def tie(ties: Record, values: Pointer) -> None:
    """Set the targets from their sources."""
    clear_targets(ties, values)
    for t in range(len(ties)):
        values[ties[t].target] += ties[t].weight * values[ties[t].source]


@routine
def pass_back(ties: Record, score: Pointer) -> None:
    """Add the targets' derivatives to their sources'."""
    for t in range(len(ties)):
        score[ties[t].source] += ties[t].weight * score[ties[t].target]
