"""Default gibbs fits of tables that were made to have a second mode, against quadrature."""

import sys
import time

import numpy as np
import pandas as pd
from common import executor_of, study_parser
from quadrature import cauchit_regression, normal_cells, pooled_groups

import ogive
from ogive._runtime.parallel import run_tasks
from ogive._runtime.resuming import Store

MOST_OFF = 0.2  # Posterior SDs.
DOMINANT = 0.99  # A mode with this much of the mass.


def pooled_case(counts):
    """The model, its table, and the posterior by quadrature."""
    size = counts.shape[1]
    table = pd.DataFrame(counts, columns=[f"n{k}" for k in range(1, size + 1)])
    model = ogive.heteroscedastic_probit(
        f"counts(n1:n{size})", "g", pooled=True, thresholds="fixed"
    )
    return model, table.assign(g=range(len(table))), pooled_groups(counts)


def cauchit_case(x, y):
    table = pd.DataFrame({"x": x, "y": y})
    return ogive.Model("y ~ x", link="cauchit"), table, cauchit_regression(x, y)


def alike_but_for(rng, groups, outliers):
    """Histograms of groups that differ little, but for a few at one end of the scale or near it."""
    size, answers = rng.choice([5, 5, 7, 10]), rng.choice([15, 20, 30, 50])
    mu = rng.normal(rng.uniform(0.3, 0.45) * size + 0.3, rng.uniform(0, 0.03) * size, (groups, 1))
    sigma = rng.lognormal(np.log(rng.uniform(0.13, 0.2) * size), rng.uniform(0, 0.1), (groups, 1))
    cuts = np.array([-np.inf, *np.arange(1.5, size), np.inf])
    counts = rng.multinomial(answers, normal_cells(cuts, mu, sigma))
    for g in range(outliers):
        shares = np.zeros(size)
        shares[-2] = rng.choice([0, 0, 0.1, 0.3])
        counts[g] = rng.multinomial(rng.integers(6, 31), shares)  # The rest go to the last.
    return counts[:, :: rng.choice([-1, 1])]


def one_group(rng):
    return pooled_case(alike_but_for(rng, rng.integers(8, 61), 1))


def several_groups(rng):
    return pooled_case(alike_but_for(rng, rng.integers(30, 151), rng.integers(2, 5)))


def predictors(rng):
    """A few rows lie far out, with the answer that the others' slope makes least likely."""
    rows = rng.choice([100, 300, 1000])
    x = np.round(rng.normal(size=rows) * 4) / 4
    y = (rng.uniform(1, 3) * x + rng.standard_cauchy(rows) > rng.normal(0, 0.5)).astype(int)
    far, side = max(1, round(rows * rng.uniform(0.01, 0.07))), rng.choice([-1, 1])
    x[:far], y[:far] = side * rng.choice([8, 15, 30, 99]), side < 0
    return cauchit_case(x, y)


CASES = {"one group": (one_group, 90), "several": (several_groups, 50), "cauchit": (predictors, 60)}


def named_draws(fit):
    """Draws [chain, draw] under the names that the quadrature uses."""
    draws = dict(zip(fit.names, fit.values.transpose(2, 0, 1), strict=True))
    groups = [name for name in draws if name.startswith("1|g[")]
    return draws | {f"mu{name[3:]}": draws["Intercept"] + draws[name] for name in groups}


def worst_miss(fit, exact):
    """The largest distance of a mean from the quadrature's, in posterior SDs."""
    draws = named_draws(fit)
    return max(abs(draws[name].mean() - own.mean) / own.sd for name, own in exact.items())


def one_table(name, seed):
    model, table, exact = CASES[name][0](np.random.default_rng([list(CASES).index(name), seed]))
    start = time.process_time()
    fit = ogive.fit(model, table, seed=seed)
    return {
        "converged": fit.converged,
        "cpu": time.process_time() - start,
        "miss": worst_miss(fit, exact),
        "minor": max(own.minor_mass for own in exact.values()),
    }


def main():
    options, parts = study_parser(__doc__, CASES).parse_args(), {}
    with executor_of(options) as executor:
        for name in options.only:
            tasks = [(name, 1000 * options.seed + at) for at in range(CASES[name][1])]
            where = {"executor": executor, "store": Store(options.store), "progress": True}
            results = run_tasks(one_table, tasks, label=name, **where)
            rows = [{key: value.item() for key, value in row.items()} for row in results]
            parts[name] = pd.DataFrame(rows, [seed for _, seed in tasks])
    fits = pd.concat(parts, names=["case", "seed"])
    fits["dominant"] = fits["minor"] <= 1 - DOMINANT
    fits["wrong"] = fits["converged"] & (fits["miss"] > MOST_OFF)
    fits["converged_miss"] = fits["miss"].where(fits["converged"])
    summary = fits.groupby(["case", "dominant"], sort=False).agg(
        tables=("cpu", "size"),
        converged=("converged", "sum"),
        wrong=("wrong", "sum"),
        worst_miss=("converged_miss", "max"),
        median_cpu=("cpu", "median"),
        most_cpu=("cpu", "max"),
    )
    print(fits[fits["wrong"] | ~fits["converged"]].to_string(), summary.to_string(), sep="\n\n")
    return bool(fits["wrong"].any() or fits["converged"][fits["dominant"]].mean() < 0.95)


if __name__ == "__main__":
    sys.exit(main())
