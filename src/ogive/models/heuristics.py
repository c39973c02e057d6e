"""Rough facts about a Design that help a sampler start and choose its coordinates.

They come from counts and moments alone. None of them can change a posterior.
"""

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.models.design import Design, Term
from ogive.models.prior import Prior
from ogive.models.terms import MonotonicTerm


def category_counts(design: Design) -> list[Floats]:
    """For each set of thresholds, the number of answers in each category."""
    thresholds, cells = design.thresholds, design.cells
    first = thresholds.offsets + np.arange(len(thresholds.offsets))
    totals = np.bincount(first[thresholds.row_set[cells.row]] + cells.y, cells.count, first[-1])
    return np.split(totals.astype(float), first[1:-1])


def set_counts(design: Design) -> list[Floats]:
    """For each of the `ordered_sets`, the number of answers below, between and above its values."""
    thresholds, ordered, counts = design.thresholds, design.ordered_sets, category_counts(design)
    if ordered.sets is thresholds:
        return counts
    owner = np.repeat(np.arange(len(counts)), thresholds.categories - 1)
    return [
        np.add.reduceat(counts[owner[origin[0]]], np.append(0, thresholds.steps[origin] + 1))
        for origin in np.split(ordered.origin, ordered.sets.offsets[1:-1])
    ]


def anchors(design: Design) -> Ints:
    """In each ordered set, the value nearest the median answer: the best to measure gaps from."""
    shares = (np.cumsum(counts + 0.5) / np.sum(counts + 0.5) for counts in set_counts(design))
    return np.array([np.argmin(np.abs(share[:-1] - 0.5)) for share in shares])


def information(design: Design, term: Term) -> Floats:
    """Roughly the precision that the data alone give each of a term's coefficients."""
    weight = design.row_counts if term.x is None else design.row_counts * term.x**2
    index = np.zeros(design.rows, int) if term.index is None else term.index
    total = np.bincount(index, weight, term.size + 1)[: term.size]
    if not term.moves_mu:
        return total * (2.0 if design.link == "gaussian" else 0.8)
    spread = design.family.link.spread if design.thresholds.rule == "free" else 1.0
    share = 1.0 if term.step is None else 1 / len(design.steps)
    return total * share * 0.8 / (spread * design.unit) ** 2


def partner(design: Design, term: Term) -> str | None:
    """What can trade places with the mean of a group term's effects.

    The name of the unbounded one-coefficient term that has the same `x`; or "thresholds", which
    rise when the effects do; or None.
    """
    for other in design.terms:
        same_x = other.coding.parts == term.coding.parts and not term.coding.only
        unbounded = other.prior.support == (-np.inf, np.inf)
        if other.parameter == term.parameter and other.index is None and same_x and unbounded:
            return other.name
    shifts = term.parameter == "location" and term.x is None and design.thresholds.rule == "free"
    return "thresholds" if shifts else None


def start(design: Design) -> Floats:
    """Canonical parameters inside the support that roughly match the answers' overall shares."""
    values = np.zeros(design.size)
    mu, sigma, cuts = overall(design)
    if not design.family.ordered:
        cuts = _step_cuts(design)
    values[design.threshold_slice] = cuts[design.thresholds.estimated]
    baseline = {"location": mu, "scale": np.log(sigma), "alpha": 1.5, "beta": 0.0}
    for term in design.terms:
        if term.pooled:
            guess = 0.3 * (design.unit if term.parameter == "location" else 1.0)
            values[design.sd_positions[term.name]] = inside(term.prior, guess)
        elif isinstance(term, MonotonicTerm):  # At a total of 0, its shares would be undefined.
            total = inside(term.prior, 0.1 * (design.unit if term.moves_mu else 1.0))
            values[design.slices[term.name]] = total * np.arange(1, term.size + 1) / term.size
        else:
            guess = baseline[term.parameter] if term.coding.baseline else 0.0
            values[design.slices[term.name]] = inside(term.prior, guess)
    return values


def _step_cuts(design: Design) -> Floats:
    """Thresholds that give each step its share of stops, among the answers that take the step."""
    from scipy.special import ndtri

    shares = []
    for counts in (counts + 0.5 for counts in category_counts(design)):
        beyond = np.cumsum(counts[::-1])[::-1] if design.family.name == "sequential" else counts
        shares.append(counts[:-1] / (counts[:-1] + beyond[1:]))
    return ndtri(np.concatenate(shares)) * design.family.link.spread * design.unit


def overall(design: Design) -> tuple[float, float, Floats]:
    """mu, sigma and all thresholds for a cumulative model with no predictors."""
    from scipy.special import ndtri

    cells, known = design.cells, design.thresholds.known
    if design.link == "gaussian":
        return float(np.sum(cells.y * cells.count) / max(cells.count.sum(), 1)), design.unit, known
    shares = [np.cumsum(n + 0.5)[:-1] / np.sum(n + 0.5) for n in category_counts(design)]
    z = ndtri(np.concatenate(shares)) * design.family.link.spread
    if design.thresholds.rule == "free":
        return 0.0, design.unit, z * design.unit
    if len(z) == 1:
        return known[0] - design.unit * z[0], design.unit, known
    cuts = known[0] + (z - z[0]) * (known[-1] - known[0]) / (z[-1] - z[0])
    sigma = min((known[-1] - known[0]) / (z[-1] - z[0]), 5 * design.unit)
    return known[0] - sigma * z[0], sigma, cuts


def latent_scores(design: Design) -> Floats:
    """A rough latent score for each cell, on the scale of `start`."""
    cells, thresholds = design.cells, design.thresholds
    _, sigma, cuts = overall(design)
    if design.link == "gaussian":
        return cells.y
    cuts = thresholds.complete(cuts[thresholds.estimated])
    first, last = thresholds.offsets[:-1], thresholds.offsets[1:]
    lower = np.insert(cuts, first, cuts[first] - 1.5 * sigma)
    upper = np.insert(cuts, last, cuts[last - 1] + 1.5 * sigma)
    sets = thresholds.row_set[cells.row]
    return ((lower + upper) / 2)[first[sets] + sets + cells.y]


def inside(prior: Prior, guess: Floats | float) -> Floats:
    """The guesses, each moved to just within the prior's support if it lies outside."""
    lower, upper = prior.support
    margin = 0.1 * min(upper - lower, 1.0 if prior.family == "uniform" else prior.scale)
    return np.where(guess <= lower, lower + margin, np.where(guess >= upper, upper - margin, guess))
