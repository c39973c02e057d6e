"""Each term's parameters, in a form that a stock NUTS can sample.

Slopes are on centred and scaled predictors. Group effects are partly non-centred
(Papaspiliopoulos, Roberts & Sköld 2007): u = sd z / spread with z ~ normal(0, spread), where
spread^2 = 1 + sd^2 information. Then z has a posterior SD near 1, however much the data say.
"""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np

from ogive.arrays import Floats
from ogive.models import heuristics
from ogive.models.design import Design, Term
from ogive.models.outputs import output_name
from ogive.models.terms import MonotonicTerm, SmoothTerm
from ogive.programs.identifiers import safe
from ogive.programs.joint import add_correlated, add_monotonic, add_smooth
from ogive.programs.laws import Shift, declare, law
from ogive.programs.program import Canonical, Law, Program, Sample
from ogive.programs.terms import add_sd, add_spread, add_variable, rough_error, shape_of
from ogive.programs.thresholds import add_thresholds, shift_precision

THRESHOLDS = "thresholds"  # No term can have this name.


def add_parameters(program: Program) -> None:
    design = program.design
    shifts: dict[str, list[Shift]] = defaultdict(list)
    for one in design.correlations:
        add_correlated(program, one)
    for term in design.terms:
        if term.name in program.variables or term in design.nominal_terms:
            continue
        if isinstance(term, SmoothTerm):
            add_smooth(program, [other for other in design.terms if other.pool == term.pool])
        elif isinstance(term, MonotonicTerm):
            add_monotonic(program, term)
        elif term.pooled:
            _add_group_effects(program, term, shifts)
    plain = [t for t in design.terms if t.name not in program.variables and not t.has_joint_prior]
    slopes = defaultdict(list)
    for term in plain:
        if term.index is None and term.x is not None and term.name not in shifts:
            prior = term.prior  # Those of one kind differ only in numbers.
            kind = prior.family, prior.df, prior.lower == 0, *np.isinf([prior.lower, prior.upper])
            slopes[term.parameter, kind].append(term)
    for block in slopes.values():
        if len(block) > 1:
            _add_slopes(program, block)
    for term in plain:
        if term.name not in program.variables:
            _add_coefficients(program, term, shifts[term.name])
    add_thresholds(program, shifts[THRESHOLDS])


def _add_slopes(program: Program, terms: list[Term]) -> None:
    """Slopes with one kind of prior make one vector, for one matrix product."""
    design, parameter = program.design, terms[0].parameter
    name = program.fresh("b_std" if parameter == "location" else f"b_{safe(parameter)}_std")
    labels = [term.name for term in terms]
    shape = (program.dimension(name.replace("_std", "") + " slope", len(terms), labels),)
    positions = np.concatenate([np.r_[design.slices[term.name]] for term in terms])
    error = np.concatenate([rough_error(design, term) for term in terms])
    variable = Sample(name, shape, lambda canonical: canonical[positions], error)
    declare(program, variable, [term.prior for term in terms])
    program.canonical.append(Canonical(name, positions))
    program.variables |= {term.name: (name, at) for at, term in enumerate(terms)}


def _add_coefficients(program: Program, term: Term, shifts: list[Shift]) -> None:
    """The Design has log sigma. The program has sigma itself, if that is what a fit reports."""
    design, prior = program.design, term.prior
    is_sigma = output_name(design, term) == "sigma"
    name, shape = add_variable(program, term, logged=is_sigma), shape_of(program, term)
    positions, error = np.r_[design.slices[term.name]], rough_error(design, term)
    at = positions if shape else positions[0]
    variable = Sample(name, shape, lambda canonical: canonical[at], error if shape else error[0])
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
    name, shape = add_variable(program, term), shape_of(program, term)
    stem, sd = program.names[term.name].removeprefix("u_"), add_sd(program, term)
    spread = partial(add_spread, program, stem, sd)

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
