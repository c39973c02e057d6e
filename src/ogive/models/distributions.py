"""The reference's density of a `Prior`, and draws from it."""

import numpy as np

from ogive.arrays import Floats
from ogive.models.prior import Prior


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


def draw(prior: Prior, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    normal = prior.family == "normal"
    if prior.family == "uniform":
        value = rng.uniform(prior.lower, prior.upper, shape)
    elif prior.family == "precision_gamma":
        value = rng.gamma(prior.shape, 1 / prior.rate, shape) ** -0.5
    elif prior.lower == -np.inf:
        z = rng.standard_normal(shape) if normal else rng.standard_t(prior.df, shape)
        value = prior.loc + prior.scale * z
    else:
        from scipy import stats

        place = prior.loc, prior.scale
        law = stats.norm(*place) if normal else stats.t(prior.df, *place)
        value = law.isf(rng.uniform(law.sf(prior.upper), law.sf(prior.lower), shape))
    return np.log(value) if prior.of_sigma else value
