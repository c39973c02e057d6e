"""What one fit says: of its groups, of its predictors, and of how well it fits."""

import pandas as pd

from ogive.likelihood import Mle
from ogive.report import conclusions, effects, ranks
from ogive.report.page import Block, Report, Roll
from ogive.report.roles import FEW_LEVELS, Roles, roles
from ogive.report.sections import picture
from ogive.report.sizes import interactions, sizes_table
from ogive.results.checks import predictive_check
from ogive.results.fit import Fit
from ogive.text import in_order

_GROUP_TABLES = ("groups", "groups-2", "groups-3")
TABLES = ("summary", *_GROUP_TABLES, "sizes", "misfit")  # Those that a report can add.
_GROUP_COLUMNS = [
    *("rank", "expected", "expected_lower", "expected_upper", "rank_lower", "rank_upper"),
    *("n", "average", "divided"),
]
_TOP_ROWS, _MOST_CURVES = 15, 3


def add_findings(
    report: Report, fit: Fit, factor: str | None, model: str | None = None, brief: bool = False
) -> None:
    from ogive.plots.groups import groups_of

    found = roles(fit.design, factor)
    about_ranks, about_others = [], []
    shown = list(dict.fromkeys(found.rated[:1] + found.listed + found.groups + found.rated))
    for name, table_name in zip(shown, _GROUP_TABLES, strict=False):
        groups = groups_of(fit, name)
        blocks = _group_tables(report, fit, groups, table_name)
        if name in found.ranked:
            about_ranks += [ranks.about_ranks(groups), *ranks.about_division(fit.design, groups)]
            blocks = _group_pictures(fit, name, brief) + blocks
        elif name in found.groups:
            about_others.append(conclusions.about_groups(groups))
        if name in found.listed:
            report.sections.append((f"By {name}" + f", under “{model}”" * bool(model), blocks))
    about_effects = add_effects(report, fit, found) if fit.converged else []
    check = _add_check(report, fit)
    said = [*about_ranks, *about_effects, *about_others, check]
    if not fit.converged:
        said = ["No conclusion can be drawn until the fit has converged."]
    elif model:
        said[0] = f"These findings are from the model “{model}”. {said[0]}"
    report.conclusions += [*said, conclusions.about_answers(fit.design)]


def add_effects(report: Report, result: Fit | Mle, found: Roles) -> list[str]:
    """Add the section on the predictors. Returns what the conclusion says of them."""
    joint = interactions(result)
    sizes = sizes_table(result, found, joint)
    said = effects.about_effects(result, sizes) + effects.about_interactions(joint, found, sizes)
    said += effects.about_spread(result, found)
    if sizes.empty:
        return said
    # A predictor in an interaction is drawn first, and by its partner.
    curves = dict(split for interaction in joint if (split := interaction.split(found)))
    for name in effects.clearest(sizes):
        if name not in curves.values():
            curves.setdefault(name, "")
    blocks: list[Block] = []
    for name, by in list(curves.items())[:_MOST_CURVES]:
        alt = f"The answers that the model expects, by {name}."
        blocks.append(picture("conditional", alt, result, name, by=by or None))
    caption = "Each change in a predictor, averaged over the answers, with the others as they were."
    shown = sizes.drop(columns=["superiority_lower", "superiority_upper"], errors="ignore")
    # One column of names leaves a phone room for the numbers.
    names = [
        f"{name}: {change}" + f", where {within}" * bool(within)
        for name, change, within in sizes.index
    ]
    blocks.append(
        report.table("sizes", caption, sizes, shown.set_axis(pd.Index(names, name="change")))
    )
    for name in _groups_with_slopes(result)[:1]:
        blocks.append(picture("slopes", f"The slopes of each level of {name}.", result, by=name))
    report.sections.append(("Effects", blocks))
    return said


def _groups_with_slopes(result: Fit | Mle) -> list[str]:
    """The factors of a few levels that each have their own slope."""
    terms = [t for t in result.design.terms if t.parameter == "location" and t.coding.parts]
    names = [t.coding.factors[0] for t in terms if len(t.coding.factors) == 1]
    return [name for name in names if len(result.design.factors[name]) <= FEW_LEVELS]


def _group_pictures(fit: Fit, name: str, brief: bool) -> list[Block]:
    blocks: list[Block] = []
    if not brief:
        alt = f"Each level of {name} with its interval, in rank order."
        blocks.append(picture("ranking", alt, fit, name))
    if any(t.parameter == "scale" and name in t.coding.factors for t in fit.design.terms):
        alt = "Each group's latent mean against its latent spread."
        blocks.append(picture("plane", alt, fit, name))
    if len(fit.design.factors[name]) > FEW_LEVELS:
        alt = "Each group's mean rating against its latent mean."
        blocks.append(picture("mean_against_mu", alt, fit, name))
    if not brief and fit.design.has_latent_score:
        alt = "Latent distributions, and the thresholds that cut them into answers."
        blocks.append(picture("latent_curves", alt, fit, name))
    return blocks


def _group_tables(report: Report, fit: Fit, groups: pd.DataFrame, name: str) -> list[Block]:
    """The top of the ranking as a table, and if there is more, every level as a line."""
    columns = _GROUP_COLUMNS + ["prior_decides"] * bool(groups["prior_decides"].any())
    shown = in_order(groups)[columns].dropna(axis=1, how="all")
    caption = "From the highest expected answer to the lowest."
    blocks: list[Block] = [
        report.table(name, caption, groups, shown, most=_TOP_ROWS, converged=fit.converged)
    ]
    if len(groups) > _TOP_ROWS:
        caption = "NOT CONVERGED. " * (not fit.converged) + (
            f"All {len(groups):,}, by rank: the expected answer, the number of answers (n), and "
            "the 95% interval of the place. Use the browser's search to find one."
        )
        blocks.append(Roll(caption, ranks.roll(groups)))
    return blocks


def _add_check(report: Report, fit: Fit) -> str:
    """Add the predictive check. Returns its outcome, for the conclusion."""
    check = predictive_check(fit.design, fit.canonical, None, 0.95, fit.seed)
    blocks: list[Block] = [check.outcome]
    if len(check.tests) > 1:
        alt = "The average answer against the model's, where they differ most."
        blocks.append(picture("bands", alt, fit, check=check))
    if len(check.table) > 1 or len(check.tests) <= 1:
        alt = "Observed counts against the fitted ones."
        blocks.append(picture("histograms", alt, fit, check=check))
    misfit = report.table("misfit", check.heading, check.table, most=10, converged=fit.converged)
    if len(check.table) > 1:
        blocks.append(misfit)
    report.sections.append(("How well the model fits", blocks))
    caution = " Take the numbers above as approximate." * check.misses
    return f"The fit was checked against data simulated from it. {check.outcome}{caution}"
