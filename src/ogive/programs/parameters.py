"""Each term's parameters, in a form that a stock NUTS can sample.

Slopes are on centred and scaled predictors. Group effects are partly non-centred
(Papaspiliopoulos, Roberts & Sköld 2007): u = sd z / spread with z ~ normal(0, spread), where
spread^2 = 1 + sd^2 information. Then z has a posterior SD near 1, however much the data say.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from ogive.arrays import Floats
from ogive.models import heuristics
from ogive.models.design import Design, Term
from ogive.models.outputs import output_name
from ogive.programs.laws import Shift, declare, law
from ogive.programs.program import Canonical, Law, Program, Sample, Shape
from ogive.programs.thresholds import add_thresholds, shift_precision

THRESHOLDS = "thresholds"  # No term can have this name.


def add_parameters(program: Program) -> None:
    design = program.design
    shifts: dict[str, list[Shift]] = defaultdict(list)
    for term in design.terms:
        if term.pooled:
            _add_group_effects(program, term, shifts)
    slopes = defaultdict(list)
    for term in design.terms:
        if term.index is None and term.x is not None and term.name not in shifts:
            prior = term.prior  # Those of one kind differ only in numbers.
            kind = prior.family, prior.df, prior.lower == 0, *np.isinf([prior.lower, prior.upper])
            slopes[term.parameter, kind].append(term)
    for block in slopes.values():
        if len(block) > 1:
            _add_slopes(program, block)
    for term in design.terms:
        if term.name not in program.variables:
            _add_coefficients(program, term, shifts[term.name])
    add_thresholds(program, shifts[THRESHOLDS])


def shape_of(program: Program, term: Term) -> Shape:
    """Terms on the same levels share a dimension."""
    if term.index is None:
        return ()
    design, factors = program.design, term.coding.factors
    first = next(other for other in design.terms if other.coding.factors == factors)
    whole = all(len(one.coding.combinations) == one.size for one in (term, first))
    stem = ":".join(factors) if whole or term is first else f"{term.name} coefficient"
    labels = program.outputs[output_name(design, term)].labels
    return (program.dimension(f"{stem} ", term.size, labels),)  # No fixed stem ends in a space.


def _variable(program: Program, term: Term) -> str:
    """A term's own name, unless its units are not yet the user's."""
    design = program.design
    name = program.names[output_name(design, term)]
    targets = {shift.target for t in design.terms + design.constants for shift in t.coding.shifts}
    if term.coding.parts or term.name in targets:
        name = program.fresh(f"{name}_std")
    program.variables[term.name] = name, None
    return name


def _error(design: Design, term: Term) -> Floats:
    """A vague prior must not scatter the chains' starts to where the density overflows."""
    unit = design.unit if term.parameter == "location" else 1.0
    width = unit if term.prior.family == "uniform" or term.prior.of_sigma else term.prior.scale
    return (heuristics.information(design, term) + min(width, unit) ** -2) ** -0.5


def _add_slopes(program: Program, terms: list[Term]) -> None:
    """Slopes with one kind of prior make one vector, for one matrix product."""
    design, parameter = program.design, terms[0].parameter
    name = program.fresh("b_std" if parameter == "location" else f"b_{parameter}_std")
    labels = [term.name for term in terms]
    shape = (program.dimension(name.replace("_std", "") + " slope", len(terms), labels),)
    positions = np.concatenate([np.r_[design.slices[term.name]] for term in terms])
    error = np.concatenate([_error(design, term) for term in terms])
    variable = Sample(name, shape, lambda canonical: canonical[positions], error)
    declare(program, variable, [term.prior for term in terms])
    program.canonical.append(Canonical(name, positions))
    program.variables |= {term.name: (name, at) for at, term in enumerate(terms)}


def _add_coefficients(program: Program, term: Term, shifts: list[Shift]) -> None:
    """The Design has log sigma. The program has sigma itself, if that is what a fit reports."""
    design, prior = program.design, term.prior
    name, shape = _variable(program, term), shape_of(program, term)
    positions, error = np.r_[design.slices[term.name]], _error(design, term)
    at = positions if shape else positions[0]
    variable = Sample(name, shape, lambda canonical: canonical[at], error if shape else error[0])
    is_sigma = output_name(design, term) == "sigma"
    program.canonical.append(Canonical(name, positions, logged=is_sigma))
    if is_sigma and prior.of_sigma:
        declare(program, variable.mapped(name, np.exp), [prior])
    elif is_sigma and prior.family == "normal" and prior.support == (-np.inf, np.inf):
        lognormal = Law("lognormal", law(program, name, [prior]).arguments, "0", None, (0, np.inf))
        program.sample(variable.mapped(name, np.exp), lognormal)
    elif is_sigma:
        logged = replace(variable, name=program.fresh("log_sigma"))
        declare(program, logged, [prior])
        program.define(name, shape, f"exp({logged.name})")
    elif prior.of_sigma:
        sigma = variable.mapped(program.fresh(f"exp_{name}"), np.exp)
        declare(program, sigma, [prior])
        program.define(name, shape, f"log({sigma.name})")
    else:
        declare(program, variable, [prior], shifts)


def _partner(design: Design, term: Term) -> tuple[str, float]:
    """What can stand in for the effects' mean, and its prior's precision; 0 if nothing."""
    name = heuristics.partner(design, term) if term.size > 1 else None
    if name == THRESHOLDS:
        return name, shift_precision(design)
    prior = next((other.prior for other in design.terms if other.name == name), None)
    return str(name), prior.scale**-2 if prior and not prior.of_sigma else 0.0


def _add_group_effects(program: Program, term: Term, shifts: dict[str, list[Shift]]) -> None:
    """With a partner, the data cannot see the effects' mean, so that is sampled apart."""
    design = program.design
    effects, at = design.slices[term.name], design.sd_positions[term.name]
    name, shape = _variable(program, term), shape_of(program, term)
    stem, sd = program.names[term.name].removeprefix("u_"), program.names[f"sd({term.name})"]
    sd = program.fresh(f"{sd}_std") if term.coding.parts else sd
    error = (1 + term.size / 4) ** -0.5
    declare(program, Sample(sd, (), lambda canonical: canonical[at], error), [term.prior])
    program.variables[f"sd({term.name})"] = sd, None
    program.canonical += [
        Canonical(sd, np.array([at])),
        Canonical(name, np.r_[design.slices[term.name]]),
    ]

    def spread(label: str, information: Floats | float, dimensions: Shape = ()) -> str:
        about = "A rough precision, which only helps NUTS."
        given = program.datum(f"{label}information_{stem}", information, *dimensions, about=about)
        variable = program.fresh(f"{label}spread_{stem}")
        about = "" if label else "The prior SD of z, which cancels in the effects."
        return program.define(variable, dimensions, f"sqrt(1 + {given} * square({sd}))", about)

    def scaled(canonical: Floats, values: Floats, information: Floats | float) -> Floats:
        return values * np.sqrt(information + canonical[at] ** -2)

    z, information = program.fresh(f"z_{stem}"), heuristics.information(design, term)
    about = f"Independent normal(0, {sd}), partly non-centred."
    partner, precision = _partner(design, term)
    if not precision:
        spreads = spread("", information, shape)
        variable = Sample(z, shape, lambda c: scaled(c, c[effects], information), 1.0)
        program.sample(variable, Law("normal", ("0", spreads)))
        program.define(name, shape, f"{sd} * {program.syntax.divide.format(z, spreads)}", about)
        return

    # A zero-sum normal has one scale, so the levels share their mean information.
    typical, of_mean = float(information.mean()), precision / term.size
    spreads, mean_spread = spread("", typical), spread("mean_", of_mean)
    mean_z, root = program.fresh(f"mean_z_{stem}"), np.sqrt(term.size)
    mean = Shift(program.fresh(f"mean_u_{stem}"), lambda canonical: canonical[effects].mean())
    variable = Sample(z, shape, lambda c: scaled(c, c[effects] - mean.value(c), typical), 1.0)
    program.sample(variable, Law("zero_sum_normal", (spreads,)))
    variable = Sample(mean_z, (), lambda c: scaled(c, root * mean.value(c), of_mean), 1.0)
    program.sample(variable, Law("normal", ("0", mean_spread)))
    program.define(mean.name, (), f"{sd} / {mean_spread} * {mean_z} / sqrt({shape[0].size_name})")
    program.define(name, shape, f"{mean.name} + {sd} / {spreads} * {z}", about)
    shifts[partner].append(mean)
