"""Whole processes on the movies: `ogive fit` against a hand-written PyMC and nutpie script.

    python benchmarks/startup.py

Each reads the table, takes 4 chains of 1,000 draws and prints a summary. `first` starts with empty
Numba and PyTensor caches, and `warm` is the median of three later runs. Python's own bytecode is
compiled beforehand, as pip does when it installs.
"""

import statistics
import sys
import tempfile
from importlib.resources import files

import numpy as np
import pandas as pd
from measuring import OGIVE, parser, run


def by_hand(path):
    import arviz
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt

    counts = pd.read_csv(path)[[f"n{k}" for k in range(1, 6)]].to_numpy(float)
    average = counts @ np.arange(1, 6) / counts.sum(axis=1)
    with pm.Model() as model:
        mu = pm.Normal("mu", 3, 5, shape=len(counts), initval=average)
        log_sigma = pm.Normal("log_sigma", np.log(1.5), 1, shape=len(counts))
        cuts = pt.concatenate([[1.5], 1.5 + 3 * pt.cumsum(pm.Dirichlet("gaps", np.ones(3)))])
        cdf = pt.erfc((mu[:, None] - cuts) * pt.exp(-log_sigma)[:, None] / np.sqrt(2)) / 2
        p = pt.concatenate([cdf[:, :1], cdf[:, 1:] - cdf[:, :-1], 1 - cdf[:, -1:]], axis=1)
        pm.Potential("counts", (counts * pt.log(p)).sum())
    trace = nutpie.sample(
        nutpie.compile_pymc_model(model),
        chains=4,
        seed=1,
        progress_bar=False,
        save_warmup=False,
        adaptation="low_rank",
    )
    print(arviz.summary(trace, var_names=["mu", "log_sigma", "gaps"]).to_string())


def measure(command, imports):
    run([sys.executable, "-c", f"import {imports}"])
    with tempfile.TemporaryDirectory() as folder:
        caches = {"NUMBA_CACHE_DIR": folder, "PYTENSOR_FLAGS": f"base_compiledir={folder}"}
        first, *later = (run(command, **caches)[0] for _ in range(4))
    return {"first": first, "warm": statistics.median(later)}


def main():
    options = parser(__doc__)
    options.add_argument("--by-hand", metavar="TABLE", help="run the PyMC script alone")
    if table := options.parse_args().by_hand:
        by_hand(table)
        return
    table = files("ogive.data") / "movies.csv"
    ours = [*OGIVE, "fit", table, "--response=counts(n1:n5)", "--group=Descrip", "--seed=1"]
    found = pd.DataFrame(
        {
            "ogive fit": measure(ours, "ogive.cli.fit, ogive.backends.gibbs"),
            "PyMC": measure([sys.executable, __file__, "--by-hand", table], "pymc, nutpie"),
        }
    )
    found["ratio"], found["at most"] = found["ogive fit"] / found["PyMC"], [1, 0.25]
    print(found.to_string(float_format="{:.2f}".format))
    print(f"ogive --help: {min(run([*OGIVE, '--help'])[0] for _ in range(3)):.2f} s")


if __name__ == "__main__":
    main()
