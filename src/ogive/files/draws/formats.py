"""Files of draws: netCDF, CSV, CmdStan's CSV, JAGS's CODA, and posteriordb's JSON."""

import glob
import json
import math
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ogive._runtime.isolation import cause
from ogive.errors import DataError, listing
from ogive.files.reading import read
from ogive.text import from_csv

_CODA = re.compile(r"(.*)(index|chain\d+)(\.txt)", re.IGNORECASE)
# cmdstanr puts a time before it, and six characters that name the run after it.
_CHAIN_NUMBER = re.compile(r"(?<=\d{12})-\d+(?=-[0-9a-f]{6}$)|[-_.]?\d+$")
_STAN_MARK, _STAN_MARK_BYTES = b"# stan_version_major", 64
_STAN_SETTING = re.compile(r"^# *(\w+) *= *(\S+)", re.MULTILINE)
_STAN_LENGTHS = "num_warmup", "num_samples"
_TABLES = {".csv", ".tsv", ".txt", ".parquet", ".pq", ".xlsx"}
_FORMS = "a netCDF-4 file, a .csv file, CmdStan's CSV files or JAGS's CODA files"


def from_files(given: Sequence[str | PathLike[str]]) -> Any:
    """One run, as an object that `read_draws` knows. A path may be a folder or have a `*`."""
    paths = [path for one in given for path in expanded(one)]
    shown = listing(map(str, given), 3)
    try:
        if len(found := runs_among(paths)) > 1 and not (len(given) > 1 and _are_stan(paths)):
            raise DataError(
                f"{shown} holds several runs ({listing((x[0].name for x in found), 4)}); name the "
                "files of one, with * for the chain's number."
            )
        if _are_stan(paths):
            return _stan(paths)
        path, suffixes = paths[0], set(map(str.lower, paths[0].suffixes))
        if _CODA.fullmatch(path.name):
            return _coda(path)
        if ".json" in suffixes:
            return _json(path)
        if suffixes & _TABLES:
            return read(path, totals="keep").rename(columns=from_csv)
        if suffixes & {".rds", ".rda", ".rdata"}:
            raise DataError(f"{shown} is R's own; there, write.csv(as_draws_df(fit), 'draws.csv').")
        import xarray

        with xarray.open_datatree(path, engine="h5netcdf") as tree:
            return tree.load()
    except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise DataError(f"{shown} cannot be read ({cause(error)}); give {_FORMS}.") from error


def expanded(given: str | PathLike[str]) -> list[Path]:
    path = Path(given).expanduser()
    if path.is_dir():
        files = [x for x in path.iterdir() if _CODA.fullmatch(x.name) or _are_stan([x])]
        if not files:
            raise DataError(f"{str(given)!r} has no CmdStan or CODA files; name a file in it.")
    elif not (files := [path] if path.exists() else list(map(Path, glob.glob(str(path))))):
        raise DataError(f"{str(given)!r} does not exist; give {_FORMS}.")
    return sorted(files)


def runs_among(paths: Sequence[Path]) -> list[list[Path]]:
    """The files of each run. CmdStan and JAGS write one for each chain, and number them."""
    runs = defaultdict(list)
    for path in paths:
        if coda := _CODA.fullmatch(path.name):
            name = f"{coda[1]}index"
        else:
            name = _CHAIN_NUMBER.sub("", path.stem, count=1) if _are_stan([path]) else path.name
        runs[path.parent, name].append(path)
    return list(runs.values())


def _are_stan(paths: Sequence[Path]) -> bool:
    def is_stan(path: Path) -> bool:
        with path.open("rb") as file:
            return _STAN_MARK in file.read(_STAN_MARK_BYTES)

    return all(path.suffix.lower() == ".csv" and path.is_file() and is_stan(path) for path in paths)


def stan_names(columns: Iterable[str]) -> list[str]:
    """theta[1,2] for each theta.1.2 of a header."""
    parts = (column.strip().split(".") for column in columns)
    return [f"{name}[{','.join(indices)}]" if indices else name for name, *indices in parts]


def _stan(paths: Sequence[Path]) -> pd.DataFrame:
    """By Stan's own stanio. cmdstanpy reads only the files that have its JSON beside them."""
    import stanio

    tables = []
    for chain, path in enumerate(paths):
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            comments = "".join(takewhile(lambda line: line.startswith("#"), file))
        given = dict(_STAN_SETTING.findall(comments))
        if given.get("method") != "sample":
            raise DataError(f"{path.name!r} is not from CmdStan's `sample`; give draws of that.")
        warmup, kept = (math.ceil(int(given[x]) / int(given["thin"])) for x in _STAN_LENGTHS)
        warmup *= given["save_warmup"] in ("1", "true") and given["algorithm"] != "fixed_param"
        header, (values,) = stanio.read_csv(str(path))
        if len(values) != warmup + kept:
            raise DataError(
                f"{path.name!r} has {len(values):,} of its {warmup + kept:,} draws; let that chain "
                "finish, or leave it out."
            )
        table = pd.DataFrame(values[warmup:], columns=stan_names(header.split(",")))
        tables.append(pd.concat([table, pd.Series(chain, table.index, name="chain__")], axis=1))
        if not tables[0].columns.equals(tables[-1].columns):
            raise DataError(
                f"{path.name!r} has other variables than {paths[0].name!r}; give one run."
            )
    return pd.concat(tables)


def _coda(path: Path) -> pd.DataFrame:
    """The index gives each element's first and last line in every chain's file."""
    [files] = [x for x in runs_among(expanded(path.parent)) if path.name in (y.name for y in x)]
    indices = [x for x in files if x.stem.lower().endswith("index")]
    chains = [x for x in files if x not in indices]
    if not (indices and chains):
        raise DataError(f"keep CODA's index and its chains in one folder, with {path.name!r}.")

    def lines(file: Path, *names: str) -> pd.DataFrame:
        return pd.read_csv(file, sep=r"\s+", header=None, names=names, converters={"name": str})

    index = lines(indices[0], "name", "first", "last").astype({"first": int, "last": int})
    if (index["last"] - index["first"]).nunique() != 1:
        raise DataError("the nodes have different numbers of draws; monitor them all alike.")
    places = np.linspace(index["first"], index["last"], index["last"][0] - index["first"][0] + 1)
    tables = []
    for number, file in enumerate(chains):
        values = lines(file, "iteration", "value")["value"].to_numpy(float)
        if len(values) != index["last"].max():
            raise DataError(
                f"{file.name!r} has {len(values):,} lines, and its index speaks of "
                f"{index['last'].max():,}; write the CODA files again."
            )
        table = pd.DataFrame(values[np.rint(places).astype(int) - 1], columns=index["name"])
        tables.append(table.assign(**{".chain": number}))
    return pd.concat(tables)


def _json(path: Path) -> Any:
    if not zipfile.is_zipfile(path):
        return json.loads(path.read_bytes())
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read(archive.namelist()[0]))
