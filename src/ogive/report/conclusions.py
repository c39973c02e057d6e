"""A result in plain words. Each sentence claims only what the draws support."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from ogive.comparisons.samplers.verdict import Validation
from ogive.errors import listing
from ogive.models.design import Design
from ogive.models.spec import Model
from ogive.report.roles import Roles
from ogive.results.groups import cell_scores
from ogive.results.loo import Loo

_MOST_IN_TITLE = 4


def quoted(names: Iterable[object]) -> list[str]:
    return [f"“{name}”" for name in names]


def joined(parts: Sequence[str], word: str = "and") -> str:
    return f"{', '.join(parts[:-1])} {word} {parts[-1]}" if len(parts) > 1 else "".join(parts)


def question(model: Model, roles: Roles) -> str:
    """What the model was asked."""
    response = model.response
    named = f"“{response.spans[0][0]}”" if response.form == "column" else "the rating"
    asked = set(roles.rated + roles.numbers) - set(roles.groups)
    names = [name for name in model.columns() if name in asked]
    if roles.ranked and set(names) <= set(roles.ranked):
        return f"Which {joined(quoted(roles.ranked), 'and which')} is rated highest?"
    if len(names) > _MOST_IN_TITLE:
        rest = f"{len(names) - _MOST_IN_TITLE + 1:,} other predictors"
        return f"How does {named} depend on {joined([*quoted(names[: _MOST_IN_TITLE - 1]), rest])}?"
    if names:
        return f"How does {named} depend on {joined(quoted(names))}?"
    if roles.groups:
        return f"How much does {named} vary by {joined(quoted(roles.groups))}?"
    return f"How is {named} distributed?"


def about_groups(groups: pd.DataFrame) -> str:
    """How much the levels of a factor differ, with none of them named."""
    low, high = groups["expected"].quantile([0.1, 0.9])
    return (
        f"The model allows for differences between the {len(groups):,} levels of "
        f"“{groups.index.name}”: the middle 80% of their estimated mean answers run from "
        f"{low:,.2f} to {high:,.2f}."
    )


def about_loo(loo: Loo) -> str:
    doubt = " Part of this estimate is unreliable (a high Pareto k)." * bool(loo.high_k)
    return (
        f"Leaving out one answer at a time, the model scores an elpd of {loo.elpd:,.1f} (standard "
        f"error {loo.se:,.1f}). Of models of these same answers, a higher one predicts better."
        f"{doubt}"
    )


def about_answers(design: Design) -> str:
    counts = design.cells.count
    mean = np.average(cell_scores(design), weights=counts)
    answers = counts if design.source.answers is None else design.source.answers
    kind = "weighted mean" if design.weighted else "mean"
    text = f"This rests on {answers.sum():,.0f} answers, with a {kind} of {mean:,.2f}"
    if not design.family.discrete:
        return f"{text}."
    labels = design.levels.labels
    counted = " (counting the lowest as 1)" * (not design.levels.numbered)
    return f"{text} on a scale from “{labels[0]}” up to “{labels[-1]}”{counted}."


def about_verdict(validation: Validation) -> str:
    names = listing(run.name for run in validation.runs if run.draws)
    return {
        "agree": f"The samplers agree: {names} give the same answers, so these do not depend on "
        "the software.",
        "disagree": "The samplers disagree: at least one is wrong, so use none of their numbers "
        "until the cause is found.",
        "inconclusive": "The check of the samplers is inconclusive: they have been shown neither "
        "to agree nor to disagree.",
    }[validation.verdict]


def about_models(table: pd.DataFrame) -> str:
    """Which model predicts best, from `compare`'s table."""
    if len(table) < 2:
        return "Fewer than two models finished, so none can be preferred."
    if not table["converged"].all():
        return "Not every fit has converged, so no model can be preferred yet."
    (best, *_), gaps, errors = table.index, -table["elpd_diff"], table["se_diff"]
    lead = f"by {gaps.iloc[1]:,.1f} in log score, with a standard error of {errors.iloc[1]:,.1f}"
    # Below 4, the standard error itself is unreliable.
    close = (gaps <= np.maximum(2 * errors, 4)).iloc[1:]
    rival = f"“{table.index[1]}”"
    if close.any():
        others = " or ".join(f"“{name}”" for name in close.index[close])
        text = f"The data do not clearly favour “{best}” over {others}: it leads {rival} {lead}."
    else:
        text = (
            f"The model “{best}” predicts new answers best: it is clearly ahead of {rival}, {lead}."
        )
    doubt = " Some of these estimates are unreliable (a high Pareto k), so treat this with care."
    return text + doubt * bool((table["high_k"] > 0).any())
