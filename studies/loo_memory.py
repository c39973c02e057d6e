"""LOO on a million distinct rows and 4,000 draws, under a memory cap of 1 GB. Linux only.

The draws are the generating values plus noise of about a posterior's size, since the cost of LOO
does not depend on where they came from.
"""

import json
import os
import re
import resource
import time
from argparse import ArgumentParser
from pathlib import Path

CAP = 10**9

parser = ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, default=1_000_000)
parser.add_argument("--draws", type=int, default=4000, help="over four chains")
options = parser.parse_args()

# Before NumPy loads: its BLAS reserves memory for each core, which would count against the cap.
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402

import ogive  # noqa: E402
from ogive.models.outputs import from_user  # noqa: E402
from ogive.models.reference import log_likelihood  # noqa: E402
from ogive.results.loo import loo  # noqa: E402

rng, truth = np.random.default_rng(1), np.array([0.5, -1.5, -0.5, 0.5, 1.5])
x = rng.normal(size=options.rows)
y = np.searchsorted(truth[1:], truth[0] * x + rng.normal(size=options.rows))
design = ogive.lower(ogive.Model("y ~ x"), pd.DataFrame({"y": y, "x": x}))
truth = from_user(design, truth)
values = truth + rng.normal(size=(4, options.draws // 4, 5)) / np.sqrt(options.rows)

try:
    refused = not np.empty((len(design.cells), options.draws)).size
except MemoryError:
    refused = True
began = time.process_time()
found = loo(design, values)
peak = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
report = {
    "cells": len(design.cells),
    "draws": options.draws,
    "matrix_gb": 8 * len(design.cells) * options.draws / 1e9,
    "matrix_refused": refused,
    "peak_gb": int(peak[1]) * 1024 / 1e9,
    "cpu_seconds": time.process_time() - began,
    "elpd": found.elpd,
    "elpd_at_the_truth": float(log_likelihood(design, truth)),
}
print(json.dumps(report, indent=1))
