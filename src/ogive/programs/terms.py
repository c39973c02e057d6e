"""What any term has in a program: a variable, its shape, and perhaps an SD."""

import numpy as np

from ogive.arrays import Floats
from ogive.models import heuristics
from ogive.models.design import Design, Term
from ogive.models.outputs import output_name, recentred
from ogive.programs.laws import declare
from ogive.programs.program import Canonical, Program, Sample, Shape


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


def add_variable(program: Program, term: Term, logged: bool = False) -> str:
    """A term's own name, unless its units are not yet the user's."""
    design = program.design
    name = program.names[output_name(design, term)]
    targets = {shift.target for t in design.terms + design.constants for shift in t.coding.shifts}
    if term.coding.parts or term.name in targets:
        name = program.fresh(f"{name}_std")
    program.variables[term.name] = name, None
    program.canonical.append(Canonical(name, np.r_[design.slices[term.name]], logged))
    return name


def rough_error(design: Design, term: Term) -> Floats:
    """A vague prior must not scatter the chains' starts to where the density overflows."""
    unit = design.unit if term.moves_mu else 1.0
    width = unit if term.prior.family == "uniform" or term.prior.of_sigma else term.prior.scale
    return (heuristics.information(design, term) + min(width, unit) ** -2) ** -0.5


def add_sd(program: Program, term: Term) -> str:
    design, name = program.design, program.names[term.sd_name]
    at = design.sd_positions[term.name]
    if (term.coding.grouped and term.coding.parts) or at in recentred(design):
        name = program.fresh(f"{name}_std")
    error = (1 + term.size / 4) ** -0.5
    declare(program, Sample(name, (), lambda canonical: canonical[at], error), [term.prior])
    program.variables[term.sd_name] = name, None
    program.canonical.append(Canonical(name, np.array([at])))
    return name


def add_spread(
    program: Program, stem: str, sd: str, label: str, information: Floats | float, shape: Shape = ()
) -> str:
    """The prior SD of a partly non-centred z: see `parameters`."""
    about = "A rough precision, which only helps NUTS."
    given = program.datum(f"{label}information_{stem}", information, *shape, about=about)
    variable = program.fresh(f"{label}spread_{stem}")
    about = "" if label else "The prior SD of z, which cancels in the effects."
    return program.define(variable, shape, f"sqrt(1 + {given} * square({sd}))", about)
