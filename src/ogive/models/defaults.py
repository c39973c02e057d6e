"""Which prior each term gets: the user's by term, then by class, then a weak default."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from string import digits

import numpy as np

from ogive import limits
from ogive.errors import ModelError, suggestion
from ogive.models.correlation import Correlation
from ogive.models.design import Term
from ogive.models.links.base import Link
from ogive.models.prior import Prior, parse_prior
from ogive.models.spec import Model
from ogive.models.terms.building import correlated
from ogive.models.terms.specific import specific_name
from ogive.models.thresholds import Thresholds

_FEW_CATEGORIES = 5  # Up to here, a prior on each threshold weighs little in all.
# A Dirichlet(1) on the 3 gaps of 5 categories gives each log gap a variance of 3 * 0.55.
_VARIANCE_PER_GAP = 0.55
# An SD. A wider one moves no slope, but empty categories then make sampling several times slower.
_WIDEST_LOG_GAP = 2.0
_HEAVY_TAILED = "cauchit", "stable"  # Under these links, flat gaps may leave no posterior.


@dataclass(frozen=True)
class LatentScale:
    """What the response's scale says about mu and sigma before any fit."""

    unit: float = 1.0
    centre: float = 0.0
    width: float = 5.0
    trait: bool = False  # The unit is the known SD of a trait that several items measure.


def _keys(term: Term, terms: Sequence[Term]) -> list[str]:
    """The keys of `Model.priors` that reach a term, the most particular first."""
    if term.coding.grouped:
        keys = [f"sd({term.name})"]
        if term.parameter == "location":
            keys.append(f"sd({':'.join(term.coding.factors)})")
        return [*keys, "sd"]
    if term.pooled:
        return [term.sd_name, "sd"]
    if _is_offset(term):
        return []
    if term.step is not None:
        return [term.name, specific_name(term), "cs", "location"]
    fixed = [t for t in terms if t.parameter == term.parameter and not t.coding.grouped]
    # A prior meant for slopes would be wrong for the intercept beside them.
    spared = term.coding.baseline and term.index is None and len(fixed) > 1
    spline = (
        [term.name.rstrip(digits)]
        if term.coding.variables[-1:] and term.coding.variables[-1].size
        else []
    )
    return [term.name] if spared else [term.name, *spline, term.parameter]


def _is_offset(term: Term) -> bool:
    return any(variable.transform == "offset" for variable in term.coding.variables)


def _correlation_keys(bar: Sequence[Term]) -> list[str]:
    return [f"cor({':'.join(bar[0].coding.factors)})", "cor"]


def given_prior(model: Model, term: Term, terms: Sequence[Term]) -> Prior | None:
    if _is_offset(term):
        return Prior("constant", 1.0)
    key = next((key for key in _keys(term, terms) if key in model.priors), None)
    return None if key is None else parse_prior(model.priors[key])


def check_keys(model: Model, terms: Sequence[Term]) -> None:
    """Refuse a prior that would silently reach nothing."""
    # In the cumulative family, cs() has the thresholds' prior.
    own = [term for term in terms if term.step is None or not model.distribution.ordered]
    known = [key for term in own for key in _keys(term, terms)]
    known += [key for bar in correlated(terms) for key in _correlation_keys(bar)]
    known += ["thresholds"] * (model.distribution.discrete and model.thresholds != "fixed")
    for key in model.priors:
        if key not in known:
            raise ModelError(
                f"This model has no parameter for the prior {key!r}; {suggestion(key, known)}"
            )


def correlations(model: Model, terms: Sequence[Term]) -> tuple[Correlation, ...]:
    """One for each bar with several terms, which have their own priors already."""
    result = []
    for bar in correlated(terms):
        group, keys = ":".join(bar[0].coding.factors), _correlation_keys(bar)
        prior = parse_prior(next((model.priors[k] for k in keys if k in model.priors), "lkj(1)"))
        if prior.family != "lkj":
            raise ModelError(f"Give the correlations of {group!r} a prior such as lkj(2).")
        if len(bar) > limits.CORRELATED_EFFECTS or not all(term.pooled for term in bar):
            raise ModelError(
                f"Correlated effects may number {limits.CORRELATED_EFFECTS}, and none can have a "
                f"constant SD; make those of {group!r} independent, as in (1 + x || group)."
            )
        result.append(Correlation(tuple(term.name for term in bar), prior))
    return tuple(result)


def with_prior(term: Term, given: Prior | None, latent: LatentScale, link: Link) -> Term:
    """The term with its prior resolved to numbers, on the scale of its standardised `x`."""
    if given is None:
        return replace(term, prior=_default(term, latent, link))
    if given.family == "lkj":
        raise ModelError(f"lkj suits only correlations; give {term.name!r} another prior.")
    if given.family == "constant" and term.has_joint_prior:
        raise ModelError(f"{term.pool!r} cannot have a constant prior; give it a narrow one.")
    flat = given.family == "uniform" and given.upper == math.inf
    if flat or given.family in ("dirichlet", "logistic_normal", "first_normal"):
        raise ModelError(
            f"The prior {given} suits thresholds only; give {term.name!r} a proper one, "
            "such as normal(0, 2) or uniform(0, 10)."
        )
    given = given.times(term.coding.spread)
    if term.coding.grouped or term.pooled:
        given = _within(term, given, 0.0, math.inf)
        if given.family == "constant":
            return replace(term, prior=Prior("normal", scale=given.loc), pooled=False)
    elif term.parameter in link.shapes:
        given = _within(term, given, *link.shapes[term.parameter])
    elif term.parameter == "scale" and term.coding.baseline and given.lower >= 0:
        given = replace(given, of_sigma=True)
    if given.family == "precision_gamma" and not (given.of_sigma or term.pooled):
        raise ModelError(
            f"precision_gamma is a prior for a sigma or an SD, which {term.name!r} is not; "
            "use normal(0, 1) there, or write the scale as '0 + factor'."
        )
    return replace(term, prior=given)


def _within(term: Term, prior: Prior, lower: float, upper: float) -> Prior:
    bounded = replace(prior, lower=max(prior.lower, lower), upper=min(prior.upper, upper))
    outside = not lower <= prior.loc <= upper or (term.coding.grouped and prior.loc == 0)
    if bounded.lower >= bounded.upper or (prior.family == "constant" and outside):
        raise ModelError(f"Keep the prior {prior} of {term.name!r} within ({lower}, {upper}).")
    return bounded


def _default(term: Term, latent: LatentScale, link: Link) -> Prior:
    unit = latent.unit if term.moves_mu else 1.0
    if term.parameter in link.shapes:
        lower, upper = link.shapes[term.parameter]
        return Prior("uniform", lower=lower, upper=upper)
    if term.pooled:
        return Prior("student_t", df=3.0, scale=2.5 * unit, lower=0.0)
    if term.parameter == "scale":
        return Prior("normal", math.log(latent.unit) if term.coding.baseline else 0.0, 1.0)
    if term.coding.baseline:
        return Prior("normal", latent.centre, latent.width)
    # 2.5 for each SD of the predictor. An indicator of half the rows has an SD of one half.
    return Prior("normal", 0.0, (2.5 if term.coding.parts else 5.0) * unit)


def has_first_normal(model: Model) -> bool:
    return parse_prior(model.priors.get("thresholds", "uniform")).family == "first_normal"


def threshold_prior(model: Model, latent: LatentScale, thresholds: Thresholds) -> Prior:
    """The prior of every one of the Design's `ordered_sets`."""
    free, ordered = model.rule == "free", model.distribution.ordered
    sizes = np.diff(thresholds.estimated_offsets if free else thresholds.offsets)
    if "thresholds" not in model.priors:
        return _default_thresholds(model.rule, latent, int(sizes.max()) + 1 if ordered else 2)
    prior = parse_prior(model.priors["thresholds"])
    is_specific = any(effect.specific for effect in model.effects()["location"])
    plain = ordered and not (is_specific or thresholds.structure)
    allowed = ["normal", "student_t"] + ["logistic_normal"] * ordered
    if not free:
        allowed.append("uniform")
    elif plain and not model.distribution.link.shapes:
        allowed.append("dirichlet")
    if plain and free and model.link not in _HEAVY_TAILED and not model.thresholds_by:
        allowed.append("first_normal")
    if prior.family not in allowed or prior.lower > -math.inf:
        raise ModelError(
            f"In this {model.family} model with the {model.link} link, {model.thresholds} "
            f"thresholds cannot have the prior {prior}; choose from {', '.join(allowed)} or "
            "cauchy, without bounds."
        )
    if prior.family == "logistic_normal" and free and prior.scale == math.inf:
        return replace(prior, scale=_threshold_scale(latent))
    if prior.family == "logistic_normal" and not free and prior.scale < math.inf:
        raise ModelError(
            f"The outer two of pinned thresholds are known, so {prior} cannot give them a mean "
            f"and an SD; write logistic_normal({prior.shape:g})."
        )
    return prior


def _threshold_scale(latent: LatentScale) -> float:
    # A vague prior on each of many items' thresholds would outweigh the persons, who fix the unit.
    return (2.0 if latent.trait else 5.0) * latent.unit


def _default_thresholds(rule: str, latent: LatentScale, categories: int) -> Prior:
    """A prior on each threshold acts as an answer in each category, which stretches the scale.

    So with many categories only the outer two have one, and the rest share out that range.
    """
    scale = _threshold_scale(latent) if rule == "free" else math.inf
    # The weights of many items add up, so only their outer two thresholds ever have a prior each.
    few = 3 if latent.trait else _FEW_CATEGORIES
    if categories <= few or rule == "fixed":
        return Prior("normal", scale=scale) if rule == "free" else Prior("uniform")
    spread = min(math.sqrt(_VARIANCE_PER_GAP * (categories - 2)), _WIDEST_LOG_GAP)
    # Rounded, so that the printed prior is exactly the one in use.
    return Prior("logistic_normal", scale=scale, shape=round(spread, 1))
