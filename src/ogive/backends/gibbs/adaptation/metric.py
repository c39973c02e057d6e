"""The metric of each block, and the surrogate for the move of its pools."""

import numpy as np

from ogive.arrays import Floats
from ogive.backends.gibbs.adaptation.noncentring import fit_noncentring, follow_block
from ogive.backends.gibbs.adaptation.pools import fit_pools
from ogive.backends.gibbs.adaptation.probing import probe
from ogive.backends.gibbs.chains import Chains
from ogive.backends.gibbs.logdensity.conditional import Blocks
from ogive.backends.gibbs.logdensity.information import Matrix
from ogive.backends.gibbs.logdensity.state import State
from ogive.backends.gibbs.logdensity.target import DIFFERENCE
from ogive.backends.gibbs.moves.kernel import Kernel

# How far the observed information may change the expected, relative to it, in any direction.
_CORRECTION = -0.8, 10
_HALF_KNOWN = 0.2  # An effect that the data only half determine says so much more of its SD.


def fit_metric(
    chains: Chains,
    kernel: Kernel,
    expected: Matrix,
    centre: State,
    positions: Floats,
    there: Matrix = None,
) -> None:
    """The metric is the information observed at some typical positions, held near the expected.

    The expected information is safely positive, but blind to the answers themselves. Both are of
    the density that the move sees, in which the non-centred effects follow the block. Given the
    expected information `there`, at those same positions, the luck of their choice cancels.
    """
    target, precision, diagonal = chains.fisher.target, centre.precision, expected.diagonal()
    blocks, parameters = kernel.blocks, kernel.blocks.parameters
    effects, (width, count) = blocks.noncentred, parameters.shape
    # Blocks share no record, so one direction can move the same parameter of them all.
    lengths = (diagonal[parameters] + precision[parameters] + 1e-300) ** -0.5
    units = np.zeros((target.size, width))
    units[parameters, np.arange(width)[:, None]] = 1
    directions = units.copy()
    directions[parameters] *= lengths[..., None]
    directions[:, [k for k, _ in kernel.sds]] = 0
    if len(effects):
        follow_block(kernel, chains.fisher, expected, centre, positions, directions)
    slope = directions[effects].T / lengths[:, blocks.noncentred_block]
    fit_noncentring(kernel, target.design, expected, centre, slope)

    of_priors = target.prior_times(centre, directions)
    metric = _quadratic_form(blocks, expected @ directions, slope, lengths, of_priors)
    information = kernel.noncentring.information
    for k, pooled in kernel.sds:
        # A normal variance's information in its log SD, shrunk by how well each effect is known.
        reliability = information[pooled] / (information[pooled] + precision[effects[pooled]])
        of_log = np.sum(2 * reliability**2 + _HALF_KNOWN * reliability * (1 - reliability)) + 1
        j = parameters[k, 0]
        metric[k, k] = diagonal[j] + of_log * (centre.derivative[j] / centre.value[j]) ** 2
        lengths[k] = metric[k, k, 0] ** -0.5

    # Signs that alternate keep the fine coordinates' differences from adding up.
    fine = DIFFERENCE * (-1.0) ** blocks.fine
    found = probe(chains, kernel, positions, np.append(DIFFERENCE * lengths, fine))
    falls = np.nan_to_num(found.gradients[0] - found.gradients[1:], posinf=0, neginf=0)
    observed = falls[:width, : width * count].reshape(width, width, count).swapaxes(0, 1)
    typical = centre._replace(precision=found.precision, coupling=found.coupling)
    priors = target.prior_times(typical, units)[parameters].transpose(0, 2, 1)
    observed = observed / (DIFFERENCE * lengths) - priors
    if there is not None:
        observed += _quadratic_form(
            blocks, (expected - there) @ directions, slope, lengths, 0 * units
        )
    kernel.metric = metric + _bounded(observed - metric, metric, precision[parameters])
    kernel.fine_metric = 1 + np.clip(falls[-1, width * count :] / fine - 1, *_CORRECTION)
    if kernel.moves_pools:
        fit_pools(kernel, target, found, positions)


def _quadratic_form(
    blocks: Blocks, product: Floats, slope: Floats, lengths: Floats, of_priors: Floats
) -> Floats:
    """D' (H + the effects' priors) D as [width, width, block], for unit steps, from H D and W D."""
    effects, block, count = blocks.noncentred, blocks.noncentred_block, lengths.shape[1]
    right = (product[effects] + of_priors[effects]).T / lengths[:, block]
    form = product[blocks.parameters].transpose(0, 2, 1) / lengths
    if count == 1:
        return form + (slope @ right.T)[..., None]
    return form + [[np.bincount(block, a * b, count) for b in right] for a in slope]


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
