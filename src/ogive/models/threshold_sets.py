"""Which categories each set of thresholds has: the response's, unless an item plainly differs."""

import numpy as np

from ogive.arrays import Bools, Floats, Ints
from ogive.errors import DataError, ModelError, listing
from ogive.models import table as tables
from ogive.models.categories import Categories
from ogive.models.coding import Factor
from ogive.models.spec import Model

_ENOUGH_AT_TOP = 8  # With fewer in an item's highest category, a higher one may just be rare.


def set_categories(
    model: Model, levels: Categories, items: Factor, counts: Floats, partial: bool
) -> Ints:
    """[item, category]: a position in `levels`, or -1 past the item's last.

    `counts` are the answers [item, level]. With `partial` votes an item has only the values that
    it gave: each unused one would need a threshold, and those would pull its discrimination down.
    """
    name, steps = str(model.thresholds_by), np.arange(len(levels))
    has = np.ones(counts.shape, bool)
    if partial:
        has = counts > 0
        has[has.sum(axis=1) < 2, :: len(levels) - 1] = True
    elif model.levels is None and levels.numbered and _has_persons(model):
        has = _plain_scales(counts, levels.scores)
    for item, own in model.item_levels.items():
        at = tables.position_of(items, item, name)
        has[at] = np.isin(steps, [tables.position_of(levels, level, "levels") for level in own])
        if has[at].sum() < 2:
            raise ModelError(f"Give {item!r} two or more categories in `item_levels`.")
        if (others := np.flatnonzero((counts[at] > 0) & ~has[at])).size:
            chosen = listing(levels.labels[level] for level in others)
            raise DataError(f"Item {item!r} also has the answer {chosen}; add it to `item_levels`.")
    reverse = np.zeros(len(items), bool)
    reverse[[tables.position_of(items, item, name) for item in model.reverse]] = True
    order = np.argsort(np.where(has, np.where(reverse[:, None], -steps, steps), len(steps)), axis=1)
    return np.where(steps < has.sum(axis=1, keepdims=True), order, -1)


def _has_persons(model: Model) -> bool:
    """Otherwise the sets are groups that answered one question, on one scale."""
    return model.response.form == "items" or any(own.by for own in model.effects()["location"])


def _plain_scales(counts: Floats, scores: Floats) -> Bools:
    """Scales start at 0 or 1, so an item with one of its own starts there and stops well short."""
    steps, seen = np.arange(len(scores)), counts > 0
    low, high = seen.argmax(axis=1), len(steps) - 1 - seen[:, ::-1].argmax(axis=1)
    at_top, graded = counts[np.arange(len(counts)), high], low + 1 < high
    stops = (scores[low] <= 1) & (low < high) & (at_top >= _ENOUGH_AT_TOP)
    yes_or_no = (scores[low] == 0) & (scores[high] <= 1) & (low[graded] > low.min()).all()
    own = yes_or_no | (stops & (~graded | (high < len(steps) - 2)))
    if own[high < len(steps) - 1].any():
        # Among mixed scales, one category fewer is a scale too, if the answers do not tail off.
        own |= stops & (2 * at_top * (high - low + 1) >= counts.sum(axis=1))
    high = np.where(own & seen.any(axis=1), np.maximum(high, 1), len(steps) - 1)
    # Items that end alike share one scale.
    lowest = np.full(len(steps), len(steps))
    np.minimum.at(lowest, high, np.where(seen.any(axis=1), np.minimum(low, high - 1), high - 1))
    return (lowest[high, None] <= steps) & (steps <= high[:, None])
