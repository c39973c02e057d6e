"""How often a plain `fit.check()` raises an alarm, on right models and on wrong ones; and its time.

python studies/checks.py [--tables 100]
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd

import ogive

CUTS = [-1.5, -0.5, 0.5, 1.5]


def table(rng, rows, predictors=1, groups=0, curve=0.0, between=False):
    data = pd.DataFrame(rng.normal(size=(rows, predictors))).add_prefix("x")
    if between:
        data["x0"] = np.resize(data["x0"][:groups], rows)
    latent = 0.5 * data["x0"] + curve * (data["x0"] ** 2 - 1) + rng.normal(size=rows)
    if groups:
        data["g"] = np.arange(rows) % groups
        latent += rng.normal(size=groups)[data["g"]]
    return data.assign(y=np.searchsorted(CUTS, latent), score=latent)


TWENTY = " + ".join(f"x{at}" for at in range(20))
BETWEEN = {"rows": 600, "groups": 60, "between": True}
CASES = {
    "right: 1 predictor, 50 rows": (ogive.Model("y ~ x0"), {"rows": 50}),
    "right: 20 predictors, 300 rows": (
        ogive.Model(f"y ~ {TWENTY}"),
        {"rows": 300, "predictors": 20},
    ),
    "right: 100 groups of 3": (ogive.Model("y ~ x0 + (1 | g)"), {"rows": 300, "groups": 100}),
    "right: 60 groups of 10, x of the group": (ogive.Model("y ~ x0 + (1 | g)"), BETWEEN),
    "right: Gaussian, 300 rows": (ogive.Model("score ~ x0", family="gaussian"), {"rows": 300}),
    "wrong: 0.3 x^2 left out, 300 rows": (ogive.Model("y ~ x0"), {"rows": 300, "curve": 0.3}),
    "wrong: x^2 left out, x of the group": (
        ogive.Model("y ~ x0 + (1 | g)"),
        BETWEEN | {"curve": 1.0},
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tables", type=int, default=100)
    tables = parser.parse_args().tables
    warnings.simplefilter("ignore", ogive.ConvergenceWarning)  # One chain is enough here.
    for name, (model, shape) in CASES.items():
        alarms = 0
        for seed in range(tables):
            data = table(np.random.default_rng(seed), **shape)
            alarms += ogive.fit(model, data, chains=1, draws=500, seed=seed).check().misses
        print(f"{name}: {alarms} of {tables}", flush=True)
    for predictors in 1, 100:
        data = table(np.random.default_rng(0), 100_000, predictors)
        model = ogive.Model("y ~ " + " + ".join(data.columns[:predictors]))
        fit, start = ogive.fit(model, data, chains=1, draws=100, seed=0), time.process_time()
        misses = fit.check().misses
        print(
            f"100,000 rows, {predictors} predictors: {time.process_time() - start:.1f} s, {misses=}"
        )


if __name__ == "__main__":
    main()
