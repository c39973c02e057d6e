"""Do the default priors let the data speak? Coverage and bias at fixed, ordinary truths.

Calibration draws its truths from the prior, so it cannot show a bad one. Here a quantity passes
if its 95% intervals cover at least 90% and its mean estimate is within 10% of the truth, each
allowing for Monte Carlo error. The answers come from latent scores, not from ogive's simulator.
"""

import sys
import time
import zlib
from argparse import ArgumentParser
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

import ogive

COVERAGE, BIAS = 0.9, 0.1
ERRORS = 2.5  # The allowance, in Monte Carlo standard errors.
SHORT_FIT = {"chains": 1, "draws": 500}
NOISE = {"probit": stats.norm, "logit": stats.logistic}
SLOPE_TABLES, ITEM_TABLES, OTHER_TABLES = 100, 20, 40


class Quantity(NamedTuple):
    """Parameters that are judged together, by their names' start or by a function of the fit."""

    name: str
    truth: object
    draws: object = None
    origin: float = 0.0  # Bias is relative to the distance from here.


def answers(rng, mu, link="probit", categories=5, sigma=1.0, even=True):
    """Thresholds are equally spaced over 2.5 SDs each way, or give equally likely categories."""
    spread = np.sqrt(np.var(mu) + np.mean(np.square(sigma)) * NOISE[link].var())
    shares = np.arange(1, categories) / categories
    cuts = np.mean(mu) + spread * (5 * (shares - 0.5) if even else stats.norm.ppf(shares))
    return np.searchsorted(cuts, mu + sigma * NOISE[link].rvs(size=len(mu), random_state=rng))


def labels(index):
    return pd.Categorical([f"g{i:02}" for i in index])


def slope(rng, even, link, categories, rows, truth=None):
    truth = truth or {"probit": 0.5, "logit": 0.9}[link]
    x = rng.normal(size=rows)
    table = pd.DataFrame({"x": x, "y": answers(rng, truth * x, link, categories, even=even)})
    return ogive.Model("y ~ x", link=link, levels=range(categories)), table, [Quantity("x", truth)]


def contrasts(rng, even, categories):
    effects, group = np.array([0, 0.5, -0.8, 1.5]), np.arange(200) % 4
    y = answers(rng, effects[group], categories=categories, even=even)
    table = pd.DataFrame({"f": labels(group), "y": y})
    return ogive.Model("y ~ f", levels=range(categories)), table, [Quantity("f[", effects[1:])]


def many_predictors(rng, even, categories):
    truth = np.resize([0.4, -0.3, 0.0, 0.2], 20)
    table = pd.DataFrame(rng.normal(size=(300, len(truth)))).add_prefix("x")
    model = ogive.Model(f"y ~ {' + '.join(table)}", levels=range(categories))
    table["y"] = answers(rng, table.to_numpy() @ truth, categories=categories, even=even)
    return model, table, [Quantity("x", truth)]


def scale_effects(rng, even, categories):
    x, z, group = *rng.normal(size=(2, 300)), np.arange(300) % 2
    y = answers(rng, 0.7 * x, "probit", categories, np.exp(0.5 * group + 0.3 * z), even)
    table = pd.DataFrame({"x": x, "z": z - z.mean(), "h": labels(group), "y": y})
    found = [Quantity("x", 0.7), Quantity("scale.h", 0.5), Quantity("scale.z", 0.3)]
    return ogive.Model("y ~ x", scale="h + z", levels=range(categories)), table, found


def group_sds(rng, even, categories):
    group = np.arange(750) % 30
    mu, log_sigma = rng.normal(0, [[0.6], [0.3]], (2, 30))[:, group]
    y = answers(rng, mu, "probit", categories, np.exp(log_sigma), even)
    model = ogive.Model("y ~ (1 | g)", scale="(1 | g)", levels=range(categories))
    found = [Quantity("sd(1|g)", 0.6), Quantity("sd(scale.1|g)", 0.3)]
    return model, pd.DataFrame({"g": labels(group), "y": y}), found


def group_model(rng, even, rule, categories):
    """Uneven pinned thresholds lie closer together in the middle of the scale."""
    middle, group = (categories + 1) / 2, np.arange(300) % 4
    mu = middle + categories * np.array([-0.15, -0.08, 0.1, 0.18])
    sigma = categories * np.array([0.2, 0.25, 0.3, 0.22])
    cuts = np.arange(1, categories) + 0.5
    if rule == "pinned" and not even:
        z = stats.norm.ppf(np.arange(1, categories) / categories)
        cuts = middle + z * (cuts[-1] - middle) / z[-1]
    y = np.searchsorted(cuts, rng.normal(mu[group], sigma[group])) + 1
    model = ogive.heteroscedastic_probit("y", "g", thresholds=rule, levels=range(1, categories + 1))
    found = [Quantity("mu", mu, origin=middle), Quantity("sigma", sigma)]
    return model, pd.DataFrame({"g": labels(group), "y": y}), found


def items(rng, even, categories, count=6, persons=300):
    discrimination = np.resize([0.8, 1.0, 1.2, 1.5, 1.8, 2.0], count)
    steps = np.linspace(-1.5, 1.5, categories - 1) * (categories > 2)
    difficulty = np.resize([0.5, -1, 1, -0.5, 0.8, -0.3], count)[:, None] + steps
    scores = rng.normal(size=(persons, 1)) + rng.logistic(size=(persons, count)) / discrimination
    table = pd.DataFrame((scores[..., None] > difficulty).sum(axis=-1)).add_prefix("q")
    found = [
        Quantity("discrimination", discrimination, lambda fit: 1 / starting(fit, "sigma")),
        Quantity("difficulty", difficulty.ravel(), lambda fit: starting(fit, "thresholds")),
    ]
    return ogive.item_response(list(table), levels=range(categories)), table, found


def gaussian(rng, even):
    x, group = rng.normal(size=150), np.arange(150) % 25
    y = 100 + 8 * x + rng.normal(0, 6, 25)[group] + rng.normal(0, 10, 150)
    table = pd.DataFrame({"x": x, "g": labels(group), "y": y})
    found = [Quantity("x", 8.0), Quantity("sd(1|g)", 6.0), Quantity("sigma", 10.0)]
    return ogive.Model("y ~ x + (1 | g)", family="gaussian"), table, found


SLOPES = {
    f"slope-{link}-{k}-{rows}": partial(slope, link=link, categories=k, rows=rows)
    for link, k, rows in product(NOISE, (5, 11, 21, 101), (100, 300))
}
OTHERS = {
    f"{name}-{k}": partial(case, categories=k)
    for name, case, sizes in [
        ("contrasts", contrasts, (5, 21)),
        ("strong-probit", partial(slope, link="probit", rows=200, truth=2.5), (2, 5, 21)),
        ("strong-logit", partial(slope, link="logit", rows=200, truth=4.0), (2, 5, 21)),
        ("many-predictors", many_predictors, (5, 21)),
        ("scale", scale_effects, (5, 21)),
        ("group-sds", group_sds, (5, 11)),
        ("pinned", partial(group_model, rule="pinned"), (5, 11, 101)),
        ("fixed", partial(group_model, rule="fixed"), (5, 11, 101)),
        ("items", items, (2, 5, 7)),
        ("many-items", partial(items, count=20, persons=150), (2, 5, 7)),
    ]
    for k in sizes
} | {"gaussian": gaussian}
CASES = SLOPES | OTHERS
KNOWN_LIMITS = {("many-items-2", "difficulty")}  # Stated in docs/models.md.


class Result(NamedTuple):
    coverage: float
    ratio: float  # Of the mean estimate to the truth.
    ratio_error: float
    tables: int

    @property
    def passed(self):
        # As if a table's parameters were covered or missed together, which is the widest case.
        allowance = ERRORS * np.sqrt(COVERAGE * (1 - COVERAGE) / self.tables)
        unbiased = abs(self.ratio - 1) <= BIAS + ERRORS * self.ratio_error
        return self.coverage >= COVERAGE - allowance and unbiased


def starting(fit, start):
    return fit.values[0][:, [name.startswith(start) for name in fit.names]]


def measure(case, tables, seed=1, priors=None):
    """A Result for each quantity of a case. Every other table has equally spaced thresholds."""
    found = {}
    for number in range(tables):
        rng = np.random.default_rng([seed, zlib.crc32(case.encode()), number])
        model, table, quantities = CASES[case](rng, even=number % 2 == 0)
        model = replace(model, priors={**model.priors, **(priors or {})})
        fit = ogive.fit(model, table, seed=number, **SHORT_FIT)
        for name, truth, draws_of, origin in quantities:
            draws = (draws_of(fit) if draws_of else starting(fit, name)) - origin
            truth = np.atleast_1d(truth) - origin
            lower, upper = np.quantile(draws, [0.025, 0.975], axis=0)
            covered = np.mean((lower <= truth) & (truth <= upper))
            ratio = draws.mean(axis=0) @ truth / (truth @ truth)
            found.setdefault(name, []).append((covered, ratio))
    return {
        name: Result(*np.mean(rows, axis=0), stats.sem(rows)[1], tables)
        for name, rows in found.items()
    }


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES), metavar="CASE")
    parser.add_argument("--tables", type=int, help="for each case")
    parser.add_argument("--thresholds", help="a prior to try in place of the default")
    parser.add_argument("--seed", type=int, default=1)
    options, failures = parser.parse_args(), 0
    priors = {"thresholds": options.thresholds} if options.thresholds else None
    for case in options.only:
        fewer = ITEM_TABLES if "items" in case else OTHER_TABLES
        tables = options.tables or (SLOPE_TABLES if case in SLOPES else fewer)
        for name, result in measure(case, tables, options.seed, priors).items():
            known = (case, name) in KNOWN_LIMITS
            failures += not (result.passed or known)
            remark = "" if result.passed else "  FAILS" + ", a known limit" * known
            print(
                f"{case:22}{name.rstrip('['):16}covers {result.coverage:4.0%}  estimate / truth "
                f"{result.ratio:.3f} ({result.ratio_error:.3f}){remark}",
                flush=True,
            )
    print(f"{failures} failed beyond the known limits, in {time.process_time():.0f} CPU seconds.")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
