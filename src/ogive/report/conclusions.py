"""A result in plain words. Each sentence claims only what the draws support."""

from collections import Counter

import numpy as np
import pandas as pd

from ogive.comparisons.verdict import Validation
from ogive.errors import listing
from ogive.models.design import Design
from ogive.models.outputs import output_name
from ogive.results.fit import Fit
from ogive.results.grid import Question
from ogive.results.groups import cell_scores

_SURE, _MOST_SLOPES = 0.95, 5


def probability(share: float) -> str:
    """Draws cannot show certainty, and a share just short of sure must not round up to it."""
    return "over 99%" if share > 0.99 else f"{int(100 * share + 1e-9)}%"


def about_groups(fit: Fit, groups: pd.DataFrame) -> str:
    """Which level of a factor is rated highest, and how sure that is."""
    factor, order = str(groups.index.name), np.argsort(groups["rank"].to_numpy(), kind="stable")

    def name(at: int) -> str:
        return f"“{fit.design.factors[factor].labels[at]}”"

    def higher(a: int, b: int) -> float:
        [grid] = Question(fit.posterior, None, "population").grids(factor)
        first, second = grid.average(np.array([a, b]))[:, -1]
        return float(np.mean(first > second))

    def against(a: int, b: int, subject: str) -> str:
        if (share := higher(a, b)) < 0.5:
            a, b, share, subject = b, a, 1 - share, name(b)
        means = groups["average"].iloc[[a, b]].to_numpy()
        plain = f"; mean answers {means[0]:,.2f} and {means[1]:,.2f}" * bool(
            np.isfinite(means).all()
        )
        if share < _SURE:
            return (
                f"There is no clear difference between {name(a)} and {name(b)} (probability "
                f"{probability(share)} that the first is rated higher{plain})."
            )
        odd = " The plain means point the other way." * bool(means[0] < means[1])
        sure = f"(probability {probability(share)}{plain})"
        return f"{subject} is rated higher than {name(b)} {sure}.{odd}"

    first, second, last = order[[0, 1, -1]]
    if len(order) > 2:
        parts = [
            f"By “{factor}”, {name(first)} ranks first of {len(order):,}.",
            against(first, second, "It"),
            f"{name(last)} ranks last.",
            against(first, last, name(first)),
        ]
    else:
        parts = [f"By “{factor}”:", against(first, second, name(first))]
    if any(t.parameter == "scale" and factor in t.coding.factors for t in fit.design.terms):
        parts.append("This goes by the average opinion behind the answers, however divided it is.")
    if any(
        factor in t.coding.factors and (t.coding.parts or len(t.coding.factors) > 1)
        for t in fit.design.terms
    ):
        parts.append("These are averages: in this model the gaps vary with other predictors.")
    flagged = [
        at for at in dict.fromkeys([first, second, last]) if groups["prior_decides"].iloc[at]
    ]
    if flagged:
        parts.append(f"For {' and '.join(map(name, flagged))} the prior decides the estimate.")
    return " ".join(parts)


def about_slopes(fit: Fit) -> list[str]:
    """The direction of each numeric predictor that has a single slope, the clearest first."""
    design = fit.design
    terms = [t for t in design.terms if t.parameter == "location" and t.coding.parts]
    shared = [t for t in terms if not t.coding.grouped]
    columns = {t.name: {v.column for p in t.coding.parts for v in p.variables} for t in shared}
    uses = Counter(column for own in columns.values() for column in own)
    found = []
    for term in shared:
        alone = sum(uses[column] for column in columns[term.name]) == 1
        if alone and term.index is None and not term.coding.only:
            at = design.slices[term.name].start
            draws, name = fit.values[..., at], f"“{output_name(design, term)}”"
            rises = float(np.mean(draws > 0))
            share, way = max(rises, 1 - rises), "higher" if rises > 0.5 else "lower"
            text = (
                f"A higher {name} goes with {way} ratings (probability {probability(share)})."
                if share >= _SURE
                else f"{name} has no clear effect (probability {probability(share)} that more of "
                f"it goes with {way} ratings)."
            )
            text += " The prior decides its size." * bool(fit.prior_decides[at])
            found.append((-abs(draws.mean()) / draws.std(), text))
    said = [text for _, text in sorted(found)[:_MOST_SLOPES]]
    if len(shared) > len(said):
        said.append("The table of estimates has the other slopes and the interactions.")
    return [" ".join(said)] if said else []


def about_answers(design: Design) -> str:
    counts = design.cells.count
    mean = np.average(cell_scores(design), weights=counts)
    text = f"This rests on {counts.sum():,.0f} answers, with a mean of {mean:,.2f}"
    if design.link == "gaussian":
        return f"{text}."
    labels = design.levels.labels
    counted = " (counting the lowest as 1)" * (not design.levels.numbered)
    return f"{text} on a scale from “{labels[0]}” up to “{labels[-1]}”{counted}."


def about_verdict(validation: Validation) -> str:
    names = listing(validation.fits)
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
