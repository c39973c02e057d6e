"""A user's sampler in the user's terms: a function of the data and a seed, giving named draws."""

import inspect
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ogive.backends.base import Draws, Settings
from ogive.errors import BackendError, DataError
from ogive.files.draws.canonical import canonical_draws, read_for
from ogive.models.answering import dealt, with_answers
from ogive.models.design import Design
from ogive.models.spec import Model
from ogive.models.table import as_table

_RANDOMNESS = "seed", "random_seed", "random_state", "rng"


def arguments(function: Callable[..., Any]) -> tuple[str, ...]:
    if inspect.isfunction(function) and not hasattr(function, "__wrapped__"):
        code = function.__code__  # `signature` would cost more than a step of a sampler does.
        return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    try:
        return tuple(inspect.signature(function).parameters)
    except TypeError, ValueError:  # It is compiled, or is no function.
        return ()


def takes_table(sampler: Any) -> bool:
    """The other kind of function has `settings` in the place of the seed."""
    names = [name for name in arguments(sampler) if name not in ("chains", "draws")]
    return not hasattr(sampler, "sample") and any(name in _RANDOMNESS for name in names[1:2])


def seeded_call(
    function: Callable[..., Any],
    given: tuple,
    source: int | np.random.Generator,
    otherwise: str = "seed",
    **offered: Any,
) -> Any:
    """Call it with a whole number if it asks for `seed`, and with a Generator if for `rng`.

    Under another name, its argument after those `given` gets what `otherwise` would. Of the
    keywords `offered`, it gets those that it names.
    """
    names = arguments(function)
    asked = next((name for name in names if name in _RANDOMNESS), None)
    randomness: Any = np.random.default_rng(source)
    if (asked or otherwise) != "rng":
        randomness = source if isinstance(source, int) else int(source.integers(2**31))
    keywords = {name: value for name, value in offered.items() if name in names}
    if asked:
        return function(*given, **{asked: randomness}, **keywords)
    return function(*given, randomness, **keywords)


def bound(sampler: Any, model: Model, data: Any, design: Design) -> Any:
    """The sampler as a backend: itself, unless it wants the table."""
    if not takes_table(sampler):
        return sampler
    return TableSampler(sampler, model, as_table(data), design)


@dataclass(frozen=True, eq=False)
class TableSampler:
    function: Callable[..., Any]
    model: Model
    table: pd.DataFrame
    design: Design  # Of that table.

    @property
    def takes_draws(self) -> bool:
        return "draws" in arguments(self.function)

    def sample(self, design: Design, settings: Settings) -> Draws:
        """A function that gives one chain is called once for each."""
        start, table = time.perf_counter(), self._table_of(design)
        seeds = np.random.SeedSequence(settings.seed).generate_state(settings.chains) % 2**31
        parts = [self._call(table, settings)]
        if len(parts[0].values) == 1:
            parts += [self._call(table, replace(settings, seed=int(x))) for x in seeds[1:]]
        if len(parts) > 1 and np.array_equal(parts[0].values, parts[1].values):
            raise BackendError("It gave the same draws for two seeds; have it use its seed.")
        length = min(part.values.shape[1] for part in parts)
        values = np.concatenate([part.values[:, :length] for part in parts])
        divergences = sum(part.divergences for part in parts)
        return Draws(values, time.perf_counter() - start, divergences=divergences)

    def _call(self, table: pd.DataFrame, settings: Settings) -> Draws:
        sizes: dict[str, Any] = {"chains": settings.chains, "draws": settings.draws}
        returned = seeded_call(self.function, (table.copy(),), settings.seed, **sizes)
        try:
            return canonical_draws(self.design, read_for(self.design, returned))[0]
        except DataError as error:
            raise BackendError(f"Cannot use the draws that it returned: {error}") from error

    def _table_of(self, design: Design) -> pd.DataFrame:
        own, cells = vars(self.design.cells), design.cells
        if all(np.array_equal(values, getattr(cells, name)) for name, values in own.items()):
            return self.table
        return with_answers(self.model, self.design, self.table, *dealt(self.design, cells))
