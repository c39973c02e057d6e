"""The metric of each block, and the regression of what is non-centred on it."""

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.logdensity.information import Fisher, Matrix
from ogive.backends.gibbs.logdensity.state import State
from ogive.backends.gibbs.logdensity.target import DIFFERENCE, Target
from ogive.backends.gibbs.moves.kernel import Kernel

# How far the observed information may change the expected, relative to it, in any direction.
_CORRECTION = -0.8, 10


def fit_metric(
    kernel: Kernel, fisher: Fisher, expected: Matrix, centre: State, positions: Floats
) -> None:
    """The metric is the information observed at some typical positions, held near the expected.

    The expected information is safely positive, but blind to the answers themselves. Both are of
    the density that the move sees, in which the non-centred effects follow the block.
    """
    target, precision, diagonal = fisher.target, centre.precision, expected.diagonal()
    parameters, effects = kernel.blocks.parameters, kernel.blocks.noncentred
    block, sds = kernel.blocks.noncentred_block, kernel.sds(target)
    # Blocks share no record, so one direction can move the same parameter of them all.
    lengths = (diagonal[parameters] + precision[parameters] + 1e-300) ** -0.5
    directions = np.zeros((target.size, len(parameters)))
    directions[parameters, np.arange(len(parameters))[:, None]] = lengths
    directions[:, [k for k, _ in sds]] = 0
    if len(effects):
        solve = fisher.solver((expected + fisher.diagonal(precision))[effects][:, effects])
        directions[effects] = -solve((expected @ directions)[effects])
        if target.layout.predictors > 1:  # How a sigma moves each mu depends on its answers.
            missed = target.observed_information(positions, directions)
            directions[effects] -= solve((missed + precision[:, None] * directions)[effects])
    slopes = directions[effects].T / lengths[:, block]
    total = diagonal[effects] + precision[effects]
    kernel.information, kernel.regression = diagonal[effects], slopes * total
    explained = np.sum(kernel.regression * centre.position[parameters][:, block], axis=0)
    kernel.intercept = centre.position[effects] * total - explained

    product = expected @ directions
    on_effects = product[effects].T + precision[effects] * directions[effects].T
    metric = np.array([_by_block(slopes, row, block, lengths.shape[1]) for row in on_effects])
    metric = (metric + product[parameters].transpose(2, 0, 1)) / lengths[:, None]
    for k, pooled in sds:
        # A normal variance's information in its log SD, shrunk by how well each effect is known.
        reliability, j = kernel.information[pooled] / total[pooled], parameters[k, 0]
        of_log = np.sum(2 * reliability**2 + 0.2 * reliability * (1 - reliability)) + 1
        metric[k, k] = diagonal[j] + of_log * (centre.derivative[j] / centre.value[j]) ** 2
        lengths[k] = metric[k, k] ** -0.5
    observed = _observed(kernel, target, positions, DIFFERENCE * lengths)
    change = np.nan_to_num(observed - metric, posinf=0, neginf=0)
    kernel.metric = metric + _bounded(change, metric, precision[parameters])


def _by_block(matrix: Floats, vector: Floats, block: Ints, count: int) -> Floats:
    """matrix @ vector over each block's effects: [row, block]."""
    if count == 1:
        return (matrix @ vector)[:, None]
    return np.array([np.bincount(block, row * vector, count) for row in matrix])


def _observed(kernel: Kernel, target: Target, positions: Floats, steps: Floats) -> Floats:
    """Minus the mean Hessian [width, width, block], by differences of the move's gradient."""
    parameters, effects = kernel.blocks.parameters, kernel.blocks.noncentred
    (width, count), block = parameters.shape, kernel.blocks.noncentred_block
    sds, total = kernel.sds(target), np.zeros((width, width, count))

    def gradient(state: State) -> tuple[Floats, Floats]:
        """Without the blocks' normal priors; and the effects' derivatives [width, effect]."""
        x, precision = state.position[parameters], state.precision[effects]
        result = state.gradient[parameters] + state.precision[parameters] * x
        variance = 1 / (kernel.information + precision)
        derivatives = kernel.regression * variance
        for k, pooled in sds:
            j, v = parameters[k, 0], variance[pooled]
            mean = v * (kernel.intercept[pooled] + x[:, 0] @ kernel.regression[:, pooled])
            of_log_sd = v * precision[pooled] * state.derivative[j] / state.value[j]
            derivatives[k, pooled] = of_log_sd * (state.position[effects[pooled]] + mean)
            result[k] += of_log_sd.sum()  # From the Jacobian.
        return result + _by_block(derivatives, state.gradient[effects], block, count), derivatives

    for position, state in zip(positions, target.visit(positions), strict=True):
        before, derivatives = gradient(state)
        for k, step in enumerate(steps):
            state.position[:] = position
            state.position[parameters[k]] += step
            state.position[effects] += derivatives[k] * step[block]
            target.logdensity(state)
            total[k] += (before - gradient(state)[0]) / step
    total[:, parameters > target.positions[-1]] = 0  # The padding has no likelihood.
    return total / len(positions)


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
