"""Saved fits: one netCDF file that ArviZ opens, with no pickle. See docs/saved-fits.md."""

import json
import os
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ogive._runtime.atomic import replacing
from ogive.arrays import Floats
from ogive.backends.base import Draws
from ogive.errors import DataError, OgiveError
from ogive.models.categories import Categories
from ogive.models.coding import Coding, Factor, Part, Shift
from ogive.models.correlation import Correlation
from ogive.models.design import Cells, Design, Source
from ogive.models.families import FAMILIES
from ogive.models.formula import with_double_bars
from ogive.models.outputs import outputs
from ogive.models.prior import Prior
from ogive.models.spec import Model
from ogive.models.table import key
from ogive.models.terms import TERMS
from ogive.models.thresholds import Thresholds
from ogive.models.variables import Variable

FORMAT = 2
# The only records that a file can name. Files in the wild depend on their names and fields. A new
# kind, or a new field with a default, is free; any other change needs a new FORMAT and a migration.
_RECORDS = Model, Design, Thresholds, Cells, Source, Categories, Prior, Coding, Factor, Part, Shift
KINDS: dict[str, Any] = {
    kind.__name__: kind for kind in (*_RECORDS, Variable, Correlation, *TERMS, *FAMILIES.values())
}
_OF_THE_RUN = "seconds", "compile_seconds", "divergences", "problem", "thinning"
_ENGINE: Any = "h5netcdf"


class Run(NamedTuple):
    """What a file holds, in the order of `Fit`'s fields."""

    model: Model
    design: Design
    draws: Draws
    backend: str
    seed: int


def write(run: Run, tree: Any, user: Floats, path: str | os.PathLike[str]) -> None:
    """Add to a tree of the draws `user`, and write it. Only a whole file replaces an older one."""
    import xarray

    design, values, stats = run.design, run.draws.values, run.draws.stats
    # A change of units cannot be undone to the last bit, so the parameters that it alters are
    # kept in both units. The rest, which as a rule include the group effects, are kept once.
    altered = np.flatnonzero((user != values).any(axis=(0, 1)))
    arrays: dict[str, Floats] = {}
    content = {
        **{name: getattr(run, name) for name in ("model", "design", "backend", "seed")},
        **{name: getattr(run.draws, name) for name in _OF_THE_RUN},
        "stats": {name: array.dtype.name for name, array in stats.items()},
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
        attrs={"checksum": _checksum(record, [*arrays.values(), values, *stats.values()])},
    )
    tree.attrs = {"ogive_format": FORMAT, "ogive_version": version("ogive")}
    # Shuffled, the empty high bytes of indices lie together, and compress several times faster.
    packing = {"zlib": True, "complevel": 1, "shuffle": True}
    packed = {name: packing for name, x in arrays.items() if x.size > 1000}
    # Built in memory, because HDF5 does not survive a full disk.
    image = tree.to_netcdf(None, engine=_ENGINE, encoding={"/ogive": packed})
    with replacing(path) as temporary:
        temporary.write_bytes(image)


def read(path: str | os.PathLike[str]) -> Run:
    import xarray

    shown, path = repr(str(path)), Path(path).expanduser()
    if not path.is_file():
        raise DataError(f"There is no file {shown}; give the path of a saved fit.")
    try:
        with xarray.open_datatree(path, engine=_ENGINE, decode_cf=False) as tree:
            number = tree.attrs.get("ogive_format")
            if number is None:
                raise DataError(
                    f"{shown} was not written by `Fit.save`; to check another sampler's draws, "
                    "give the file to `validate` as `external`."
                )
            if number > FORMAT:
                raise DataError(
                    f"{shown} has format {number}, and this ogive reads up to format {FORMAT}; "
                    "upgrade ogive."
                )
            return _run(tree, number)
    except PermissionError as error:
        raise DataError(f"Cannot read {shown} ({error.strerror}); check who may.") from error
    except OgiveError, MemoryError:
        raise
    except Exception as error:  # Damage can surface as nearly any error, from HDF5 upwards.
        raise DataError(
            f"{shown} is cut short, damaged or not a netCDF file; copy it or save the fit again."
        ) from error


def recorded_divergences(stored: Any) -> int:
    """From the `ogive` group of a saved fit, whoever opened the file."""
    return int(json.loads(stored["record"].item())["table"]["divergences"])


def _run(tree: Any, number: int) -> Run:
    stored, posterior = tree["ogive"], tree["posterior"]
    record = stored["record"].item()
    arrays: list[Floats] = []
    plain = json.loads(record)
    content = _decoded(_from_format_1(plain) if number == 1 else plain, stored, arrays)
    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    values = np.empty((*shape, content["design"].size))
    for name, positions in content["positions"].items():
        estimated = positions >= 0
        draws = posterior[name].to_numpy().reshape(*shape, -1)
        values[..., positions[estimated]] = draws if estimated.all() else draws[..., estimated]
    values[..., content["altered"]] = content["altered_draws"]
    types = content["stats"].items()  # netCDF has no booleans.
    stats = {name: tree["sample_stats"][name].to_numpy().astype(kind) for name, kind in types}
    if _checksum(record, [*arrays, values, *stats.values()]) != stored.attrs["checksum"]:
        raise ValueError("The checksum differs.")
    draws = Draws(values, **{name: content[name] for name in _OF_THE_RUN}, stats=stats)
    return Run(content["model"], content["design"], draws, content["backend"], content["seed"])


def _from_format_1(record: dict[str, Any]) -> dict[str, Any]:
    """The same record in format 2. Its arrays keep their order, on which the checksum depends."""
    content = {"problem": "", "thinning": 1, "stats": {"table": {}}} | record["table"]
    design = content["design"]["Design"]
    link, missing = design.pop("link"), content["model"]["Model"]["missing"]
    design["family"] = {"Gaussian" if link == "gaussian" else "Cumulative": {"link_name": link}}
    design["levels"] = {
        "Categories": design["levels"]["Factor"] | {"missing": [*map(key, missing)]}
    }
    groups = Counter[str]()
    for term in design["terms"] + design["constants"]:
        grouped = term["Term"]["coding"]["Coding"]["grouped"]
        groups[str([term["Term"]["parameter"], term["Term"]["coding"]["Coding"]["factors"]])] += (
            grouped
        )
        term["GroupTerm" if grouped else "LinearTerm"] = term.pop("Term")
    if max(groups.values(), default=0) > 1:  # There, a single bar made effects independent too.
        model = content["model"]["Model"]
        model |= {part: with_double_bars(model[part]) for part in ("formula", "scale")}
    return {"table": content}


def _encoded(value: Any, arrays: dict[str, Floats]) -> Any:
    """Plain data for JSON. Arrays are moved to `arrays`, and leave their names behind."""
    if isinstance(value, np.ndarray):
        arrays[name := f"array{len(arrays)}"] = value
        return {"array": name}
    if isinstance(value, tuple | list):
        return [_encoded(item, arrays) for item in value]
    if isinstance(value, Mapping):
        return {"table": {name: _encoded(item, arrays) for name, item in value.items()}}
    if type(value) in KINDS.values():
        saved = [field.name for field in fields(value) if field.metadata.get("saved", True)]
        return {type(value).__name__: {f: _encoded(getattr(value, f), arrays) for f in saved}}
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
    items = {name: _decoded(item, stored, arrays) for name, item in content.items()}
    if kind == "table":
        return items
    if kind not in KINDS or items.keys() - {field.name for field in fields(KINDS[kind])}:
        raise DataError(f"The saved fit has a {kind!r} that this ogive cannot read; upgrade ogive.")
    return KINDS[kind](**items)


def _checksum(record: str, arrays: Iterable[Floats]) -> int:
    total = zlib.crc32(record.encode())
    for array in arrays:
        total = zlib.crc32(np.ascontiguousarray(array).ravel().data, total)
    return total
