"""Effective draws a second: gibbs against hand-written NUTS and against our own NUTS backends.

The measure is the smallest bulk ESS over the parameters, divided by the wall time from data in
memory to draws in memory. Warm-up counts, and compilation is given apart. A run that takes under
a minute is made three times, and the median reported. Each sampler has a process of its own.

    python benchmarks/samplers.py movies
    python benchmarks/samplers.py --data FOLDER books-1000 wines

FOLDER holds goodbooks.csv (books.csv of Zygmunt Zajac's goodbooks-10k), winequality-red.csv and
winequality-white.csv (the UCI repository), and imdb_histograms.csv (columns tconst, stars, n).
"""

import argparse
import json
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import pandas as pd
from workloads import NEED_FILES, WORKLOADS, workload

import ogive
from ogive.results.diagnostics import diagnose, judge

OURS = ["gibbs", "pymc", "numpyro", "stan"]
BY_HAND = [
    "pymc/low-rank",
    "pymc/diagonal",
    "numpyro/dense",
    "numpyro/diagonal",
    "stan/dense",
    "stan/diagonal",
]


def measure(name, sampler, folder):
    work, began = workload(name, folder), time.perf_counter()
    if sampler in OURS:

        def sample(draws, seed):
            fit = ogive.fit(work.model, work.table, sampler, draws=draws, seed=seed)
            return fit.values, fit.draws.divergences, fit.draws.compile_seconds

        import_module(f"ogive.backends.{sampler}")
        ogive.lower(work.model, work.table)  # Imports are not part of the measure.
    else:
        language, variant = sampler.split("/")
        by_hand = import_module(f"peers.with_{language}").prepare(work.kind, work.arrays, variant)

        def sample(draws, seed):
            return *by_hand(draws, seed), 0.0

    compiling, runs = time.perf_counter() - began, []
    while len(runs) < 3 and (not runs or runs[0]["seconds"] < 60):
        began = time.perf_counter()
        values, divergences, compile_seconds = sample(work.draws, len(runs) + 1)
        seconds, found = time.perf_counter() - began - compile_seconds, diagnose(values)
        names = [str(at) for at in range(values.shape[2])]
        runs.append(
            {
                "ess_per_second": found.ess_bulk.min() / seconds,
                "seconds": seconds,
                "ess_bulk": found.ess_bulk.min(),
                "ess_tail": found.ess_tail.min(),
                "converged": judge(found, names, divergences, values[..., 0].size).converged,
                "compile_seconds": compiling
                + (runs[0]["compile_seconds"] - compiling if runs else compile_seconds),
            }
        )
    return sorted(runs, key=lambda run: run["ess_per_second"])[len(runs) // 2]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}")
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    parser.add_argument("--samplers", nargs="+", default=OURS + BY_HAND, choices=OURS + BY_HAND)
    parser.add_argument("--limit", type=float, default=1800, help="seconds for each sampler")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(measure(options.workloads[0], options.samplers[0], options.data)))
        return
    for name in options.workloads or [n for n in WORKLOADS if options.data or n not in NEED_FILES]:
        if name in NEED_FILES and not options.data:
            parser.error(f"{name} needs --data")
        work, rows = workload(name, options.data), {}
        size = ogive.lower(work.model, work.table).size
        for sampler in options.samplers:
            # A dense mass matrix of thousands of parameters cannot be estimated in warm-up.
            if sampler in BY_HAND and (not work.kind or (sampler.endswith("dense") and size > 500)):
                continue
            command = [sys.executable, __file__, name, "--child", "--samplers", sampler]
            command += ["--data", str(options.data)] * bool(options.data)
            try:
                done = subprocess.run(
                    command, capture_output=True, text=True, timeout=options.limit, check=True
                )
                rows[sampler] = json.loads(done.stdout.splitlines()[-1])
            except subprocess.SubprocessError as error:
                print(f"{name}, {sampler}: {error}\n{str(error.stderr)[-600:]}", flush=True)
            print(name, sampler, rows.get(sampler), file=sys.stderr, flush=True)
        report(name, size, pd.DataFrame.from_dict(rows, orient="index"))


def report(name, size, table):
    print(f"\n{name}: {size:,} parameters; a name with a slash is hand-written")
    print(table.to_string(float_format="{:,.2f}".format))
    speeds = table.loc[table["converged"], "ess_per_second"]
    peers = speeds.drop("gibbs", errors="ignore")
    if "gibbs" in speeds and len(peers):
        print(
            f"gibbs is {speeds['gibbs'] / peers.max():.1f} times "
            f"the fastest converged NUTS, {peers.idxmax()}"
        )
    for language in OURS[1:]:
        by_hand = peers[peers.index.str.startswith(f"{language}/")]
        if language in peers and len(by_hand):
            print(
                f"our {language} is {peers[language] / by_hand.max():.2f} times "
                "the best hand-written one"
            )
    sys.stdout.flush()


if __name__ == "__main__":
    main()
