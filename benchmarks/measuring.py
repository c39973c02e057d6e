"""What features.py, startup.py and scaling.py share: generated ratings, and timed processes."""

import argparse
import os
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

OGIVE = [sys.executable, "-m", "ogive"]
NOT_CONVERGED = 3


def parser(description):
    return argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )


def ratings(rows, items, numbers=()):
    """Ratings from 1 to 5 of items that differ in mean and spread, with a slope for each number."""
    rng = np.random.default_rng(0)
    item = rng.integers(items, size=rows)
    table = {"item": pd.Categorical.from_codes(item, [f"item{at:06}" for at in range(items)])}
    mu, sigma = rng.normal(3.3, 0.6, items), rng.lognormal(0.2, 0.15, items)
    latent = rng.normal(mu[item], sigma[item])
    for name in numbers:
        table[name] = rng.normal(size=rows).round(4)
        latent += 0.3 * table[name]
    return pd.DataFrame(table | {"rating": np.searchsorted([1.5, 2.4, 3.4, 4.5], latent) + 1})


def write_csv(table, path):
    options = csv.WriteOptions(quoting_style="none")
    csv.write_csv(pa.Table.from_pandas(table, preserve_index=False), path, options)


def run(command, **variables):
    """The wall seconds of a whole process, and what it printed."""
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    began = time.perf_counter()
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    if done.returncode not in (0, NOT_CONVERGED):
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
    return time.perf_counter() - began, done.stdout
