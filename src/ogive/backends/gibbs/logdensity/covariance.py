"""The prior of correlated effects, as that of independent ones plus *couplings*.

With the SDs s and the correlations R, a group's effects b have the precision W = inv(s R s). Each
keeps the precision 1 / s^2 of an independent effect, and for each pair j >= k the log prior loses
coupling[j, k] b[j] b[k]: that is W[j, k], and on the diagonal (W[j, j] - 1 / s[j]^2) / 2.

A correlation's u is the atanh of a partial correlation, given the earlier terms. Under LKJ those
are independent (Lewandowski, Kurowicka & Joe 2009).
"""

import math

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.simd.compiler import inline, routine
from ogive.backends.gibbs.simd.pointers import Pointer, Record, at
from ogive.models.design import Design

_COVARIANCE = np.dtype(
    [
        ("terms", int),
        ("groups", int),
        ("start", int),  # The position of its effects [term, group],
        ("sd", int),  # of its SDs,
        ("cor", int),  # and of its correlations.
        ("row", int),  # That of the first SD's prior, in Priors.table.
        ("eta", float),
    ]
)


def tabulate_covariances(design: Design, kind: Ints) -> Record:
    rows = []
    for one in design.correlations:
        effects, sd = design.slices[one.terms[0]], design.sd_positions[one.terms[0]]
        places = effects.start, sd, design.layout[one.names[0]].start, kind[sd]
        rows.append((len(one.terms), effects.stop - effects.start, *places, one.prior.shape))
    return np.array(rows, _COVARIANCE)


def effect_positions(covariance: Record) -> Ints:
    """[term, group]"""
    terms, groups = covariance["terms"], covariance["groups"]
    return covariance["start"] + np.arange(terms * groups).reshape(terms, groups)


def coupled_pairs(covariances: Record) -> Ints:
    """[pair, the positions of its later and its earlier effect, and the slot of its coupling]"""
    pairs = [np.empty((0, 3), int)]
    for one in covariances:
        effects = effect_positions(one)
        for j, k in zip(*np.tril_indices(len(effects)), strict=True):
            slot = coupling_slot.py_func(one["sd"], one["cor"], j, k)
            pairs.append(np.column_stack(np.broadcast_arrays(effects[j], effects[k], slot)))
    return np.concatenate(pairs)


def unconstrain_correlations(matrix: Floats) -> Floats:
    factor = np.linalg.cholesky(matrix)
    left = np.cumsum(factor[:, ::-1] ** 2, axis=1)[:, ::-1]  # Of each row's unit length.
    below = np.tril_indices(len(matrix), -1)
    return np.arctanh(factor[below] / np.sqrt(left[below]))


@inline
def coupling_slot(sd: int, cor: int, j: int, k: int) -> int:
    """In State.coupling: the position of the SD if j = k, and else that of the correlation."""
    return sd + j if j == k else cor + j * (j - 1) // 2 + k


@routine
def set_couplings(
    covariance: Record, u: Pointer, value: Pointer, coupling: Pointer, work: Pointer
) -> float:
    """Set them and the correlations. Returns the log prior of u, less groups * log det(R) / 2."""
    size, sd, cor = covariance.terms, covariance.sd, covariance.cor
    factor, inverse, total = work, at(work, size * size), 0.0  # R's Cholesky factor.
    for j in range(size):
        left = 1.0
        for k in range(j):
            partial = u[coupling_slot(sd, cor, j, k)]
            factor[j * size + k] = left * math.tanh(partial)
            left /= math.cosh(partial)
            total -= (2 * covariance.eta + size - 2 - k) * math.log(math.cosh(partial))
        factor[j * size + j] = left
        total -= covariance.groups * math.log(left)
        for k in range(j + 1):
            entry = 1.0 if j == k else 0.0
            for i in range(k, j):
                entry -= factor[j * size + i] * inverse[i * size + k]
            inverse[j * size + k] = entry / left
    for j in range(size):
        for k in range(j + 1):
            slot, correlation, precision = coupling_slot(sd, cor, j, k), 0.0, 0.0
            for i in range(k + 1):
                correlation += factor[j * size + i] * factor[k * size + i]
            for i in range(j, size):
                precision += inverse[i * size + j] * inverse[i * size + k]
            if j == k:
                precision = (precision - 1) / 2
            else:
                value[slot] = correlation
            coupling[slot] = precision / (value[sd + j] * value[sd + k])
    return total


@routine
def set_products(covariance: Record, value: Pointer, products: Pointer) -> None:
    """In each coupling's slot, the sum of what it multiplies."""
    groups, effects = covariance.groups, at(value, covariance.start)
    for j in range(covariance.terms):
        for k in range(j + 1):
            total = 0.0
            for g in range(groups):
                total += effects[j * groups + g] * effects[k * groups + g]
            products[coupling_slot(covariance.sd, covariance.cor, j, k)] = total


@routine
def coupled_energy(covariance: Record, coupling: Pointer, products: Pointer) -> float:
    total = 0.0
    for j in range(covariance.terms):
        for k in range(j + 1):
            slot = coupling_slot(covariance.sd, covariance.cor, j, k)
            total += coupling[slot] * products[slot]
    return total
