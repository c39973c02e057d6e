"""Measure the bias of the rule that lengthens gibbs chains until they look converged.

A rule that stops on a diagnostic could favour runs that met no rare excursion. Each seed gives a
pair: the draws as they were when the rule first saw them, and as it left them. The posteriors are
tiny and awkward, so that it often acts. The truth is a very long run without the rule.
"""

import sys
from argparse import ArgumentParser
from unittest.mock import patch

import numpy as np
import pandas as pd

import ogive
from ogive.backends import gibbs
from ogive.backends.base import Settings
from ogive.backends.gibbs.effort import go_on
from ogive.results.loo import monte_carlo_error

TAIL = 0.025
QUANTITIES = ["mean (SDs)", "SD (ratio)", "lower tail (%)", "upper tail (%)"]
BIASED = 3.0  # Standard errors. Twelve unbiased figures pass 97 times in 100.
# A model, its table, the canonical parameter that mixes worst, and a scale with light tails for it.
CASES = {
    "log sigma, answers in two categories": (
        ogive.Model(
            "y ~ 1", thresholds="fixed", levels=range(1, 6), priors={"scale": "normal(0, 2)"}
        ),
        pd.DataFrame({"y": [3] * 10 + [4] * 10}),
        lambda values: values[..., 1],
    ),
    "log SD of two separated groups": (
        ogive.Model("y ~ (1 | g)"),
        pd.DataFrame({"g": list("aaaabbbb"), "y": [0, 0, 0, 0, 1, 1, 1, 1]}),
        lambda values: np.log(values[..., 2]),
    ),
    "asinh of a separated slope": (
        ogive.Model("y ~ x", priors={"x": "student_t(3, 0, 1)"}),
        pd.DataFrame({"x": [-2, -1, -0.1, 0.1, 1, 2], "y": [0, 0, 0, 1, 1, 1]}),
        lambda values: np.arcsinh(values[..., 0]),
    ),
}


def without_and_with(design, settings, rule=go_on):
    """One run's draws before the rule, and after it."""
    seen = []

    def watched(chains, values):
        seen.append(values.copy())
        rule(chains, values)

    with patch.object(gibbs, "go_on", watched):
        after = gibbs.sample(design, settings).values
    return seen[0] if seen else after, after


def measure(case, seeds, long, rule=go_on):
    """The share of runs that were lengthened; and each figure's bias, with its standard error."""
    model, table, quantity = CASES[case]
    design = ogive.lower(model, table)
    truth = quantity(without_and_with(design, Settings(4, long, seeds), lambda *_: None)[0])
    low, high = np.quantile(truth, [TAIL, 1 - TAIL])

    def parts(x):
        """Draw by draw, the terms whose means are the figures; the SD's to first order."""
        z = (x - truth.mean()) / truth.std()
        return np.array([z, (z**2 - 1) / 2, 100 * ((x < low) - TAIL), 100 * ((x > high) - TAIL)])

    runs = (without_and_with(design, Settings(4, 1000, seed), rule) for seed in range(seeds))
    found = np.array([[parts(quantity(x)).mean(axis=(1, 2)) for x in pair] for pair in runs])
    without, after = found[:, 0], found[:, 1]
    truth_error = np.array([monte_carlo_error(part) for part in parts(truth)])
    columns = {}
    for name, errors, shared in [
        ("without", without, truth_error),
        ("with", after, truth_error),
        ("change", after - without, 0.0),  # Paired, and free of the truth's error.
    ]:
        columns[name] = errors.mean(axis=0)
        columns[f"se_{name}"] = np.hypot(errors.std(axis=0, ddof=1) / np.sqrt(seeds), shared)
    return (without != after).any(axis=1).mean(), pd.DataFrame(columns, QUANTITIES)


def biased(table):
    return bool((table["change"].abs() > BIASED * table["se_change"]).any())


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=700)
    parser.add_argument("--long", type=int, default=250_000, help="draws a chain, for the truth")
    options, found = parser.parse_args(), []
    for case in CASES:
        share, table = measure(case, options.seeds, options.long)
        print(f"{case}: {share:.0%} of {options.seeds} runs were lengthened. Less the truth:")
        print(table.round(4).to_string(), end="\n\n", flush=True)
        found.append(biased(table))
    print("A bias shows." if any(found) else "No bias shows.")
    return any(found)


if __name__ == "__main__":
    sys.exit(main())
