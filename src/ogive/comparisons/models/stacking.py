"""`stack`: predictions from a mixture of models (Yao et al. 2018)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ogive._runtime.process_state import one_blas_thread
from ogive.arrays import Floats, chunks
from ogive.comparisons.models.ranking import check_comparable, compare
from ogive.errors import ModelError, listing
from ogive.models.table import as_table
from ogive.results.fit import Fit
from ogive.results.latent import outcome_names, outcomes_table
from ogive.results.moments import check_interval
from ogive.results.prediction import Prediction
from ogive.results.summaries import By, by_names
from ogive.text import table_text

_NEGLIGIBLE = 1e-6  # A model with less weight need not be able to predict.
_CHUNK = 5_000_000


def stack(
    fits: Mapping[str, Fit],
    weights: Mapping[str, float] | pd.Series | None = None,
    *,
    refits: int | None = None,
) -> Stack:
    """Combine fits of the same answers, to predict from them together.

    Args:
        fits: Fits by name.
        weights: By name; they are scaled to add up to 1. By default, those of `compare`.
        refits: As in `compare`.
    """
    if not (isinstance(fits, Mapping) and fits and all(isinstance(x, Fit) for x in fits.values())):
        raise ModelError("Give `stack` ogive's fits by name, as in {'a': fit_a, 'b': fit_b}.")
    check_comparable({name: fit.design for name, fit in fits.items()})
    given = compare(fits, refits=refits)["weight"] if weights is None else weights
    try:
        shares = pd.Series({name: float(given[name]) for name in fits}, name="weight")
    except KeyError, IndexError, TypeError, ValueError:
        shares = pd.Series([np.nan])
    if not ((shares >= 0).all() and 0 < shares.sum() < np.inf and len(given) == len(fits)):
        raise ModelError(f"Give `weights` a number from 0 for each of {listing(fits)}.")
    return Stack(dict(fits), (shares / shares.sum()).rename_axis("model"))


@dataclass(frozen=True, eq=False, repr=False)
class Stack:
    """A mixture of posteriors. Its intervals hold the doubt about the model too."""

    fits: dict[str, Fit]
    weights: pd.Series

    def predict(
        self,
        data: Any,
        interval: float = 0.95,
        *,
        by: By = None,
        weights: str | None = None,
        groups: str = "population",
    ) -> pd.DataFrame:
        """As `Fit.predict`. Each mean is the weighted mean of the models'."""
        check_interval(interval)
        with one_blas_thread():
            parts = self._predictions(data, groups)
            first = next(iter(parts.values()))
            if by is not None or weights is not None:
                means = {k: x.averages(by_names(by), weights) for k, x in parts.items()}
                index, totals, _ = next(iter(means.values()))
                described = self._described({k: x[2] for k, x in means.items()}, first, interval)
                return outcomes_table(first.design, described, index).assign(weight=totals)
            size = len(outcome_names(first.design)) * sum(x.shape[1] for x in parts.values())
            pieces = [
                self._described({k: x.draws(rows) for k, x in parts.items()}, first, interval)
                for rows in chunks(len(first.data), size, _CHUNK)
            ]
        table = outcomes_table(first.design, np.concatenate(pieces), first.data.index)
        given = dict.fromkeys(name for part in parts.values() for name in part.given)
        new = {name: flags for part in parts.values() for name, flags in part.new.items()}
        return first.beside_predictors(table.assign(**new), list(given))

    def predict_draws(
        self, data: Any, *, by: By = None, weights: str | None = None, groups: str = "population"
    ) -> Floats:
        """As `Fit.predict_draws`. Each model gives its weight's share of the draws."""
        draw: Callable[[Prediction], Floats] = Prediction.draws
        if by is not None or weights is not None:
            draw = lambda part: part.averages(by_names(by), weights)[2]  # noqa: E731
        with one_blas_thread():
            draws = {name: draw(part) for name, part in self._predictions(data, groups).items()}
        return self._mixed(draws).transpose(2, 0, 1)

    def _predictions(self, data: Any, groups: str) -> dict[str, Prediction]:
        used = {name: fit for name, fit in self.fits.items() if self.weights[name] > _NEGLIGIBLE}
        for fit in used.values():
            fit.warn_if_unconverged(4)
        table = as_table(data)
        return {k: Prediction(fit.posterior, table, fit.seed, groups) for k, fit in used.items()}

    def _mixed(self, draws: dict[str, Floats]) -> Floats:
        """Evenly spaced draws [..., draw] of each model, as many in all as the shortest has."""
        total = min(x.shape[-1] for x in draws.values())
        counts = np.diff(np.rint(total * self.weights[list(draws)].cumsum()), prepend=0).astype(int)
        chosen = (
            x[..., np.arange(count) * x.shape[-1] // max(count, 1)]
            for x, count in zip(draws.values(), counts, strict=True)
        )
        return np.concatenate(list(chosen), axis=-1)

    def _described(self, draws: dict[str, Floats], first: Prediction, interval: float) -> Floats:
        described, shares = first.posterior.describe(self._mixed(draws), interval), self.weights
        mean = sum(shares[name] * x.mean(axis=-1) for name, x in draws.items())
        described[..., 0] = mean / shares[list(draws)].sum()
        described[np.isnan(described[..., 0])] = np.nan  # Some model lacks a predictor there.
        return described

    def __repr__(self) -> str:
        return f"Stacked models:\n{table_text(self.weights.to_frame())}"
