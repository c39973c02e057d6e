"""Fit awkward random tables with gibbs: each fit must be right, or say that it has not converged.

The tables have 2 to 100 categories, 1 to 60 groups and up to a billion answers a group. Their
shares are drawn from no model. Some have an empty category, and some are separated.
A fit is held against NUTS, or against importance sampling if no NUTS backend converges.
"""

import math
import sys
import warnings
from argparse import ArgumentParser
from collections import Counter

import importance
import numpy as np
import pandas as pd

import ogive
from ogive.stan.build import executable

PILOT_DRAWS = 8000
IMPORTANCE_DRAWS, ENOUGH_WEIGHTS = (4000, 40_000), 800
FIXED_DRAWS = 3000  # Enough to show agreement, where no run is lengthened.


def random_case(seed):
    """A model, its table, and a description."""
    rng = np.random.default_rng(seed)
    categories, groups = rng.choice([2, 3, 5, 5, 7, 10, 30, 100]), rng.choice([1, 2, 5, 20, 60])
    digits, kind = rng.choice([1, 2, 4, 9]), rng.choice(["plain", "plain", "gap", "separated"])
    shares = rng.dirichlet(np.full(categories, rng.choice([0.1, 1, 10])), groups) + 1e-300
    if kind == "gap" and categories > 2:
        shares[:, rng.integers(categories)] = 0
    if kind == "separated":
        shares[0, 1:] = shares[-1, : -1 if groups > 1 else 0] = 0
    totals = np.floor(10 ** rng.uniform(0, digits, groups)).astype(int)
    counts = rng.multinomial(totals, shares / shares.sum(axis=1, keepdims=True))
    table = pd.DataFrame(counts).add_prefix("n").assign(group=range(groups))
    unequal, pooled = categories > 2 and rng.random() < 0.6, groups > 1 and rng.random() < 0.35
    named = ogive.heteroscedastic_probit if unequal else ogive.proportional_odds
    model = named(f"counts(n0:n{categories - 1})", "group" if groups > 1 else None, pooled=pooled)
    words = f"{categories} categories, {groups} groups, up to 1e{digits}, {kind}, {named.__name__}"
    return model, table, words + ", pooled" * int(pooled)


def outcome(model, table, references, seconds=None, believed=None):
    """What became of the default fit. The references fit the `believed` model, if that is another.

    Without `seconds` each reference runs once, to its end, and the clock decides nothing.
    """
    try:
        fit = ogive.fit(model, table, seed=1)
    except ogive.ModelError:
        return "refused"
    if not fit.converged:
        return "says unconverged"
    if "stan" in references:  # Its first compilation must not run into the time limit.
        executable(ogive.source(believed or model, table, "stan"))
    if seconds is None:
        limits = {"budget": 0, "timeout": math.inf, "draws": FIXED_DRAWS}
    else:
        limits = {"budget": seconds / 2, "timeout": seconds}
    for backend in references:
        result = ogive.validate(
            believed or model, table, [backend], external={"gibbs": fit.idata}, seed=2, **limits
        )
        if result.verdict == "disagree":
            print(result)
            return "WRONG"
        if backend in result.fits and result.fits[backend].converged:
            return "agrees" if result.verdict == "agree" else "no difference shown"
    pilot = ogive.fit(believed or model, table, draws=PILOT_DRAWS, seed=3)
    for draws in IMPORTANCE_DRAWS:
        found = importance.check(pilot.design, fit.draws.values, pilot.canonical, draws)
        if found.ess >= ENOUGH_WEIGHTS:  # A few uneven weights understate their own error.
            break
    print(f"Importance sampling: {found}")
    if not found.usable:
        return "unchecked"
    return "matches importance sampling" if found.errors < found.limit else "WRONG"


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", default=range(40))
    parser.add_argument("--references", nargs="*", default=["stan", "numpyro"])
    parser.add_argument("--seconds", type=float, default=60, help="for each NUTS run")
    options, found = parser.parse_args(), Counter()
    warnings.simplefilter("ignore", ogive.ConvergenceWarning)
    for seed in options.seeds:
        model, table, words = random_case(seed)
        result = outcome(model, table, options.references, options.seconds)
        found[result] += 1
        print(f"{seed}: {words}: {result}", flush=True)
    print(dict(found))
    return "WRONG" in found


if __name__ == "__main__":
    sys.exit(main())
