"""The metric of each block, and the regression of what is non-centred on it."""

import numpy as np

from ogive.arrays import Floats
from ogive.backends.gibbs.logdensity.conditional import Blocks
from ogive.backends.gibbs.logdensity.information import Fisher, Matrix
from ogive.backends.gibbs.logdensity.state import State
from ogive.backends.gibbs.logdensity.target import Target
from ogive.backends.gibbs.moves.kernel import Kernel
from ogive.backends.gibbs.moves.noncentred import Noncentring

# How far the observed information may change the expected, relative to it, in any direction.
_CORRECTION = -0.8, 10
_HALF_KNOWN = 0.2  # An effect that the data only half determine says so much more of its SD.


def fit_metric(
    kernel: Kernel, fisher: Fisher, expected: Matrix, centre: State, positions: Floats
) -> None:
    """The metric is the information observed at some typical positions, held near the expected.

    The expected information is safely positive, but blind to the answers themselves. Both are of
    the density that the move sees, in which the non-centred effects follow the block.
    """
    target, precision, diagonal = fisher.target, centre.precision, expected.diagonal()
    blocks, sds = kernel.blocks, kernel.sds
    parameters, effects, block = blocks.parameters, blocks.noncentred, blocks.noncentred_block
    # Blocks share no record, so one direction can move the same parameter of them all.
    lengths = (diagonal[parameters] + precision[parameters] + 1e-300) ** -0.5
    directions = np.zeros((target.size, len(parameters)))
    directions[parameters, np.arange(len(parameters))[:, None]] = lengths
    directions[:, [k for k, _ in sds]] = 0
    if len(effects):
        solve = fisher.solver((expected + fisher.prior(centre))[effects][:, effects])
        directions[effects] = -solve((expected @ directions)[effects])
        if target.layout.predictors > 1:  # How a sigma moves each mu depends on its answers.
            missed = target.observed_information(positions, directions)
            directions[effects] -= solve((missed + target.prior_times(centre, directions))[effects])
    total = diagonal[effects] + precision[effects]
    slope = directions[effects].T / lengths[:, block]
    regression = slope * total
    explained = np.sum(regression * centre.position[parameters][:, block], axis=0)
    intercept, sd = centre.position[effects] * total - explained, np.full(len(effects), -1)

    of_priors = target.prior_times(centre, directions)
    metric = _quadratic_form(blocks, expected @ directions, directions, lengths, of_priors)
    for k, pooled in sds:
        sd[pooled] = k
        # A normal variance's information in its log SD, shrunk by how well each effect is known.
        reliability, j = diagonal[effects[pooled]] / total[pooled], parameters[k, 0]
        of_log = np.sum(2 * reliability**2 + _HALF_KNOWN * reliability * (1 - reliability)) + 1
        metric[k, k] = diagonal[j] + of_log * (centre.derivative[j] / centre.value[j]) ** 2
        lengths[k] = directions[j, k] = metric[k, k, 0] ** -0.5
    kernel.noncentring = Noncentring(bool(sds), sd, regression, slope, diagonal[effects], intercept)
    if sds:
        each = [_with_sds(kernel, target, s, directions, lengths) for s in target.visit(positions)]
        observed = np.nan_to_num(np.mean(each, axis=0), posinf=0, neginf=0)
    else:
        product = target.observed_information(positions, directions)
        observed = _quadratic_form(blocks, product, directions, lengths, of_priors)
    kernel.metric = metric + _bounded(observed - metric, metric, precision[parameters])


def _quadratic_form(
    blocks: Blocks, product: Floats, directions: Floats, lengths: Floats, of_priors: Floats
) -> Floats:
    """D' (H + the effects' priors) D as [width, width, block], for unit steps, from H D and W D."""
    effects, block, count = blocks.noncentred, blocks.noncentred_block, lengths.shape[1]
    left = directions[effects].T / lengths[:, block]
    right = (product[effects] + of_priors[effects]).T / lengths[:, block]
    form = product[blocks.parameters].transpose(0, 2, 1) / lengths
    if count == 1:
        return form + (left @ right.T)[..., None]
    return form + [[np.bincount(block, a * b, count) for b in right] for a in left]


def _with_sds(
    kernel: Kernel, target: Target, state: State, directions: Floats, lengths: Floats
) -> Floats:
    """The observed information of a block that holds SDs, which its effects follow along curves."""
    parameters, effects = kernel.blocks.parameters[:, 0], kernel.blocks.noncentred
    form = kernel.noncentring
    variance = 1 / (form.information + state.precision[effects])
    mean = variance * (form.intercept + state.position[parameters] @ form.regression)
    shrinkage, slopes = variance * state.precision[effects], form.regression * variance
    bending = np.zeros((len(parameters), len(parameters)))  # Its Hessian from the curves alone.
    for k, pooled in kernel.sds:
        of_log = state.derivative[parameters[k]] / state.value[parameters[k]]
        gradient, m = state.gradient[effects[pooled]], mean[pooled]
        first = shrinkage[pooled] * of_log  # The derivatives of log sqrt(v) in the SD's u.
        second = first * (2 * first - 3 * of_log)
        shifted = state.position[effects[pooled]] + m
        bending[k] = bending[:, k] = bending[k] + slopes[:, pooled] @ (2 * first * gradient)
        bending[k, k] = gradient @ (second * shifted + first**2 * (shifted + 2 * m)) + second.sum()
        slopes[k, pooled] = first * shifted
    directions[effects] = (slopes * lengths).T
    product = target.observed_information(state.position[None], directions)
    of_priors = target.prior_times(state, directions)
    straight = _quadratic_form(kernel.blocks, product, directions, lengths, of_priors)
    return straight - bending[..., None]


def _bounded(change: Floats, metric: Floats, precision: Floats) -> Floats:
    """The change, with its eigenvalues relative to the whole metric clipped."""
    whole = metric.transpose(2, 0, 1) + np.eye(len(metric)) * precision.T[:, None]
    size = np.sqrt(np.abs(np.einsum("bkk->bk", whole)))[..., None]
    values, vectors = np.linalg.eigh(whole / size / size.mT)
    scales = np.sqrt(np.maximum(values, 1e-14))[:, None]
    root, inverse = size * vectors * scales, (vectors / size / scales).mT
    change = inverse @ change.transpose(2, 0, 1) @ inverse.mT
    values, vectors = np.linalg.eigh((change + change.mT) / 2)
    root = root @ vectors
    return ((root * np.clip(values, *_CORRECTION)[:, None]) @ root.mT).transpose(1, 2, 0)
