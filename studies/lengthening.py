"""Check that the way in which gibbs chooses its length leaves no bias in the draws.

The posteriors are tiny and awkward, so that many fits lengthen. The truth is quadrature for the
worst, and a very long run for the others. The control is a rule that stops on a diagnostic, and so
favours runs that met no rare excursion.
"""

import sys
from argparse import ArgumentParser

import numpy as np
import pandas as pd
from scipy.special import ndtr
from scipy.stats import norm

import ogive
from ogive.results.loo import monte_carlo_error

TAIL = 0.025
QUANTITIES = ["mean (SDs)", "SD (ratio)", "lower tail (%)", "upper tail (%)"]
BIASED = 3.0  # Standard errors. Twelve unbiased figures pass 97 times in 100.
FUNNEL = "log sigma, answers in two categories"
# A model, its table, the canonical parameter that mixes worst, and a scale with light tails for it.
CASES = {
    FUNNEL: (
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


def default(model, table, seed):
    return ogive.fit(model, table, seed=seed)


def until_it_passes(model, table, seed):
    """Short runs, again and again until one has converged."""
    fits = (ogive.fit(model, table, draws=400, seed=1000 * seed + at) for at in range(1000))
    return next(fit for fit in fits if fit.converged)


def funnel_quantiles(count=1_000_000):
    """Even quantiles of log sigma's posterior, on a grid that follows the funnel's width."""
    log_sigma, z = np.linspace(-16, 4, 4001)[:, None], np.linspace(-3, 3, 301)
    sigma = np.exp(log_sigma)
    threes, fours = ndtr(z) - ndtr(z - 1 / sigma), ndtr(z + 1 / sigma) - ndtr(z)
    prior = norm.pdf(3.5 - z * sigma, 3, 5) * norm.pdf(log_sigma, 0, 2)
    mass = (sigma * prior * (threes * fours) ** 10).sum(axis=1)
    below = (mass.cumsum() - mass / 2) / mass.sum()
    return np.interp((np.arange(count) + 0.5) / count, below, log_sigma[:, 0])


def measure(case, seeds, long=None, rule=default):
    """The share of fits that converged; and each figure's bias, with its standard error."""
    model, table, quantity = CASES[case]
    if exact := case == FUNNEL:
        truth = funnel_quantiles()
    else:
        truth = quantity(ogive.fit(model, table, draws=long, seed=seeds).draws.values)
    low, high = np.quantile(truth, [TAIL, 1 - TAIL])

    def parts(x):
        """Draw by draw, the terms whose means are the figures; the SD's to first order."""
        z = (x - truth.mean()) / truth.std()
        return np.array([z, (z**2 - 1) / 2, 100 * ((x < low) - TAIL), 100 * ((x > high) - TAIL)])

    fits = [rule(model, table, seed) for seed in range(seeds)]
    found = np.array([parts(quantity(fit.draws.values)).mean(axis=(1, 2)) for fit in fits])
    truth_error = 0 if exact else np.array([monte_carlo_error(part) for part in parts(truth)])
    error = np.hypot(found.std(axis=0, ddof=1) / np.sqrt(seeds), truth_error)
    figures = pd.DataFrame({"bias": found.mean(axis=0), "se": error}, QUANTITIES)
    return np.mean([fit.converged for fit in fits]), figures


def biased(figures):
    return bool((figures["bias"].abs() > BIASED * figures["se"]).any())


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--long", type=int, default=500_000, help="draws a chain, for the truth")
    options, found = parser.parse_args(), []
    for case, rule in [*((case, default) for case in CASES), (FUNNEL, until_it_passes)]:
        share, figures = measure(case, options.seeds, options.long, rule)
        print(f"{case}, {rule.__name__}: {share:.0%} of {options.seeds} fits converged.")
        print(figures.round(4).to_string(), end="\n\n", flush=True)
        found.append(biased(figures) == (rule is default))
    print("A rule is not as expected." if any(found) else "Only the control is biased.")
    return any(found)


if __name__ == "__main__":
    sys.exit(main())
