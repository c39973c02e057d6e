"""Reports: one HTML page that needs nothing else, with its tables, draws and fits beside it."""

import os
from pathlib import Path
from typing import Any

from ogive._runtime.atomic import write_text
from ogive.files.folder import PAGE, Folder
from ogive.report.contents import describe, fits_of
from ogive.report.files import write_results
from ogive.report.page import Report, render


def write_report(
    result: Any,
    path: str | os.PathLike[str],
    *,
    factor: str | None = None,
    source: str | os.PathLike[str] | None = None,
) -> Path:
    """Write a report, and return the path of its page.

    Args:
        result: What `fit`, `mle`, `agree`, `validate`, `compare_grid` or `benchmark` returned, or
            fits by name, which are compared.
        path: A folder, which also gets the tables, the draws and the fits; or a name that ends
            in .html, for the page alone.
        factor: The factor whose levels the report is mainly about.
        source: The file that the table came from. The page gives its name.
    """

    def described() -> Report:
        report = describe(result, factor)
        if source:
            report.origin["From"] = Path(source).name
        return report

    fits, path = fits_of(result), Path(path).expanduser()
    if path.suffix.lower() in (".html", ".htm"):
        write_text(path, render(described(), {}))
        return path
    with Folder(path).replacing() as draft:
        write_results(draft, {}, fits, described)
    return path / PAGE
