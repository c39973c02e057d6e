"""PyMC with nutpie. The variants are its diagonal and low-rank mass matrices."""

import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt

from ogive.backends.base import cores
from peers import CHAINS, joined, start_groups, start_thresholds


def phi(z):
    return pt.erfc(-z / np.sqrt(2)) / 2


def histograms(counts):
    start = start_groups(counts)
    mu = pm.Normal("mu", 3, 5, shape=len(counts), initval=start[0])
    log_sigma = pm.Normal("log_sigma", np.log(1.5), 1, shape=len(counts), initval=start[1])
    gaps = pm.Dirichlet("gaps", np.ones(3))
    cuts = pt.concatenate([[1.5], 1.5 + 3 * pt.cumsum(gaps)])
    cdf = phi((cuts - mu[:, None]) * pt.exp(-log_sigma)[:, None])
    p = pt.concatenate([cdf[:, :1], cdf[:, 1:] - cdf[:, :-1], 1 - cdf[:, -1:]], axis=1)
    pm.Potential("counts", (counts * pt.log(p)).sum())


def regression(kind, arrays):
    start, y = start_thresholds(kind, arrays), arrays["y"]
    ordered = pm.distributions.transforms.ordered
    cuts = pm.Normal("cuts", 0, 5, shape=len(start), transform=ordered, initval=start)
    mu = pt.dot(arrays["x"], pm.Normal("b", 0, 2.5, shape=arrays["x"].shape[1]))
    for name in ("s", "d") if kind == "crossed" else ():
        sd = pm.HalfStudentT(f"sd_{name}", nu=3, sigma=2.5, initval=0.4)
        mu += pm.Normal(name, 0, sd, shape=arrays[name].max() + 1)[arrays[name]]
    cdf, cuts = phi if kind == "crossed" else pt.sigmoid, pt.concatenate([[-40], cuts, [40]])
    pm.Potential("y", (arrays["n"] * pt.log(cdf(cuts[y + 1] - mu) - cdf(cuts[y] - mu))).sum())


def prepare(kind, arrays, variant):
    with pm.Model() as model:
        histograms(**arrays) if kind == "histograms" else regression(kind, arrays)
    compiled = nutpie.compile_pymc_model(model)

    def sample(draws, seed):
        trace = nutpie.sample(
            compiled,
            draws=draws,
            tune=400,  # nutpie's own default.
            chains=CHAINS,
            cores=cores(),
            seed=seed,
            progress_bar=False,
            save_warmup=False,
            low_rank_modified_mass_matrix=variant == "low-rank",
        )
        values = joined([trace.posterior[variable.name].values for variable in model.free_RVs])
        return values, int(trace.sample_stats["diverging"].sum())

    return sample
