"""The tuned `numpyro` backend of release 0.1.0, taken out of git.

It had its own warm-up and coordinates, and is the fastest NUTS that we know on most workloads.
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
    import_module(f"{PACKAGE}.backends.numpyro")
    return import_module(PACKAGE)


def prepare(work):
    """`sample(seed)`, which also says where each of today's parameters is among its own."""
    release = released()
    model = release.Model(**work.model.to_dict())
    names = parameter_names(ogive.lower(work.model, work.table))
    release.lower(model, work.table)  # Imports are not part of the measure.

    def sample(seed):
        fit = release.fit(model, work.table, "numpyro", draws=work.draws, seed=seed)
        return fit.values, fit.draws, pd.Index(fit.names).get_indexer(names)

    return sample
