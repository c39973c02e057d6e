"""Named models: short functions that return a Model."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ogive.errors import ModelError
from ogive.models.formula import parse_formula
from ogive.models.spec import Model
from ogive.models.variables import quote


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
    effects = _by_group(_group(response, group), pooled)
    defaults: dict[str, Any] = {"scale": effects, "link": "probit", "thresholds": "pinned"}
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
    formula = f"{_response(response)} ~ {_by_group(_group(response, group), pooled)}"
    defaults: dict[str, Any] = {"link": link, "thresholds": "pinned"}
    return Model(formula, **(defaults | options))


def item_response(
    response: str | Iterable[str],
    *,
    person: str | None = None,
    item: str | None = None,
    **options: Any,
) -> Model:
    """The graded response model, which with two categories is the two-parameter logistic.

    Each person has a standard normal trait, and each item its own thresholds and discrimination.

    Args:
        response: For a wide table, the items' columns, as a list or as "items(A1:A5)". For a long
            table, the column of answers.
        person: The column that names the persons. In a wide table, by default each row is one.
        item: The column that names the items of a long table.
        **options: Other keywords of `Model`, such as `reverse`, `levels` and `missing`.
    """
    left = _response(response if isinstance(response, str) else spanning("items", response))
    form = parse_formula(f"{left} ~ 1")[0].form
    if form == "counts" or options.get("weights"):
        raise ModelError(
            "Item response needs each person's own answers, not counts or weights; "
            "repeat each row as often as its pattern of answers occurred."
        )
    if form == "items" and item is not None:
        raise ModelError("In a wide table the columns are the items; leave out `item`.")
    if form == "column" and (person is None or item is None or person == item):
        raise ModelError(
            "Name a long table's `person` and `item` columns (--person and --item), "
            "or give a wide table's response as 'items(first:last)'."
        )
    person, item = _column("person", person or "person"), item or "item"
    defaults: dict[str, Any] = {
        "scale": f"0 + C({_column('item', item)})",
        "thresholds_by": item,
        "link": "logit",
    }
    model = Model(f"{left} ~ (1 | {person})", **(defaults | options))
    return replace(model, priors={"sd": "constant(1)", **model.priors})


def stable_opinions(response: str, group: str | None = None, **options: Any) -> Model:
    """Each group's opinions follow its own Levy stable law, cut at the half stars (Lorenz 2009).

    The tail index alpha lies between 0.7 and 2, and the skewness beta between -1 and 1.

    Args:
        response: A column of ratings, or "counts(n1, n2, ...)" with the lowest first.
        group: The column that names the groups.
        **options: Other keywords of `Model`. With `shape={"alpha": "1"}` the groups share alpha.
    """
    effects = _by_group(group, False)
    defaults: dict[str, Any] = {"scale": effects, "link": "stable", "thresholds": "fixed"}
    model = Model(f"{_response(response)} ~ {effects}", **(defaults | options))
    return replace(model, shape={"alpha": effects, "beta": effects, **model.shape})


def spanning(form: str, columns: Iterable[str]) -> str:
    """A list of columns as the response "items(a, b)" or "counts(a, b)"."""
    listed = isinstance(columns, Iterable) and not isinstance(columns, set)
    names = [quote(str(name)) for name in columns] if listed else []
    if len(names) < 2:
        raise ModelError(f"Give the response as a list of two or more columns, not {columns!r}.")
    return f"{form}({', '.join(names)})"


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


def _group(response: str, group: str | None) -> str | None:
    """A block of questions is grouped by question, unless the user says otherwise."""
    return "item" if group is None and _response(response).lstrip().startswith("items(") else group


def _by_group(group: str | None, pooled: bool) -> str:
    if group is None:
        return "1"
    name = _column("group", group)
    return f"1 + (1 | {name})" if pooled else f"0 + C({name})"


def _column(role: str, name: str) -> str:
    if not isinstance(name, str) or not name:
        raise ModelError(f"Give `{role}` as the name of one column, not {name!r}.")
    return quote(name)


def _response(text: str) -> str:
    """The response as a formula spells it: a bare column name may need backticks."""
    if not isinstance(text, str) or not text:
        raise ModelError(f"Give the response as a column's name or 'counts(...)', not {text!r}.")
    if text.lstrip().startswith(("counts(", "items(", "`")):
        parse_formula(f"{text} ~ 1")
        return text
    return quote(text)
