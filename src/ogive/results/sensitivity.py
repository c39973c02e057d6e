"""Which estimates the prior decides."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ogive.arrays import Bools, Floats, chunks
from ogive.models.design import Design
from ogive.models.prior import Prior
from ogive.models.reference import log_kernel
from ogive.threads import in_threads

_KEPT = 0.4  # The posterior keeps at least this share of the prior's SD,
_POOLED_KEPT = 0.7  # or of its population's, if it is a group's pooled effect;
_PULL = 0.5  # or counting the prior twice would move the mean by this many posterior SDs.


def prior_decides(design: Design, values: Floats) -> Bools:
    """A flag for each canonical parameter, from draws [draw, parameter]."""
    values = values[:: max(1, len(values) // 1000)]
    flags = np.zeros(design.size, bool)
    for term in design.terms:
        own = design.slices[term.name]
        if term.coding.grouped:
            sd = term.prior.scale
            if term.pooled:
                at = design.sd_positions[term.name]
                flags[at], sd = _decided(term.prior, values[:, [at]])[0], values[:, at].mean()
            flags[own] = _in_parts(lambda x: x.std(axis=0), values[:, own]) > _POOLED_KEPT * sd
        else:
            flags[own] = _in_parts(partial(_decided, term.prior), values[:, own])
    thresholds = design.thresholds
    if thresholds.estimated.any():
        prior = thresholds.prior
        if thresholds.rule == "pinned" and prior.family in ("uniform", "logistic_normal"):
            prior = Prior("uniform", lower=thresholds.known[0], upper=thresholds.known[-1])
        elif prior.family == "logistic_normal":  # Each lies between two ends that have this prior.
            prior = Prior("normal", prior.loc, prior.scale)
        elif prior.family == "dirichlet":
            prior = Prior("normal", scale=2.5)
        flags[design.threshold_slice] = _decided(prior, values[:, design.threshold_slice])
    return flags


def _in_parts(work: Callable[[Floats], Floats], draws: Floats) -> Floats:
    parts = chunks(draws.shape[1], len(draws), 64_000)
    return np.concatenate(list(in_threads(lambda part: work(draws[:, part].copy()), parts)))


def _decided(prior: Prior, draws: Floats) -> Bools:
    centred, kernel = draws - draws.mean(axis=0), log_kernel(prior, draws)
    sd = np.sqrt(np.einsum("dp,dp->p", centred, centred) / len(draws))
    # The derivative of the mean in the prior's power (Kallioinen et al. 2024).
    pull = np.einsum("dp,dp->p", centred, kernel - kernel.mean(axis=0)) / len(draws)
    return (sd > _KEPT * _width(prior)) | (np.abs(pull) > _PULL * sd)


def _width(prior: Prior) -> float:
    """Roughly the prior's SD, on the scale of the coefficient."""
    if prior.family == "precision_gamma":
        log_width = 0.5 * math.sqrt(1 / prior.shape + 0.5 / prior.shape**2)
        return log_width * (1 if prior.of_sigma else math.sqrt(prior.rate / prior.shape))
    lower, upper = prior.support
    scale = 1.0 if prior.of_sigma else math.inf if prior.family == "uniform" else prior.scale
    return min(scale, (upper - lower) / math.sqrt(12))
