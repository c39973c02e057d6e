"""The error rates of `agree` on posteriors that are not ogive's.

    python studies/posteriordb.py FOLDER

FOLDER holds .json.zip files of reference draws, from posteriordb's
posterior_database/reference_posteriors/draws/draws. Each pair is a random split of the chains.
"""

import argparse
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

import ogive

FAULTS = {
    "none": lambda x: x,
    "shift of 0.2 SD": lambda x: x + 0.2 * x.std(),
    "spread 20% wider": lambda x: np.median(x) + 1.2 * (x - np.median(x)),
}


def read(path):
    with zipfile.ZipFile(path) as archive:
        chains = json.loads(archive.read(archive.namelist()[0]))
    return {name: np.array([chain[name] for chain in chains]) for name in chains[0]}


def verdicts(draws, pairs, seed=0):
    """For each pair, the verdict with each fault put into one random parameter of one half."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(pairs):
        halves = np.array_split(rng.permutation(len(next(iter(draws.values())))), 2)
        a, b = ({name: x[half] for name, x in draws.items()} for half in halves)
        name = str(rng.choice(list(draws)))
        spoilt = {fault: b | {name: spoil(b[name])} for fault, spoil in FAULTS.items()}
        rows.append({fault: ogive.agree([a, own]).verdict for fault, own in spoilt.items()})
    return pd.DataFrame(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pairs", type=int, default=100, help="for each posterior")
    options = parser.parse_args()
    paths = sorted(options.folder.glob("*.json.zip"))
    found = pd.concat({path.name: verdicts(read(path), options.pairs) for path in paths})
    print(found.stack().droplevel(1).groupby(level=[1, 0]).value_counts().unstack(fill_value=0))


if __name__ == "__main__":
    main()
