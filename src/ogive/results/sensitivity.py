"""Which estimates the prior decides."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ogive._runtime.threads import in_threads
from ogive.arrays import Bools, Floats, chunks
from ogive.models.design import Design, Term
from ogive.models.distributions import log_kernel
from ogive.models.prior import Prior
from ogive.models.terms import GroupTerm

_KEPT = 0.4  # The posterior keeps at least this share of the prior's SD,
_POOLED_KEPT = 0.7  # or of its population's, if it is a group's pooled effect;
_PULL = 0.5  # or counting the prior twice would move the mean by this many posterior SDs.
_ANY_CORRELATION = Prior("uniform", lower=-1.0, upper=1.0)
_LEAST_SPREAD = 0.25  # In sigmas. Groups that differ by less are all well known, through pooling.


def prior_decides(design: Design, values: Floats) -> Bools:
    """A flag for each canonical parameter, from draws [draw, parameter]."""
    values = values[:: max(1, len(values) // 1000)]
    flags = np.zeros(design.size, bool)
    nominal = {term.name for term in design.nominal_terms}
    populations = {term.name: term for term in design.group_terms}
    for unknown in design.unknowns:
        where = design.layout[unknown.name]
        if unknown.name in populations:
            flags[where] = _left_to_the_population(design, values, populations[unknown.name])
        elif not unknown.times:  # A smooth's coefficients say little one by one.
            prior = (
                design.thresholds.marginal_prior
                if unknown.support == "ordered" or unknown.name in nominal
                else unknown.prior
            )
            prior = _ANY_CORRELATION if unknown.support == "correlation" else prior
            flags[where] = _in_parts(partial(_decided, prior), values[:, where])
    return flags


def _left_to_the_population(design: Design, values: Floats, term: GroupTerm) -> Bools:
    """Whether each group's effect is almost as uncertain as the groups are different.

    The yardstick is the spread of a group's whole effect. Against its own SD alone, a slope that
    the data shows to be the same for everyone would be flagged for everyone.
    """
    assert term.index is not None
    by_name = design.split(values)
    draws = by_name[term.name]
    answers = np.bincount(term.index, design.row_counts, term.size + 1)[: term.size]
    # What all groups share trades off against the intercept or the common slope, and is no doubt
    # about any one of them.
    weight = answers / max(answers.sum(), 1)
    shared = np.einsum("dg,g->d", draws, weight)[:, None]
    doubt = _in_parts(lambda x: (x - shared).std(axis=0), draws) * _size_of_x(design, term)
    variance = sum(
        (other.sd(by_name).mean() * _size_of_x(design, other)) ** 2
        for other in design.group_terms
        if other.parameter == term.parameter
        and set(other.coding.factors) <= set(term.coding.factors)
    )
    spread = np.sqrt(variance * np.maximum(1 - 2 * weight + weight @ weight, 0))  # Less `shared`.
    least = _LEAST_SPREAD * (design.unit if term.parameter == "location" else 1.0)
    return (doubt > _POOLED_KEPT * np.maximum(spread, least)) | (answers == 0)


def _size_of_x(design: Design, term: Term) -> float:
    """The root mean square of what the term's coefficients multiply."""
    return 1.0 if term.x is None else math.sqrt(np.average(term.x**2, weights=design.row_counts))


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
