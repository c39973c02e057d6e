"""Which films are essential, and which guides are strict? SIMULATED votes: 22 films, 11 guides.

Films are the persons of an item response model, and guides its items. Four guides also give partial
votes, which are taken both as ordered categories and by multiple imputation.

    python examples/viewing_guides.py guides.png
"""

import argparse

import numpy as np
import pandas as pd

import ogive
from ogive.text import table_text

FILMS = [f"film {number}" for number in range(1, 23)]
GUIDES = [f"guide {letter}" for letter in "ABCDEFGHIJK"]
# 22 films say little about a guide, so rule out absurd sharpness and strictness beforehand.
PRIORS = {"scale": "normal(-0.5, 0.5)", "thresholds": "normal(0, 1.5)"}
MODEL = ogive.item_response(GUIDES, person="film", priors=PRIORS)


def simulated_votes(seed):
    """The table of votes, and each film's true standing."""
    rng = np.random.default_rng(seed)
    standing = rng.normal(size=len(FILMS))
    strictness, sharpness = rng.normal(0, 0.8, len(GUIDES)), rng.uniform(1.5, 3, len(GUIDES))
    opinion = sharpness * (standing[:, None] - strictness) + rng.logistic(size=(22, 11))
    votes = (opinion > 0).astype(float)
    votes[:, :4] = np.array([0, 0.3, 0.5, 1])[np.digitize(opinion[:, :4], [-1, 0, 1])]
    return pd.DataFrame(votes, columns=GUIDES).assign(film=FILMS), pd.Series(standing, FILMS)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("figure", help="the image to write")
    parser.add_argument("--tables", type=int, default=128, help="how many to impute")
    options = parser.parse_args(arguments)

    votes, truth = simulated_votes(seed=1)
    ordered = ogive.fit(MODEL, votes, seed=1)
    tables = ogive.impute(MODEL, votes, options.tables, seed=1)
    imputed = ogive.pool(ogive.fit(MODEL, table, seed=at) for at, table in enumerate(tables))
    print("These votes are simulated.")
    for name, fit in ("Ordered categories", ordered), ("Imputation", imputed):
        films, guides = fit.persons(), fit.items()
        shown = ["total", "rank_total", "trait", "trait_sd", "rank", "rank_lower", "rank_upper"]
        print(f"\n{name}. {fit.status}\n{table_text(films[shown].sort_values('rank'))}")
        shown = ["total", "difficulty", "difficulty_rank", "discrimination", "discrimination_rank"]
        print(table_text(guides[shown].sort_values("difficulty_rank")))
        print(f"Correlation with the true standing: {films['trait'].corr(truth):.2f}")
    figure = ordered.item_curves()
    figure.suptitle(
        "Simulated guides: the chance of each vote, by the film's standing", x=0.01, ha="left"
    )
    figure.savefig(options.figure, dpi=110)


if __name__ == "__main__":
    main()
