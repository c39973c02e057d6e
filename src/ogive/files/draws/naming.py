"""`rename` and `derived`: bringing draws to the names and the quantities that are compared."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ogive._runtime.isolation import cause
from ogive.arrays import Floats
from ogive.errors import DataError, ModelError, suggestion
from ogive.files.draws.named import NamedDraws, Variable, grouped, stem
from ogive.models import arithmetic

Rename = Mapping[str, str | Mapping[str, str]] | None
Derived = Mapping[str, str | Callable[[Mapping[str, Floats]], Any]] | None
Runs = dict[str, NamedDraws]


def renamed(runs: Runs, rename: Rename) -> Runs:
    """`rename` maps old names to new ones, or a run's name to such a mapping of its own."""
    if rename is None:
        return runs
    if not isinstance(rename, Mapping):
        raise ModelError("Give `rename` as a dict, such as {'mu_hat': 'mu'}.")
    changes: dict[str, dict[str, str]] = {name: {} for name in runs}
    for key, new in rename.items():
        if isinstance(new, Mapping) and key not in runs:
            raise ModelError(f"`rename` has no run {key!r} to apply to; {suggestion(key, runs)}")
        scope, pairs = ([key], new) if isinstance(new, Mapping) else (list(runs), {key: new})
        for old in pairs:
            if not (holders := [name for name in scope if old in _Arrays(runs[name])]):
                known = (variable for name in scope for variable in runs[name].variables)
                raise ModelError(f"There is no {old!r} to rename; {suggestion(old, known)}")
            for name in holders:
                changes[name][old] = str(pairs[old])
    return {name: _renamed(name, draws, changes[name]) for name, draws in runs.items()}


def _renamed(run: str, draws: NamedDraws, changes: dict[str, str]) -> NamedDraws:
    """Variables of which a single element leaves or joins are taken apart, and put together."""
    taken_apart = {stem(old) for old in changes if old not in draws.variables}
    taken_apart |= {stem(new) for new in changes.values() if stem(new) != new}
    whole, elements = [], []
    for name, variable in draws.variables.items():
        new = changes.get(name, name)
        if stem(new) in taken_apart:
            elements += [(changes.get(k, k), x) for k, x in variable.elements(name).items()]
        else:
            whole.append((new, variable))
    whole += grouped(dict(elements), False).items()
    for pairs in whole, elements:
        names = [name for name, _ in pairs]
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise ModelError(f"After `rename`, {run!r} would have {twice!r} twice; rename both.")
    return replace(draws, variables=dict(whole))


def with_derived(runs: Runs, derived: Derived) -> Runs:
    """A run that lacks a quantity's ingredients keeps its own variable of that name."""
    if not isinstance(derived, Mapping | None):
        raise ModelError("Give `derived` as a dict, such as {'sd': lambda d: d['var'] ** 0.5}.")
    runs = dict(runs)
    for name, recipe in (derived or {}).items():
        if not (callable(recipe) or isinstance(recipe, str)):
            raise ModelError(f"Give the derived {name!r} as a function of the draws, or as text.")
        for run, draws in runs.items():
            runs[run] = _with_one(run, draws, str(name), recipe)
    return runs


def _with_one(run: str, draws: NamedDraws, name: str, recipe: Any) -> NamedDraws:
    arrays, which = _Arrays(draws), f"Cannot derive {name!r} in {run!r}"
    expression = None if callable(recipe) else arithmetic.parse(recipe)
    try:
        if expression is None:
            values = np.asarray(recipe(arrays), float)
        else:
            values = np.asarray(arithmetic.evaluate(expression, arrays.broadcasting(expression)))
    except KeyError as error:
        if name in draws.variables:
            return draws
        lacking = error.args[0]
        raise DataError(
            f"{which}, which has no {lacking!r}; {suggestion(lacking, draws.variables)}"
        ) from None
    except Exception as error:
        raise DataError(f"{which} ({cause(error)}); each array is [chain, draw, ...].") from error
    shape = next(iter(draws.variables.values())).values.shape[:2]
    if values.shape[:2] != shape:
        raise DataError(
            f"{which}: the result has the shape {values.shape}, and must begin with {shape}; index "
            "the last axes, as in d['c'][..., 0]."
        )
    return replace(draws, variables=draws.variables | {name: Variable.unlabelled(values)})


class _Arrays(Mapping[str, Floats]):
    """Each variable's numbers, and also each element's, by a name such as theta[1]."""

    def __init__(self, draws: NamedDraws) -> None:
        self._variables = draws.variables

    def __getitem__(self, name: str) -> Floats:
        if name in self._variables:
            return self._variables[name].numbers(name).copy()  # A recipe may work in place.
        whole = self._variables.get(stem(str(name)))
        elements = {} if whole is None else whole.elements(stem(name))
        if name not in elements:
            name = str(name).replace(", ", ",")
        if name not in elements:
            raise KeyError(name)
        return Variable(elements[name]).numbers(name).copy()

    def __iter__(self) -> Any:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)

    def broadcasting(self, expression: arithmetic.Expression) -> Callable[[str], Floats]:
        """A lookup for text, in which a scalar goes with every element of a vector."""
        axes = max((self[name].ndim for name in arithmetic.names(expression)), default=0)
        return lambda name: np.expand_dims(x := self[name], tuple(range(x.ndim, axes)))
