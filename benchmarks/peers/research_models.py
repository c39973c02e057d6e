"""NumPyro models of the other families and terms, with the logit link unless they say otherwise.

Each takes cells: a matrix `x` with the prior SDs of its `scales`, answers `y` and counts `n`.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.special import logit

from peers import start_thresholds
from peers.numpyro_models import (
    effects,
    half_t,
    log_cells,
    normal,
    normal_prior,
    ordered,
    phi,
    take,
)


def slopes(x, scales):
    b = normal("b", 0, scales, len(scales))
    return b, b @ x.T


def cumulative(cuts, y, n, mu):
    numpyro.factor("y", (n * log_cells(jax.nn.sigmoid, cuts, y, mu)).sum())


def free_cuts(y):
    cuts = ordered("cuts", y.max())
    normal_prior("cuts", cuts, 0, 5)
    return cuts


def linear(x, scales, y, n, offset=0.0):
    (b, mu), cuts = slopes(x, scales), free_cuts(y)
    cumulative(cuts, y, n, mu + offset)
    return b, cuts


def sequential(x, scales, y, n):
    """A binary regression on the steps that each answer reached."""
    (b, mu), cuts = slopes(x, scales), normal("steps", 0, 5, y.max())
    cell, step = np.nonzero(np.arange(y.max()) <= y[:, None])
    z = (take(cuts, step) - take(mu, cell)) * np.where(step == y[cell], 1, -1)
    numpyro.factor("y", (n[cell] * jax.nn.log_sigmoid(z)).sum())
    return b, cuts


def adjacent(x, scales, y, n, level):
    """With category-specific effects of a factor of two levels."""
    (b, mu), cuts = slopes(x, scales), normal("steps", 0, 5, y.max())
    specific = normal("specific", 0, 5, y.max())
    sums = (jnp.append(0, jnp.cumsum(each))[:, None] for each in (cuts, specific))
    weights = np.arange(y.max() + 1)[:, None] * mu - next(sums) + next(sums) * level
    own = (weights * np.eye(y.max() + 1)[:, y]).sum(axis=0)
    numpyro.factor("y", (n * (own - jnp.log(jnp.exp(weights).sum(axis=0)))).sum())
    return b, specific, cuts


def nominal(x, scales, y, n, level):
    (b, mu), sets = slopes(x, scales), ordered("sets", 2, y.max())
    normal_prior("sets", sets, 0, 5)
    edges = jnp.pad(sets, ((0, 0), (1, 1)), constant_values=(-100, 100)).ravel()
    at = level * (y.max() + 2) + y
    high, low = (jax.nn.sigmoid(take(edges, edge) - mu) for edge in (at + 1, at))
    numpyro.factor("y", (n * jnp.log(high - low)).sum())
    return b, sets[0] - sets[1], sets[0]


def equidistant(x, scales, y, n):
    (b, mu), ends = slopes(x, scales), ordered("ends", 2)
    normal_prior("ends", ends, 0, 5)
    cumulative(jnp.linspace(ends[0], ends[1], y.max()), y, n, mu)
    return b, ends


def symmetric(x, scales, y, n):
    """Five categories."""
    (b, mu), first = slopes(x, scales), ordered("first", 3)
    normal_prior("first", first, 0, 5)
    cumulative(jnp.append(first, first[2] + first[1] - first[0]), y, n, mu)
    return b, first


def monotonic(x, scales, y, n, level):
    (b, mu), cuts = slopes(x, scales), free_cuts(y)
    shares = numpyro.sample("shares", dist.Dirichlet(jnp.ones(level.max())))
    ladder = normal("total", 0, 5) * jnp.cumsum(shares)
    cumulative(cuts, y, n, mu + take(jnp.append(0, ladder), level))
    return b, ladder, cuts


def smooth(x, scales, y, n, basis):
    (b, mu), cuts, sd = slopes(x, scales), free_cuts(y), half_t("sd", 2.5)
    curved = effects("z", sd, 0.3 * n @ basis**2)
    cumulative(cuts, y, n, mu + curved @ basis.T)
    return b, curved, sd, cuts


def correlated(x, scales, y, n, level):
    """Probit, with each group's intercept and its effect of the one factor in `x`."""
    (b, mu), cuts, sds = slopes(x, scales), free_cuts(y), half_t("sds", 2.5, 2)
    r, z = numpyro.sample("r", dist.Uniform(-1, 1)), normal("z", 0, 1, 2, level.max() + 1)
    u, v = sds[0] * z[0], sds[1] * (r * z[0] + jnp.sqrt(1 - r**2) * z[1])
    mu += take(u, level) + take(v, level) * x[:, 0]
    numpyro.factor("y", (n * log_cells(phi, cuts, y, mu)).sum())
    return b, u, v, sds, r, cuts


def research_start(kind, x, scales, y, n, **_):
    cuts = start_thresholds(y, n, logit) / (1.7 if kind == "correlated" else 1)
    first = {"b": np.zeros(len(scales)), "cuts": cuts, "ends": cuts[[0, -1]], "total": 0.1}
    first |= {"steps": 0 * cuts, "specific": 0 * cuts, "sets": np.stack([cuts, cuts])}
    return first | {"first": cuts[:3], "sd": 0.3, "sds": np.full(2, 0.4), "r": 0.0}


def research_variances(point, arrays):
    """A first inverse metric: the data pin these sites, and the others have about their prior's."""
    pinned = "b", "cuts", "ends", "first", "steps", "specific", "sets", "total", "sds"
    small = 10 / arrays["n"].sum()
    return {name: np.full(x.shape, small if name in pinned else 0.5) for name, x in point.items()}


MODELS = {
    model.__name__: model
    for model in (
        linear,
        sequential,
        adjacent,
        nominal,
        equidistant,
        symmetric,
        monotonic,
        smooth,
        correlated,
    )
}
