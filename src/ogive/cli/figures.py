"""The figures that a command writes beside its tables."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ogive.files import replacing
from ogive.report.folder import Folder


def write_figures(
    folder: str | None, figures: Mapping[str, Callable[[], Any]], inputs: Sequence[str]
) -> None:
    """Draw each figure into `folder` as a PNG file. Without a folder, nothing is drawn."""
    if folder:
        for name, draw in figures.items():
            Folder(folder, inputs).put(f"{name}.png", partial(_write, draw))


def _write(draw: Callable[[], Any], path: Path) -> None:
    with replacing(path) as temporary:
        draw().savefig(temporary, format="png", dpi=120)
