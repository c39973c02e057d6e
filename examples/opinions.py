"""Are opinions of films normal, logistic or stable? Leave-one-out on a sample of IMDb histograms.

The data are Jan Lorenz's 2023 collection of IMDb votes, or any long table with the columns tconst
(the film), stars (1 to 10) and n.

    python examples/opinions.py imdb_histograms.csv opinions.png
"""

import argparse

import ogive
from ogive.text import table_text

VOTES = {"response": "stars", "group": "tconst", "weights": "n"}
# All three cut opinions at the half stars, so they differ in the law of opinions alone.
MODELS = {
    "normal": ogive.heteroscedastic_probit(**VOTES, thresholds="fixed"),
    "logistic": ogive.heteroscedastic_probit(**VOTES, thresholds="fixed", link="logit"),
    "stable": ogive.stable_opinions(**VOTES),
}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", help="imdb_histograms.csv")
    parser.add_argument("figure", help="the image to write")
    parser.add_argument("--films", type=int, default=30, help="the size of the sample")
    options = parser.parse_args(arguments)

    table = ogive.read(options.table)
    totals = table.groupby("tconst")["n"].sum()
    films = totals[totals > 0].sample(options.films, random_state=1)
    sample = table[table["tconst"].isin(films.index)]
    fits = {name: ogive.fit(model, sample, seed=1) for name, model in MODELS.items()}
    ranking = ogive.compare(fits)
    ranking["per_vote"] = ranking["elpd_diff"] / films.sum()
    print(f"{len(films)} films with {films.sum():,} votes")
    print(table_text(ranking[["elpd", "elpd_diff", "se_diff", "per_vote", "max_k", "converged"]]))
    best, second = ranking.index[:2]
    lead = -ranking.loc[second, "elpd_diff"] / ranking.loc[second, "se_diff"]
    print(f"\nBest: {best}, ahead of {second} by {lead:.1f} standard errors.")
    alpha = fits["stable"].groups()["alpha"]
    print(f"Mean alpha: {alpha.mean():.2f}, from {alpha.min():.2f} to {alpha.max():.2f}.")
    print(*(note for note in fits["stable"].notes if "alpha" in note), sep="\n")
    ogive.study_histograms(sample, **VOTES).plot_fits().savefig(options.figure, dpi=110)


if __name__ == "__main__":
    main()
