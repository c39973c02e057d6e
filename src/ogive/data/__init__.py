"""The built-in example."""

from importlib.resources import files

import pandas as pd

STARS = "counts(n1, n2, n3, n4, n5)"


def movies() -> pd.DataFrame:
    """284,671 Amazon ratings of 36 titles: `Descrip`, and the star counts `n1` to `n5`.

    From Liddell & Kruschke (2018), "Analyzing ordinal data with metric models: What could
    possibly go wrong?", Journal of Experimental Social Psychology 79.
    """
    with files(__name__).joinpath("movies.csv").open("rb") as file:
        return pd.read_csv(file)
