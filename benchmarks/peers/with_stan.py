"""Stan through cmdstanpy. The variants are its diagonal and dense metrics."""

from pathlib import Path

import cmdstanpy
import numpy as np

from ogive._runtime.machine import cores
from ogive.stan.build import executable
from ogive.stan.install import find_cmdstan
from peers import CHAINS, WARMUP, information, start, variances


def inputs(kind, arrays):
    if kind == "histograms":
        return {"G": len(arrays["counts"]), **arrays}
    x, y = arrays["x"], arrays["y"] + 1
    if kind == "regression":
        return {"N": len(y), "P": x.shape[1], "K": y.max(), **arrays, "y": y}
    s, d = arrays["s"] + 1, arrays["d"] + 1
    sizes = {"N": len(y), "K": y.max(), "S": s.max(), "D": d.max()}
    return sizes | {
        "x": x,
        "y": y,
        "student": s,
        "lecturer": d,
        "information_s": information(s - 1),
    }


def canonical(kind, data, values):
    """NumPy is quicker at this than generated quantities, which go through a CSV file."""
    if kind == "histograms":
        return np.dstack([values[..., :-3], 1.5 + 3 * values[..., -3:-1].cumsum(axis=-1)])
    if kind == "crossed":
        b, s, d, z, sds, cuts = np.dsplit(values, np.cumsum([1, data["S"], data["D"], 1, 2]))
        s /= np.sqrt(data["information_s"] + sds[..., :1] ** -2)
        mean = z * sds[..., 1:] / np.sqrt(data["D"])
        return np.dstack([b, s, d + mean, sds, cuts + mean + s.mean(axis=-1, keepdims=True)])
    return values


def prepare(kind, arrays, variant):
    data, source = inputs(kind, arrays), Path(__file__).with_name(f"{kind}.stan")
    cmdstanpy.set_cmdstan_path(str(find_cmdstan()))
    model = cmdstanpy.CmdStanModel(exe_file=executable(source.read_text()))
    metric = np.hstack(list(variances(kind, arrays).values()))

    def sample(draws, seed):
        with cmdstanpy.disable_logging():
            fit = model.sample(
                data,
                chains=CHAINS,
                parallel_chains=cores(),
                iter_warmup=WARMUP,
                iter_sampling=draws,
                metric="dense_e" if variant == "dense" else "diag_e",
                inv_metric=np.diag(metric) if variant == "dense" else metric,
                inits=start(kind, arrays),
                seed=seed,
                show_progress=False,
            )
        values = fit.draws()[..., len(fit.method_variables()) :].swapaxes(0, 1)
        return canonical(kind, data, values), int(np.sum(fit.divergences))

    return sample
