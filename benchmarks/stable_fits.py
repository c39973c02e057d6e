"""Time the least-squares stable fits against the same fits through SciPy's `levy_stable`.

The data are Jan Lorenz's 2023 collection of IMDb votes, or any long table with the columns tconst
(the film), stars (1 to 10) and n. SciPy fits a sample of the films.

    python benchmarks/stable_fits.py imdb_histograms.csv
"""

import argparse
import sys
import time

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from scipy.stats import levy_stable

import ogive
from ogive.research.least_squares import bounds, fit_stable

EDGES = np.arange(1.5, 10)
TARGET = 30


def scipy_fit(shares):
    """The least sum of squares of one film, within the same bounds."""

    def residuals(law):
        cdf = levy_stable.cdf(EDGES, law[2], law[3], loc=law[0], scale=np.exp(law[1]))
        return np.diff(cdf, prepend=0, append=1) - shares

    start = [shares @ np.arange(1, 11), 0.1, 1.33, 0.0]
    return 2 * least_squares(residuals, start, bounds=bounds(EDGES)).cost


def timed(work, films):
    """The result of `work`, and the milliseconds that it took for each film."""
    cpu, wall = time.process_time(), time.perf_counter()
    result = work()
    seconds = {"cpu": time.process_time() - cpu, "wall": time.perf_counter() - wall}
    each = {f"{name}_ms_a_film": 1000 * value / films for name, value in seconds.items()}
    return result, {"films": films, "cpu_s": seconds["cpu"], "wall_s": seconds["wall"]} | each


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", help="imdb_histograms.csv")
    parser.add_argument("--sample", type=int, default=40, help="the films that SciPy fits")
    options = parser.parse_args()
    table, levy_stable.parameterization, times = ogive.read(options.table), "S0", {}

    def whole():
        study = ogive.study_histograms(table, "stars", "tconst", weights="n")
        return study, study.films

    study, films = whole()  # Compiles the kernel, or loads it.
    chosen = np.random.default_rng(1).choice(len(films), options.sample, replace=False)
    shares = study.shares
    theirs, times["scipy"] = timed(lambda: list(map(scipy_fit, shares[chosen])), len(chosen))
    times["ogive"] = timed(lambda: fit_stable(shares, EDGES), len(films))[1]
    times["ogive, whole study"] = timed(whole, len(films))[1]
    found = pd.DataFrame(times).T
    for clock in "cpu", "wall":
        each = found[f"{clock}_ms_a_film"]
        found[f"{clock}_speedup"] = each["scipy"] / each
    print(found.round(3).to_string())
    excess = films["sse"].to_numpy()[chosen] - theirs
    print(f"ogive's SSE less SciPy's: from {excess.min():.1e} to {excess.max():.1e}")
    return int(found.loc["ogive", "cpu_speedup"] < TARGET)


if __name__ == "__main__":
    sys.exit(main())
