"""Release 0.1.0, taken out of git: its `gibbs`, and its tuned `numpyro`.

The latter had its own warm-up and coordinates, and is the fastest NUTS that we know on most
workloads. Its default prior for many thresholds is not today's, so there its posterior differs.
"""

import io
import re
import subprocess
import sys
import tarfile
import tempfile
from importlib import import_module
from pathlib import Path

import pandas as pd

import ogive
from ogive.models.outputs import parameter_names

COMMIT, PACKAGE = "ac4c458", "ogive_release"


def released():
    """That commit's package under another name, in the process's own temporary folder."""
    command = ["git", "-C", Path(__file__).parents[2], "archive", f"{COMMIT}:src/ogive"]
    archive = subprocess.run(command, capture_output=True)
    if archive.returncode:
        raise ogive.BackendError(f"git has no commit {COMMIT}; use a clone with its history.")
    folder = Path(tempfile.mkdtemp(), PACKAGE)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        for member in (member for member in files if member.name.endswith(".py")):
            path = folder / member.name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(
                re.sub(rb"\bogive\b", PACKAGE.encode(), files.extractfile(member).read())
            )
    sys.path.insert(0, str(folder.parent))
    return import_module(PACKAGE)


def with_sorted_levels(table, factors):
    """0.1.0 took the first row's level as the baseline, unless the column was categorical."""
    text = [name for name in factors if name in table and table[name].dtype.kind == "O"]
    return table.astype(dict.fromkeys(text, "category"))


def prepare(work, backend):
    """`sample(seed)`, which also says where each of today's parameters is among its own."""
    release = released()
    import_module(f"{PACKAGE}.backends.{backend}")
    model = release.Model(**work.model.to_dict())
    design = ogive.lower(work.model, work.table)
    names, table = parameter_names(design), with_sorted_levels(work.table, design.factors)
    release.lower(model, table)  # Imports are not part of the measure.

    def sample(seed):
        fit = release.fit(model, table, backend, draws=work.draws, seed=seed)
        return fit.values, fit.draws, pd.Index(fit.names).get_indexer(names)

    return sample
