"""A grid of small panels, one for each of the levels that the user chooses."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ogive.arrays import Ints
from ogive.drawing.style import Plot, grid_of, short
from ogive.errors import ModelError, suggestion
from ogive.models.table import label

MOST_PANELS = 48


def chosen_panels(wanted: Iterable[Any] | None, names: Iterable[str], default: Ints) -> Ints:
    if wanted is None:
        return default
    place = {name: at for at, name in enumerate(names)}
    one = isinstance(wanted, str) or not isinstance(wanted, Iterable)
    labels = [label(name) for name in ([wanted] if one else wanted)]
    if not 1 <= len(labels) <= MOST_PANELS:
        raise ModelError(f"Choose from 1 to {MOST_PANELS} panels for one figure.")
    for name in labels:
        if name not in place:
            raise ModelError(f"There is no {name!r} to plot; {suggestion(name, place)}")
    return np.array([place[name] for name in labels])


def titled_panels(titles: list[str], sharey: bool) -> tuple[Plot, list[Any]]:
    columns = min(len(titles), 3 if len(titles) in (5, 6, 9) else 4 if len(titles) <= 20 else 6)
    rows = -(-len(titles) // columns)
    figure = Plot((2.7 * columns + 1.5, 2.1 * rows + 1), layout="constrained")
    panels = list(grid_of(figure, len(titles), columns, sharey=sharey))
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(short(title, 30), fontsize=10)
    return figure, panels
