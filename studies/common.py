"""What the studies share: their options, where they run, and the example sampler."""

import sys
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ogive._runtime.parallel import cluster

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "examples"))

import metropolis  # noqa: E402

__all__ = ["executor_of", "metropolis", "study_parser"]


def study_parser(description, cases):
    parser = ArgumentParser(description=description)
    add = parser.add_argument
    add("--only", nargs="+", choices=cases, default=list(cases), help="the cases to run")
    add("--seed", type=int, default=1)
    add("--store", default=ROOT / "results" / "studies", help="keeps finished fits, to resume")
    add("--scheduler", help="the address of a Dask scheduler")
    add("--one-process", action="store_true", help="run everything in this process")
    return parser


def executor_of(options):
    return ThreadPoolExecutor(1) if options.one_process else cluster(options.scheduler)
