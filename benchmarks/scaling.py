"""How time and peak memory grow with the cells, and with the draws.

    python benchmarks/scaling.py --data FOLDER
    python benchmarks/scaling.py insteval --draws 1000

Each run has a process of its own, which reads a CSV file, lowers it, samples 4 chains with gibbs
and summarises them. A workload of samplers.py runs as it is, with ten times the draws, and as ten
copies, each with its own groups and with its measurements jittered. `ratings` is generated: 100
rows an item, for 10,000 items and for 100,000. `MB` is the peak above that of a tiny fit, and the
last two columns divide by the workload's first row. See samplers.py for what FOLDER holds.
"""

import resource
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import parser, ratings, write_csv
from workloads import NEED_FILES, WORKLOADS, workload

import ogive

USUAL = "books-1000 wines wines-by-colour insteval-12 movielens bfi stable ratings"


def copies(model, table, times):
    """Factors with a few levels keep them, since ten times the wines would have two colours."""
    design, rng = ogive.lower(model, table), np.random.default_rng(0)
    whole = pd.concat([table] * times, ignore_index=True)
    copy = np.repeat(np.arange(times), len(table))
    for name in design.columns.keys() & set(table):
        many = table[name].nunique() > 10
        if many and name in design.factors:
            whole[name] = whole[name].astype(str) + "_copy" + copy.astype(str)
        elif many:
            whole[name] += rng.normal(0, 0.01 * table[name].std(), len(whole))
    return whole


def prepare(name, times, folder, path):
    if name == "ratings":
        write_csv(ratings(1_000_000 * times, 10_000 * times), path)
        return ogive.heteroscedastic_probit("rating", "item")
    work = workload(name, folder)
    copies(work.model, work.table, times).to_csv(path, index=False)
    return work.model


def peak():
    most = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return most / 1e6 if sys.platform == "darwin" else most / 1e3


def measure(model, path, draws):
    warnings.simplefilter("ignore", ogive.ConvergenceWarning)
    ogive.fit(ogive.Model("rating ~ item"), ratings(200, 3), draws=100, seed=1).summary()
    before, cpu, marks = peak(), time.process_time(), [time.perf_counter()]
    table = ogive.read(path)
    marks.append(time.perf_counter())
    fit = ogive.fit(model, table, draws=draws, seed=1)
    marks.append(time.perf_counter())
    fit.summary()
    read, fitting, summary = np.diff([*marks, time.perf_counter()])
    return {
        "cells": len(fit.design.cells),
        "parameters": fit.design.size,
        "draws": draws,
        "read": read,
        "lower": fitting - fit.draws.seconds - fit.draws.compile_seconds,
        "gibbs": fit.draws.seconds,
        "summary": summary,
        "seconds": read + fitting + summary - fit.draws.compile_seconds,
        "CPU": time.process_time() - cpu,
        "MB": round(peak() - before),
    }


def apart(function, *arguments):
    """In a new process, since a peak of memory never falls."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def growth(name, folder, draws):
    rows = {}
    with tempfile.TemporaryDirectory() as own:
        path = Path(own) / "table.csv"
        model = apart(prepare, name, 1, folder, path)
        rows["1x"] = apart(measure, model, path, draws)
        rows["10x draws"] = apart(measure, model, path, 10 * draws)
        rows["10x data"] = apart(measure, apart(prepare, name, 10, folder, path), path, draws)
    table = pd.DataFrame.from_dict(rows, orient="index")
    table["x time"] = table["seconds"] / table["seconds"].iloc[0]
    table["x MB"] = table["MB"] / max(table["MB"].iloc[0], 1)
    return table


def main():
    arguments = parser(__doc__)
    arguments.add_argument("workloads", nargs="*", help=f"by default {USUAL}")
    arguments.add_argument("--data", type=Path, metavar="FOLDER")
    arguments.add_argument("--draws", type=int, default=100, help="in each chain (100)")
    options = arguments.parse_args()
    names = options.workloads or [n for n in USUAL.split() if options.data or n not in NEED_FILES]
    for name in names:
        if name not in (*WORKLOADS, "ratings"):
            arguments.error(f"there is no workload {name!r}")
        if name in NEED_FILES and not options.data:
            arguments.error(f"{name} needs --data")
    for name in names:
        table = growth(name, options.data, options.draws).rename_axis(columns=f"{name:16}")
        print(table.to_string(float_format="{:.2f}".format), flush=True)


if __name__ == "__main__":
    main()
