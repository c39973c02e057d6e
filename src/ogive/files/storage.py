"""Saved fits: one netCDF file that ArviZ opens, with no pickle. See docs/saved-fits.md."""

import json
import os
import zlib
from collections.abc import Iterable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ogive._runtime.atomic import replacing
from ogive.arrays import Floats
from ogive.backends.base import Draws
from ogive.errors import DataError, OgiveError
from ogive.models.categories import Categories
from ogive.models.coding import Coding, Factor, Part, Shift
from ogive.models.design import Cells, Design, Source, Term, Thresholds
from ogive.models.formula import Variable
from ogive.models.outputs import outputs
from ogive.models.prior import Prior
from ogive.models.spec import Model
from ogive.models.table import key
from ogive.results.fit import Fit
from ogive.results.tree import posterior_tree

FORMAT = 1

# The only records that a file can name, and their fields. Files in the wild depend on this table:
# a new field needs a default, and any other change a new FORMAT and a reader for the old one.
LAYOUT: dict[str, tuple[type, str]] = {
    "Model": (
        Model,
        "formula scale link thresholds levels missing weights priors family thresholds_by "
        "reverse shape baselines item_levels",
    ),
    "Design": (Design, "link terms constants thresholds cells unit levels factors columns source"),
    "Term": (Term, "name parameter size index x prior pooled coding"),
    "Thresholds": (Thresholds, "rule offsets known row_set prior by levels"),
    "Cells": (Cells, "row y count"),
    "Source": (Source, "position cell count dropped notes digests"),
    "Prior": (Prior, "family loc scale df shape rate lower upper of_sigma"),
    "Coding": (Coding, "factors combinations parts only spread grouped baseline shifts"),
    "Factor": (Factor, "labels numeric codes"),
    "Part": (Part, "variables centre"),
    "Shift": (Shift, "target to of weight"),
    "Variable": (Variable, "column transform power"),
}
_RECORDS = {kind: name for name, (kind, _) in LAYOUT.items()} | {Categories: "Factor"}
_ENGINE: Any = "h5netcdf"


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    """Write a fit. An earlier file at `path` is replaced only once the new one is whole."""
    import xarray

    design, values = fit.design, fit.draws.values
    tree = posterior_tree(fit)
    # A change of units cannot be undone to the last bit, so the parameters that it alters are
    # kept in both units. The rest, which as a rule include the group effects, are kept once.
    altered = np.flatnonzero((fit.values != values).any(axis=(0, 1)))
    arrays: dict[str, Floats] = {}
    content = {
        "model": fit.model,
        "design": fit.design,
        "backend": fit.backend,
        "seed": fit.seed,
        "seconds": fit.draws.seconds,
        "compile_seconds": fit.draws.compile_seconds,
        "divergences": fit.draws.divergences,
        "problem": fit.draws.problem,
        "positions": {output.name: output.positions for output in outputs(design)},
        "altered": altered,
        "altered_draws": values[..., altered],
    }
    record = json.dumps(_encoded(content, arrays))
    variables: dict[str, Any] = {
        name: ([f"{name}_{axis}" for axis in range(array.ndim)], array)
        for name, array in arrays.items()
    }
    tree["ogive"] = xarray.Dataset(
        variables | {"record": record},
        attrs={"checksum": _checksum(record, [*arrays.values(), values])},
    )
    tree.attrs = {"ogive_format": FORMAT, "ogive_version": version("ogive")}
    # Shuffled, the empty high bytes of indices lie together, and compress several times faster.
    packing = {"zlib": True, "complevel": 1, "shuffle": True}
    packed = {name: packing for name, x in arrays.items() if x.size > 1000}
    # Built in memory, because HDF5 does not survive a full disk.
    image = tree.to_netcdf(None, engine=_ENGINE, encoding={"/ogive": packed})
    with replacing(path) as temporary:
        temporary.write_bytes(image)


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote. It needs neither the table nor the backend."""
    import xarray

    shown, path = repr(str(path)), Path(path).expanduser()
    if not path.is_file():
        raise DataError(f"There is no file {shown}; give the path of a saved fit.")
    try:
        with xarray.open_datatree(path, engine=_ENGINE, decode_cf=False) as tree:
            found = tree.attrs.get("ogive_format")
            if found is None:
                raise DataError(
                    f"{shown} was not written by `Fit.save`; to check another sampler's draws, "
                    "give the file to `validate` as `external`."
                )
            if found > FORMAT:
                raise DataError(
                    f"{shown} has format {found}, and this ogive reads up to format {FORMAT}; "
                    "upgrade ogive."
                )
            return _fit(tree)
    except PermissionError as error:
        raise DataError(f"Cannot read {shown} ({error.strerror}); check who may.") from error
    except (OgiveError, MemoryError):
        raise
    except Exception as error:  # Damage can surface as nearly any error, from HDF5 upwards.
        raise DataError(
            f"{shown} is cut short, damaged or not a netCDF file; copy it or save the fit again."
        ) from error


def recorded_divergences(stored: Any) -> int:
    """From the `ogive` group of a saved fit, whoever opened the file."""
    return int(json.loads(stored["record"].item())["table"]["divergences"])


def _fit(tree: Any) -> Fit:
    stored, posterior = tree["ogive"], tree["posterior"]
    record = stored["record"].item()
    arrays: list[Floats] = []
    content = _decoded(json.loads(record), stored, arrays)
    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    values = np.empty((*shape, content["design"].size))
    for name, positions in content["positions"].items():
        estimated = positions >= 0
        draws = posterior[name].to_numpy().reshape(*shape, -1)
        values[..., positions[estimated]] = draws if estimated.all() else draws[..., estimated]
    values[..., content["altered"]] = content["altered_draws"]
    if _checksum(record, [*arrays, values]) != stored.attrs["checksum"]:
        raise ValueError("The checksum differs.")
    seconds = content["seconds"], content["compile_seconds"]
    draws = Draws(values, *seconds, content["divergences"], content.get("problem", ""))
    model, design = content["model"], content["design"]
    levels = Categories(**vars(design.levels), missing=tuple(map(key, model.missing)))
    return Fit(model, replace(design, levels=levels), draws, content["backend"], content["seed"])


def _encoded(value: Any, arrays: dict[str, Floats]) -> Any:
    """Plain data for JSON. Arrays are moved to `arrays`, and leave their names behind."""
    if isinstance(value, np.ndarray):
        arrays[name := f"array{len(arrays)}"] = value
        return {"array": name}
    if isinstance(value, tuple | list):
        return [_encoded(item, arrays) for item in value]
    if isinstance(value, dict):
        return {"table": {name: _encoded(item, arrays) for name, item in value.items()}}
    if kind := _RECORDS.get(type(value)):
        return {kind: {f: _encoded(getattr(value, f), arrays) for f in LAYOUT[kind][1].split()}}
    return value.item() if isinstance(value, np.generic) else value


def _decoded(value: Any, stored: Any, arrays: list[Floats]) -> Any:
    """The inverse of `_encoded`. `arrays` collects those that were read, in order."""
    if isinstance(value, list):
        return tuple(_decoded(item, stored, arrays) for item in value)
    if not isinstance(value, dict):
        return value
    [(kind, content)] = value.items()
    if kind == "array":
        arrays.append(stored[content].to_numpy())
        return arrays[-1]
    fields = {name: _decoded(item, stored, arrays) for name, item in content.items()}
    return fields if kind == "table" else LAYOUT[kind][0](**fields)


def _checksum(record: str, arrays: Iterable[Floats]) -> int:
    total = zlib.crc32(record.encode())
    for array in arrays:
        total = zlib.crc32(np.ascontiguousarray(array).ravel().data, total)
    return total
