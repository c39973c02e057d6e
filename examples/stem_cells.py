"""Support for stem-cell research by religious belief, under three models, ranked by LOO.

The counts are from the General Social Survey of 2006, as in Agresti (2010). The analysis follows
Bürkner & Vuorre (2019), "Ordinal regression models in psychology: a tutorial".

    python examples/stem_cells.py stem_cells.png
"""

import argparse
from dataclasses import replace

import pandas as pd

import ogive

TABLE = pd.DataFrame(
    [[40, 54, 119, 55], [25, 41, 135, 71], [23, 31, 113, 122]], columns=["n1", "n2", "n3", "n4"]
).assign(belief=["fundamentalist", "moderate", "liberal"])
CUMULATIVE = ogive.Model("counts(n1:n4) ~ belief", baselines={"belief": "moderate"})
MODELS = {
    "cumulative": CUMULATIVE,
    "unequal variances": replace(CUMULATIVE, scale="belief"),
    "adjacent with cs": replace(
        CUMULATIVE, formula="counts(n1:n4) ~ cs(belief)", family="adjacent"
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("figure", help="the image of the best model's answers")
    figure = parser.parse_args().figure

    fits = {name: ogive.fit(model, TABLE, seed=1) for name, model in MODELS.items()}
    for name, fit in fits.items():
        print(f"{name.capitalize()}:\n{fit.summary()[['mean', 'lower', 'upper']].round(2)}\n")
    ranking = ogive.compare(fits)
    print(ranking[["elpd", "elpd_diff", "se_diff", "p_loo"]].round(1))
    ogive.plots.conditional(fits[ranking.index[0]], "belief").savefig(figure)


if __name__ == "__main__":
    main()
