"""The normal surrogate of the groups' likelihood for a covariance's move, and its summary."""

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.backends.gibbs.logdensity.information import Matrix
from ogive.backends.gibbs.logdensity.state import State
from ogive.backends.gibbs.logdensity.target import Target
from ogive.backends.gibbs.moves.covariance import Groups, Surrogate

_HALVINGS = 3  # Of the groups, into clusters that the data inform alike.


def fit_surrogate(
    surrogate: Surrogate, target: Target, expected: Matrix, centre: State, positions: Floats
) -> None:
    """Match the log-likelihood's mean curvature and slope, so that its errors average to zero."""
    effects = surrogate.effects
    lengths = (expected.diagonal()[effects] + centre.precision[effects]) ** -0.5
    directions = np.zeros((target.size, len(effects)))
    directions[effects, np.arange(len(effects))[:, None]] = lengths
    observed = target.observed_information(positions, directions)[effects.T] / lengths.T[:, None]
    information = _positive((observed + observed.mT) / 2)
    each = [
        np.matvec(information, state.value[effects.T]) + state.score[effects.T]
        for state in target.visit(positions)
    ]
    natural = np.nan_to_num(np.mean(each, axis=0), posinf=0, neginf=0)
    surrogate.groups = surrogate.summary = _groups(information, natural, np.ones(len(natural)))
    prior = target.prior_times(centre, directions)[effects[:, 0]] / lengths[:, 0]
    surrogate.typical = (information + prior).transpose(1, 2, 0)
    if len(natural) > len(effects) * 2**_HALVINGS:
        surrogate.summary = _summary(information, natural, prior)


def _summary(information: Floats, natural: Floats, prior: Floats) -> Groups:
    """Made-up groups whose effects have the same sums of variances and of squared means.

    So at this `prior` precision, their marginal density has the gradient of the real groups' own.
    A cluster shares one information, and has a made-up group for each column of a square root.
    """
    variances, size = np.linalg.inv(information + prior), len(prior)
    means, root = np.matvec(variances, natural), _root(prior)
    shrinkage = (root.T @ variances @ root).reshape(len(means), -1)
    clusters = [np.arange(len(means))]
    for _ in range(_HALVINGS):
        clusters = [half for cluster in clusters for half in _halves(shrinkage, cluster)]
    precisions = np.linalg.inv([variances[cluster].mean(axis=0) for cluster in clusters])
    roots = _root(np.array([means[cluster].T @ means[cluster] for cluster in clusters]))
    weights = np.repeat([len(cluster) / size for cluster in clusters], size)
    shared = np.repeat(_positive(precisions - prior), size, axis=0)
    return _groups(shared, np.concatenate((precisions @ roots).mT), weights)


def _halves(points: Floats, cluster: Ints) -> list[Ints]:
    """Cut across the direction in which they vary the most."""
    centred = points[cluster] - points[cluster].mean(axis=0)
    direction = np.linalg.eigh(centred.T @ centred)[1][:, -1]
    return np.array_split(cluster[np.argsort(centred @ direction, kind="stable")], 2)


def _root(symmetric: Floats) -> Floats:
    """R for which R R' is the matrix, less any negative part."""
    values, vectors = np.linalg.eigh(symmetric)
    return vectors * np.sqrt(np.maximum(values, 0))[..., None, :]


def _positive(symmetric: Floats) -> Floats:
    root = _root(symmetric)
    return root @ root.mT


def _groups(information: Floats, natural: Floats, weight: Floats) -> Groups:
    """From arrays by group."""
    return Groups(len(weight), information.transpose(1, 2, 0), natural.T, weight)
