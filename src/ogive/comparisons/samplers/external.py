"""Draws from someone else's sampler, read under the names and units that ogive reports."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ogive.arrays import Floats
from ogive.backends.base import Draws
from ogive.comparisons.samplers.divergences import count_divergences, is_sampler_statistic
from ogive.errors import DataError, listing
from ogive.files.reading import read
from ogive.models.design import Design
from ogive.models.outputs import Output, from_user, named, outputs, parameter_names
from ogive.models.table import label
from ogive.programs.identifiers import identifiers
from ogive.results.fit import Fit, posterior_tree
from ogive.text import from_csv


def read_draws(design: Design, source: Any, name: str) -> tuple[Draws, tuple[str, ...]]:
    """The draws in any form that `validate` takes, and the variables that the model lacks."""
    try:
        if isinstance(source, str | PathLike):
            source = _read_file(Path(source).expanduser())
        if isinstance(source, Fit):
            source = posterior_tree(source)
        columns = _columns(design, source)
        names = parameter_names(design)
        if missing := [one for one in names if one not in columns]:
            raise DataError(
                f"they lack {listing(missing, 5)}; give the variables "
                f"{listing(o.name for o in outputs(design))}, or the columns "
                f"{listing(['chain', *names])}."
            )
        arrays = [_numbers(columns[one], one) for one in names]
        shape = arrays[0].shape
        if len(shape) != 2 or shape[0] < 1 or shape[1] < 4 or any(x.shape != shape for x in arrays):
            raise DataError("give each parameter the same chains, of 4 or more draws each.")
        _check_known_thresholds(design, columns)
        divergences = count_divergences(source, ignore=[o.name for o in outputs(design)])
    except DataError as error:
        raise DataError(f"Cannot use the draws {name!r}: {error}") from error
    with np.errstate(all="ignore"):  # A negative sigma becomes NaN, which never converges.
        values = from_user(design, np.stack(arrays, axis=-1))
    return Draws(values, np.nan, divergences=divergences), _unused(design, columns)


def _unused(design: Design, columns: dict[str, Any]) -> tuple[str, ...]:
    """The variables, or the levels of known ones, that take no part in the comparison."""
    used, known = {"chain", "draw"}, named(design, np.zeros(design.size))
    for output in outputs(design):
        elements = output.element_names(), output.positions, np.ravel(known[output.name])
        for name, position, value in zip(*elements, strict=True):
            if position >= 0 or (name in columns and _equals(columns[name], name, value)):
                used.add(name)
        if output.labels is not None:
            used.add(output.name)
    unused = []
    for name in map(str, columns):
        variable = name.partition("[")[0]
        if name not in used and not is_sampler_statistic(name):
            unused.append(name if variable in known else variable)
    return tuple(dict.fromkeys(unused))


def _read_file(path: Path) -> Any:
    try:
        if ".csv" in map(str.lower, path.suffixes):
            return read(path, totals="keep").rename(columns=from_csv)
        import xarray

        with xarray.open_datatree(path, engine="h5netcdf") as tree:
            return tree.load()
    except (OSError, ValueError) as error:
        why = "cannot be read" if path.exists() else "does not exist"
        raise DataError(f"{str(path)!r} {why}; give a netCDF-4 file or a .csv file.") from error


def _columns(design: Design, source: Any) -> dict[str, Any]:
    """Arrays [chain, draw], by the name of each element."""
    if isinstance(source, pd.DataFrame):
        return _table_columns(source)
    if isinstance(source, Mapping) and "posterior" in source:
        source = source["posterior"]
    if not isinstance(source, Mapping):
        raise DataError(
            "give a Fit, an ArviZ tree, a dict of arrays, a DataFrame or a path, "
            f"not {type(source).__name__}."
        )
    columns, in_programs = {name: source[name] for name in source}, identifiers(design)
    for output in outputs(design):
        if output.name not in columns and in_programs[output.name] in columns:
            columns[output.name] = columns.pop(in_programs[output.name])
        if output.name in columns:
            columns |= _elements(output, columns[output.name])
    return columns


def _table_columns(table: pd.DataFrame) -> dict[str, Any]:
    if "chain" in table.index.names:
        table = table.reset_index()
    if "chain" not in table or not table.columns.is_unique:
        raise DataError("give the table a column 'chain', and name no column twice.")
    lengths = table["chain"].value_counts(dropna=False)
    if lengths.nunique() != 1:
        raise DataError("the chains are empty or differ in length; cut them to the shortest.")
    table = table.sort_values([key for key in ("chain", "draw") if key in table], kind="stable")
    return {str(name): x.to_numpy().reshape(len(lengths), -1) for name, x in table.items()}


def _elements(output: Output, variable: Any) -> dict[str, Floats]:
    given = None
    if {"chain", "draw"} <= set(getattr(variable, "dims", ())):
        variable = variable.transpose("chain", "draw", ...)
        if variable.ndim == 3 and variable.dims[2] in variable.coords:
            given = [label(x) for x in variable[variable.dims[2]].to_numpy().tolist()]
    values = _numbers(variable, output.name)
    if output.labels is None:
        return {output.name: values[..., 0] if values.shape[2:] == (1,) else values}
    labels = output.labels
    estimated = [x for x, at in zip(labels, output.positions, strict=True) if at >= 0]
    if values.ndim != 3 or values.shape[2] not in (len(labels), len(estimated)):
        raise DataError(
            f"{output.name!r} has shape {values.shape}; give it as [chain, draw, level] "
            f"with the levels {listing(labels)}."
        )
    size = values.shape[2]
    # ArviZ numbers a dimension that has no labels.
    numbered = given in [[str(first + at) for at in range(size)] for first in (0, 1)]
    if given is None or (numbered and not set(given) <= set(labels)):
        given = labels if size == len(labels) else estimated
    if unknown := sorted(set(given) - set(labels)):
        raise DataError(
            f"{output.name!r} has no level {listing(unknown, 5)}; use {listing(labels)}."
        )
    return {f"{output.name}[{x}]": values[..., at] for at, x in enumerate(given)}


def _numbers(values: Any, name: str) -> Floats:
    try:
        return np.asarray(values, float)
    except (TypeError, ValueError):
        raise DataError(f"{name!r} is not an array of numbers; correct it.") from None


def _equals(values: Any, name: str, known: float) -> bool:
    return np.allclose(_numbers(values, name), known, atol=1e-4)


def _check_known_thresholds(design: Design, columns: dict[str, Any]) -> None:
    if design.thresholds.rule == "none":
        return
    names = outputs(design)[0].element_names()
    for name, known in zip(names, design.thresholds.known, strict=True):
        given = name in columns and not np.isnan(known)
        if given and not _equals(columns[name], name, known):
            raise DataError(f"this model fixes {name!r} at {known:g}; put the draws on that scale.")
