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


def law(program: Program, name: str, priors: Sequence[Prior], shape: Shape = ()) -> Law:
    """The law of priors of one kind: a single prior, or one for each element."""
    first = priors[0]

    def number(field: str) -> str:
        values = [getattr(prior, field) for prior in priors]
        return program.number(f"{name}_prior_{field}", values, *shape)

    lower = number("lower") if first.lower > -np.inf else None
    upper = number("upper") if first.upper < np.inf else None
    family, fields = first.family, ["loc", "scale"]
    if family == "student_t":
        family, fields = ("cauchy", fields) if first.df == 1 else (family, ["df", *fields])
    elif family == "precision_gamma":  # The law of the square.
        family, fields = "inv_gamma", ["shape", "rate"]
    arguments = (str(lower), str(upper)) if family == "uniform" else tuple(map(number, fields))
    least, most = np.squeeze([(prior.lower, prior.upper) for prior in priors]).T
    return Law(family, arguments, lower, upper, (least, most))


def shifted(base: Law, sign: str, shifts: Sequence[Shift]) -> Law:
    """A normal, Cauchy or Student-t law, with the shifts added to or taken from its location."""
    *others, loc, scale = base.arguments
    for shift in shifts:
        loc = f"{sign.strip('+')}{shift.name}" if loc == "0" else f"{loc} {sign} {shift.name}"
    return replace(base, arguments=(*others, loc, scale))


def declare(
    program: Program, parameter: Sample, priors: Sequence[Prior], shifts: Sequence[Shift] = ()
) -> None:
    """Give a parameter its prior. With `shifts`, NUTS moves their sum, which the data see."""
    name, shape = parameter.name, parameter.shape
    distribution = law(program, name, priors, shape)
    if shifts:

        def total(canonical: Floats) -> Floats:
            return parameter.value(canonical) + sum(shift.value(canonical) for shift in shifts)

        summed = replace(parameter, name=program.fresh(f"{name}_total"), value=total)
        program.sample(summed, shifted(distribution, "+", shifts))
        program.define(name, shape, " - ".join([summed.name, *(shift.name for shift in shifts)]))
    elif distribution.family == "inv_gamma":
        squared = parameter.mapped(program.fresh(f"{name}_squared"), np.square)
        program.sample(replace(squared, error=2 * parameter.error), distribution)
        program.define(name, shape, f"sqrt({squared.name})")
    else:
        program.sample(parameter, distribution)
