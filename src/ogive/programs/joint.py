"""Terms whose coefficients have a joint prior: correlated, smooth and monotonic ones."""

from functools import partial

import numpy as np

from ogive.arrays import Floats
from ogive.models import heuristics
from ogive.models.correlation import Correlation
from ogive.models.design import Term
from ogive.models.outputs import uncentrings
from ogive.programs.identifiers import safe
from ogive.programs.laws import declare
from ogive.programs.program import Canonical, Law, Program, Sample
from ogive.programs.terms import add_sd, add_spread, add_variable, rough_error, shape_of

_SHARE_ERROR = 0.5  # Of a monotonic term's log shares.


def add_correlated(program: Program, one: Correlation) -> None:
    """A group's effects are their SDs, times the correlations' Cholesky factor, times normals."""
    design, syntax = program.design, program.syntax
    terms = [term for term in design.terms if term.name in one.terms]
    first, shape = syntax.first_index, shape_of(program, terms[0])
    stems = [program.names[term.name].removeprefix("u_") for term in terms]
    square = tuple(
        program.dimension(f"{stems[0]} {side}", len(terms)) for side in ("row", "column")
    )

    def cholesky(canonical: Floats) -> Floats:
        return np.linalg.cholesky(one.matrix(design.split(canonical)))

    def scaled(j: int, information: Floats, canonical: Floats) -> Floats:
        by_name = design.split(canonical)
        sds = one.sds(by_name)
        effects = np.array([by_name[name] for name in one.terms]) / sds[:, None]
        lower = cholesky(canonical)
        spread = np.sqrt(1 + information * (sds[j] * lower[j, j]) ** 2)
        return np.linalg.solve(lower, effects)[j] * spread

    factor, error = program.fresh(f"cholesky_{stems[0]}"), (4 + terms[0].size / 4) ** -0.5
    eta = program.number("lkj_shape", one.prior.shape)
    program.sample(Sample(factor, square, cholesky, error), Law("lkj", (eta,)))
    program.variables[one.names[0] + " factor"] = factor, None
    normals = []
    for j, (term, stem) in enumerate(zip(terms, stems, strict=True)):
        sd, information = add_sd(program, term), heuristics.information(design, term)
        own_sd = sd  # Given the earlier effects. Only that much of it is left for z to explain.
        if j:
            diagonal = f"{factor}[{j + first}, {j + first}]"
            own_sd = program.define(program.fresh(f"own_sd_{stem}"), (), f"{sd} * {diagonal}")
        spread = add_spread(program, stem, own_sd, "", information, shape)
        z = Sample(program.fresh(f"z_{stem}"), shape, partial(scaled, j, information), 1.0)
        program.sample(z, Law("normal", ("0", spread)))
        standard = syntax.divide.format(z.name, spread)
        normals.append(program.define(program.fresh(f"w_{stem}"), shape, standard))
        parts = [f"{factor}[{j + first}, {k + first}] * {w}" for k, w in enumerate(normals)]
        mixed = f"({' + '.join(parts)})" if j else normals[0]
        program.define(add_variable(program, term), shape, f"{sd} * {mixed}")
    for name, j, k in zip(one.names, *one.pairs, strict=True):
        variable = program.names[name]
        variable = program.fresh(f"{variable}_std") if one in uncentrings(design) else variable
        program.define(variable, (), row_product(program, factor, j, k))
        program.canonical.append(Canonical(variable, np.r_[design.layout[name]]))


def row_product(program: Program, matrix: str, j: int, k: int) -> str:
    rows = (f"{matrix}[{at + program.syntax.first_index}]" for at in (j, k))
    return program.syntax.dot_product.format(*rows)


def add_smooth(program: Program, terms: list[Term]) -> None:
    """The basis's coefficients make one vector, partly non-centred as group effects are."""
    design, stem = program.design, safe(terms[0].pool)
    at = design.sd_positions[terms[0].name]
    positions, sd = np.r_[design.pools[at]], add_sd(program, terms[0])
    shape = (program.dimension(f"{stem} basis", len(terms), [term.name for term in terms]),)
    information = np.concatenate([heuristics.information(design, term) for term in terms])
    spread = add_spread(program, stem, sd, "", information, shape)

    def scaled(canonical: Floats) -> Floats:
        return canonical[positions] * np.sqrt(information + canonical[at] ** -2)

    z = Sample(program.fresh(f"z_{stem}"), shape, scaled, 1.0)
    program.sample(z, Law("normal", ("0", spread)))
    expression = f"{sd} * {program.syntax.divide.format(z.name, spread)}"
    name = program.define(program.fresh(f"b_{stem}"), shape, expression)
    program.canonical.append(Canonical(name, positions))
    program.variables |= {term.name: (name, place) for place, term in enumerate(terms)}


def add_monotonic(program: Program, term: Term) -> None:
    design, name, shape = program.design, add_variable(program, term), shape_of(program, term)
    effects, error = design.slices[term.name], rough_error(design, term)[-1]
    total = Sample(program.fresh(f"{name}_total"), (), lambda c: c[effects][-1], error)
    declare(program, total, [term.prior])

    def of_total(canonical: Floats) -> Floats:
        return np.diff(canonical[effects], prepend=0) / total.value(canonical)

    shares = Sample(program.fresh(f"{name}_shares"), shape, of_total, _SHARE_ERROR)
    program.sample(shares, Law("dirichlet", ("1",)))
    program.define(
        name, shape, f"{total.name} * {program.syntax.cumulative_sum.format(shares.name)}"
    )
