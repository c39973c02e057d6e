"""Which samplers run on each workload, and one timed run of one of them."""

import time
from importlib import import_module

import suite
from research_workloads import CASES
from workloads import workload

import ogive
from ogive.diagnostics import diagnose, judge

LANGUAGES = ["pymc", "numpyro", "stan"]
OURS = ["gibbs", *LANGUAGES]
DIAGONAL = [f"{language}/diagonal" for language in [*LANGUAGES, "jax"]]
LOW_RANK = ["pymc/low-rank", "jax/low-rank"]
DENSE = ["numpyro/dense", "stan/dense"]
RELEASE, OLD_GIBBS = "release", "release-gibbs"
RELEASED = {RELEASE: "numpyro", OLD_GIBBS: "gibbs"}
NAMES = [*OURS, *RELEASED, *DIAGONAL, *LOW_RANK, *DENSE, "bambi"]

# The fastest NUTS in trial runs. The movies, the wines and insteval-12 also have each of our
# backends, and the fastest hand-written program in its language.
CONTENDERS = {
    "movies": [RELEASE, *LANGUAGES, "pymc/low-rank", "numpyro/dense", "stan/dense"],
    "books-1000": [RELEASE, "jax/diagonal"],
    "books": [RELEASE, "jax/diagonal"],
    "wines": [RELEASE, *LANGUAGES, "pymc/low-rank", "numpyro/dense", "stan/dense", "bambi"],
    "wines-by-colour": [RELEASE, "jax/low-rank"],
    "insteval-12": [RELEASE, *LANGUAGES, "pymc/diagonal", "numpyro/diagonal", "stan/diagonal"],
    "insteval": [RELEASE, "numpyro/diagonal"],
    "movielens": [RELEASE, "jax/diagonal"],
    "bfi": [RELEASE, "jax/diagonal"],
    "stable": [RELEASE, "jax/low-rank"],
    **{name: ["numpyro/dense"] for name in CASES},
    **{name: [RELEASE] for name in suite.MODELS},
    "soup": ["numpyro/diagonal", "jax/diagonal"],
}
EVERY_LANGUAGE = ("movies", "books-1000", "books", "wines", "insteval-12", "insteval")
SMALL = ("movies", "wines")  # Warm-up can estimate a dense matrix.
BAMBI = ("wines", "insteval-12")


def candidates(name):
    """Every sampler that can run the workload, gibbs first."""
    if name in suite.MODELS:
        return [*OURS, *RELEASED]
    if name in CASES:  # 0.1.0 had none of these models.
        return [*OURS, "numpyro/diagonal", "numpyro/dense", "jax/diagonal", "jax/low-rank"]
    by_hand = DIAGONAL + LOW_RANK + DENSE * (name in SMALL)
    by_hand = [each for each in by_hand if name in EVERY_LANGUAGE or each.startswith("jax")]
    return [*OURS, *RELEASED] + by_hand + ["bambi"] * (name in BAMBI)


class Contender:
    def __init__(self, name, sampler, folder):
        self.work, self.sampler = workload(name, folder), sampler
        ogive.lower(self.work.model, self.work.table)  # Imports are not part of the measure.
        began, (language, _, variant) = time.perf_counter(), sampler.partition("/")
        if sampler in OURS:
            import_module(f"ogive.backends.{sampler}")
        elif sampler in RELEASED:
            module = import_module("peers.with_release")
            self.released = module.prepare(self.work, RELEASED[sampler])
        else:
            module = import_module(f"peers.with_{language}")
            self.by_hand = module.prepare(self.work.kind, self.work.arrays, variant)
        self.preparing = time.perf_counter() - began

    def sample(self, seed):
        """The draws as reported and in the peers' units, the divergences, compile seconds, and
        the place of each of our parameters among them.
        """
        work = self.work
        if self.sampler in OURS:
            fit = ogive.fit(work.model, work.table, self.sampler, draws=work.draws, seed=seed)
            draws = fit.draws
            return fit.values, draws.values, draws.divergences, draws.compile_seconds, slice(None)
        if self.sampler in RELEASED:
            values, draws, order = self.released(seed)
            return values, draws.values, draws.divergences, draws.compile_seconds, order
        # Our NUTS backends also take three transitions a draw here, or sigma does not converge.
        values, divergences = self.by_hand(work.draws * (3 if work.kind == "graded" else 1), seed)
        return values, values, divergences, 0.0, slice(None)

    def run(self, seed):
        began = time.perf_counter()
        values, canonical, divergences, compiling, order = self.sample(seed)
        seconds, found = time.perf_counter() - began - compiling, diagnose(values)
        names = [str(at) for at in range(values.shape[2])]
        return {
            "ess_per_second": float(found.ess_bulk.min() / seconds),
            "seconds": seconds,
            "compile_seconds": self.preparing + compiling,
            "ess_bulk": float(found.ess_bulk.min()),
            "ess_tail": float(found.ess_tail.min()),
            "r_hat": float(found.r_hat.max()),
            "divergences": divergences,
            "converged": judge(found, names, divergences, values[..., 0].size).converged,
            "parameters": len(names),
            "moments": (canonical.mean(axis=(0, 1))[order], canonical.std(axis=(0, 1))[order]),
        }
