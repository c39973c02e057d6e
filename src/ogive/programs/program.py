"""`Program`: a model's data and statements, which a backend's template turns into text."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.models.design import Design
from ogive.models.outputs import outputs
from ogive.programs.identifiers import identifiers, safe, unused
from ogive.programs.rendering import render
from ogive.programs.syntax import Syntax

_READABLE_DIGITS = 6
_SUPPORTS = {
    "lkj": "correlation",
    "zero_sum_normal": "zero_sum",
    "dirichlet": "simplex",
    "sorted_shares": "simplex",
}


@dataclass(frozen=True)
class Dimension:
    name: str  # As a coordinate.
    size_name: str  # As a number in the data.
    size: int
    labels: Sequence[str] | None = field(default=None, compare=False, repr=False)


Shape = tuple[Dimension, ...]


@dataclass(frozen=True, eq=False)
class Datum:
    name: str
    shape: Shape
    value: Any
    about: str = ""


@dataclass(frozen=True)
class Law:
    """A distribution, whose arguments and bounds are expressions."""

    family: str
    arguments: tuple[str, ...]
    lower: str | None = None
    upper: str | None = None
    bounds: tuple[Any, Any] = (-np.inf, np.inf)  # The same two, as numbers.
    base: Law | None = None  # For sorted values: the law of each before sorting.


@dataclass(frozen=True, eq=False)
class Sample:
    """`name ~ law`: a parameter that NUTS moves."""

    name: str
    shape: Shape
    value: Callable[[Floats], Floats]  # At a vector of canonical parameters.
    error: Floats | float  # Its rough posterior SD, once it is unconstrained.
    law: Law = Law("", ())

    def mapped(self, name: str, function: Callable[[Floats], Floats]) -> Sample:
        return replace(self, name=name, value=lambda canonical: function(self.value(canonical)))

    @property
    def support(self) -> str:
        return _SUPPORTS.get(self.law.family, "real")

    @property
    def is_array(self) -> bool:
        """Of vectors that are alike."""
        return len(self.shape) > 1 and self.support != "correlation"

    @property
    def free_shape(self) -> tuple[int, ...]:
        """Once it is unconstrained."""
        sizes = tuple(dimension.size for dimension in self.shape)
        if self.support == "correlation":
            return (math.comb(sizes[0], 2),)
        return sizes if self.support == "real" else (*sizes[:-1], sizes[-1] - 1)


@dataclass(frozen=True)
class Definition:
    """`name = expression`."""

    name: str
    shape: Shape
    expression: str
    about: str = ""


@dataclass(frozen=True, eq=False)
class Canonical:
    """Where a variable's elements belong in the Design's vector. -1 marks one that is known."""

    name: str
    positions: Ints
    logged: bool = False  # The Design has its log.


@dataclass(eq=False)
class Program:
    design: Design
    syntax: Syntax
    dimensions: dict[str, Dimension] = field(default_factory=dict)
    inputs: list[Datum] = field(default_factory=list)
    statements: list[Sample | Definition] = field(default_factory=list)
    canonical: list[Canonical] = field(default_factory=list)
    form: str = ""  # How the answers are given: see `observations`.
    predictors: dict[str, str] = field(default_factory=dict)  # An expression by observation.
    # Without one latent score: an expression for (threshold - mu) / sigma [observation, step].
    step_edges: str = ""
    reports: list[Definition] = field(default_factory=list)  # Results in the user's units.
    # By term: its variable, and its place there if it shares a vector with other slopes.
    variables: dict[str, tuple[str, int | None]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.names = identifiers(self.design)
        self.outputs = {output.name: output for output in outputs(self.design)}
        self._taken = set(self.names.values())

    def fresh(self, wanted: str) -> str:
        """An identifier that nothing has yet."""
        name = unused(wanted, self._taken)
        self._taken.add(name)
        return name

    def dimension(self, stem: str, size: int, labels: Sequence[str] | None = None) -> Dimension:
        """One for each `stem`, which may be any text."""
        if stem not in self.dimensions:
            name = safe(stem)
            names = self.fresh(f"{name}_level"), self.fresh(f"n_{name}")
            self.dimensions[stem] = Dimension(*names, size, labels)
        return self.dimensions[stem]

    def datum(self, wanted: str, value: Any, *shape: Dimension, about: str = "") -> str:
        self.inputs.append(Datum(self.fresh(wanted), shape, np.asarray(value), about))
        return self.inputs[-1].name

    def index(self, wanted: str, positions: Ints | int, *shape: Dimension, about: str = "") -> str:
        counted = np.asarray(positions, int) + self.syntax.first_index
        return self.datum(wanted, counted, *shape, about=about)

    def number(self, wanted: str, value: Any, *shape: Dimension) -> str:
        """A short number as it is written. Any other, or one for each element, goes in the data."""
        values = np.asarray(value, float)
        if np.ptp(values) > 0:
            return self.datum(wanted, values, *shape)
        number = float(values.flat[0])
        if text := _short(number):
            return text
        if abs(number) < math.log(1e6) and (text := _short(math.exp(number))):
            return self.syntax.constant_log.format(text)
        return self.datum(wanted, number)

    def sample(self, parameter: Sample, law: Law) -> str:
        self.statements.append(replace(parameter, law=law))
        return parameter.name

    def define(self, name: str, shape: Shape, expression: str, about: str = "") -> str:
        self.statements.append(Definition(name, shape, expression, about))
        return name

    @cached_property
    def samples(self) -> list[Sample]:
        return [statement for statement in self.statements if isinstance(statement, Sample)]

    @cached_property
    def recorded(self) -> set[str]:
        """The variables that a run must keep: the results, and those that `to_canonical` reads."""
        return {*self.names.values(), *(variable.name for variable in self.canonical)}

    @cached_property
    def data(self) -> dict[str, Any]:
        """The sizes as ints, and all else as arrays."""
        sizes = {dimension.size_name: dimension.size for dimension in self.dimensions.values()}
        return sizes | {datum.name: datum.value for datum in self.inputs}

    @cached_property
    def coords(self) -> dict[str, list[Any]]:
        """The labels along each dimension that a parameter has."""
        kept = [each for each in [*self.statements, *self.reports] if each.name in self.recorded]
        used = (one for each in kept + self.samples for one in each.shape)
        return {one.name: list(one.labels or range(one.size)) for one in used}

    @cached_property
    def text(self) -> str:
        return self.render(self.syntax.template)

    def render(self, template: str, **context: Any) -> str:
        uses = {sample.law.family for sample in self.samples}
        uses |= {"ladder"} if uses & {"sorted_steps", "logistic_steps"} else set()
        return render(
            template,
            program=self,
            family=self.design.family.name,
            link=self.design.link,
            uses=uses,
            **context,
        )

    def to_canonical(self, draws: Mapping[str, Floats]) -> Floats:
        """[draw, canonical parameter], from each variable's draws [draw, ...]."""
        count = len(draws[self.canonical[0].name])
        values = np.empty((count, self.design.size))
        for variable in self.canonical:
            estimated = variable.positions >= 0
            given = np.reshape(draws[variable.name], (count, -1))[:, estimated]
            values[:, variable.positions[estimated]] = np.log(given) if variable.logged else given
        return values


def _short(number: float) -> str | None:
    text = f"{number:.{_READABLE_DIGITS}g}"
    return text if math.isclose(float(text), number, rel_tol=1e-14) else None
