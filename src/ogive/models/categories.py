"""`Categories`: the response's scale, as every step after reading the table knows it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive.arrays import Floats
from ogive.errors import ModelError, listing
from ogive.models.coding import Factor
from ogive.models.table import as_number, coded_factor, key, label


@dataclass(frozen=True)
class Categories(Factor):
    """The categories, lowest first, with their labels and codes; and what means no answer."""

    missing: tuple[str, ...] = ()  # As `table.key` spells them.

    @classmethod
    def of(cls, order: Iterable[object], labelled: dict[str, str]) -> Categories:
        """From values that are each a code or a label. `labelled` has the labels by code."""
        values = list(order)
        by_key = {key(text): code for code, text in labelled.items()}
        by_key |= {key(code): code for code in labelled}
        numbers = [math.nan if isinstance(value, bool) else as_number(value) for value in values]
        texts = map(label, values if np.isnan(numbers).any() else numbers)
        codes = [by_key.get(key(text), text) for text in texts]
        if len(set(map(key, codes))) < len(codes):
            raise ModelError(f"The levels {listing(values)} repeat a category; list each once.")
        found = coded_factor(codes, labelled)
        return cls(found.labels, found.numeric, found.codes)

    @cached_property
    def numbered(self) -> bool:
        """Whether the categories are stored as numbers that rise with them. Others are just ids."""
        return bool(len(self) and (np.diff(self._numbers) > 0).all())

    @cached_property
    def scores(self) -> Floats:
        """What each category counts for in an average: its own number, or else its place."""
        return self._numbers if self.numbered else np.arange(1.0, len(self) + 1)

    @cached_property
    def positions(self) -> Floats:
        """Where the categories lie on the latent scale: at their scores, if evenly spaced."""
        steps = np.diff(self.scores)
        even = np.abs(steps - steps[0]).max() <= 1e-6 * steps[0]
        return self.scores if even else np.arange(1.0, len(self) + 1)

    @property
    def _numbers(self) -> Floats:
        return np.array([as_number(text) for text in self.codes or self.labels])
