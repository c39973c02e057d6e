"""Wine quality on 11 measurements: an ordered logit whose slopes vary between red and white.

The two tables are Cortez et al.'s (2009), at https://archive.ics.uci.edu/dataset/186/wine+quality.

    python examples/wines.py winequality-red.csv winequality-white.csv wines.png
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import ogive

COLOURS = {"red": "firebrick", "white": "goldenrod"}
MEASUREMENTS = [
    *("fixed acidity", "volatile acidity", "citric acid", "residual sugar", "chlorides"),
    *("free sulfur dioxide", "total sulfur dioxide", "density", "pH", "sulphates", "alcohol"),
]
SLOPES = " + ".join(f"`{name}`" for name in MEASUREMENTS)
BY_COLOUR = ogive.Model(f"quality ~ {SLOPES} + (1 + {SLOPES} | colour)", link="logit")


def read_wines(red, white):
    tables = ogive.read(red).assign(colour="red"), ogive.read(white).assign(colour="white")
    return pd.concat(tables, ignore_index=True)


def slopes(posterior, wines, colour):
    """Draws of one colour's change in the log odds of a higher quality, for one SD more."""
    own = posterior.sel(colour_level=colour)
    each = {name: own[name] + own[f"{name}|colour"] for name in MEASUREMENTS}
    return pd.DataFrame({name: each[name].values.ravel() * wines[name].std() for name in each})


def thresholds(posterior, wines):
    """Draws of the thresholds, measured from a wine with average measurements."""
    # A colour's own slopes act on distances from the average, so they add nothing here.
    shared = sum(posterior[name] * wines[name].mean() for name in MEASUREMENTS)
    cuts = posterior["thresholds"] - shared - posterior["1|colour"].mean("colour_level")
    return cuts.stack(sample=["chain", "draw"]).T.to_pandas()


def replicated_shares(fit, wines, rng):
    """The share of each quality [draw, quality] if these wines were tasted again."""
    counts = 0
    for start in range(0, len(wines), 250):  # All rows at once would take gigabytes.
        chances = fit.predict_draws(wines[start : start + 250])[::8, :, :-1]
        counts += rng.multinomial(1, chances).sum(axis=1)
    return counts / len(wines)


def interval(draws):
    """The median, and how far the 95% interval reaches below and above it."""
    lower, middle, upper = np.quantile(draws, [0.025, 0.5, 0.975], axis=0)
    return middle, (middle - lower, upper - middle)


def draw(fit, wines, effects):
    figure, panels = plt.subplot_mosaic(
        [["slopes", "thresholds", "thresholds"], ["slopes", "red", "white"]],
        figsize=(13, 7),
        width_ratios=(1.4, 1, 1),
        layout="constrained",
    )
    rng, qualities = np.random.default_rng(1), np.unique(wines["quality"])
    for (colour, paint), nudge in zip(COLOURS.items(), (0.13, -0.13), strict=True):
        middle, reach = interval(effects[colour])
        place = np.arange(len(middle)) + nudge
        panels["slopes"].errorbar(middle, place, xerr=reach, fmt="o", color=paint, label=colour)

        own, check = wines[wines["colour"] == colour], panels[colour]
        seen = own["quality"].value_counts(normalize=True)
        check.bar(seen.index, seen, color=paint, alpha=0.5, label="Observed")
        middle, reach = interval(replicated_shares(fit, own, rng))
        check.errorbar(qualities, middle, reach, fmt="k.", label="Replicated")
        check.set(title=f"Predictive check: {colour}", xlabel="Quality", ylabel="Share of wines")
        check.set(xticks=qualities, ylim=(0, 0.6))
        check.legend(loc="upper right")

    panels["slopes"].axvline(0, color="grey", linewidth=0.8)
    panels["slopes"].set_yticks(range(len(MEASUREMENTS)), MEASUREMENTS)
    panels["slopes"].set(title="Slopes, with 95% intervals", xlabel="Log odds for one SD more")
    panels["slopes"].legend()

    cuts = thresholds(fit.idata.posterior, wines)
    middle, reach = interval(cuts)
    panels["thresholds"].errorbar(middle, cuts.columns, xerr=reach, fmt="ko")
    panels["thresholds"].set(
        title="Thresholds: each gap is the width of a category",
        xlabel="Latent score, from the average wine",
    )
    return figure


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("red", help="winequality-red.csv")
    parser.add_argument("white", help="winequality-white.csv")
    parser.add_argument("figure", help="the image to write")
    options = parser.parse_args(arguments)

    wines = read_wines(options.red, options.white)
    fit = ogive.fit(BY_COLOUR, wines, seed=1)
    effects = {colour: slopes(fit.idata.posterior, wines, colour) for colour in COLOURS}
    print(fit.status)
    print("\nLog odds of a higher quality, for one SD more:")
    print(pd.DataFrame({colour: draws.mean() for colour, draws in effects.items()}).round(2))
    draw(fit, wines, effects).savefig(options.figure, dpi=110)


if __name__ == "__main__":
    main()
