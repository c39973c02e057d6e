"""The NumPyro models. Each returns ogive's parameters; each `_start` gives initial values."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import erfc
from scipy.special import logit, ndtr

from peers import information, start, start_thresholds

WINE_INFORMATION = 0.1  # Of one wine about a standardised slope, given the other slopes.


def phi(z):
    return erfc(-z / np.sqrt(2)) / 2  # Quicker than ndtr, which also evaluates erf.


def take(values, index):
    return values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def normal(name, loc, scale, *shape):
    return numpyro.sample(name, dist.Normal(loc, scale).expand(shape))


def half_t(name, scale, *shape):
    return numpyro.sample(name, dist.FoldedDistribution(dist.StudentT(3, 0, scale)).expand(shape))


def flat(name, *shape):
    return numpyro.sample(name, dist.ImproperUniform(dist.constraints.real, (), shape))


def ordered(name, *shape):
    support = dist.constraints.ordered_vector
    return numpyro.sample(name, dist.ImproperUniform(support, shape[:-1], shape[-1:]))


def normal_prior(name, value, loc, scale):
    numpyro.factor(f"prior_{name}", dist.Normal(loc, scale).log_prob(value).sum())


def effects(name, sd, precision, guess=0.0):
    """normal(0, sd), sampled around its mean given a `guess` of that `precision`."""
    ratio = 1 + sd**2 * precision
    z = flat(name, *precision.shape) * jax.lax.rsqrt(ratio) + sd * precision / ratio * guess
    numpyro.factor(f"prior_{name}", -(z**2 + jnp.log(ratio)).sum() / 2)
    return sd * z


def log_cells(cdf, cuts, y, mu, inverse=1.0):
    edges = jnp.pad(cuts, 1, constant_values=(-100, 100))
    high, low = (cdf((take(edges, at) - mu) * inverse) for at in (y + 1, y))
    return jnp.log(high - low)


def histograms(counts):
    mu = normal("mu", 3, 5, len(counts))
    return with_counts(counts, mu, normal("log_sigma", np.log(1.5), 1, len(counts)))


def with_counts(counts, mu, log_sigma):
    gaps = numpyro.sample("gaps", dist.Dirichlet(jnp.ones(3)))
    cuts = 1.5 + 3 * jnp.append(0, jnp.cumsum(gaps))
    cdf = phi((cuts[:, None] - mu) * jnp.exp(-log_sigma))
    p = jnp.diff(cdf, axis=0, prepend=0.0, append=1.0)
    numpyro.factor("counts", (counts.T * jnp.log(p)).sum())
    return mu, log_sigma, cuts[1:3]


def orthogonal(counts):
    """Histograms, with each mu in units of its sigma and measured from `pivots`."""
    log_sigma = normal("log_sigma", np.log(1.5), 1, len(counts))
    mu = pivots(counts) + flat("score", len(counts)) * jnp.exp(log_sigma)
    normal_prior("mu", mu, 3, 5)
    numpyro.factor("jacobian", log_sigma.sum())
    return with_counts(counts, mu, log_sigma)


def pivots(counts):
    """The point from which the Fisher information of (score, log sigma) is diagonal."""
    first = start("histograms", {"counts": counts})
    cuts = 1.5 + 3 * np.append(0, first["gaps"].cumsum())[:, None]
    z = (cuts - first["mu"]) * np.exp(-first["log_sigma"])
    p, pdf = np.diff(ndtr(z), axis=0, prepend=0, append=1), np.exp(-(z**2) / 2)
    shift, stretch = (np.diff(each, axis=0, prepend=0, append=0) for each in (pdf, pdf * cuts))
    return (shift * stretch / p).sum(axis=0) / (shift**2 / p).sum(axis=0)


def orthogonal_start(counts):
    first = start("histograms", {"counts": counts})
    return first | {"score": (first["mu"] - pivots(counts)) * np.exp(-first["log_sigma"])}


def regression(x, y, n):
    cuts, b = ordered("cuts", y.max()), normal("b", 0, 2.5, x.shape[1])
    normal_prior("cuts", cuts, 0, 5)
    numpyro.factor("y", (n * log_cells(jax.nn.sigmoid, cuts, y, b @ x.T)).sum())
    return b, cuts


def crossed(x, y, s, d):
    b, sds = normal("b", 0, 2.5), half_t("sds", 2.5, 2)
    students = effects("z_s", sds[0], information(s))
    lecturers = numpyro.sample("d", dist.ZeroSumNormal(sds[1], (d.max() + 1,)))
    mean = normal("z_mean", 0, 1) * sds[1] / np.sqrt(d.max() + 1)
    cuts = ordered("cuts", y.max()) + students.mean()
    normal_prior("cuts", cuts + mean, 0, 5)
    mu = x * b + take(students, s) + take(lecturers, d)
    numpyro.factor("y", log_cells(phi, cuts, y, mu).sum())
    return b, students, lecturers + mean, sds, cuts + mean


def varying(x, y, n, colour):
    """Two colours. The data see each slope plus its two effects' mean, and their difference."""
    size, sizes = x.shape[1], np.bincount(colour, n)
    sds = half_t("sds", 2.5, size + 1)
    of_partner = np.append(y.max() / 5**2, np.full(size, 2.5**-2))
    of_data = np.full(size + 1, 4 * WINE_INFORMATION / np.sum(1 / sizes))
    mean, half = effects("z", sds / np.sqrt(2), np.stack([of_partner, of_data]))
    total, cuts = flat("total", size), ordered("cuts", y.max())
    b, thresholds = total - mean[1:], cuts + mean[0]
    normal_prior("b", b, 0, 2.5)
    normal_prior("cuts", thresholds, 0, 5)
    red = (total + half[1:]) @ x[colour == 0].T + half[0]
    white = (total - half[1:]) @ x[colour == 1].T - half[0]
    numpyro.factor("y", (n * log_cells(jax.nn.sigmoid, cuts, y, jnp.append(red, white))).sum())
    return b, jnp.stack([mean + half, mean - half], axis=1), sds, thresholds


def varying_start(x, y, n, colour):
    size, cuts = x.shape[1], start_thresholds(y, n, logit)
    sds, z = np.full(size + 1, 0.3), np.zeros((2, size + 1))
    return {"sds": sds, "z": z, "total": np.zeros(size), "cuts": cuts}


def pooled(film, y, n):
    """Half stars, with the outer thresholds pinned and each film's mu and log sigma pooled."""
    sizes, rough = np.bincount(film, n), pooled_start(film, y, n)
    middles = np.concatenate(
        [[0.4], 0.75 + 4 * (rough["gaps"].cumsum() - rough["gaps"] / 2), [5.2]]
    )
    average = np.bincount(film, n * middles[y]) / sizes
    squares = np.bincount(film, n * (middles[y] - average[film]) ** 2)
    spread = np.log((squares + np.exp(2 * rough["c"])) / sizes) / 2
    a, c = normal("a", 2.75, 5), normal("c", np.log(1.5), 1)
    sds = half_t("sds", np.array([3.75, 2.5]), 2)
    u = effects("z_u", sds[0], 0.9 * sizes * np.exp(-2 * rough["c"]), average - a)
    v = effects("z_v", sds[1], 1.5 * (sizes - 1), spread - c)
    gaps = numpyro.sample("gaps", dist.Dirichlet(jnp.ones(8)))
    cuts = 0.75 + 4 * jnp.append(0, jnp.cumsum(gaps))
    mu, inverse = take(a + u, film), take(jnp.exp(-c - v), film)
    numpyro.factor("y", (n * log_cells(phi, cuts, y, mu, inverse)).sum())
    return a, u, c, v, sds, cuts[1:-1]


def pooled_start(film, y, n):
    z, rng = start_thresholds(y, n), np.random.default_rng(0)
    sigma, (u, v) = 4 / (z[-1] - z[0]), rng.normal(0, 0.5, (2, film.max() + 1))
    overall = {"a": 0.75 - sigma * z[0], "c": np.log(0.9 * sigma), "gaps": np.diff(z) * sigma / 4}
    return overall | {"sds": np.array([0.4, 0.2]), "z_u": u, "z_v": v}


def graded(y):
    """In slope-intercept form: the data fix an item's thresholds over its sigma."""
    items, persons = y.shape
    theta, log_sigma = normal("theta", 0, 1, persons), normal("log_sigma", 0, 1, items)
    intercepts = ordered("intercepts", items, y.max())
    thresholds = intercepts * jnp.exp(log_sigma)[:, None]
    normal_prior("thresholds", thresholds, 0, 5)
    numpyro.factor("jacobian", y.max() * log_sigma.sum())
    edges = jnp.pad(intercepts, ((0, 0), (1, 1)), constant_values=(-100, 100)).ravel()
    # A missing answer spans all the categories.
    first, mu = (y.max() + 2) * np.arange(items)[:, None], jnp.exp(-log_sigma)[:, None] * theta
    above, below = first + np.where(y < 0, y.max(), y) + 1, first + np.maximum(y, 0)
    high, low = (jax.nn.sigmoid(take(edges, at) - mu) for at in (above, below))
    numpyro.factor("y", jnp.log(high - low).sum())
    return theta, log_sigma, thresholds


def graded_start(y):
    score = np.ma.masked_less(y, 0).mean(axis=0).filled(y.mean())
    cuts = np.array([1.3 * start_thresholds(item[item >= 0], None, logit) for item in y])
    theta = (score - score.mean()) / score.std()
    return {"theta": theta, "log_sigma": np.zeros(len(y)), "intercepts": cuts}


def stable(counts):
    """Ten stars, with fixed thresholds and four parameters a film."""
    films = len(counts)
    mu, log_sigma = normal("mu", 5.5, 10, films), normal("log_sigma", np.log(3), 1, films)
    alpha = numpyro.sample("alpha", dist.Uniform(0.7, 2).expand([films]))
    beta = numpyro.sample("beta", dist.Uniform(-1, 1).expand([films]))
    x = (np.arange(1.5, 10)[:, None] - mu) * jnp.exp(-log_sigma)
    p = jnp.diff(stable_cdf(x, alpha, beta), axis=0, prepend=0.0, append=1.0)
    numpyro.factor("counts", (counts.T * jnp.log((1 - 1e-7) * p + 1e-8)).sum())
    return mu, log_sigma, alpha, beta


def stable_cdf(x, alpha, beta):
    """Gil-Pelaez along a ray, at x [edge, film]. A film's edges share its powers of the nodes."""
    points, weights = (each[:, None, None] for each in np.polynomial.legendre.leggauss(32))
    node, q, v = (points + 1) / 2, beta * jnp.tan(np.pi * alpha / 2), x + 1.5 * beta
    turn = 1.1 * v * jax.lax.rsqrt(v**2 + 25)
    h = turn / alpha
    reach = 1 / (jnp.exp(-np.log(30) / alpha) + v * jnp.sin(h) / 30)
    linear, power = reach * (x + q), jnp.exp(alpha * jnp.log(reach))
    u, u_alpha = node**4, jnp.exp(4 * np.log(node) * alpha)
    decay = u * (linear * jnp.sin(h)) + u_alpha * (power * (jnp.cos(turn) - q * jnp.sin(turn)))
    phase = u * (linear * jnp.cos(h)) - u_alpha * (power * (jnp.sin(turn) + q * jnp.cos(turn)))
    return 0.5 + (h + (2 * weights / node * jnp.exp(-decay) * jnp.sin(phase)).sum(axis=0)) / np.pi


def stable_start(counts):
    below = np.cumsum(counts, axis=1) / counts.sum(axis=1, keepdims=True)
    low, mu, high = np.array([np.interp([0.25, 0.5, 0.75], f, np.arange(1.5, 11)) for f in below]).T
    shape = {"alpha": np.full(len(counts), 1.4), "beta": np.zeros(len(counts))}
    return {"mu": mu, "log_sigma": np.log((high - low) / 2), **shape}


MODELS = {
    model.__name__: model
    for model in (histograms, orthogonal, regression, crossed, varying, pooled, graded, stable)
}
STARTS = {
    "orthogonal": orthogonal_start,
    "varying": varying_start,
    "pooled": pooled_start,
    "graded": graded_start,
    "stable": stable_start,
}
