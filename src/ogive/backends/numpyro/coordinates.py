"""The coordinates that NUTS moves in, and the prior density in them.

Every raw coordinate is zero at the start and has a posterior SD of roughly one. Parameters of
the same form share an array, because the cost of a small model is its number of operations.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import register_dataclass

from ogive.arrays import Floats, Ints
from ogive.backends import hints
from ogive.backends.numpyro import likelihood
from ogive.models.design import Design, Term
from ogive.models.prior import Prior

STATIC = {"static": True}  # Part of the compiled structure. All other fields are its arguments.


@register_dataclass
@dataclass(frozen=True)
class Priors:
    """Priors of one family, with their numbers side by side."""

    family: str = field(metadata=STATIC)
    of_sigma: bool = field(metadata=STATIC)
    numbers: Floats  # [loc, scale, df, shape, rate][parameter]

    @classmethod
    def of(cls, priors: list[Prior], sizes: list[int]) -> "Priors":
        numbers = np.array([(p.loc, p.scale, p.df, p.shape, p.rate) for p in priors], float)
        return cls(priors[0].family, priors[0].of_sigma, np.repeat(numbers.T, sizes, axis=1))

    def log_density(self, value: Array) -> Array:
        loc, scale, df, shape, rate = self.numbers
        total = jnp.zeros(())
        if self.of_sigma:
            total, value = value.sum(), jnp.exp(value)
        if self.family == "normal":
            total -= jnp.sum(((value - loc) / scale) ** 2) / 2
        elif self.family == "student_t":
            total -= jnp.sum((df + 1) / 2 * jnp.log1p(((value - loc) / scale) ** 2 / df))
        elif self.family == "precision_gamma":
            total -= jnp.sum((2 * shape + 1) * jnp.log(value) + rate / value**2)
        return total


@register_dataclass
@dataclass(frozen=True)
class Scalars:
    """Coefficients and SDs that have priors of their own, all of one form."""

    site: str = field(metadata=STATIC)
    bounded: tuple[bool, bool] = field(metadata=STATIC)
    priors: Priors
    lower: Floats
    upper: Floats
    centre: Floats
    step: Floats

    def constrain(self, raw: Array) -> tuple[Array, Array]:
        """The values and their log Jacobian."""
        v = raw * self.step + self.centre
        if all(self.bounded):
            value = self.lower + (self.upper - self.lower) * jax.nn.sigmoid(v)
            return jnp.minimum(value, self.upper), jnp.sum(v - 2 * jax.nn.softplus(v))
        if any(self.bounded):
            return jnp.exp(v) + self.lower if self.bounded[0] else -jnp.exp(v) + self.upper, v.sum()
        return v, jnp.zeros(())

    def unconstrain(self, value: Floats) -> Floats:
        below, above = value - self.lower, self.upper - value
        if any(self.bounded):
            value = np.log(below / above if all(self.bounded) else np.minimum(below, above))
        return (value - self.centre) / self.step


@register_dataclass
@dataclass(frozen=True)
class Effects:
    """Group terms with the same number of levels, as arrays [term, level].

    A reflection turns a term's effects into their mean and orthonormal contrasts. The data see
    only the mean plus its partner, so that sum is sampled in the partner's place. Dividing by
    sqrt(1 / sd^2 + information) is non-centred where the SD is small and centred where it is large.
    """

    site: str = field(metadata=STATIC)
    pooled: bool = field(metadata=STATIC)
    sd: Floats | Ints  # If pooled, its position among the scalars.
    information: Floats
    mirror: Floats  # The reflection's normal, of length sqrt(2); zero without a partner.
    partner: Ints  # A position among the scalars, or the next one for the thresholds.
    paired: Floats  # 1 with a partner, and 0 without.

    def constrain(self, raw: Array, scalars: Array) -> tuple[Array, Array]:
        """The effects, and their log prior with its Jacobian."""
        sd = jnp.asarray(scalars[self.sd] if self.pooled else self.sd)[:, None]
        ratio = 1 + sd**2 * self.information
        z = raw * jax.lax.rsqrt(ratio)
        effects = sd * (z - self.mirror * jnp.sum(self.mirror * z, axis=1, keepdims=True))
        return effects, -jnp.sum(z**2 + jnp.log(ratio)) / 2

    def unconstrain(self, effects: Floats, scalars: Floats) -> Floats:
        sd = (scalars[self.sd] if self.pooled else self.sd)[:, None]
        z = effects - self.mirror * np.sum(self.mirror * effects, axis=1, keepdims=True)
        return z * np.sqrt(sd**-2 + self.information)


@register_dataclass
@dataclass(frozen=True)
class Cuts:
    """Free thresholds as an anchor and log gaps; pinned ones as log ratios of their gaps."""

    rule: str = field(metadata=STATIC)
    link: str = field(metadata=STATIC)
    priors: Priors
    known: Floats
    centre: Floats
    step: Floats
    first: Ints  # For each threshold, the first of its set. That coordinate is the anchor's value.
    anchor: Ints
    sigmas: Ints  # [term, threshold]: the scalars that add up to the log sigma of its set.
    log_unit: Floats  # Their sum at the start.

    def constrain(self, raw: Array, scalars: Array) -> tuple[Array, Array, Array]:
        """All thresholds, their log Jacobian, and the logs of their gaps."""
        v = raw * self.step + self.centre
        if self.rule == "pinned":
            log_gaps = jax.nn.log_softmax(jnp.append(v, 0.0))
            low, high = self.known[:1], self.known[-1:]
            inner = jnp.minimum(low + (high - low) * jnp.cumsum(jnp.exp(log_gaps[:-1])), high)
            return jnp.concatenate([low, inner, high]), log_gaps.sum(), log_gaps
        is_gap = self.first != np.arange(len(v))
        log_gaps = jnp.where(is_gap, v, 0.0)
        ladder = jnp.cumsum(is_gap * jnp.exp(log_gaps))
        # The data fix threshold / sigma, which is a curved ridge unless it is a coordinate.
        stretch = scalars[self.sigmas].sum(axis=0) - self.log_unit
        cuts = (v[self.first] + (ladder - ladder[self.anchor])) * jnp.exp(stretch)
        return cuts, jnp.sum(log_gaps + stretch), is_gap * (log_gaps + stretch)

    def unconstrain(self, cuts: Floats, scalars: Floats) -> Floats:
        """From the estimated thresholds."""
        if self.rule == "pinned":
            log_gaps = np.log(np.diff(cuts, prepend=self.known[0], append=self.known[-1]))
            return (log_gaps[:-1] - log_gaps[-1] - self.centre) / self.step
        cuts = cuts * np.exp(self.log_unit - scalars[self.sigmas].sum(axis=0))
        is_gap = self.first != np.arange(len(cuts))
        v = np.log(np.diff(cuts, prepend=0.0), out=cuts[self.anchor], where=is_gap)
        return (v - self.centre) / self.step

    def log_prior(self, cuts: Array, log_gaps: Array) -> Array:
        if self.priors.family == "logistic_normal":
            return self._logistic_normal(cuts, log_gaps)
        if self.priors.family != "dirichlet":
            return self.priors.log_density(cuts[1:-1] if self.rule == "pinned" else cuts)
        # The category below each threshold, and the one above the last of each set.
        opens = self.first == np.arange(len(cuts))
        lower = jnp.concatenate([jnp.where(opens, -jnp.inf, jnp.roll(cuts, 1)), cuts])
        upper = jnp.concatenate([cuts, jnp.full(len(cuts), jnp.inf)])
        counts = (self.priors.numbers[3] - 1) * jnp.append(jnp.ones(len(cuts)), jnp.roll(opens, -1))
        shares = likelihood.log_cells(self.link, lower, upper, counts)
        return shares + likelihood.LINKS[self.link].log_pdf(cuts).sum()

    def _logistic_normal(self, cuts: Array, log_gaps: Array) -> Array:
        """From the log gaps themselves: a difference of `cuts` would lose a narrow one."""
        loc, scale, _, sd, _ = self.priors.numbers[:, 0]
        if self.rule == "pinned":
            return -jnp.sum(((log_gaps - log_gaps.mean()) / sd) ** 2 / 2 + log_gaps)
        is_gap = jnp.asarray(self.first != np.arange(len(cuts)))
        closes = ~jnp.roll(is_gap, -1)
        sums, counts = (
            jax.ops.segment_sum(x, self.first, len(cuts)) for x in (log_gaps, is_gap * 1.0)
        )
        squares = jnp.sum(log_gaps**2 - sums**2 / jnp.maximum(counts, 1))
        ends = jnp.sum((closes | ~is_gap) * ((cuts - loc) / scale) ** 2)
        spans = jnp.where(closes & is_gap, cuts - cuts[self.first], 1.0)
        return jnp.sum(jnp.log(spans) - log_gaps) - (ends + squares / sd**2) / 2


class Coordinates(NamedTuple):
    scalars: tuple[Scalars, ...]
    effects: tuple[Effects, ...]
    cuts: Cuts

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The raw sites, smallest first."""
        shapes = {block.site: block.centre.shape for block in self.scalars}
        shapes |= {block.site: block.mirror.shape for block in self.effects}
        if len(self.cuts.centre):
            shapes["raw(thresholds)"] = self.cuts.centre.shape
        return dict(sorted(shapes.items(), key=lambda item: np.prod(item[1])))

    def constrain(self, raw: dict[str, Any]) -> tuple[Array, Array, Array]:
        """The scalars and effects in one vector, all thresholds, and the log prior of `raw`."""
        parts = [block.constrain(raw[block.site]) for block in self.scalars]
        total = sum((jacobian for _, jacobian in parts), jnp.zeros(()))
        scalars = jnp.concatenate([*(value for value, _ in parts), jnp.zeros(1)])
        effects, means = [], jnp.zeros_like(scalars)
        for group in self.effects:
            values, log_prior = group.constrain(raw[group.site], scalars)
            effects.append(values.ravel())
            means = means.at[group.partner].add(group.paired * values.mean(axis=1))
            total += log_prior
        scalars, at = scalars - means * (np.arange(len(means)) < len(means) - 1), 0
        for block in self.scalars:
            total += block.priors.log_density(scalars[at : (at := at + len(block.centre))])
        cuts = jnp.asarray(self.cuts.known)
        if len(self.cuts.centre):
            cuts, jacobian, log_gaps = self.cuts.constrain(raw["raw(thresholds)"], scalars)
            cuts += means[-1]
            total += jacobian + self.cuts.log_prior(cuts, log_gaps)
        return jnp.concatenate([scalars[:-1], *effects]), cuts, total

    def unconstrain(self, values: Floats, cuts: Floats) -> dict[str, Floats]:
        """The inverse of `constrain`, but from the estimated thresholds alone."""
        sizes = [len(block.centre) for block in self.scalars]
        scalars, at = np.append(values[: sum(sizes)], 0.0), sum(sizes)
        raw, means = {}, np.zeros(len(scalars))
        for group in self.effects:
            effects = values[at : (at := at + group.mirror.size)].reshape(group.mirror.shape)
            raw[group.site] = group.unconstrain(effects, scalars)
            np.add.at(means, group.partner, group.paired * effects.mean(axis=1))
        if len(self.cuts.centre):
            raw["raw(thresholds)"] = self.cuts.unconstrain(cuts - means[-1], scalars)
        for block, own in zip(
            self.scalars, np.split(scalars + means, np.cumsum(sizes)), strict=False
        ):
            raw[block.site] = block.unconstrain(own)
        return raw


class _Entry(NamedTuple):
    name: str
    prior: Prior
    positions: Ints  # In the canonical vector.
    sd: Floats  # A guess at the posterior SD.


def choose(design: Design) -> tuple[Coordinates, Ints]:
    """The coordinates, and where `constrain` puts each canonical coefficient and SD."""
    start, every = hints.start(design), np.arange(design.size)
    forms: dict[tuple, list[_Entry]] = defaultdict(list)
    groups: dict[tuple, list[Term]] = defaultdict(list)
    for term in design.terms:
        prior = term.prior
        form = prior.family, prior.of_sigma, *np.isfinite(prior.support)
        if term.coding.grouped:
            groups[term.size, term.pooled].append(term)
        else:
            unit = design.unit if term.parameter == "location" else 1.0
            sd = (hints.information(design, term) + min(unit, _width(prior)) ** -2) ** -0.5
            forms[form].append(_Entry(term.name, prior, every[design.slices[term.name]], sd))
        if term.pooled:
            at = every[[design.sd_positions[term.name]]]
            sd = start[at] / np.sqrt(4 + term.size / 4)
            forms[form].append(_Entry(f"sd({term.name})", prior, at, sd))
    order = [entry.positions for entries in forms.values() for entry in entries]
    count = sum(map(len, order))
    order += [every[design.slices[term.name]] for terms in groups.values() for term in terms]
    place = np.argsort(np.concatenate([every[:0], *order]))
    scalars = tuple(_scalars(entries, start) for entries in forms.values())
    effects = tuple(_effects(design, terms, place, count) for terms in groups.values())
    return Coordinates(scalars, effects, _cuts(design, start, np.append(place, count))), place


def _width(prior: Prior) -> float:
    return prior.scale if prior.family in ("normal", "student_t") and not prior.of_sigma else np.inf


def _scalars(entries: list[_Entry], start: Floats) -> Scalars:
    sizes = [len(entry.positions) for entry in entries]
    lower, upper = np.repeat(np.array([e.prior.support for e in entries], float).T, sizes, axis=1)
    centre = start[np.concatenate([entry.positions for entry in entries])]
    step = np.concatenate([entry.sd for entry in entries])
    bounded = bool(np.isfinite(lower[0])), bool(np.isfinite(upper[0]))
    if any(bounded):
        below, above = centre - lower, upper - centre
        centre = np.log(below / above if all(bounded) else np.minimum(below, above))
        step = np.minimum(step * (1 / below + 1 / above), 1.0)
    priors = Priors.of([entry.prior for entry in entries], sizes)
    site = f"raw({', '.join(entry.name for entry in entries)})"
    return Scalars(site, bounded, priors, lower, upper, centre, step)


def _effects(design: Design, terms: list[Term], place: Ints, scalars: int) -> Effects:
    levels, pooled = terms[0].size, terms[0].pooled
    information = np.array([hints.information(design, term) for term in terms])
    mirror, partner = np.zeros_like(information), np.full(len(terms), scalars)
    priors = {term.name: term.prior for term in design.terms}
    for i, term in enumerate(terms):
        name = hints.partner(design, term)
        if name is None or levels == 1:
            continue
        if name == "thresholds":
            prior, sizes = design.thresholds.prior, design.thresholds.categories - 1
            if prior.family == "logistic_normal":  # Only the ends of each set resist a shift.
                sizes = np.minimum(sizes, 2)
            precision = sizes.sum() / prior.scale**2 / (4 if prior.family == "dirichlet" else 1)
        else:
            precision, partner[i] = _width(priors[name]) ** -2, place[design.slices[name].start]
        # The mean takes a typical level's place; each other contrast is close to its own level.
        pivot = np.argsort(information[i])[(levels - 1) // 2]
        information[i, pivot] = precision / levels
        mirror[i] = (np.arange(levels) == pivot) - levels**-0.5
        mirror[i] *= np.sqrt(2 / np.sum(mirror[i] ** 2))
    sd = [place[design.sd_positions[t.name]] if pooled else t.prior.scale for t in terms]
    site = f"raw({', '.join(term.name for term in terms)})"
    paired = np.array(mirror.any(axis=1), float)
    return Effects(site, pooled, np.array(sd), information, mirror, partner, paired)


def _set_sigmas(design: Design) -> Ints:
    """[term, threshold]: the canonical coefficient in the log sigma of a whole set, or -1."""
    thresholds, found = design.thresholds, []
    for term in design.terms:
        if term.parameter == "scale" and term.x is None and not term.coding.grouped:
            index = np.zeros(design.rows, int) if term.index is None else term.index
            by_set = np.full(len(thresholds.categories), term.size)
            by_set[thresholds.row_set] = index
            if np.array_equal(by_set[thresholds.row_set], index):
                found.append(
                    np.where(by_set < term.size, design.slices[term.name].start + by_set, -1)
                )
    table = np.array(found, int).reshape(len(found), len(thresholds.categories))
    return np.repeat(table, np.diff(thresholds.offsets), axis=1)


def _cuts(design: Design, start: Floats, place: Ints) -> Cuts:
    thresholds = design.thresholds
    cuts = thresholds.complete(start[design.threshold_slice])
    centre, step, first, anchor = np.empty(0), np.empty(0), np.empty(0, int), np.empty(0, int)
    if thresholds.rule == "free":
        heads, counts = thresholds.offsets[:-1], hints.category_counts(design)
        first = np.repeat(heads, thresholds.categories - 1)
        anchor = np.repeat(heads + hints.anchors(design), thresholds.categories - 1)
        is_gap = first != np.arange(len(cuts))
        centre = np.log(np.diff(cuts, prepend=0.0), out=cuts[anchor], where=is_gap)
        step = (np.concatenate([n[:-1] for n in counts]) + 4) ** -0.5
        step[heads] = [2 * design.unit / np.sqrt(n.sum() + 4) for n in counts]
    elif thresholds.estimated.any():
        gaps = np.diff(cuts)
        centre = np.log(gaps[:-1] / gaps[-1])
        step = (hints.category_counts(design)[0][1:-2] + 4) ** -0.5
    priors, known = Priors.of([thresholds.prior], [1]), np.nan_to_num(thresholds.known)
    sigmas = _set_sigmas(design)
    unit = place[sigmas], np.append(start, 0.0)[sigmas].sum(axis=0)
    return Cuts(thresholds.rule, design.link, priors, known, centre, step, first, anchor, *unit)
