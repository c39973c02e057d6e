"""The thresholds' parameters, and the `edges` between which each answer lies.

Free thresholds are sampled as *steps*: the one nearest the median answer, then the log gaps.
The usual ordered vector starts from the lowest, which an empty category leaves all but unknown.
"""

from dataclasses import replace
from functools import reduce

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.models import heuristics
from ogive.models.design import Design
from ogive.models.outputs import recentred
from ogive.programs.laws import Shift, law, shifted
from ogive.programs.program import Canonical, Law, Program, Sample, Shape
from ogive.programs.terms import add_variable, shape_of

# Stands for infinity, which would turn a gradient of zero into NaN.
FAR = "1e20"


def shift_precision(design: Design) -> float:
    """Of the prior against a shift of all thresholds; 0 if they cannot be sampled shifted."""
    thresholds = design.ordered_sets.sets
    if thresholds.prior.family == "dirichlet":
        return 0.0
    sizes = thresholds.categories - 1
    if thresholds.prior.family == "logistic_normal":  # Only the ends of a set resist.
        sizes = np.minimum(sizes, 2)
    if thresholds.prior.family == "first_normal":
        sizes = np.minimum(sizes, 1)
    return float(sizes.sum() * thresholds.prior.scale**-2)


def add_thresholds(program: Program, shifts: list[Shift]) -> None:
    design, syntax = program.design, program.syntax
    thresholds = design.thresholds
    if thresholds.rule == "none":
        return
    positions, labels = design.threshold_positions, program.outputs["thresholds"].labels
    shape = (program.dimension("threshold", len(positions), labels),)
    moved = np.isin(positions, recentred(design)).any()
    name = program.fresh("thresholds_std") if moved else "thresholds"
    program.variables["thresholds"] = name, None
    if not thresholds.estimated.any():
        expression = program.datum("known_thresholds", thresholds.known, *shape)
    else:
        program.canonical.append(Canonical(name, positions))
        expression = _pinned(program) if thresholds.rule == "pinned" else _free(program, shifts)
    if design.nominal_terms:
        expression = _add_nominal(program, expression)
    program.define(name, shape, expression)
    if not design.has_latent_score:
        return

    edges = syntax.between.format(f"-{FAR}", name, FAR)
    width = thresholds.categories.max() + 1
    shape = (program.dimension("edge", len(thresholds.categories) * width),)
    if thresholds.by:
        # Each set gets the same number of edges, and those past its end are infinite.
        steps, sizes = np.arange(width), thresholds.categories[:, None]
        order = np.where(steps < sizes, thresholds.offsets[:-1, None] + steps, len(positions) + 1)
        order[:, 0] = 0
        edges += f"[{program.index('edge_order', order.ravel(), *shape)}]"
    program.define("edges", shape, edges, "The ends stand for infinity.")


def _add_nominal(program: Program, expression: str) -> str:
    """Define the effects of cs() from the ordered sets, and give the thresholds likewise."""
    design, ordered = program.design, program.design.ordered_sets
    every = program.dimension("ordered", len(ordered.positions))
    about = "The thresholds at each level, or at each end, of the cs() term."
    sets = program.define(program.fresh("ordered_sets"), (every,), expression, about)
    matrix = ordered.parameters(np.eye(every.size)).T

    def part(name: str, place: slice, shape: Shape) -> str:
        rows = matrix[(place.start <= ordered.positions) & (ordered.positions < place.stop)]
        weights = program.datum(f"{name}_weights", rows if shape else rows[0], *shape, every)
        product = program.syntax.matrix_product if shape else program.syntax.dot_product
        return product.format(weights, sets)

    for term in design.nominal_terms:
        name, shape = add_variable(program, term), shape_of(program, term)
        program.define(name, shape, part(name, design.slices[term.name], shape))
    return part("thresholds", design.threshold_slice, (program.dimensions["threshold"],))


def _gap_errors(counts: Floats) -> Floats:
    """A log gap is known about as well as the log of the count inside it."""
    return (1 + counts) ** -0.5


def _pinned(program: Program) -> str:
    """The gaps are shares of a known range."""
    design, syntax = program.design, program.syntax
    thresholds, prior = design.thresholds, design.thresholds.prior
    low = program.number("lowest_threshold", thresholds.known[0])
    width = program.number("threshold_range", thresholds.known[-1] - thresholds.known[0])

    def shares(canonical: Floats) -> Floats:
        gaps = np.diff(thresholds.complete(canonical[design.threshold_slice]))
        return gaps / gaps.sum()

    error = _gap_errors(heuristics.category_counts(design)[0][1:-1])
    shape = (program.dimension("gap", len(error)),)
    parameter = Sample(program.fresh("gaps"), shape, shares, error)
    if prior.family == "logistic_normal":
        name = program.fresh("log_gaps")
        logs = parameter.mapped(name, lambda gaps: np.log(gaps) - np.log(gaps).mean())
        spread = program.number("log_gap_sd", prior.shape)
        gaps = syntax.softmax.format(program.sample(logs, Law("zero_sum_normal", (spread,))))
    elif prior.family == "uniform":
        gaps = program.sample(parameter, Law("dirichlet", ("1",)))
    else:
        base = law(program, "thresholds", [prior])
        gaps = program.sample(parameter, Law("sorted_shares", (low, width), base=base))
    ladder = syntax.cumulative_sum.format(syntax.after_zero.format(gaps))
    return f"{low} + {width} * {ladder}"


def _free(program: Program, shifts: list[Shift]) -> str:
    """Sets of one size make one array of parameters."""
    design, syntax = program.design, program.syntax
    thresholds = design.ordered_sets.sets
    every = program.dimensions["threshold"]
    estimated = (
        program.dimension("estimated", len(thresholds.known))
        if design.thresholds.structure
        else every
    )
    sizes = thresholds.categories - 1
    blocks, places = [], []
    for size in np.unique(sizes).tolist():
        sets = np.flatnonzero(sizes == size)
        places.append(thresholds.offsets[sets, None] + np.arange(size))
        suffix = f"_{size}" if np.ptp(sizes) else ""
        blocks.append(_sets(program, sets, places[-1], suffix, shifts))
    expression = reduce(syntax.join.format, blocks)
    if len(blocks) > 1:
        order = np.argsort(np.concatenate(places, axis=None))
        expression += f"[{program.index('set_order', order, estimated)}]"
    if design.thresholds.structure:
        about = f"They make the thresholds {design.thresholds.structure}."
        ties = program.datum(
            "ties", design.thresholds.ties.toarray(), every, estimated, about=about
        )
        expression = syntax.matrix_product.format(ties, expression)
    return " + ".join([expression, *(shift.name for shift in shifts)])


def _sets(program: Program, sets: Ints, places: Ints, suffix: str, shifts: list[Shift]) -> str:
    """The thresholds of sets of one size, less the shifts, as an expression for a flat vector."""
    design, prior = program.design, program.design.thresholds.prior
    size, by_set = places.shape[1], heuristics.set_counts(design)
    ordered = design.ordered_sets
    counts = np.array([by_set[at] for at in sets])
    several = design.thresholds.by or len(by_set) > 1
    outer: Shape = (program.dimension(f"set{suffix}", len(sets)),) if several else ()
    flatten = program.syntax.flatten.format if outer else str

    def cuts(canonical: Floats) -> Floats:
        values = ordered.values(canonical)[places if outer else places[0]]
        return values - sum(shift.value(canonical) for shift in shifts)

    if prior.family == "dirichlet":

        def shares(values: Floats) -> Floats:
            lower, upper = np.insert(values, 0, -np.inf, -1), np.insert(values, size, np.inf, -1)
            return np.exp(design.family.link.log_interval(lower, upper))

        shape = (*outer, program.dimension(f"share{suffix}", size + 1))
        parameter = Sample("", shape, cuts, _gap_errors(counts if outer else counts[0]))
        parameter = parameter.mapped(program.fresh(f"shares{suffix}"), shares)
        concentration = program.number("concentration", prior.shape)
        program.sample(parameter, Law("dirichlet", (concentration,)))
        return flatten(f"implied({parameter.name})")

    is_logistic = prior.family == "logistic_normal"
    each = replace(prior, family="normal") if prior.family.endswith("normal") else prior
    base = shifted(law(program, "thresholds", [each]), "-", shifts)
    error = 1.5 * design.unit * _gap_errors(counts.sum(axis=1))
    if size == 1:
        shape = outer or (program.dimensions["threshold"],)
        parameter = Sample(program.fresh(f"cut{suffix}"), shape, lambda c: cuts(c).ravel(), error)
        return program.sample(parameter, base)

    if prior.family == "first_normal":
        first = Sample(program.fresh("first_cut"), (), lambda c: cuts(c)[0], error[0])
        shape, errors = (program.dimension("gap", size - 1),), _gap_errors(counts[0, 1:-1])
        gaps = Sample(program.fresh("gaps"), shape, lambda c: np.diff(cuts(c)), errors)
        program.sample(first, base)
        program.sample(gaps, Law("flat", (), "0", None, (0, np.inf)))
        rungs = program.syntax.cumulative_sum.format(program.syntax.after_zero.format(gaps.name))
        return f"{first.name} + {rungs}"

    middle = int(np.median(heuristics.anchors(design)[sets]))

    def steps(values: Floats) -> Floats:
        return np.concatenate([values[..., [middle]], np.log(np.diff(values))], axis=-1)

    inner = program.dimension(
        f"step{suffix}" if outer or design.thresholds.structure else "threshold", size
    )
    error = np.column_stack([error, _gap_errors(counts[:, 1:-1])])
    parameter = Sample("", (*outer, inner), cuts, error if outer else error[0])
    parameter = parameter.mapped(program.fresh(f"steps{suffix}"), steps)
    about = "The threshold nearest the median answer."
    arguments: tuple[str, ...] = (program.index(f"middle{suffix}", middle, about=about),)
    if is_logistic:
        arguments += (program.number("log_gap_sd", prior.shape),)
    family = "logistic_steps" if is_logistic else "sorted_steps"
    program.sample(parameter, Law(family, arguments, base=base))
    return flatten(f"ladder({parameter.name}, {arguments[0]})")
