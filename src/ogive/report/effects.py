"""Effects and interactions in plain words. An effect is clear if its interval excludes zero."""

import math

import numpy as np
import pandas as pd

from ogive.likelihood import Mle
from ogive.models.spec import Model
from ogive.report.conclusions import joined, quoted
from ogive.report.roles import Roles
from ogive.report.sizes import EXPECTED, ODDS, Interaction, round_step, term_columns
from ogive.results.fit import Fit

_MOST_PREDICTORS, _MOST_INTERACTIONS = 12, 3


def about_effects(result: Fit | Mle, sizes: pd.DataFrame) -> list[str]:
    """A paragraph for each predictor, in the formula's order."""
    shown = clearest(sizes)
    rest, shown = len(shown) - _MOST_PREDICTORS, shown[:_MOST_PREDICTORS]
    said = []
    for name in (name for name in result.model.columns() if name in shown):
        if name not in result.design.factors and _is_curved(result.model, name):
            said.append(_curve(name, result.conditional(name)))
        else:
            said.append(f"“{name}”, {_changes(sizes, name, '')}.")
        if _prior_decides(result, name):
            said[-1] += " The prior, more than the data, decides this size."
    if rest > 0:
        said.append(f"The table of effects has {rest:,} more predictors, which are less clear.")
    return said


def _prior_decides(result: Fit | Mle, name: str) -> bool:
    design = result.design
    terms = [t for t in design.terms if name in term_columns(t) and not t.coding.grouped]
    terms = [term for term in terms if term.name in design.slices]
    return any(result.prior_decides[design.slices[term.name]].any() for term in terms)


def about_spread(result: Fit | Mle, found: Roles) -> list[str]:
    """What each plain number, and each factor of two levels, does to sigma."""
    design, said = result.design, []
    for term in design.terms:
        name = term.name.removeprefix("scale.")
        if term.parameter != "scale" or term.size > 1 or term_columns(term) != (name,):
            continue
        if name in found.numbers:
            step = round_step(design, name)
            change = f"per {step:,.10g} more"
        else:
            step, change = 1.0, " against ".join(quoted(term.coding.labels(design.factors)))
        draws = design.coefficients(result.canonical, term)[:, 0] * step / term.coding.spread
        ratio, _, lower, upper = np.exp(result.posterior.describe(draws, 0.95))
        unclear = ", which is no clear difference" * bool(lower <= 1 <= upper)
        said.append(
            f"“{name}”, {change}: the latent scores spread {ratio:,.2f} times as far (95% "
            f"interval {lower:,.2f} to {upper:,.2f}){unclear}."
        )
    return said[:_MOST_PREDICTORS]


def clearest(sizes: pd.DataFrame) -> list[str]:
    """The predictors, by their largest effect in widths of its interval."""
    overall = sizes[sizes.index.get_level_values("within") == ""]
    clarity = overall["expected"].abs() / (overall["expected_upper"] - overall["expected_lower"])
    largest = clarity.groupby("predictor", sort=False).max().dropna()
    return largest.sort_values(ascending=False, kind="stable").index.tolist()


def _curve(name: str, along: pd.DataFrame) -> str:
    """The ends of a curve and its turning points, which an average slope would hide."""
    turns = np.flatnonzero(np.diff(np.diff(along["expected"]) > 0)) + 1
    points = [
        f"{row['expected']:,.2f} ({row['expected_lower']:,.2f} to {row['expected_upper']:,.2f}) "
        f"at {value:,.4g}"
        for value, row in along.iloc[sorted({0, *turns, len(along) - 1})].iterrows()
    ]
    return (
        f"“{name}” is fitted as a curve: the expected answer, with its 95% interval, is "
        f"{joined(points)}."
    )


def _is_curved(model: Model, name: str) -> bool:
    """Whether a number's effect on the location can change its direction."""
    fixed = [effect for effect in model.effects()["location"] if not effect.by]
    forms = {v for effect in fixed for v in effect.product if name in v.columns}
    return len(set(map(str, forms))) > 1 or any(
        form.power > 1 or "^" in form.expression for form in forms
    )


def about_interactions(joint: list[Interaction], found: Roles, sizes: pd.DataFrame) -> list[str]:
    rows, said = sizes.reset_index(), []
    for interaction in joint[:_MOST_INTERACTIONS]:
        split = interaction.split(found)
        focus, *others = split or interaction.columns
        subject, rest = f"the effect of “{focus}”", joined(quoted(others))
        if interaction.clear is None:
            text = f"The model lets {subject} vary with {rest}."
        elif interaction.clear:
            text = f"There is an interaction: on the latent scale, {subject} depends on {rest}."
            numbers = set(interaction.columns) <= set(found.numbers) and len(others) == 1
            if numbers and interaction.coefficient:
                way = "rises" if interaction.coefficient > 0 else "falls"
                text += f" Its slope {way} as {rest} rises."
        else:
            text = f"There is no clear interaction: {subject} is not shown to depend on {rest}."
        if split:
            for within in rows.loc[rows["predictor"] == focus, "within"].unique():
                if within.startswith(rest):
                    text += f" Where {within}, {_changes(sizes, focus, within)}."
        said.append(text)
    if len(joint) > len(said):
        said.append("The table of estimates has the other interactions.")
    return said


def _changes(sizes: pd.DataFrame, name: str, within: str) -> str:
    rows = sizes.reset_index()
    rows = rows[(rows["predictor"] == name) & (rows["within"] == within)]
    return "; ".join(_size(row) for _, row in rows.iterrows())


def _size(row: pd.Series) -> str:
    mean, lower, upper = row[EXPECTED]
    # Enough decimals for two digits of the interval's width.
    digits = min(max(2, 1 - math.floor(math.log10(upper - lower or 1))), 6)
    interval = f"95% interval {lower:+z,.{digits}f} to {upper:+z,.{digits}f}"
    if lower > 0 or upper < 0:
        way = "higher" if lower > 0 else "lower"
        text = f"answers are {abs(mean):,.{digits}f} points {way} on average ({interval})"
    else:
        text = f"no clear difference ({mean:+z,.{digits}f} points, {interval})"
    if pd.notna(row.get("odds_ratio")):
        ratio, low, high = (f"{x:,.2f}" if x >= 0.1 else f"{x:.2g}" for x in row[ODDS])
        text += f", with an odds ratio of {ratio} ({low} to {high})"
    return f"{row['change']}: {text}"
