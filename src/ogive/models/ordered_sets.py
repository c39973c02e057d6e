"""`OrderedSets`: the sets of increasing values on which the thresholds' prior is stated.

As a rule they are the sets of thresholds themselves. Under a structure they are the estimated
thresholds alone. Thresholds that need no order are sets of one. With cs() in the cumulative family
there is a set for each level, or for each end of a number. Samplers move in these sets.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.models.terms import NominalTerm
from ogive.models.thresholds import Thresholds


@dataclass(frozen=True, eq=False)
class OrderedSets:
    sets: Thresholds  # Their rule, offsets, known values and prior.
    origin: Ints  # For each of their values, the Design's threshold that it is, or is a copy of.
    positions: Ints  # The canonical parameters that the estimated values determine, one for one.
    mixing: Floats | None = None  # [set, set]: from rows of those parameters to the sets.

    def values(self, canonical: Floats) -> Floats:
        """The estimated ones [..., value], from canonical parameters [..., size]."""
        return self._mixed(self.mixing, canonical[..., self.positions])

    def parameters(self, values: Floats) -> Floats:
        """The inverse: the canonical parameters at `positions`."""
        return self._mixed(None if self.mixing is None else np.linalg.inv(self.mixing), values)

    @staticmethod
    def _mixed(matrix: Floats | None, values: Floats) -> Floats:
        if matrix is None:
            return values
        return (matrix @ values.reshape(*values.shape[:-1], len(matrix), -1)).reshape(values.shape)


def ordered_sets(
    thresholds: Thresholds,
    ordered: bool,
    nominal: Sequence[NominalTerm],
    layout: Mapping[str, slice],
) -> OrderedSets:
    positions = np.r_[layout.get("thresholds", slice(0, 0))]
    if ordered and not (thresholds.structure or nominal):
        return OrderedSets(thresholds, np.arange(len(thresholds.known)), positions)
    origin, offsets = np.flatnonzero(thresholds.estimated), thresholds.estimated_offsets
    mixing = nominal[0].to_sets if nominal else None
    if mixing is not None:
        effects = np.column_stack([np.r_[layout[term.name]] for term in nominal])
        offsets = len(origin) * np.arange(len(mixing) + 1)
        origin, positions = np.tile(origin, len(mixing)), np.append(positions, effects)
    elif not ordered:
        offsets = np.arange(len(origin) + 1)
    sets = replace(thresholds, offsets=offsets, known=np.full(len(origin), np.nan), structure="")
    return OrderedSets(sets, origin, positions, mixing)
