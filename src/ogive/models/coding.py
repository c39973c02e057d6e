"""How a term is computed from a table's columns, kept so that new rows are coded the same way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd

from ogive.arrays import Floats, Ints
from ogive.models.variables import Columns, Variable


@dataclass(frozen=True)
class Factor:
    """Levels as text. If they were numbers, `numeric` lets results show them as numbers again."""

    labels: tuple[str, ...]
    numeric: bool = False
    codes: tuple[str, ...] = ()  # What each level was stored as, if the labels are value labels.

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, levels: Sequence[int] | Ints) -> Factor:
        """Those levels, in that order."""
        codes = tuple(self.codes[at] for at in levels) if self.codes else ()
        return Factor(tuple(self.labels[at] for at in levels), self.numeric, codes)

    def index(self, name: str | None = None) -> pd.Index:
        labels = pd.Index(self.labels, name=name)
        return pd.to_numeric(labels) if self.numeric else labels


@dataclass(frozen=True)
class Part:
    """One multiplier of a term's `x`: a product of numeric variables, less its centre."""

    variables: tuple[Variable, ...]
    centre: float


@dataclass(frozen=True, eq=False)
class Shift:
    """What undoing a term's centring adds to another: target[to] += weight * own[of]."""

    target: str  # A term's name, or "thresholds".
    to: Ints
    of: Ints
    weight: Floats


@dataclass(frozen=True, eq=False)
class Coding:
    """The recipe for a term's `index` and `x`, and for its coefficients in the user's units."""

    factors: tuple[str, ...]
    combinations: Ints  # [combination, factor]: level codes. The first `size` have a coefficient.
    parts: tuple[Part, ...] = ()
    only: tuple[tuple[str, int], ...] = ()  # x is 0 unless each factor is at that level.
    spread: float = 1.0  # x is divided by this.
    grouped: bool = False  # Written as (... | g), so an unseen level gets a new effect.
    baseline: bool = False  # Stands in for an intercept: each row has one, and x is 1.
    shifts: tuple[Shift, ...] = ()
    bar: int = 0  # Group terms of one parameter that share a number other than 0 are correlated.

    @property
    def variables(self) -> list[Variable]:
        """The numbers in `x`. A square is there twice."""
        return [variable for part in self.parts for variable in part.variables]

    @property
    def numbers(self) -> list[str]:
        """The numeric columns that `x` depends on."""
        return list(dict.fromkeys(name for one in self.variables for name in one.columns))

    def lookup(self, columns: Columns) -> Ints:
        """Each row's position in `combinations`, or -1."""
        known = len(self.combinations)
        if len(self.factors) == 1:
            levels, codes = self.combinations[:, 0], columns[self.factors[0]]
            position = np.full(max(levels.max(initial=0), codes.max(initial=0)) + 1, -1)
            position[levels] = np.arange(known)
            return position[codes]
        pairs = zip(self.combinations.T, self.factors, strict=True)
        key, _ = distinct([np.append(levels, columns[name]) for levels, name in pairs])
        return np.where(key[known:] < known, key[known:], -1)

    def x(self, columns: Columns) -> Floats | None:
        factors = [product(part.variables, columns) - part.centre for part in self.parts]
        factors += [columns[name] == code for name, code in self.only]
        return reduce(np.multiply, factors) / self.spread if factors else None

    def x_slope(self, columns: Columns, name: str) -> Floats:
        """The derivative of `x` in a numeric column, by the product rule."""
        total = np.zeros(len(columns[name]))
        for at, part in enumerate(self.parts):
            for place, variable in enumerate(part.variables):
                if name in variable.columns:
                    rest = [*self.parts[:at], *self.parts[at + 1 :]]
                    if others := part.variables[:place] + part.variables[place + 1 :]:
                        rest.append(Part(others, 0.0))
                    x = replace(self, parts=tuple(rest)).x(columns)
                    slope = variable.slopes(columns, name)
                    total += slope / self.spread if x is None else slope * x
        return total

    def labels(self, factors: Mapping[str, Factor]) -> list[str]:
        """A label for each combination."""
        texts = [
            np.array(factors[name].labels, object)[codes]
            for name, codes in zip(self.factors, self.combinations.T, strict=True)
        ]
        return [":".join(parts) for parts in zip(*texts, strict=True)]


def product(variables: Sequence[Variable], columns: Columns) -> Floats:
    """The product of numeric variables, row by row."""
    return reduce(np.multiply, [variable.values(columns) for variable in variables])


def distinct(columns: Sequence[Floats | Ints]) -> tuple[Ints, Ints]:
    """Number the distinct rows as they first appear. Also returns where each first appears."""
    key, values = pd.factorize(columns[0])
    size = len(values)
    for at, column in enumerate(columns[1:], 2):
        if len(values) == len(key) == size:  # Every row is distinct already.
            break
        codes, values = pd.factorize(column)
        key, size = key * len(values) + codes, size * len(values)
        if at == len(columns) or size * len(key) >= 2**63:  # The next column could overflow it.
            key, values = pd.factorize(key)
            size = len(values)
    first = np.empty(size, np.int64)
    first[key[::-1]] = np.arange(len(key) - 1, -1, -1)
    return key, first


def sorted_distinct(columns: Sequence[Floats | Ints]) -> tuple[Ints, Ints]:
    """As `distinct`, but numbered in sorted order, which the order of the rows cannot change."""
    key, first = distinct(columns)
    ranks = np.zeros(len(first), np.int64)
    for column in columns:
        values, own = np.unique(column[first], return_inverse=True)
        seen, ranks = np.unique(ranks * len(values) + own, return_inverse=True)
        if len(seen) == len(first):
            break
    return ranks[key], first[np.argsort(ranks)]
