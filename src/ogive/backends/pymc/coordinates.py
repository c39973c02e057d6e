"""The free variables of the PyMC model, their map to the parameters, and the prior density.

Every raw variable is zero at the start and has a posterior SD of roughly one. Parameters of the
same form share a vector, because PyTensor's time to compile and to run grows with its nodes.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from ogive.arrays import Floats, Ints
from ogive.backends import hints
from ogive.backends.pymc.intervals import LogIntervals
from ogive.models.design import Design, Term
from ogive.models.prior import Prior

_LOG_PDF = {
    "probit": lambda z: -(z**2) / 2,
    "logit": lambda z: z - 2 * pt.softplus(z),
    "cloglog": lambda z: z - pt.exp(z),
    "loglog": lambda z: -z - pt.exp(-z),
    "cauchit": lambda z: -pt.log1p(z**2),
}


class Parameters(NamedTuple):
    values: TensorVariable  # The coefficients and SDs, grouped by form.
    place: Ints  # Where each canonical coefficient and SD lies in `values`.
    cuts: TensorVariable  # All thresholds.
    canonical: TensorVariable
    log_prior: TensorVariable  # Of the raw variables.
    to_raw: Callable[[Floats], Floats]  # From canonical parameters; close enough for a start.


@dataclass
class _Declared:
    """What the raw variables bring with them, in the order in which they are declared."""

    logs: list[TensorVariable] = field(default_factory=list)  # Priors and Jacobians.
    inverses: list[Callable[[Floats], Floats]] = field(default_factory=list)


class _Scalars(NamedTuple):
    """Coefficients or an SD with a prior of their own."""

    name: str
    prior: Prior
    positions: Ints  # In the canonical vector.
    step: Floats  # A guess at the posterior SD.


def declare(design: Design) -> Parameters:
    """Add the free variables to the model in context."""
    start, every = hints.start(design), np.arange(design.size)
    forms, batches = _by_form(design, start)
    order = [entry.positions for form in forms for entry in form]
    order += [every[design.slices[term.name]] for batch in batches for term in batch]
    place = np.argsort(np.concatenate([every[:0], *order]))

    declared = _Declared()
    blocks = [_scalars(form, start, declared) for form in forms]
    scalars, effects, lift = _joined(blocks), [], pt.constant(0.0, dtype="float64")
    moved = scalars
    for batch in batches:
        partners = [hints.partner(design, term) if term.size > 1 else None for term in batch]
        values = _effects(design, batch, partners, scalars, place, declared)
        effects.append(values.ravel())
        means = values.sum(axis=1) / batch[0].size
        paired = [(i, name) for i, name in enumerate(partners) if name and name != "thresholds"]
        if paired:
            targets = place[[design.slices[name].start for _, name in paired]]
            moved = pt.inc_subtensor(moved[targets], -means[np.array([i for i, _ in paired])])
        if "thresholds" in partners:
            lift += pt.sum(means * np.array([name == "thresholds" for name in partners], float))
    at = 0
    for form, block in zip(forms, blocks, strict=True):
        priors = [entry.prior for entry in form for _ in entry.positions]
        own = block if moved is scalars else moved[at : at + len(priors)]
        declared.logs.append(_log_kernel(priors, own))
        at += len(priors)
    values = _joined([moved] * bool(blocks) + effects)
    cuts, estimated = _thresholds(
        design, start, _stretch(design, start, moved, place), lift, declared
    )
    canonical = _joined([values[place]] * bool(len(place)) + estimated)
    to_raw = partial(_to_raw, _trades(design), declared.inverses)
    return Parameters(values, place, cuts, canonical, pt.add(*declared.logs), to_raw)


def _trades(design: Design) -> list[tuple[slice, slice, int]]:
    """Each term's effects, the partner that is sampled together with their mean, and its sign."""
    found = []
    for term in design.terms:
        if term.coding.grouped and term.size > 1 and (name := hints.partner(design, term)):
            partner = (
                (design.threshold_slice, -1) if name == "thresholds" else (design.slices[name], 1)
            )
            found.append((design.slices[term.name], *partner))
    return found


def _to_raw(
    trades: list[tuple[slice, slice, int]],
    inverses: list[Callable[[Floats], Floats]],
    canonical: Floats,
) -> Floats:
    point = canonical.copy()
    for effects, partner, sign in trades:
        point[partner] += sign * point[effects].mean()
    return np.concatenate([inverse(point).ravel() for inverse in inverses])


def _raw(names: list[str], shape: tuple[int, ...]) -> TensorVariable:
    # nutpie splits the names of dimensions at commas, and PyMC reads colons as nested models.
    label = " + ".join(names).replace(",", ";").replace(":", "*")
    return pm.Flat(f"raw({label})", shape=shape)


def _joined(parts: list[TensorVariable]) -> TensorVariable:
    return pt.concatenate(parts) if parts else pt.as_tensor(np.empty(0))


def _by_form(design: Design, start: Floats) -> tuple[list[list[_Scalars]], list[list[Term]]]:
    forms: dict[tuple, list[_Scalars]] = defaultdict(list)
    batches: dict[tuple, list[Term]] = defaultdict(list)
    for term in design.terms:
        prior, span = term.prior, design.slices[term.name]
        form = prior.family, prior.of_sigma, *np.isfinite(prior.support)
        if term.pooled:
            at = np.array([design.sd_positions[term.name]])
            step = start[at] / np.sqrt(4 + term.size / 4)
            forms[form].append(_Scalars(f"sd({term.name})", prior, at, step))
        if term.coding.grouped:
            batches[term.size, term.pooled].append(term)
        else:
            least = (design.unit if term.parameter == "location" else 1.0) ** -2
            step = (hints.information(design, term) + max(least, _precision(prior))) ** -0.5
            forms[form].append(_Scalars(term.name, prior, np.arange(span.start, span.stop), step))
    return list(forms.values()), list(batches.values())


def _precision(prior: Prior) -> float:
    return prior.scale**-2 if prior.family in ("normal", "student_t") and not prior.of_sigma else 0


def _scalars(form: list[_Scalars], start: Floats, declared: _Declared) -> TensorVariable:
    positions = np.concatenate([entry.positions for entry in form])
    first, step = start[positions], np.concatenate([entry.step for entry in form])
    lower, upper = np.array([e.prior.support for e in form for _ in e.positions], float).T
    raw = _raw([entry.name for entry in form], first.shape)
    if np.isinf(lower[0]) and np.isinf(upper[0]):
        declared.inverses.append(lambda point: (point[positions] - first) / step)
        return first + step * raw
    step = np.minimum(step / (first - lower) + step / (upper - first), 1.0)
    v = raw * step
    if np.isinf(lower[0]) or np.isinf(upper[0]):
        bound = upper if np.isinf(lower[0]) else lower
        declared.inverses.append(lambda x: np.log((x[positions] - bound) / (first - bound)) / step)
        declared.logs.append(v.sum())
        return bound + (first - bound) * pt.exp(v)

    def logit(value: Floats) -> Floats:
        return np.log((value - lower) / (upper - value))

    v += logit(first)
    declared.inverses.append(lambda point: (logit(point[positions]) - logit(first)) / step)
    declared.logs.append(pt.sum(v - 2 * pt.softplus(v)))
    return pt.minimum(lower + (upper - lower) * pt.sigmoid(v), upper)


def _log_kernel(priors: list[Prior], value: TensorVariable) -> TensorVariable:
    """The log density of a vector whose priors have the same form."""
    loc, scale, df, shape, rate = np.array(
        [(p.loc, p.scale, p.df, p.shape, p.rate) for p in priors], float
    ).T
    total, family = pt.zeros_like(value), priors[0].family
    if priors[0].of_sigma:
        total, value = value, pt.exp(value)
    if family == "normal":
        total -= ((value - loc) / scale) ** 2 / 2
    elif family == "student_t":
        total -= (df + 1) / 2 * pt.log1p(((value - loc) / scale) ** 2 / df)
    elif family == "precision_gamma":
        total -= (2 * shape + 1) * pt.log(value) + rate / value**2
    return total.sum()


def _effects(
    design: Design,
    batch: list[Term],
    partners: list[str | None],
    scalars: TensorVariable,
    place: Ints,
    declared: _Declared,
) -> TensorVariable:
    """Group effects [term, level].

    A reflection turns a term's effects into their mean and orthonormal contrasts. The data see
    only the mean plus its partner, so that sum is sampled in the partner's place. Dividing by
    sqrt(1 / sd^2 + information) is non-centred where the SD is small and centred where it is large.
    """
    levels, cuts = batch[0].size, design.thresholds
    precisions = {term.name: _precision(term.prior) for term in design.terms}
    precisions["thresholds"] = len(cuts.known) * (_precision(cuts.prior) or 0.25)
    if cuts.prior.family == "logistic_normal":  # Only the ends of each set resist a shift.
        precisions["thresholds"] = np.minimum(cuts.categories - 1, 2).sum() / cuts.prior.scale**2
    information = np.array([hints.information(design, term) for term in batch])
    mirror = np.zeros_like(information)
    for own, normal, partner in zip(information, mirror, partners, strict=True):
        if partner:
            # The mean takes a typical level's place; each other contrast is near its own level.
            pivot = np.argsort(own)[(levels - 1) // 2]
            own[pivot] = precisions[partner] / levels
            normal[:] = (np.arange(levels) == pivot) - levels**-0.5
            normal /= np.sqrt(1 - levels**-0.5)
    if batch[0].pooled:
        sd = scalars[place[[design.sd_positions[term.name] for term in batch]]][:, None]
    else:
        sd = pt.as_tensor(np.array([[term.prior.scale] for term in batch], float))
    raw = _raw([term.name for term in batch], mirror.shape)
    ratio = 1 + sd**2 * information
    z = raw / pt.sqrt(ratio)
    declared.logs.append(-pt.sum(z**2 + pt.log(ratio)) / 2)
    spans = [(design.slices[t.name], design.sd_positions.get(t.name), t.prior.scale) for t in batch]

    def inverse(point: Floats) -> Floats:
        effects = np.array([point[own] for own, _, _ in spans])
        sds = np.array([[known if at is None else point[at]] for _, at, known in spans])
        turned = effects - mirror * np.sum(mirror * effects, axis=1, keepdims=True)
        return turned * np.sqrt(sds**-2 + information)

    declared.inverses.append(inverse)
    return sd * (z - mirror * pt.sum(mirror * z, axis=1, keepdims=True))


def _stretch(design: Design, start: Floats, scalars: TensorVariable, place: Ints) -> TensorVariable:
    """For each threshold, how far the log sigma of its whole set has moved from the start."""
    thresholds = design.thresholds
    total, sets = pt.as_tensor(np.zeros(len(thresholds.known))), len(thresholds.categories)
    for term in design.terms:
        if term.parameter == "scale" and term.x is None and not term.coding.grouped:
            index = np.zeros(design.rows, int) if term.index is None else term.index
            by_set = np.full(sets, term.size)
            by_set[thresholds.row_set] = index
            if np.array_equal(by_set[thresholds.row_set], index):
                own = np.repeat(by_set, np.diff(thresholds.offsets))
                at = design.slices[term.name].start + np.minimum(own, term.size - 1)
                total += (scalars[place[at]] - start[at]) * (own < term.size)
    return total


def _thresholds(
    design: Design,
    start: Floats,
    stretch: TensorVariable,
    lift: TensorVariable,
    declared: _Declared,
) -> tuple[TensorVariable, list[TensorVariable]]:
    """All thresholds, and the estimated ones if there are any."""
    thresholds, prior = design.thresholds, design.thresholds.prior
    if not thresholds.estimated.any():
        return pt.as_tensor(thresholds.known), []
    first, counts = (
        thresholds.complete(start[design.threshold_slice]),
        hints.category_counts(design),
    )
    raw = pm.Flat("raw(thresholds)", shape=int(thresholds.estimated.sum()))
    logs, own = declared.logs, design.threshold_slice
    if thresholds.rule == "pinned":
        # Log ratios of the gaps to the last one.
        gaps, roots = np.diff(first), np.sqrt(counts[0][1:-2] + 4)
        v = np.log(gaps[:-1] / gaps[-1]) + raw / roots

        def pinned_inverse(point: Floats) -> Floats:
            ratios = np.log(np.diff(thresholds.complete(point[own])) / gaps)
            return (ratios[:-1] - ratios[-1]) * roots

        declared.inverses.append(pinned_inverse)
        whole = 1 + pt.exp(v).sum()
        inner = first[0] + (first[-1] - first[0]) * pt.cumsum(pt.exp(v)) / whole
        if prior.family == "logistic_normal":  # Normal in the log ratios, so with no Jacobian.
            logs.append((v.sum() ** 2 / len(gaps) - pt.sum(v**2)) / (2 * prior.shape**2))
        else:
            logs += [v.sum() - len(gaps) * pt.log(whole), _log_kernel([prior], inner)]
        return pt.concatenate([first[:1], inner, first[-1:]]), [inner]
    # A set's first coordinate places its anchor, and the others are log gaps.
    heads, sizes = thresholds.offsets[:-1], thresholds.categories - 1
    anchors = np.repeat(heads + hints.anchors(design), sizes)
    gaps, step = np.diff(first, prepend=0.0), np.concatenate([n[:-1] + 4 for n in counts]) ** -0.5
    gaps[heads] = step[heads] = 0.0
    reach = np.repeat([2 * design.unit / np.sqrt(n.sum() + 4) for n in counts], sizes)
    cuts = first[anchors] + reach * raw[np.repeat(heads, sizes)]

    def inverse(point: Floats) -> Floats:
        found, inner = (point[own] - first)[anchors] / reach, gaps > 0
        found[inner] = np.log(np.diff(point[own], prepend=0.0)[inner] / gaps[inner]) / step[inner]
        return found

    declared.inverses.append(inverse)
    if sizes.max() > 1:
        ladder = pt.cumsum(gaps * pt.exp(step * raw))
        cuts += ladder - ladder[anchors]
        logs.append(pt.sum(step * raw))
    # The data fix threshold / sigma, which is a curved ridge unless it is a coordinate.
    cuts = cuts * pt.exp(stretch) + lift
    logs.append(stretch.sum())
    if prior.family == "logistic_normal":
        log_gaps = np.log(np.where(gaps > 0, gaps, 1.0)) + step * raw + stretch
        logs.append(_logistic_normal(design, cuts, log_gaps))
    elif prior.family == "dirichlet":
        logs.append(_dirichlet(design, cuts))
    else:
        logs.append(_log_kernel([prior], cuts))
    return cuts, [cuts]


def _logistic_normal(
    design: Design, cuts: TensorVariable, log_gaps: TensorVariable
) -> TensorVariable:
    """The prior on free sets' ends and their gaps' shares, as a density of thresholds.

    `log_gaps` has the gap below each threshold: a difference of `cuts` would lose a narrow one.
    """
    prior, offsets = design.thresholds.prior, design.thresholds.offsets
    heads, tails = offsets[:-1], offsets[1:] - 1
    total = _log_kernel([Prior("normal", prior.loc, prior.scale)], cuts[np.union1d(heads, tails)])
    heads, tails = heads[tails > heads], tails[tails > heads]
    if not len(heads):
        return total
    own = log_gaps[np.setdiff1d(np.arange(offsets[-1]), offsets)]
    sums = pt.inc_subtensor(pt.zeros(len(heads))[np.repeat(range(len(heads)), tails - heads)], own)
    squares = pt.sum(own**2) - pt.sum(sums**2 / (tails - heads))
    jacobian = pt.log(cuts[tails] - cuts[heads]).sum() - own.sum()
    return total - squares / (2 * prior.shape**2) + jacobian


def _dirichlet(design: Design, cuts: TensorVariable) -> TensorVariable:
    """The prior on the categories' shares at mu = 0 and sigma = 1, as a density of thresholds."""
    offsets, shape = design.thresholds.offsets, design.thresholds.prior.shape
    total = _LOG_PDF[design.link](cuts).sum()
    if shape == 1:
        return total
    every = np.arange(offsets[-1])
    below, above = np.insert(every, offsets[:-1], -1), np.insert(every, offsets[1:], -1)
    cells = 0 * below, np.stack([below, above]), np.full(len(below), shape - 1.0)
    return total + LogIntervals(design.link).total(cuts, np.zeros(1), np.ones(1), *cells)
