"""Calibrate gibbs on each family and kind of term, and fail the planted bugs."""

import sys

import numpy as np
import pandas as pd
from common import executor_of, metropolis, study_parser

import ogive


def ratings():
    """60 rows of predictors. Calibration replaces the ratings, which only fix the scale."""
    rng, at = np.random.default_rng(0), np.arange(60)
    columns = {"x": rng.normal(10, 2, 60), "z": rng.normal(size=60), "y": at % 4 + 1}
    columns["grade"] = rng.integers(4, size=60)
    labels = {"f": at % 3, "rater": at // 6, "item": at % 6}
    return pd.DataFrame(columns | {k: [f"{k}{x}" for x in v] for k, v in labels.items()})


def cases():
    """By name: the model, the table, the backend and the verdict to expect."""
    plausible = {"location": "normal(0, 1)", "thresholds": "normal(0, 1.5)"}
    models = {
        # With the default priors, which give many data sets with empty categories.
        "group": (ogive.heteroscedastic_probit("counts(n1:n5)", "film"), metropolis.table()),
        "regression": (
            ogive.Model(
                "y ~ x + f", scale="z", link="logit", priors=plausible | {"scale": "normal(0, 0.3)"}
            ),
            ratings(),
        ),
        "crossed": (
            ogive.Model(
                "y ~ x + (1 | rater) + (1 | item)", priors=plausible | {"sd": "half_normal(1)"}
            ),
            ratings(),
        ),
    }
    with_sd, with_cs = plausible | {"sd": "half_normal(1)"}, plausible | {"cs": "normal(0, 1)"}
    others = {
        "sequential": ogive.Model(
            "y ~ x + cs(z)", family="sequential", link="cloglog", priors=with_cs
        ),
        "adjacent": ogive.Model("y ~ x + cs(f)", family="adjacent", priors=with_cs),
        "cumulative-cs": ogive.Model("y ~ x + cs(z)", priors=plausible),
        "equidistant": ogive.Model(
            "y ~ mo(grade) + offset(z)", thresholds="equidistant", priors=plausible
        ),
        "symmetric": ogive.Model(
            "y ~ ns(x, 3) + I(x * z)",
            thresholds="symmetric",
            priors={**plausible, "I(x*z)": "normal(0, 0.1)"},
        ),
        "nested": ogive.Model(
            "y ~ x + (1 | rater) + (1 | rater:f)",
            scale="(1 | item)",
            # With wider scales, half of the tables have several modes, and take seconds each.
            priors=with_sd | {"sd(scale.1|item)": "half_normal(0.3)"},
        ),
        "slider": ogive.Model(
            "y ~ x + (1 | item)",
            levels=range(1, 41),
            priors=with_sd | {"thresholds": "logistic_normal(1, 0, 2)"},
        ),
        "smooth": ogive.Model("y ~ s(z)", priors=with_sd),
        "correlated": ogive.Model("y ~ x + (1 + x + z | rater) + (1 + z | item)", priors=with_sd),
    }
    models |= {name: (model, ratings()) for name, model in others.items()}
    found = {name: (*case, "gibbs", "calibrated") for name, case in models.items()}
    for bug in None, *metropolis.BUGS:
        case = metropolis.model(), metropolis.table(), metropolis.Metropolis(bug)
        found[bug or "no bug"] = *case, "miscalibrated" if bug else "calibrated"
    return found


def main():
    every = cases()
    parser = study_parser(__doc__, every)
    parser.add_argument("--runs", type=int, default=1000)
    options, missed = parser.parse_args(), []
    with executor_of(options) as executor:
        for name in options.only:
            *case, expected = every[name]
            where = {"executor": executor, "store": options.store, "progress": True}
            result = ogive.calibrate(*case, runs=options.runs, seed=options.seed, **where)
            print(f"== {name}: {result.counts}, {result.seconds:.0f} s\n{result}\n", flush=True)
            missed += [name] * (result.verdict != expected)
    print(f"Unexpected verdicts: {missed}" if missed else "Every verdict is as expected.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
