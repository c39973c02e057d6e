"""A lowered model in words: its data, its equation and its priors."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from ogive.errors import listing
from ogive.models.design import Design, Term
from ogive.models.outputs import output_name
from ogive.models.spec import Model
from ogive.models.table import folded
from ogive.models.terms.specific import specific_name
from ogive.models.weights import weight_notes
from ogive.quoting import quoted


def data_notes(design: Design) -> list[str]:
    """How the table was understood."""
    answers = design.cells.count if design.source.answers is None else design.source.answers
    notes = [f"{answers.sum():,.0f} answers in {len(design.cells):,} cells."]
    notes += weight_notes(design)
    if design.family.discrete:
        notes.append(f"Categories, lowest first: {listing(design.levels.labels, 25)}.")
        chosen = design.recoded(design.thresholds.levels)
        if (unused := np.flatnonzero(np.bincount(chosen, minlength=len(design.levels)) == 0)).size:
            notes.append(f"Nobody chose {listing(design.levels.labels[at] for at in unused)}.")
    for name, lost in design.source.dropped.items():
        wide = name == "items"
        what = "empty or missing answers" if wide else f"rows with an empty or missing {name!r}"
        notes.append(f"Dropped {lost:,} {what}.")
    notes += ["No rows were dropped."] * (not design.source.dropped)
    for name, levels in design.factors.items():
        if alike := _look_alikes(levels.labels):
            notes.append(
                f"In {name!r}, {listing(alike)} are separate levels; if they mean the same, "
                "spell them alike."
            )
    return [*notes, *design.source.notes]


def _look_alikes(labels: Iterable[str]) -> list[str]:
    """The first labels that differ only in form. They stay apart, as codes may well do so."""
    spellings = defaultdict(list)
    for label in labels:
        spellings[folded(label).rstrip(".")].append(label)
    return next((same for same in spellings.values() if len(same) > 1), [])


def equation(model: Model, design: Design) -> list[str]:
    lines, terms = design.family.equation(design.thresholds), design.terms + design.constants
    for parameter in design.parameters:
        own = (t for t in terms if ("location" if t.moves_mu else t.parameter) == parameter)
        names = list(dict.fromkeys(_as_written(t).removeprefix(f"{parameter}.") for t in own))
        left = {"location": "mu", "scale": "log sigma"}.get(parameter, parameter)
        lines.append(f"{left}: {' + '.join(f'({n})' if '|' in n else n for n in names) or 0}")
    for term in terms:
        if len(term.coding.factors) == 1 and len(term.coding.combinations) > term.size:
            baseline = term.coding.labels(design.factors)[-1]
            lines.append(f"{_as_written(term)} is measured against {quoted(baseline)}.")
    correlated = {name for one in design.correlations for name in one.terms}
    if any(t.coding.grouped and t.x is not None and t.name not in correlated for t in terms):
        lines.append("A group's effects are independent, at the mean of the numeric predictors.")
    lines += [f"The effects {listing(one.terms, 6)} are correlated." for one in design.correlations]
    if model.rule == "free" and any(t.parameter == "scale" and t.coding.parts for t in terms):
        lines.append("The scale's effects are measured from the mean of its numeric predictors.")
    return list(dict.fromkeys(lines))


def _as_written(term: Term) -> str:
    """One name for all the terms of a smooth, or of a cs()."""
    return term.pool if term.step is None else specific_name(term)


def priors(design: Design) -> dict[str, str]:
    """Each prior in the user's units, under the key that would set it."""
    texts = {}
    if design.thresholds.estimated.any():
        prior = design.thresholds.prior
        is_sorted = prior.family not in ("dirichlet", "logistic_normal", "first_normal")
        texts["thresholds"] = str(prior) + ", in order" * (is_sorted and design.family.ordered)
    for term in design.terms + design.constants:
        if term not in design.nominal_terms:
            key = term.sd_name if term.coding.grouped or term.pooled else term.name
            texts[key] = _prior(design, term)
    groups = {term.name: ":".join(term.coding.factors) for term in design.group_terms}
    texts |= {f"cor({groups[one.terms[0]]})": str(one.prior) for one in design.correlations}
    return texts


def _prior(design: Design, term: Term) -> str:
    prior = term.prior.times(1 / term.coding.spread)
    if term.coding.grouped and not term.pooled:
        return f"constant({prior.scale:.4g})"
    if output_name(design, term) == "sigma" or prior.of_sigma:
        return f"{prior}, on {'sigma' if prior.of_sigma else 'log sigma'}"
    return str(prior)
