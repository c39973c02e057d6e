"""Each observation's location, scale and shape, as expressions in the parameters and the data."""

from collections import defaultdict

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.models.design import Term
from ogive.models.outputs import output_name
from ogive.models.terms import SmoothTerm
from ogive.programs.identifiers import safe
from ogive.programs.program import Datum, Dimension, Program
from ogive.programs.terms import shape_of

_NODES = 32
_NAMES = {"location": "location", "scale": "scale", "alpha": "alpha_row", "beta": "beta_row"}


def add_predictors(program: Program, rows: Ints) -> None:
    design, writer = program.design, _Writer(program, rows)
    shifts = {name: program.fresh(f"shift_{at}") for at, name in enumerate(design.steps, 1)}
    for parameter, name in ({name: _NAMES[name] for name in design.parameters} | shifts).items():
        terms = [term for term in design.terms if term.parameter == parameter]
        parts = writer.parts(terms)
        is_vector = any(term.index is not None or term.x is not None for term in terms)
        if any(term.parameter == parameter for term in design.constants):
            offset = design.offset(parameter, rows)
            parts.append(
                program.datum(f"{shifts.get(parameter, parameter)}_offset", offset, writer.each)
            )
            is_vector = True
        if parameter == "scale" and not parts:
            continue
        expression = " + ".join(parts) or "0.0"
        if parameter == "scale" and not (terms and output_name(design, terms[0]) == "sigma"):
            expression = f"exp({expression})"
        if not is_vector:
            expression = program.syntax.repeat.format(size="n_obs", value=expression)
        program.predictors[name] = expression
    if not design.has_latent_score:
        program.step_edges = _step_edges(program, rows, list(shifts.values()))
    if "alpha" in design.parameters:  # The stable CDF is a Gauss-Legendre sum on (0, 1).
        points, weights = np.polynomial.legendre.leggauss(_NODES)
        shape = (program.dimension("node", _NODES),)
        program.inputs.append(Datum("node", shape, (points + 1) / 2))
        program.inputs.append(Datum("node_weight", shape, weights / 2))


def _step_edges(program: Program, rows: Ints, shifts: list[str]) -> str:
    thresholds, syntax = program.design.thresholds, program.syntax
    cuts = program.variables["thresholds"][0]
    parts = [syntax.each_row.format(values=cuts), syntax.each_column.format(values="location")]
    if thresholds.by:
        steps, sets = np.arange(thresholds.categories.max() - 1), thresholds.row_set[rows, None]
        shape = program.dimensions["observation"], program.dimension("row step", len(steps))
        exists = steps < thresholds.categories[sets] - 1
        index = program.index("step_index", thresholds.offsets[sets] + steps * exists, *shape)
        parts[0] = syntax.elements.format(values=cuts, index=index)
        if np.ptp(thresholds.categories):
            about = "0 past the end of the observation's scale."
            program.inputs.append(Datum("is_step", shape, exists.astype(float), about))
    if shifts:
        parts.append(syntax.columns.format(", ".join(map(syntax.column.format, shifts))))
    if "scale" not in program.predictors:
        return " - ".join(parts)
    return syntax.divide.format(f"({' - '.join(parts)})", syntax.each_column.format(values="scale"))


def _about(term: Term) -> str:
    if isinstance(term, SmoothTerm):
        return "A spline's basis."
    centred = any(part.centre for part in term.coding.parts)
    return "Centred and scaled." if centred else "Scaled." * bool(term.coding.parts)


class _Writer:
    def __init__(self, program: Program, rows: Ints) -> None:
        self.program, self.rows, self.syntax = program, rows, program.syntax
        self.each = program.dimensions["observation"]
        self.indices: dict[Dimension, str] = {}

    def parts(self, terms: list[Term]) -> list[str]:
        """What the terms add. Slopes that can share a matrix product do."""
        together = defaultdict(list)
        for term in terms:
            variable, place = self.program.variables[term.name]
            if place is not None:
                together[variable].append(term)
            elif term.x is not None and (term.index is None or term.coding.grouped):
                together[f"slopes by {shape_of(self.program, term)}"].append(term)
            else:
                together[variable].append(term)
        return [
            self.several(alike) if len(alike) > 1 else self.single(alike[0])
            for alike in together.values()
        ]

    def single(self, term: Term) -> str:
        expression = self.program.variables[term.name][0]
        if term.index is not None:
            if len(term.coding.combinations) > term.size:
                expression = self.syntax.after_zero.format(expression)  # The baseline.
            expression += f"[{self.index(term)}]"
        if term.x is None:
            return expression
        name = f"{safe(term.name)}_data"
        x = self.program.datum(name, term.x[self.rows], self.each, about=_about(term))
        return ("{} * {}" if term.index is None else self.syntax.times).format(expression, x)

    def several(self, terms: list[Term]) -> str:
        program, syntax, first = self.program, self.syntax, terms[0]
        variables = [program.variables[term.name][0] for term in terms]
        columns: Floats = np.column_stack([term.x[self.rows] for term in terms])  # type: ignore[index]
        stem = "X" if first.index is None else f"Z_{safe(':'.join(first.coding.factors))}"
        stem += "" if first.parameter == "location" else f"_{safe(first.parameter)}"
        if program.variables[first.name][1] is not None:
            [block] = (one for one in program.statements if one.name == variables[0])
            matrix = program.datum(stem, columns, self.each, *block.shape, about=_about(first))
            return syntax.matrix_product.format(matrix, block.name)
        across = program.dimension(f"column {variables[0]}", len(terms))
        matrix = program.datum(stem, columns, self.each, across, about=_about(first))
        if first.index is None:
            return syntax.matrix_product.format(matrix, syntax.vector.format(", ".join(variables)))
        listed = ", ".join(map(syntax.column.format, variables))
        return syntax.row_products.format(matrix=matrix, columns=listed, index=self.index(first))

    def index(self, term: Term) -> str:
        """Each observation's level."""
        [levels] = shape_of(self.program, term)
        if levels not in self.indices:
            assert term.index is not None
            positions = term.index[self.rows]
            about = ""
            if len(term.coding.combinations) > term.size:
                positions, about = (positions + 1) % (term.size + 1), "The baseline is first."
            name = f"{levels.size_name.removeprefix('n_')}_index"
            self.indices[levels] = self.program.index(name, positions, self.each, about=about)
        return self.indices[levels]
