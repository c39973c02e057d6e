"""Whether the answers depart from a fit by more than chance, and what to say if they do."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ogive.arrays import Floats, chunks
from ogive.errors import listing
from ogive.models.design import Design, Term
from ogive.models.variables import Variable, quote
from ogive.quoting import printable
from ogive.results.bands import Bands
from ogive.results.replicates import Counts, Histogram

ALARM = 0.01  # The most often that a whole check blames a right model.
_HINT = 0.05
_MOST_SAID = 3
_TINY = 1e-12


def tests_table(histogram: Histogram, counted: Sequence[Counts]) -> pd.DataFrame:
    """P-values for each way of sorting, worst first, that allow for all the tests made.

    Each statistic is held against the largest of them all in a replicate (Westfall & Young 1993).
    The data is standardised as one more replicate, so that no distribution need be assumed.
    """
    # The cube root makes a sum of squares about normal, and so the statistics comparable.
    statistics = np.cbrt([_statistics(counts, histogram.scores) for counts in counted])
    statistics -= statistics.mean(axis=2, keepdims=True)
    statistics /= statistics.std(axis=2, keepdims=True) + _TINY
    largest = statistics[..., 1:].max(axis=(0, 1))
    p = (largest >= statistics[..., :1]).mean(axis=2)
    table = pd.DataFrame(
        {
            "bands": [len(counts.observed) for counts in counted],
            "p_average": p[:, 2:].min(axis=1),
            "p_shape": p[:, :2].min(axis=1),
            "misses": p.min(axis=1) < ALARM,
        },
        pd.Index([counts.bands.name for counts in counted], name="by"),
    )
    return table.iloc[np.argsort(-statistics[..., 0].max(axis=1), kind="stable")]


def _statistics(counts: Counts, scores: Floats) -> Floats:
    """[statistic, the data and then each replicate]: two of the shape, and then of the average.

    Each has a sum over the bands, for many small errors, and a largest, for one great one. The
    data is measured from the posterior mean, which errs on the side of the model.
    """
    excess, shape = np.empty((2, len(counts.noise), 1 + counts.noise.shape[2]))
    for part in chunks(len(excess), counts.noise[0].size):
        expected = counts.expected[part, :, None]
        gaps = np.concatenate([counts.observed[part, :, None] - expected, counts.noise[part]], 2)
        excess[part] = np.einsum("bkd,k->bd", gaps, scores - scores.mean())
        # The added answer steadies a category that expects almost none.
        shape[part] = (gaps**2 / (expected + 1)).sum(axis=1)
    excess /= scores.std()
    squares = excess**2 / (np.mean(excess**2, axis=1, keepdims=True) + _TINY)
    totals = [total(x, axis=0) for x in (shape, squares) for total in (np.sum, np.max)]
    return np.array([*totals, *np.einsum("cb,bd->cd", _trends(counts), excess) ** 2])


def _trends(counts: Counts) -> Floats:
    """Weights [2, band] for a line and a bend: the likeliest errors along a number.

    Aiming at them has much more power than looking at every band alike.
    """
    n = counts.observed.sum(axis=1)
    if not counts.bands.ordered or np.count_nonzero(n) < 3:
        return np.zeros((2, len(n)))
    share = n / n.sum()
    place = ndtri(np.clip(np.cumsum(share) - share / 2, _TINY, 1 - _TINY))
    line = place - share @ place
    bend = line**2 - share @ line**2 - line * (share @ line**3) / (share @ line**2)
    return np.array([line, bend])


def outcome(
    design: Design,
    histogram: Histogram,
    counted: Sequence[Counts],
    tests: pd.DataFrame,
    averages: pd.DataFrame,
) -> str:
    """The verdict in words: where the model misses, by how much, and what to try."""
    ways = {counts.bands.name: counts for counts in counted}
    missed = tests[tests["misses"]]
    if missed.empty:
        names = [name for name, counts in ways.items() if counts.bands.kind != "all"]
        if not names:
            return "No misfit was found in the histogram of all answers, which is a weak check."
        p = tests[["p_average", "p_shape"]].min(axis=1)
        said = [f"No misfit was found by {listing(names, 6)}."]
        if p.min() < _HINT:
            said.append(f"There is a hint of one by {p.idxmin()!r} (p = {p.min():.2f}).")
        return printable(" ".join(said))
    # A wrong average also bends the histograms, and a predictor points to a remedy.
    names = sorted(
        missed.index,
        key=lambda x: (missed["p_average"][x] >= ALARM, ways[x].bands.kind == "fitted"),
    )
    said = ["The model misses the data."]
    for name in names[:_MOST_SAID]:
        if missed["p_average"][name] < ALARM:
            said.append(_about_average(design, ways[name].bands, averages.loc[name]))
        else:
            said.append(_about_shape(design, histogram, ways[name]))
    if names[_MOST_SAID:]:
        said.append(f"It also misses by {listing(names[_MOST_SAID:], 6)}.")
    return printable(" ".join(said))


def _where(bands: Bands, at: int) -> str:
    if bands.kind == "all":
        return "Over all answers"
    name = "the fitted value" if bands.kind == "fitted" else bands.name
    return f"Where {name} is {bands.index[at]}"


def _about_average(design: Design, bands: Bands, averages: pd.DataFrame) -> str:
    at = int(np.nanargmax(averages["z"].abs()))
    seen, fitted = averages[["average", "expected"]].iloc[at]
    digits = int(np.clip(1 - np.floor(np.log10(abs(seen - fitted) + _TINY)), 0, 12))
    fact = (
        f"{_where(bands, at)}, the answers average {seen:,.{digits}f} and the model expects "
        f"{fitted:,.{digits}f}"
    )
    if bands.kind == "number" and _is_a_line(design, bands.name):
        return f"{fact}: a straight line misses a curve, so try adding I({quote(bands.name)}^2)."
    remedies = {
        "number": f"the curve has the wrong form, so try another transform of {bands.name}",
        "fitted": "try an interaction, a curve or another link",
        "outside": f"try adding {bands.name} to the model",
    }
    return f"{fact}: {remedies.get(bands.kind, 'a prior or a missing term may hold it back')}."


def _is_a_line(design: Design, name: str) -> bool:
    by_term = [_uses(term, name) for term in design.terms if term.parameter == "location"]
    return all(len(uses) < 2 and all(use.is_plain for use in uses) for uses in by_term)


def _uses(term: Term, name: str) -> list[Variable]:
    """A column's places in a term's product. A square has two."""
    return [use for use in term.coding.variables if name in use.columns]


def _about_shape(design: Design, histogram: Histogram, counts: Counts) -> str:
    errors = (counts.observed - counts.expected) ** 2 / (counts.expected + 1)
    at = int(errors.sum(axis=1).argmax())
    category, bands = int(errors[at].argmax()), counts.bands
    seen, fitted = (
        100 * x[at, category] / counts.observed[at].sum()
        for x in (counts.observed, counts.expected)
    )
    fact = (
        f"{_where(bands, at)}, {seen:.1f}% of the answers are "
        f"{histogram.categories[category]} and the model expects {fitted:.1f}%"
    )
    in_scale = any(
        bands.name in term.coding.factors or _uses(term, bands.name)
        for term in design.terms
        if term.parameter == "scale"
    )
    if bands.kind == "outside":
        remedy = f"adding {bands.name} to the formula or to `scale`"
    elif bands.kind not in ("all", "fitted") and not in_scale:
        remedy = f"{bands.name} in `scale`"
    else:
        remedy = design.family.remedy(design.thresholds)
    return f"{fact}: the shape is wrong, so try {remedy}."
