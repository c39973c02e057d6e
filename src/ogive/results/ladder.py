"""Predictions on a scale of so many categories that it is all but continuous.

They are made at a *ladder* of its thresholds, and reported as quantiles and as the chances of
exceeding a few *landmarks*.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ogive import limits
from ogive.arrays import Floats, Ints
from ogive.models.categories import Categories
from ogive.models.design import Design
from ogive.models.table import label
from ogive.models.thresholds import Thresholds

QUANTILES = 10, 25, 50, 75, 90  # In percent.
_LANDMARKS, _RUNGS = 10, 120  # They cut the scale into so many even parts,
_END_RUNGS = 24  # and near each end, where values lie far apart, the ladder has so many more.
_DIGITS, _NEAR = range(2, 9), 0.025  # A landmark may move by this share of the scale, to be round.


def is_continuous(design: Design) -> bool:
    return len(design.levels) > limits.LISTED_CATEGORIES


@dataclass(frozen=True, eq=False)
class Ladder:
    levels: Categories

    @cached_property
    def _marks(self) -> tuple[Ints, list[str]]:
        """The roundest numbers that lie near the even cuts."""
        levels = self.levels
        even = np.arange(1, _LANDMARKS) * len(levels) // _LANDMARKS - 1
        for digits in _DIGITS if levels.numbered else ():
            values = [float(f"{score:.{digits}g}") for score in levels.scores[even]]
            at = np.searchsorted(levels.scores, values, side="right") - 1
            if np.abs(at - even).max() <= _NEAR * len(levels):
                return at, list(map(label, values))
        return even, [levels.labels[at] for at in even]

    @property
    def landmarks(self) -> Ints:
        """Thresholds, by their place. That of a category lies just above it."""
        return self._marks[0]

    @property
    def labels(self) -> list[str]:
        return self._marks[1]

    @cached_property
    def rungs(self) -> Ints:
        size = len(self.levels)
        ends = np.geomspace(1, size / _LANDMARKS, _END_RUNGS).astype(int)
        even = np.arange(1, _RUNGS) * size // _RUNGS
        return np.unique([*ends, *even, *size - ends, *self.landmarks + 1]) - 1

    @cached_property
    def bands(self) -> Categories:
        """Those between the rungs, each named by the mean of its scores."""
        means = map(np.mean, np.split(self.levels.scores, self.rungs + 1))
        return Categories(tuple(repr(float(mean)) for mean in means))

    def thresholds(self, every: Thresholds) -> Thresholds:
        offsets, order = np.array([0, len(self.rungs)]), np.arange(len(self.bands))[None]
        return replace(every, offsets=offsets, known=every.known[self.rungs], levels=order)

    @property
    def names(self) -> list[str]:
        above = (f"p_above_{text}" for text in self.labels)
        return [*above, *(f"q_{percent}" for percent in QUANTILES), "expected"]

    def between_landmarks(self, shares: Floats) -> Floats:
        """[row, part, draw], from the bands' shares."""
        starts = np.append(0, np.searchsorted(self.rungs, self.landmarks) + 1)
        return np.add.reduceat(shares, starts, axis=1)

    def reported(self, outcomes: Floats) -> Floats:
        """[row, name, draw], from the bands' shares and the expected answer."""
        below = np.cumsum(outcomes[:, :-1], axis=1)
        above = 1 - below[:, np.searchsorted(self.rungs, self.landmarks)]
        quantiles = [self._quantile(below, percent / 100) for percent in QUANTILES]
        return np.concatenate([above.clip(0, 1), *quantiles, outcomes[:, -1:]], axis=1)

    def _quantile(self, below: Floats, share: float) -> Floats:
        """The CDF is taken to be straight between the rungs."""
        tops = self.levels.scores[np.append(self.rungs, -1)]
        band = np.sum(below[:, :-1] < share, axis=1, keepdims=True).clip(1)
        low, high = (np.take_along_axis(below, at, axis=1) for at in (band - 1, band))
        part = ((share - low) / (high - low + 1e-300)).clip(0, 1)
        return tops[band - 1] + part * (tops[band] - tops[band - 1])
