"""What lowering checks when items have their own thresholds: partial votes, and direction."""

import numpy as np
import pandas as pd
from scipy import sparse, special

from ogive import limits
from ogive.arrays import Floats
from ogive.errors import DataError, listing
from ogive.models.design import Design
from ogive.models.response import votes
from ogive.models.spec import Model

_FALSE_ALARMS = 0.001  # For a whole table of unrelated items.
_CLEARLY = -0.1  # A weaker correlation marks a poor item, however many persons there are.


def partial_votes(model: Model, table: pd.DataFrame) -> list[float]:
    """The levels of items that are answered from 0 to 1, sometimes in part; or else nothing."""
    if not model.thresholds_by or model.levels or model.response.form == "counts":
        return []
    try:
        seen = np.unique(votes(model, table))
    except DataError:  # Words, which may well be categories.
        return []
    seen = seen[~np.isnan(seen)]
    if not (seen % 1).any() or seen[0] < 0 or seen[-1] > 1:
        return []
    levels = sorted({0.0, 1.0, *(float(f"{value:.12g}") for value in seen)})
    if len(levels) > limits.LISTED_CATEGORIES:
        raise DataError(
            f"The partial votes take {len(levels):,} values, too many to be categories; "
            "round them, or use ogive.impute."
        )
    return levels


def person_factor(design: Design) -> str | None:
    """The factor whose levels answer the items, if each item has its own thresholds and scale."""
    item, terms = design.thresholds.by, design.terms + design.constants
    if not any(t.parameter == "scale" and t.coding.factors == (item,) for t in terms):
        return None
    traits = (t for t in terms if t.parameter == "location" and t.coding.grouped and t.x is None)
    factors = (t.coding.factors[0] for t in traits if len(t.coding.factors) == 1)
    return max(
        (name for name in factors if name != item),
        key=lambda name: len(design.factors[name]),
        default=None,
    )


def check_keyed(design: Design) -> None:
    """Refuse items that run against the rest: their discrimination would collapse to zero."""
    person, item = person_factor(design), design.thresholds.by
    if person is None or item is None:
        return
    labels = design.factors[item].labels
    against = {labels[at]: r for at, r in _against(*_standard_scores(design, person, item)).items()}
    if not against:
        return
    declared = design.thresholds.is_reversed
    remedy = [name for at, name in enumerate(labels) if (name in against) != declared[at]]
    words = f"--reverse {' '.join(map(repr, remedy))}" if remedy else "no --reverse"
    found = ", ".join(f"{r:.2f}" for r in list(against.values())[:12])
    subject = "Item {} runs" if len(against) == 1 else "Items {} run"
    raise DataError(
        f"{subject.format(listing(against))} against the other items (correlation {found}); "
        f"give reverse={remedy!r} (on the command line, {words}), or drop what measures "
        "another trait."
    )


def _standard_scores(design: Design, person: str, item: str) -> tuple[sparse.csc_array, Floats]:
    """Answers [person, item], each item centred and of length 1; and its persons off the mode."""
    cells, size = design.cells, len(design.factors[item])
    pair = design.columns[person][cells.row] * np.int64(size) + design.columns[item][cells.row]
    pairs, at = np.unique(pair, return_inverse=True)
    score = np.bincount(at, cells.count * cells.y) / np.bincount(at, cells.count)
    who, what = np.divmod(pairs, size)
    n = np.bincount(what, minlength=size)
    place = what, np.round(score).astype(int)
    alike = sparse.csr_array((np.ones(len(what)), place), (size, limits.LISTED_CATEGORIES))
    score -= (np.bincount(what, score, size) / np.maximum(n, 1))[what]
    score /= np.sqrt(np.bincount(what, score**2, size) + 1e-12)[what]
    scores = sparse.csc_array((score, (who, what)), (len(design.factors[person]), size))
    return scores, n - alike.max(axis=1).toarray()


def _against(scores: sparse.csc_array, off_mode: Floats) -> dict[int, float]:
    """The items that clearly oppose the trait that the others share, with their correlations."""
    size = scores.shape[1]
    gram = (scores.T @ scores).tocsr()
    needed = -special.ndtri(_FALSE_ALARMS / size)

    def test(at: int, loadings: Floats, trait: Floats) -> tuple[float, float]:
        """An item's correlation with the rest, and that in standard errors."""
        part = slice(*scores.indptr[at : at + 2])
        own = scores.data[part]
        rest = trait[scores.indices[part]] - loadings[at] * own
        if len(own) < 4 or min(own.std(), rest.std()) < 1e-9:
            return 0.0, 0.0
        r = float(np.clip(np.corrcoef(own, rest)[0, 1], -0.999, 0.999))
        # An item that few answer differently can match the rest by the luck of those few.
        return r, np.arctanh(r) * max(min(len(own), 4 * off_mode[at]) - 3, 0) ** 0.5

    # Judged against a plain total, a sound item would be blamed for its reversed neighbours.
    loadings = _leading(gram, np.random.default_rng(0).uniform(1, 2, size), np.ones(size))
    trait = scores @ loadings
    z = np.array([test(at, loadings, trait)[1] for at in range(size)])
    # The trait runs with most of the items that bear on it, or else with the first of them.
    sides = np.sign(z[np.abs(z) > 2])
    side = np.sign(sides.sum() or sides[:1].sum())
    found = {}
    for at in np.flatnonzero(side * z < -needed).tolist():
        # Loadings that were fitted to the item itself would find a pattern in noise.
        others = _leading(gram, side * loadings, np.arange(size) != at)
        r, errors = test(at, others, scores @ others)
        if r < _CLEARLY and errors < -needed:
            found[at] = r
    return found


def _leading(gram: sparse.csr_array, start: Floats, kept: Floats) -> Floats:
    """The first principal component of the kept items, by power iteration."""
    vector = start * kept
    for _ in range(200):
        previous, vector = vector, kept * (gram @ vector)
        vector /= np.linalg.norm(vector) or 1.0
        if np.abs(vector - previous).max() < 1e-5:
            break
    return vector
