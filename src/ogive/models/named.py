"""Named models: short functions that return a Model."""

from dataclasses import replace
from typing import Any

from ogive.errors import ModelError
from ogive.models.formula import parse_formula, quote
from ogive.models.spec import Model


def heteroscedastic_probit(
    response: str, group: str | None = None, *, pooled: bool = False, **options: Any
) -> Model:
    """Each group has its own mu and sigma, on the scale of the ratings (Liddell & Kruschke 2018).

    Args:
        response: A column of ratings, or "counts(n1, n2, ...)" with the lowest first.
        group: The column that names the groups.
        pooled: Shrink groups toward each other, for catalogues where most have few ratings.
        **options: Other keywords of `Model`, such as `priors`, `levels` and `weights`.
    """
    effects = _by_group(group, pooled)
    defaults = {"scale": effects, "link": "probit", "thresholds": "pinned"}
    return Model(f"{_response(response)} ~ {effects}", **(defaults | options))


def proportional_odds(
    response: str,
    group: str | None = None,
    *,
    link: str = "logit",
    pooled: bool = False,
    **options: Any,
) -> Model:
    """As `heteroscedastic_probit`, but the groups share one sigma, and the link is the logit.

    With two categories there is nothing to pin, so sigma is 1 and the threshold is free.
    """
    formula = f"{_response(response)} ~ {_by_group(group, pooled)}"
    return Model(formula, link=link, **({"thresholds": "pinned"} | options))


def for_two_categories(model: Model) -> Model:
    """What a proportional-odds model becomes once its response turns out to be binary."""
    left, _, right = model.formula.rpartition(" ~ ")
    groups = [
        v.column for effect in model.effects()["location"] for v in effect.product + effect.by
    ]
    group = groups[0] if groups else None
    if model.scale != "1" or right not in (_by_group(group, False), _by_group(group, True)):
        raise ModelError(
            "With two categories, pinned thresholds leave the scale not identified; use "
            "proportional_odds, or thresholds='free' with no scale formula."
        )
    return replace(model, formula=f"{left} ~ {right.removeprefix('0 + ')}", thresholds="free")


def _by_group(group: str | None, pooled: bool) -> str:
    if group is None:
        return "1"
    if not isinstance(group, str) or not group:
        raise ModelError(f"Give `group` as the name of one column, not {group!r}.")
    return f"1 + (1 | {quote(group)})" if pooled else f"0 + C({quote(group)})"


def _response(text: str) -> str:
    """The response as a formula spells it: a bare column name may need backticks."""
    if not isinstance(text, str) or not text:
        raise ModelError(f"Give the response as a column's name or 'counts(...)', not {text!r}.")
    if text.lstrip().startswith(("counts(", "items(", "`")):
        parse_formula(f"{text} ~ 1")
        return text
    return quote(text)
