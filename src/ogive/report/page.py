"""What a report holds, and the HTML page that shows it."""

import base64
import io
import platform
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

import pandas as pd

from ogive._runtime.process_state import SharedChange
from ogive.quoting import printable
from ogive.report.columns import explained
from ogive.report.tables import is_long, pieces
from ogive.text.words import words_of

_MOST_ROWS = 40
_LIBRARIES = {"pymc": ("pymc", "nutpie"), "numpyro": ("numpyro", "jax"), "stan": ("cmdstanpy",)}
# Text is left to the browser, which has fonts for every script.
_SVG: dict[Any, str] = {"svg.fonttype": "none", "svg.hashsalt": "ogive"}
# A name in Hebrew or Arabic, up to its closing quote or to the figures that follow it.
_RIGHT_TO_LEFT = re.compile(r"[\u0590-\u08ff][^”]*?(?=”|: [-\d])")


@dataclass(frozen=True, eq=False)
class Picture:
    draw: Callable[[], Any]  # Returns a Figure.
    alt: str


@dataclass(frozen=True, eq=False)
class Table:
    name: str  # Of the CSV file that holds all of it.
    caption: str
    shown: pd.DataFrame
    most: int = _MOST_ROWS


@dataclass(frozen=True, eq=False)
class Roll:
    """A line for each of many groups. As plain text it is a fraction of a table's weight."""

    caption: str
    lines: list[str]


Block = str | Picture | Table | Roll | list[str] | dict[str, str]  # A list is lines; a dict, terms.


@dataclass(eq=False)
class Report:
    title: str
    alarms: list[str] = field(default_factory=list)  # These come before anything else.
    origin: dict[str, str] = field(default_factory=dict)  # The file and the command.
    conclusions: list[str] = field(default_factory=list)
    sections: list[tuple[str, list[Block]]] = field(default_factory=list)
    methods: list[tuple[str, list[Block]]] = field(default_factory=list)
    run: dict[str, str] = field(default_factory=dict)  # The seed, and how each fit was drawn.
    backends: set[str] = field(default_factory=set)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    captions: dict[str, str] = field(default_factory=dict)  # For `add_remaining`.

    def table(
        self,
        name: str,
        caption: str,
        whole: pd.DataFrame,
        shown: pd.DataFrame | None = None,
        *,
        most: int = _MOST_ROWS,
        converged: bool = True,
    ) -> Table:
        """A table for the page, which is also kept for its CSV file."""
        self.tables[name] = whole if converged else whole.assign(converged=False)
        caption = caption if converged else f"NOT CONVERGED. {caption}"
        return Table(name, caption, whole if shown is None else shown, most)

    def add_remaining(self, tables: Mapping[str, pd.DataFrame]) -> None:
        """Show the tables that a command was asked for, and that no section has yet."""
        for name, table in tables.items():
            if name not in self.tables:
                shown = self.table(name, self.captions.get(name, ""), table)
                self.sections.append((name.replace("_", " ").capitalize(), [shown]))


def render(report: Report, files: Mapping[str, str]) -> str:
    """The page. `files` says what each file beside it holds."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ogive.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(plain=_plain, words=words_of, pieces=pieces, picture=_picture)
    environment.tests["long"] = is_long
    environment.globals["explained"] = explained
    names = ["ogive", "numpy", "scipy", "pandas", "numba", "matplotlib"]
    names += [name for backend in sorted(report.backends) for name in _LIBRARIES.get(backend, ())]
    versions = [f"{name} {version(name)}" for name in names]
    versions.append(f"Python {platform.python_version()}")
    return environment.get_template("page.html.jinja").render(
        report=report, files=files, run=report.run | {"Versions": ", ".join(versions)}
    )


def _plain(text: object) -> str:
    """A left-to-right mark keeps the numbers after such a name from being drawn into it."""
    return _RIGHT_TO_LEFT.sub("\\g<0>\u200e", printable(text))


@SharedChange
@contextmanager
def _svg_settings() -> Iterator[None]:
    """Unlike `rc_context`, this keeps the other settings that another thread makes meanwhile."""
    from matplotlib import rcParams

    before = {key: rcParams[key] for key in _SVG}
    rcParams.update(_SVG)
    try:
        yield
    finally:
        rcParams.update(before)


def _picture(picture: Picture) -> dict[str, str]:
    """A picture's address, which holds the picture itself; or why it could not be drawn."""
    from ogive.drawing.style import for_phones

    try:
        with _svg_settings, for_phones():
            picture.draw().savefig(image := io.BytesIO(), format="svg", metadata={"Date": None})
    except Exception as error:  # One picture must not cost the page.
        print(f"ogive: A plot was left out of the report ({error!r}).", file=sys.stderr)
        return {"error": repr(error)}
    return {"address": f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"}
