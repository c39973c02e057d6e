"""`assumptions`: change one assumption of a model at a time, and rank the results by LOO."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ogive._runtime.progress import progress_bar
from ogive.comparisons.models.ranking import rank
from ogive.comparisons.models.refits import loo_score
from ogive.comparisons.models.scores import Score
from ogive.comparisons.models.variants import variants
from ogive.errors import ModelError, OgiveError, listing
from ogive.fitting import checked_settings, fit_design
from ogive.models.lowering import lower
from ogive.models.spec import Model
from ogive.quoting import printable
from ogive.text import notebook_html, table_text

AS_GIVEN = "as given"
# A change is clearly better if its elpd gains so many standard errors, and so much in all: the
# standard error of a smaller difference is itself unreliable.
_CLEAR_ERRORS, _CLEAR_GAIN = 2, 4
_MOST_NAMED = 3


@dataclass(frozen=True, eq=False, repr=False)
class Assumptions:
    """`table` is `compare`'s, with each change's `gain` in elpd over the model, and `se_gain`."""

    table: pd.DataFrame
    models: dict[str, Model]  # By the names in `table`.
    skipped: dict[str, str]  # The changes that could not be fitted, and why.
    seed: int

    @property
    def better(self) -> list[str]:
        """The changes that clearly predict better, best first."""
        table = self.table
        clear = table["gain"] > np.maximum(_CLEAR_ERRORS * table["se_gain"], _CLEAR_GAIN)
        return table.index[clear & table["converged"]].tolist()

    @property
    def doubted(self) -> list[str]:
        """Those whose elpd cannot be trusted."""
        return self.table.index[~self.table["converged"] | (self.table["high_k"] > 0)].tolist()

    @property
    def sentence(self) -> str:
        def with_gain(name: str) -> str:
            gain, se = self.table.loc[name, ["gain", "se_gain"]]
            return f"{name!r} (elpd {gain:+,.1f}, SE {se:,.1f})"

        if not self.table.loc[AS_GIVEN, "converged"]:
            return "The model as given has not converged, so nothing follows; take more draws."
        others = self.table.index[self.table["converged"]].drop(AS_GIVEN)
        if self.better:
            rest = len(self.better) - _MOST_NAMED
            named = ", ".join(map(with_gain, self.better[:_MOST_NAMED]))
            text = f"The model predicts clearly better with {named}" + f", and {rest} more" * (
                rest > 0
            )
        else:
            text = (
                f"None of the {len(others)} changes predicts clearly better than the model as given"
            )
            text += f"; the best is {with_gain(others[0])}" if len(others) else ""
        doubt = f" The elpd of {listing(self.doubted, 4)} is unreliable." * bool(self.doubted)
        return printable(f"{text}.{doubt}")

    @property
    def shown(self) -> pd.DataFrame:
        return self.table[["gain", "se_gain", "elpd", "p_loo", "weight", "high_k", "converged"]]

    @property
    def notes(self) -> list[str]:
        return [printable(f"Not fitted, {name!r}: {why}") for name, why in self.skipped.items()]

    def __repr__(self) -> str:
        return "\n".join([self.sentence, "", table_text(self.shown, 80), *self.notes])

    def _repr_html_(self) -> str:
        return notebook_html([self.sentence, *self.notes], self.shown)


def assumptions(
    model: Model,
    data: Any,
    *,
    chains: int = 4,
    draws: int = 1000,
    refits: int | None = None,
    seed: int | None = None,
    progress: bool = False,
) -> Assumptions:
    """Test a model's assumptions by leave-one-out cross-validation, on the gibbs backend.

    For each term of the location it tries category-specific against proportional effects, and an
    unequal against an equal scale. Then it tries the other links, and the other families.

    Args:
        model: An ordinal model.
        data: A DataFrame.
        chains: The number of chains of each fit.
        draws: The draws kept in each chain.
        refits: As for `compare`.
        seed: Decides the draws.
        progress: Show progress on stderr.
    """
    design, settings = lower(model, data), checked_settings(chains, draws, None, seed, False)
    if not design.family.discrete:
        raise ModelError("A gaussian model has no thresholds to test; use its fit's `check()`.")
    changes = dict(variants(model))
    models, scores, skipped = {AS_GIVEN: model}, dict[str, Score](), {}

    def score(one: Model) -> Score:
        fit = fit_design(one, lower(one, data), "gibbs", settings)
        return loo_score(fit, fit.refitted_loo(refits))

    with progress_bar(progress, "assumptions", 1 + len(changes), "models") as bar:
        scores[AS_GIVEN] = score(model)
        for name, change in changes.items():
            bar.update(1)
            try:
                scores[name], models[name] = score(variant := change()), variant
            except OgiveError as error:
                skipped[name] = str(error)
    table, base = rank(scores), scores[AS_GIVEN]
    gains = [base.split.total_and_se(scores[x].pointwise - base.pointwise) for x in table.index]
    gained = pd.DataFrame(gains, table.index, ["gain", "se_gain"])
    return Assumptions(gained.join(table).rename_axis("change"), models, skipped, settings.seed)
