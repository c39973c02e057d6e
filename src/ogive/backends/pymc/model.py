"""The PyMC model: predictors and likelihood, over the parameters of `coordinates`."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ogive.arrays import Ints
from ogive.backends.pymc.coordinates import Parameters, declare
from ogive.backends.pymc.intervals import LogIntervals, distinct_edges
from ogive.backends.pymc.stable import FLOOR, stable_cdf
from ogive.models.design import Design

_FEW = 4  # A term with up to this many coefficients is quicker as columns than as an index.


def build_model(design: Design) -> pm.Model:
    """The PyMC model, to carry on with by hand.

    The free variables are "raw(...)", all zero at a good start. Each term, each "sd(term)" and
    "thresholds" is a Deterministic, on the scale of the centred and scaled predictors.
    """
    model, parameters = sampled_model(design)
    canonical = parameters.canonical
    with model:
        for name, span in design.slices.items():
            pm.Deterministic(name, canonical[span])
        for name, at in design.sd_positions.items():
            pm.Deterministic(f"sd({name})", canonical[at : at + 1])
        if len(known := design.thresholds.known):
            estimated = pt.as_tensor(known)[np.flatnonzero(design.thresholds.estimated)]
            cuts = pt.set_subtensor(estimated, canonical[design.threshold_slice])
            pm.Deterministic("thresholds", cuts)
    return model


def sampled_model(design: Design) -> tuple[pm.Model, Parameters]:
    """The model with no Deterministic, and its parameters."""
    with pm.Model(model=None) as model:
        parameters = declare(design)
        pm.Potential("log p(raw)", parameters.log_prior)
        if len(design.cells):
            pm.Potential("log p(data)", _log_likelihood(design, parameters))
    return model, parameters


def _predictor(design: Design, parameters: Parameters, name: str) -> TensorVariable:
    """A vector with one value for each row, or one for all."""
    values, offset = parameters.values, design.offset(name)
    total = pt.as_tensor(offset if np.ptp(offset) else offset[:1])
    positions, columns = [], []
    for term in (term for term in design.terms if term.parameter == name):
        at = parameters.place[design.slices[term.name]]
        if term.index is None and term.x is None:
            total += values[at[0]]
        elif term.index is None or term.size <= _FEW:
            positions.append(at)
            columns.append(term.contribution(np.eye(term.size)))
        else:
            x, own = term.contribution(np.ones(term.size)), values[at.take(term.index, mode="clip")]
            total += own if (x == 1).all() else own * x
    if columns:
        total += pt.dot(values[np.concatenate(positions)], np.concatenate(columns))
    return total


def _at(predictor: TensorVariable, rows: Ints) -> TensorVariable:
    return predictor if predictor.type.shape == (1,) else predictor[rows]


def _log_likelihood(design: Design, parameters: Parameters) -> TensorVariable:
    cells, thresholds = design.cells, design.thresholds
    mu, log_sigma, *shape = (_predictor(design, parameters, name) for name in design.parameters)
    inverse = pt.exp(-log_sigma)
    if design.link == "gaussian":
        n = design.row_counts
        mean = np.bincount(cells.row, cells.count * cells.y, len(n)) / np.where(n > 0, n, 1)
        within = np.bincount(cells.row, cells.count * (cells.y - mean[cells.row]) ** 2, len(n))
        return -pt.sum((within + n * (mean - mu) ** 2) * inverse**2 / 2 + n * log_sigma)
    sets = thresholds.row_set[cells.row]
    categories, cut = thresholds.categories[sets], thresholds.offsets[sets] + cells.y
    sides = np.stack(
        [np.where(cells.y > 0, cut - 1, -1), np.where(cells.y < categories - 1, cut, -1)]
    )
    if design.link != "stable":
        intervals = LogIntervals(design.link)
        return intervals.total(parameters.cuts, mu, inverse, cells.row, sides, cells.count * 1.0)
    # Each distinct edge is integrated once. The CDF at the two infinite ends follows them.
    rows, at, low, high = (each for table in distinct_edges(cells.row, sides) for each in table.T)
    z = (parameters.cuts[at] - _at(mu, rows)) * _at(inverse, rows)
    cdf = pt.concatenate([stable_cdf(z, *(_at(each, rows) for each in shape)), np.arange(2.0)])
    p = (1 - categories * FLOOR) * (cdf[high] - cdf[low]) + FLOOR
    return pt.sum(cells.count * pt.log(p))
