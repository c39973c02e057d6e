"""What every plot shares. Nothing here touches pyplot or Matplotlib's settings."""

import io
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from itertools import takewhile
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure, FigureBase
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from ogive.process_state import ignoring_warnings
from ogive.text import printable

# Okabe and Ito's colours. Where colour carries meaning, so does the marker or the line.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
BLUE, ORANGE, RED, GREY, PALE = COLOURS[0], COLOURS[1], "#B34700", "#555555", "#D5D9DD"
_MARKERS = "osD^vPX"
_DASHES = ("-", "--", "-.", ":")
WIDTH, FONT = 7.0, 9  # Inches, and points.
MOST_ROWS = 40


def quiet_glyphs() -> AbstractContextManager[None]:
    """Matplotlib warns of each character that the font lacks, each time that it is measured."""
    return ignoring_warnings(r"Glyph \d+|Matplotlib currently does not support")


class Plot(Figure):
    """A Figure that shows in a notebook without pyplot, and is quiet about missing glyphs."""

    def draw(self, renderer: Any) -> None:
        with quiet_glyphs():
            super().draw(renderer)

    def savefig(self, *args: Any, **keywords: Any) -> None:
        with quiet_glyphs():
            super().savefig(*args, **keywords)

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


def new_figure(height: float) -> Plot:
    figure = Plot((WIDTH, height), dpi=110, layout="constrained")
    FigureCanvasAgg(figure)
    return figure


def new_panels(figure: FigureBase, rows: int, columns: int, **keywords: Any) -> Any:
    """A flat array of panels."""
    panels = figure.subplots(rows, columns, squeeze=False, **keywords).ravel()
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=FONT)
        axes.set_axisbelow(True)
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_locator(MaxNLocator(6 if columns == 1 else 3, steps=[1, 2, 5, 10]))
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value + 0:,.8g}"))
            axis.label.set_fontsize(FONT + 1)
    return panels


def new_plot(height: float, rows: int = 1, columns: int = 1, **keywords: Any) -> tuple[Plot, Any]:
    figure = new_figure(height)
    return figure, new_panels(figure, rows, columns, **keywords)


def new_rows(labels: Sequence[object], name: str, extra: float = 0) -> tuple[Plot, Axes]:
    """A figure with a labelled row for each of `labels`, the first on top, at y = 0, 1, ..."""
    figure, (axes,) = new_plot(1.9 + extra + 0.2 * max(len(labels), 3))
    axes.set_yticks(range(len(labels)), shortened(labels, 30))
    axes.set(ylim=(len(labels) - 0.4, -0.6), ylabel=short(name, max(16, 2 * len(labels))))
    axes.grid(axis="y", color="#EEEEEE")
    return figure, axes


def log_scale(axes: Axes, which: str) -> None:
    """A logarithmic axis with plain numbers, once the data are drawn."""
    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    low, high = sorted(axis.get_view_interval())
    axis.set_major_locator(LogLocator(subs=(1,) if high > 200 * low else (1, 2, 5), numticks=8))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.8g}"))


def marker(at: int) -> dict[str, Any]:
    return {"color": COLOURS[at % len(COLOURS)], "marker": _MARKERS[at % len(_MARKERS)]}


def line(at: int) -> dict[str, Any]:
    return {"color": COLOURS[at % len(COLOURS)], "linestyle": _DASHES[at % len(_DASHES)]}


def short(label: object, most: int = 24) -> str:
    """A label cut in the middle, because long labels often differ only at their ends."""
    text, tail = printable(label), most // 3
    return text if len(text) <= most else f"{text[: most - tail - 1]}…{text[-tail:]}"


def shortened(labels: Sequence[object], most: int) -> list[str]:
    """Short labels that still tell their owners apart."""
    texts = [printable(label) for label in labels]
    if len(texts) > 1 and max(map(len, texts)) > most:
        # Survey questions often share a long stem.
        words = zip(*(text.split(" ")[:-1] for text in texts), strict=False)
        shared = [same[0] for same in takewhile(lambda own: len(set(own)) == 1, words)]
        stem = " ".join(shared[:-1])  # Its last word stays, as in "volume 2".
        texts = [f"…{text[len(stem) :]}" for text in texts] if len(stem) > most / 2 else texts
    cut = [short(text, most) for text in texts]
    uses = Counter(cut)
    return [
        one if uses[one] == 1 else f"{short(text, most - 5)} ({at})"
        for at, (one, text) in enumerate(zip(cut, texts, strict=True), 1)
    ]


def legend(axes: Axes, handles: Sequence[Any], labels: Iterable[object]) -> None:
    """A key above a figure's only panel."""
    names = shortened(list(labels), 26)
    columns = max(1, 66 // (max(map(len, names)) + 6))
    keywords: Any = {"frameon": False, "fontsize": FONT, "borderaxespad": 0.2, "columnspacing": 1}
    axes.legend(handles, names, loc="lower right", bbox_to_anchor=(1, 1), ncols=columns, **keywords)


def both_ends(size: int, most: int = MOST_ROWS) -> np.ndarray:
    """The positions of all of `size` things, or of the first and the last few."""
    return np.arange(size) if size <= most else np.r_[: most // 2, size - most // 2 : size]


def finish(
    figure: Plot, title: str, notes: Iterable[str], converged: bool, culprits: Iterable[str] = ()
) -> Plot:
    """Add the title and the notes, and make sure that no label is read as mathematics.

    Where only some of the fits have not converged, `culprits` names them.
    """
    if not converged:
        what = short(", ".join(culprits), 40) or "these numbers"
        title = f"NOT CONVERGED: do not use {what}\n{title}"
    colour = "black" if converged else RED
    figure.suptitle(title, x=0.01, ha="left", fontsize=FONT + 2, weight="bold", color=colour)
    if note := textwrap.fill(" ".join(filter(None, notes)), 108):
        figure.supxlabel(note, x=0.01, ha="left", fontsize=FONT - 1, color=GREY)
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    return figure
