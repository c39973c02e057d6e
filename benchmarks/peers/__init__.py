"""Hand-written, count-based NUTS programs with ogive's default priors.

Each `with_` module has `prepare(kind, arrays, variant)`, which compiles and returns
`sample(draws, seed) -> (values [chain, draw, parameter], divergences)`, with ogive's parameters
in ogive's order. They start near the data's own quantiles and warm up for half the usual time.

Effects with few answers are partly non-centred: an effect is z / sqrt(1 / sd^2 + information),
where the information is a guess from its number of answers. Those with many sum to zero, and
have their mean apart. Thresholds are measured from the effects' mean, which the data cannot see.
"""

import numpy as np
from scipy.special import logit, ndtri

CHAINS, WARMUP = 4, 500


def start_thresholds(y, n=None, inverse=ndtri):
    counts = np.bincount(y, n)
    return inverse(np.cumsum(counts)[:-1] / counts.sum())


def start(kind, arrays):
    """Initial values for the kinds that are written in all three languages."""
    if kind == "histograms":
        # Each histogram's mu and log sigma, from its shares below the two pinned thresholds.
        below = np.cumsum(arrays["counts"] + 0.5, axis=1)
        z = ndtri(below[:, :4] / below[:, -1:])
        sigma, gaps = 3 / (z[:, 3] - z[:, 0]), np.diff(z).mean(axis=0)
        return {"mu": 1.5 - sigma * z[:, 0], "log_sigma": np.log(sigma), "gaps": gaps / gaps.sum()}
    if kind == "regression":
        cuts = start_thresholds(arrays["y"], arrays["n"], logit)
        return {"cuts": cuts, "b": np.zeros(arrays["x"].shape[1])}
    rng = np.random.default_rng(0)
    s, d = (rng.normal(size=arrays[name].max() + 1) for name in "sd")
    effects = {"z_s": s, "d": 0.3 * (d - d.mean()), "z_mean": 0.1, "sds": np.full(2, 0.3)}
    return {"b": 0.0, **effects, "cuts": start_thresholds(arrays["y"])}


def variances(kind, arrays):
    """A first inverse metric, in the Stan programs' order. A unit one wastes most of warm-up."""
    if kind == "histograms":
        n = arrays["counts"].sum(axis=1)
        return {"mu": 5 / n, "log_sigma": 2 / n, "gaps": np.full(2, 10 / n.sum())}
    x, y = arrays["x"], arrays["y"]
    n = np.bincount(y, arrays.get("n"))
    cuts = 1 / n[:-1]
    if kind == "regression":
        return {"b": np.full(x.shape[1], 4 / n.sum()), "cuts": cuts}
    students, lecturers = information(arrays["s"]), information(arrays["d"])
    effects = {"z_s": np.ones(len(students)), "d": 1 / (lecturers[:-1] + 10), "z_mean": 1.0}
    return {"b": 2 / n.sum(), **effects, "sds": np.full(2, 1 / len(lecturers)), "cuts": cuts}


def information(index):
    """Roughly the precision that a probit's answers give each level's effect."""
    return 0.8 * np.bincount(index)
