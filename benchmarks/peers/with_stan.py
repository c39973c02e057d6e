"""Stan through cmdstanpy. The variants are its diagonal and dense metrics."""

from pathlib import Path

import cmdstanpy
import numpy as np

from ogive.backends.base import cores
from ogive.stan.build import executable
from ogive.stan.install import find_cmdstan
from peers import CHAINS, WARMUP, joined, start_groups, start_thresholds


def prepare(kind, arrays, variant):
    if kind == "histograms":
        data = {"G": len(arrays["counts"]), **arrays}
        start = dict(zip(("mu", "log_sigma"), start_groups(arrays["counts"]), strict=True))
        start["gaps"] = np.ones(3) / 3
    else:
        s, d = (arrays.get(name, np.empty(0, int)) + 1 for name in "sd")
        (rows, columns), y = arrays["x"].shape, arrays["y"] + 1
        data = {"N": rows, "P": columns, "K": y.max(), "S": s.max(initial=0), "D": d.max(initial=0)}
        data |= {"x": arrays["x"], "y": y, "n": arrays["n"], "student": s, "lecturer": d}
        start = {"cuts": start_thresholds(kind, arrays), "b": np.zeros(columns)}
        for name in "sd" if len(s) else "":
            start |= {
                name: np.random.default_rng(0).normal(0, 0.3, data[name.upper()]),
                "sds": [0.4, 0.4],
            }
    source = Path(__file__).with_name(
        "histograms.stan" if kind == "histograms" else "regression.stan"
    )
    cmdstanpy.set_cmdstan_path(str(find_cmdstan()))
    model = cmdstanpy.CmdStanModel(exe_file=executable(source.read_text()))

    def sample(draws, seed):
        fit = model.sample(
            data,
            chains=CHAINS,
            parallel_chains=cores(),
            iter_warmup=WARMUP,
            iter_sampling=draws,
            metric="dense_e" if variant == "dense" else "diag_e",
            inits=start,
            seed=seed,
            show_progress=False,
        )
        values = fit.draws()[..., len(fit.method_variables()) :]
        return joined([values.swapaxes(0, 1)]), int(np.sum(fit.divergences))

    return sample
