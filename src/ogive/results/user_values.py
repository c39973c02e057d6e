"""Draws in the user's units, made a few parameters at a time so that no second copy is kept."""

from typing import Any

import numpy as np

from ogive._runtime.threads import in_threads
from ogive.arrays import Floats, Ints, chunks
from ogive.models.design import Design
from ogive.models.outputs import recentred, sigma_slice, to_user


def in_user_units(design: Design, canonical: Floats, at: Ints | slice = slice(None)) -> Floats:
    """Those of the parameters `at`, from canonical draws [..., parameter]."""
    flat = canonical.reshape(-1, design.size)
    user = np.empty((len(flat), len(np.arange(design.size)[at])))

    def work(part: slice) -> None:
        user[part] = to_user(design, flat[part])[:, at]

    if user.size:
        list(in_threads(work, chunks(len(flat), design.size, 250_000)))
    return user.reshape(*canonical.shape[:-1], user.shape[1])


class UserValues:
    """Stands for the array [..., parameter], where only slices of the parameters are taken."""

    def __init__(self, design: Design, canonical: Floats) -> None:
        self.shape, self._canonical = canonical.shape, canonical
        self._mixed = recentred(design)  # Each of the others depends on one parameter alone.
        self._of_mixed = in_user_units(design, canonical, self._mixed)
        self._spread, self._is_sigma = np.ones(design.size), np.zeros(design.size, bool)
        for unknown in design.unknowns:
            self._spread[design.layout[unknown.name]] = unknown.spread
        self._is_sigma[sigma_slice(design)] = True

    def __getitem__(self, key: tuple[Any, slice]) -> Floats:
        part = key[-1]
        user = self._canonical[..., part] / self._spread[part]
        np.exp(user, out=user, where=self._is_sigma[part])
        mixed = slice(*np.searchsorted(self._mixed, [part.start, part.stop]))
        user[..., self._mixed[mixed] - part.start] = self._of_mixed[..., mixed]
        return user
