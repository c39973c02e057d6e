"""The reference density, in plain NumPy and SciPy. Every backend is held against it.

`values` is always an array [..., design.size] of canonical parameters. Results that have a
value for each row or cell take a selection, so that callers can work in chunks.
"""

from dataclasses import replace

import numpy as np

from ogive.arrays import Floats, Ints, chunks
from ogive.models.design import Cells, Design
from ogive.models.links import LINKS, log_interval
from ogive.models.prior import Prior
from ogive.models.stable import FLOOR, stable_cdf

_ALL = slice(None)


def predictor(design: Design, values: Floats, parameter: str, rows: Ints | slice = _ALL) -> Floats:
    """mu, log sigma, alpha or beta: [..., rows]."""
    total = np.tile(design.offset(parameter, rows), (*values.shape[:-1], 1))
    for term in design.terms:
        if term.parameter == parameter:
            total += term.contribution(values[..., design.slices[term.name]], rows)
    return total


def thresholds(design: Design, values: Floats) -> Floats:
    """All thresholds, known and estimated: [..., thresholds]."""
    return design.thresholds.complete(values[..., design.threshold_slice])


def log_probability(design: Design, values: Floats, rows: Ints, y: Ints | Floats) -> Floats:
    """The log probability (or Gaussian density) of a single answer `y` at each of `rows`."""
    return log_probability_from(design, rows, y, ingredients(design, values, rows, y))


def ingredients(design: Design, values: Floats, rows: Ints, y: Ints | Floats) -> list[Floats]:
    """All that an answer depends on: the predictors, then the thresholds below and above it."""
    distinct, at = np.unique(rows, return_inverse=True)
    found = [predictor(design, values, name, distinct)[..., at] for name in design.parameters]
    if design.link == "gaussian":
        return found
    cuts = thresholds(design, values)
    for edge, beyond in zip(edges(design, rows, y), (-np.inf, np.inf), strict=True):
        found.append(np.where(edge >= 0, cuts[..., edge], beyond))
    return found


def edges(design: Design, rows: Ints, y: Ints) -> tuple[Ints, Ints]:
    """Which thresholds lie below and above each answer; -1 at the ends of the scale."""
    sets = design.thresholds.row_set[rows]
    above, last = design.thresholds.offsets[sets] + y, design.thresholds.categories[sets] - 1
    return np.where(y > 0, above - 1, -1), np.where(y < last, above, -1)


def log_probability_from(
    design: Design, rows: Ints, y: Ints | Floats, ingredients: list[Floats]
) -> Floats:
    mu, log_sigma, *rest = ingredients
    inverse = np.exp(-log_sigma)
    if design.link == "gaussian":
        return LINKS["probit"].log_pdf((y - mu) * inverse) - log_sigma
    *shape, lower, upper = rest
    lower, upper = (lower - mu) * inverse, (upper - mu) * inverse
    if design.link == "stable":
        categories = design.thresholds.categories[design.thresholds.row_set[rows]]
        share = stable_cdf(upper, *shape) - stable_cdf(lower, *shape)
        return np.log((1 - categories * FLOOR) * share + FLOOR)
    return log_interval(design.link, lower, upper)


def probabilities(design: Design, values: Floats, rows: Ints) -> Floats:
    """[..., rows, category], in the order of each row's own set, and 0 past that set's end."""
    categories = design.thresholds.categories
    exists = np.arange(categories.max()) < categories[design.thresholds.row_set[rows], None]
    at, y = np.nonzero(exists)
    result = np.zeros((*values.shape[:-1], *exists.shape))
    result[..., at, y] = np.exp(log_probability(design, values, rows[at], y))
    return result


def log_likelihood(design: Design, values: Floats, cells: Cells | None = None) -> Floats:
    """The log probability of all the answers, in a fixed order: [...]."""
    cells = design.cells if cells is None else cells
    total = np.zeros(values.shape[:-1])
    for part in chunks(len(cells), total.size):
        log_p = log_probability(design, values, cells.row[part], cells.y[part])
        total += np.einsum("...c,c", log_p, cells.count[part])
    return total


def log_prior(design: Design, values: Floats) -> Floats:
    """The log prior density of the canonical parameters, up to a constant: [...]."""
    total = _threshold_prior(design, thresholds(design, values))
    for term in design.terms:
        coefficients = values[..., design.slices[term.name]]
        if term.pooled:
            sd = values[..., design.sd_positions[term.name]]
            total += log_kernel(term.prior, sd) - term.size * np.log(sd)
            total -= (coefficients**2).sum(axis=-1) / (2 * sd**2)
        else:
            total += log_kernel(term.prior, coefficients).sum(axis=-1)
    return total


def log_density(design: Design, values: Floats) -> Floats:
    """The log posterior density of the canonical parameters, up to a constant: [...]."""
    return log_prior(design, values) + log_likelihood(design, values)


def log_kernel(prior: Prior, value: Floats) -> Floats:
    """One prior's log density at each value, up to a constant."""
    jacobian, value = (value, np.exp(value)) if prior.of_sigma else (0.0, value)
    z = (value - prior.loc) / prior.scale
    if prior.family == "normal":
        kernel = -(z**2) / 2
    elif prior.family == "student_t":
        kernel = -(prior.df + 1) / 2 * np.log1p(z**2 / prior.df)
    elif prior.family == "precision_gamma":
        kernel = -(2 * prior.shape + 1) * np.log(value) - prior.rate / value**2
    else:
        kernel = np.zeros_like(value)
    return np.where((prior.lower <= value) & (value <= prior.upper), kernel + jacobian, -np.inf)


def _threshold_prior(design: Design, cuts: Floats) -> Floats:
    prior, offsets = design.thresholds.prior, design.thresholds.offsets
    if not design.thresholds.estimated.any():
        return np.zeros(cuts.shape[:-1])
    lower = np.insert(cuts, offsets[:-1], -np.inf, axis=-1)
    upper = np.insert(cuts, offsets[1:], np.inf, axis=-1)
    if prior.family == "dirichlet":
        total = LINKS[design.link].log_pdf(cuts).sum(axis=-1)
        if prior.shape != 1:
            total += (prior.shape - 1) * log_interval(design.link, lower, upper).sum(axis=-1)
    elif prior.family == "logistic_normal":
        total = sum(_logistic_normal(prior, own) for own in np.split(cuts, offsets[1:-1], axis=-1))
    else:
        total = log_kernel(prior, cuts[..., design.thresholds.estimated]).sum(axis=-1)
    return np.where((lower <= upper).all(axis=-1), total, -np.inf)


def _logistic_normal(prior: Prior, cuts: Floats) -> Floats:
    """One set: a normal density for each end, and a logistic-normal one for the gaps' shares."""
    ends = log_kernel(replace(prior, family="normal"), cuts[..., [0, -1]])
    if cuts.shape[-1] == 1:
        return ends[..., 0]
    # Thresholds that were rounded to one number had a gap too small to show, not one of zero.
    gaps = np.maximum(np.diff(cuts), np.spacing(np.abs(cuts[..., 1:])))
    logs = np.log(gaps)
    squares = logs.var(axis=-1) * logs.shape[-1]
    jacobian = np.log(gaps.sum(axis=-1)) - logs.sum(axis=-1)
    return ends.sum(axis=-1) - squares / (2 * prior.shape**2) + jacobian
