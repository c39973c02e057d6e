"""`Correlation`: the LKJ correlations between the group terms of one (1 + x | g)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.models.parameters import Parameter, Values
from ogive.models.prior import Prior


@dataclass(frozen=True, eq=False)
class Correlation:
    """Each term keeps its own SD and normal prior. This is the Gaussian copula between them."""

    terms: tuple[str, ...]  # Neighbours among a Design's terms, on the same groups.
    prior: Prior  # Its `shape` is LKJ's eta.

    @cached_property
    def pairs(self) -> tuple[Ints, Ints]:
        """The later and the earlier term of each correlation, row by row."""
        later, earlier = np.tril_indices(len(self.terms), -1)
        return later, earlier

    @cached_property
    def names(self) -> list[str]:
        return [f"cor({self.terms[k]}, {self.terms[j]})" for j, k in zip(*self.pairs, strict=True)]

    @property
    def sd_names(self) -> list[str]:
        return [f"sd({name})" for name in self.terms]

    @property
    def unknowns(self) -> tuple[Parameter, ...]:
        return tuple(Parameter(name, (), "correlation", self.prior) for name in self.names)

    def sds(self, values: Values) -> Floats:
        """[..., term]"""
        return np.stack([values[name] for name in self.sd_names], axis=-1)

    def matrix(self, values: Values) -> Floats:
        """[..., term, term]"""
        each = np.stack([values[name] for name in self.names], axis=-1)
        matrix = np.tile(np.eye(len(self.terms)), (*each.shape[:-1], 1, 1))
        matrix[..., *self.pairs] = matrix[..., *self.pairs[::-1]] = each
        return matrix

    def log_prior(self, values: Values) -> Floats:
        """What the correlations add to the log prior of independent effects: [...]."""
        z = (
            np.stack([values[name] for name in self.terms], axis=-1)
            / self.sds(values)[..., None, :]
        )
        sizes, directions = np.linalg.eigh(np.nan_to_num(self.matrix(values), nan=1.0))
        is_valid = sizes[..., 0] > 0
        sizes = np.where(is_valid[..., None], sizes, 1.0)
        squares = ((z @ directions) ** 2).sum(axis=-2)
        power = self.prior.shape - 1 - z.shape[-2] / 2
        total = (power * np.log(sizes) - squares * (1 / sizes - 1) / 2).sum(axis=-1)
        return np.where(is_valid, total, -np.inf)

    def draw_prior(self, draws: int, rng: np.random.Generator) -> Values:
        """By the onion method (Lewandowski, Kurowicka & Joe 2009)."""
        size = len(self.terms)
        factor = np.tile(np.eye(size), (draws, 1, 1))
        for row in range(1, size):
            explained = rng.beta(row / 2, self.prior.shape + (size - 1 - row) / 2, (draws, 1))
            direction = rng.standard_normal((draws, row))
            direction /= np.linalg.norm(direction, axis=1, keepdims=True)
            factor[:, row, : row + 1] = np.hstack(
                [direction * explained**0.5, (1 - explained) ** 0.5]
            )
        return dict(zip(self.names, (factor @ factor.mT)[:, *self.pairs].T, strict=True))

    def correlated(self, values: Values, independent: Values) -> Values:
        """Each term's independent effects [..., group], given these correlations."""
        sds = self.sds(values)[..., None, :]
        sizes, directions = np.linalg.eigh(self.matrix(values))  # Unlike Cholesky, safe at 1.
        root = directions * np.sqrt(np.maximum(sizes, 0))[..., None, :]
        z = np.stack([independent[name] for name in self.terms], axis=-1) / sds
        return dict(zip(self.terms, np.moveaxis(z @ root.mT * sds, -1, 0), strict=True))

    def transform(self, values: Values, matrix: Floats) -> None:
        """In place, give the SDs and the correlations of `matrix` times a group's effects."""
        sds = self.sds(values)
        covariance = matrix @ (self.matrix(values) * sds[..., None] * sds[..., None, :]) @ matrix.T
        sds = np.sqrt(np.einsum("...kk->...k", covariance))
        for at, name in enumerate(self.sd_names):
            values[name][...] = sds[..., at]
        for name, j, k in zip(self.names, *self.pairs, strict=True):
            values[name][...] = covariance[..., j, k] / (sds[..., j] * sds[..., k])
