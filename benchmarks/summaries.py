"""The seconds of a summary, against those of the fit that it summarises.

    python benchmarks/summaries.py

The inputs are generated, and every fit has 4 chains of 1,000 draws. Each time is the best of two.
"""

import copy
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from measuring import parser, ratings

import ogive

PREDICTORS = [f"x{at}" for at in range(100)]


def regression(rows, binary=False):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, len(PREDICTORS)))
    table = pd.DataFrame(np.where(x > 0, "yes", "no") if binary else x, columns=PREDICTORS)
    latent = x @ rng.normal(0, 0.1, len(PREDICTORS)) + rng.logistic(size=rows)
    table["rating"] = np.searchsorted([-2, -0.7, 0.5, 2], latent) + 1
    return ogive.Model(f"rating ~ {' + '.join(PREDICTORS)}", link="logit"), table


def catalogue(formula, numbers=(), **keywords):
    rows = 200_000 if numbers else 1_000_000
    return ogive.Model(formula, **keywords), ratings(rows, 20_000, numbers)


CASES = {
    "100 numbers, 2,000 rows": ("effects", partial(regression, 2_000)),
    "100 numbers, 50,000 rows": ("effects", partial(regression, 50_000)),
    "100 yes-or-no factors, 5,000 rows": ("effects", partial(regression, 5_000, binary=True)),
    "20,000 groups, each with a sigma": (
        "contrasts",
        partial(catalogue, "rating ~ 0 + item", scale="0 + item", thresholds="pinned"),
    ),
    "20,000 pooled groups": ("contrasts", partial(catalogue, "rating ~ (1 | item)", link="logit")),
    "20,000 pooled groups and a number": (
        "contrasts",
        partial(catalogue, "rating ~ price + (1 | item)", ["price"]),
    ),
}


def timed(work):
    times = []
    for _ in range(2):
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return min(times), result


def measure(method, make):
    fitting, fit = timed(partial(ogive.fit, *make(), seed=1))
    fit.status  # noqa: B018  (so that the copies know that they have converged)
    seconds, _ = timed(lambda: getattr(copy.copy(fit), method)())
    return f"fit {fitting:.2f} s, {method} {seconds:.2f} s, ratio {seconds / fitting:.2f}"


def main():
    parser(__doc__).parse_args()
    warnings.simplefilter("ignore", ogive.ConvergenceWarning)
    for name, case in CASES.items():
        print(f"{name}: {measure(*case)}", flush=True)


if __name__ == "__main__":
    main()
