"""What every plot shares. Nothing here touches pyplot or Matplotlib's settings."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure, FigureBase
from matplotlib.font_manager import fontManager
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from ogive._runtime.process_state import ignoring_warnings
from ogive.text.words import short, shortened, widest, wrapped

# Okabe and Ito's colours. Where colour carries meaning, so does the marker or the line.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
BLUE, ORANGE, RED, GREY, PALE = COLOURS[0], COLOURS[1], "#B34700", "#555555", "#D5D9DD"
_MARKERS = "osD^vPX"
_DASHES = ("-", "--", "-.", ":")
WIDTH, FONT = 7.0, 9  # Inches, and points.
PHONE_WIDTH = 4.7  # Shown 380 px wide, such a figure's FONT is just over 10 px.
MOST_ROWS = 40
# Inches across: a letter of a label, of a note, and of a title.
_LETTER, _PROSE_LETTER, _BOLD_LETTER = 0.074, 0.069, 0.102
_LINE = 0.155  # Inches between lines.
_AXIS = 0.5  # Inches that a panel gives to its ticks and their label.
_MOST_WRAPPED_ROWS = 24  # More rows of two lines each would not fit on a printed page.
# Those that are installed supply what Matplotlib's own font lacks.
_FALLBACK_FONTS = (
    *("Noto Sans CJK JP", "Hiragino Sans", "Yu Gothic", "IPAGothic", "Microsoft YaHei"),
    *("Malgun Gothic", "Arial Unicode MS", "Noto Emoji", "Segoe UI Emoji", "Symbola"),
)
_width = ContextVar("width", default=WIDTH)


@contextmanager
def for_phones() -> Iterator[None]:
    """Figures that this thread makes meanwhile are narrow enough to be read on a phone."""
    token = _width.set(PHONE_WIDTH)
    try:
        yield
    finally:
        _width.reset(token)


def letters(columns: int = 1) -> int:
    """How many letters fit across each of so many panels side by side."""
    return int((_width.get() / columns - _AXIS) / _LETTER)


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
    figure = Plot((_width.get(), height), dpi=110, layout="constrained")
    FigureCanvasAgg(figure)
    return figure


def grid_of(figure: FigureBase, count: int, columns: int, **keywords: Any) -> Any:
    """A flat array of `count` bare panels, in as many rows as they need."""
    panels = figure.subplots(-(-count // columns), columns, squeeze=False, **keywords).ravel()
    for axes in panels[count:]:
        axes.remove()
    return panels[:count]


def new_panels(figure: FigureBase, count: int = 1, columns: int = 1, **keywords: Any) -> Any:
    panels = grid_of(figure, count, columns, **keywords)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=FONT)
        axes.set_axisbelow(True)
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_locator(MaxNLocator(6 if columns == 1 else 3, steps=[1, 2, 5, 10]))
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value + 0:,.8g}"))
            axis.label.set_fontsize(FONT + 1)
    return panels


def new_plot(height: float, count: int = 1, columns: int = 1, **keywords: Any) -> tuple[Plot, Any]:
    figure = new_figure(height)
    return figure, new_panels(figure, count, columns, **keywords)


def new_rows(labels: Sequence[object], name: str, extra: float = 0) -> tuple[Plot, Axes]:
    """A figure with a labelled row for each of `labels`, the first on top, at y = 0, 1, ..."""
    room = min(30, letters() // 2)
    if len(labels) <= _MOST_WRAPPED_ROWS:
        names = [wrapped(name, room) for name in shortened(labels, 2 * room - 8)]
    else:
        names = shortened(labels, room)
    row = 0.2 + _LINE * max((name.count("\n") for name in names), default=0)
    figure, (axes,) = new_plot(1.7 + extra + row * max(len(labels), 3))
    axes.set_yticks(range(len(labels)), names)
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


def legend(axes: Axes, handles: Sequence[Any], labels: Iterable[object]) -> None:
    """A key above a figure's only panel."""
    names = shortened(list(labels), 26)
    # Row labels may take half of the width.
    columns = max(1, 3 * letters() // 4 // (widest(names) + 6))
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
    width = figure.get_figwidth()
    title = wrapped(title, int(width / _BOLD_LETTER))
    figure.suptitle(title, x=0.01, ha="left", fontsize=FONT + 2, weight="bold", color=colour)
    if note := wrapped(" ".join(filter(None, notes)), int(width / _PROSE_LETTER)):
        figure.supxlabel(note, x=0.01, ha="left", fontsize=FONT, color=GREY)
    # The panels keep their height, however many lines the words take.
    figure.set_figheight(figure.get_figheight() + _LINE * (title + note).count("\n"))
    for axes in figure.axes:
        _fit_labels(axes)
    for text in figure.findobj(Text):
        as_typed(text)
    return figure


def as_typed(text: Text) -> None:
    """Have a text drawn as it is written, in any script, and no smaller than FONT."""
    text.set(parse_math=False, fontsize=max(FONT, float(text.get_fontsize())))
    if not text.get_text().isascii():
        installed = set(fontManager.get_font_names())
        text.set_fontfamily(
            [*text.get_fontfamily(), *(f for f in _FALLBACK_FONTS if f in installed)]
        )


def _fit_labels(axes: Axes) -> None:
    """Wrap a panel's title and its x label, which would else run into its neighbour's."""
    place = axes.get_subplotspec()
    room = letters(place.get_gridspec().ncols // len(place.colspan) if place else 1)
    ticks = widest(axes.yaxis.get_major_formatter().format_ticks(list(axes.get_yticks())))
    title = axes.title
    title.set_text(wrapped(title.get_text(), room + 6))
    # Both are centred on the panel, which long ticks push to the right. The room is to its left.
    if widest([title.get_text()]) > room - ticks:
        title.set(x=1, ha="right")
    axes.set_xlabel(wrapped(axes.get_xlabel(), max(room - ticks, room // 2)))
