"""Effective draws a second: gibbs against hand-written NUTS and against our own NUTS backends.

The measure is the smallest bulk ESS over the parameters, divided by the wall time from data in
memory to draws in memory. Warm-up counts, and compilation is given apart. A run that takes under
a minute is made three times, and the median reported. Each sampler has a process of its own.
A name with a slash is a program of benchmarks/peers, with its mass matrix; those named jax
are the NumPyro programs under nutpie's sampler. `release` is the tuned numpyro backend of 0.1.0,
and `release-gibbs` is its gibbs.

    python benchmarks/samplers.py movies
    python benchmarks/samplers.py --suite
    python benchmarks/samplers.py --data FOLDER books-1000 wines

FOLDER holds goodbooks.csv (books.csv of Zygmunt Zajac's goodbooks-10k), winequality-red.csv and
winequality-white.csv (the UCI repository), and imdb_histograms.csv (columns tconst, stars, n).
"""

import argparse
import json
import sys
from contextlib import closing
from pathlib import Path

from contest import CONTENDERS, NAMES, OLD_GIBBS, Contender, candidates
from ratios import COLUMNS, line, ratios
from suite import SUITE
from workloads import NEED_FILES, WORKLOADS

from ogive._runtime.isolation import Worker
from ogive.errors import BackendError


def measure(name, sampler, options, gibbs):
    """The median run, and its parameters' means and SDs."""
    with closing(Worker(Contender, name, sampler, options.data)) as worker:
        runs = [worker.call("run", 1, limit=options.limit)]
        if runs[0]["seconds"] < options.repeat_under:
            runs += [worker.call("run", seed, limit=options.limit) for seed in (2, 3)]
    run = sorted(runs, key=lambda run: run["ess_per_second"])[len(runs) // 2]
    mean, sd = moments = run.pop("moments")
    centre, spread = gibbs or moments
    # A sampler with another posterior is no peer, however fast it is.
    run["mean_gap"] = float((abs(mean - centre) / spread).max())
    run["sd_gap"] = float(abs(sd / spread - 1).max())
    run |= {"runs": len(runs), "compile_seconds": runs[0]["compile_seconds"]}
    return run, moments


def arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}")
    add("--suite", action="store_true", help="add the ordinary models of suite.py")
    add("--data", type=Path, metavar="FOLDER")
    which = parser.add_mutually_exclusive_group().add_argument
    which("--samplers", nargs="+", choices=NAMES, metavar="NAME", help=", ".join(NAMES))
    which("--all", action="store_true", help="every sampler, not only the contenders; takes hours")
    add("--limit", type=float, default=900, help="seconds for one run (default 900)")
    add("--repeat-under", type=float, default=60, metavar="SECONDS", help="(default 60)")
    add("--json", type=Path, metavar="FILE", help="append each result to it, as a line of JSON")
    options = parser.parse_args()
    options.workloads += SUITE * options.suite
    for name in options.workloads:
        if name not in WORKLOADS:
            parser.error(f"{name} is no workload; choose from {', '.join(WORKLOADS)}")
        if name in NEED_FILES and not options.data:
            parser.error(f"{name} needs --data")
    if options.data and not options.data.is_dir():
        parser.error(f"{options.data} is no folder")
    return options


def main():
    options, results = arguments(), []
    names = options.workloads or [n for n in WORKLOADS if options.data or n not in NEED_FILES]
    print(COLUMNS, flush=True)
    for name in names:
        possible, gibbs = candidates(name), None
        usual = ["gibbs", *CONTENDERS[name], *[OLD_GIBBS] * (name not in SUITE)]
        wanted = options.samplers or (possible if options.all else usual)
        for sampler in (sampler for sampler in possible if sampler in wanted):
            result = {"workload": name, "sampler": sampler}
            try:
                run, moments = measure(name, sampler, options, gibbs)
                gibbs = moments if sampler == "gibbs" else gibbs
                result |= run if gibbs else run | {"mean_gap": None, "sd_gap": None}
            except BackendError as error:
                result["error"] = str(error)
            results.append(result)
            print(line(result), flush=True)
            if options.json:
                with options.json.open("a") as file:
                    print(json.dumps(result), file=file)
    print(f"\n{ratios(results)}")
    return int(any("error" in result for result in results))


if __name__ == "__main__":
    sys.exit(main())
