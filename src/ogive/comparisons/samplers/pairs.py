"""Two runs held against each other, and the table of their differences."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd

from ogive.arrays import Bools
from ogive.comparisons.samplers.agreement import (
    CENTRE,
    FALSE_ALARMS,
    JOINT,
    MARGINS,
    Differences,
    differences,
)
from ogive.comparisons.samplers.quantities import LOG_DENSITY
from ogive.comparisons.samplers.runs import Run
from ogive.results.modes import Modes

DIFFERENCE_COLUMNS = [
    *("a", "b", "parameter", "statistic", "value_a", "value_b"),
    *("posterior_sds", "mc_errors", "of_margin", "result"),
]


@dataclass(frozen=True, eq=False)
class Pair:
    a: Run
    b: Run
    found: Differences
    false_alarms: float  # This comparison's share of them.

    @property
    def converged(self) -> bool:
        return self.a.converged and self.b.converged

    @property
    def differs(self) -> Bools:
        """The error of a run that has not converged is unknown, so it proves no difference."""
        if not self.converged:
            return np.zeros(len(self.found.gap), bool)
        pair = self.a, self.b
        # A marginal difference that rests on a short run waits for a longer one, if one can be had.
        ess = np.array([x.least_ess if x.can_grow else np.inf for x in pair])
        return self.found.beyond_doubt(self.false_alarms, ess)

    @cached_property
    def modes(self) -> Modes | None:
        """How the runs differ, if each sits in a mode of its own."""
        return self.a.modes_against(self.b)

    @cached_property
    def table(self) -> pd.DataFrame:
        """Every statistic, with the `kind` of its quantity and a `severity` to sort by."""
        a, b = self.a, self.b
        assert a.sample is not None
        first, second = self.found.parameters.T
        alone, quantiles = first == second, self.found.quantiles.copy()
        quantiles[alone] = a.in_user_units(first[alone], quantiles[alone])
        found = replace(self.found, quantiles=quantiles)
        names = np.array(a.quantity_names(), object)
        parameter = names[first]
        parameter[~alone] += " with " + names[second[~alone]]
        trusted = [a.converged or not b.converged, b.converged or not a.converged]
        with np.errstate(all="ignore"):
            sd = np.sqrt((found.spread[:, trusted] ** 2).mean(axis=1))
            sds = (found.values[:, 0] - found.values[:, 1]) / sd
        sds[found.values[:, 0] == found.values[:, 1]] = 0
        settled = np.where(found.within_margin & self.converged, "within margin", "undecided")
        columns = [
            *(a.name, b.name, parameter, np.array(list(MARGINS), object)[found.statistic]),
            *(*found.values.T, sds, found.gap / found.error, np.abs(found.gap) / found.margin),
            np.where(self.differs, "differs", settled),
        ]
        table = pd.DataFrame(dict(zip(DIFFERENCE_COLUMNS, columns, strict=True)))
        kinds = {
            "joint": found.statistic >= JOINT,
            "density": first == LOG_DENSITY,
            "gap": np.isin(first, a.sample.gaps),
        }
        kind = np.select(list(kinds.values()), list(kinds), "parameter")
        # Ranks cannot tell far from very far, and the distance in SDs can.
        far = (found.statistic == CENTRE) & (np.abs(sds) > 1) & (first >= 0)
        severity = np.where(far, np.abs(sds) / found.margin, table["of_margin"])
        # A discrete quantity's outer points seldom show what has moved, so its mean and SD lead.
        in_tail = table["statistic"].str.endswith("tail") & found.discrete
        severity = np.where(in_tail, 0.0, severity)
        return table.assign(kind=kind, severity=severity, discrete=found.discrete)


def pairs_of(
    runs: Sequence[Run], look: int = 1, earlier: Sequence[Pair] = (), fresh: Collection[Run] = ()
) -> list[Pair]:
    """Each two runs held against each other. An `earlier` pair stands, unless a run is `fresh`."""
    # Each look may spend half of what is left of the false alarms.
    level = FALSE_ALARMS / 2**look / max(comb(len(runs), 2), 1)
    kept = {(p.a, p.b): p for p in earlier if p.a not in fresh and p.b not in fresh}
    return [
        kept.get((a, b)) or Pair(a, b, differences(a.sample, b.sample), level)
        for a, b in combinations(runs, 2)
        if a.sample and b.sample
    ]


def worst_first(table: pd.DataFrame) -> pd.DataFrame:
    rank = table["result"].map({"differs": 0, "undecided": 1, "within margin": 2})
    # One wrong parameter spoils many contrasts, which must not bury it.
    follows = (rank == 0) & (table["kind"] == "joint")
    return table.iloc[np.lexsort([-table["severity"], follows, rank])].reset_index(drop=True)
