"""Write saved fits, and what the release that wrote them gave, for later releases to be held to.

    python tests/files/saved/write.py format-2 pooled

Run it once for each new format, with that release on the path. Never rewrite an older file.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import ogive

CASES = {
    "gaussian": {"formula": "score ~ x + h", "family": "gaussian", "scale": "h"},
    "pooled": {
        "formula": "y ~ x + z + (1 + x || g)",
        "link": "logit",
        "missing": [9],
        "priors": {"z": "constant(0.3)"},
    },
    "terms": {"formula": "y ~ cs(h) + mo(x) + s(score, 4) + (z | g)", "sampling_weights": "x"},
    "sequential": {
        "formula": "y ~ ns(score, 2)",
        "family": "sequential",
        "thresholds": "symmetric",
    },
    "adjacent": {"formula": "y ~ cs(z) + offset(x / 5)", "family": "adjacent"},
    "stable": {"formula": "y ~ 0 + h", "link": "stable", "thresholds": "fixed"},
    "items": {
        "formula": "y ~ (1 | g)",
        "scale": "0 + h",
        "link": "logit",
        "thresholds_by": "h",
        "priors": {"sd": "constant(1)"},
    },
}


def table():
    rng, g = np.random.default_rng(0), np.arange(60) % 5
    x, z = rng.integers(2, 5, 60) * 1.5, rng.integers(2, size=60) * 1.0
    score = (0.3 * (x - 4.5) + 0.5 * (g - 2) + rng.normal(size=60)).round(1)
    y = np.searchsorted([-1.2, -0.4, 0.4, 1.2], score) + 1
    h = np.array(["u", "v"])[np.arange(60) % 2]
    return pd.DataFrame({"y": y, "score": score, "x": x, "z": z, "g": [f"g{i}" for i in g], "h": h})


def answers(fit, rows):
    summary, predicted = fit.summary(), fit.predict(pd.DataFrame(rows))
    outcomes = predicted.filter(regex="^(p_|expected|sigma)")
    return {
        "mean": summary["mean"].to_dict(),
        "sd": summary["sd"].to_dict(),
        "predicted": {f"{name}[{at}]": x for (at, name), x in outcomes.stack().items()},
        "loo": {name: getattr(fit.loo(), name) for name in ("elpd", "se", "p_loo")},
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", ogive.ConvergenceWarning)
    prefix, *cases = sys.argv[1:]
    for case in cases:
        fit = ogive.fit(ogive.Model(**CASES[case]), table(), chains=2, draws=25, seed=1)
        path, rows = Path(__file__).with_name(f"{prefix}-{case}.nc"), table()[:2].to_dict("list")
        fit.save(path)
        record = {"model": CASES[case], "rows": rows, "answers": answers(fit, rows)}
        path.with_suffix(".json").write_text(json.dumps(record) + "\n")
