"""A Stan program, in its parameters' free elements. CmdStan cannot map unconstrained points."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import cmdstanpy
import numpy as np
import pandas as pd

from ogive.arrays import Floats
from ogive.comparisons.programs.base import Foreign, OutOfRange
from ogive.errors import BackendError
from ogive.files.draws.formats import stan_names
from ogive.files.draws.named import grouped
from ogive.stan.build import compile_stan
from ogive.stan.runs import runner


@contextmanager
def opened(program: Any, data: Any) -> Iterator[Foreign]:
    """`program` is a file or a `CmdStanModel`, and `data` a dict or a JSON file."""
    model = compile_stan(program) if isinstance(program, str | PathLike) else program
    with runner(Path(model.exe_file), {}) as stan:
        if isinstance(data, Mapping):
            cmdstanpy.write_stan_json(str(stan.data), data)
        elif data is not None:
            stan.data.write_bytes(Path(data).expanduser().read_bytes())
        first = {name: x[0] for name, x in _variables(stan.at_zero()).items()}
        header = stan.log_prob_at(first).columns[1:]  # It names each degree of freedom.
        sizes = Counter(name.removeprefix("g_").partition(".")[0] for name in header)
        parts = {name: _free_elements(name, first[name], size) for name, size in sizes.items()}
        ends = np.cumsum(list(sizes.values()))[:-1]

        def whole(points: Floats) -> dict[str, Floats]:
            pieces = zip(parts.items(), np.split(points, ends, axis=1), strict=True)
            with np.errstate(invalid="ignore"):
                return {name: complete(piece) for (name, (_, complete)), piece in pieces}

        def log_density(points: Floats) -> Floats:
            each = [{name: x[0] for name, x in whole(point[None]).items()} for point in points]
            with _rejections():
                return np.array([stan.log_prob_at(first | point).iloc[0, 0] for point in each])

        def variables(points: Floats) -> dict[str, Floats]:
            with _rejections():
                return _variables(stan.transformed(whole(points)))

        start = np.concatenate([free for free, _ in parts.values()], axis=None)
        yield Foreign(start, log_density, variables)


@contextmanager
def _rejections() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise OutOfRange from error


def _variables(table: pd.DataFrame) -> dict[str, Floats]:
    columns = dict(zip(stan_names(table.columns), table.to_numpy().T[:, None], strict=True))
    return {k: x.values[0] for k, x in grouped(columns, True).items() if not k.endswith("__")}


def _free_elements(name: str, value: Floats, size: int) -> tuple[Floats, Callable[..., Floats]]:
    """The elements that a parameter's density is of, and the map from [point, those] to it."""
    shape = value.shape
    if size == value.size:
        return value, lambda free: free.reshape(-1, *shape)
    if len(shape) == 2 and shape[0] == shape[1] and 2 * size == value.size - shape[0]:
        lower = np.tril_indices(shape[0], -1)

        def cholesky_factor_corr(free: Floats) -> Floats:
            factor = np.zeros((len(free), *shape))
            factor[:, *lower] = free
            return factor + np.eye(shape[0]) * np.sqrt(1 - (factor**2).sum(axis=2))[..., None]

        return value[lower], cholesky_factor_corr
    if size == value[..., :-1].size:  # A simplex, or a vector that sums to zero.
        total = np.round(value.sum(axis=-1, keepdims=True))

        def with_last(free: Floats) -> Floats:
            free = free.reshape(len(free), *shape[:-1], -1)
            return np.concatenate([free, total - free.sum(axis=-1, keepdims=True)], axis=-1)

        return value[..., :-1], with_last
    raise BackendError(
        f"The check does not know the type of {name!r}; give the program's draws to `validate`."
    )
