"""`NamedDraws`: the draws of any model, as arrays with names."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ogive.arrays import Floats
from ogive.errors import DataError

_ELEMENT = re.compile(r"([^\[]+)\[(.*)\]", re.DOTALL)
_INDICES = re.compile(r" *\d{1,9} *(, *\d{1,9} *)*")

Labels = list[str] | None  # None: the elements are known only by position.


@dataclass(frozen=True, eq=False)
class Variable:
    values: Any  # [chain, draw, ...]. Only a variable that is used has to hold numbers.
    labels: tuple[Labels, ...] = ()  # For each further axis.
    dims: tuple[str, ...] = ()  # Their names, if they have any.
    first_index: int = 0  # From which its own language counts positions.

    @classmethod
    def unlabelled(cls, values: Any) -> Variable:
        return cls(values, (None,) * (np.ndim(values) - 2))

    def numbers(self, name: str) -> Floats:
        try:
            if np.iscomplexobj(self.values):
                raise TypeError("it is complex")
            return np.asarray(self.values, float)
        except (TypeError, ValueError) as error:
            raise DataError(f"{name!r} is not an array of numbers ({error}); correct it.") from None

    def element_names(self, name: str) -> list[str]:
        """In the order of `values.reshape(chains, draws, -1)`."""
        if not self.labels:
            return [name]
        axes = [
            labels or [str(self.first_index + at) for at in range(size)]
            for labels, size in zip(self.labels, self.values.shape[2:], strict=True)
        ]
        return [f"{name}[{','.join(element)}]" for element in itertools.product(*axes)]

    def elements(self, name: str) -> dict[str, Any]:
        """Arrays [chain, draw]."""
        flat = self.values.reshape(*self.values.shape[:2], math.prod(self.values.shape[2:]))
        return {element: flat[..., at] for at, element in enumerate(self.element_names(name))}


@dataclass(frozen=True, eq=False)
class NamedDraws:
    variables: dict[str, Variable]
    divergences: int = 0
    stats: dict[str, Floats] = field(default_factory=dict)  # As in `Draws`.


def is_numbered(labels: Labels) -> bool:
    """Whether these could be positions. ArviZ numbers a dimension that has no labels."""
    if labels is None:
        return True
    return any(labels == [str(first + at) for at in range(len(labels))] for first in (0, 1))


def stem(element: str) -> str:
    """The variable that an element such as theta[1] belongs to."""
    match = _ELEMENT.fullmatch(element)
    return match[1] if match else element


def grouped(columns: Mapping[str, Any], positional: bool) -> dict[str, Variable]:
    """Variables from arrays [chain, draw] named like theta[1,2].

    If `positional`, whole numbers from 1 are positions, as in Stan, JAGS and R, and never labels.
    """
    members: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, values in columns.items():
        match = _ELEMENT.fullmatch(name)
        if match and match[1] not in columns:
            members[match[1]][match[2]] = values
        else:
            members[name] = {}
    return {
        name: _stacked(elements, positional) if elements else Variable(columns[name])
        for name, elements in members.items()
    }


def _stacked(elements: dict[str, Any], positional: bool) -> Variable:
    labels, values = list(elements), np.stack(list(elements.values()), axis=-1)
    by_label = Variable(values, (labels,))
    if not all(map(_INDICES.fullmatch, labels)) or len({x.count(",") for x in labels}) > 1:
        return by_label
    indices = np.array([label.split(",") for label in labels], int)
    first = int(indices.min())
    shape = tuple((indices.max(axis=0) - first + 1).tolist())
    if first > 1 or not math.prod(shape) == len(labels) == len(np.unique(indices, axis=0)):
        return by_label
    values = values[..., np.lexsort(indices.T[::-1])].reshape(*values.shape[:2], *shape)
    if positional:
        return Variable(values, (None,) * len(shape), first_index=first)
    return Variable(values, tuple([str(first + at) for at in range(size)] for size in shape))
