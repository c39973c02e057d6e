"""Naming the points of a scatter plot, so that no two names overlap."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from ogive.arrays import Floats
from ogive.drawing.style import FONT, Plot, as_typed, quiet_glyphs, shortened

MOST_NAMED = 16
# The corners come first, because a point's intervals run along the sides.
_SIDES = ((1, 1), (1, -1), (-1, 1), (-1, -1), (1, 0), (-1, 0), (0, 1), (0, -1))
_GAP = 5  # Points between a marker's centre and its name.


def name_points(figure: Plot, axes: Axes, points: Floats, names: Sequence[object]) -> None:
    """Name those of `points` [point, 2] that stand out. This fixes the layout, so it comes last."""
    canvas: Any = figure.canvas
    engine: Any = figure.get_layout_engine()
    with quiet_glyphs():
        engine.execute(figure)
        figure.set_layout_engine("none")
        pixels, renderer = axes.transData.transform(points), canvas.get_renderer()
        taken: list[Bbox] = []
        chosen = _outstanding(pixels)
        for at, name in zip(chosen, shortened([names[at] for at in chosen], 26), strict=True):
            text = axes.annotate(
                name, tuple(points[at]), (0, 0), textcoords="offset points", fontsize=FONT
            )
            as_typed(text)
            for across, up in _SIDES:
                text.set(
                    position=np.array([across, up]) * _GAP / np.hypot(across, up),
                    ha=("center", "left", "right")[across],
                    va=("center", "bottom", "top")[up],
                )
                box = text.get_window_extent(renderer).padded(2)
                inside = axes.bbox.count_contains(box.corners()) == 4
                crowded = box.padded(4).count_contains(np.delete(pixels, at, axis=0))
                if inside and not crowded and not box.count_overlaps(taken):
                    taken.append(box)
                    # A ring shows which point a name in a crowd belongs to.
                    ring: Any = {"mfc": "none", "mec": "black", "mew": 0.7, "ms": 6, "zorder": 4}
                    axes.plot(*points[at], "o", scalex=False, scaley=False, **ring)
                    break
            else:
                text.remove()


def _outstanding(pixels: Floats) -> list[int]:
    """Points in turn, each the farthest from the centre and from those before it."""
    distance = np.linalg.norm(pixels - np.median(pixels, axis=0), axis=1)
    chosen: list[int] = []
    for _ in range(min(MOST_NAMED, len(pixels))):
        chosen.append(at := int(np.argmax(distance)))
        distance = np.minimum(distance, np.linalg.norm(pixels - pixels[at], axis=1))
        distance[at] = -1
    return chosen
