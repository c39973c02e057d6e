"""`read`: a table from a file."""

from os import PathLike

import pandas as pd

from ogive.errors import DataError


def read(path: str | PathLike[str]) -> pd.DataFrame:
    """Read a CSV file. Only an empty cell is missing."""
    try:
        return pd.read_csv(path, sep=None, engine="python", keep_default_na=False, na_values=[""])
    except (OSError, ValueError) as error:
        raise DataError(f"Cannot read {str(path)!r} ({error}); give a CSV file.") from None
