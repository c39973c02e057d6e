"""The size of each predictor's effect in the answers' units, overall and within interactions."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from ogive.likelihood import Mle
from ogive.models.design import Design, Term
from ogive.report.roles import Roles
from ogive.results.effects import PER_UNIT
from ogive.results.fit import Fit

INDEX = ["predictor", "change", "within"]
EXPECTED = ["expected", "expected_lower", "expected_upper"]
ODDS = ["odds_ratio", "odds_ratio_lower", "odds_ratio_upper"]
_SUPERIORITY = ["superiority", "superiority_lower", "superiority_upper"]
_MOST_SPLITS = 3  # Interactions that get simple effects.
_CLEAR = 0.05


@dataclass(frozen=True)
class Interaction:
    columns: tuple[str, ...]
    clear: bool | None  # None: its coefficients are not differences between effects.
    coefficient: float | None  # If it has only one.

    def split(self, roles: Roles) -> tuple[str, str] | None:
        """The predictor whose simple effects tell it, and the factor that they go by."""
        by = [name for name in self.columns if name in roles.contrasted]
        if len(self.columns) != 2 or not by:
            return None
        (focus,) = set(self.columns) - {by[-1]}
        return (focus, by[-1]) if focus in roles.contrasted + roles.numbers else None


def interactions(result: Fit | Mle) -> list[Interaction]:
    """Those of the location's fixed terms, the clear ones first."""
    terms: dict[frozenset[str], list[Term]] = {}
    for term in result.design.terms:
        is_product = len({*term.coding.variables, *term.coding.factors}) > 1  # I(a / b) is none.
        if (
            term.moves_mu
            and not term.coding.grouped
            and (is_product or len(term_columns(term)) < 2)
        ):
            terms.setdefault(frozenset(term_columns(term)), []).append(term)
    tested = []
    for key, crossed in terms.items():
        if len(key) > 1:
            mean, clear = _joint_test(result, crossed)
            if not all(frozenset(rest) in terms for rest in combinations(key, len(key) - 1)):
                clear = None
            only = mean[0] if len(mean) == 1 else None
            tested.append(Interaction(term_columns(crossed[0]), clear, only))
    return sorted(tested, key=lambda interaction: not interaction.clear)


def term_columns(term: Term) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*term.coding.numbers, *term.coding.factors]))


def _joint_test(result: Fit | Mle, terms: list[Term]) -> tuple[np.ndarray, bool | None]:
    """The terms' coefficients, and whether zero lies outside their joint 95% region."""
    draws = np.hstack([result.design.coefficients(result.canonical, term) for term in terms])
    mean = draws.mean(axis=0)
    if len(mean) ** 2 > len(draws):  # Too few draws for their covariance.
        return mean, None
    distance = mean @ np.linalg.pinv(np.atleast_2d(np.cov(draws.T))) @ mean
    return mean, bool(special.chdtrc(len(mean), distance) < _CLEAR)


def sizes_table(result: Fit | Mle, roles: Roles, joint: list[Interaction]) -> pd.DataFrame:
    """A row for each change in a predictor. `within` is empty, or a level of another factor."""
    parts = [_contrasts(result, name, None) for name in roles.contrasted]
    if roles.numbers:
        parts.append(_slopes(result, roles.numbers, None))
    splits = [split for interaction in joint if (split := interaction.split(roles))]
    for focus, by in splits[:_MOST_SPLITS]:
        number = focus in roles.numbers
        parts.append(_slopes(result, [focus], by) if number else _contrasts(result, focus, by))
    table = pd.concat([pd.DataFrame(columns=INDEX), *parts]).set_index(INDEX)
    table = table.reindex(columns=EXPECTED + ODDS + _SUPERIORITY).astype(float)
    table = table.dropna(subset=EXPECTED)
    return table.loc[:, table.notna().any() | table.columns.isin(EXPECTED)]


def _contrasts(result: Fit | Mle, factor: str, by: str | None) -> pd.DataFrame:
    table = _flat(result.contrasts(factor, _baseline(result.design, factor), by=by), by)
    change = [f"“{a}” against “{b}”" for a, b in zip(table["level"], table["against"], strict=True)]
    return table.assign(predictor=factor, change=change)


def _baseline(design: Design, factor: str) -> str:
    for term in design.terms:
        if term.coding.factors == (factor,) and len(term.coding.combinations) > term.size:
            return term.coding.labels(design.factors)[-1]
    return design.factors[factor].labels[0]


def _slopes(result: Fit | Mle, numbers: list[str], by: str | None) -> pd.DataFrame:
    table = _flat(result.effects(by=by), by)
    table = table[(table["outcome"] == "expected") & table["predictor"].isin(numbers)]
    rows = []
    for _, row in table.iterrows():
        name, change, step = row["predictor"], row["change"].replace(" vs ", " against "), 1.0
        span = np.ptp(result.design.columns[name])
        if row["change"] == PER_UNIT:
            step = span = round_step(result.design, name)
            change = f"per {step:,.10g} more"
        sizes = dict(zip(EXPECTED, row[["mean", "lower", "upper"]] * step, strict=True))
        odds = _odds_ratio(result, name, span)
        rows.append({"predictor": name, "change": change, "within": row["within"]} | sizes | odds)
    return pd.DataFrame(rows)


def _flat(table: pd.DataFrame, by: str | None) -> pd.DataFrame:
    """The index as columns. `by` becomes `within`, since its name may be that of a column."""
    if not by:
        return table.reset_index().assign(within="")
    within = [f"“{by}” is “{level}”" for level in table.index.get_level_values(0)]
    return table.droplevel(0).reset_index().assign(within=within)


def round_step(design: Design, name: str) -> float:
    """The power of ten nearest to a number's SD: one unit may be far beyond its range."""
    return 10.0 ** round(np.log10(design.columns[name].std() or 1))


def _odds_ratio(result: Fit | Mle, name: str, step: float) -> dict[str, float]:
    """Of a number, if its effect on the log odds is one straight line for everyone."""
    design = result.design
    terms = [term for term in design.terms if name in term_columns(term)]
    plain = all(term.moves_mu for term in design.terms)
    if not (design.family.link.log_odds and plain and [term.name for term in terms] == [name]):
        return {}
    (term,) = terms
    slope = design.coefficients(result.canonical, term)[:, 0] / term.coding.spread
    log_odds = slope * step / np.exp(design.offset("scale", slice(1)))
    ratio, _, lower, upper = np.exp(result.posterior.describe(log_odds, 0.95))
    return dict(zip(ODDS, (ratio, lower, upper), strict=True))
