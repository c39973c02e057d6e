"""Wine quality on 11 measurements: an ordered logit whose slopes vary between red and white.

The two tables are Cortez et al.'s (2009), at https://archive.ics.uci.edu/dataset/186/wine+quality.

    python examples/wines.py winequality-red.csv winequality-white.csv wines.png
"""

import argparse
from pathlib import Path

import pandas as pd

import ogive

MEASUREMENTS = [
    *("fixed acidity", "volatile acidity", "citric acid", "residual sugar", "chlorides"),
    *("free sulfur dioxide", "total sulfur dioxide", "density", "pH", "sulphates", "alcohol"),
]
SLOPES = " + ".join(f"`{name}`" for name in MEASUREMENTS)
BY_COLOUR = ogive.Model(f"quality ~ {SLOPES} + (1 + {SLOPES} || colour)", link="logit")


def read_wines(red, white):
    tables = ogive.read(red).assign(colour="red"), ogive.read(white).assign(colour="white")
    return pd.concat(tables, ignore_index=True)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("red", help="winequality-red.csv")
    parser.add_argument("white", help="winequality-white.csv")
    parser.add_argument(
        "figure", type=Path, help="the image of the slopes; three more go beside it"
    )
    options = parser.parse_args(arguments)

    wines = read_wines(options.red, options.white)
    fit = ogive.fit(BY_COLOUR, wines, seed=1)
    print(fit.status)
    print("\nLog odds of a higher quality, for one unit more:")
    print(fit.slopes(by="colour")["mean"].unstack("colour").round(3))
    check = fit.check()
    print(f"\n{check.outcome}")

    ogive.plots.slopes(fit, "colour").savefig(path := options.figure)
    others = {
        "alcohol": ogive.plots.conditional(fit, "alcohol", by="colour"),
        "thresholds": ogive.plots.latent_curves(fit, "colour"),
        "check": ogive.plots.histograms(fit, check=check),
    }
    for name, figure in others.items():
        figure.savefig(path.with_stem(f"{path.stem}-{name}"))


if __name__ == "__main__":
    main()
