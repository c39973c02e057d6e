"""Three models of film ratings, after chapter 16 of Gelman and Vehtari's "Bayesian Workflow".

The ratings are simulated, so each estimate can be held against the truth.

    python examples/raters.py raters.png
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import ogive

FILMS = [f"film {number}" for number in range(40)]
GENRE = pd.Series(["crime", "romance"] * 20, FILMS)
COLOURS = {"crime": "tab:blue", "romance": "tab:orange"}

ALONE = ogive.Model(
    "rating ~ 0 + film", family="gaussian", weights="n", priors={"location": "normal(3, 1)"}
)
POOLED = ogive.Model("rating ~ (1 | film)", family="gaussian")
CROSSED = ogive.Model("rating ~ (1 | film) + (1 | rater)", family="gaussian")
TRUTH = {"Intercept": 3, "sigma": 2, "sd(1|film)": 0.5}


def two_films():
    """Both average 4 stars: one from 2 people, the other from 100."""
    film = ["2 ratings"] * 2 + ["100 ratings"] * 4
    return pd.DataFrame({"film": film, "rating": [3, 5, 2, 3, 4, 5], "n": [1, 1, 10, 20, 30, 40]})


def uneven_counts(seed):
    """Films with 0 to 100 ratings. A Categorical declares the film that nobody rated."""
    film = pd.Categorical(np.repeat(FILMS, np.linspace(0, 100, 40).astype(int)), FILMS)
    return ogive.simulate(POOLED, pd.DataFrame({"film": film}), TRUTH, seed=seed)


def choosy_raters(seed):
    """Harsh raters mostly pick crime films, and kind ones romances."""
    rng = np.random.default_rng([seed, 1])  # A stream apart from that of the ratings.
    kindness = rng.normal(0, 0.5, 100)
    drawn_to = (kindness < 0) == (GENRE == "crime").to_numpy()[:, None]
    film, rater = np.nonzero(rng.random(drawn_to.shape) < np.where(drawn_to, 0.7, 0.2))
    pairs = pd.DataFrame(
        {
            "film": pd.Categorical.from_codes(film, FILMS),
            "rater": pd.Categorical.from_codes(rater, range(100)),
        }
    )
    truth = TRUTH | {"sd(1|rater)": 0.5, "1|rater": kindness}
    return ogive.simulate(CROSSED, pairs, truth, seed=seed)


def recovered(model, ratings, seed):
    """Each film's raw average, estimate and true quality."""
    films = ogive.fit(model, ratings, seed=seed).groups("film")
    truth = ratings.attrs["parameters"]
    return films.assign(truth=truth["Intercept"] + np.array(truth["1|film"]), genre=GENRE)


def romance_bias(films):
    """How much more each estimate flatters romances than crime films."""
    errors = films[["average", "mu"]].sub(films["truth"], axis=0).groupby(films["genre"]).mean()
    return errors.loc["romance"] - errors.loc["crime"]


def intervals(axes, x, films, **style):
    reach = films["mu"] - films["mu_lower"], films["mu_upper"] - films["mu"]
    axes.errorbar(x, films["mu"], reach, fmt="o", markersize=4, elinewidth=0.8, **style)


def draw(pair, uneven, choosy, biases):
    figure, panels = plt.subplots(2, 3, figsize=(13, 8), layout="constrained")
    shrinking, narrowing, recovery, raw, adjusted, bias = panels.flat
    estimate = "Estimate and 95% interval"

    intervals(shrinking, pair.index.astype(str), pair, label=estimate)
    shrinking.axhline(4, color="black", linestyle="--", label="Raw average")
    shrinking.axhline(3, color="grey", linestyle=":", label="Prior mean")
    shrinking.set(title="1. Few ratings shrink to the prior", ylabel="Quality", xlim=(-0.6, 1.6))

    intervals(narrowing, uneven["n"], uneven, label=estimate)
    narrowing.plot(uneven["n"], uneven["truth"], "kx", label="Truth")
    narrowing.set(title="2. Intervals narrow with the count", xlabel="Ratings", ylabel="Quality")
    narrowing.margins(y=0.2)  # Room for the legend.
    intervals(recovery, uneven["truth"], uneven)
    recovery.set(title="2. Recovery", ylabel=estimate)

    for genre, films in choosy.groupby("genre"):
        raw.plot(films["truth"], films["average"], "o", color=COLOURS[genre], label=genre)
        intervals(adjusted, films["truth"], films, color=COLOURS[genre])
    raw.set(title="3. Raw averages favour romance", ylabel="Raw average")
    adjusted.set(title="3. Recovery, allowing for the raters", ylabel=estimate)
    adjusted.sharey(raw)
    for axes in recovery, raw, adjusted:
        axes.axline((3, 3), slope=1, color="grey", linewidth=0.8)
        axes.set(xlabel="True quality")

    bias.plot(["Raw average", "Model"], biases.T, color="lightgrey")
    bias.plot(["Raw average", "Model"], biases.mean(), "ko-", label="Mean")
    bias.axhline(0, color="grey", linewidth=0.8)
    bias.set(title=f"3. Romance bias in {len(biases)} simulations", ylabel="Stars", xmargin=0.3)
    for axes in shrinking, narrowing, raw, bias:
        axes.legend()
    return figure


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("figure", help="the image to write")
    parser.add_argument("--simulations", type=int, default=20, help="of the third model")
    options = parser.parse_args(arguments)
    if options.simulations < 2:
        parser.error("a standard error takes at least 2 simulations")

    pair = ogive.fit(ALONE, two_films(), seed=1).groups("film").sort_values("n")
    print(pair[["average", "mu", "mu_lower", "mu_upper"]].round(2))

    uneven = recovered(POOLED, uneven_counts(seed=1), seed=1)
    covered = uneven["truth"].between(uneven["mu_lower"], uneven["mu_upper"]).sum()
    print(f"\n{covered} of {len(uneven)} intervals of 95% hold the true quality.")

    runs = [recovered(CROSSED, choosy_raters(seed), seed) for seed in range(options.simulations)]
    biases = pd.DataFrame(map(romance_bias, runs))
    print(f"\nBias toward romance, in stars, over {len(runs)} simulations:")
    for name, column in ("raw averages", "average"), ("model", "mu"):
        print(f"  {name}: {biases[column].mean():.2f} (SE {biases[column].sem():.2f})")

    draw(pair, uneven, runs[0], biases).savefig(options.figure, dpi=110)


if __name__ == "__main__":
    main()
