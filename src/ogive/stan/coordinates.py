"""The numbers that choose the coordinates Stan samples in. None of them changes the posterior."""

from typing import Any

import numpy as np
from scipy.special import logit

from ogive.arrays import Floats, Ints
from ogive.backends import hints
from ogive.models.design import Design, Term
from ogive.models.prior import Prior


def coordinates(design: Design) -> dict[str, Any]:
    """Centre and spread for each parameter, and how group effects and thresholds are measured."""
    start = hints.start(design)
    centre, spread = np.zeros(design.size), np.ones(design.size)
    information = np.zeros(sum(term.size for term in design.terms))
    groups = []
    for number, term in enumerate(design.terms, 1):
        at = design.slices[term.name]
        if term.pooled:
            sd = design.sd_positions[term.name]
            guess = start[sd] / np.sqrt(1 + term.size / 4)
            centre[sd], spread[sd] = _unbounded(term.prior, start[sd], guess)
        if term.coding.grouped:
            partner, pivot, information[at] = _group(design, term)
            groups.append((number, partner, pivot + 1))
        else:
            centre[at], spread[at] = _coefficients(design, term, start[at])
    terms, partners, pivots = np.array(groups, int).reshape(-1, 3).T
    chosen = {"group_term": terms, "group_partner": partners, "group_pivot": pivots}
    if design.link != "gaussian":
        at, scales = design.threshold_slice, _set_scales(design)
        units = np.exp(np.where(scales >= 0, start[scales], 0.0))
        anchors, centre[at], spread[at] = _thresholds(design, start[at], units, scales >= 0)
        chosen |= {"set_anchor": anchors + 1, "set_scale": scales + 1}
    return chosen | {"centre": centre, "spread": spread, "information": information}


def to_raw(design: Design, canonical: Floats) -> Floats:
    """The program's `raw` at canonical parameters."""
    chosen, x, at = coordinates(design), canonical.copy(), design.threshold_slice
    groups = zip(chosen["group_term"], chosen["group_partner"], chosen["group_pivot"], strict=True)
    for number, partner, pivot in groups:
        term = design.terms[number - 1]
        own, sd = design.slices[term.name], design.sd_positions.get(term.name)
        effects = x[own]
        if partner:
            x[at if partner < 0 else partner - 1] += np.sign(partner) * effects.mean()
            root = np.sqrt(term.size)
            along = (effects[pivot - 1] * root - effects.sum()) / (root - 1)
            effects += along / root
            effects[pivot - 1] -= along
        effects *= np.sqrt(chosen["information"][own] + (x[sd] if sd else term.prior.scale) ** -2)
    for term in design.terms:
        if term.pooled or not term.coding.grouped:
            where = design.sd_positions.get(term.name, design.slices[term.name])
            x[where] = _unbounded(term.prior, x[where], np.ones(()))[0]
    if design.link != "gaussian":
        scales = _set_scales(design)
        units = np.exp(np.where(scales >= 0, canonical[scales], 0.0))
        x[at] = _thresholds(design, x[at], units, scales >= 0)[1]
    return (x - chosen["centre"]) / chosen["spread"]


def _unit(design: Design, term: Term) -> float:
    return design.unit if term.parameter == "location" else 1.0


def _coefficients(design: Design, term: Term, start: Floats) -> tuple[Floats, Floats]:
    prior, information = term.prior, hints.information(design, term)
    # A vague prior must not scatter the chains' starts to where the density overflows.
    precision = information + _unit(design, term) ** -2
    if prior.family == "normal" and not prior.of_sigma:
        precision = np.maximum(precision, information + prior.scale**-2)
        if prior.support == (-np.inf, np.inf):
            start = start + (prior.loc - start) * prior.scale**-2 / precision
    return _unbounded(prior, start, precision**-0.5)


def _unbounded(prior: Prior, value: Floats, sd: Floats) -> tuple[Floats, Floats]:
    """A value and its SD, carried through the inverse of the program's `bounded`."""
    low, high = prior.support
    if np.isinf(low) and np.isinf(high):
        return value, sd
    if np.isinf(low) or np.isinf(high):
        room = np.minimum(value - low, high - value)
        return np.log(room), np.minimum(sd / room, 1.0)
    share = (value - low) / (high - low)
    return logit(share), np.minimum(sd / ((high - low) * share * (1 - share)), 1.0)


def _group(design: Design, term: Term) -> tuple[int, int, Floats]:
    """The program's code for the partner, the pivot, and the information on each coordinate."""
    information, name = hints.information(design, term), hints.partner(design, term)
    if name is None or term.size < 2:
        return 0, 0, information
    if name == "thresholds":
        prior = design.thresholds.prior
        each = 0.5 * prior.shape if prior.family == "dirichlet" else prior.scale**-2
        sizes = design.thresholds.categories - 1
        if prior.family == "logistic_normal":  # Only the ends of each set resist a shift.
            sizes = np.minimum(sizes, 2)
        code, precision = -1, sizes.sum() * each
    else:
        prior = next(other.prior for other in design.terms if other.name == name)
        code, precision = design.slices[name].start + 1, 1.0 if prior.of_sigma else prior.scale**-2
    # A contrast is mostly one level, with a little of the pivot and of all the others.
    floor = _unit(design, term) ** -2
    variance = 1 / (information + floor)
    pivot = int(np.argmin(np.abs(variance - variance.mean())))
    little = 1 / (term.size - np.sqrt(term.size))
    variance = (
        (1 - 2 * little) * variance
        + little**2 * (variance.sum() - variance[pivot])
        + variance[pivot] / term.size
    )
    information = np.maximum(1 / variance - floor, 0.0)
    information[pivot] = precision / term.size  # Only the partner's prior speaks about the mean.
    return code, pivot, information


def _set_scales(design: Design) -> Ints:
    """For each set of free thresholds, the coefficient that is its own log sigma, or -1."""
    thresholds = design.thresholds
    own = np.full(len(thresholds.categories), -1)
    for term in design.terms:
        if term.parameter == "scale" and term.x is None and thresholds.rule == "free":
            index = np.zeros(design.rows, int) if term.index is None else term.index
            level = np.full(len(own), term.size)
            level[thresholds.row_set] = index
            if np.array_equal(level[thresholds.row_set], index):
                own = np.where(level < term.size, design.slices[term.name].start + level, own)
    return own


def _thresholds(
    design: Design, start: Floats, units: Floats, rescaled: Ints
) -> tuple[Ints, Floats, Floats]:
    """Each set's anchor, and the centre and spread of the estimated thresholds' coordinates."""
    thresholds, counts = design.thresholds, hints.category_counts(design)
    if not len(start):
        return np.zeros(len(counts), int), start, start
    sets = np.split(thresholds.complete(start), thresholds.offsets[1:-1])
    # A log gap is known about as well as the log of the count inside it.
    errors = [(1 + n[1:-1]) ** -0.5 for n in counts]
    if thresholds.rule == "pinned":
        gaps, anchor = np.log(np.diff(sets[0])), int(np.argmin(errors[0]))
        error = np.hypot(errors[0], errors[0][anchor])
        return np.array([anchor]), np.delete(gaps - gaps[anchor], anchor), np.delete(error, anchor)
    anchors, centre, spread = hints.anchors(design), [], []
    for s, (cuts, anchor) in enumerate(zip(sets, anchors, strict=True)):
        cuts, unit = cuts / units[s], 1.0 if rescaled[s] else design.unit
        centre.append(np.insert(np.log(np.diff(cuts)), anchor, cuts[anchor]))
        spread.append(np.insert(errors[s], anchor, 1.5 * unit / np.sqrt(1 + counts[s].sum())))
    return anchors, np.concatenate(centre), np.concatenate(spread)
