"""Refuse a model that the data could not pin down however many ratings there were."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ogive.arrays import Floats
from ogive.errors import ModelError, listing
from ogive.models.design import Design, Term
from ogive.models.matrices import solver, term_matrix

_DENSE = 200  # Up to this many columns, a dense solve is quicker than a sparse one.
_FEW_ENTRIES = 100_000  # However many of them are 0.
# Columns of unit length are dependent if a combination of them is shorter than this, as in R's lm.
_TOLERANCE = 1e-7
_RIDGE = 1e-12  # Keeps a singular Gram matrix solvable, whatever its rounding.
_ITERATIONS = 200
_INVOLVED = 1e-3  # A smaller share of a dependence is left over from the near ones.
_GONE = 1e-12  # A share of the starting vector.


def check_identified(design: Design) -> None:
    for term in design.group_terms:
        if term.pooled and (reason := _why_no_sd(design, term)):
            raise ModelError(f"The SD of {term.name!r} is not identified: {reason}.")
    thresholds = design.thresholds
    location, scale = _unpooled(design, "location"), _unpooled(design, "scale")
    binary = thresholds.categories.max() == 2
    free = thresholds.rule == "free"
    if len(location) + free > 1 or (binary and scale):
        blocks = _location_blocks(design)
        _check_rank(design, blocks)
        if binary and scale:
            _check_binary(design, blocks, scale)
    if design.steps:
        _check_steps(design, scale)
    if len(scale) > 1 or (scale and free):
        blocks = _blocks(design, scale)
        if free and not _has_unit(design):  # Then sigma is 1 at the baseline.
            blocks = {"thresholds": term_matrix(1, None, None, design.rows)} | blocks
        _check_rank(design, blocks)


def _has_unit(design: Design) -> bool:
    """Whether something known in the location stops mu, sigma and the thresholds growing together.

    No constant on the scale can: it only moves log sigma, which a free term would move back.
    """
    if any(not _why_no_sd(design, term) for term in _known_sds(design)):
        return True
    offset = design.offset("location") * (design.row_counts > 0)
    if not offset.any():
        return False
    known = {"": term_matrix(1, None, offset, design.rows)}  # No term has this name.
    return "" not in _aliased(design, _location_blocks(design) | known)


def _known_sds(design: Design) -> list[Term]:
    return [t for t in design.group_terms if t.parameter == "location" and not t.pooled]


def _location_blocks(design: Design) -> dict[str, sparse.csr_array]:
    """The unpooled terms of the location, and any free thresholds, which can shift like one."""
    thresholds, blocks = design.thresholds, _blocks(design, _unpooled(design, "location"))
    if thresholds.rule != "free":
        return blocks
    sets = term_matrix(len(thresholds.categories), thresholds.row_set, None, design.rows)
    return {"thresholds": sets} | blocks


def _unpooled(design: Design, parameter: str) -> list[Term]:
    return [
        t for t in design.terms if t.parameter == parameter and not (t.coding.grouped or t.pooled)
    ]


def _blocks(design: Design, terms: Sequence[Term]) -> dict[str, sparse.csr_array]:
    return {term.name: term_matrix(term.size, term.index, term.x, design.rows) for term in terms}


def _why_no_sd(design: Design, term: Term) -> str | None:
    """Why the data can say nothing of the spread of a group term, if that is so."""
    counts = np.bincount(np.asarray(term.index), design.row_counts)
    twins = [
        other.name
        for other in _unpooled(design, term.parameter)
        if set(other.coding.factors) == set(term.coding.factors) | {f for f, _ in term.coding.only}
        and [p.variables for p in other.coding.parts] == [p.variables for p in term.coding.parts]
    ]
    if np.count_nonzero(counts) < 2:
        return "it has only one group; remove the term"
    if counts.max() == 1 and term.parameter == "location" and term.x is None:
        return "each group has one answer, so it is the same as noise; remove the term"
    if twins:
        return f"{twins[0]!r} already gives each group its own effect; remove one of the two"
    return None


def _check_binary(design: Design, blocks: dict[str, sparse.csr_array], scale: list[Term]) -> None:
    """Two categories show only (threshold - mu) / sigma: test its Jacobian at a random point."""
    rng = np.random.default_rng(0)
    grouped = [t for t in design.group_terms if t.parameter == "location"]
    z = design.offset("location") - np.nan_to_num(design.thresholds.known[0])
    for block in (blocks | _blocks(design, grouped)).values():
        z += block @ rng.standard_normal(block.shape[1])
    stretched = {name: block * z[:, None] for name, block in _blocks(design, scale).items()}
    if aliased := _aliased(design, blocks | stretched):
        raise ModelError(
            f"The term {aliased[-1]!r} is not identified: two categories cannot tell a scale from "
            "a location; drop the scale formula and use free thresholds, as proportional_odds does."
        )


def _check_steps(design: Design, scale: list[Term]) -> None:
    """With cs(), test the Jacobian of every (threshold - mu) / sigma at a random point."""
    shared = _location_blocks(design)
    _check_rank(design, shared | _blocks(design, _unpooled(design, design.steps[0])))
    if not scale or _has_unit(design):
        return
    rng, count = np.random.default_rng(0), len(design.steps)
    each = [_blocks(design, _unpooled(design, step)) for step in design.steps]
    sets = shared.pop("thresholds")
    specific = sparse.block_diag([sparse.hstack([sets, *own.values()]) for own in each], "csr")
    blocks = {"cs": specific} | {k: sparse.vstack([x] * count, "csr") for k, x in shared.items()}
    z = sum(block @ rng.standard_normal(block.shape[1]) for block in blocks.values())
    for term in (t for t in design.terms if t.parameter == "location" and t.pooled):
        z = z + np.tile(term.contribution(rng.standard_normal(term.size)), count)
    for name, block in _blocks(design, scale).items():
        blocks[name] = sparse.vstack([block] * count, "csr") * np.asarray(z)[:, None]
    if aliased := _aliased(design, blocks, count):
        raise ModelError(
            f"The term {aliased[-1]!r} is not identified: cs() already lets each threshold move "
            "with that predictor; remove it from `scale`, or write it without cs()."
        )


def _check_rank(design: Design, blocks: dict[str, sparse.csr_array]) -> None:
    aliased = _aliased(design, blocks)
    if not aliased:
        return
    term = next(term for term in design.terms if term.name == aliased[-1])
    remedy = "remove it from the formula"
    if term.step is not None:
        remedy = "cs(x) includes x, so write only one of the two"
    elif term.coding.baseline and "thresholds" in aliased:
        remedy = "remove '0 +' from its formula, or use thresholds='pinned'"
        if term.parameter == "scale" and (known := _known_sds(design)):
            reason = _why_no_sd(design, known[0])
            remedy = f"the known SD of {known[0].name!r} gives sigma no unit, as {reason}"
    elif len(factors := term.coding.factors) > 1 and len(term.coding.combinations) < math.prod(
        len(design.factors[name]) for name in factors
    ):
        remedy = (
            "some combinations have no rows, so remove it, or write it without its main effects "
            "for one effect a combination"
        )
    others = listing(aliased[:-1]) or "its own levels"
    raise ModelError(f"The term {term.name!r} is not identified: it repeats {others}; {remedy}.")


def _aliased(design: Design, blocks: dict[str, sparse.csr_array], copies: int = 1) -> list[str]:
    """The blocks that take part in a linear dependence, among `copies` of the rows with data."""
    parts, answered = list(blocks.values()), np.tile(design.row_counts > 0, copies)
    width = sum(part.shape[1] for part in parts)
    most_entries = max(4 * sum(part.nnz for part in parts), _FEW_ENTRIES)
    if width <= _DENSE and len(answered) * width < most_entries:
        matrix = np.hstack([part.toarray() for part in parts])[answered]
    else:
        matrix = sparse.hstack(parts, format="csr")[answered]
    null = _null_vector(matrix)
    owner = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks.values()])
    names = list(blocks)
    return [names[at] for at in np.unique(owner[np.abs(null) > _INVOLVED * np.abs(null).max()])]


def _null_vector(matrix: Floats | sparse.csr_array) -> Floats:
    """A combination of the columns, scaled to unit length, that vanishes; or zeros if none does.

    By inverse iteration, in which only the part of a random vector in the null space survives.
    The Gram matrix squares the condition number, and so cannot tell a small singular value from
    none. It only guides the steps, and the residuals come from the matrix itself.
    """
    gram = matrix.T @ matrix
    norm = np.sqrt(gram.diagonal())
    used = np.flatnonzero(norm > 0)  # A level without data just keeps its prior.
    matrix, norm, null = matrix[:, used], norm[used], np.zeros(len(norm))
    gram = gram[used][:, used] / norm / norm[:, None]
    if sparse.issparse(gram):
        solve = solver(gram + _RIDGE * sparse.eye_array(len(used)))
    else:
        solve = np.linalg.inv(gram + _RIDGE * np.eye(len(used))).dot
    vector = np.random.default_rng(0).uniform(1, 2, len(used)) ** 8
    gone = _GONE * np.linalg.norm(vector)
    for _ in range(_ITERATIONS):
        step = solve(matrix.T @ (matrix @ (vector / norm)) / norm)
        vector = vector - step
        length = np.linalg.norm(vector)
        if length <= gone:
            return null
        if np.linalg.norm(step) < _GONE * length:
            break
    if np.linalg.norm(matrix @ (vector / norm)) < _TOLERANCE * length:
        null[used] = vector
    return null


def check_proper(design: Design) -> None:
    """Only answers above it can hold down a threshold with a flat prior."""
    top = design.thresholds.categories[0] - 1
    if design.thresholds.prior.family == "first_normal" and top > 1 and design.cells.y.max() < top:
        raise ModelError(
            f"Nobody chose {design.levels.labels[-1]!r}, so the flat gaps of first_normal leave no "
            "posterior; leave it out of `levels`, or give the thresholds another prior."
        )
