"""`Variable`: one use of a table's columns in a formula, and its value row by row."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.errors import DataError
from ogive.models import arithmetic, splines
from ogive.models.arithmetic import FUNCTIONS, NAME, Call, Expression

Columns = Mapping[str, Floats | Ints]
_LARGEST = 1e50


@dataclass(frozen=True)
class Variable:
    """A column, perhaps transformed.

    `transform` is a function's name; "C" or "mo" for a factor; "I" for a number that is taken as it
    stands; "offset"; or "ns" or "s" for one function of a spline's basis.
    """

    column: str
    transform: str = ""
    power: int = 1
    expression: str = ""  # Arithmetic, in which `column` is the first name.
    size: int = 0  # Of a spline: the df of ns, or the knots of s.
    number: int = 0  # Its place in the basis, from 1.
    knots: tuple[float, ...] = ()  # Lowering adds these,
    heights: tuple[float, ...] = ()  # and its value at each.

    def __str__(self) -> str:
        if self.power > 1:
            return f"{self.column}^{self.power}"
        if self.expression:  # A netCDF name cannot hold a slash.
            return self.written.replace("/", " over ")
        if self.transform in ("", "C", "I"):
            return self.column
        df = f", {self.size}" * (self.transform == "ns")
        return f"{self.transform}({self.column}{df}){self.number or ''}"

    @property
    def written(self) -> str:
        """As a formula spells it. One function of a basis stands for the whole."""
        inside = self.expression or quote(self.column)
        if self.power > 1:
            return f"I({inside}^{self.power})"
        if self.size:
            return f"{self.transform}({inside}, {self.size})"
        if self.transform:
            return f"{self.transform}({inside})"
        return f"I({inside})" if self.expression else inside

    @property
    def columns(self) -> list[str]:
        return arithmetic.names(self._tree)

    @property
    def is_plain(self) -> bool:
        """Whether it is the column itself."""
        return self.transform in ("", "I") and self.power == 1 and not self.expression

    @property
    def is_factor(self) -> bool:
        return self.transform in ("C", "mo")

    def values(self, columns: Columns) -> Floats:
        """Without the power, which a term writes out as a product."""
        if self.knots:
            return splines.evaluate(self.knots, self.heights, columns[self.column])[0]
        values = arithmetic.evaluate(self._tree, columns.__getitem__)
        if not (usable := np.abs(values) < _LARGEST).all():
            row = np.argmin(usable)
            where = " and ".join(f"{name!r} is {columns[name][row]:g}" for name in self.columns)
            raise DataError(
                f"{self} is undefined or too large where column {where}; remove those rows or use "
                "another transform."
            )
        return values

    def slopes(self, columns: Columns, name: str) -> Floats:
        """The derivative of `values` in one of its columns."""
        if self.knots:
            return splines.evaluate(self.knots, self.heights, columns[name])[1]
        slopes = arithmetic.derivative(self._tree, columns.__getitem__, name)
        return np.broadcast_to(slopes, len(columns[name]))

    @property
    def _tree(self) -> Expression:
        inside = arithmetic.parse(self.expression) if self.expression else self.column
        return Call(self.transform, (inside,)) if self.transform in FUNCTIONS else inside


def quote(column: str) -> str:
    """A column's name as a formula must spell it."""
    return column if re.fullmatch(NAME, column) else "`" + column.replace("`", "``") + "`"
