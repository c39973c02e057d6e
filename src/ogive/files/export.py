"""A model as a Stan program, a PyMC model or a NumPyro function, to carry on with by hand."""

import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ogive import stan
from ogive._runtime.atomic import write_text
from ogive.arrays import chunks
from ogive.backends import load_backend
from ogive.files.folder import Folder
from ogive.models.design import Design
from ogive.models.lowering import lower
from ogive.models.outputs import output_name, parameter_names, to_user
from ogive.models.spec import Model
from ogive.text import csv_text


def export_stan(
    model: Model, data: Any, folder: str | os.PathLike[str], *, keep: Sequence[str] = ()
) -> list[Path]:
    """Write model.stan, data.json and parameters.csv, and return their paths.

    Stan works on centred and scaled predictors. Each of ogive's parameters is the sum over its
    rows of parameters.csv of `weight` times the `stan` output; then `exp` of that, where
    `transform` says so. The output "1" is the number one. CmdStan is not needed to export.

    Args:
        model: What to export.
        data: A DataFrame.
        folder: Where to write. It is made if need be. An edited file is never replaced.
        keep: Files that must not be replaced, such as the table's.
    """
    design = lower(model, data)
    texts = {
        "model.stan": stan.program(design),
        "data.json": json.dumps(_strict(stan.data(design))),
        "parameters.csv": csv_text(stan_parameters(design)),
    }
    place = Folder(folder, keep)
    place.check(texts)
    with place.replacing(beside=True) as draft:
        for name, text in texts.items():
            write_text(draft / name, text)
    return [place.path / name for name in texts]


def pymc_model(model: Model, data: Any) -> Any:
    """The `pymc.Model` that the pymc backend samples.

    Each term, each "sd(term)" and "thresholds" is a Deterministic, on the scale of the centred
    and scaled predictors.
    """
    design = lower(model, data)
    backend: Any = load_backend("pymc")
    return backend.build_model(design)


def numpyro_model(model: Model, data: Any) -> Callable[[], None]:
    """The NumPyro model function, with its data bound. Run it after `numpyro.enable_x64()`.

    Its deterministic sites have the names and the scale of `pymc_model`'s.
    """
    design = lower(model, data)
    backend: Any = load_backend("numpyro")
    return backend.build_model(design)


def stan_parameters(design: Design) -> pd.DataFrame:
    """The change from Stan's outputs to the user's units, read off `to_user` itself."""
    sds = len(design.sd_positions)
    outputs = [
        *(f"coefficient[{at + 1}]" for at in range(design.threshold_slice.start - sds)),
        *(f"sd[{at + 1}]" for at in range(sds)),
        *(f"threshold[{at + 1}]" for at in np.flatnonzero(design.thresholds.estimated)),
        "1",
    ]
    logged = np.zeros(design.size, bool)
    for term in design.terms:
        logged[design.slices[term.name]] = output_name(design, term) == "sigma"

    def linear(values: Any) -> Any:
        user = to_user(design, values).copy()
        user[:, logged] = np.log(user[:, logged])
        return user

    origin = linear(np.zeros((1, design.size)))[0]
    entries = [(at, design.size, origin[at]) for at in np.flatnonzero(origin)]
    for part in chunks(design.size, design.size):
        weights = linear(np.eye(part.stop - part.start, design.size, part.start)) - origin
        sources, targets = np.nonzero(weights)
        entries += zip(targets, sources + part.start, weights[sources, targets], strict=True)
    names = parameter_names(design)
    rows = [
        (names[target], outputs[source], weight, "exp" if logged[target] else "")
        for target, source, weight in sorted(entries)
    ]
    table = pd.DataFrame(rows, columns=["parameter", "stan", "weight", "transform"])
    return table.set_index("parameter")


def _strict(value: Any) -> Any:
    """JSON has no infinity, and Stan reads the texts "Inf" and "-Inf" as one."""
    if isinstance(value, dict):
        return {name: _strict(item) for name, item in value.items()}
    if isinstance(value, list) and not np.isfinite(value).all():
        return [_strict(item) for item in value]
    return {np.inf: "Inf", -np.inf: "-Inf"}.get(value, value) if isinstance(value, float) else value
