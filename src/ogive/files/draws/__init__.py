"""Draws as people have them, in memory or on disk, read into `NamedDraws`."""

import re
from collections.abc import Collection, Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from ogive.errors import DataError, listing
from ogive.files.draws.formats import from_files
from ogive.files.draws.named import NamedDraws, Variable, grouped
from ogive.files.draws.statistics import (
    count_divergences,
    energy,
    is_sampler_statistic,
    without_warmup,
)
from ogive.models.table import label

# The column of chains, and those of draws that go with it: in cmdstanpy, in R's posterior, in ArviZ
# and in ggmcmc. Under one convention, the others' names are free for parameters.
_INDEX = {
    "chain__": ("iter__", "draw__"),
    ".chain": (".iteration", ".draw"),
    "chain": ("draw", "iteration"),
    "Chain": ("Iteration",),
}
_FROM_ONE = ".chain", "chain__"  # In these tables, an index is a position.
_ROW_NAMES = re.compile(r"|Unnamed: 0|column 1|\.\.\.1")
_FORMS = (
    "a dict of arrays [chain, draw, ...], a DataFrame, an ArviZ object, a Fit, a CmdStanMCMC, "
    "NumPyro's MCMC, or a path"
)


def read_draws(source: Any, parameters: Collection[str] = (), group: str = "") -> NamedDraws:
    """Any form of draws.

    Args:
        source: The draws, or their file or files.
        parameters: Names that are the model's, even if they look like the sampler's statistics.
        group: The group of an ArviZ object to take in place of the posterior, if it has that.
    """
    source = in_memory(source)
    if isinstance(source, pd.DataFrame):
        variables = _of_table(source)
    elif isinstance(source, Mapping):
        held = next((source[x] for x in (group, "posterior") if _has_group(source, x)), source)
        variables = _of_mapping(held)
    else:
        raise DataError(f"give {_FORMS}, not {type(source).__name__}.")
    kept = {k: x for k, x in variables.items() if k in parameters or not is_sampler_statistic(k)}
    if not kept:
        raise DataError(f"they hold no variable; give {_FORMS}.")
    shapes = {name: x.values.shape[:2] for name, x in kept.items()}
    (first, shape), *_ = shapes.items()
    if odd := [name for name in shapes if shapes[name] != shape]:
        raise DataError(
            f"{first!r} begins with the shape {shape}, and {odd[0]!r} with {shapes[odd[0]]}; give "
            "each variable the same chains, as [chain, draw, ...]."
        )
    source = without_warmup(source, shape[1])
    stats = energy(source, variables, shape)
    return NamedDraws(kept, count_divergences(source, parameters), stats)


def _has_group(source: Mapping, name: str) -> bool:
    # A tree takes "" for its own root.
    return bool(name) and name in source and isinstance(source[name], Mapping)


def in_memory(source: Any) -> Any:
    """A mapping or a table. Objects are known by their methods, so no library need be imported."""
    several = isinstance(source, list | tuple) and len(source) > 0
    if several and all(isinstance(one, str | PathLike) for one in source):
        source = from_files(source)
    elif isinstance(source, str | PathLike):
        source = from_files([source])
    if isinstance(source, list | tuple) and source and all(isinstance(x, Mapping) for x in source):
        return _joined_chains(source)
    if hasattr(source, "draws_pd") and hasattr(source, "chain_ids"):  # CmdStanMCMC
        return source.draws_pd()
    if hasattr(source, "get_extra_fields"):  # NumPyro's MCMC
        if source.last_state is None:
            raise DataError("this MCMC has no draws yet; call its `run` first.")
        fields = source.get_extra_fields(group_by_chain=True).items()
        return {
            "posterior": source.get_samples(group_by_chain=True),
            # Within a Gibbs kernel, NUTS's are named like "hmc_state.diverging".
            "sample_stats": {name.rpartition(".")[2]: values for name, values in fields},
        }
    if hasattr(source, "to_datatree") and not isinstance(source, Mapping):  # A Fit
        return source.to_datatree()
    return source


def _joined_chains(chains: Any) -> dict[str, Any]:
    """From a dict for each chain, which is how posteriordb keeps them."""
    try:
        columns = {name: np.array([chain[name] for chain in chains]) for name in chains[0]}
    except KeyError, ValueError:
        raise DataError("give each chain the same variables, and as many draws.") from None
    return columns


def is_indexed(table: pd.DataFrame) -> bool:
    """Whether it says which chain each row is from."""
    return any(name in table or name in table.index.names for name in _INDEX)


def without_row_names(table: pd.DataFrame) -> pd.DataFrame:
    return table.loc[:, [not _ROW_NAMES.fullmatch(str(name)) for name in table.columns]]


def _of_table(table: pd.DataFrame) -> dict[str, Variable]:
    if any(name in table.index.names for name in _INDEX):
        table = table.reset_index()
    chain = next((name for name in _INDEX if name in table), None)
    if chain is None or not table.columns.is_unique:
        raise DataError("give the table a column 'chain', in lower case, and name no column twice.")
    lengths = table[chain].value_counts(dropna=False)
    if lengths.nunique() != 1:
        raise DataError("the chains are empty or differ in length; cut them to the shortest.")
    if ".log_weight" in table:
        raise DataError("they are weighted ('.log_weight'); resample them first.")
    order = [chain, *(name for name in _INDEX[chain] if name in table)]
    if order[1:] and table.duplicated(order).any():
        raise DataError(
            f"several rows have the same {listing(order)}; give one row a draw, with a column for "
            "each element, such as 'theta[1]'."
        )
    table = table.sort_values(order, kind="stable").drop(columns=order)
    columns = {
        str(name): values.to_numpy().reshape(len(lengths), -1)
        for name, values in without_row_names(table).items()
    }
    return grouped(columns, chain in _FROM_ONE)


def _of_mapping(held: Mapping) -> dict[str, Variable]:
    names = getattr(held, "data_vars", held)
    given = {str(name): held[name] for name in names if not isinstance(held[name], Mapping)}
    variables = {name: _variable(name, values) for name, values in given.items()}
    if any(x.values.ndim == 1 for x in variables.values()):
        variables = _one_chain(variables)
    scalars = {name: x.values for name, x in variables.items() if not x.labels}
    joined = grouped(scalars, False) if len({x.shape for x in scalars.values()}) == 1 else {}
    arrays = {name: x for name, x in variables.items() if x.labels or not joined}
    return {name: (joined | arrays)[name] for name in _in_order(variables, joined | arrays)}


def _in_order(given: Collection[str], found: Collection[str]) -> list[str]:
    return list(dict.fromkeys(x if x in found else x.partition("[")[0] for x in given))


def _one_chain(variables: dict[str, Variable]) -> dict[str, Variable]:
    """A scalar with one axis shows that there is no axis of chains."""
    if len({len(x.values) for x in variables.values()}) > 1:
        flat = [name for name, x in variables.items() if x.values.ndim == 1]
        raise DataError(f"{listing(flat, 3)} has one axis; give each as [chain, draw, ...].")
    return {name: Variable.unlabelled(x.values[None]) for name, x in variables.items()}


def _variable(name: str, values: Any) -> Variable:
    if {"chain", "draw"} <= set(getattr(values, "dims", ())):
        values = values.transpose("chain", "draw", ...)
        dims = values.dims[2:]
        labels = [
            list(map(label, values[x].values.tolist())) if x in values.coords else None
            for x in dims
        ]
        return Variable(values.to_numpy(), tuple(labels), tuple(map(str, dims)))
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"{name!r} is ragged; cut its chains to the shortest.") from None
    if not array.ndim:
        raise DataError(f"{name!r} is no array; give each variable as [chain, draw, ...].")
    return Variable.unlabelled(array)


def check_chains(shape: tuple[int, ...], least_draws: int) -> None:
    """`least_draws` are enough to judge a chain."""
    chains, draws = shape[:2]
    if chains < 1 or draws < 4 or draws < min(chains, least_draws):
        raise DataError(
            f"they seem to be {chains:,} chains of {draws:,} draws; give each variable as "
            "[chain, draw, ...], with 4 or more draws."
        )
