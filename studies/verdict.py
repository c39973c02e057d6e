"""How often `validate` gives each verdict, on correct samplers and on faulty ones."""

import sys
import time
import zlib
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from common import executor_of, metropolis, study_parser
from probit_gibbs import ProbitGibbs, grouped, regression
from scipy import stats

import ogive
from ogive._runtime.parallel import run_tasks
from ogive._runtime.resuming import Store
from ogive.backends import load_backend
from ogive.data import STARS

Metropolis = metropolis.Metropolis
TAILS = {"t3": "student_t(3, 3, 1)", "cauchy": "cauchy(3, 1)"}
ORIGINS = {"mean 0": 0.0, "mean 40": 40.0}  # Of the predictor, in one table.


def films(counts):
    table = pd.DataFrame(counts, columns=["n1", "n2", "n3", "n4", "n5"])
    return table.assign(film=[f"f{at}" for at in range(len(table))])


def problem(name):
    """A model and its table."""
    rng, at = np.random.default_rng(0), np.arange(120)
    if name == "small":
        return metropolis.model(), metropolis.table()
    if name in ORIGINS:
        return regression(ORIGINS[name])
    if name == "grouped":
        return grouped()
    if name in TAILS:
        # Nothing but the prior bounds the mu of a film with five stars alone.
        table = films([(2, 5, 8, 6, 3), (5, 4, 4, 5, 6), (0, 0, 0, 0, 6)])
        priors = {"location": TAILS[name], "scale": "normal(0, 0.5)"}
        return ogive.heteroscedastic_probit("counts(n1:n5)", "film", priors=priors), table
    if name == "thousands":
        mu, sigma = rng.normal(3.2, 0.6, (1000, 1)), rng.lognormal(0.3, 0.2, (1000, 1))
        below = stats.norm.cdf([-np.inf, 1.5, 2.3, 3.3, 4.5, np.inf], mu, sigma)
        table = films(rng.multinomial(300, np.diff(below)))
        return ogive.heteroscedastic_probit("counts(n1:n5)", "film"), table
    if name == "movies":
        return ogive.heteroscedastic_probit(STARS, "Descrip"), ogive.movies()
    x, rater, item = rng.normal(size=120), at // 8, at % 8
    latent = x + rng.normal(0, 0.7, 15)[rater] + rng.normal(0, 0.7, 8)[item]
    y = np.digitize(latent + rng.normal(size=120), [-1, 0, 1])
    table = pd.DataFrame({"y": y, "x": x, "z": x + 0.5 * rng.normal(size=120)})
    table = table.assign(rater=[f"r{r}" for r in rater], item=[f"i{i}" for i in item])
    if name == "regression":
        return ogive.Model("y ~ x + z", link="logit"), table
    return ogive.Model("y ~ x + (1 | rater) + (1 | item)"), table


def independent(design, settings):
    """gibbs, thinned until 4,000 draws have an ESS of 4,000."""
    longer = replace(settings, draws=5 * settings.draws)
    return load_backend("gibbs").sample(design, longer).values[:, ::5].copy()


@dataclass(frozen=True)
class Faulty:
    """Real draws, with one fault put into a parameter that the seed chooses."""

    fault: str

    def __call__(self, design, settings):
        values, rng = independent(design, settings), np.random.default_rng(settings.seed)
        one = values[..., rng.integers(design.size)]
        if self.fault == "shift":
            one += rng.choice([-0.2, 0.2]) * one.std()
        elif self.fault == "spread":
            one += 0.2 * (one - one.mean())
        elif self.fault == "correlation":
            # The two slopes of the regression, whose predictors are nearly collinear.
            values[..., 0] = rng.permuted(values[..., 0], axis=1)
        elif self.fault == "block":
            cuts = design.threshold_slice
            values[..., cuts] = values[:, rng.permutation(settings.draws), cuts]
        elif self.fault == "stuck":
            values[0] = values[0, 0]
        elif self.fault == "20 draws":
            values = values[:, :20]
        return values


# By name: the problem, the two samplers, and the number of pairs.
CORRECT = {
    "gibbs, albert-chib": ("small", "gibbs", "albert-chib", 30),
    "gibbs, metropolis": ("small", "gibbs", Metropolis(), 100),
    "albert-chib, metropolis": ("small", "albert-chib", Metropolis(), 20),
    "cowles, mean 0": ("mean 0", "gibbs", ProbitGibbs(), 60),
    "cowles, mean 40": ("mean 40", "gibbs", ProbitGibbs(), 60),
    "cowles, grouped": ("grouped", "gibbs", ProbitGibbs(), 120),
    "regression": ("regression", "gibbs", "numpyro", 30),
    "crossed": ("crossed", "gibbs", "gibbs", 30),
    "movies": ("movies", "gibbs", "gibbs", 30),
    "t3 tail": ("t3", "gibbs", "numpyro", 10),
    "cauchy tail": ("cauchy", "gibbs", "gibbs", 10),
    "2,002 parameters": ("thousands", "gibbs", "gibbs", 10),
}
# These get one look with no lengthening, which holds the ESS at 4,000.
FAULTS = {
    "shift": ("movies", independent, Faulty("shift"), 40),
    "spread": ("movies", independent, Faulty("spread"), 40),
    "correlation": ("regression", independent, Faulty("correlation"), 40),
    "block": ("movies", independent, Faulty("block"), 20),
}
BUGS = {bug: ("small", "gibbs", Metropolis(bug), 20) for bug in metropolis.BUGS} | {
    "uncorrected, mean 0": ("mean 0", "gibbs", ProbitGibbs("no truncation correction"), 60),
    "uncorrected, mean 40": ("mean 40", "gibbs", ProbitGibbs("no truncation correction"), 60),
    "stale intercept": ("grouped", "gibbs", ProbitGibbs("stale intercept"), 60),
    "wrong shape": ("grouped", "gibbs", ProbitGibbs("wrong shape"), 60),
}
UNSOUND = {fault: ("small", "gibbs", Faulty(fault), 10) for fault in ("stuck", "20 draws")}
CASES = CORRECT | FAULTS | BUGS | UNSOUND


def one_pair(name, seed):
    which, a, b, _ = CASES[name]
    budget = 0 if name in FAULTS else np.inf  # Neither depends on the clock.
    start = time.process_time()
    # In this process, so that numpyro compiles once.
    options = {"seed": seed, "budget": budget, "isolate": False}
    result = ogive.validate(*problem(which), {"a": a, "b": b}, **options)
    fits = result.fits.values()
    return {
        "verdict": result.verdict,
        "lengthened": any(fit.diagnostics.draws > 1000 for fit in fits),
        "parameters": max((fit.design.size for fit in fits), default=0),
        "ess": np.mean([np.median(fit.diagnostics.ess_bulk) for fit in fits]),
        "cpu": time.process_time() - start,
        "reasons": " ".join(result.reasons),
    }


def run_case(name, options, executor):
    first = zlib.crc32(f"{name} {options.seed}".encode())
    tasks = [(name, first + at) for at in range(max(1, round(CASES[name][3] * options.size)))]
    where = {"executor": executor, "store": Store(options.store), "progress": True, "label": name}
    results = run_tasks(one_pair, tasks, **where)
    pairs = pd.DataFrame([{k: v.item() for k, v in result.items()} for result in results])
    if name in CORRECT:
        for at, pair in pairs[pairs["verdict"] != "agree"].iterrows():
            print(f"{name}, seed {first + at}: {pair['verdict']}. {pair['reasons']}", flush=True)
    verdicts = {v: (pairs["verdict"] == v).sum() for v in ("agree", "inconclusive", "disagree")}
    return {"parameters": pairs["parameters"].max(), "pairs": len(pairs), **verdicts} | {
        "lengthened": pairs["lengthened"].sum(),
        "median_ess": round(pairs["ess"].median()),
        "cpu_seconds": round(pairs["cpu"].sum()),
    }


def bars(table):
    """Each claim, and whether the table bears it out."""
    correct = table[table.index.isin(CORRECT)].sum()
    if pairs := int(correct["pairs"]):
        for verdict in "disagree", "agree":
            low, high = stats.binomtest(int(correct[verdict]), pairs).proportion_ci()
            claim = f"correct: {verdict} in {correct[verdict]} of {pairs} ({low:.1%} to {high:.1%})"
            share = correct[verdict] / pairs
            yield claim, share <= 0.01 if verdict == "disagree" else share >= 0.95
    if set(CORRECT) <= set(table.index):
        tables = {name: "cowles" if x[0] in ORIGINS else x[0] for name, x in CORRECT.items()}
        most = table["pairs"].groupby(tables).sum().max()
        yield f"correct: no table has over a third of the pairs ({most})", 3 * most <= pairs
    for name, row in table.iterrows():
        if name in FAULTS | BUGS:
            yield f"{name}: disagree in at least 95%", row["disagree"] >= 0.95 * row["pairs"]
        if name in UNSOUND:
            yield f"{name}: never agree", row["agree"] == 0


def main():
    parser = study_parser(__doc__, CASES)
    parser.add_argument("--size", type=float, default=1, help="multiplies the numbers of pairs")
    options = parser.parse_args()
    with executor_of(options) as executor:
        rows = {name: run_case(name, options, executor) for name in options.only}
    table = pd.DataFrame.from_dict(rows, orient="index")
    print(table.to_string())
    met = dict(bars(table))
    for claim, holds in met.items():
        print(f"{'met' if holds else 'MISSED':6} {claim}")
    return not all(met.values())


if __name__ == "__main__":
    sys.exit(main())
