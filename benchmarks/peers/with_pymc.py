"""PyMC with nutpie. The variants are its diagonal and low-rank mass matrices."""

import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt

from peers import information, start
from peers.by_nutpie import sampler

ORDERED = pm.distributions.transforms.ordered


def phi(z):
    return pt.erfc(-z / np.sqrt(2)) / 2


def log_cells(cdf, cuts, y, mu):
    edges = pt.concatenate([[-40], cuts, [40]])
    return pt.log(cdf(edges[y + 1] - mu) - cdf(edges[y] - mu))


def histograms(counts):
    mu = pm.Normal("mu", 3, 5, shape=len(counts))
    log_sigma = pm.Normal("log_sigma", np.log(1.5), 1, shape=len(counts))
    gaps = pm.Dirichlet("gaps", np.ones(3))
    cuts = pt.concatenate([[1.5], 1.5 + 3 * pt.cumsum(gaps)])
    cdf = phi((cuts - mu[:, None]) * pt.exp(-log_sigma)[:, None])
    p = pt.concatenate([cdf[:, :1], cdf[:, 1:] - cdf[:, :-1], 1 - cdf[:, -1:]], axis=1)
    pm.Potential("counts", (counts * pt.log(p)).sum())
    return mu, log_sigma, cuts[1:3]


def regression(x, y, n):
    cuts = pm.Normal("cuts", 0, 5, shape=(y.max(),), transform=ORDERED)
    b = pm.Normal("b", 0, 2.5, shape=x.shape[1])
    pm.Potential("y", (n * log_cells(pt.sigmoid, cuts, y, pt.dot(x, b))).sum())
    return b, cuts


def crossed(x, y, s, d):
    b, sds = pm.Normal("b", 0, 2.5), pm.HalfStudentT("sds", nu=3, sigma=2.5, shape=2)
    ratio = 1 + sds[0] ** 2 * information(s)
    z = pm.Flat("z_s", shape=(s.max() + 1,)) / pt.sqrt(ratio)
    pm.Potential("prior_s", -(z**2 + pt.log(ratio)).sum() / 2)
    students, lecturers = sds[0] * z, pm.ZeroSumNormal("d", sds[1], shape=(d.max() + 1,))
    mean = pm.Normal("z_mean") * sds[1] / np.sqrt(d.max() + 1)
    cuts = pm.Flat("cuts", shape=(y.max(),), transform=ORDERED) + students.mean()
    pm.Potential("prior_cuts", pm.logp(pm.Normal.dist(0, 5), cuts + mean).sum())
    pm.Potential("y", log_cells(phi, cuts, y, x * b + students[s] + lecturers[d]).sum())
    return b[None], students, lecturers + mean, sds, cuts + mean


def prepare(kind, arrays, variant):
    program = {"histograms": histograms, "regression": regression, "crossed": crossed}[kind]
    with pm.Model() as model:
        pm.Deterministic("canonical", pt.concatenate(program(**arrays)))
    compiled = nutpie.compile_pymc_model(
        model, var_names=["canonical"], initial_points=start(kind, arrays), jitter_rvs=set()
    )
    return sampler(compiled, variant)
