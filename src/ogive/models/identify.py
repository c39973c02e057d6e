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


def check_identified(design: Design) -> None:
    for term in design.terms:
        if term.pooled:
            _check_pooled(design, term)
    thresholds = design.thresholds
    location, scale = _unpooled(design, "location"), _unpooled(design, "scale")
    binary = design.link != "gaussian" and thresholds.categories.max() == 2
    # With free thresholds sigma is 1 at the baseline, unless a known SD gives the unit.
    has_unit = any(t.coding.grouped and not t.pooled for t in design.terms) or design.constants
    fixes_sigma = thresholds.rule == "free" and not has_unit
    if len(location) + (thresholds.rule == "free") > 1 or (binary and scale):
        blocks = _blocks(design, location)
        if thresholds.rule == "free":
            sets = len(thresholds.categories)
            blocks = {
                "thresholds": term_matrix(sets, thresholds.row_set, None, design.rows)
            } | blocks
        _check_rank(design, blocks)
        if binary and scale:
            _check_binary(design, blocks, scale)
    if len(scale) + fixes_sigma > 1:
        constant = {"thresholds": term_matrix(1, None, None, design.rows)} if fixes_sigma else {}
        _check_rank(design, constant | _blocks(design, scale))


def _unpooled(design: Design, parameter: str) -> list[Term]:
    return [t for t in design.terms if t.parameter == parameter and not t.coding.grouped]


def _blocks(design: Design, terms: Sequence[Term]) -> dict[str, sparse.csr_array]:
    return {term.name: term_matrix(term.size, term.index, term.x, design.rows) for term in terms}


def _check_pooled(design: Design, term: Term) -> None:
    counts = np.bincount(np.asarray(term.index), design.row_counts)
    twins = [
        other.name
        for other in _unpooled(design, term.parameter)
        if set(other.coding.factors) == set(term.coding.factors) | {f for f, _ in term.coding.only}
        and [p.variables for p in other.coding.parts] == [p.variables for p in term.coding.parts]
    ]
    if np.count_nonzero(counts) < 2:
        reason = "it has only one group; remove the term"
    elif counts.max() == 1 and term.parameter == "location" and term.x is None:
        reason = "each group has one answer, so it is the same as noise; remove the term"
    elif twins:
        reason = f"{twins[0]!r} already gives each group its own effect; remove one of the two"
    else:
        return
    raise ModelError(f"The SD of {term.name!r} is not identified: {reason}.")


def _check_binary(design: Design, blocks: dict[str, sparse.csr_array], scale: list[Term]) -> None:
    """Two categories show only (threshold - mu) / sigma: test its Jacobian at a random point."""
    rng = np.random.default_rng(0)
    grouped = [t for t in design.terms if t.parameter == "location" and t.coding.grouped]
    z = design.offset("location") - np.nan_to_num(design.thresholds.known[0])
    for block in (blocks | _blocks(design, grouped)).values():
        z += block @ rng.standard_normal(block.shape[1])
    stretched = {name: block * z[:, None] for name, block in _blocks(design, scale).items()}
    if aliased := _aliased(design, blocks | stretched):
        raise ModelError(
            f"The term {aliased[-1]!r} is not identified: two categories cannot tell a scale from "
            "a location; drop the scale formula and use free thresholds, as proportional_odds does."
        )


def _check_rank(design: Design, blocks: dict[str, sparse.csr_array]) -> None:
    aliased = _aliased(design, blocks)
    if not aliased:
        return
    term = next(term for term in design.terms if term.name == aliased[-1])
    remedy = "remove it from the formula"
    if term.coding.baseline and "thresholds" in aliased:
        remedy = "remove '0 +' from its formula, or use thresholds='pinned'"
    elif len(factors := term.coding.factors) > 1 and len(term.coding.combinations) < math.prod(
        len(design.factors[name]) for name in factors
    ):
        remedy = (
            "some combinations have no rows, so remove it, or write it without its main effects "
            "for one effect a combination"
        )
    others = listing(aliased[:-1]) or "its own levels"
    raise ModelError(f"The term {term.name!r} is not identified: it repeats {others}; {remedy}.")


def _aliased(design: Design, blocks: dict[str, sparse.csr_array]) -> list[str]:
    """The blocks that take part in a linear dependence among the rows with data."""
    parts, answered = list(blocks.values()), design.row_counts > 0
    width = sum(part.shape[1] for part in parts)
    if width <= _DENSE and 4 * sum(part.nnz for part in parts) > design.rows * width:
        matrix = np.hstack([part.toarray() for part in parts])[answered]
    else:
        matrix = sparse.hstack(parts, format="csr")[answered]
    gram = matrix.T @ matrix
    norm = np.sqrt(gram.diagonal())
    used = np.flatnonzero(norm > 0)  # A level without data just keeps its prior.
    null = np.zeros(len(norm))
    null[used] = _null_vector(gram[used][:, used] / norm[used] / norm[used, None])
    owner = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks.values()])
    names = list(blocks)
    return [names[at] for at in np.unique(owner[np.abs(null) > 1e-4])]


def _null_vector(gram: sparse.sparray) -> Floats:
    """Inverse iteration: of a random vector, only the part in the null space survives."""
    ridge, size = 1e-11, gram.shape[0]
    if sparse.issparse(gram):
        solve = solver(gram + ridge * sparse.eye_array(size))
    else:
        solve = np.linalg.inv(gram + ridge * np.eye(size)).dot
    vector = np.random.default_rng(0).uniform(1, 2, size) ** 8
    for _ in range(8):
        vector = ridge * solve(vector)
    return vector
