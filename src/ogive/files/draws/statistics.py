"""What a sampler recorded of its own run, wherever it or its file format puts that."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ogive.arrays import Floats
from ogive.errors import DataError
from ogive.files.draws.named import Variable
from ogive.files.storage import recorded_divergences

# As Stan, ArviZ, PyMC, NumPyro, BlackJAX and Turing name it, with or without its group.
_FLAG = re.compile(
    r"(sample_stats\W)?((is_|n_)?diverg(ent|ing|ed|ences)|numerical_error)(__)?", re.IGNORECASE
)
_WORDS = {"true": 1, "false": 0}


def is_sampler_statistic(name: str) -> bool:
    """Whether a variable is about the sampler, and so is no parameter of any model."""
    return name == "sample_stats" or name.endswith("__") or bool(_FLAG.fullmatch(name))


def without_warmup(source: Any, draws: int) -> Any:
    """ArviZ leaves a warm-up that cmdstanpy saved in `sample_stats`, before the draws' own."""
    stats = source.get("sample_stats") if isinstance(source, Mapping) else None
    if stats is None or getattr(stats, "sizes", {}).get("draw", 0) <= draws:
        return source
    # A step size that still adapts tells it from draws that were only cut from the posterior.
    sizes = stats.get("step_size")
    if sizes is None or np.array_equal(sizes.isel(draw=-draws - 1), sizes.isel(draw=-1)):
        return source
    return {**source, "sample_stats": stats.isel(draw=slice(-draws, None))}


def count_divergences(source: Any, ignore: Collection[str]) -> int:
    """Of a tree, a dict or a table. `ignore` names the model's own variables.

    The largest count is taken, since one divergence may be recorded in several places.
    """
    groups = [source]
    if isinstance(source, Mapping):
        groups += [source[name] for name in ("posterior", "sample_stats") if name in source]
    counts = [0]
    for group in groups:
        if isinstance(group, Mapping | pd.DataFrame):
            flags = [name for name in group if _FLAG.fullmatch(str(name)) and name not in ignore]
            if "diverging" in flags:  # Beside it, PyMC's "divergences" is a running total.
                flags = [name for name in flags if name != "divergences"]
            counts += [_total(group[name], name) for name in flags]
        # ogive keeps only the count.
        if "divergences" in (attrs := getattr(group, "attrs", {})):
            counts.append(_total(attrs["divergences"], "divergences"))
    if isinstance(source, Mapping) and "posterior" in source and "ogive" in source:
        counts.append(recorded_divergences(source["ogive"]))
    return max(counts)


def energy(
    source: Any, variables: Mapping[str, Variable], shape: tuple[int, ...]
) -> dict[str, Floats]:
    """NUTS's energy [chain, draw] as the one entry of `Draws.stats`, if it is there."""
    found = variables["energy__"].values if "energy__" in variables else None
    if isinstance(source, Mapping) and "sample_stats" in source:
        found = source["sample_stats"].get("energy", found)
    if found is None or np.shape(found) != shape:
        return {}
    return {"energy": Variable(np.asarray(found)).numbers("energy")}


def _total(flags: Any, name: str) -> int:
    values = pd.Series(np.ravel(np.asarray(flags)))
    if values.dtype.kind not in "biuf":
        words = values.astype(str).str.strip().str.lower()
        values = pd.to_numeric(words.map(lambda word: _WORDS.get(word, word)), errors="coerce")
    numbers = values.to_numpy(float)
    if not (np.isfinite(numbers) & (numbers >= 0)).all():
        raise DataError(f"{name!r} must be 0 or 1 (or true or false) for every draw; correct it.")
    return int(np.ceil(numbers).sum())
