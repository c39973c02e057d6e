"""The results in the user's units: `outputs.to_user`, as statements of a program."""

import numpy as np

from ogive.models.design import Term
from ogive.models.outputs import output_name
from ogive.programs.parameters import shape_of
from ogive.programs.program import Definition, Program, Shape


def add_user_units(program: Program) -> None:
    design = program.design
    for term in design.terms:
        name, shape = program.names[output_name(design, term)], shape_of(program, term)
        variable, place = program.variables[term.name]
        if variable == name:
            continue
        if place is not None:
            variable += f"[{place + program.syntax.first_index}]"
        divisor = ""
        if term.coding.parts:
            about = "The SD by which its predictor was divided."
            divisor = f" / {program.datum(f'{name}_unit', term.coding.spread, about=about)}"
        moves = _moves(program, term.name, name, shape, term)
        program.reports.append(Definition(name, shape, " + ".join([variable + divisor, *moves])))
        if term.pooled:
            sd = f"sd({term.name})"
            expression = program.variables[sd][0] + divisor
            program.reports.append(Definition(program.names[sd], (), expression))
    if program.variables.get("thresholds", ("thresholds",))[0] != "thresholds":
        moves = _moves(program, "thresholds", "thresholds", (), None)
        expression = " + ".join([program.variables["thresholds"][0], *moves])
        shape = (program.dimensions["threshold"],)
        program.reports.append(Definition("thresholds", shape, expression))


def _moves(program: Program, target: str, name: str, shape: Shape, term: Term | None) -> list[str]:
    """What undoing each variable's centring adds to a term, or else to the thresholds."""
    design, syntax = program.design, program.syntax
    size, sign = (term.size, 1) if term else (1, -1)
    shapes = {sample.name: sample.shape for sample in program.statements}
    weights: dict[str, np.ndarray] = {}
    known = []
    for source in design.terms + design.constants:
        for shift in source.coding.shifts:
            if shift.target != target or (term is None and source.parameter != "location"):
                continue
            weight = sign * shift.weight / source.coding.spread
            if source.name not in program.variables:
                known.append(np.bincount(shift.to, weight * source.prior.loc, size))
                continue
            variable, place = program.variables[source.name]
            width = shapes[variable][0].size if shapes[variable] else 1
            matrix = weights.setdefault(variable, np.zeros((size, width)))
            np.add.at(matrix, (shift.to, shift.of + (place or 0)), weight)

    moves = []
    for variable, matrix in weights.items():
        both = (*shape, *shapes[variable])
        label = f"{name}_per_{variable.removesuffix('_std')}"
        values = matrix.reshape([one.size for one in both])
        weight = program.datum(label, values, *both, about="Undoes the centring.")
        product = syntax.matrix_product if shape else syntax.dot_product
        moves.append((product if shapes[variable] else "{} * {}").format(weight, variable))
    if known:
        total = np.sum(known, axis=0)
        moves.append(program.datum(f"{name}_offset", total if shape else total[0], *shape))
    return moves
