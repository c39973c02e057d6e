"""From the effects within cs() to a term for each effect and threshold."""

from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import pairwise

from ogive import limits
from ogive.errors import ModelError, listing
from ogive.models.categories import Categories
from ogive.models.formula import INTERCEPT, Effect
from ogive.models.parameters import step_name
from ogive.models.terms.base import Term
from ogive.models.terms.building import Rows, code_factors
from ogive.models.terms.nominal import NominalTerm
from ogive.models.thresholds import Thresholds


def code_steps(
    effects: Sequence[Effect],
    others: Sequence[Effect],
    rows: Rows,
    levels: Categories,
    thresholds: Thresholds,
) -> dict[str, list[Term]]:
    """The raw terms of each step. `others` are the rest of the formula."""
    terms = code_factors("location", [INTERCEPT, *effects], rows, implied=True, margins=others)
    size = int(thresholds.categories.max())
    if size > limits.SPECIFIC_CATEGORIES or len(terms) * size > limits.TERMS:
        raise ModelError(
            f"cs() takes up to {limits.SPECIFIC_CATEGORIES} categories, and {limits.TERMS:,} "
            "terms in all; merge categories, or put the predictor in `scale` instead."
        )
    if size == 2:
        raise ModelError("With two categories cs(x) is the same as x; write it so.")
    labels = [f"{low}|{high}" for low, high in pairwise(levels.labels)]
    if thresholds.by:  # Each set may have categories of its own.
        labels = [str(step) for step in range(1, size)]
    return {
        step_name(step): [
            replace(t, name=f"cs({t.name}, {label})".replace("/", "_"), parameter=step_name(step))
            for t in terms
        ]
        for step, label in enumerate(labels)
    }


def specific_name(term: Term) -> str:
    """`cs(x)`, for `cs(x, 1|2)`."""
    return (
        f"cs({':'.join([*map(str, dict.fromkeys(term.coding.variables)), *term.coding.factors])})"
    )


def as_nominal(terms: Sequence[Term]) -> NominalTerm:
    """The one term that a step of the cumulative family can have."""
    term = terms[0]
    if len(terms) > 1 or (term.index is not None and term.x is not None):
        raise ModelError(
            "The cumulative family takes one cs() term, of a factor or of a number, since more "
            f"could make thresholds cross; for {listing(t.name for t in terms)}, use "
            "family='sequential' or 'adjacent'."
        )
    ends = () if term.x is None else (float(term.x.min()), float(term.x.max()))
    return NominalTerm(**{f.name: getattr(term, f.name) for f in fields(term)}, ends=ends)
