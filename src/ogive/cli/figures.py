"""The figures that a command writes beside its tables."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ogive.errors import OgiveError
from ogive.files import replacing


def write_figures(
    folder: str | None, figures: Mapping[str, Callable[[], Any]], inputs: Sequence[str]
) -> None:
    """Draw each figure into `folder` as a PNG file. Without a folder, nothing is drawn."""
    for name, draw in figures.items() if folder else ():
        path = Path(str(folder), f"{name}.png")
        if path.exists() and any(path.samefile(source) for source in inputs):
            raise OgiveError(f"{str(path)!r} is an input; choose another --out.")
        with replacing(path) as temporary:
            draw().savefig(temporary, format="png", dpi=120)
