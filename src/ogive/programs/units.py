"""The results in the user's units: `outputs.to_user`, as statements of a program."""

import numpy as np

from ogive.arrays import Floats
from ogive.models.correlation import Correlation
from ogive.models.design import Term
from ogive.models.outputs import moved_thresholds, output_name, uncentrings
from ogive.programs.joint import row_product
from ogive.programs.program import Definition, Program, Shape
from ogive.programs.terms import shape_of

_UNDOES = "Undoes the centring."


def add_user_units(program: Program) -> None:
    design, uncentred = program.design, uncentrings(program.design)
    for term in design.terms:
        name, shape = program.names[output_name(design, term)], shape_of(program, term)
        variable, place = program.variables[term.name]
        if variable == name:
            continue
        if place is not None:
            variable += f"[{place + program.syntax.first_index}]"
        divisor = ""
        if term.coding.parts and (term.coding.grouped or not term.pooled):
            about = "The SD by which its predictor was divided."
            divisor = f" / {program.datum(f'{name}_unit', term.coding.spread, about=about)}"
        moves = _moves(program, term.name, name, shape, term)
        program.reports.append(Definition(name, shape, " + ".join([variable + divisor, *moves])))
        if term.pooled and divisor and not any(term.name in one.terms for one in uncentred):
            expression = program.variables[term.sd_name][0] + divisor
            program.reports.append(Definition(program.names[term.sd_name], (), expression))
    for one, matrix in uncentred.items():
        _add_covariance(program, one, matrix)
    if program.variables.get("thresholds", ("thresholds",))[0] != "thresholds":
        shape = (program.dimensions["threshold"],)
        moves = _moves(program, "thresholds", "thresholds", shape if design.steps else (), None)
        expression = " + ".join([program.variables["thresholds"][0], *moves])
        program.reports.append(Definition("thresholds", shape, expression))


def _add_covariance(program: Program, one: Correlation, matrix: Floats) -> None:
    """The SDs and the correlations of a group's effects where the predictors are 0."""
    syntax, factor = program.syntax, program.variables[one.names[0] + " factor"][0]
    [shape] = (sample.shape for sample in program.samples if sample.name == factor)
    spreads = [term.coding.spread for term in program.design.terms if term.name in one.terms]
    undo = program.datum(f"{factor}_origin", matrix / spreads, *shape, about=_UNDOES)
    sds = syntax.vector.format(", ".join(program.variables[name][0] for name in one.sd_names))
    product = syntax.matrix_product.format(undo, f"({syntax.scaled_rows.format(sds, factor)})")
    root, names = program.fresh(f"{factor}_root"), [program.names[name] for name in one.sd_names]
    program.reports.append(Definition(root, shape, product, "Of the effects' covariance."))
    for j, name in enumerate(names):
        program.reports.append(Definition(name, (), f"sqrt({row_product(program, root, j, j)})"))
    for name, j, k in zip(one.names, *one.pairs, strict=True):
        ratio = f"{row_product(program, root, j, k)} / ({names[j]} * {names[k]})"
        program.reports.append(Definition(program.names[name], (), ratio))


def _moves(program: Program, target: str, name: str, shape: Shape, term: Term | None) -> list[str]:
    """What undoing each variable's centring adds to a term, or else to the thresholds."""
    design, syntax = program.design, program.syntax
    size, sign = shape[0].size if shape else 1, 1 if term else -1
    shapes = {sample.name: sample.shape for sample in program.statements}
    weights: dict[str, np.ndarray] = {}
    known, moves = [], []
    for source in design.terms + design.constants:
        for shift in source.coding.shifts:
            if shift.target != target or (term is None and not source.moves_mu):
                continue
            to, of, weight = shift.to, shift.of, sign * shift.weight / source.coding.spread
            if term is None and shape:  # With cs(), each threshold moves in its own way.
                moved = np.flatnonzero(moved_thresholds(design, source))
                to, of, weight = (
                    np.repeat(moved, len(of)),
                    np.tile(of, len(moved)),
                    np.tile(weight, len(moved)),
                )
            if source.name not in program.variables:
                known.append(np.bincount(to, weight * source.prior.loc, size))
                continue
            variable, place = program.variables[source.name]
            if source.coding.grouped:  # Each group's effect moves with its own slope.
                label = f"{name}_per_{variable.removesuffix('_std')}"
                moves.append(f"{program.datum(label, weight[0], about=_UNDOES)} * {variable}")
                continue
            width = shapes[variable][0].size if shapes[variable] else 1
            matrix = weights.setdefault(variable, np.zeros((size, width)))
            np.add.at(matrix, (to, of + (place or 0)), weight)

    for variable, matrix in weights.items():
        both = (*shape, *shapes[variable])
        label = f"{name}_per_{variable.removesuffix('_std')}"
        values = matrix.reshape([one.size for one in both])
        weight = program.datum(label, values, *both, about=_UNDOES)
        product = syntax.matrix_product if shape else syntax.dot_product
        moves.append((product if shapes[variable] else "{} * {}").format(weight, variable))
    if known:
        total = np.sum(known, axis=0)
        moves.append(program.datum(f"{name}_offset", total if shape else total[0], *shape))
    return moves
