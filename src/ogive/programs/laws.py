"""Priors as statements of a program."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ogive.arrays import Floats
from ogive.models.prior import Prior
from ogive.programs.program import Law, Program, Sample, Shape


@dataclass(frozen=True, eq=False)
class Shift:
    """The mean of a group term's effects, for which another parameter can stand in."""

    name: str
    value: Callable[[Floats], float]  # At a vector of canonical parameters.


@dataclass(frozen=True, eq=False)
class Quantity:
    """What is to be declared: a `Sample` that has no law yet."""

    name: str
    shape: Shape
    value: Callable[[Floats], Floats]
    error: Floats | float

    def mapped(self, name: str, function: Callable[[Floats], Floats]) -> "Quantity":
        return replace(self, name=name, value=lambda canonical: function(self.value(canonical)))


def kind(prior: Prior) -> tuple[object, ...]:
    """Priors of one kind differ only in numbers, so one statement can give them all."""
    return prior.family, prior.df, prior.lower > -np.inf, prior.upper < np.inf, prior.lower == 0


def law(program: Program, name: str, priors: Sequence[Prior], shape: Shape = ()) -> Law:
    """The law of priors of one kind: a single prior, or one for each element."""
    first = priors[0]

    def number(field: str) -> str:
        values = [getattr(prior, field) for prior in priors]
        return program.number(f"{name}_prior_{field}", values, *shape)

    lower = number("lower") if first.lower > -np.inf else None
    upper = number("upper") if first.upper < np.inf else None
    if first.family == "uniform":
        return Law("uniform", (str(lower), str(upper)), lower, upper)
    if first.family == "precision_gamma":  # The law of the square.
        return Law("inv_gamma", (number("shape"), number("rate")), lower)
    if first.family == "normal" or first.df == 1:
        family = "normal" if first.family == "normal" else "cauchy"
        return Law(family, (number("loc"), number("scale")), lower, upper)
    return Law("student_t", (number("df"), number("loc"), number("scale")), lower, upper)


def shifted(base: Law, sign: str, shifts: Sequence[Shift]) -> Law:
    """A normal, Cauchy or Student-t law, with the shifts added to or taken from its location."""
    *others, loc, scale = base.arguments
    for shift in shifts:
        loc = f"{sign.strip('+')}{shift.name}" if loc == "0" else f"{loc} {sign} {shift.name}"
    return replace(base, arguments=(*others, loc, scale))


def sample(program: Program, quantity: Quantity, distribution: Law, **support: object) -> None:
    parts = quantity.name, quantity.shape, distribution, quantity.value, quantity.error
    program.statements.append(Sample(*parts, **support))  # type: ignore[arg-type]


def declare(
    program: Program, quantity: Quantity, priors: Sequence[Prior], shifts: Sequence[Shift] = ()
) -> None:
    """Give a quantity its prior. With `shifts`, NUTS moves their sum, which the data see."""
    name, shape = quantity.name, quantity.shape
    distribution = law(program, name, priors, shape)
    lower, upper = (np.array([getattr(p, end) for p in priors]) for end in ("lower", "upper"))
    bounds = (lower, upper) if len(priors) > 1 else (lower[0], upper[0])
    if shifts:

        def total(canonical: Floats) -> Floats:
            return quantity.value(canonical) + sum(shift.value(canonical) for shift in shifts)

        summed = replace(quantity, name=program.fresh(f"{name}_total"), value=total)
        sample(program, summed, shifted(distribution, "+", shifts))
        program.define(name, shape, " - ".join([summed.name, *(shift.name for shift in shifts)]))
    elif distribution.family == "inv_gamma":
        squared = quantity.mapped(program.fresh(f"{name}_squared"), np.square)
        sample(program, replace(squared, error=2 * quantity.error), distribution, bounds=bounds)
        program.define(name, shape, f"sqrt({squared.name})")
    else:
        sample(program, quantity, distribution, bounds=bounds)
